// Package transcript holds the types that record a session. They are stored, shown and exported.
//
// A [Session] has messages, a [Message] has parts, and a [Part] is text, reasoning or a tool [Call]. Their JSON is a
// stored format, so a change to a tag must keep old sessions readable.
package transcript

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"ambit/internal/model"
	"ambit/internal/policy/effect"
)

// NewID returns an id that begins with prefix ("ses", "msg" or "prt") and sorts by time.
func NewID(prefix string) string {
	return fmt.Sprintf("%s_%013x%s", prefix, time.Now().UnixMicro(), strings.ToLower(rand.Text()[:13]))
}

// IDTime returns the part of an id from NewID that sorts by time.
func IDTime(id string) string {
	_, rest, _ := strings.Cut(id, "_")
	return rest[:min(len(rest), 13)]
}

// A Session is one conversation.
type Session struct {
	ID        string         `json:"id"`
	Parent    string         `json:"parent,omitempty"` // for a subagent's session, the one that started it
	Title     string         `json:"title"`
	Directory string         `json:"directory"`
	Agent     string         `json:"agent"`
	ReturnTo  string         `json:"returnTo,omitempty"` // in plan mode, the agent that entered it
	Model     string         `json:"model"`              // "provider/model"
	Rules     []string       `json:"rules,omitempty"`    // the session's --permission rules, as typed
	Grants    []effect.Grant `json:"grants,omitempty"`
	Created   time.Time      `json:"created"`
	Updated   time.Time      `json:"updated"`

	// Hosts are where its tools work, as ssh names them. With none, they work on this machine.
	Hosts []string `json:"hosts,omitempty"`
	// Joined are the hosts whose output it may hold. An imported session has these, and no Hosts yet.
	Joined []string `json:"joined,omitempty"`
	// Agreed names the models, storage, carriers and other hosts to which they last agreed.
	Agreed []string `json:"agreed,omitempty"`
	// Origins are the sessions that one with hosts is a fork of, oldest first. The hosts keep undo under those ids.
	Origins []string `json:"origins,omitempty"`
	// Limits are lists of rules from less trusted senders. Each is a ceiling, wherever the session goes on.
	Limits [][]string `json:"limits,omitempty"`
}

// A Message is a person's prompt, or one model call with the results of its tool calls.
type Message struct {
	ID        string       `json:"id"`
	Role      model.Role   `json:"role"` // User or Assistant
	Parts     []Part       `json:"parts"`
	Agent     string       `json:"agent,omitempty"`
	Model     string       `json:"model,omitempty"`
	Finish    model.Finish `json:"finish,omitempty"`
	Usage     model.Usage  `json:"usage,omitzero"`
	Error     string       `json:"error,omitempty"`
	Summary   bool         `json:"summary,omitempty"` // The model sees it in place of all earlier messages.
	Created   time.Time    `json:"created"`
	Completed time.Time    `json:"completed,omitzero"`

	// Thoughts are sent back only to the model that wrote them.
	Thoughts []model.Thought `json:"thoughts,omitempty"`
}

// A Kind tells the parts of a message apart.
type Kind string

// The kinds of part.
const (
	Text      Kind = "text"
	Reasoning Kind = "reasoning"
	Tool      Kind = "tool"
)

// A Part is a piece of a message.
type Part struct {
	ID        string    `json:"id"`
	Kind      Kind      `json:"kind"`
	Text      string    `json:"text,omitempty"`
	Synthetic bool      `json:"synthetic,omitempty"` // added by ambit, such as an attached file, not typed by a person
	Call      *Call     `json:"call,omitempty"`      // Tool only
	Start     time.Time `json:"start,omitzero"`
	End       time.Time `json:"end,omitzero"`

	// Images are those that Text announces, or that Call returned.
	Images []model.Image `json:"images,omitempty"`
}

// A Status says how far a tool call got.
type Status string

// The statuses. A call stays Pending if ambit was killed before its result.
const (
	Pending   Status = "pending"
	Completed Status = "completed"
	Failed    Status = "error"
)

// A Call is a tool call and its result.
type Call struct {
	ID      string  `json:"id"`
	Tool    string  `json:"tool"`
	Input   string  `json:"input"` // as the model wrote it, which may not be valid JSON
	Status  Status  `json:"status"`
	Title   string  `json:"title,omitempty"`
	Output  string  `json:"output,omitempty"` // what the model was told, of a failure too
	Advice  string  `json:"advice,omitempty"` // what to do next, which only the model is told
	Display Display `json:"display,omitzero"`
}

// CheckedBy stands between the path and the check in the title of an edit.
const CheckedBy = ", checked by: "

// Told is all that the model gets as the call's result.
func (c Call) Told() string {
	if c.Advice == "" {
		return c.Output
	}
	return strings.TrimSuffix(c.Output, "\n") + "\n" + c.Advice
}

// WasCutShort reports whether c never got its own result, so that its effect is unknown.
func (c Call) WasCutShort() bool { return c.Status == Pending || c.Display.CutShort }

// OwnOutput is Output without Display.Changes, Display.Stopped and its heading, which front ends show apart.
func (c Call) OwnOutput() string {
	output := c.Output
	stopped := strings.Join(c.Display.Stopped, "\n")
	if at := strings.LastIndex(output, "\n"+stopped); stopped != "" && at >= 0 {
		output = output[:strings.LastIndexByte(output[:at], '\n')+1]
	}
	if at := strings.LastIndex(output, c.Display.Changes); c.Display.Changes != "" && at >= 0 {
		output = output[:at] + strings.TrimPrefix(output[at+len(c.Display.Changes):], "\n")
	}
	return output
}

// Display is what a result shows to people. The model never sees it.
type Display struct {
	Summary    string `json:"summary,omitempty"` // a few words: "12 matches in 3 files"
	Diff       string `json:"diff,omitempty"`
	Exit       *int   `json:"exit,omitempty"`
	OutputFile string `json:"outputPath,omitempty"` // holds the output that was cut
	Todos      []Todo `json:"todos,omitempty"`
	Session    string `json:"sessionId,omitempty"` // a subagent's
	Refused    bool   `json:"refused,omitempty"`   // the gate did not let the call run
	// Changes says in a line or two what a command did to files. The model finds it in the output too.
	Changes string `json:"changes,omitempty"`
	// Stopped names the effects that the gate refused while the call ran, each with its rule.
	Stopped []string `json:"stopped,omitempty"`
	// Hosts are those that the call was sent to, with commas between them. The title begins with the first few.
	Hosts string `json:"hosts,omitempty"`
	// CutShort says that the call was interrupted after it had started.
	CutShort bool `json:"cutShort,omitempty"`
}

// A Todo is an entry of the model's task list.
type Todo struct {
	Content  string `json:"content"`
	Status   string `json:"status"` // pending, in_progress, completed or cancelled
	Priority string `json:"priority,omitempty"`
}
