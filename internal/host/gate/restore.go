package gate

import (
	"io/fs"
	"path/filepath"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/mounts"
	"ambit/internal/host/undo/restore"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// listedRestores is how many files of an undo go on record with their verdicts, besides one for each further rule.
const listedRestores = 20

// RestoreEffects returns the effects that stand for the steps of an undo. Every name is judged here, but of those that
// fare alike only a few are kept, so that the question and the record stay short. No link in a name is followed.
func RestoreEffects(p *policy.Policy, steps []restore.Step, asRoot bool) (effects []effect.Effect) {
	type fate struct {
		permission effect.Permission
		action     policy.Action
		source     policy.Source
		pattern    string
		guard      policy.Guard
		personOnly bool
	}
	decide, seen, otherNames := p.Decide, map[fate]bool{}, mounts.OtherNamesNow()
	if asRoot {
		decide = p.DecideAsRoot
	}
	judge := func(name string, folder, creates bool) {
		// Unlike accessRequest, it does not look for planted code: only an earlier state comes back.
		request := func(name string) policy.Request {
			r := pathRequest(effect.Edit, fspath.Path{Real: name, Folder: folder})
			if creates {
				r.Operation = effect.Create
			}
			return r
		}
		r := request(name)
		for _, other := range otherNames(name) {
			r.Mounted = append(r.Mounted, request(other))
		}
		keep := len(effects) < listedRestores
		for _, v := range decide(r) {
			f := fate{v.Request.Permission, v.Action, v.Rule.Source, v.Rule.Pattern, v.Guard, v.PersonOnly}
			if !seen[f] {
				seen[f], keep = true, true
			}
		}
		if keep {
			path := fspath.Path{Typed: name, Real: name, Folder: folder}
			effects = append(effects, effect.Effect{Permission: effect.Edit, Path: path, Root: asRoot})
		}
	}
	for _, s := range steps {
		if s.Obstacle != "" {
			continue
		}
		to, from := string(s.Path), string(s.From)
		if judge(to, s.Folder, s.Action == restore.Recreate || s.Action == restore.MoveBack); from == "" {
			continue
		}
		// A folder takes all that is in it along. What this user cannot list was judged when it was moved.
		_ = filepath.WalkDir(from, func(name string, entry fs.DirEntry, _ error) error {
			folder := entry != nil && entry.IsDir()
			if judge(name, folder, false); name != from {
				judge(to+name[len(from):], folder, true)
			}
			return nil
		})
	}
	return effects
}
