package undo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ambit/internal/host/gate"
	"ambit/internal/host/rootfile"
	"ambit/internal/host/tool"
	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
	"ambit/internal/policy"
	"ambit/internal/record/store"
	"ambit/internal/redact"
	"ambit/internal/text/hint"
)

// ErrNothing says that no turn is left to undo or redo.
var ErrNothing = errors.New("there is nothing to")

var errBusy = hint.With(errors.New("a background job of that turn is still changing files"),
	"No file was touched. Stop the job, then try again.")

// A History is the turns of one session that changed files.
type History struct {
	Journal *Journal
	Dir     string // the start folder
	Policy  *policy.Policy
	// Gate judges plan as a call of the named tool, and runs it if that is allowed.
	Gate func(ctx context.Context, toolName string, plan *tool.Plan) error
	// Sudo gives a call its way to other users' parts.
	Sudo func(tool.Pass) rootfile.Sudo
	// Short names a file for people.
	Short func(path string) string
	// MayShow reports whether the rules let a diff show a file's content.
	MayShow func(path string) bool
	Secrets *redact.Redactor
}

// A Plan is what an undo or a redo would do.
type Plan struct {
	Redo bool
	Turn
	When    time.Time // of the turn's last change, if that is known
	Steps   []restore.Step
	Gone    bool     // saved state has been dropped; the steps, if any, take back what came after that
	Lasting []string // what the turn did besides, which no undo takes back

	memory *restore.Memory
}

// Whole reports whether nothing stands in the way.
func (p Plan) Whole() bool { return !p.Gone && len(restore.Plan{Steps: p.Steps}.Blocked()) == 0 }

// Verb is "undo" or "redo".
func (p Plan) Verb() string {
	if p.Redo {
		return "redo"
	}
	return "undo"
}

// A Scope says what to do if some files cannot be restored.
type Scope uint8

// The scopes.
const (
	AllOrNothing Scope = iota
	WhatCan            // the next undo tries the others again, unless they are lost for good
	Skipping           // the next undo goes on to the turn before
)

func (h History) index(ctx context.Context) (*index, error) {
	return readIndex(ctx, h.Journal.storage.Store, h.Journal.session)
}

func (h History) shares(ctx context.Context, x *index, t *turn, redo bool) ([]share, error) {
	j := h.Journal
	place := j.storage.UndoPlace(j.session)
	switch {
	case t.withdraws(redo):
		return divide(t.attempted(), h.others(ctx, x, t), place), nil
	case t.old != nil:
		edits, err := oldEdits(ctx, j.storage.Store, j.session, t)
		return oldShare(edits, place), err
	}
	shares := divide(t.parts, h.others(ctx, x, t), place)
	if len(shares) == 1 { // Several users' shares could not agree on where the turn now begins.
		shares[0].job.Least = t.attempts + 1
	}
	return shares, nil
}

// others adds to the session's parts those of the folder's later execs and last session. A file that one of them has
// changed and restored is as the turn left it.
func (h History) others(ctx context.Context, x *index, t *turn) []saved.Ref {
	all, sessions := slices.Clone(x.all), h.Journal.storage.Store
	for info, err := range sessions.LastAndExecs(ctx, h.Dir) {
		if info.Updated.Before(t.worked) {
			break
		}
		if err != nil || info.ID == h.Journal.session {
			continue
		}
		if other, err := readIndex(ctx, sessions, info.ID); err == nil { // Without it, undo is only more careful.
			all = append(all, other.all...)
		}
	}
	return all
}

// read does a task that changes nothing. It goes on record if it takes sudo.
func (h History) read(
	ctx context.Context, shares []share, task restore.Task, hooks restore.Hooks,
) (o restore.Outcome, err error) {
	set := func(j *restore.Job) { j.Task = task }
	if !slices.ContainsFunc(shares, share.needsSudo) {
		return do(ctx, shares, rootfile.Sudo{}, hooks, set)
	}
	err = h.Gate(ctx, "undo", &tool.Plan{
		Title: string(task) + " through sudo at what another user saved",
		Run: func(ctx context.Context, pass tool.Pass) (_ tool.Result, err error) {
			o, err = do(ctx, shares, h.Sudo(pass), hooks, set)
			return tool.Result{}, err
		},
	})
	return o, err
}

// Look plans the undo of the last turn that changed files, or the redo of the last undo. It changes no file.
func (h History) Look(ctx context.Context, redo bool) (Plan, error) {
	plan := Plan{Redo: redo, memory: new(restore.Memory)}
	x, err := h.index(ctx)
	if err != nil {
		return plan, err
	}
	for _, t := range x.candidates(redo) {
		shares, err := h.shares(ctx, x, t, redo)
		if err != nil {
			return plan, err
		}
		o, err := h.read(ctx, shares, restore.ToLook, restore.Hooks{Memory: plan.memory})
		if err == nil && o.Busy {
			err = errBusy
		}
		if err != nil {
			return plan, fmt.Errorf("cannot %s: %w", plan.Verb(), err)
		}
		if o.Idle && t.attempts == 0 && t.old == nil { // Only temporary files came and went.
			continue
		}
		if len(shares) > 1 {
			foresee(o.Steps)
		}
		if plan.Turn, plan.When, plan.Gone = t.Turn, t.worked, o.Gone; !o.Gone || len(shares) == 1 {
			plan.Steps = o.Steps
		}
		if !redo {
			plan.Lasting = t.lasting
		}
		return plan, nil
	}
	next := "Undo takes back what commands and the edit tools changed in files."
	if redo {
		next = "Redo reverses an undo, until a later turn changes files."
	}
	return plan, hint.With(fmt.Errorf("%w %s", ErrNothing, plan.Verb()), next)
}

// Apply carries out a plan from Look, and touches no name that is not in it. Files that could not be restored are in
// the Reversal, and are no error.
func (h History) Apply(ctx context.Context, plan Plan, scope Scope) (Reversal, error) {
	if scope == AllOrNothing && !plan.Whole() {
		return h.tell(plan, false), nil
	}
	x, err := h.index(ctx)
	if err != nil {
		return Reversal{}, err
	}
	turns := x.candidates(plan.Redo)
	at := slices.IndexFunc(turns, func(t *turn) bool { return t.Message == plan.Message })
	if at < 0 {
		return Reversal{}, fmt.Errorf("%w %s", ErrNothing, plan.Verb())
	}
	t := turns[at]
	shares, err := h.shares(ctx, x, t, plan.Redo)
	if err != nil {
		return Reversal{}, err
	}
	if plan.Gone && len(plan.Steps) == 0 {
		shares = nil
	}
	var done Reversal
	err = h.Gate(ctx, plan.Verb(), &tool.Plan{
		Title:   plan.Prompt,
		Effects: gate.RestoreEffects(h.Policy, plan.Steps, slices.ContainsFunc(shares, share.needsSudo)),
		// It holds only names, so that no file's content reaches the audit log.
		Preview: func() (string, error) { return h.Describe(plan).listing(), nil },
		Run: func(ctx context.Context, pass tool.Pass) (result tool.Result, err error) {
			done, err = h.reverse(ctx, h.Sudo(pass), t, shares, plan, scope)
			result.Display.Summary = done.Counts()
			return result, err
		},
	})
	if err != nil {
		err = fmt.Errorf("cannot %s: %w", plan.Verb(), err)
	}
	return done, err
}

func (h History) reverse(
	ctx context.Context, sudo rootfile.Sudo, t *turn, shares []share, plan Plan, scope Scope,
) (Reversal, error) {
	hooks := restore.Hooks{Memory: plan.memory, Begin: func(part saved.Ref) error {
		return h.Journal.add(store.UndoEntry{Turn: t.Message, Event: store.Attempted, Part: &part})
	}}
	approved := names(plan.Steps)
	o, err := do(ctx, shares, sudo, hooks, func(j *restore.Job) {
		j.Task, j.Approved, j.Partial = restore.ToApply, approved, scope != AllOrNothing || len(shares) > 1
	})
	if err != nil {
		return Reversal{}, hint.With(err, "Run it again to finish: what was restored stays so.")
	}
	if o.Busy {
		return Reversal{}, errBusy
	}
	plan.Steps, plan.Gone = o.Steps, plan.Gone || o.Gone
	done := h.tell(plan, !o.Untouched)
	if done.Over = plan.Whole() || scope == Skipping || scope == WhatCan && lostForGood(plan); !done.Over {
		return done, nil
	}
	end := store.UndoEntry{Turn: t.Message, Event: store.Reversed}
	if t.withdraws(plan.Redo) {
		end.Event = store.Withdrawn
	}
	return done, h.Journal.add(end)
}

// lostForGood reports that no further try could restore more.
func lostForGood(plan Plan) bool {
	lost := plan.Gone
	for _, s := range plan.Steps {
		switch s.Obstacle {
		case "", restore.Depends, restore.NotEmpty:
		case restore.NotSaved, restore.OnlyCopy:
			lost = true
		default:
			return false
		}
	}
	return lost
}

// TakeBack restores what one call has changed, while that call is still running. The gate has judged those changes.
func (h History) TakeBack(ctx context.Context, c *Call, pass tool.Pass) (Reversal, error) {
	x, err := h.index(ctx)
	if err != nil { // An encrypted index may not be readable here. It only explains some changes of ctime.
		x = &index{}
	}
	shares, sudo := divide(c.partsSoFar(), x.all, c.Place()), h.Sudo(pass)
	o, err := do(ctx, shares, sudo, restore.Hooks{}, func(j *restore.Job) { j.Task = restore.ToLook })
	if err == nil && !o.Busy && !o.Gone {
		foresee(o.Steps)
		approved := names(o.Steps)
		o, err = do(ctx, shares, sudo, restore.Hooks{Begin: c.Begin}, func(j *restore.Job) {
			j.Task, j.Approved, j.Partial = restore.ToApply, approved, true
		})
	}
	if err == nil && o.Busy {
		err = errors.New("a process that it started is still running")
	}
	if err != nil {
		return Reversal{}, err
	}
	plan := Plan{Steps: o.Steps, Gone: o.Gone}
	done := h.tell(plan, !o.Untouched)
	if done.Over = plan.Whole(); done.Over && len(shares) > 0 {
		err = h.Journal.add(store.UndoEntry{Turn: c.turn.Message, Event: store.TookBack, Call: c.id})
	}
	return done, err
}
