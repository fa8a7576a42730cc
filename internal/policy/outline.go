package policy

import (
	"path"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/look"
	"ambit/internal/policy/shell"
)

// outlinedRules is how many rules of one layer stack an outline looks at. The last ones matter most.
const outlinedRules = 40

// An Outline sums up the rules for one permission, for someone who has to work under them.
type Outline struct {
	// Otherwise decides what no specific rule names.
	Otherwise Action
	// LookFirst says that Otherwise, an ask, comes only once a command does more than look.
	LookFirst bool
	// Allowed, Asked and Denied are the patterns of the configured rules that still hold.
	Allowed, Asked, Denied []string
}

// Outline sums up the rules for a permission. It leaves out the built-in lists, an untrusted
// project's patterns, and rules that later ones undo.
func (p *Policy) Outline(permission effect.Permission) Outline {
	var o Outline
	stacks := append([]*stack{p.layers}, p.ceilings...)
	for _, s := range stacks {
		if c := s.catchAll(permission); c != nil && c.Action >= o.Otherwise {
			o.Otherwise, o.LookFirst = c.Action, c.When == LookFirst && p.site.Kernel.All()
		}
	}
	lists := map[Action]*[]string{Allow: &o.Allowed, Ask: &o.Asked, Deny: &o.Denied}
	for _, s := range stacks {
		rules := s.rulesFor(permission)
		for _, c := range rules[max(0, len(rules)-outlinedRules):] {
			// A rule that agrees with Otherwise may still be an exception to another, as git push is to git.
			idle := c.Action == Allow && o.Otherwise == Allow && len(o.Asked)+len(o.Denied) == 0
			// An outline goes into the system prompt, where an untrusted project has no say.
			if c.catchAll || c.layer.Default || c.layer.Untrusted || idle {
				continue
			}
			list := lists[c.Action]
			if !slices.Contains(*list, c.Pattern) && p.sample(permission, c.Pattern) == c.Action {
				*list = append(*list, c.Pattern)
			}
		}
	}
	return o
}

// sample judges one resource that the pattern matches.
func (p *Policy) sample(permission effect.Permission, pattern string) Action {
	text := strings.NewReplacer("*", "x", "?", "x").Replace(pattern)
	switch {
	case permission == effect.Bash:
		return p.OnCommand(strings.Fields(text)...)
	case permission.OnPath():
		if strings.HasSuffix(text, "/") {
			text += "x"
		}
		if text = fspath.ExpandHome(text, p.site.Home); !path.IsAbs(text) {
			text = path.Join(p.site.Root, text)
		}
	}
	return p.Decide(Request{Permission: permission, Resource: text}).Action()
}

// OnCommand is the strictest verdict on a simple command with these words.
func (p *Policy) OnCommand(words ...string) Action {
	if l, ok := look.Parse(words); ok && l.Sudo != nil && p.site.Kernel.All() {
		return p.DecideLook(l, l.Program).Action()
	}
	return p.DecideCommand(shell.Command{Words: words}, false).Action()
}

// Configures reports whether somebody has written a rule under the permission's own name.
func (p *Policy) Configures(permission effect.Permission) bool {
	return slices.ContainsFunc(p.layers.rulesFor(permission), func(c *rule) bool {
		return !c.layer.Default && c.name == string(permission)
	})
}
