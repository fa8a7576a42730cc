package cli

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host"
	"ambit/internal/host/sandbox"
	"ambit/internal/model/provider"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record"
)

const stateBlocked = "blocked"

// egressFindings lists every place that cfg can send data. It sends no packet itself.
func (c *cli) egressFindings(cfg *config.Config, box sandbox.Host) []finding {
	dialer := host.NewDialer(cfg, c.getenv, nil)
	findings := append(perimeterFindings(cfg, box), modelFindings(c.catalog(cfg, dialer), dialer)...)
	findings = append(findings, c.discordFindings(cfg, dialer)...)
	findings = append(findings, mcpFindings(cfg, dialer)...)
	findings = append(findings, hubFindings(cfg, dialer)...)
	findings = append(findings, shareFinding(cfg, dialer))
	for _, scheme := range []string{"http", "https"} {
		if via, _ := dialer.Upstream(scheme, egress.Target{Name: "any.invalid", Port: 443}); via != nil {
			findings = append(findings, placeFinding(dialer, scheme+" proxy", via, "carries what goes to other hosts"))
		}
	}
	if socket := record.AuditSocket(cfg); socket != "" {
		findings = append(findings, finding{Name: "audit records", State: cfg.Audit.Forward,
			Detail: socket + wordIf(cfg.Audit.Bodies, ", with their bodies") + "; the daemon may send them on"})
	}
	p, err := c.policy(cfg, policyChoice{})
	if err != nil {
		return append(findings, broken("rules", err))
	}
	for _, f := range []struct {
		name       string
		permission effect.Permission
	}{{"webfetch", effect.WebFetch}, {"commands", effect.Network}} {
		findings = append(findings, reachFinding(cfg, p, f.name, f.permission))
	}
	return append(findings, finding{
		Name:   "DNS",
		State:  "resolver",
		Detail: "this host's resolver sees the names of the hosts above, when they are used",
	})
}

func perimeterFindings(cfg *config.Config, box sandbox.Host) []finding {
	if len(cfg.Perimeter) == 0 {
		return []finding{{"perimeter", "none", "", `To keep all on this host, set "perimeter": ["local"].`}}
	}
	f := finding{Name: "perimeter", State: "set"}
	for _, l := range cfg.Perimeter {
		f.Detail = phrases("\n", f.Detail, fmt.Sprintf("%s (%s)", l, l.Source()))
	}
	if !box.Supervise {
		f.State, f.Next = "partial", "This host cannot hold commands to it, so a person must approve each."
	}
	return []finding{f}
}

func modelFindings(catalog *provider.Catalog, dialer *egress.Dialer) (findings []finding) {
	var usual []string
	for _, d := range catalog.Destinations() {
		f := placeFinding(dialer, "model "+d.Provider, d.URL, "")
		if !d.Configured && !d.OffHost && len(d.Forwarded) == 0 {
			if f.State != stateBlocked {
				usual = append(usual, d.URL.Host)
			}
			continue
		}
		findings = append(findings, f)
		for _, name := range d.Forwarded {
			findings = append(findings,
				placeFinding(dialer, "model "+d.Provider, &url.URL{Scheme: "https", Host: "ollama.com"},
					name+" is forwarded there"))
		}
	}
	if len(usual) > 0 {
		findings = append(findings, finding{
			Name: "local runtimes", State: hostLabel(false), Detail: strings.Join(usual, ", "),
		})
	}
	return findings
}

func placeFinding(dialer *egress.Dialer, name string, u *url.URL, remark string) finding {
	t, err := egress.TargetOf(u)
	if err != nil {
		return broken(name, err)
	}
	f := finding{Name: name, State: hostLabel(!t.OnHost()), Detail: phrases("; ", u.Scheme+"://"+u.Host, remark)}
	if dialer.RuledOut(t) != nil {
		f.State, f.Detail = stateBlocked, f.Detail+"; outside the perimeter"
	} else if places := egress.Locate(t.String()); len(places) == 1 && dialer.Perimeter().Excludes(places[0]) != nil {
		f.Detail += "; only if its address is inside the perimeter"
	}
	return f
}

// reachFinding says what the default agent does with a host that no rule names, and what any agent's rules allow
// without asking.
func reachFinding(cfg *config.Config, p *policy.Policy, name string, permission effect.Permission) finding {
	if p.DeniesAll(permission) &&
		!slices.ContainsFunc(agentLayers(cfg), func(l policy.Layer) bool { return len(allows(l, permission)) > 0 }) {
		return finding{Name: name, State: stateBlocked, Detail: "the rules deny it"}
	}
	spec := p.Spec()
	spec.Perimeter = nil
	other := policy.Request{Permission: permission, Resource: "any.invalid:1", TrustLevel: policy.AllowedByRule}
	if permission == effect.WebFetch {
		other = policy.Request{Permission: permission, Resource: "https://any.invalid/"}
	}
	where := "any host" + wordIf(len(cfg.Perimeter) > 0, " inside the perimeter")
	f := finding{Name: name}
	switch policy.New(spec, nil).Decide(other).Action() {
	case policy.Allow:
		f.State, f.Detail = "open", where+wordIf(permission == effect.Network, ", once the command is allowed")
	case policy.Ask:
		f.State, f.Detail = "asks", where+", once approved"
	default:
		f.State, f.Detail = "limited", "only what a rule names"
	}
	for _, l := range slices.Concat(cfg.Layers, agentLayers(cfg)) {
		for _, r := range allows(l, permission) {
			f.Detail += fmt.Sprintf("\n%s (%s)", r, r.Source)
		}
	}
	return f
}

func agentLayers(cfg *config.Config) (layers []policy.Layer) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Agents)) {
		layers = append(layers, cfg.Agents[name].Layers...)
	}
	return layers
}

// allows returns the rules of l that let something through, with or without a question.
func allows(l policy.Layer, permission effect.Permission) []policy.Rule {
	return slices.DeleteFunc(slices.Clone(l.Rules), func(r policy.Rule) bool {
		return r.Action == policy.Deny || l.Untrusted || l.Default || !policy.Match(r.Permission, string(permission))
	})
}
