package undo

import (
	"context"
	"slices"
	"time"

	"ambit/internal/host/undo/saved"
	"ambit/internal/record/store"
)

// A turn is what the index says of one.
type turn struct {
	Turn
	state store.TurnState
	// parts lead from the turn's other state to the present one. The last attempts of them belong to an undo or redo
	// that is not over.
	parts    []saved.Ref
	attempts int
	lasting  []string
	old      *store.OldTurn // set while copies in the database stand in for its first parts

	worked, reversed time.Time
}

// An index is a session's turns that changed files, oldest first.
type index struct {
	turns []*turn
	all   []saved.Ref
}

func readIndex(ctx context.Context, in *store.Store, session string) (*index, error) {
	old, err := in.OldTurns(ctx, session)
	if err != nil {
		return nil, err
	}
	entries, err := in.UndoEntries(ctx, session)
	x, byID, callOf := &index{}, map[string]*turn{}, map[string]string{}
	for _, o := range old {
		t := &turn{Turn: Turn{o.Message, o.Prompt}, state: o.State, old: &o}
		for _, name := range o.Changed {
			t.lasting = append(t.lasting, "a command's change to "+name+", of which there is no copy")
		}
		x.turns, byID[o.Message] = append(x.turns, t), t
	}
	mayRedo := len(old) > 0
	for _, e := range entries {
		t := byID[e.Turn]
		if t == nil || t.old != nil && e.Event == store.Worked { // Old copies and parts cannot be restored as one.
			t = &turn{Turn: Turn{e.Turn, e.Prompt}}
			x.turns, byID[e.Turn] = append(x.turns, t), t
		}
		if e.Event == store.Worked && mayRedo {
			x.abandonUndone()
		}
		mayRedo = e.Event == store.Reversed || mayRedo && e.Event != store.Worked
		if e.Part != nil {
			x.all, callOf[e.Part.ID] = append(x.all, *e.Part), e.Call
		}
		t.play(e, callOf)
	}
	return x, err
}

func (x *index) abandonUndone() {
	for _, t := range x.turns {
		if t.state == store.Undone {
			t.state = store.Abandoned
		}
	}
}

func (t *turn) play(e store.UndoEntry, callOf map[string]string) {
	switch e.Event {
	case store.Worked:
		if t.state != store.Applied {
			t.parts = nil
		}
		t.parts, t.attempts, t.state, t.worked = append(t.parts, *e.Part), 0, store.Applied, e.Time
	case store.Lasted:
		t.lasting = append(t.lasting, e.Text)
	case store.TookBack:
		t.parts = slices.DeleteFunc(t.parts, func(part saved.Ref) bool { return callOf[part.ID] == e.Call })
	case store.Attempted:
		t.parts, t.attempts, t.reversed = append(t.parts, *e.Part), t.attempts+1, e.Time
	case store.Withdrawn:
		t.attempts = 0
	case store.Reversed:
		t.parts, t.attempts, t.old, t.reversed = t.attempted(), 0, nil, e.Time
		switch {
		case len(t.parts) == 0:
			t.state = store.Abandoned
		case t.state == store.Applied:
			t.state = store.Undone
		default:
			t.state = store.Applied
		}
	}
}

func (t *turn) attempted() []saved.Ref { return t.parts[len(t.parts)-t.attempts:] }

// withdraws reports that the wanted direction goes against the turn's unfinished undo or redo.
func (t *turn) withdraws(redo bool) bool { return redo == (t.state == store.Applied) }

// candidates lists the turns in the order in which undo, or redo, comes to them.
func (x *index) candidates(redo bool) (turns []*turn) {
	for _, t := range x.turns {
		hasChanges := len(t.parts) > 0 || t.old != nil
		if t.state != store.Abandoned && hasChanges && (!t.withdraws(redo) || t.attempts > 0) {
			turns = append(turns, t)
		}
	}
	if !redo {
		slices.Reverse(turns)
		return turns
	}
	// What was left half undone before later work is not for redo.
	last := x.lastWork()
	return slices.DeleteFunc(turns, func(t *turn) bool { return t.withdraws(redo) && t.reversed.Before(last) })
}

func (x *index) lastWork() (last time.Time) {
	for _, t := range x.turns {
		if t.worked.After(last) {
			last = t.worked
		}
	}
	return last
}

// A Standing tells, without a look at any file, when a session did what undo or redo would come to next.
type Standing struct {
	Ready    bool      // there is such a turn
	Since    time.Time // zero for copies of an earlier version
	LastWork time.Time
}

// StandingOf returns a session's.
func StandingOf(ctx context.Context, in *store.Store, session string, redo bool) (Standing, error) {
	x, err := readIndex(ctx, in, session)
	if err != nil {
		return Standing{}, err
	}
	s := Standing{LastWork: x.lastWork()}
	if turns := x.candidates(redo); len(turns) > 0 {
		if s.Ready, s.Since = true, turns[0].worked; redo {
			s.Since = turns[0].reversed
		}
	}
	return s, nil
}

// oldEdits returns the copies that lead from an old turn's other state to the present one.
func oldEdits(ctx context.Context, in *store.Store, session string, t *turn) ([]saved.OldEdit, error) {
	edits, err := in.OldCopies(ctx, session, t.Message, false)
	if err != nil {
		return nil, err
	}
	first := map[string]int{}
	var kept []saved.OldEdit
	for _, e := range edits {
		if i, seen := first[e.Path]; seen && slices.Contains(t.old.Changed, e.Path) {
			kept[i].NewHash = e.NewHash // What came between two edits was the turn's own command.
			continue
		} else if !seen {
			first[e.Path] = len(kept)
		}
		kept = append(kept, e)
	}
	if t.state == store.Applied {
		return kept, nil
	}
	undos, err := in.OldCopies(ctx, session, t.Message, true)
	var last []saved.OldEdit
	for _, e := range slices.Backward(undos) {
		if i, due := first[e.Path]; due {
			e.Removed = !kept[i].Existed
			last = append(last, e)
			delete(first, e.Path)
		}
	}
	return last, err
}
