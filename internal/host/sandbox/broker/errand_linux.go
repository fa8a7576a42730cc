package broker

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An errand makes a stopped thread, the lender, send the descriptors of a loan. The lender cannot make that sendmsg
// itself, because another thread could swap the socket and add an address. So it starts a courier: a thread with its
// own copy of the table of descriptors, which sends them and ends. Both have their signals blocked, and the tracer
// checks each call that they make, so neither runs any of the program's code.
type errand struct {
	*loan
	lender, courier int
	original        registers // the lender's, just after the instruction that makes a call
	mask            uint64    // its blocked signals
	then            func()    // gives the lender its registers back

	making  map[int]*step           // by thread
	early   map[int]unix.WaitStatus // stops of threads that may be the courier, from before its id is known
	sent    int
	covered []byte // what the message has replaced on the lender's stack
}

// A step is a call that the tracer has a thread make.
type step struct {
	try
	entered bool
}

const (
	messageSize = unix.SizeofMsghdr + unix.SizeofIovec + unix.SizeofCmsghdr + 8
	redZone     = 128 // A function may use so much beneath its stack pointer.
)

func signalMask(request, tid int, mask *uint64) {
	_, _, _ = unix.RawSyscall6(unix.SYS_PTRACE,
		uintptr(request), uintptr(tid), unsafe.Sizeof(*mask), uintptr(unsafe.Pointer(mask)), 0, 0)
}

// beginAskedErrand starts an errand if the thread has stopped on its way out of a call that has asked for a loan.
func (t *tracer) beginAskedErrand(tid int, status unix.WaitStatus) bool {
	t.mu.Lock()
	l := t.asked[uint32(tid)]
	delete(t.asked, uint32(tid))
	t.mu.Unlock()
	var r registers
	if l == nil || !r.transfer(unix.PTRACE_GETREGSET, tid) {
		l.close()
		return false
	}
	i, interrupted := r.interrupted(tid)
	restarts := r.result() == -int64(restartAlways) || r.result() == -int64(restart)
	// At the end of a call, arm64 has the result in the place of the first argument.
	same := i.nr == l.call.nr && [5]uint64(i.args[1:]) == [5]uint64(l.call.args[1:])
	switch {
	case isAtCall(status) && restarts && same:
	case status>>16 == unix.PTRACE_EVENT_STOP && i.try == l.call && (interrupted || restarts):
		r.endInterrupted(0)
	default: // A signal comes first. The call will ask again.
		l.close()
		return false
	}
	t.beginErrand(l, r, func() {
		t.keepLoan(l)
		r.repeatWith(l.call)
		r.transfer(unix.PTRACE_SETREGSET, tid)
	})
	return true
}

func (t *tracer) beginErrand(l *loan, original registers, then func()) {
	e := &errand{
		loan: l, lender: int(l.call.tid), original: original, then: then,
		making: map[int]*step{}, early: map[int]unix.WaitStatus{},
	}
	t.errands[e.lender] = e
	signalMask(unix.PTRACE_GETSIGMASK, e.lender, &e.mask)
	signalMask(unix.PTRACE_SETSIGMASK, e.lender, new(^uint64(0)))
	e.make(e.lender, unix.SYS_CLONE, unix.CLONE_VM|unix.CLONE_SIGHAND|unix.CLONE_THREAD)
}

// make resumes a thread, so that it makes a call.
func (e *errand) make(tid int, nr int32, args ...uint64) {
	s := &step{try: try{tid: uint32(tid), nr: nr}}
	copy(s.args[:], args)
	e.making[tid] = s
	r := e.original
	r.repeatWith(s.try)
	r.transfer(unix.PTRACE_SETREGSET, tid)
	_ = ptrace(unix.PTRACE_SYSCALL, tid, 0)
}

// runErrand deals with a stop, if it is part of an errand.
func (b *Broker) runErrand(tid int, status unix.WaitStatus) (handled bool) {
	t := b.tracer
	e := t.errands[tid]
	if e == nil {
		return t.beginAskedErrand(tid, status) || t.holdIfCourier(tid, status)
	}
	var r registers
	if !r.transfer(unix.PTRACE_GETREGSET, tid) {
		return true // It has been killed, which the next wait reports.
	}
	if r.stack() != e.original.stack() { // Another thread has run a program, and so taken this one's id.
		b.leaveErrand(tid)
		return false
	}
	s, event := e.making[tid], int(status>>16)
	switch i, _ := r.interrupted(tid); {
	case s == nil: // the courier's first stop
		e.sendNext()
	case event == unix.PTRACE_EVENT_CLONE:
		b.meetCourier(e)
		_ = ptrace(unix.PTRACE_SYSCALL, tid, 0)
	case event != 0: // Job control takes effect at the lender's last stop.
		_ = ptrace(unix.PTRACE_SYSCALL, tid, 0)
	case !isAtCall(status):
		_ = ptrace(unix.PTRACE_SYSCALL, tid, uintptr(status.StopSignal()))
	case !s.entered && i.try != s.try: // The program has changed the instruction.
		_ = unix.Kill(tid, unix.SIGKILL)
	case !s.entered:
		s.entered = true
		_ = ptrace(unix.PTRACE_SYSCALL, tid, 0)
	default:
		b.endStep(e, s, r.result())
	}
	return true
}

// holdIfCourier keeps a thread stopped if it may be a courier whose lender has yet to report it.
func (t *tracer) holdIfCourier(tid int, status unix.WaitStatus) bool {
	var r registers
	if len(t.errands) == 0 || status>>16 != unix.PTRACE_EVENT_STOP || !r.transfer(unix.PTRACE_GETREGSET, tid) {
		return false
	}
	for _, e := range t.errands {
		if e.courier == 0 && e.original.stack() == r.stack() {
			e.early[tid] = status
			return true
		}
	}
	return false
}

func (b *Broker) meetCourier(e *errand) {
	t := b.tracer
	id, err := unix.PtraceGetEventMsg(e.lender)
	if err != nil {
		return
	}
	e.courier = int(id)
	t.errands[e.courier] = e
	t.mu.Lock()
	t.carried[uint32(id)] = e.loan
	t.mu.Unlock()
	b.resumeEarly(e)
}

func (b *Broker) resumeEarly(e *errand) {
	early := e.early
	e.early = nil
	for tid, status := range early {
		b.resume(tid, status)
	}
}

func (e *errand) messageAddress() uint64 { return (e.original.stack() - redZone - messageSize) &^ 7 }

// sendNext has the courier send one more descriptor, or end. One at a time, the message fits on the smallest stack.
func (e *errand) sendNext() {
	at := e.messageAddress()
	if e.sent == len(e.fds) || e.err != nil {
		_, _ = unix.PtracePokeData(e.courier, uintptr(at), e.covered)
		e.make(e.courier, unix.SYS_EXIT)
		return
	}
	if e.covered == nil {
		e.covered = make([]byte, messageSize)
		_, _ = unix.PtracePeekData(e.courier, uintptr(at), e.covered) // If this fails, so does the sendmsg.
	}
	rights := unix.UnixRights(e.fds[e.sent])
	piece, control := at+unix.SizeofMsghdr, at+unix.SizeofMsghdr+unix.SizeofIovec
	words := [headerWords + 2]uint64{
		headerPieces: piece, headerPieceCount: 1, headerControl: control, headerControlSize: uint64(len(rights)),
		headerWords: at, 1, // Any one byte will do as the data.
	}
	message, _ := binary.Append(nil, binary.NativeEndian, words)
	_, _ = unix.PtracePokeData(e.courier, uintptr(at), append(message, rights...))
	spare := 0
	for slices.Contains(e.fds, spare) {
		spare++
	}
	e.make(e.courier, unix.SYS_SENDMSG, uint64(spare), at, unix.MSG_NOSIGNAL)
}

// endStep takes the result of a call.
func (b *Broker) endStep(e *errand, s *step, result int64) {
	switch {
	case result == -int64(restart) || result == -int64(restartAlways):
		e.make(int(s.tid), s.nr, s.args[:]...)
	case s.nr == unix.SYS_CLONE:
		if result < 0 {
			e.err = unix.ENOBUFS // The clone's own EAGAIN would tell the program to wait for the socket.
		}
		delete(e.making, e.lender)
		if b.tracer.errands[e.courier] != e {
			b.endErrand(e)
		}
	default:
		if e.sent++; result < 0 {
			e.err = unix.Errno(-result)
		}
		e.sendNext()
	}
}

// endErrand lets the lender go on. It stops once more, and is then treated as any other thread.
func (b *Broker) endErrand(e *errand) {
	delete(b.tracer.errands, e.lender)
	b.resumeEarly(e)
	var r registers
	if !r.transfer(unix.PTRACE_GETREGSET, e.lender) || r.stack() != e.original.stack() {
		e.close()
		return
	}
	e.then()
	signalMask(unix.PTRACE_SETSIGMASK, e.lender, &e.mask)
	_ = ptrace(unix.PTRACE_INTERRUPT, e.lender, 0)
	_ = ptrace(unix.PTRACE_CONT, e.lender, 0)
}

// leaveErrand is for a thread that has ended.
func (b *Broker) leaveErrand(tid int) {
	t := b.tracer
	t.setLoan(t.asked, uint32(tid), nil)
	t.setLoan(t.lent, uint32(tid), nil)
	e := t.errands[tid]
	if e == nil {
		return
	}
	delete(t.errands, tid)
	t.mu.Lock()
	if delete(t.carried, uint32(tid)); tid == e.lender {
		e.close()
	}
	t.mu.Unlock()
	if tid == e.lender {
		b.resumeEarly(e)
	} else if t.errands[e.lender] == e && e.making[e.lender] == nil {
		b.endErrand(e)
	}
}
