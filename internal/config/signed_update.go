package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"ambit/internal/policy"
	"ambit/internal/policy/perimeter"
)

// Edition names the signed policy in c, or is "".
func (c *Config) Edition() string {
	if c.Signed == nil {
		return ""
	}
	return c.Signed.Edition
}

// Under returns c with next in place of its signed policy. It takes only what a running process can apply: the rules,
// the perimeter, the limits on models, and a stricter share mode or sandbox level. It reads no file.
func (c *Config) Under(next *Signed) *Config {
	out, old := *c, ""
	if out.Signed = next; c.Signed != nil {
		old = c.Signed.File
	}
	out.Layers, out.Ceilings = swapSigned(c.Layers, next.Layers), swapSigned(c.Ceilings, next.Ceilings)
	out.mcpLimits = swapSigned(c.mcpLimits, next.mcpLimits)
	out.Agents = maps.Clone(c.Agents)
	for name, a := range out.Agents {
		a.Layers = swapSigned(a.Layers, next.Agents[name].Layers)
		a.Ceilings = swapSigned(a.Ceilings, next.Agents[name].Ceilings)
		out.Agents[name] = a
	}
	out.Perimeter = swapFrom(c.Perimeter, next.Perimeter, func(l perimeter.List) bool { return l.File == old })
	out.providerLimits = append(slices.DeleteFunc(slices.Clone(c.providerLimits), func(l providerLimit) bool {
		return len(l.rules) > 0 && l.rules[0].Source.File == old
	}), next.providerLimits...)
	out.modelLimits = swapFrom(c.modelLimits, next.modelLimits, func(l modelLimit) bool { return l.source.File == old })
	out.routes = swapFrom(c.routes, next.routes, func(r route) bool { return r.source.File == old })
	out.depthLimits = swapFrom(c.depthLimits, next.depthLimits, func(l depthLimit) bool { return l.source.File == old })
	if next.share == "disabled" || next.share == "manual" && c.Share == "auto" {
		out.Share = string(next.share)
	}
	if next.sandbox == SandboxRequired || next.sandbox != SandboxOff && c.Sandbox == SandboxOff {
		out.Sandbox = cmp.Or(next.sandbox, SandboxAuto)
	}
	return &out
}

func swapFrom[T any](list, next []T, outdated func(T) bool) []T {
	return append(slices.DeleteFunc(slices.Clone(list), outdated), next...)
}

func swapSigned(layers, next []policy.Layer) []policy.Layer {
	kept := slices.DeleteFunc(slices.Clone(layers), func(l policy.Layer) bool {
		return strings.HasPrefix(l.Name, signedName)
	})
	at := 0
	for at < len(kept) && kept[at].Managed {
		at++
	}
	return slices.Insert(kept, at, next...)
}

// Tightens reports whether p may forbid something that old, which can be nil, did not. It errs towards yes:
// only dropping a deny, adding an allow and dropping the perimeter are known to be harmless.
func (p *Signed) Tightens(old *Signed) bool {
	if old == nil || p.sandbox != old.sandbox {
		return true
	}
	sameList := func(a, b perimeter.List) bool { return a.String() == b.String() }
	if len(p.Perimeter) > 0 && !slices.EqualFunc(p.Perimeter, old.Perimeter, sameList) {
		return true
	}
	was, is := old.bareRules(), p.bareRules()
	for len(was)+len(is) > 0 {
		switch {
		case len(was) > 0 && len(is) > 0 && was[0] == is[0]:
			was, is = was[1:], is[1:]
		case len(was) > 0 && was[0].Action == policy.Deny:
			was = was[1:]
		case len(is) > 0 && is[0].Action == policy.Allow:
			is = is[1:]
		default:
			return true
		}
	}
	return false
}

// bareRules lists every rule, with its layer's name in place of its line.
func (p *Policy) bareRules() (all []policy.Rule) {
	layers := slices.Clone(p.Ceilings)
	for _, name := range slices.Sorted(maps.Keys(p.Agents)) {
		layers = append(layers, p.Agents[name].Ceilings...)
	}
	for _, layer := range layers {
		for _, r := range layer.Rules {
			r.Source = policy.Source{File: layer.Name}
			all = append(all, r)
		}
	}
	return all
}

// anchorHome repeats each rule on ~ for the account's own home folder, so that setting HOME does not move it.
func (l *loader) anchorHome(rules []policy.Rule) (anchored []policy.Rule) {
	own := sync.OnceValue(func() string {
		home, err := AccountHome()
		if err != nil {
			l.report(fmt.Errorf("cannot apply the signed policy's rules on ~: %w. Repair the name service", err))
		}
		return home
	})
	for _, r := range rules {
		anchored = append(anchored, r)
		first, rest, _ := strings.Cut(r.Pattern, "/")
		if first != "~" && first != "$HOME" && first != "${HOME}" {
			continue
		}
		if home := own(); home != "" && home != l.places.Home {
			r.Pattern = strings.TrimSuffix(strings.TrimSuffix(home, "/")+"/"+rest, "/")
			anchored = append(anchored, r)
		}
	}
	return anchored
}
