// Package question describes, once for all front ends, what ambit asks of a person.
//
// A Question and its Answer are plain data. The gate and the tools hand over facts, this package puts
// them into words, and a front end only lays those words out. All text is raw, so a front end must escape it.
package question

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ambit/internal/host/gate"
	"ambit/internal/text/printable"
)

// An ID names a question within its session.
type ID int64

// A Kind says what sort of answer a question wants.
type Kind string

// The kinds of question.
const (
	// Approval asks whether a tool call may go ahead. With Deny, the answer's Text is a reason for the model.
	Approval Kind = "approval"
	// Interview is the model's own question. The answer picks options, has words of its own, or both.
	Interview Kind = "interview"
	// Password is a secret for the command in Subject.
	Password Kind = "password"
	// Menu offers options, of which one is picked.
	Menu Kind = "menu"
	// Share is a menu that asks whether Document may leave the host. Rows say what that means.
	Share Kind = "share"
	// Field asks for a line of text.
	Field Kind = "field"
	// Recheck is not for people. It asks a front end whether the prompt with the ticket in Subject may still be sent.
	Recheck Kind = "recheck"
)

// A Question is all that there is to show. Each kind uses only some of the fields.
type Question struct {
	ID    ID
	Kind  Kind
	Title string // what is asked, such as "Run this command?"

	Header   string // a word or two on an interview's topic
	Guard    string // why an approval is a guarded one
	Subject  string // the whole command, path or URL
	Diff     string
	Document string // Markdown to read first: a plan, or what would be shared
	Rows     []Row
	Example  string // of what to type

	Options  []Option
	Selected int
	Multiple bool
	// Careful marks a menu that grants something, so keys typed before it appeared must not answer it.
	Careful bool
	// ForTerminal marks a question of a command that was typed at a terminal. A chat neither shows nor answers it.
	ForTerminal bool
	// Secret marks an answer that is typed unseen, and that no event repeats.
	Secret bool

	// These name the call that an approval is about.
	Session, Agent, Call, Tool string
	// Hosts names those that ask, as the Title does, or is "" if this machine does. Its files are then not ours.
	Hosts string `json:",omitempty"`
}

// PartRows is how many rows of an approval a terminal prints before it waits. A longer one comes in parts, and can be
// approved only after the last, so that padding cannot push a command out of the scrollback unseen.
const PartRows = 500

// A Row is one line of a question, such as what yes covers.
type Row struct{ Label, Text string }

// An Option is a ready answer.
type Option struct {
	Label, Detail string
	Choice        Choice // for an approval or a share
}

// A Choice is an option whose meaning is fixed, so that a front end can give it a key or a button.
type Choice string

// The choices.
const (
	Once       Choice = "once"
	Always     Choice = "always"
	Everything Choice = "everything"
	Deny       Choice = "deny"
	ReadFirst  Choice = "read"
)

// Spelt returns q with the bytes that are not UTF-8 spelt out, so that it means the same after a trip through JSON.
func (q Question) Spelt() Question {
	q.Rows, q.Options = slices.Clone(q.Rows), slices.Clone(q.Options)
	texts := []*string{&q.Title, &q.Header, &q.Guard, &q.Subject, &q.Diff, &q.Document, &q.Example, &q.Agent}
	for i := range q.Rows {
		texts = append(texts, &q.Rows[i].Text)
	}
	for i := range q.Options {
		texts = append(texts, &q.Options[i].Label, &q.Options[i].Detail)
	}
	for _, text := range texts {
		*text = printable.Bytes(*text)
	}
	return q
}

// Heading is an approval's title with its agent and guard, for a front end that has one line for them all.
func (q Question) Heading() string {
	heading := q.Title + " (" + q.Agent + " agent)"
	if q.Guard != "" {
		heading = "Guarded, as it " + q.Guard + ". " + heading
	}
	return heading
}

// Padded returns a row's label, as wide as the widest of the question's and one more.
func (q Question) Padded(row Row) string {
	width := len("always ")
	for _, other := range q.Rows {
		width = max(width, len(other.Label))
	}
	return fmt.Sprintf("%-*s ", width, row.Label)
}

func (q Question) index(c Choice) int {
	return slices.IndexFunc(q.Options, func(o Option) bool { return o.Choice == c })
}

// Offers reports whether c is among the options.
func (q Question) Offers(c Choice) bool { return q.index(c) >= 0 }

// Choose returns the answer that picks c.
func (q Question) Choose(c Choice) Answer { return Answer{Picked: []int{q.index(c)}} }

// Chosen is the choice that a valid answer makes. An answer that picks nothing denies.
func (q Question) Chosen(a Answer) Choice {
	if len(a.Picked) == 0 {
		return Deny
	}
	return q.Options[a.Picked[0]].Choice
}

// Words returns the labels that a valid answer picks, and then its own words.
func (q Question) Words(a Answer) (words []string) {
	for _, i := range a.Picked {
		words = append(words, q.Options[i].Label)
	}
	if a.Text != "" {
		words = append(words, a.Text)
	}
	return words
}

// Check returns an error if a is no answer to q.
func (q Question) Check(a Answer) error {
	if slices.ContainsFunc(a.Picked, func(i int) bool { return i < 0 || i >= len(q.Options) }) {
		return errors.New("that answer was not on offer")
	}
	if len(a.Picked) > 1 && !q.Multiple {
		return errors.New("this question takes only one of its options")
	}
	if a.Declined && (len(a.Picked) > 0 || a.Text != "") {
		return errors.New("an answer cannot both decline and answer")
	}
	return nil
}

// An Answer is the reply to a Question.
type Answer struct {
	Picked   []int // indexes of Options
	Text     string
	Declined bool // the person backed out

	// By is who answered. A session sets it to the name of the actor.
	By string
	// Approvers names each person, if it took several.
	Approvers []string

	// Failure says why the front end has no answer. Nobody is set if that is for want of a person.
	Failure string
	Nobody  bool
}

// ErrNoAnswer says that nobody answered: the terminal closed, or the time ran out.
var ErrNoAnswer = gate.ErrNoAnswer

// Failed is the answer of a front end that met err.
func Failed(err error) Answer {
	return Answer{Failure: err.Error(), Nobody: errors.Is(err, ErrNoAnswer)}
}

// Err is the error that Failed was given, or nil.
func (a Answer) Err() error {
	if a.Failure == "" && !a.Nobody {
		return nil
	}
	return failure{cmp.Or(a.Failure, ErrNoAnswer.Error()), a.Nobody}
}

type failure struct {
	text   string
	nobody bool
}

func (f failure) Error() string        { return f.text }
func (f failure) Is(target error) bool { return f.nobody && target == ErrNoAnswer }
