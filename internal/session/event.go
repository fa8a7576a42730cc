package session

import (
	"slices"
	"strings"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo"
	"ambit/internal/session/question"
	"ambit/internal/text/printable"
)

// A Seq is an event's number. Numbers rise, and may have gaps.
type Seq int64

// Where a watcher can start, besides after an event that it has seen.
const (
	Beginning Seq = 0
	Now       Seq = -1 // with a Snapshot
)

// An Event is something that has happened. Besides Seq, exactly one field is set. All text in it is raw.
type Event struct {
	Seq Seq

	// Snapshot takes the place of all events up to Seq.
	Snapshot *State `json:",omitempty"`
	// Agent is the work of the model and its tools.
	Agent      *agent.Event       `json:",omitempty"`
	Opened     *Opened            `json:",omitempty"`
	Status     *Status            `json:",omitempty"`
	Turn       *Turn              `json:",omitempty"` // it is new, or has reached another stage
	Ended      *Ended             `json:",omitempty"`
	Asked      *question.Question `json:",omitempty"`
	Closed     *Closed            `json:",omitempty"`
	Note       *Note              `json:",omitempty"`
	Progress   *Progress          `json:",omitempty"`
	Shared     *Shared            `json:",omitempty"`
	Background *Background        `json:",omitempty"`
	// Quit says that all turns have ended, and that the session takes no more.
	Quit bool `json:",omitempty"`
}

// Opened says that a conversation has become the session's: the first, or one that a command switched to.
type Opened struct {
	Agents   []Item // the primary ones, and the current one
	Commands []Command

	// The rest is set for a conversation that was resumed.
	Messages   []transcript.Message // its last ones
	LastAnswer string
	Recap      *Note // for a terminal
}

// Status is what a status line shows.
type Status struct {
	ID        string // the conversation's
	Resumable bool   // a later ambit can open it

	User, Host string
	Root       bool
	Hosts      string // names those on which the tools work, or is "" if they work on this machine
	Folder     string // with "~" for the home folder
	Agent      string
	Model      string
	OffHost    bool
	Auto       bool
	Level      sandbox.Level
	// Used and Window are in tokens. Window is 0 if it is not known.
	Used, Window int
}

// A Turn is an input that has not ended.
type Turn struct {
	ID    TurnID
	By    Actor
	Typed string // the line, if the input was of that kind or a chat's prompt
	Stage Stage
}

// A Stage says how far a turn has got.
type Stage string

// The stages.
const (
	Queued   Stage = "queued"
	Steering Stage = "steering" // the running turn has it for its next step
	Working  Stage = "working"  // it is the running turn
	Aside    Stage = "aside"    // it runs beside any other
)

// Ended says how a turn went. A steer ends when it joins the conversation.
type Ended struct {
	ID      TurnID
	Err     *Error `json:",omitempty"`
	Answer  string // the model's
	Command string // the name of the built-in command that it was
	Quit    bool   // the person wants to leave
	Detach  bool   // the person wants their terminal to leave, and the session to go on

	Copy    string           // for the clipboard of whoever submitted the turn
	Call    *transcript.Call `json:",omitempty"` // of a "!" line
	Changes *Changes         `json:",omitempty"` // of /undo, /redo and /diff
}

// Failure returns Err as an error, or nil.
func (e Ended) Failure() error {
	if e.Err == nil {
		return nil
	}
	return e.Err
}

// Changes are the facts behind the notes of /undo, /redo and /diff, for a front end that lays them out itself.
type Changes struct {
	Prompt  string // the first words of the turn that was reversed
	Diff    string
	Files   []FileChange // those restored, or those that Diff leaves out
	Left    []FileChange // those not restored
	Lasting []string     // what the turn did besides, which no undo takes back
}

// A FileChange is a file, and what there is to say of it.
type FileChange = undo.FileChange

// Closed says that a question is no longer open.
type Closed struct {
	ID question.ID
	// Answer is nil if the question was withdrawn. It has no Text if the question was a secret one.
	Answer *question.Answer `json:",omitempty"`
	By     Actor
}

// A Note is a block of ambit's own words. Its parts are shown in this order.
type Note struct {
	Tone  Tone
	Title string
	Text  string      // plain lines
	Rows  [][2]string // a name and what there is to say of it
	Diff  string
	Link  string // on a line of its own that is never broken, so that it can be clicked or copied
}

// spelt is as question.Question.Spelt, because a note can say what the menu that follows it is about.
func (n Note) spelt() Note {
	n.Title, n.Text, n.Diff = printable.Bytes(n.Title), printable.Bytes(n.Text), printable.Bytes(n.Diff)
	n.Rows = slices.Clone(n.Rows)
	for i, row := range n.Rows {
		n.Rows[i] = [2]string{printable.Bytes(row[0]), printable.Bytes(row[1])}
	}
	return n
}

// A Tone colours a Note.
type Tone uint8

// The tones.
const (
	Plain Tone = iota
	Good
	Warning
)

// NoAnswer is what people are told of a turn whose Answer is blank.
const NoAnswer = "The model ended its turn without an answer."

// Progress says how far a download has got. It holds until the next one, or the end of the turn.
type Progress struct {
	Label       string
	Done, Total int64
}

// Shared gives the link by which the session is shared.
type Shared struct{ Text, URL string }

// Note is the link for a terminal.
func (s Shared) Note() Note {
	return Note{Tone: Good, Title: strings.TrimSuffix(s.Text, ":") + "; /unshare revokes it", Link: s.URL}
}

// Notice is the link for a front end that has no commands for sharing.
func (s Shared) Notice() agent.Event {
	return agent.Event{What: agent.Notice{Text: s.Text + " " + s.URL}}
}
