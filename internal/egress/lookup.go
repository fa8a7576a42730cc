package egress

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"
)

const (
	lookupTimeout = 10 * time.Second // enough to give up on one name server and ask the next
	lookupLife    = 15 * time.Second
	maxLookups    = 1024
)

// A lookup is shared by all who want its name at about the same time.
type lookup struct {
	began     time.Time
	done      chan struct{}
	addresses []netip.Addr
	err       error
}

// Known returns the addresses of name if they can be told with no packet sent: from the hosts file, or for localhost.
func (*Dialer) Known(name string) []netip.Addr { return sortAddresses(knownAddresses(name)) }

// QuickLookup returns those addresses of t that can be found in a short time.
func (d *Dialer) QuickLookup(ctx context.Context, t Target) []netip.Addr {
	addresses := t.known()
	if len(addresses) == 0 {
		ctx, cancel := context.WithTimeout(ctx, quickLookupTimeout)
		defer cancel()
		addresses, _ = d.Lookup(ctx, t)
	}
	return addresses
}

// Lookup resolves t's name, unless the perimeter rules it out. The DNS query leaves this host, so the caller must have
// had the name judged. The result is shared, and must not be changed.
func (d *Dialer) Lookup(ctx context.Context, t Target) ([]netip.Addr, error) {
	if err := refuse(d.Perimeter().RulesOut(t.Place(netip.Addr{}))); err != nil {
		return nil, err
	}
	name := t.Name
	d.mu.Lock()
	l := d.lookups[name]
	if l == nil || time.Since(l.began) > lookupLife {
		if len(d.lookups) >= maxLookups {
			clear(d.lookups)
		}
		l = &lookup{began: time.Now(), done: make(chan struct{})}
		d.lookups[name] = l
		go l.run(context.WithoutCancel(ctx), name)
	}
	d.mu.Unlock()
	select {
	case <-l.done:
		return l.addresses, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *lookup) run(ctx context.Context, name string) {
	defer close(l.done)
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	l.addresses, l.err = net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	l.addresses = sortAddresses(l.addresses)
}

// sortAddresses puts IPv4 first, as addresses are tried one at a time and IPv6 is the more often broken.
func sortAddresses(addresses []netip.Addr) []netip.Addr {
	for i, ip := range addresses {
		addresses[i] = plain(ip)
	}
	slices.SortStableFunc(addresses, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return slices.Compact(addresses)
}
