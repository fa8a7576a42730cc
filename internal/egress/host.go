package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// OnHost reports whether host, a name or address with no port, is this machine.
// It sends no packet: a name counts only if it is localhost or the hosts file says so.
func OnHost(host string) bool { return len(ownAddresses(host)) > 0 }

// OnHost reports whether t is this machine. It sends no packet.
func (t Target) OnHost() bool {
	if t.Name == "" {
		return isOwn(t.IP)
	}
	return OnHost(t.Name)
}

// ownAddresses returns the addresses of host if all are this machine's, else none.
func ownAddresses(host string) []netip.Addr {
	addresses := knownAddresses(strings.Trim(host, "[]"))
	if slices.ContainsFunc(addresses, func(ip netip.Addr) bool { return !isOwn(ip) }) {
		return nil
	}
	return addresses
}

func knownAddresses(host string) []netip.Addr {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}
	}
	name := strings.ToLower(strings.TrimSuffix(host, "."))
	if name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	hostsFile := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.ErrUnsupported
	}}
	addresses, _ := hostsFile.LookupNetIP(context.Background(), "ip", host)
	for i, ip := range addresses {
		addresses[i] = ip.Unmap()
	}
	return addresses
}

func isOwn(ip netip.Addr) bool {
	ip = ip.Unmap().WithZone("")
	if ip.IsLoopback() || ip.IsUnspecified() {
		return true
	}
	assigned, _ := net.InterfaceAddrs() // unreadable: the address counts as remote
	return slices.ContainsFunc(assigned, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(ip.AsSlice())
	})
}
