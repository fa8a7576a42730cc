package broker

import (
	"encoding/binary"
	"errors"
	"os"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel lets any signal interrupt a stopped call until the broker has received it, and before Linux 5.19
// until it is answered. Unless the handler has SA_RESTART, the call then fails with EINTR, which programs do not
// expect of an open or a mkdir. So the tracer stops the thread again at the start of the handler, and changes
// the registers that were saved for its return: the call is made again, as if the signal had come just before it.
// Changing the result before the delivery would be simpler, but arm64 does not let a tracer do that.

// restartAlways is the kernel's ERESTARTNOINTR.
const restartAlways = unix.Errno(513)

// An interruption is a call that a signal has cut short.
type interruption struct {
	try
	address uint64 // of the instruction that makes the call
	first   uint64 // what the result's register held before the call
	stack   uint64
}

func (r *registers) transfer(request, tid int) bool {
	const general = 1 // NT_PRSTATUS
	return transferSet(request, tid, general, unsafe.Pointer(r), unsafe.Sizeof(*r))
}

// transferSet reads or writes one of a thread's sets of registers.
func transferSet(request, tid int, kind uintptr, data unsafe.Pointer, size uintptr) bool {
	set := unix.Iovec{Base: (*byte)(data), Len: uint64(size)}
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE,
		uintptr(request), uintptr(tid), kind, uintptr(unsafe.Pointer(&set)), 0, 0)
	return errno == 0
}

func peek(tid int, address uint64) uint64 {
	var word [8]byte
	_, _ = unix.PtracePeekData(tid, uintptr(address), word[:]) // zero matches nothing that is looked for
	return binary.NativeEndian.Uint64(word[:])
}

func poke(tid int, address, word uint64) {
	_, _ = unix.PtracePokeData(tid, uintptr(address), binary.NativeEndian.AppendUint64(nil, word))
}

func negated(errno unix.Errno) uint64 { return -uint64(errno) }

// watchDelivery reports whether the signal has interrupted a call that the filter stops.
// If so, the thread stops again once the signal is delivered.
func (b *Broker) watchDelivery(tid int, sig unix.Signal) bool {
	var r registers
	if !r.transfer(unix.PTRACE_GETREGSET, tid) {
		return false
	}
	i, ok := r.interrupted(tid)
	if !ok {
		b.tracer.hide(tid, sig)
		return false
	}
	if !stops(b.filter, i.nr, i.args) {
		return false
	}
	b.tracer.delivering[tid] = i
	return ptrace(unix.PTRACE_INTERRUPT, tid, 0) == nil
}

// undoInterruption restarts the call after the signal handler, if it would fail with EINTR only because of the
// sandbox.
func (b *Broker) undoInterruption(i interruption) {
	tid := int(i.tid)
	var r registers
	if !r.transfer(unix.PTRACE_GETREGSET, tid) || r.stack() == i.stack { // no handler runs, so the kernel restarts it
		return
	}
	result, next := r.stack()+savedResult, r.stack()+savedAddress
	fails := peek(tid, result) == negated(unix.EINTR) && peek(tid, next) == i.address+callSize
	if waited := b.tracer.endWait(i.try); fails && (!waited || b.canSend(i.try)) {
		poke(tid, result, i.first)
		poke(tid, next, i.address)
	}
}

// A wait is a call that might also block without the sandbox, so it is right for a signal to fail it with EINTR.
type wait struct {
	try
	from time.Time // before this, it may only be slow
}

// noteReply tracks whether the call is a wait. Call it before a reply is sent, and before its later part begins.
func (c *call) noteReply(r reply) {
	const slow = 10 * time.Millisecond
	t := c.tracer
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case r.later != nil:
		// With a killable wait, the caller hears of a signal only through the reply.
		if !c.Features.KillableWait && c.nr != unix.SYS_PTRACE && t.waiting[c.tid].try != c.try() {
			t.waiting[c.tid] = wait{c.try(), time.Now().Add(slow)}
		}
	case r.proceed && r.err == nil && (isSend(c.nr) || c.nr == unix.SYS_CONNECT),
		errors.Is(r.err, restart) && c.Features.KillableWait:
		t.waiting[c.tid] = wait{try: c.try()}
	case !errors.Is(r.err, restart) && !errors.Is(r.err, unix.ESRCH): // which say that the caller has moved on
		delete(t.waiting, c.tid)
	}
}

// endWait reports whether the call was waiting.
func (t *tracer) endWait(call try) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := t.waiting[call.tid]
	if last.try != call || time.Now().Before(last.from) {
		return false
	}
	delete(t.waiting, call.tid)
	return true
}

func isSend(nr int32) bool {
	return nr == unix.SYS_SENDMSG || nr == unix.SYS_SENDMMSG || nr == unix.SYS_SENDTO
}

// takeFromThread returns a copy of one of a thread's descriptors.
func takeFromThread(tid, fd int) (int, error) {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(tid) + "/status")
	process, err := unix.PidfdOpen(signalsIn(status).process, 0)
	if err != nil {
		return -1, err
	}
	defer closeFD(process)
	return unix.PidfdGetfd(process, fd, 0)
}

// canSend reports whether a send would complete without waiting. The broker does not see the end of a send that the
// kernel makes, so this is the only way to tell a stuck send from a new one with the same arguments.
func (b *Broker) canSend(send try) bool {
	if !isSend(send.nr) || !b.Features.TakeSockets {
		return false
	}
	socket, err := takeFromThread(int(send.tid), int(int32(send.args[0])))
	if err != nil {
		return false
	}
	defer closeFD(socket)
	flags := send.args[3]
	if send.nr == unix.SYS_SENDMSG {
		flags = send.args[2]
	}
	mode, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	if mode&unix.O_NONBLOCK != 0 || flags&unix.MSG_DONTWAIT != 0 {
		return true
	}
	// poll reports an unconnected unix socket as writable even if the peer that a datagram names is full.
	if _, err := unix.Getpeername(socket); err != nil {
		return false
	}
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLOUT}}, 0)
	return ready > 0
}
