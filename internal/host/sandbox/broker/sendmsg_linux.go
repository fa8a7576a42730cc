package broker

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/landlock"
)

// kernelMaySend reports whether a sendmsg that shows no address can be left to the kernel. The kernel reads the
// header again, so another thread could put an address in meanwhile, or swap the socket for one that heeds it.
// Landlock stops that only from ABI 10. The message could also gain a descriptor that saveSent must see.
func (c *call) kernelMaySend() bool {
	switch {
	case c.Undo != nil && len(c.own.appends.files) > 0:
		return false
	case c.Features.Landlock >= landlock.UDP:
		return c.Undo == nil || c.aloneWithDescriptors()
	}
	if !c.Features.TakeSockets && c.aloneWithDescriptors() { // The protocol's name spares a loan.
		if name := protocolName(int(c.tid), c.int(0)); namesStream(name) || name == "NETLINK" {
			return true
		}
	}
	socket, err := c.take(c.int(0))
	heedsAddress := isDatagram(socket) && option(socket, unix.SOL_SOCKET, unix.SO_DOMAIN) != unix.AF_NETLINK
	return err == nil && !heedsAddress && c.aloneWithDescriptors()
}

// sendToPeer sends a message that needs no judging: one to the socket's own peer, or to the kernel by netlink.
func (c *call) sendToPeer(to address, flags int, fill func(*datagram) error) reply {
	if c.kernelMaySend() {
		return reply{proceed: true}
	}
	socket, err := c.take(c.int(0))
	if err != nil {
		return failed(err)
	}
	if option(socket, unix.SOL_SOCKET, unix.SO_DOMAIN) != unix.AF_NETLINK && len(to) > 0 {
		return failed(unix.EAFNOSUPPORT)
	}
	stream := option(socket, unix.SOL_SOCKET, unix.SO_TYPE) == unix.SOCK_STREAM
	d := &datagram{socket: socket, to: to, flags: flags | unix.MSG_NOSIGNAL, mayBeCut: stream}
	if err := fill(d); err != nil {
		return failed(err)
	}
	mode, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	waits := mode&unix.O_NONBLOCK == 0 && flags&unix.MSG_DONTWAIT == 0
	var sent int64
	// try reports whether the call is over.
	try := func() (reply, bool) {
		r := c.transmit(d, unix.MSG_DONTWAIT)
		if r.err == nil {
			sent, d.data, d.control = sent+r.value, d.data[r.value:], nil
		}
		if errors.Is(r.err, unix.EPIPE) && stream && flags&unix.MSG_NOSIGNAL == 0 && sent == 0 {
			_ = c.inspect(func() error { return unix.Tgkill(c.process(int(c.tid)), int(c.tid), unix.SIGPIPE) })
		}
		unfinished := errors.Is(r.err, unix.EAGAIN) || r.err == nil && len(d.data) > 0
		return sentOr(sent, r.err), !waits || !unfinished
	}
	if r, over := try(); over {
		return r
	}
	return reply{later: func() reply {
		limit, _ := unix.GetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO)
		timeout := time.Duration(cmp.Or(limit, new(unix.Timeval)).Nano())
		for began := time.Now(); timeout == 0 || time.Since(began) < timeout; {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLOUT}}, 20)
			if r, over := try(); over {
				return r
			}
			if c.interrupted() {
				return sentOr(sent, restart)
			}
		}
		return sentOr(sent, unix.EAGAIN)
	}}
}

// sentOr returns the result of a send that ended with err. If some bytes were sent, that is their count and not the
// error.
func sentOr(sent int64, err error) reply {
	if sent > 0 {
		return reply{value: sent}
	}
	return failed(err)
}
