package policy

import (
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

const (
	defaultsName   = "built-in defaults"
	readOnlySource = "built-in read-only agent"
)

func builtIn(permission effect.Permission, pattern string, action Action) Rule {
	return Rule{Permission: string(permission), Pattern: pattern, Action: action, Source: Source{File: "built-in"}}
}

func (r Rule) when(c Condition) Rule {
	r.When = c
	return r
}

// each makes one rule for each pattern in a list separated by white space.
func each(permission effect.Permission, action Action, patterns string) []Rule {
	var rules []Rule
	for pattern := range strings.FieldsSeq(patterns) {
		rules = append(rules, builtIn(permission, pattern, action))
	}
	return rules
}

func lookFirst() Rule { return builtIn(effect.Bash, "*", Ask).when(LookFirst) }

// Defaults are the rules beneath all others, to which guardSecret adds the asks for secrets. A built-in primary
// agent may also ask questions and plan.
func Defaults(site Site, builtInPrimary bool) Layer {
	rules := slices.Concat(
		each("*", Ask, "*"),
		each(effect.Read, Allow, "*"),
		each(effect.Read, Ask, "*.env *.env.*"),
		each(effect.Read, Allow, "*.env.example"),
		// Every run of the go command reads its installation's go.env.
		each(effect.Read, Allow,
			"/usr/*/go.env /opt/*/go.env /snap/go/*/go.env /nix/store/*/go.env ~/sdk/go*/go.env "+
				"*/golang.org/toolchain@*/go.env"),
		[]Rule{builtIn(effect.Read, "*", Allow).when(Listing)},
		each(effect.Glob, Allow, "*"),
		each(effect.Grep, Allow, "*"),
		each(effect.Edit, Ask, "*"),
	)
	if len(site.GitDirs) > 0 && site.Root != "/" && site.Root != site.Home && !fspath.Within(site.Root, "/etc") {
		for _, dir := range append([]string{site.Root}, site.GitDirs...) {
			if dir == site.Root || !fspath.Within(dir, site.Root) {
				rules = append(rules, builtIn(effect.Edit, dir+"/*", Allow))
			}
		}
	}
	rules = append(rules,
		builtIn(effect.External, "*", Ask),
		builtIn(effect.External, "*", Allow).when(Listing),
		builtIn(effect.External, "/etc/*", Allow).when(Reading),
		builtIn(effect.External, "/var/log/*", Allow).when(Reading),
		lookFirst(),
	)
	for _, permission := range []effect.Permission{
		effect.WebFetch, effect.Network, effect.Unconfined, effect.SudoLook, effect.DoomLoop,
	} {
		rules = append(rules, builtIn(permission, "*", Ask))
	}
	for _, permission := range []effect.Permission{effect.Task, effect.TodoWrite, effect.Skill} {
		rules = append(rules, builtIn(permission, "*", Allow))
	}
	dialogueAction := Deny
	if builtInPrimary {
		dialogueAction = Allow
	}
	for _, permission := range []effect.Permission{effect.Question, effect.PlanEnter, effect.PlanExit} {
		rules = append(rules, builtIn(permission, "*", dialogueAction))
	}
	return Layer{Name: defaultsName, Rules: rules, Default: true}
}

// ReadOnly is the ceiling of the built-in plan and explore agents. Only edit
// rules written for that very agent, which own holds, make exceptions.
func ReadOnly(agent string, own []Layer) Ceiling {
	deny := Rule{Permission: string(effect.Edit), Pattern: "*", Action: Deny, Source: Source{File: readOnlySource}}
	ceiling := Ceiling{{Name: "the " + agent + " agent", Rules: []Rule{deny}}}
	for _, layer := range own {
		layer.Rules = slices.DeleteFunc(slices.Clone(layer.Rules), func(r Rule) bool {
			return Canonical(r.Permission) != effect.Edit
		})
		ceiling = append(ceiling, layer)
	}
	return ceiling
}
