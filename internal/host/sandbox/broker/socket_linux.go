package broker

import (
	"encoding/binary"
	"net/netip"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/shim"
	"ambit/internal/host/sandbox/socktable"
	"ambit/internal/policy/effect"
)

// An address is a copy of the caller's sockaddr.
type address []byte

func (c *call) address(pointer, size uint64) (address, error) {
	return c.bytes(pointer, uint64(uint32(size)), unix.SizeofSockaddrAny+16)
}

func (a address) family() int {
	if len(a) < 2 {
		return -1
	}
	return int(binary.NativeEndian.Uint16(a))
}

func (a address) internet() (netip.AddrPort, error) {
	var ip netip.Addr
	switch {
	case a.family() == unix.AF_INET6 && len(a) >= 24:
		ip = netip.AddrFrom16([16]byte(a[8:24])).Unmap()
	case a.family() != unix.AF_INET6 && len(a) >= unix.SizeofSockaddrInet4:
		ip = netip.AddrFrom4([4]byte(a[4:8]))
	default:
		return netip.AddrPort{}, unix.EINVAL
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:])), nil
}

// unixName is a path, or "@" and an abstract name.
func (a address) unixName() (name string, abstract bool) {
	if len(a) > 2 && a[2] == 0 {
		return "@" + strings.ReplaceAll(string(a[3:]), "\x00", "@"), true
	}
	name, _, _ = strings.Cut(string(a[2:]), "\x00")
	return name, false
}

func unixAddress(name string) address {
	return append(append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), name...), 0)
}

func (a address) call(trap uintptr, socket int) error {
	_, _, errno := unix.Syscall(trap, uintptr(socket), uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(len(a)))
	if errno != 0 {
		return errno
	}
	return nil
}

// take returns the broker's copy of one of the caller's descriptors.
func (c *call) take(fd int) (int, error) {
	if !c.Features.TakeSockets {
		return c.takeLent(fd)
	}
	if copied, err, quick := c.borrow(fd); quick {
		return c.keep(copied, err)
	}
	// Since Linux 6.9 a thread has a pidfd. Before that only a process has, and finding its number is slow.
	for _, flags := range []int{unix.PIDFD_THREAD, 0} {
		if caller, err := c.keep(unix.PidfdOpen(int(c.tid), flags)); err == nil {
			return c.takeBy(caller, fd)
		}
	}
	return c.takeFrom(c.process(int(c.tid)), fd)
}

func (c *call) takeFrom(pid, fd int) (int, error) {
	if !c.Features.TakeSockets {
		if pid != c.process(int(c.tid)) {
			return -1, unix.EPERM // Only the caller can lend.
		}
		return c.takeLent(fd)
	}
	process, err := c.keep(unix.PidfdOpen(pid, 0))
	if err != nil {
		return -1, err
	}
	return c.takeBy(process, fd)
}

func (c *call) takeBy(pidfd, fd int) (copied int, err error) {
	err = c.inspect(func() (err error) {
		copied, err = c.keep(unix.PidfdGetfd(pidfd, fd, 0))
		return err
	})
	return copied, err
}

func option(socket, level, name int) int {
	value, _ := unix.GetsockoptInt(socket, level, name)
	return value
}

func kindOf(socket int) int      { return option(socket, unix.SOL_SOCKET, unix.SO_TYPE) }
func isDatagram(socket int) bool { return kindOf(socket) == unix.SOCK_DGRAM }

// reach asks whether a destination is allowed, and returns an address that leads the broker to exactly that peer.
func (c *call) reach(socket int, to address) (address, error) {
	switch to.family() {
	case unix.AF_NETLINK:
		return to, nil
	case unix.AF_UNIX:
		return c.reachUnix(socket, to)
	case unix.AF_INET, unix.AF_INET6, unix.AF_UNSPEC: // to a datagram socket, no family means IPv4
		return to, c.reachInternet(socket, to)
	}
	return nil, unix.EAFNOSUPPORT
}

func (c *call) reachUnix(socket int, to address) (address, error) {
	name, abstract := to.unixName()
	a := effect.Access{Permission: effect.Network, Address: "unix:" + name}
	var own *socketRecord
	if abstract {
		own = c.sockets.atAbstract(abstractName{string(to[2:]), kindOf(socket)}, name)
	} else {
		t, err := c.walk(unix.AT_FDCWD, name, followLast)
		switch {
		case err != nil:
			return nil, err
		case !t.exists():
			return nil, unix.ENOENT
		case !t.is(unix.S_IFSOCK):
			return nil, unix.ECONNREFUSED
		case access(t.fd, unix.W_OK) != nil:
			return nil, unix.EACCES
		}
		a.Address, a.Path, to = "unix:"+t.path.Real, t.path, unixAddress(ownFDPath(t.fd))
		own = c.sockets.atFile(t)
		if own == nil && c.isSessionSocket(t) {
			a.Barred = sessionIsClosed
		}
	}
	a.Scratch = own != nil
	if strings.HasPrefix(a.Address, "unix:"+shim.SocketPrefix) {
		a.Scratch, a.Barred = false, "a command cannot reach ambit's link to the supervisor beneath sudo"
	}
	a.Names, a.Args = c.client()
	if err := c.needPeer(a); err != nil {
		return nil, err
	}
	if c.nr == unix.SYS_CONNECT {
		c.noteCaller(socket, own)
	}
	return to, nil
}

func (c *call) reachInternet(socket int, to address) error {
	peer, err := to.internet()
	if err != nil {
		return err
	}
	if ip := peer.Addr(); ip.IsUnspecified() { // which the kernel takes for this host
		if peer = netip.AddrPortFrom(netip.IPv6Loopback(), peer.Port()); ip.Is4() {
			peer = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), peer.Port())
		}
	}
	a, protocol := effect.Access{Permission: effect.Network, Address: peer.String()}, socktable.TCP
	if isDatagram(socket) {
		protocol = socktable.UDP
	} else if a.Address == c.Proxy {
		return nil
	}
	a.Scratch = c.sockets.hasPort(port{peer, protocol})
	if err := c.needPeer(a); err != nil || protocol == socktable.TCP {
		return err
	}
	return c.expectReplies(socket, peer, a.Scratch)
}

// needPeer asks whether a connection is allowed. The first one to each address goes to the gate, which logs it.
func (c *call) needPeer(a effect.Access) error {
	const limit = 1000
	a.Recorded = c.sockets.recorded[a.Address]
	if err := c.need(a, nil); err != nil || a.Scratch || a.Recorded {
		return err
	}
	if len(c.sockets.recorded) == limit {
		clear(c.sockets.recorded)
	}
	c.sockets.recorded[a.Address] = true
	return nil
}

// client returns the calling program's name and arguments. It does so only for the system's programs, because the name
// of any other cannot be trusted.
func (c *call) client() (names, args []string) {
	program, args := c.program()
	if !ofSystem(program) {
		return nil, nil
	}
	return []string{program[strings.LastIndexByte(program, '/')+1:]}, args
}

func localAddress(socket int) (netip.AddrPort, bool) {
	switch local, _ := unix.Getsockname(socket); local := local.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(local.Addr), uint16(local.Port)), true
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(local.Addr).Unmap(), uint16(local.Port)), true
	}
	return netip.AddrPort{}, false
}

// localName is a unix socket's own address, as unixName gives it, or "" if it has none.
func localName(socket int) (name string, abstract bool) {
	a := make(address, unix.SizeofSockaddrAny)
	size := uint32(len(a))
	_, _, errno := unix.RawSyscall(unix.SYS_GETSOCKNAME,
		uintptr(socket), uintptr(unsafe.Pointer(&a[0])), uintptr(unsafe.Pointer(&size)))
	if errno != 0 || a.family() != unix.AF_UNIX {
		return "", false
	}
	return a[:min(int(size), len(a))].unixName()
}
