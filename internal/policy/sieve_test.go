package policy

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ambit/internal/policy/effect"
)

func TestTheSieveKeepsEveryRuleThatMatches(t *testing.T) {
	joined := func(parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 5), func(s []string) string {
			return strings.Join(s, "")
		})
	}
	patterns := joined("/", "~/", "./", "*", "/**/", "?", "a", "link", ".env", "h", "p", "é")
	paths := joined("/h", "/h/p", "/a", "/link", "/real", ".env", "a", "/é", "/.ssh", "/.git/hooks")
	followLink := func(name string) string { return strings.Replace(name, "link", "real", 1) }
	dropped := 0
	rapid.Check(t, func(t *rapid.T) {
		var l Layer
		for _, pattern := range rapid.SliceOfN(patterns, 30, 30).Draw(t, "patterns") {
			l.Rules = append(l.Rules, Rule{Permission: "edit", Pattern: pattern, Action: Deny})
		}
		p := New(over(testSite(), l), followLink)
		spellings := rapid.SliceOfN(paths, 1, 2).Draw(t, "spellings")
		r := &Request{Permission: effect.Edit, Resource: spellings[0], Aliases: spellings[1:]}
		r.Folder = rapid.Bool().Draw(t, "folder")
		for _, s := range []*stack{p.layers, p.guarded, p.closed, p.cached} {
			kept := s.sieves[effect.Edit].sift(r, nil)
			dropped += len(s.rulesFor(effect.Edit)) - len(kept)
			for _, c := range s.rulesFor(effect.Edit) {
				matches := func(name string) bool { return p.matchesSpelling(c, r, name) }
				if slices.ContainsFunc(spellings, matches) && !slices.Contains(kept, c) {
					t.Fatalf("%s matches %q, and was dropped", c.Rule, spellings)
				}
			}
		}
	})
	if dropped == 0 {
		t.Error("the sieve dropped no rule")
	}
}
