package policy

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// A Warning is about a rule that does not do what it seems to.
type Warning struct {
	Rule    Rule
	Message string
}

func (w Warning) String() string { return fmt.Sprintf("%s: %s %s", w.Rule.Source, w.Rule, w.Message) }

// Urgent reports whether every run should warn if r is shadowed. That is so for a deny, and for a --permission rule.
func (r Rule) Urgent() bool { return r.Action == Deny || r.Source.File == "--permission" }

// Check lists the rules that are shadowed or cannot match.
func (p *Policy) Check() []Warning {
	warnings := p.Shadowed(func(Rule) bool { return true })
	given := map[Warning]bool{}
	for _, s := range append([]*stack{p.layers}, p.ceilings...) {
		others := surveyRules(s.rules)
		for _, c := range s.rules {
			w := Warning{c.Rule, others.mistake(c)}
			if w.Message != "" && !c.layer.Default && !given[w] {
				warnings, given[w] = append(warnings, w), true
			}
		}
	}
	return warnings
}

// Shadowed lists those rules of interest that a later one always overrides with another action.
func (p *Policy) Shadowed(interest func(Rule) bool) []Warning {
	var warnings []Warning
	rules := p.layers.rules
	index := sync.OnceValue(func() shadowIndex { return newShadowIndex(rules) })
	for i, c := range rules {
		if c.layer.Default || c.layer.Managed && c.Action != Allow || !interest(c.Rule) {
			continue
		}
		if last := index().last(c, i, func(later int) bool { return rules[later].shadows(c) }); last > i {
			warnings = append(warnings, Warning{c.Rule, fmt.Sprintf(
				"can never apply: the last match wins, and %s follows it (%s)", rules[last].Rule, rules[last].Source)})
		}
	}
	return warnings
}

// shadows reports whether c overrides an earlier rule, with another action, wherever that matches.
func (c *rule) shadows(earlier *rule) bool {
	switch {
	case c.Action == earlier.Action, c.name != earlier.name && c.name != "*":
		return false
	case c.layer != earlier.layer && (earlier.catchAll || !c.replaces(earlier)):
		return false
	case c.Action < earlier.Action && !c.canLoosen(earlier):
		return false
	case c.catchAll, c.Pattern == earlier.Pattern:
		return true
	}
	// Wildcards become unknown text, which only a "*" matches.
	widest := strings.ReplaceAll(strings.ReplaceAll(earlier.Pattern, "*", shell.Unknown), "?", shell.Unknown)
	return Match(c.Pattern, widest)
}

// A survey is what the check of one rule needs to know of the others in its stack.
type survey struct{ patterns, restrictedAliases map[string]bool }

func surveyRules(rules []*rule) survey {
	s := survey{make(map[string]bool, len(rules)), map[string]bool{}}
	for _, c := range rules {
		s.patterns[c.Pattern] = true
		if c.Action != Allow {
			s.restrictedAliases[c.alias] = true
		}
	}
	return s
}

// mistake says why c is unlikely to match what its author meant, or "".
func (s survey) mistake(c *rule) string {
	pattern := c.Pattern
	switch permission := effect.Permission(c.name); {
	case c.alias != "" && c.Action == Allow && !s.restrictedAliases[c.alias]:
		return fmt.Sprintf(`allows nothing: a rule for %q can only restrict, so write "edit" to allow`, c.alias)
	case c.catchAll:
	case pattern == "":
		return "cannot match: its pattern is empty"
	case permission == effect.Bash || permission == effect.Unconfined:
		return s.commandMistake(c)
	case permission.OnPath() && strings.Contains(pattern, "{") && strings.Contains(pattern, ","):
		return `matches its braces literally: only "*" and "?" are wildcards, so write one rule for each name`
	case permission.OnPath() && strings.Contains(pattern, "[") && strings.Contains(pattern, "]"):
		return `matches its brackets literally: only "*" and "?" are wildcards`
	case permission == effect.Grep && strings.ContainsAny(pattern[:1], "/~"):
		return "matches the text searched for, not the place: write a read rule for that"
	case permission == effect.External && !c.absolute && pattern[0] != '*' && !strings.HasPrefix(pattern, "../"):
		return `cannot match: a path outside the project is absolute, so begin with "/" or "~"`
	case permission == effect.Network && strings.Contains(pattern, "://"):
		return "cannot match: a network resource is host:port, ip:port or unix:/path"
	case permission == effect.Network && !strings.Contains(pattern, ":") && !strings.HasSuffix(pattern, "*"):
		return fmt.Sprintf("cannot match without a port: write %q", pattern+":*")
	case permission == effect.WebFetch && pattern[0] != '*' && !strings.HasPrefix(pattern, "http"):
		whole := "https://" + strings.TrimRight(pattern, "/*") + "/*"
		return fmt.Sprintf("cannot match: the resource is the whole URL, so write %q", whole)
	}
	return ""
}

func (s survey) commandMistake(c *rule) string {
	words := strings.Fields(c.Pattern)
	switch {
	case slices.ContainsFunc(words, func(w string) bool {
		return slices.Contains([]string{"|", "||", "&&", ";"}, strings.Trim(w, "*"))
	}):
		return "will not match a pipeline or a list, which is judged part by part: write a rule for each command"
	case slices.ContainsFunc(words, func(w string) bool { return strings.HasPrefix(strings.TrimLeft(w, "*"), ">") }):
		return "will not match a redirection, which is judged by the edit rules"
	case slices.ContainsFunc(words, func(w string) bool { return strings.ContainsAny(w[:1], `"'`) }):
		return "will not match its quotes, which are removed from a command before matching"
	case strings.HasSuffix(c.Pattern, ":*"):
		return fmt.Sprintf("matches a colon literally: write %q", strings.TrimSuffix(c.Pattern, ":*")+" *")
	case strings.Join(words, " ") != c.Pattern:
		return "will not match: a command's words are joined by one space"
	case c.Action != Allow && !strings.ContainsAny(c.Pattern, "*?") && !s.patterns[c.Pattern+" *"]:
		return fmt.Sprintf("matches only that command with no further argument: did you mean %q?", c.Pattern+" *")
	}
	return ""
}
