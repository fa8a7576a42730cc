package host

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/text/hint"
)

// The built-in agents.
const (
	BuildAgent   = "build"
	PlanAgent    = "plan"
	ExploreAgent = "explore"
)

// Rules stacks a session's layers into the policy of each of its agents.
//
// The layers are, lowest first: the built-in defaults, a chat's defaults, the config, the agent's own rules, and the
// --permission flags. The ceilings come from the config, the agent, the agents above it, and the session's limits.
type Rules struct {
	config  func() *config.Config // the one in force
	site    policy.Site
	session policy.Layer
	chat    *policy.ChatDefaults

	mu     sync.Mutex
	limits []policy.Layer
	links  map[string]string // resolved once, so that no command can move a rule by planting a link
	// unfollowed are the names among them that lead over a mount that did not answer, with its mount point.
	unfollowed map[string]string
}

// NewRules is for a command that only asks about the rules. It takes the --permission flags.
func NewRules(cfg *config.Config, getenv func(string) string, flags []string) (*Rules, error) {
	return newRules(func() *config.Config { return cfg }, newSite(cfg, Sandbox(cfg.Sandbox), getenv), flags)
}

// SessionRules are what a session adds to the config's.
type SessionRules struct {
	Flags []string // --permission flags
	// Limits are lists of such flags from less trusted senders. Each list is a ceiling.
	Limits [][]string
	Chat   *policy.ChatDefaults // if the session is run from a chat
}

// rules follow the machine's config as it changes.
func (m *Machine) rules(add SessionRules) (*Rules, error) {
	r, err := newRules(m.Config, newSite(m.Config(), m.Sandbox(), m.opts.Getenv), add.Flags)
	if err != nil {
		return nil, err
	}
	r.chat = add.Chat
	for _, flags := range add.Limits {
		if _, err := r.limit(flags); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func newRules(cfg func() *config.Config, site policy.Site, flags []string) (*Rules, error) {
	session, err := parseLayer("--permission", flags)
	if err != nil {
		return nil, err
	}
	r := &Rules{config: cfg, site: site, session: session}
	r.links, r.unfollowed = map[string]string{}, map[string]string{}
	return r, nil
}

func parseLayer(name string, flags []string) (policy.Layer, error) {
	layer := policy.Layer{Name: name}
	for _, flag := range flags {
		rule, err := config.ParseRule(flag)
		if err != nil {
			return layer, hint.Usage(err)
		}
		layer.Rules = append(layer.Rules, rule)
	}
	return layer, nil
}

// limit adds a ceiling. Each stands by itself, so a later one lifts nothing.
func (r *Rules) limit(flags []string) (policy.Layer, error) {
	layer, err := parseLayer("the rules sent with this session", flags)
	if err != nil {
		return layer, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.limits = append(r.limits, layer)
	return layer, nil
}

// FindAgent finds an agent by name; "" is the default one.
func FindAgent(cfg *config.Config, name string) (config.Agent, error) {
	name = cmp.Or(name, cfg.DefaultAgent)
	if def, ok := cfg.Agents[name]; ok {
		return def, nil
	}
	if name == "" {
		return config.Agent{}, hint.Usage(hint.With(errors.New("the config leaves no default agent"),
			`Name one with --agent, or set "default_agent" to a primary one from: ambit agent list`))
	}
	return config.Agent{}, hint.Usage(hint.Withf(fmt.Errorf("there is no agent %q", name),
		"The agents are %s.", strings.Join(slices.Sorted(maps.Keys(cfg.Agents)), ", ")))
}

// Policy is that of the agent with this name, when it is the session's own. For "" it has no agent's rules.
func (r *Rules) Policy(agent string) *policy.Policy {
	cfg := r.config()
	return r.policy(cfg, cfg.Agents[agent], nil)
}

// policy adds the ceilings that def has from the agents above it.
func (r *Rules) policy(cfg *config.Config, def config.Agent, inherited []policy.Ceiling) *policy.Policy {
	defaults := []policy.Layer{policy.Defaults(r.site, def.BuiltIn && def.Mode != config.Subagent)}
	if r.chat != nil {
		defaults = append(defaults, r.chat.Layer(r.site))
	}
	own := policy.SeparateCeilings(slices.Concat(cfg.Ceilings, def.Ceilings)...)
	spec := policy.Spec{
		Site:     r.site,
		Layers:   slices.Concat(defaults, cfg.Layers, def.Layers, []policy.Layer{r.session}),
		Ceilings: slices.Concat(own, readOnly(def), inherited),

		Edition: cfg.Edition(), Perimeter: cfg.Perimeter, Locate: egress.Locate,
	}
	if r.chat != nil {
		spec.Site.Worktrees = r.chat.Also
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	spec.Ceilings = append(spec.Ceilings, policy.SeparateCeilings(r.limits...)...)
	p := policy.New(spec, r.follow)
	if wide := r.widened(spec); len(wide) > 0 {
		spec.Ceilings = append(spec.Ceilings, wide...)
		p = policy.New(spec, r.follow)
	}
	return p
}

// inheritedCeilings are those that role has from the agent that started it, or that entered plan mode.
func inheritedCeilings(cfg *config.Config, role Role) []policy.Ceiling {
	switch {
	case role.Parent != nil:
		return ceilingsForChild(cfg.Agents[role.Parent.Agent], inheritedCeilings(cfg, *role.Parent), role.Agent)
	case role.Agent == PlanAgent:
		return whilePlanning(cfg.Agents[role.ReturnTo])
	}
	return nil
}

func readOnly(def config.Agent) []policy.Ceiling {
	if !def.BuiltIn || def.Name != PlanAgent && def.Name != ExploreAgent {
		return nil
	}
	return []policy.Ceiling{policy.ReadOnly(def.Name, def.Layers)}
}

// ceilingsForChild returns the ceilings that parent lays on the subagent child, with those that it has inherited.
// A trusted task rule that names the child frees it from the parent's own rules.
func ceilingsForChild(parent config.Agent, inherited []policy.Ceiling, child string) []policy.Ceiling {
	named := false
	for _, layer := range parent.Layers {
		for _, rule := range layer.Rules {
			if policy.Canonical(rule.Permission) == effect.Task && policy.Match(rule.Pattern, child) {
				named = !rule.CatchAll() && !layer.Untrusted
			}
		}
	}
	ceilings := slices.Concat(inherited, policy.SeparateCeilings(parent.Ceilings...))
	if named {
		return ceilings
	}
	return slices.Concat(ceilings, []policy.Ceiling{parent.Layers}, readOnly(parent))
}

// whilePlanning keeps plan mode from being a way round the rules of the agent that entered it.
func whilePlanning(entered config.Agent) []policy.Ceiling {
	back := policy.Layer{Name: "plan mode", Default: true, Rules: []policy.Rule{{
		Permission: string(effect.PlanExit), Pattern: "*", Action: policy.Allow,
		Source: policy.Source{File: "built-in"},
	}}}
	return append(policy.SeparateCeilings(entered.Ceilings...), append(slices.Clone(entered.Layers), back))
}
