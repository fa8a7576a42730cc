// Package grantrule works out whether a grant can be saved as a rule.
//
// A grant is an Always answer, and lasts for one session. It lifts only ordinary asks. A rule is stronger: it can
// override an earlier deny, and it holds in every project. So a grant is saved only if a pattern says just what it
// says ([Pattern]), the rule lifts nothing more ([CheckNoWider]), and the rule has an effect ([CheckDecides]).
//
// Patterns are compared by example: both policies decide a few resources, chosen to hit each rule that overlaps.
package grantrule

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/text/hint"
)

// Pattern returns the pattern that matches what g grants and no more, or why no rule can have one.
func Pattern(g policy.Grant) (string, error) {
	const unsaved = "Nothing was saved, and the grant still holds for this session."
	pattern := g.Pattern()
	// A rule for a command applies whatever its input is. A rule for a folder outside the project allows changes too.
	forOneLine := !g.Open && g.Text != ""
	forReading := g.Permission == string(effect.External) && !g.Changing
	if g.CoversOnly || g.Shallow || forOneLine || forReading {
		return "", hint.With(fmt.Errorf("no rule can say just this: %s", g),
			unsaved+" `ambit policy suggest` proposes rules from your answers.")
	}
	if strings.ContainsAny(g.Prefix, "*?") || !utf8.ValidString(pattern) || (policy.Rule{Pattern: pattern}).CatchAll() {
		err := fmt.Errorf("no rule can say just %s %q: in a rule, * and ? stand for any text", g.Permission, pattern)
		return "", hint.With(err, unsaved)
	}
	return pattern, nil
}

// CheckNoWider fails if the layers saved, which have the rule, lift more than the layers old do with g.
// It looks at the project of site and at an unrelated one, as the rule will hold in both.
func CheckNoWider(g policy.Grant, site policy.Site, old, saved []policy.Layer) error {
	elsewhere := site
	elsewhere.Root, elsewhere.GitDirs = "/"+filler, nil
	if err := liftsMore(g, site, old, saved); err != nil {
		return err
	}
	return liftsMore(g, elsewhere, old, saved)
}

// CheckDecides fails if a policy that has the rule would still ask about what g covers.
func CheckDecides(g policy.Grant, withRule policy.Spec) error {
	for _, v := range decide(policy.New(withRule, fspath.Real), g, sample(g)) {
		if v.Request.Permission == effect.Permission(g.Permission) && v.Action == policy.Ask {
			return fmt.Errorf("a saved rule would change nothing here, because of %s", v.Because())
		}
	}
	return nil
}

// liftsMore finds a deny, or a specific or guarded ask, that holds under old with g but not under saved.
func liftsMore(g policy.Grant, site policy.Site, old, saved []policy.Layer) error {
	compile := func(layers []policy.Layer) *policy.Policy {
		layers = append([]policy.Layer{policy.Defaults(site, true)}, layers...)
		return policy.New(policy.Spec{Site: site, Layers: layers}, fspath.Real)
	}
	withGrant, withRule := compile(old).WithGrants([]policy.Grant{g}), compile(saved)
	for _, text := range samples(g, withGrant) {
		is := decide(withRule, g, text)
		for i, was := range decide(withGrant, g, text) {
			specificAsk := was.Action == policy.Ask && (!was.Rule.CatchAll() || was.Guard != "")
			if (was.Action == policy.Deny || specificAsk) && i < len(is) && is[i].Action < was.Action {
				return fmt.Errorf("as a rule, %s %q would also lift %s, for %s",
					g.Permission, g.Pattern(), was.Because(), was.Request)
			}
		}
	}
	return nil
}
