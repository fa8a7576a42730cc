package broker

import (
	"maps"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A signal that is ignored still wakes a traced thread. The kernel restarts most calls by itself, and this file
// deals with the rest: waits that fail with EINTR, and transfers that end early with a count. The tracer sends the
// thread back to make the rest of its call, and then gives it its own registers with the result of the whole.
//
// The time limit of a wait starts again once, so the wait can last up to twice as long.
//
// These can still be cut short, as under strace: a call whose signal another thread takes first; a recvmsg with
// MSG_WAITALL and room for control messages; and, before Linux 5.15 with no pidfd_getfd, any MSG_WAITALL on a unix
// socket. On arm64 so can the exact repeat of a call that a handler interrupted, and a transfer whose count so far
// equals the number of its descriptor.
//
// This code has not been run on arm64.

// A stage is how far a remainder has got.
type stage int

const (
	paused  stage = iota // the thread has its own registers, at a stop
	rewound              // it is about to make the call
	entered              // it is in the call
	settled              // its result stands, whatever signals come before its next call
)

// A remainder is the rest of a call that was cut short.
type remainder struct {
	stage    stage
	call     try       // the thread's own
	original registers // at the end of that call
	result   int64     // EINTR negated, or the count so far

	limit    timeLimit
	deadline time.Time // zero if there is no limit
	alarm    *time.Timer
}

// remainders are kept by thread.
type remainders map[int]*remainder

// hide undoes the effect of a signal on the thread's call, if the thread ignores that signal. Signal 0 stands for a
// stop that only a traced thread makes, as all of a process's threads do at a SIGCONT.
func (t *tracer) hide(tid int, sig unix.Signal) {
	m := t.remainders[tid]
	fresh := m == nil
	if fresh {
		m = new(remainder)
	}
	if fresh || m.stage == settled {
		if !m.findCall(tid) {
			return
		}
	}
	switch {
	case sig != 0 && !ignores(tid, sig):
		t.handled.note(tid, &m.original)
		m.stage = settled
	case m.stage == settled:
	case fresh && t.handled.covers(tid, &m.original):
	case fresh && t.borrows && t.borrowForLimit(m):
	case fresh && !m.findLimit(t.takerFor(tid)):
	default:
		t.remainders[tid] = m
		m.rewind()
	}
}

func ignores(tid int, sig unix.Signal) bool {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(tid) + "/status")
	return signalsIn(status).ignored&signalBits(sig) != 0
}

func isEINTR(result int64) bool { return result == -int64(unix.EINTR) }

// findCall reports whether the thread is at the end of a call that was cut short.
func (m *remainder) findCall(tid int) bool {
	if !m.original.transfer(unix.PTRACE_GETREGSET, tid) {
		return false
	}
	if m.result = m.original.result(); m.result <= 0 && !isEINTR(m.result) {
		return false
	}
	var inCall bool
	if m.call, inCall = m.original.endedCall(tid); !inCall {
		return false
	}
	_, unfinished := m.rest()
	return unfinished
}

// findLimit reports whether the call can go on. Nothing tells when a wait began, so its time counts from now.
func (m *remainder) findLimit(take taker) bool {
	var known bool
	m.limit, known = limitOf(m.call, take)
	m.startClock()
	return known || m.result > 0
}

func (t *tracer) takerFor(tid int) taker {
	return func(fd int) (int, error) {
		if t.borrows {
			return -1, errNotLent
		}
		return takeFromThread(tid, fd)
	}
}

// borrowForLimit starts an errand if the call's time limit is a socket's. The call goes on at the stop that follows.
func (t *tracer) borrowForLimit(m *remainder) bool {
	tid := int(m.call.tid)
	var sockets []int
	limitOf(m.call, func(fd int) (int, error) {
		if protocolName(tid, fd) != "" {
			sockets = append(sockets, fd)
		}
		return -1, errNotLent
	})
	if sockets == nil {
		return false
	}
	l, err := newLoan(m.call, sockets)
	if err != nil {
		return false
	}
	t.beginErrand(l, m.original, func() {
		copies := l.collect()
		defer closeEach(maps.Values(copies))
		goesOn := m.findLimit(func(fd int) (int, error) {
			if copied, lent := copies[fd]; lent {
				return unix.FcntlInt(uintptr(copied), unix.F_DUPFD_CLOEXEC, 0)
			}
			return -1, errNotLent
		})
		if m.restore(paused); !goesOn {
			m.stage = settled
		}
		t.remainders[tid] = m
	})
	return true
}

func (m *remainder) startClock() {
	if m.limit.set {
		m.deadline = time.Now().Add(m.limit.length)
	}
}

// rest returns the call that is still to be made, if there is one.
func (m *remainder) rest() (next try, unfinished bool) {
	if isEINTR(m.result) {
		return m.call, true
	}
	return restOfTransfer(m.call, uint64(m.result))
}

// rewind sends the thread back to make the rest of its call, or settles the call if nothing is left.
func (m *remainder) rewind() {
	next, unfinished := m.rest()
	if !unfinished {
		m.restore(settled)
		return
	}
	r := m.original
	r.repeatWith(next)
	r.transfer(unix.PTRACE_SETREGSET, int(m.call.tid))
	m.stage = rewound
}

// restore gives the thread its own registers, with the result so far.
func (m *remainder) restore(next stage) {
	m.original.setResult(m.result)
	m.original.transfer(unix.PTRACE_SETREGSET, int(m.call.tid))
	m.stage = next
}

// advance must be called first at each stop. At any but a call's, it leaves the thread with its own registers.
func (b *Broker) advance(tid int, atCall bool) {
	all := b.tracer.remainders
	m := all[tid]
	var now registers
	switch {
	case m == nil || m.stage == settled && !atCall:
	case m.stage == settled, !now.transfer(unix.PTRACE_GETREGSET, tid),
		now.stack() != m.original.stack(): // another thread has run a program, and so taken this one's id
		all.drop(tid)
	case !atCall:
		m.restore(paused)
	case m.stage == entered:
		m.stopAlarm()
		m.collect(now.result())
	default:
		m.stage = entered
		if m.limit.set { // The call has its whole time limit again, so the tracer ends it.
			m.alarm = time.AfterFunc(time.Until(m.deadline), func() { b.stopThread(tid, nil) })
		}
	}
}

// collect takes the result of the call that the thread was sent back to make.
func (m *remainder) collect(result int64) {
	woken := isEINTR(result) || result == -int64(restart)
	switch {
	case woken && (!m.limit.set || time.Now().Before(m.deadline)):
		m.rewind() // If a handler is to run, the stop for its signal comes first.
	case result > 0:
		m.result = max(m.result, 0) + result
		m.startClock()
		m.rewind()
	case m.result > 0: // A count comes before an error.
		m.restore(settled)
	case woken:
		m.result = -int64(m.limit.failure)
		m.restore(settled)
	default:
		m.result = result
		m.restore(settled)
	}
}

func (m *remainder) stopAlarm() {
	if m.alarm != nil {
		m.alarm.Stop()
	}
}

// settle lets the result of the thread's call stand.
func (all remainders) settle(tid int) {
	if m := all[tid]; m != nil && m.stage == rewound {
		m.restore(settled)
	}
	all.drop(tid)
	all[tid] = &remainder{stage: settled}
}

// inCall reports whether the thread is making the rest of a call, and so has registers that are not its own.
func (all remainders) inCall(tid int) bool { return all[tid] != nil && all[tid].stage == entered }

func (all remainders) drop(tid int) {
	if m := all[tid]; m != nil {
		m.stopAlarm()
		delete(all, tid)
	}
}
