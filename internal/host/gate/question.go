package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// An Asker puts questions to a person.
type Asker interface {
	// Approve waits for the answer. It returns ErrNoAnswer if none will come.
	Approve(ctx context.Context, q Question) (Answer, error)
	// Password waits for a secret, typed unseen, that the command titled so has asked for with prompt.
	Password(ctx context.Context, title, prompt string) (string, error)
}

// ErrNoAnswer says that nobody answered: the terminal closed, or the time ran out.
var ErrNoAnswer = errors.New("nobody answered")

// A Question is all the asks of one call, or of one effect of a running call.
// A front end shows Ask, the guard, Title or Diff, and Rows, and offers Choices.
type Question struct {
	Session, Agent string
	Call, Tool     string
	Title          string // the whole command, path or URL
	Diff           string
	Running        bool // the call has started, and waits at this effect
	Asks           policy.Verdicts
	Rows           []Row
	Choices        []Choice // Once first, and Deny last

	Covers []effect.Cover // what yes holds for
	Grants []policy.Grant // what Always would grant
}

// A Row is one line of a question, such as what yes covers. Its text may hold any character.
type Row struct{ Label, Text string }

// Padded returns a row's label, as wide as the widest of the question's and one more.
func (q Question) Padded(row Row) string {
	width := len("always ")
	for _, other := range q.Rows {
		width = max(width, len(other.Label))
	}
	return fmt.Sprintf("%-*s ", width, row.Label)
}

// A Choice is what a person answered. The zero value refuses.
type Choice uint8

// The choices.
const (
	Deny Choice = iota
	Once
	Always
	// Everything covers all that this command goes on to do. Denies and guarded requests still hold.
	Everything
)

// An Answer is a person's reply to a Question.
type Answer struct {
	Choice Choice
	Reason string // for Deny, passed on to the model
	Person string
	// Approvers names each person, if it took several.
	Approvers []string
}

// Guard says why the question is a guarded one, or "".
func (q Question) Guard() policy.Guard {
	var guard policy.Guard
	for _, v := range q.Asks {
		if v.Guard == policy.Leaving || guard == "" {
			guard = v.Guard
		}
	}
	return guard
}

// Heading is Ask with the agent and the guard, for a front end that has one line for them all.
func (q Question) Heading() string {
	heading := q.Ask() + " (" + q.Agent + " agent)"
	if guard := q.Guard(); guard != "" {
		heading = "Guarded, as it " + string(guard) + ". " + heading
	}
	return heading
}

// Ask says in plain words what q is for.
func (q Question) Ask() string {
	if q.Running {
		what := q.Tool + " call"
		if q.Tool == "bash" || q.Tool == "exec" {
			what = "command"
		}
		leaves := slices.IndexFunc(q.Asks, func(v policy.Verdict) bool { return v.Kind() == effect.Leaves })
		return "This " + what + " is paused: it wants to " + wish(q.Asks[max(leaves, 0)].Kind())
	}
	return cmp.Or(map[string]string{
		"bash": "Run this command?", "read": "Read this?", "glob": "Look for these files?", "grep": "Search these files?",
		"edit": "Make this change?", "write": "Write this file?",
		"webfetch": "Fetch this page?", "task": "Hand this to a subagent?", "skill": "Load this skill?",
	}[q.Tool], "Use "+q.Tool+"?")
}

func wish(kind effect.Kind) string {
	return cmp.Or(map[effect.Kind]string{
		effect.Changes: "change a file", effect.Reads: "read a file", effect.Connects: "make a connection",
		effect.Listens: "take connections", effect.Signals: "touch another process", effect.Runs: "run a program",
		effect.Leaves: "run with the host's full rights", effect.Kind(effect.WebFetch): "fetch another page",
	}[kind], "use "+string(kind))
}
