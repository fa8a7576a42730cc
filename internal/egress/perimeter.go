package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"ambit/internal/policy/perimeter"
	"ambit/internal/text/hint"
)

// A RefusedError says that a connection was not made because it may not be.
type RefusedError struct{ Err error }

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }

func refuse(out *perimeter.OutsideError) error {
	if out == nil {
		return nil
	}
	return &RefusedError{
		hint.Withf(out, `Nothing was sent. Use a host inside it, or add this one to "perimeter" at %s.`,
			out.List.Source()),
	}
}

// Perimeter returns the one in force.
func (d *Dialer) Perimeter() perimeter.Perimeter { return *d.perimeter.Load() }

// SetPerimeter applies p to every later request. A request that has started runs to its end.
func (d *Dialer) SetPerimeter(p perimeter.Perimeter) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.perimeter.Store(&p)
	for _, t := range d.transports { // their connections were checked against the old one
		t.CloseIdleConnections()
	}
	clear(d.transports)
}

// Place is t at the address ip, which need not be valid.
func (t Target) Place(ip netip.Addr) perimeter.Place {
	at := perimeter.Place{Port: t.Port}
	if t.Name != "" {
		at.Names = []string{t.Name}
	}
	if ip.IsValid() {
		at.IP, at.Own = plain(ip), isOwn(ip)
	}
	return at
}

// known returns t's addresses if finding them sends nothing.
func (t Target) known() []netip.Addr {
	if t.Name == "" {
		return []netip.Addr{t.IP}
	}
	return sortAddresses(knownAddresses(t.Name))
}

// Locate returns at least one place for a host with or without a port. It sends no packet, so a name may stay
// unresolved.
func Locate(hostPort string) []perimeter.Place {
	t, err := ParseTarget(hostPort)
	if err != nil {
		if t, err = ParseTarget(net.JoinHostPort(strings.Trim(hostPort, "[]"), "443")); err != nil {
			return []perimeter.Place{{}}
		}
	}
	return t.places(t.known())
}

func (t Target) places(addresses []netip.Addr) []perimeter.Place {
	if len(addresses) == 0 {
		addresses = []netip.Addr{{}}
	}
	places := make([]perimeter.Place, len(addresses))
	for i, ip := range addresses {
		places[i] = t.Place(ip)
	}
	return places
}

// TargetOf returns the host and port that u leads to.
func TargetOf(u *url.URL) (Target, error) {
	port := u.Port()
	if port == "" {
		if port = map[string]string{"http": "80", "https": "443"}[u.Scheme]; port == "" {
			port = "1080" // a SOCKS proxy
		}
	}
	host, _, _ := strings.Cut(u.Hostname(), "%") // a zone says only which way to go
	return ParseTarget(net.JoinHostPort(host, port))
}

// RuledOut refuses t if that can be told with no packet sent.
func (d *Dialer) RuledOut(t Target) error {
	bounds := d.Perimeter()
	if len(bounds) == 0 {
		return nil
	}
	return anyInside(t.places(t.known()), bounds.RulesOut)
}

func anyInside(places []perimeter.Place, excludes func(perimeter.Place) *perimeter.OutsideError) error {
	for _, at := range places {
		if excludes(at) == nil {
			return nil
		}
	}
	return refuse(excludes(places[0]))
}

// resolved returns the places by which the perimeter judges t. It asks DNS only if the answer can matter.
func (d *Dialer) resolved(ctx context.Context, bounds perimeter.Perimeter, t Target) []perimeter.Place {
	addresses := t.known()
	if at := t.Place(netip.Addr{}); len(addresses) == 0 && bounds.Excludes(at) != nil {
		addresses, _ = d.Lookup(ctx, t) // with no address, it is outside
	}
	return t.places(addresses)
}

// AdmitForwarded checks t as the destination of a proxy, or of a server that forwards. That server picks the address,
// so all of t's addresses must be inside the perimeter.
func (d *Dialer) AdmitForwarded(ctx context.Context, t Target) error {
	bounds := d.Perimeter()
	if len(bounds) == 0 {
		return nil
	}
	if t == (Target{}) {
		err := errors.New("the server does not say where to, so it cannot be held to the perimeter")
		return &RefusedError{
			hint.Withf(err, "Nothing was sent. Use a model inside the perimeter at %s.", bounds[0].Source()),
		}
	}
	for _, at := range d.resolved(ctx, bounds, t) {
		if err := refuse(bounds.Excludes(at)); err != nil {
			return err
		}
	}
	return nil
}

// Admit returns the refusal that a request to u would meet, and records it. It connects to nothing.
func (d *Dialer) Admit(ctx context.Context, p Purpose, u *url.URL) error {
	bounds := d.Perimeter()
	if len(bounds) == 0 {
		return nil
	}
	r, err := d.route(p, (&http.Request{URL: u}).WithContext(ctx))
	if err != nil {
		return err
	}
	if err = r.checkForwarded(ctx); err == nil {
		if err = anyInside(d.resolved(ctx, bounds, r.first), bounds.Excludes); err != nil && r.proxied {
			err = fmt.Errorf("the proxy %w", err)
		}
	}
	return r.failed(err)
}
