package sandbox

import (
	"bytes"
	"errors"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"ambit/internal/host/sandbox/socktable"
)

// serverAt implements ServerAt for p. A server counts only if it runs under the same rules as p. Otherwise p could use
// it to do what p itself may not.
func (p *Process) serverAt(address string) (own, acting bool) {
	to, err := netip.ParseAddrPort(address)
	if err != nil || to.Addr() != netip.AddrFrom4([4]byte{127, 0, 0, 1}) && to.Addr() != netip.IPv6Loopback() {
		return false, false
	}
	var peers []*Process
	p.runner.mu.Lock()
	for _, s := range p.runner.supervisors {
		if s.process != nil && bytes.Equal(s.process.rules, p.rules) {
			peers = append(peers, s.process)
		}
	}
	p.runner.mu.Unlock()
	unmatched := receivers(to.Port())
	for _, remove := range []func(*Process, map[string]bool) bool{
		(*Process).removeCachedSockets, (*Process).removeHeldSockets,
	} {
		for _, peer := range peers {
			if remove(peer, unmatched) {
				terms, _ := peer.monitor.Terms() // on an error, it counts as acting
				own, acting = true, acting || !terms.Looking
			}
		}
	}
	return own && len(unmatched) == 0, acting
}

// servers remembers each socket on which a command was found to receive, with the descriptor in /proc that held it.
type servers struct {
	mu   sync.Mutex
	held map[string]string
}

// removeCachedSockets is a faster removeHeldSockets. It checks only the descriptors where sockets were last found.
func (p *Process) removeCachedSockets(sockets map[string]bool) bool {
	p.servers.mu.Lock()
	defer p.servers.mu.Unlock()
	before := len(sockets)
	maps.DeleteFunc(sockets, func(socket string, _ bool) bool {
		descriptor, known := p.servers.held[socket]
		return known && heldAt(descriptor) == socket
	})
	return len(sockets) < before
}

func (s *servers) add(socket, descriptor string) {
	const limit = 256
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil || len(s.held) == limit {
		s.held = map[string]string{}
	}
	s.held[socket] = descriptor
}

func heldAt(descriptor string) string {
	name, _ := os.Readlink(descriptor)
	return name
}

// removeHeldSockets deletes from sockets those that p's processes hold, and reports whether there were any.
func (p *Process) removeHeldSockets(sockets map[string]bool) bool {
	before := len(sockets)
	for family := []string{strconv.Itoa(p.supervisor.pid)}; len(family) > 0 && len(sockets) > 0; family = family[1:] {
		process := "/proc/" + family[0]
		for _, fd := range namesIn(process + "/fd") {
			descriptor := process + "/fd/" + fd
			if socket := heldAt(descriptor); sockets[socket] {
				delete(sockets, socket)
				p.servers.add(socket, descriptor)
			}
		}
		for _, thread := range namesIn(process + "/task") {
			children, _ := os.ReadFile(process + "/task/" + thread + "/children")
			family = append(family, strings.Fields(string(children))...)
		}
	}
	return len(sockets) < before
}

// receivers returns the sockets that receive on a port, named as descriptors show them, or nil if it cannot tell.
// A request does not say its protocol, so both count.
func receivers(port uint16) map[string]bool {
	var table socktable.Table
	defer table.Close()
	streams, streamsErr := table.Receivers(socktable.TCP, port)
	datagrams, datagramsErr := table.Receivers(socktable.UDP, port)
	if errors.Join(streamsErr, datagramsErr) != nil {
		return nil
	}
	sockets := map[string]bool{}
	for _, id := range slices.Concat(streams, datagrams) {
		sockets["socket:["+strconv.FormatUint(id, 10)+"]"] = true
	}
	return sockets
}
