package policy

import (
	"slices"
	"strings"

	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// OpensWayOut reports whether a bash rule that allows c would name a guarded request: sudo, or a control socket.
func OpensWayOut(c shell.Command) bool {
	return elevator(c) != "" || slices.ContainsFunc(controls(), func(kind control) bool {
		return slices.Contains(strings.Fields(kind.clients), program(c))
	})
}

// Beneath lists the specific asks and denies that a later allow for all that begins with prefix could lift.
// It errs towards listing a rule. For a path, the prefix is a real folder and a slash.
func (p *Policy) Beneath(permission effect.Permission, prefix string) []Rule {
	var found []Rule
	for _, s := range append([]*stack{p.layers}, p.ceilings...) {
		for _, c := range s.rulesFor(permission) {
			if !c.catchAll && c.Action != Allow && p.reaches(c, permission, prefix) {
				found = append(found, c.Rule)
			}
		}
	}
	return found
}

func (p *Policy) reaches(c *rule, permission effect.Permission, prefix string) bool {
	if !permission.OnPath() {
		spellings := append(shell.Command{Words: strings.Fields(prefix)}.Variants(), strings.TrimSpace(prefix))
		return slices.ContainsFunc(spellings, func(text string) bool {
			return Match(c.Pattern, text) || mayMatch(c.Pattern, text+" "+shell.Unknown)
		})
	}
	root := strings.TrimSuffix(p.site.Root, "/") + "/"
	return slices.ContainsFunc(c.forms, func(f form) bool {
		name := prefix
		if f.anchor == "" && strings.HasPrefix(root, prefix) {
			return true
		} else if f.anchor == "" {
			name = strings.TrimPrefix(prefix, root)
		}
		return mayMatch(f.anchor+f.glob, name+shell.Unknown) ||
			f.inside != "" && mayMatch(f.anchor+f.inside, name+shell.Unknown)
	})
}
