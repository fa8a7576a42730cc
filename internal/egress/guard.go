package egress

import (
	"context"
	"net/netip"
	"sync/atomic"

	"ambit/internal/policy/perimeter"
)

// A guard makes the final check on each address that one request dials.
type guard struct {
	allow   func(Target, netip.AddrPort, bool) error
	proxied atomic.Bool // the address dialled is then the user's own proxy
}

type guardKey struct{}

// Guarded returns the context for one request, which connects only to addresses that allow accepts. The argument
// invited is true if the perimeter was written to open that internal address.
func Guarded(
	ctx context.Context, allow func(asked Target, dialled netip.AddrPort, invited bool) error,
) context.Context {
	return context.WithValue(ctx, guardKey{}, &guard{allow: allow})
}

func guardOf(ctx context.Context) *guard {
	g, _ := ctx.Value(guardKey{}).(*guard)
	return g
}

func (g *guard) check(bounds perimeter.Perimeter, asked Target, ip netip.Addr) error {
	invited := len(bounds) > 0 && bounds.OpensInternal(asked.Place(ip))
	if err := g.allow(asked, netip.AddrPortFrom(plain(ip), asked.Port), invited); err != nil {
		return &RefusedError{err}
	}
	return nil
}
