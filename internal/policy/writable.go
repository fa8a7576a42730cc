package policy

import (
	"slices"
	"strings"

	"ambit/internal/policy/effect"
)

// Writable returns the paths beneath which a rule or an answer could let a command make changes, apart from scratch
// space. The kernel gets them as its outer limit.
func (p *Policy) Writable() []string {
	for _, permission := range []effect.Permission{effect.Edit, effect.External} {
		for _, s := range append([]*stack{p.layers}, p.ceilings...) {
			if roots, bounded := p.exceptions(s, permission); bounded {
				return roots
			}
		}
	}
	return []string{"/"}
}

// exceptions lists what s exempts from its catch-all deny, if it has one and they can be listed.
func (p *Policy) exceptions(s *stack, permission effect.Permission) (roots []string, bounded bool) {
	deny := s.catchAll(permission)
	if deny == nil || deny.Action != Deny {
		return nil, false
	}
	rules := s.rulesFor(permission)
	rules = rules[slices.Index(rules, deny):]
	if permission == effect.External {
		roots = append([]string{p.site.Root}, p.site.GitDirs...)
		rules = slices.Concat(rules, p.cached.rules)
	}
	for _, c := range rules {
		if c.Action == Deny || !c.canLoosen(deny) {
			continue
		}
		if c.catchAll && !c.layer.Untrusted {
			return nil, false
		}
		for _, f := range c.forms {
			switch {
			case f.anchor != "":
				roots = append(roots, f.anchor)
			case strings.IndexAny(f.glob, "*?") == 0:
				return nil, false
			case len(c.forms) == 1:
				roots = append(roots, p.site.Root)
			}
		}
	}
	slices.Sort(roots)
	return slices.Compact(roots), true
}
