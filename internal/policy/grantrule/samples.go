package grantrule

import (
	"path"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// filler stands for whatever a wildcard matches. No rule is likely to name it.
const filler = "…"

// sample is a resource that g covers.
func sample(g policy.Grant) string {
	if g.Open {
		return g.Prefix + filler
	}
	return g.Prefix
}

// samples returns resources that g's pattern matches.
// For each rule of p that overlaps the pattern, there are some that the rule matches too.
func samples(g policy.Grant, p *policy.Policy) []string {
	found := []string{sample(g)}
	if !g.Open {
		return found
	}
	found = append(found, g.Prefix[:len(g.Prefix)-1])
	site := p.Spec().Site
	for _, layer := range slices.Concat(p.Spec().Layers, p.FixedLists()) {
		for _, rule := range layer.Rules {
			patterns := []string{rule.Pattern}
			if effect.Permission(g.Permission).OnPath() {
				patterns = pathReadings(rule.Pattern, site)
			}
			for _, pattern := range patterns {
				if rest, ok := remainder(pattern, g.Prefix); ok && rule.Action != policy.Allow {
					rest = strings.ReplaceAll(rest, "?", filler)
					found = append(found, g.Prefix+strings.ReplaceAll(rest, "*", filler))
					found = append(found, g.Prefix+strings.ReplaceAll(rest, "*", ""))
				}
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// pathReadings are the absolute patterns that a path pattern can stand for.
func pathReadings(pattern string, site policy.Site) []string {
	full := fspath.ExpandHome(pattern, site.Home)
	if !path.IsAbs(full) {
		full = path.Join(site.Root, full)
	}
	fixed := path.Dir(full[:strings.IndexAny(full+"*", "*?")] + filler)
	resolved := path.Join(fspath.Real(fixed), strings.TrimPrefix(full, fixed))
	return []string{pattern, full, resolved, full + "/*", resolved + "/*", pattern + "/*"}
}

// remainder is what is left of pattern once it has matched all of prefix.
func remainder(pattern, prefix string) (string, bool) {
	rest := []rune(pattern)
	for _, r := range prefix {
		switch {
		case len(rest) > 0 && rest[0] == '*':
			return string(rest), true
		case len(rest) == 0 || rest[0] != '?' && rest[0] != r:
			return "", false
		}
		rest = rest[1:]
	}
	return string(rest), true
}

// decide returns p's verdicts on all that a rule like g could decide about a resource, in a fixed order.
func decide(p *policy.Policy, g policy.Grant, resource string) policy.Verdicts {
	r := policy.Request{Permission: effect.Permission(g.Permission), Resource: resource}
	switch r.Permission {
	case effect.Read, effect.Edit, effect.External:
		r.Resource = path.Clean(resource)
		own := p.Decide(r)
		r.Permission = effect.Edit // for external_directory, writing and reading differ
		return append(own, p.Decide(r)...)
	case effect.Bash, effect.Unconfined:
		r.Command = shell.Command{Words: strings.Split(resource, " ")}
		verdicts := p.DecideCommand(r.Command, r.Permission == effect.Unconfined)
		if r.Permission == effect.Unconfined {
			return verdicts
		}
		// A bash rule for a control socket's own client also names that socket.
		for _, socket := range []string{
			"/run/docker.sock", "/run/dbus/system_bus_socket", "/tmp/tmux-0/default", "/run/snapd.socket",
		} {
			connect := policy.Request{Permission: effect.Network, Resource: "unix:" + socket, Command: r.Command}
			verdicts = append(verdicts, p.Decide(connect)...)
		}
		return verdicts
	}
	return p.Decide(r)
}
