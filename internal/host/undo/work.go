package undo

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"time"

	"ambit/internal/host/rootfile"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
)

// busyWait is how long a part may stay in use. The supervisor of a killed ambit needs a moment to close its own.
const busyWait = 2 * time.Second

// A share is the work that one user does. Root does the operator's together with its own, so that changes which
// depend on each other are restored in order. It never trusts the parts of anyone else.
type share struct {
	uid int
	job restore.Job
}

func (s share) needsSudo() bool { return s.uid != os.Geteuid() }

// divide returns the shares of some parts, with the one that changed files last in front.
func divide(parts, others []saved.Ref, place sandbox.UndoPlace) (shares []share) {
	own := os.Geteuid()
	hasRoot := slices.ContainsFunc(parts, func(p saved.Ref) bool { return p.UID == 0 })
	doer := func(p saved.Ref) int {
		if p.UID == own && hasRoot {
			return 0
		}
		return p.UID
	}
	for _, p := range slices.Backward(parts) {
		uid := doer(p)
		if slices.ContainsFunc(shares, func(s share) bool { return s.uid == uid }) {
			continue
		}
		foreign := func(p saved.Ref) bool { return doer(p) != uid }
		unreadable := func(p saved.Ref) bool { return foreign(p) && p.UID != own }
		shares = append(shares, share{uid, restore.Job{
			Parts:    slices.DeleteFunc(slices.Clone(parts), foreign),
			Others:   slices.DeleteFunc(slices.Clone(others), unreadable),
			Location: rootfile.Location(place, uid),
		}})
	}
	return shares
}

func oldShare(edits []saved.OldEdit, place sandbox.UndoPlace) []share {
	uid := os.Geteuid()
	if len(edits) == 0 {
		return nil
	}
	if slices.ContainsFunc(edits, func(e saved.OldEdit) bool { return rootfile.NeededToChange(e.Path) }) {
		uid = 0
	}
	return []share{{uid, restore.Job{Old: edits, Location: rootfile.Location(place, uid)}}}
}

// do has each share's user do a task, and joins the outcomes.
func do(
	ctx context.Context, shares []share, sudo rootfile.Sudo, hooks restore.Hooks, set func(*restore.Job),
) (restore.Outcome, error) {
	all := restore.Outcome{Idle: true, Untouched: true}
	for _, s := range shares {
		set(&s.job)
		o, err := s.do(ctx, sudo, hooks)
		all.Steps, all.Differences = append(all.Steps, o.Steps...), append(all.Differences, o.Differences...)
		all.Busy, all.Gone = all.Busy || o.Busy, all.Gone || o.Gone
		if all.Idle, all.Untouched = all.Idle && o.Idle, all.Untouched && o.Untouched; err != nil {
			return all, err
		}
	}
	return all, nil
}

func (s share) do(ctx context.Context, sudo rootfile.Sudo, hooks restore.Hooks) (o restore.Outcome, err error) {
	for deadline := time.Now().Add(busyWait); ; time.Sleep(busyWait / 20) {
		if s.needsSudo() {
			o, err = sudo.Do(ctx, s.uid, s.job, hooks.Begin)
		} else {
			o, err = s.job.Do(ctx, hooks)
		}
		if !o.Busy || err != nil || ctx.Err() != nil || time.Now().After(deadline) {
			return o, cmp.Or(err, ctx.Err())
		}
	}
}

// foresee clears the obstacle of a folder that holds a file which another user's share takes out first.
func foresee(steps []restore.Step) {
	goes := map[saved.Path]bool{}
	for more := true; more; {
		more = false
		for i, s := range slices.Backward(steps) {
			if s.Obstacle == restore.NotEmpty && goes[saved.Path(path.Join(string(s.Path), s.Detail))] {
				steps[i].Obstacle, steps[i].Detail = "", ""
			}
			leaves := s.Action == restore.Remove || s.Action == restore.MoveBack
			if name := cmp.Or(s.From, s.Path); leaves && steps[i].Obstacle == "" && !goes[name] {
				goes[name], more = true, true
			}
		}
	}
}

// names lists all that the steps touch, leaving out those with an obstacle.
func names(steps []restore.Step) (all []saved.Path) {
	for _, s := range steps {
		if s.Obstacle != "" {
			continue
		}
		if all = append(all, s.Path); s.From != "" {
			all = append(all, s.From)
		}
	}
	return all
}
