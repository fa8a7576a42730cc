package broker

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// Before Linux 5.19 a signal can restart a call that the broker has already
// made. Making it again would report EEXIST or ENOENT for a change that
// worked, so the answer that could not be delivered is kept for the restart.
type undelivered struct {
	notification
	strings []copied
	reply   reply
}

func (u undelivered) discard() {
	if u.reply.give {
		closeFD(u.reply.fd)
	}
}

// remember reports whether it has kept r.
func (c *call) remember(r reply) bool {
	if c.Features.KillableWait || r.proceed || r.err != nil && !errors.Is(r.err, unix.EINPROGRESS) { // a connect has begun
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.undelivered[c.tid].discard()
	c.undelivered[c.tid] = undelivered{c.notification, slices.Clone(c.strings), r}
	return true
}

func (c *call) replay() (reply, bool) {
	u, ok := c.undelivered[c.tid]
	if !ok || u.nr != c.nr { // a signal handler may make calls of its own first
		return reply{}, false
	}
	delete(c.undelivered, c.tid)
	same := u.args == c.args && !slices.ContainsFunc(u.strings, func(before copied) bool {
		now, err := c.string(before.address)
		return err != nil || now != before.text
	})
	if !same {
		u.discard()
	}
	return u.reply, same
}

// A try is what a call and its restarts have in common. A restart must not overtake the try before it: that
// one's answer would be kept for some later call, and ending its wait on a FIFO would end the restart's too.
type try struct {
	tid  uint32
	nr   int32
	args [6]uint64
}

func (c *call) try() try { return try{c.tid, c.nr, c.args} }

func (c *call) noteTry() (ended func()) {
	if c.Features.KillableWait {
		return func() {}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	done := make(chan struct{})
	c.tries[c.try()] = done
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if close(done); c.tries[c.try()] == done {
			delete(c.tries, c.try())
		}
	}
}

// earlierTry is nil unless the call restarts one that is still aside.
func (c *call) earlierTry() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tries[c.try()]
}

func (c *call) attemptAfter(earlier <-chan struct{}) reply {
	if <-earlier; !c.listener.waiting(c.id) {
		return failed(unix.ESRCH)
	}
	return c.attempt()
}

// bequeath keeps the gate's answers for the restart, which frequent signals could otherwise send back to the gate for ever.
func (c *call) bequeath() {
	if !c.Features.KillableWait {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unspent[c.try()] = c.granted
	}
}

func (c *call) inherit() {
	c.granted = c.unspent[c.try()]
	delete(c.unspent, c.try())
}

// A dial is a connect that blocks. It goes on while a signal restarts the call, and so may end with no answer to keep.
type dial struct {
	socket inode
	to     string
}

// redials reports whether the caller's last such connect was this very one.
func (c *call) redials(socket int, to address) bool {
	var stat unix.Stat_t
	if unix.Fstat(socket, &stat) != nil {
		return false
	}
	last := c.dials[c.tid]
	c.dials[c.tid] = dial{inodeOf(&stat), string(to)}
	return last == c.dials[c.tid]
}
