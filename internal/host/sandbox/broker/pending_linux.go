package broker

import (
	"math/bits"
	"time"

	"golang.org/x/sys/unix"
)

// signalCheck is how often a waiting call's signals are looked at.
const signalCheck = 50 * time.Millisecond

// signalState is a thread's signals, as sets with one bit for each.
type signalState struct {
	process                      int
	own, shared, blocked, caught uint64
	ignored                      uint64 // by choice or by default
	alone                        bool   // it is its process's only thread
}

func signalBits(signals ...unix.Signal) (set uint64) {
	for _, sig := range signals {
		set |= 1 << (sig - 1)
	}
	return set
}

func signalsIn(status []byte) signalState {
	field := func(name string, base int) uint64 {
		n, _ := number(status, name, base)
		return n
	}
	s := signalState{
		process: int(field("Tgid", 10)), alone: field("Threads", 10) == 1,
		own: field("SigPnd", 16), shared: field("ShdPnd", 16),
		blocked: field("SigBlk", 16), caught: field("SigCgt", 16),
	}
	s.ignored = field("SigIgn", 16) | signalBits(unix.SIGCHLD, unix.SIGCONT, unix.SIGURG, unix.SIGWINCH)&^s.caught
	return s
}

// fatal returns a pending signal that will end the process, or 0.
func (s signalState) fatal() unix.Signal {
	stopping := signalBits(unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	set := (s.own | s.shared) &^ (s.blocked | s.caught | s.ignored | stopping)
	if set == 0 {
		return 0
	}
	return unix.Signal(bits.TrailingZeros64(set) + 1)
}

// heedSignals watches a waiting call until done is closed, and ends the call if a fatal signal is pending. The kernel
// does that by itself only for a process that is not traced. This reads only the call's id and thread, so it may run
// beside the call's goroutine.
func (c *call) heedSignals(done <-chan struct{}) {
	watch := &call{Broker: c.Broker, notification: notification{id: c.id, tid: c.tid}}
	tick := time.NewTicker(signalCheck)
	defer tick.Stop()
	for {
		select {
		case <-done:
			return
		case <-tick.C:
		}
		s := signalsIn(watch.procFile(watch.entry("status")))
		if !watch.listener.waiting(watch.id) {
			return
		}
		if sig := s.fatal(); sig != 0 {
			// A thread with no signal of its own pending would be handed the kernel's private error number.
			_ = unix.Tgkill(s.process, int(watch.tid), sig)
			withSignalsBlocked(func() { watch.listener.send(watch.id, new(failed(restart)), false) })
			return
		}
	}
}

// interrupted reports whether the caller has gone, or has a signal to handle.
func (c *call) interrupted() bool {
	s := signalsIn(c.procFile(c.entry("status")))
	heard := ^(s.blocked | s.ignored)
	if s.own&heard != 0 || s.alone && s.shared&heard != 0 || !c.listener.waiting(c.id) {
		return true
	}
	if s.shared&heard == 0 {
		return false
	}
	// The signal is for the whole process. If no other thread takes it, the kernel has most likely chosen this one.
	// The tracer's stop makes sure that the thread looks for signals on its way out of the call.
	time.Sleep(5 * time.Millisecond)
	return signalsIn(c.procFile(c.entry("status"))).shared&s.shared&heard != 0 && c.stopThread(int(c.tid), nil)
}
