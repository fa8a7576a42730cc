package proxy

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"ambit/internal/egress"
	"ambit/internal/policy/effect"
)

// perAddressTimeout is how long one address may stay silent before the next is tried.
const perAddressTimeout = 4 * time.Second

// A refusal is an error from the gate.
type refusal struct{ error }

func (c *command) need(ctx context.Context, a effect.Access) error {
	a.Permission = effect.Network
	if err := c.request(ctx, a); err != nil {
		return refusal{err}
	}
	return nil
}

func (c *command) needAddress(ctx context.Context, t egress.Target, ip netip.Addr) error {
	a := effect.Access{Address: netip.AddrPortFrom(ip, t.Port).String()}
	if t.Name != "" {
		a.Host = t.String()
	}
	return c.need(ctx, a)
}

// known returns t's addresses if finding them sends nothing.
func (c *command) known(t egress.Target) []netip.Addr {
	if t.Name == "" {
		return []netip.Addr{t.IP}
	}
	return c.dialer.Known(t.Name)
}

// dial connects to the first address of t that is allowed and answers. It dials the very address that was judged.
func (c *command) dial(ctx context.Context, t egress.Target) (net.Conn, error) {
	addresses := c.known(t)
	if len(addresses) == 0 {
		err := c.need(ctx, effect.Access{Host: t.String()})
		if err == nil {
			addresses, err = c.dialer.Lookup(ctx, t)
		}
		if err != nil {
			return nil, err
		}
	}
	var refused, failed error
	for i, ip := range addresses {
		if err := c.needAddress(ctx, t, ip); err != nil {
			refused = cmp.Or(refused, err)
			continue
		}
		limited, cancel := ctx, func() {}
		if i < len(addresses)-1 {
			limited, cancel = context.WithTimeout(ctx, perAddressTimeout)
		}
		conn, err := c.dialer.DialAt(limited, egress.Command, t, ip)
		cancel()
		if err == nil {
			return conn, nil
		}
		failed = cmp.Or(failed, err)
	}
	return nil, cmp.Or(failed, refused, fmt.Errorf("%s has no address", t.Name))
}

// checkForwarded judges t before it goes to the user's own proxy. That proxy picks the address, so every address known
// here must be allowed.
func (c *command) checkForwarded(ctx context.Context, t egress.Target) error {
	addresses := c.known(t)
	if len(addresses) == 0 {
		if err := c.need(ctx, effect.Access{Address: t.String(), Host: t.String()}); err != nil {
			return err
		}
		addresses = c.dialer.QuickLookup(ctx, t)
	}
	for _, ip := range addresses {
		if err := c.needAddress(ctx, t, ip); err != nil {
			return err
		}
	}
	return c.dialer.AdmitForwarded(ctx, t)
}
