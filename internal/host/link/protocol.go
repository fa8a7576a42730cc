package link

import (
	"errors"

	"ambit/internal/host"
	"ambit/internal/host/toolcall"
	"ambit/internal/host/undo"
	"ambit/internal/session/question"
	"ambit/internal/text/hint"
)

// Protocol must rise when a message, or a type that one holds, changes its meaning.
const Protocol = 1

const (
	// The server speaks first, with this word and its protocol at the end of a line. What comes before is the noise
	// of a login. The client waits for it, so that a start-up script that reads its input takes no request.
	greetingWord = "ambit-link "
	// missingWord takes its place if no ambit on the host speaks the protocol.
	missingWord = "ambit-link-missing "

	maxMessage  = 16 << 20
	maxRequests = 256 // that a host works on at one time
)

type operation string

// These get one final reply.
const (
	opTerms    operation = "terms" // the first request, and again when they change
	opDescribe operation = "describe"
	opCall     operation = "call"
	opGrants   operation = "grants"
	opRules    operation = "rules"
	opRevoke   operation = "revoke"
	opLook     operation = "look"
	opApply    operation = "apply"
	opDiff     operation = "diff"
	opExists   operation = "exists"
	opComplete operation = "complete"
	opPlace    operation = "place"
	opPeers    operation = "peers"
)

// These get none, and take effect in the order in which they were sent.
const (
	opCancel     operation = "cancel" // has the ID of its request
	opAnswer     operation = "answer" // has the ID of its question
	opEndTurn    operation = "end-turn"
	opSummarised operation = "summarised"
	opForget     operation = "forget"
	opHeard      operation = "heard" // see conn.acknowledge
)

type request struct {
	ID int64 `json:",omitzero"`
	Op operation

	Terms        *Terms          `json:",omitzero"`
	Peers        []Peer          `json:",omitzero"`
	Guest        host.Guest      `json:",omitzero"`
	Call         toolcall.Call   `json:",omitzero"`
	Turn         string          `json:",omitzero"` // of the call, so that a new connection needs no catching up
	Conversation string          `json:",omitzero"`
	Author       string          `json:",omitzero"`
	Name         string          `json:",omitzero"` // of a file or a place
	Grant        string          `json:",omitzero"`
	Undo         undoRequest     `json:",omitzero"`
	Answer       question.Answer `json:",omitzero"`
	// ResultsSent names the conversations whose model has been sent its results, since the last request.
	ResultsSent []string `json:",omitzero"`
	// Typed is the Text of Answer as bytes, because a password need not be UTF-8.
	Typed []byte `json:",omitzero"`
}

// A reply with an ID is progress of that request, or its end. One with none is the host's own news, and an empty one
// only shows that the link is alive.
type reply struct {
	ID       int64              `json:",omitzero"`
	Progress *toolcall.Progress `json:",omitzero"`
	Err      *failure           `json:",omitzero"`
	About    about              `json:",omitzero"`
	Result   toolcall.Result    `json:",omitzero"`
	Record   Record             `json:",omitzero"`
	Names    []string           `json:",omitzero"`
	Rules    []Rule             `json:",omitzero"`
	Grants   []Grant            `json:",omitzero"`
	Undo     undoReply          `json:",omitzero"`
	// Unanswered goes with a Result, as in the type of that name here.
	Unanswered bool `json:",omitzero"`
	// Bounded goes with each final reply of a host that has a perimeter.
	Bounded bool `json:",omitzero"`

	Question  *question.Question `json:",omitzero"`
	Withdrawn question.ID        `json:",omitzero"`
	Notice    string             `json:",omitzero"`
	Jobs      *[]host.Job        `json:",omitzero"`
}

type about struct {
	Briefing     string
	Instructions string `json:",omitzero"`
	Tools        host.ToolSet
}

// A Grant is an Always answer that a host holds.
type Grant struct {
	ID   string // for Revoke
	Text string
}

// A failure is an error on its way over the link.
type failure struct {
	Text, Hint string
	Refused    bool `json:",omitzero"` // see RefusedError
	Nothing    bool `json:",omitzero"` // see undo.ErrNothing
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	return &failure{
		Text: err.Error(), Hint: hint.Of(err), Refused: isRefusal(err), Nothing: errors.Is(err, undo.ErrNothing),
	}
}
