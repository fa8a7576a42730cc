package suggest

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// minGroupSize is how many different approvals it takes to make one rule of them.
const minGroupSize = 3

// A Rule allows what people approved.
type Rule struct {
	Permission effect.Permission `json:"permission"`
	Pattern    string            `json:"pattern"`
	Action     policy.Action     `json:"action"`
	Count      int               `json:"count"`  // approvals
	Covers     []string          `json:"covers"` // what they were for
	AskedBy    string            `json:"askedBy"`
}

// A candidate is an approval that the policy still asks about.
type candidate struct {
	request
	approval
	asking []policy.Rule
}

// Rules returns what to add to p, by permission and then the most approved first.
func (h *History) Rules(p *policy.Policy) []Rule {
	groups := map[request][]candidate{}
	for r, a := range h.approved {
		if h.barred[request{class(r.permission), r.resource}] || !expressible(r) {
			continue
		}
		if asking, ok := asks(p, r, a.alone); ok {
			stem := request{r.permission, stemOf(r)}
			groups[stem] = append(groups[stem], candidate{r, a, asking})
		}
	}
	rules := []Rule{}
	for stem, group := range groups {
		slices.SortFunc(group, func(a, b candidate) int { return strings.Compare(a.resource, b.resource) })
		if len(group) >= minGroupSize && stem.resource != "" && h.mayWiden(p, stem, group) {
			if wide := cover(p, stem.resource+"*", group); wide != nil {
				rules = append(rules, wide...)
				continue
			}
		}
		for _, c := range group {
			rules = append(rules, cover(p, c.resource, []candidate{c})...)
		}
	}
	return merge(rules)
}

// merge sorts rules, and makes one of those that are alike.
func merge(rules []Rule) []Rule {
	byPattern := map[request]Rule{}
	for _, r := range rules {
		key := request{r.Permission, r.Pattern}
		other := byPattern[key]
		r.Count += other.Count
		r.Covers = slices.Compact(slices.Sorted(slices.Values(append(r.Covers, other.Covers...))))
		byPattern[key] = r
	}
	rules = slices.AppendSeq(rules[:0], maps.Values(byPattern))
	slices.SortFunc(rules, func(a, b Rule) int {
		return cmp.Or(cmp.Compare(a.Permission, b.Permission), b.Count-a.Count, strings.Compare(a.Pattern, b.Pattern))
	})
	return rules
}

// expressible reports whether r's text, pasted into a config as a pattern, would mean r and no more.
func expressible(r request) bool {
	switch {
	case r.resource == "", strings.ContainsAny(r.resource, "*?…\uFFFD"),
		strings.Contains(r.resource, `\x`), // the log's spelling of a byte that is not UTF-8
		strings.ContainsAny(string(r.permission), "*?"),
		strings.Contains(r.resource, "{env:"), strings.Contains(r.resource, "{file:"):
		return false
	case r.permission == effect.Bash:
		return !policy.OpensWayOut(command(r.resource))
	}
	return r.permission != effect.Signal && r.permission != effect.Unconfined &&
		(!r.permission.OnPath() || path.IsAbs(r.resource))
}

func command(text string) shell.Command {
	words := strings.Split(text, " ")
	n := max(0, slices.IndexFunc(words, func(word string) bool { return !strings.Contains(word, "=") }))
	return shell.Command{Assigns: words[:n], Words: words[n:]}
}

func decide(p *policy.Policy, r request, alone bool) policy.Verdicts {
	asked := policy.Request{Permission: r.permission, Resource: r.resource}
	switch {
	case r.permission == effect.Bash:
		return p.DecideCommand(command(r.resource), false)
	case r.permission.OnPath():
		file, err := fspath.Resolve("/", r.resource)
		if err != nil {
			file = fspath.Path{Real: r.resource}
		}
		if asked = gate.FileRequest(r.permission, file); file.Real != r.resource {
			return policy.Verdicts{policy.Closed(asked, "it has become a link to something else")}
		}
	}
	if !alone {
		// The log does not say how a file was changed, and nearly all changes to a cache are exempt.
		asked.TrustLevel, asked.Made = policy.AllowedByRule, true
	}
	return p.Decide(asked)
}

// asks returns the rules of p that ask about r, if a rule of the user's may answer for them.
func asks(p *policy.Policy, r request, alone bool) (asking []policy.Rule, ok bool) {
	verdicts := decide(p, r, alone)
	for _, v := range verdicts.With(policy.Ask) {
		if v.Guard != "" || v.PersonOnly {
			return nil, false
		}
		asking = append(asking, v.Rule)
	}
	return asking, verdicts.Action() == policy.Ask
}

// stemOf returns r without its tail, or "" where a rule for every tail would say too much.
func stemOf(r request) string {
	switch {
	case r.permission.OnPath() && strings.Count(r.resource, "/") > 2: // never all of /etc or /tmp
		return path.Dir(r.resource) + "/"
	case r.permission == effect.Bash:
		// Only a subcommand or a script shows what a command does for any arguments. "git log" does, but "rm -f" does
		// not.
		c := command(r.resource)
		leading, open := c.Prefix()
		stem := r.resource[:strings.LastIndexByte(r.resource, ' ')+1]
		if open && len(c.Assigns) == 0 && strings.Contains(leading, " ") && len(stem) > len(leading) {
			return stem
		}
	}
	return ""
}

// mayWiden reports whether one rule for all that begins with stem would lift only the asks that group met.
func (h *History) mayWiden(p *policy.Policy, stem request, group []candidate) bool {
	site := p.Spec().Site
	if h.barredUnder(stem.permission, stem.resource) ||
		stem.permission.OnPath() && strings.HasPrefix(site.Home+"/", stem.resource) {
		return false
	}
	if _, ok := asks(p, request{stem.permission, stem.resource + "any-other"}, true); !ok {
		return false
	}
	permissions := []effect.Permission{stem.permission}
	if stem.permission.OnPath() {
		permissions = append(permissions, effect.External)
	}
	for _, permission := range permissions {
		for _, rule := range p.Beneath(permission, stem.resource) {
			if slices.ContainsFunc(group, func(c candidate) bool { return !slices.Contains(c.asking, rule) }) {
				return false
			}
		}
	}
	return true
}

// cover returns the rules with this pattern that make p allow all of group, or nil if a ceiling would still ask.
func cover(p *policy.Policy, pattern string, group []candidate) []Rule {
	rule := Rule{Pattern: pattern, Action: policy.Allow, AskedBy: group[0].source}
	for _, c := range group {
		rule.Count, rule.Covers = rule.Count+c.count, append(rule.Covers, c.resource)
	}
	own := group[0].permission
	choices := [][]effect.Permission{{own}}
	if own == effect.Read || own == effect.Edit {
		choices = append(choices, []effect.Permission{effect.External}, []effect.Permission{own, effect.External})
	}
	for _, permissions := range choices {
		var rules []Rule
		var added policy.Layer
		for _, rule.Permission = range permissions {
			rules = append(rules, rule)
			added.Rules = append(added.Rules, policy.Rule{
				Permission: string(rule.Permission), Pattern: pattern, Action: policy.Allow,
			})
		}
		spec := p.Spec()
		spec.Layers = append(slices.Clip(spec.Layers), added)
		after := policy.New(spec, nil)
		stillStopped := func(c candidate) bool { return decide(after, c.request, c.alone).Action() != policy.Allow }
		if !slices.ContainsFunc(group, stillStopped) {
			return rules
		}
	}
	return nil
}
