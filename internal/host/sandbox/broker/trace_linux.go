package broker

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A tracer follows every thread of a command with ptrace, and stops it only for signals and new children.
// It keeps signals from failing the calls that the filter stops, and has the kernel kill the command if the
// supervisor dies. No rule rests on it, so a debugger may take a thread over. Such a thread only cannot make a loan.
//
// Tracing adds about 0.1 ms to each new process. A thread that strace, gdb or LeakSanitizer has taken over, and its new
// children, can get a false EINTR. Before Linux 5.19 it can also lose the result of a call, and see EEXIST.
type tracer struct {
	begun    chan struct{} // closed once the first process is traced, or cannot be
	thread   atomic.Int64  // the only one from which the kernel takes requests
	requests chan stopRequest

	// Only that thread uses these.
	leaving    map[int][]chan struct{}
	delivering map[int]interruption
	remainders remainders
	handled    handledCalls
	errands    map[int]*errand // by lender and by courier
	borrows    bool            // pidfd_getfd is refused

	mu          sync.Mutex
	waiting     map[uint32]wait // by thread
	undelivered map[try]undelivered
	due         map[uint32]try // by thread, the call to answer at its next stop
	// A loan is first asked of a thread, then carried by a courier, and then kept for the thread's call.
	asked, carried, lent map[uint32]*loan
}

// A stopRequest asks the tracer to stop a thread for a moment.
type stopRequest struct {
	tid      int
	traced   chan bool
	released chan struct{} // if set, the tracer lets go of the thread, and then closes this
}

// wakeSignal ends the tracer's wait. Go ignores it.
const wakeSignal = unix.Signal(63)

func newTracer(f Features) *tracer {
	return &tracer{
		begun: make(chan struct{}), requests: make(chan stopRequest, 64),
		remainders: remainders{}, handled: handledCalls{},
		leaving: map[int][]chan struct{}{}, delivering: map[int]interruption{}, waiting: map[uint32]wait{},
		undelivered: map[try]undelivered{}, due: map[uint32]try{},
		errands: map[int]*errand{}, borrows: !f.TakeSockets,
		asked: map[uint32]*loan{}, carried: map[uint32]*loan{}, lent: map[uint32]*loan{},
	}
}

func ptrace(request, tid int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// Follow traces the command, whose calls wait until it has. The caller stays on its thread, and calls Wait from it.
func (b *Broker) Follow(pid int) {
	defer close(b.tracer.begun)
	const options = unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE |
		unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESYSGOOD
	// A security module may refuse, or a debugger may be following ambit's children. The command runs even so.
	if b.Features.Trace && ptrace(unix.PTRACE_SEIZE, pid, options) == nil {
		tuneSignals()
		b.tracer.thread.Store(int64(unix.Gettid()))
	}
}

// tuneSignals lets wakeSignal interrupt a wait, and spares the supervisor a SIGCHLD at each stop.
func tuneSignals() {
	const restarts, maskSize = 0x10000000, 8
	type action struct{ handler, flags, restorer, mask uint64 }
	swap := func(sig unix.Signal, to, from *action) {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION,
			uintptr(sig), uintptr(unsafe.Pointer(to)), uintptr(unsafe.Pointer(from)), maskSize, 0, 0)
	}
	var wake action
	swap(wakeSignal, nil, &wake)
	wake.flags &^= restarts
	swap(wakeSignal, &wake, nil)
	swap(unix.SIGCHLD, &action{}, nil)
}

// Wait is wait4 for any child or traced thread. It returns only for one that has ended.
func (b *Broker) Wait(status *unix.WaitStatus, flags int) (int, error) {
	t := b.tracer
	for {
		for len(t.requests) > 0 {
			t.serve(<-t.requests)
		}
		tid, err := unix.Wait4(-1, status, flags|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil || tid == 0:
			return tid, err
		case status.Stopped():
			b.resume(tid, *status)
		default:
			b.leaveErrand(tid)
			t.forget(tid)
			return tid, nil
		}
	}
}

func isAtCall(status unix.WaitStatus) bool {
	return status>>8&0xff == unix.WaitStatus(unix.SIGTRAP|0x80)
}

// resume lets a stopped thread go on as if it were not traced.
func (b *Broker) resume(tid int, status unix.WaitStatus) {
	t := b.tracer
	if t.borrows && t.delivering[tid].tid == 0 && b.runErrand(tid, status) {
		return
	}
	i, delivered := t.delivering[tid]
	if delivered {
		delete(t.delivering, tid)
		b.undoInterruption(i)
	}
	event, sig := int(status>>16), unix.Signal(status>>8&0xff)
	atCall := isAtCall(status)
	answered := t.answer(tid, atCall)
	b.advance(tid, atCall)
	signalled := event == 0 && !atCall
	var deliver uintptr
	if signalled {
		deliver = uintptr(sig)
	}
	stopped := event == unix.PTRACE_EVENT_STOP && sig != unix.SIGTRAP // by job control
	if stopped {                                                      // which cuts a call short without a tracer too
		t.remainders.settle(tid)
	} else if event == unix.PTRACE_EVENT_STOP && !delivered && !answered {
		t.hide(tid, 0)
	}
	// A request fails only if the thread has been killed, which the next wait reports.
	switch {
	case signalled && b.watchDelivery(tid, sig):
		_ = ptrace(unix.PTRACE_CONT, tid, deliver)
	case t.errands[tid] != nil: // It has been resumed, to lend the socket whose time limit hide needs.
	case t.leaving[tid] != nil && t.remainders.inCall(tid): // it can be let go only at the end of that call
		_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0)
		_ = ptrace(unix.PTRACE_SYSCALL, tid, deliver)
	case t.leaving[tid] != nil:
		t.remainders.settle(tid)
		_ = ptrace(unix.PTRACE_DETACH, tid, deliver)
		t.forget(tid)
	case stopped:
		_ = ptrace(unix.PTRACE_LISTEN, tid, 0)
	case t.remainders[tid] != nil:
		_ = ptrace(unix.PTRACE_SYSCALL, tid, deliver)
	default:
		_ = ptrace(unix.PTRACE_CONT, tid, deliver)
	}
}

func (t *tracer) forget(tid int) {
	for _, released := range t.leaving[tid] {
		close(released)
	}
	delete(t.leaving, tid)
	delete(t.delivering, tid)
	delete(t.handled, tid)
	t.remainders.drop(tid)
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.waiting, uint32(tid))
	delete(t.due, uint32(tid))
	t.dropUndelivered(func(call try, _ undelivered) bool { return int(call.tid) == tid })
}

func (t *tracer) serve(r stopRequest) {
	traced := ptrace(unix.PTRACE_INTERRUPT, r.tid, 0) == nil
	if traced && r.released != nil {
		t.leaving[r.tid] = append(t.leaving[r.tid], r.released)
	}
	r.traced <- traced
}

// stopThread makes a stopRequest, and reports whether the thread is traced.
func (b *Broker) stopThread(tid int, released chan struct{}) bool {
	return b.requestStop(tid, released, func() bool { return true })
}

// stopCaller is stopThread for the loop, which must not wait for a tracer that has seen its last thread end.
func (c *call) stopCaller() bool {
	return c.requestStop(int(c.tid), nil, func() bool { return c.listener.waiting(c.id) })
}

func (b *Broker) requestStop(tid int, released chan struct{}, stillWanted func() bool) bool {
	thread := int(b.tracer.thread.Load())
	if thread == 0 {
		return false
	}
	r := stopRequest{tid, make(chan bool, 1), released}
	for queue := b.tracer.requests; ; {
		select {
		case queue <- r:
			queue = nil
		case traced := <-r.traced:
			return traced
		case <-b.stopped:
			return false
		case <-time.After(time.Millisecond): // the signal came just before the wait
			if !stillWanted() {
				return false
			}
		}
		_ = unix.Tgkill(b.self, thread, wakeSignal)
	}
}

// attaching returns the ptrace requests with which a debugger attaches to a thread.
func attaching() []uint32 {
	return []uint32{unix.PTRACE_TRACEME, unix.PTRACE_ATTACH, unix.PTRACE_SEIZE}
}

// attach detaches the tracer so that a debugger can attach, since a thread can have only one tracer. Landlock decides
// whether the debugger may do so.
func (c *call) attach() reply {
	tid := c.int(1)
	if c.int(0) == unix.PTRACE_TRACEME {
		tid = int(c.tid)
	}
	return reply{later: func() reply {
		released := make(chan struct{})
		traced := c.stopThread(tid, released)
		if traced && tid == int(c.tid) {
			return failed(restartAlways) // it can stop only on its way out of this call
		}
		for traced && c.listener.waiting(c.id) {
			select {
			case <-released:
				traced = false
			case <-time.After(signalCheck):
			}
		}
		return reply{proceed: true}
	}}
}
