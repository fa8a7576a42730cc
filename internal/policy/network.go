package policy

import (
	"fmt"
	"slices"
	"strings"

	"ambit/internal/policy/effect"
)

// splitAddress takes a pattern or a resource apart, as host names compare.
func splitAddress(address string) (host, port string) {
	if host = strings.ToLower(address); strings.HasSuffix(host, "*") {
		port = "*"
	}
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		host, port = host[:i], host[i+1:]
	}
	return strings.TrimSuffix(host, "."), port
}

func numeric(host string) bool { return strings.Trim(host, "0123456789.*?") == "" }

// matchesSpelling reports whether c matches one spelling of r's resource.
func (p *Policy) matchesSpelling(c *rule, r *Request, text string) bool {
	if r.Permission != effect.Network || c.catchAll || strings.HasPrefix(text, "unix:") {
		return c.matches(p.subject(r, text))
	}
	host, port := splitAddress(c.Pattern)
	name, _ := splitAddress(text)
	if c.Action == Allow && numeric(host) && strings.ContainsAny(host, "0123456789") && !numeric(name) {
		return false // anyone can have a name that "10.0.*" matches
	}
	return Match(c.Pattern, text) || glob(host+":"+port, text)
}

// spellingDenied returns a specific deny that decides a connection's address, or one of its names, by itself.
// A later allow for another spelling does not lift it, unless it is an exception to that very rule, as to "*:443".
func (p *Policy) spellingDenied(rules []*rule, q *query) *rule {
	if q.Permission != effect.Network || strings.HasPrefix(q.Resource, "unix:") || q.Host == "" && len(q.Aliases) == 0 {
		return nil
	}
	spellings := [][]string{{q.Resource}}
	// This is another spelling of the same address, not another host's name.
	if strings.HasPrefix(q.Host, "localhost:") {
		spellings[0] = append(spellings[0], q.Host)
	} else if q.Host != "" {
		spellings = append(spellings, []string{q.Host})
	}
	for _, alias := range q.Aliases {
		spellings = append(spellings, []string{alias})
	}
	matches := func(c *rule, texts []string) bool {
		return q.admits(c) &&
			slices.ContainsFunc(texts, func(text string) bool { return p.matchesSpelling(c, q.Request, text) })
	}
	for _, texts := range spellings {
		c := fold(rules, func(c *rule) bool { return matches(c, texts) })
		misses := func(other []string) bool { return !matches(c, other) }
		if c != nil && c.Action == Deny && slices.ContainsFunc(spellings, misses) {
			return c
		}
	}
	return nil
}

// HostNames lists the names, free of wildcards, that network rules for port are written for, lowest rule first.
func (p *Policy) HostNames(port string) []string {
	var names []string
	for _, s := range append([]*stack{p.layers}, p.ceilings...) {
		for _, c := range s.rulesFor(effect.Network) {
			if c.catchAll || c.name != string(effect.Network) {
				continue
			}
			host, ports := splitAddress(c.Pattern)
			if !strings.ContainsAny(host, "*?:/[") && !numeric(host) && host != "unix" && host != "localhost" &&
				glob(ports, port) {
				names = append(slices.DeleteFunc(names, func(name string) bool { return name == host }), host)
			}
		}
	}
	return names
}

// resolverNote explains a stop at the DNS resolver, which a program reports as an unknown host.
func resolverNote(v Verdict) string {
	address := v.Request.Resource
	if v.Action == Allow || !strings.HasSuffix(address, ":53") && !strings.HasSuffix(address, "/io.systemd.Resolve") {
		return v.Note
	}
	return fmt.Sprintf("this is the DNS resolver, which a program that ignores the proxy "+
		"needs to find a host by name. "+
		`A lookup can carry data out, so it needs a rule too: "network": {%q: "allow"}`, address)
}
