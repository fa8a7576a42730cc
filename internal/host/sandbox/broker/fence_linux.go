package broker

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxPeers keeps a fence within the memory that older kernels give a socket's filter.
// With more peers, the socket counts as listening.
const maxPeers = 32

// A fence is a socket filter that lets a UDP socket receive only from peers that it has sent to, until it is allowed
// to listen. The kernel binds such a socket to every address at its first write, so the fence is attached as soon as
// the socket is made.
type fence struct {
	peers   []netip.AddrPort
	pid, fd int // where the command last held the socket
}

func (c *call) fencedSocket() reply {
	socket, err := unix.Socket(c.int(0), c.int(1)|unix.SOCK_CLOEXEC, c.int(2))
	if err != nil {
		return failed(err)
	}
	if err := attach(socket, admitting(nil)); err != nil {
		closeFD(socket)
		return failed(err)
	}
	c.sockets.record(socket).fence = &fence{}
	return reply{give: true, fd: socket, closeOnExec: c.int(1)&unix.SOCK_CLOEXEC != 0}
}

// fenceOf returns the fence of the call's own socket, or nil.
func (c *call) fenceOf(socket int) *fence {
	r := c.sockets.find(socket)
	if r == nil || r.fence == nil {
		return nil
	}
	r.fence.pid, r.fence.fd = c.process(int(c.tid)), c.int(0)
	return r.fence
}

func (c *call) unfence(socket int) error {
	r := c.sockets.find(socket)
	if r == nil || r.fence == nil {
		return nil
	}
	r.fence = nil
	return unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0)
}

// mayListen reports whether the command may receive from anyone with no further question.
func (c *call) mayListen(local netip.AddrPort) (bool, error) {
	if c.optionalRefused {
		return false, nil
	}
	a := listening(local.String())
	a.Optional = true
	err := c.need(a, nil)
	return err == nil, err
}

// askToListen is mayListen with a question, or a refusal that is told. After a no, the call still goes on.
func (c *call) askToListen(local netip.AddrPort) (bool, error) {
	if c.optionalRefused {
		return false, nil
	}
	err := c.need(listening(local.String()), nil)
	c.dispensable = err != nil
	return err == nil, err
}

// reachesMany reports whether a datagram to peer is a broadcast or a multicast.
func reachesMany(socket int, peer netip.AddrPort) bool {
	ip := peer.Addr().Unmap()
	if ip.IsMulticast() || ip == netip.AddrFrom4([4]byte{255, 255, 255, 255}) {
		return true
	}
	if !ip.Is4() || option(socket, unix.SOL_SOCKET, unix.SO_BROADCAST) != 1 {
		return false
	}
	// The kernel knows each network's broadcast address, and refuses it to a socket without that option.
	probe, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer closeFD(probe)
	return errors.Is(unix.Connect(probe, &unix.SockaddrInet4{Addr: ip.As4(), Port: int(peer.Port())}), unix.EACCES)
}

// everywhere returns the wildcard address of the socket's family. A socket without a fence could receive there even if
// it is connected, because it can disconnect.
func everywhere(socket int) netip.AddrPort {
	if option(socket, unix.SOL_SOCKET, unix.SO_DOMAIN) == unix.AF_INET6 {
		return netip.AddrPortFrom(netip.IPv6Unspecified(), 0)
	}
	return netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
}

func (c *call) needUnfenced(socket int) error {
	if err := c.need(listening(everywhere(socket).String()), nil); err != nil {
		return err
	}
	return c.unfence(socket)
}

// expectReplies lets the socket receive from a peer that it may send to. If the peer is one of the command's own
// sockets, that peer may receive from this socket too.
func (c *call) expectReplies(socket int, peer netip.AddrPort, own bool) error {
	if own {
		if err := c.introduce(socket, peer); err != nil {
			return err
		}
	}
	f := c.fenceOf(socket)
	if f == nil {
		return nil
	}
	// An answer may come from another address. A connected socket could not receive that anyway.
	if c.nr != unix.SYS_CONNECT && !own && !slices.Contains(f.peers, source(peer)) {
		mayListen := c.mayListen
		if reachesMany(socket, peer) { // Every answer will, and silence would look like a network with nobody on it.
			mayListen = c.askToListen
		}
		if open, err := mayListen(everywhere(socket)); err != nil {
			return err
		} else if open {
			return c.unfence(socket)
		}
	}
	return c.admit(f, socket, peer)
}

// source returns the part of a peer's address that a fence matches. For another host that is the IP address, because
// it may answer from any port, as TFTP does. For loopback it is the port, because all local users share loopback and a
// server there may answer from any address.
func source(peer netip.AddrPort) netip.AddrPort {
	if peer.Addr().IsLoopback() {
		return peer
	}
	return netip.AddrPortFrom(peer.Addr(), 0)
}

func (c *call) admit(f *fence, socket int, peer netip.AddrPort) error {
	switch peer = source(peer); {
	case slices.Contains(f.peers, peer):
		return nil
	case len(f.peers) == maxPeers:
		return c.needUnfenced(socket)
	}
	f.peers = append(f.peers, peer)
	return attach(socket, admitting(f.peers))
}

// introduce lets the command's own fenced socket at a loopback port receive from sender.
func (c *call) introduce(sender int, to netip.AddrPort) error {
	id := c.sockets.receivers[to.Port()]
	r := c.sockets.records[id]
	if r == nil || r.fence == nil {
		return nil
	}
	f := r.fence
	receiver, err := c.takeFrom(f.pid, f.fd)
	if errors.Is(err, errNotLent) {
		return err
	}
	if err != nil || socketID(receiver) != id {
		return nil //nolint:nilerr // it has been closed or passed on, and its fence stays as it is
	}
	from, _ := localAddress(sender)
	if from.Port() == 0 { // sending would bind it in the same way
		var anywhere unix.Sockaddr = &unix.SockaddrInet4{}
		if everywhere(sender).Addr().Is6() {
			anywhere = &unix.SockaddrInet6{}
		}
		if err := unix.Bind(sender, anywhere); err != nil {
			return err
		}
		from, _ = localAddress(sender)
	}
	return c.admit(f, receiver, netip.AddrPortFrom(to.Addr(), from.Port()))
}

// setFilter sets a filter of the command's own, which takes the place of a fence.
func (c *call) setFilter() reply {
	socket, err := c.take(c.int(0))
	if err != nil {
		return failed(err)
	}
	if c.fenceOf(socket) != nil {
		if err := c.needUnfenced(socket); err != nil {
			return failed(err)
		}
	}
	if c.int(2) != unix.SO_ATTACH_FILTER {
		value, err := c.bytes(c.args[3], 4, 4)
		if err == nil {
			err = unix.SetsockoptString(socket, unix.SOL_SOCKET, c.int(2), string(value))
		}
		return reply{err: err}
	}
	header, err := c.words(c.args[3], 2) // a sock_fprog
	if err != nil {
		return failed(err)
	}
	p := make(program, uint16(header[0]))
	if len(p) == 0 || c.int(4) != unix.SizeofSockFprog {
		return failed(unix.EINVAL)
	}
	err = c.read(header[1], unsafe.Slice((*byte)(unsafe.Pointer(&p[0])), len(p)*unix.SizeofSockFilter))
	if err == nil {
		err = attach(socket, p)
	}
	return reply{err: err}
}

func attach(socket int, p program) error {
	filter := unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]}
	return unix.SetsockoptSockFprog(socket, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &filter)
}

// admitting is a socket filter that drops all datagrams but those from peers.
func admitting(peers []netip.AddrPort) program {
	// A UDP socket's filter sees the UDP header at offset 0, and the IP header at this one.
	const ipHeader, keep, drop = 0xfff00000, ^uint32(0), 0
	const version, source4, source6, sourcePort = ipHeader, ipHeader + 12, ipHeader + 8, 0
	field := func(offset, mask, want uint32, then program) program {
		masked := program{load(offset), {Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask}}
		return append(masked, when(unix.BPF_JEQ, want, then)...)
	}
	var p program
	for _, peer := range peers {
		match, ip := program{ret(keep)}, peer.Addr().AsSlice()
		if peer.Port() != 0 {
			match = field(sourcePort, 0xffff0000, uint32(peer.Port())<<16, match)
		}
		start, family, mask := uint32(source6), uint32(6), keep
		if peer.Addr().Is4() {
			start, family = source4, 4
			if peer.Addr().IsLoopback() {
				mask = 0xff000000
			}
		}
		for i := 0; i < len(ip); i += 4 {
			match = field(start+uint32(i), mask, binary.BigEndian.Uint32(ip[i:])&mask, match)
		}
		p = append(p, field(version, 0xf0000000, family<<28, match)...)
	}
	return append(p, ret(drop))
}
