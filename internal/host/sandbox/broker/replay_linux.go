package broker

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// Before Linux 5.19 a signal can restart a call that the broker has already made. Making it again would report EEXIST
// or ENOENT for a change that worked, so the answer is kept until the thread is known to have it.
//
// Sending it does not show that, because the kernel drops an answer that comes together with a signal, and reports
// success. Nor does a later stop, where a call whose answer was dropped looks just like a second, equal call that the
// broker has yet to receive. So such an answer is never sent. The tracer stops the thread and puts it in its registers.
// That is slower, and has not been run on arm64.
type undelivered struct {
	strings []copied
	rights  *rights
	reply   reply
	waited  bool // so the call may fail with EINTR, and never be made again
}

func (u undelivered) discard() {
	if u.reply.give {
		closeFD(u.reply.fd)
	}
}

// repeatable reports the common calls that have the same effect and result if they are made twice.
func repeatable(nr int32) bool {
	switch nr {
	case unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT,
		unix.SYS_GETXATTR, unix.SYS_LGETXATTR, unix.SYS_FGETXATTR, unix.SYS_FCNTL:
		return true
	}
	return false
}

// mustArrive reports whether a restart of the call could go wrong without r.
func (c *call) mustArrive(r reply) bool {
	if c.Features.KillableWait || r.proceed || repeatable(c.nr) {
		return false
	}
	return r.err == nil || errors.Is(r.err, unix.EINPROGRESS) // That error means that a connect has begun.
}

// deliver gives the caller r now, or else when its call restarts.
func (c *call) deliver(r reply) {
	if r.give {
		if c.listener.handOver(c.id, &r, c.Features.AtomicInject) == answered {
			closeFD(r.fd)
			return
		}
	}
	t := c.tracer
	t.mu.Lock()
	t.undelivered[c.try()].discard()
	t.undelivered[c.try()] = undelivered{slices.Clone(c.strings), c.rights, r, c.waited}
	// If the call still waits, no handler can run before the thread's next stop.
	due := !r.give && c.listener.waiting(c.id)
	if due {
		t.due[c.tid] = c.try()
	}
	t.mu.Unlock()
	if !due || c.stopCaller() {
		return
	}
	// A thread that is not traced can only be sent its answer.
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.listener.send(c.id, &r, false) {
		delete(t.undelivered, c.try())
		delete(t.due, c.tid)
	}
}

// answer ends the stopped thread's call, if an answer to that is due.
func (t *tracer) answer(tid int, atCall bool) (done bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	call, due := t.due[uint32(tid)]
	delete(t.due, uint32(tid))
	u, kept := t.undelivered[call]
	var r registers
	if !due || !kept || !r.transfer(unix.PTRACE_GETREGSET, tid) {
		return false
	}
	if i, ok := r.interrupted(tid); atCall && r.result() == -int64(restart) {
		r.setResult(u.reply.result())
	} else if !atCall && ok && i.try == call {
		r.endInterrupted(u.reply.result())
	} else {
		return false // It is about to restart the call.
	}
	delete(t.undelivered, call)
	return r.transfer(unix.PTRACE_SETREGSET, tid)
}

// takeUndelivered returns the answer that was kept for a call. A signal handler may make calls of its own first, so
// other answers are kept, unless their calls may have been given up.
func (t *tracer) takeUndelivered(call try) (undelivered, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	u, kept := t.undelivered[call]
	delete(t.undelivered, call)
	t.dropUndelivered(func(other try, u undelivered) bool {
		return u.waited && other.tid == call.tid && other.nr == call.nr
	})
	return u, kept
}

// dropUndelivered needs the tracer's lock.
func (t *tracer) dropUndelivered(unwanted func(try, undelivered) bool) {
	for call, u := range t.undelivered {
		if unwanted(call, u) {
			u.discard()
			delete(t.undelivered, call)
		}
	}
}

// replay returns the reply to a call that must not be made again.
func (c *call) replay() (reply, bool) {
	if c.Features.KillableWait {
		return reply{}, false
	}
	u, kept := c.tracer.takeUndelivered(c.try())
	if !kept {
		// The tracer may have answered this very call since it was received.
		return failed(unix.ESRCH), !c.listener.waiting(c.id)
	}
	sameRights := u.rights == c.rights || u.rights != nil && c.rights != nil && *u.rights == *c.rights
	same := sameRights && !slices.ContainsFunc(u.strings, func(before copied) bool {
		now, err := c.string(before.address)
		return err != nil || now != before.text
	})
	if !same {
		u.discard()
	}
	c.waited = u.waited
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
