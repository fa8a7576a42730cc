package restore

import (
	"context"
	"errors"
	"slices"

	"ambit/internal/host/undo/saved"
)

// A Task is what a Job does.
type Task string

// The tasks.
const (
	ToLook  Task = "look"
	ToDiff  Task = "diff"
	ToApply Task = "apply"
	ToErase Task = "erase"
)

// What a diff reads.
const (
	maxDiffFile  = 4 << 20
	maxDiffTotal = 32 << 20
)

// A Job is work on saved state as plain data, so that it can be done here or by a helper beneath sudo.
type Job struct {
	Task          Task
	Parts, Others []saved.Ref     // as for saved.Load
	Old           []saved.OldEdit // copies from an earlier version of ambit, in place of Parts
	Location      saved.Location  // of the user who does the job
	Partial       bool
	// Least, if set, lets the job go on with the parts after the last that was dropped, if at least so many are left.
	Least    int
	Approved []saved.Path // the only names that ToApply may touch
	Erase    []string     // the sessions that ToErase removes
}

// An Outcome is a Job's result.
type Outcome struct {
	Plan
	Differences []Difference
	Idle        bool // the parts come to no change
	Gone        bool // some parts have been dropped; a diff goes on without them, and see Job.Least
	Untouched   bool // ToApply changed nothing, because of an obstacle
}

// Hooks connect a Job to its caller.
type Hooks struct {
	Begin   func(saved.Ref) error // as in saved.Options
	MayRead func(path string) bool
	Memory  *Memory // may be nil
}

// A Memory lets the job that applies a plan use the history that was loaded to make it.
type Memory struct{ looked *saved.History }

func (m *Memory) load(j Job) (h *saved.History, err error) {
	if m == nil {
		return saved.Load(j.Parts, j.Others)
	}
	if h, m.looked = m.looked, nil; h == nil || !h.Reopen(j.Parts, j.Others) {
		h, err = saved.Load(j.Parts, j.Others)
	}
	if j.Task == ToLook {
		m.looked = h
	}
	return h, err
}

// Do does the job with the rights of this process. Steps that are left out are no error.
func (j Job) Do(ctx context.Context, hooks Hooks) (o Outcome, err error) {
	if j.Task == ToErase {
		return o, j.erase()
	}
	if len(j.Old) > 0 {
		w := j.Location.Writer(nil)
		ref, _ := w.Ref()
		defer func() { _ = saved.Store{Dir: ref.Store}.Drop(ref.Session, ref.ID) }()
		err := w.Import(j.Old)
		if _, closing := w.Close(); err != nil || closing != nil {
			return o, errors.Join(err, closing)
		}
		j.Parts = []saved.Ref{ref}
	}
	if all := len(j.Parts); j.Task == ToDiff {
		j.Parts = slices.DeleteFunc(slices.Clone(j.Parts), func(r saved.Ref) bool { return !r.Exists() })
		o.Gone = len(j.Parts) < all
	} else if j.Least > 0 {
		first := all
		for first > 0 && j.Parts[first-1].Exists() {
			first--
		}
		if first > 0 && all-first >= j.Least {
			j.Parts, o.Gone = j.Parts[first:], true
		}
	}
	h, err := hooks.Memory.load(j)
	if errors.Is(err, saved.ErrGone) {
		return Outcome{Gone: true, Untouched: true}, nil
	} else if err != nil {
		return o, err
	}
	defer h.Close()
	h.Gaps = o.Gone
	switch j.Task {
	case ToLook:
		o.Idle = len(j.Old) == 0 && !o.Gone && h.Summary().Empty()
		o.Plan = Look(h)
	case ToDiff:
		o.Differences = Diff(h, DiffOptions{MaxFile: maxDiffFile, MaxTotal: maxDiffTotal, MayRead: hooks.MayRead})
	case ToApply:
		gone := o.Gone
		o, err = j.apply(ctx, h, hooks)
		o.Gone = gone
	}
	return o, err
}

func (j Job) apply(ctx context.Context, h *saved.History, hooks Hooks) (Outcome, error) {
	w := j.Location.Writer(hooks.Begin)
	plan, err := Apply(ctx, h, w, Options{Partial: j.Partial, Allow: j.checkApproved})
	_, _ = w.Close() // The part can be restored without its stamps.
	o := Outcome{Plan: plan, Untouched: errors.Is(err, ErrBlocked) || plan.Busy}
	if o.Untouched || errors.Is(err, ErrIncomplete) {
		err = ctx.Err()
	}
	return o, err
}

func (j Job) checkApproved(plan Plan) error {
	approved := make(map[saved.Path]bool, len(j.Approved))
	for _, name := range j.Approved {
		approved[name] = true
	}
	for _, s := range plan.Steps {
		if s.Obstacle == "" && (!approved[s.Path] || s.From != "" && !approved[s.From]) {
			return errors.New("nothing was touched, because " + string(s.Path) + " has just changed; try again")
		}
	}
	return nil
}

func (j Job) erase() (err error) {
	sessions := map[string]bool{}
	for _, id := range j.Erase {
		sessions[id] = true
	}
	for _, dir := range j.Location.Stores {
		err = errors.Join(err, saved.Store{Dir: dir}.Erase(sessions))
	}
	return err
}
