package conversation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/text/hint"
)

const (
	buildAgent   = "build"
	planAgent    = "plan"
	exploreAgent = "explore"
)

// Rules stacks a session's layers into the policy of each of its agents.
type Rules struct {
	cfg     *config.Config
	site    policy.Site
	session policy.Layer
	current func() *config.Config // cfg, after what changed in it during a session
	remote  *policy.ChatDefaults

	mu     sync.Mutex
	limits []policy.Layer
	links  map[string]string // resolved once, so that no command can move a rule by planting a link
	// unfollowed are the names among them that lead over a mount that did not answer, with its mount point.
	unfollowed map[string]string
}

// NewRules takes the session's --permission flags.
func NewRules(cfg *config.Config, getenv func(string) string, flags []string) (*Rules, error) {
	r := &Rules{cfg: cfg, site: site(cfg, getenv), session: policy.Layer{Name: "--permission"}, links: map[string]string{}}
	r.unfollowed = map[string]string{}
	r.current = func() *config.Config { return cfg }
	for _, flag := range flags {
		rule, err := config.ParseRule(flag)
		if err != nil {
			return nil, &hint.UsageError{Err: err}
		}
		r.session.Rules = append(r.session.Rules, rule)
	}
	return r, nil
}

func site(cfg *config.Config, getenv func(string) string) policy.Site {
	places := cfg.Places
	s := policy.Site{Home: places.Home, Root: places.Root, Data: places.Data, Output: places.Output}
	s.KeyFiles = slices.Concat(places.KeyFiles, places.Identities, places.Closed)
	s.ConfigPaths = slices.DeleteFunc(slices.Concat(places.ConfigPaths, cfg.Files, cfg.Included), func(name string) bool {
		return !filepath.IsAbs(name)
	})
	if Host(cfg).Supervise {
		s.Kernel = policy.Kernel{Files: true, Programs: true, Network: true, Signals: true}
	}
	for _, dir := range places.GitDirs {
		// A .git file can point anywhere, and must not make just any folder a part of the project.
		if _, err := fspath.Stat(dir + "/HEAD"); err == nil {
			s.GitDirs = append(s.GitDirs, dir)
		}
	}
	s.GitSources = gitSources(s, getenv)
	if binary, err := os.Executable(); err == nil {
		s.Binary = binary
	}
	broad := func(dir string) bool {
		return !filepath.IsAbs(dir) || fspath.Within(s.Home, dir) || fspath.Within(s.Root, dir)
	}
	for _, cache := range policy.MovedCaches(getenv) {
		if !broad(cache.Folder) {
			s.Caches = append(s.Caches, cache)
		}
	}
	for _, dir := range filepath.SplitList(getenv("PATH")) {
		if dir = filepath.Clean(dir); !broad(dir) && !fspath.Within(dir, "/usr") && !fspath.Within(dir, s.Root) {
			s.Toolchains = append(s.Toolchains, dir)
			if prefix := filepath.Dir(dir); !broad(prefix) {
				s.Toolchains = append(s.Toolchains, prefix+"/lib", prefix+"/libexec")
			}
		}
	}
	return s
}

// Agent finds an agent by name; "" is the default one.
func (r *Rules) Agent(name string) (config.Agent, error) {
	name = cmp.Or(name, r.cfg.DefaultAgent)
	if def, ok := r.cfg.Agents[name]; ok {
		return def, nil
	}
	if name == "" {
		return config.Agent{}, &hint.UsageError{Err: hint.With(errors.New("the config leaves no default agent"), `Name one with --agent, or set "default_agent" to a primary one from: ambit agent list`)}
	}
	return config.Agent{}, &hint.UsageError{Err: hint.Withf(fmt.Errorf("there is no agent %q", name),
		"The agents are %s.", strings.Join(slices.Sorted(maps.Keys(r.cfg.Agents)), ", "))}
}

// Policy is that of def when it is the session's own agent.
func (r *Rules) Policy(def config.Agent) *policy.Policy { return r.policy(r.current(), def, nil) }

// policy adds the ceilings that def has from the agents above it.
func (r *Rules) policy(cfg *config.Config, def config.Agent, inherited []policy.Ceiling) *policy.Policy {
	if now, ok := cfg.Agents[def.Name]; ok && cfg.Signed != nil {
		def = now
	}
	defaults := []policy.Layer{policy.Defaults(r.site, def.BuiltIn && def.Mode != config.Subagent)}
	if r.remote != nil {
		defaults = append(defaults, r.remote.Layer(r.site))
	}
	spec := policy.Spec{
		Site:     r.site,
		Layers:   slices.Concat(defaults, cfg.Layers, def.Layers, []policy.Layer{r.session}),
		Ceilings: slices.Concat(policy.Apart(cfg.Ceilings...), policy.Apart(def.Ceilings...), readOnly(def), inherited),

		Edition: cfg.Edition(), Perimeter: cfg.Perimeter, Locate: egress.Locate,
	}
	if r.remote != nil {
		spec.Site.Worktrees = r.remote.Also
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	spec.Ceilings = append(spec.Ceilings, policy.Apart(r.limits...)...)
	p := policy.New(spec, r.follow)
	if wide := r.widened(spec); len(wide) > 0 {
		spec.Ceilings = append(spec.Ceilings, wide...)
		p = policy.New(spec, r.follow)
	}
	return p
}

func readOnly(def config.Agent) []policy.Ceiling {
	if !def.BuiltIn || def.Name != planAgent && def.Name != exploreAgent {
		return nil
	}
	return []policy.Ceiling{policy.ReadOnly(def.Name, def.Layers)}
}

// bequest returns the ceilings that parent, which itself has inherited, lays on the subagent child.
func bequest(parent config.Agent, inherited []policy.Ceiling, child string) []policy.Ceiling {
	named := false
	for _, layer := range parent.Layers {
		for _, rule := range layer.Rules {
			if policy.Canonical(rule.Permission) == effect.Task && policy.Match(rule.Pattern, child) {
				named = !rule.CatchAll() && !layer.Untrusted
			}
		}
	}
	ceilings := slices.Concat(inherited, policy.Apart(parent.Ceilings...))
	if named {
		return ceilings
	}
	return slices.Concat(ceilings, []policy.Ceiling{parent.Layers}, readOnly(parent))
}

// whilePlanning returns the ceilings that keep plan mode from being a way round the rules of the agent that entered it.
func whilePlanning(entered config.Agent) []policy.Ceiling {
	back := policy.Layer{Name: "plan mode", Default: true, Rules: []policy.Rule{
		{Permission: string(effect.PlanExit), Pattern: "*", Action: policy.Allow, Source: policy.Source{File: "built-in"}},
	}}
	return append(policy.Apart(entered.Ceilings...), append(slices.Clone(entered.Layers), back))
}
