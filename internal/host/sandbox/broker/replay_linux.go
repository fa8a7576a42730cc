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
	rights  *rights
	reply   reply
}

func (u undelivered) discard() {
	if u.reply.give {
		closeFD(u.reply.fd)
	}
}

// remember reports whether it has kept r.
func (c *call) remember(r reply) bool {
	tookEffect := r.err == nil || errors.Is(r.err, unix.EINPROGRESS) // That error means that a connect has begun.
	if c.Features.KillableWait || r.proceed || !tookEffect {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.undelivered[c.tid].discard()
	c.undelivered[c.tid] = undelivered{c.notification, slices.Clone(c.strings), c.rights, r}
	return true
}

func (c *call) replay() (reply, bool) {
	u, ok := c.undelivered[c.tid]
	if !ok || u.nr != c.nr { // a signal handler may make calls of its own first
		return reply{}, false
	}
	delete(c.undelivered, c.tid)
	sameRights := u.rights == c.rights || u.rights != nil && c.rights != nil && *u.rights == *c.rights
	same := sameRights && u.args == c.args && !slices.ContainsFunc(u.strings, func(before copied) bool {
		now, err := c.string(before.address)
		return err != nil || now != before.text
	})
	if !same {
		u.discard()
	}
	return u.reply, same
}

// A try identifies a call together with its restarts. A restart must wait for the try before it. Otherwise the earlier
// answer would be kept for some later call, and ending the earlier wait on a FIFO would end the restart's wait too.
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

// earlierTry returns a channel that is closed when the call's earlier try ends, or nil if no such try is running.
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

// saveGrants keeps the gate's answers for the call's restart. Otherwise frequent signals could send the call back to
// the gate for ever.
func (c *call) saveGrants() {
	if !c.Features.KillableWait {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.savedGrants[c.try()] = c.granted
	}
}

func (c *call) restoreGrants() {
	c.granted = c.savedGrants[c.try()]
	delete(c.savedGrants, c.try())
}

// A dial is a connect that blocks. It goes on while a signal restarts the call, so it may finish without an answer
// that could be replayed.
type dial struct {
	socket inode
	to     string
}

// redials records a blocking connect, and reports whether the caller's previous one had the same socket and address.
func (c *call) redials(socket int, to address) bool {
	var stat unix.Stat_t
	if unix.Fstat(socket, &stat) != nil {
		return false
	}
	last := c.dials[c.tid]
	c.dials[c.tid] = dial{inodeOf(&stat), string(to)}
	return last == c.dials[c.tid]
}
