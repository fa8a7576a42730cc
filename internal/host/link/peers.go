package link

import (
	"context"
	"errors"
	"fmt"
	"net"

	"ambit/internal/egress"
	"ambit/internal/text/hint"
)

// A Peer is another host of the conversation. The model can put into its calls what this host has said.
type Peer struct {
	Name    string
	Address string // "host:port", or "" if nobody can tell
}

// AsPeer says where ssh would find the host. It connects to nothing.
func (c *Client) AsPeer(ctx context.Context) Peer {
	peer := Peer{Name: c.opts.Host}
	settings, err := c.settings(ctx, c.opts.Host)
	isSet := func(key string) bool { return settings[key] != "" && settings[key] != "none" }
	// Behind a jump host, loopback is not the operator's machine.
	if err != nil || isSet("proxycommand") || isSet("proxyjump") && egress.OnHost(settings["hostname"]) {
		return peer
	}
	peer.Address = net.JoinHostPort(settings["hostname"], settings["port"])
	return peer
}

// introducePeers has a host with a perimeter check its peers, once for each connection. No other is told of them.
func (n *conn) introducePeers(ctx context.Context) error {
	if n.opts.Peers == nil || !n.bounded.Load() || n.introduced.Load() {
		return nil
	}
	_, err := n.request(ctx, request{Op: opPeers, Peers: n.opts.Peers()}, nil)
	if failed, ok := errors.AsType[*LinkError](err); ok {
		failed.Sent = false // It runs nothing.
	}
	n.introduced.Store(err == nil)
	return err
}

// setPeers fails with a *RefusedError if one of them is outside the perimeter.
func (s *Served) setPeers(ctx context.Context, peers []Peer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.peers
	s.peers = peers
	err := s.admit(ctx, s.terms)
	if err != nil {
		s.peers = old
	}
	return err
}

// errPeersUnchecked is met when a signed policy brings a perimeter to a host that had none.
var errPeersUnchecked = hint.With(
	errors.New("it now has a perimeter, against which the session's other hosts are yet to be checked"),
	"The next call checks them.")

func admitPeers(ctx context.Context, d *egress.Dialer, peers []Peer) error {
	bounds := d.Perimeter()
	if !bounded(bounds) {
		return nil
	}
	const apart = "Work on the two hosts in separate sessions, or "
	for _, p := range peers {
		risk := "the model could pass its output to " + p.Name
		if p.Address == "" {
			err := fmt.Errorf("%s, whose address ssh's settings do not tell, so the perimeter at %s may not hold",
				risk, bounds[0].Source())
			return &RefusedError{hint.Withf(err, "%sgive %s a HostName and no ProxyCommand.", apart, p.Name)}
		}
		if err := admitAll(ctx, d, targetsBeyond([]string{p.Address})); err != nil {
			err = fmt.Errorf("%s: %s", risk, err.Error()) // The dialer's hint is for a single request.
			return &RefusedError{hint.Withf(err, "%sadd %s to that perimeter.", apart, p.Address)}
		}
	}
	return nil
}
