package broker

import (
	"errors"

	"golang.org/x/sys/unix"
)

func (c *call) connect() reply {
	to, err := c.address(c.args[1], c.args[2])
	if err != nil {
		return failed(err)
	}
	if r, ok := c.connectNameService(to); ok {
		return r
	}
	given := to
	socket, err := c.take(c.int(0))
	if err == nil && to.family() != unix.AF_UNSPEC { // which only disconnects
		to, err = c.reach(socket, to)
	}
	if err != nil {
		return failed(err)
	}
	if isDatagram(socket) {
		err := to.call(unix.SYS_CONNECT, socket)
		c.sockets.notePort(socket)
		return reply{err: err}
	}
	if flags, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0); flags&unix.O_NONBLOCK != 0 {
		return reply{err: to.call(unix.SYS_CONNECT, socket)}
	}
	return c.dial(socket, given, to)
}

// dial makes a connect that may wait.
func (c *call) dial(socket int, given, to address) reply {
	again, begun := c.redials(socket, given), false
	result := func(err error) reply {
		switch {
		case again && errors.Is(err, unix.EISCONN):
			err = nil
		case begun && errors.Is(err, unix.EALREADY): // The socket's own time limit has passed.
			err = unix.EINPROGRESS
		}
		return reply{err: err}
	}
	// Without a killable wait the caller could wake, and find that its socket does not block.
	if c.Features.KillableWait {
		var err error
		if begun, err = to.connectAtOnce(socket); !errors.Is(err, unix.EALREADY) && !errors.Is(err, unix.EAGAIN) {
			delete(c.dials, c.tid)
			return result(err)
		}
	}
	waiting := c.blocking(func() reply { return result(to.call(unix.SYS_CONNECT, socket)) })
	return reply{later: func() reply {
		r := waiting.later()
		if c.Features.KillableWait && !errors.Is(r.err, restart) { // The answer is sure to arrive.
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.dials, c.tid)
		}
		return r
	}}
}

// connectAtOnce connects a blocking socket if that takes no wait, as on this host it seldom does.
// Otherwise it fails with EALREADY or EAGAIN, and a blocking connect takes up where it left off.
func (a address) connectAtOnce(socket int) (begun bool, err error) {
	const setNonblocking = 0x5421 // FIONBIO
	if err := unix.IoctlSetPointerInt(socket, setNonblocking, 1); err != nil {
		return false, unix.EAGAIN
	}
	err = a.call(unix.SYS_CONNECT, socket)
	if begun = errors.Is(err, unix.EINPROGRESS); begun {
		err = a.call(unix.SYS_CONNECT, socket) // A second call collects the result.
	}
	_ = unix.IoctlSetPointerInt(socket, setNonblocking, 0)
	return begun, err
}

// blocking does what may wait on a peer. If a signal comes for the caller first, the work goes on without it,
// as a connect would.
func (c *call) blocking(do func() reply) reply {
	return reply{later: func() reply {
		done, held := make(chan reply, 1), &call{fds: c.fds}
		c.fds = nil
		c.aside.Add(1)
		c.inBackground(func() {
			var r reply
			withSignalsBlocked(func() { r = do() })
			held.release()
			c.aside.Add(-1)
			done <- r
		})
		if r, ok := c.await(done); ok {
			return r
		}
		return failed(restart)
	}}
}
