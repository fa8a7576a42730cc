package host

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/mounts"
	"ambit/internal/policy"
)

// follow says where the fixed start of a pattern leads. The caller holds the lock.
func (r *Rules) follow(name string) string {
	if resolved, known := r.links[name]; known {
		return resolved
	}
	path, err := fspath.Resolve("/", name)
	if silent, ok := errors.AsType[*mounts.UnresponsiveError](err); ok {
		mounts.CurrentRemotes().AskBeneath("/")
		r.unfollowed[name] = silent.Point
	} else if err != nil {
		path.Real = filepath.Clean(name)
	}
	r.links[name] = path.Real
	return path.Real
}

// widened returns a ceiling for each kind of deny or ask that names a place on a mount that did not answer.
// Links there could not be followed, so the rule must hold for all of that mount, should it come back.
func (r *Rules) widened(spec policy.Spec) []policy.Ceiling {
	if len(r.unfollowed) == 0 {
		return nil
	}
	groups := map[string][]policy.Rule{}
	for _, layer := range slices.Concat(append(slices.Clone(spec.Ceilings), spec.Layers)...) {
		for _, rule := range layer.Rules {
			if !layer.Default && rule.Action != policy.Allow {
				kind := fmt.Sprint(rule.Permission, rule.Action)
				groups[kind] = append(groups[kind], rule)
			}
		}
	}
	var wide []policy.Layer
	builtIn := r.unfollowedIn(nil)
	for _, kind := range slices.Sorted(maps.Keys(groups)) {
		like := groups[kind][0]
		points := map[string]bool{}
		for name, uses := range r.unfollowedIn(groups[kind]) {
			if uses > builtIn[name] {
				points[r.unfollowed[name]] = true
			}
		}
		for _, point := range slices.Sorted(maps.Keys(points)) {
			why := point + " did not answer at start, so a rule for a part of it holds for all of it"
			source := policy.Source{File: why}
			rule := policy.Rule{Permission: like.Permission, Pattern: point + "/*", Action: like.Action, Source: source}
			wide = append(wide, policy.Layer{Name: "dead mount", Rules: []policy.Rule{rule}})
		}
	}
	return policy.SeparateCeilings(wide...)
}

// unfollowedIn counts the names that a policy of these rules alone cannot follow.
func (r *Rules) unfollowedIn(rules []policy.Rule) map[string]int {
	uses := map[string]int{}
	policy.New(policy.Spec{Site: r.site, Layers: []policy.Layer{{Rules: rules}}}, func(name string) string {
		if r.unfollowed[name] != "" {
			uses[name]++
		}
		return name // so that it is asked again for each use
	})
	return uses
}
