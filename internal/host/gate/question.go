package gate

import (
	"context"
	"errors"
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
// It holds facts. Package session/question puts them into words.
type Question struct {
	Session, Agent string
	Call, Tool     string
	Title          string // the whole command, path or URL
	Diff           string
	Running        bool // the call has started, and waits at this effect
	Asks           policy.Verdicts
	Choices        []Choice // Once first, and Deny last

	Covers []effect.Cover // what yes holds for
	Grants []policy.Grant // what Always would grant
	Places Places

	Command       bool // the call runs a command line
	PartlyAllowed bool // a rule allows some of the line's programs
	AsksElsewhere bool // yes starts a command that has no project to change freely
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
		if v.Guard == policy.Leaving || guard == "" || guard == policy.Elevating && v.Guard != "" {
			guard = v.Guard
		}
	}
	return guard
}

// addFacts notes what q's words depend on. All are the verdicts that its asks come from.
func (p *activeCall) addFacts(q *Question, all policy.Verdicts) {
	q.Places, q.Command = p.words(), p.command != nil
	q.PartlyAllowed = slices.ContainsFunc(all, func(v policy.Verdict) bool {
		return v.Kind() == effect.Runs && v.Action == policy.Allow
	})
	q.AsksElsewhere = q.Command && !q.Running && p.line().acts && !p.hasProject()
}
