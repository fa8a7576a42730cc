package broker

import (
	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

func listening(address string) effect.Access {
	return effect.Access{Permission: effect.Network, Address: address, Listens: true}
}

func (c *call) bind() reply {
	at, err := c.address(c.args[1], c.args[2])
	if err != nil {
		return failed(err)
	}
	socket, err := c.take(c.int(0))
	if err != nil {
		return failed(err)
	}
	name, abstract, serves := "", false, false
	if at.family() == unix.AF_UNIX {
		name, abstract = at.unixName()
	}
	switch {
	case name != "" && !abstract:
		return c.bindPath(socket, name, at)
	case abstract:
		err = c.noteBound(socket, "unix:"+name)
	case at.family() == unix.AF_UNIX: // the kernel makes up an abstract name
		c.setReachable(socket, "unix:@")
	case at.family() == unix.AF_NETLINK && c.Features.Landlock > 0:
		return reply{proceed: true} // the kernel numbers the socket after the caller
	case at.family() != unix.AF_NETLINK:
		serves, err = c.bindPort(socket, at)
	}
	if err != nil {
		return failed(err)
	}
	err = at.call(unix.SYS_BIND, socket)
	if err == nil && serves {
		err = c.unfence(socket)
	}
	if err == nil && abstract {
		c.sockets.record(socket).receives = true
		c.sockets.abstract[abstractName{string(at[2:]), kindOf(socket)}] = socketID(socket)
	}
	c.sockets.notePort(socket)
	return reply{err: err}
}

// setReachable saves the address to judge if the socket later listens.
func (c *call) setReachable(socket int, address string) {
	if name, _ := localName(socket); name == "" { // A second bind fails, and changes nothing.
		c.sockets.record(socket).reachable = address
	}
}

// noteBound keeps a unix socket's address for listen. A datagram socket receives with no listen, so it is judged now.
func (c *call) noteBound(socket int, reachable string) error {
	if reachable != "" && isDatagram(socket) {
		return c.need(listening(reachable), nil)
	}
	c.setReachable(socket, reachable)
	return nil
}

// bindPort judges a UDP socket's address, and reports whether it may receive from anyone.
// A TCP socket is judged if it comes to listen.
func (c *call) bindPort(socket int, at address) (serves bool, err error) {
	local, err := at.internet()
	if err != nil {
		return false, err
	}
	anyPort := local.Port() == 0 && !local.Addr().IsLoopback() // as a client binds
	switch {
	case anyPort && c.fenceOf(socket) != nil:
		return c.mayListen(local)
	case isDatagram(socket) && option(socket, unix.SOL_SOCKET, unix.SO_PROTOCOL) == unix.IPPROTO_UDP && !anyPort:
		err = c.need(listening(local.String()), nil)
		return err == nil, err
	}
	return false, nil
}

// bindPath binds to the path exactly as the caller wrote it, because getsockname will report that to its peers. The
// broker's lock keeps the path from changing after it is judged.
func (c *call) bindPath(socket int, name string, at address) reply {
	t, err := c.walk(unix.AT_FDCWD, name, entryLast)
	if err == nil && t.exists() {
		err = unix.EADDRINUSE
	}
	if err == nil {
		err = c.needFile(effect.Edit, t, t.canEnter)
	}
	if err == nil {
		reachable := "unix:" + t.path.Real
		if fspath.Within(t.path.Real, c.Scratch) {
			reachable = "" // no other user can enter that folder
		}
		err = c.noteBound(socket, reachable)
	}
	if err != nil {
		return failed(err)
	}
	if t.viaProc {
		at = unixAddress(ownFDPath(t.dir) + "/" + t.name)
	}
	r := c.commit(func() error {
		cwd, err := c.pin(unix.AT_FDCWD)
		if err == nil {
			err = c.inspect(func() error { return unix.Fchdir(cwd) }) // The caller may have no right to enter it.
		}
		if err == nil {
			err = at.call(unix.SYS_BIND, socket)
			_ = unix.Chdir("/")
		}
		return err
	}, c.creation(t), t)
	if r.err == nil {
		c.sockets.addFile(socket, t)
	}
	return r
}

// listen judges every address at which others could reach the command, including loopback.
func (c *call) listen() reply {
	socket, err := c.take(c.int(0))
	if err != nil {
		return failed(err)
	}
	if reachable := c.reachableAt(socket); reachable != "" {
		if err := c.need(listening(reachable), nil); err != nil {
			return failed(err)
		}
	}
	if name, _ := localName(socket); name != "" {
		r := c.sockets.record(socket)
		r.name, r.process = name, c.process(int(c.tid))
		// If the caller makes the call itself, clients see it as their peer and not the supervisor. That includes
		// clients outside the command.
		if c.aloneWithDescriptors() {
			return reply{proceed: true}
		}
	}
	err = unix.Listen(socket, c.int(1))
	c.sockets.notePort(socket)
	return reply{err: err}
}

// reachableAt returns the address at which others could reach a socket once it listens, or "".
func (c *call) reachableAt(socket int) string {
	if local, ok := localAddress(socket); ok {
		return local.String()
	}
	if r := c.sockets.find(socket); r != nil && r.reachable != "" {
		return r.reachable
	}
	if _, abstract := localName(socket); abstract { // A connect can make up such a name too.
		return "unix:@"
	}
	return ""
}
