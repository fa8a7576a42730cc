package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"ambit/internal/policy"
	"ambit/internal/text/hint"
)

// A providerLimit is rules on provider ids, of which the last match wins.
type providerLimit struct {
	name  string
	rules []policy.Rule
}

// ProviderAllowed returns an error that names the setting, if one forbids the provider.
func (c *Config) ProviderAllowed(id string) error {
	return checkProvider(c.providerLimits, id, "Choose a model of another provider; `ambit models` lists them.")
}

// LoginAllowed returns an error that names the policy, if one forbids storing a key for the provider.
func LoginAllowed(o Options, id string) error {
	cfg, err := loadKeys(o, "policies", "experimental")
	if err != nil {
		return err
	}
	return checkProvider(cfg.loginLimits, id, "Ask whoever keeps that file to allow it under integration.connect.")
}

// lastMatch returns the rule that decides for name, or the zero Rule.
func lastMatch(rules []policy.Rule, name string) policy.Rule {
	for _, rule := range slices.Backward(rules) {
		if policy.Match(rule.Pattern, name) {
			return rule
		}
	}
	return policy.Rule{}
}

func checkProvider(limits []providerLimit, id, next string) error {
	for _, limit := range limits {
		last := lastMatch(limit.rules, id)
		if last.Action == policy.Deny {
			return hint.With(fmt.Errorf("provider %q is forbidden by %s (%s)", id, limit.name, last.Source), next)
		}
	}
	return nil
}

// providerLists are the enabled_providers, or the disabled_providers, in force.
type providerLists []providerList

type providerList struct {
	ids    []string
	source policy.Source
	firm   bool // the machine's, or an untrusted project's: it neither replaces nor is replaced
}

func (p *providerLists) read(d *decoder, n *node) {
	next := providerList{source: d.source(n.keyLine), firm: d.origin.tier == machineTier || !d.origin.trusted}
	if !d.origin.trusted {
		d.withholdAll(n) // once trusted, it would replace the user's list
	}
	for _, item := range items(n) {
		next.ids = append(next.ids, d.text(item))
	}
	if last := len(*p) - 1; !next.firm && last >= 0 && (*p)[last].source.File != next.source.File {
		*p = slices.DeleteFunc(*p, func(earlier providerList) bool { return !earlier.firm })
	}
	*p = append(*p, next)
}

func (list providerList) rules(action policy.Action) []policy.Rule {
	var rules []policy.Rule
	for _, id := range list.ids {
		rules = append(rules, policy.Rule{Pattern: id, Action: action, Source: list.source})
	}
	return rules
}

func (l *loader) providerLimits() []providerLimit {
	var limits []providerLimit
	for _, list := range l.doc.Enabled {
		others := policy.Rule{Pattern: "*", Action: policy.Deny, Source: list.source}
		rules := append([]policy.Rule{others}, list.rules(policy.Allow)...)
		limits = append(limits, providerLimit{"enabled_providers", rules})
	}
	for _, list := range l.doc.Disabled {
		limits = append(limits, providerLimit{"disabled_providers", list.rules(policy.Deny)})
	}
	older, newer := l.doc.Experimental.Policies, l.doc.Policies
	limits = append(limits, l.rankedLimits(older.providers, newer.providers)...)
	return append(limits, l.rankedLimits(older.integrations, newer.integrations)...)
}

func (l *loader) rankedLimits(older, newer rules) (limits []providerLimit) {
	for _, layer := range l.ranked(older, newer) {
		limits = append(limits, providerLimit{layer.Name, layer.Rules})
	}
	return limits
}

func (p provider) merged() Provider {
	out := Provider{
		Name:        p.Name,
		Package:     p.Package,
		BaseURL:     strings.TrimSpace(cmp.Or(p.Options.BaseURL.text, p.API.text)),
		Resource:    p.Options.Resource.text,
		APIKey:      strings.TrimSpace(p.Options.APIKey.text),
		IdleTimeout: time.Duration(cmp.Or(p.Options.Chunk, p.Options.Timeout)),
		Headers:     map[string]string{},
		Models:      map[string]Model{},
	}
	if p.Options.APIKey.byProject {
		out.ByProject.APIKey = out.APIKey
	}
	for _, name := range p.Env {
		if out.KeyVars = append(out.KeyVars, name.text); name.byProject {
			out.ByProject.KeyVars = append(out.ByProject.KeyVars, name.text)
		}
	}
	out.KeyVars = append(out.KeyVars, p.Options.APIKey.vars...)
	for _, headers := range []map[string]secret{p.Options.Headers, p.Headers} {
		for name, value := range headers {
			if out.Headers[name] = value.text; value.byProject {
				out.ByProject.Headers = append(out.ByProject.Headers, name)
			}
			out.KeyVars = append(out.KeyVars, value.vars...)
		}
	}
	// "env" is in order of preference, so only the rest is sorted.
	slices.Sort(out.KeyVars[len(p.Env):])
	out.KeyVars = slices.Compact(out.KeyVars)
	for id, m := range p.Models {
		out.Models[id] = m.merged()
	}
	for _, a := range []address{p.Options.BaseURL, p.API, p.Options.Resource} { // the first that is set is in force
		if out.ProjectURL = a.byProject; a.byProject || a.text != "" {
			break
		}
	}
	return out
}
