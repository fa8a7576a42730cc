package gate

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"ambit/internal/egress"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
)

// A Resolver finds the addresses of the names that rules are written for.
type Resolver interface {
	// Known sends no packet.
	Known(name string) []netip.Addr
	Lookup(ctx context.Context, t egress.Target) ([]netip.Addr, error)
}

// setConnection copies the address and the host names of a into r.
func setConnection(r *policy.Request, a effect.Access) {
	r.Resource, r.Host, r.Aliases = cmp.Or(a.Address, a.Host), a.Host, slices.Clip(a.Aliases)
	if a.Path.Typed != a.Path.Real {
		r.Aliases = append(r.Aliases, "unix:"+a.Path.Typed)
	}
	to, err := netip.ParseAddrPort(a.Address)
	if err != nil || !to.Addr().IsLoopback() && !to.Addr().IsLinkLocalUnicast() {
		return
	}
	// Whoever owns a name can point it here, so an allow for the name does not count.
	if r.Host = ""; to.Addr().IsLoopback() {
		r.Host = "localhost:" + strconv.Itoa(int(to.Port()))
	}
	if a.Host != "" && a.Host != r.Host {
		r.Aliases = append(r.Aliases, a.Host)
	}
}

// hostNames lists the names that an answer has let the command connect to at this port.
func (s *callState) hostNames(port string) (names []string) {
	for _, a := range s.Answers {
		for _, c := range a.Covers {
			name, atPort := strings.CutSuffix(c.Place.Name, ":"+port)
			_, err := netip.ParseAddr(strings.Trim(name, "[]"))
			isName := err != nil && name != "localhost" && !slices.Contains(names, name)
			if a.Allowed && c.Kind == effect.Connects && (atPort || c.Place.Reach == effect.AnyPort) && isName {
				names = append(names, name)
			}
		}
	}
	return names
}

// named adds host names to a connection that has only an address. It tries the names in the rules, the answers and the
// perimeter, and keeps those that resolve to the address.
func (p *activeCall) named(ctx context.Context, a effect.Access) effect.Access {
	resolver := p.gate.opts.Resolver
	if a.Permission != effect.Network || a.Host != "" || a.Scratch || resolver == nil {
		return a
	}
	to, err := netip.ParseAddrPort(a.Address)
	if err != nil {
		return a
	}
	port := strconv.Itoa(int(to.Port()))
	rules := p.call.Policy
	names := slices.Concat(p.snapshot().hostNames(port), rules.Spec().Perimeter.Names(to.Port()), rules.HostNames(port))
	leads := make([]bool, len(names))
	var lookups sync.WaitGroup
	for i, name := range names {
		lookups.Go(func() {
			addresses := resolver.Known(name)
			if len(addresses) == 0 && !to.Addr().IsLoopback() { // a local service must not wait for DNS
				addresses, _ = resolver.Lookup(ctx, egress.Target{Name: name, Port: to.Port()})
			}
			leads[i] = slices.Contains(addresses, to.Addr())
		})
	}
	lookups.Wait()
	for i, name := range slices.Backward(names) {
		if leads[i] && a.Host == "" {
			a.Host = name + ":" + port
		} else if leads[i] {
			a.Aliases = append(slices.Clip(a.Aliases), name+":"+port)
		}
	}
	return a
}

func (p *activeCall) Dial(ctx context.Context, host, address string) error {
	r := policy.Request{Permission: effect.Network}
	setConnection(&r, p.named(ctx, effect.Access{Permission: effect.Network, Address: address, Host: host}))
	denies := p.policy().DecideDial(r)
	if len(denies) == 0 {
		return nil
	}
	entry := p.call.entry()
	entry.Decision = &audit.Decision{By: audit.ByRule, Verdicts: verdictRecords(denies)}
	_ = p.gate.opts.Log.Note(entry) // it is refused either way, and the next Append fails if the log is broken
	return &Refusal{By: audit.ByRule, Verdicts: denies, Advice: NoWorkaroundAdvice}
}
