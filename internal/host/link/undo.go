package link

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"ambit/internal/host"
	"ambit/internal/host/undo"
	"ambit/internal/text/hint"
)

// A Plan is what an undo or a redo would do on a host. Its steps stay there, so nobody can send others in their place.
type Plan struct {
	undo.Reversal
	ID     string
	Turn   string    // as given to BeginTurn. By it the caller can tell which hosts have changes of the same prompt.
	Undone time.Time `json:",omitzero"` // for a redo: when, by the host's clock
	Whole  bool      // nothing stands in the way
}

type undoRequest struct {
	Redo  bool       `json:",omitzero"`
	Plan  string     `json:",omitzero"`
	Scope undo.Scope `json:",omitzero"`
}

type undoReply struct {
	Plan     Plan          `json:",omitzero"`
	Reversal undo.Reversal `json:",omitzero"`
	Changes  undo.Changes  `json:",omitzero"`
}

// A heldPlan is the last that was shown to the operator.
type heldPlan struct {
	undo.Plan
	id string
}

func (s *Served) undo(ctx context.Context, r request) (done undoReply, err error) {
	a, err := s.agent(ctx, r.Guest, true)
	if err != nil {
		return done, err
	}
	history, secrets := a.History(s.person(r.Author)), s.session.Redactor()
	switch r.Op {
	case opLook:
		plan, err := history.Look(ctx, r.Undo.Redo)
		if err != nil {
			return done, err
		}
		held := &heldPlan{plan, rand.Text()}
		s.plan.Store(held)
		shown := redacted(secrets, history.Describe(plan))
		done.Plan = Plan{Reversal: shown, ID: held.id, Turn: plan.Message, Whole: plan.Whole()}
		if r.Undo.Redo {
			standing, err := undo.StandingOf(ctx, s.machine.Storage.Store, s.id, true)
			done.Plan.Undone = standing.Since
			return done, err
		}
		return done, nil
	case opApply:
		held := s.plan.Swap(nil)
		if held == nil || held.id != r.Undo.Plan {
			return done, hint.With(errors.New("that plan is out of date, so no file was touched"), "Try again.")
		}
		done.Reversal, err = history.Apply(ctx, held.Plan, r.Undo.Scope)
	default:
		done.Changes, err = history.Diff(ctx)
	}
	return redacted(secrets, done), err
}

// Look is as in undo.History, and may fail with undo.ErrNothing. The names in the result are the host's, and its Prompt
// has none of the prompt's words.
func (c *Client) Look(ctx context.Context, g host.Guest, author string, redo bool) (Plan, error) {
	r, err := c.request(ctx, request{Op: opLook, Guest: g, Author: author, Undo: undoRequest{Redo: redo}})
	return r.Undo.Plan, err
}

// Apply carries out the plan of the last Look, once.
func (c *Client) Apply(
	ctx context.Context, g host.Guest, author string, plan Plan, scope undo.Scope,
) (undo.Reversal, error) {
	wanted := undoRequest{Plan: plan.ID, Scope: scope}
	r, err := c.request(ctx, request{Op: opApply, Guest: g, Author: author, Undo: wanted})
	return r.Undo.Reversal, err
}

// Diff is as in undo.History.
func (c *Client) Diff(ctx context.Context, g host.Guest, author string) (undo.Changes, error) {
	r, err := c.request(ctx, request{Op: opDiff, Guest: g, Author: author})
	return r.Undo.Changes, err
}
