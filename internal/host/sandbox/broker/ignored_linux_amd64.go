package broker

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A signal that is ignored still wakes a traced thread. The kernel restarts most calls by itself, and this file
// deals with the rest: waits that fail with EINTR, and transfers that end early with a count.

// noCall stands for the number of the call that a thread is in, when it is in none.
const noCall = ^uint64(0)

// A remainder is the rest of a transfer, which the thread is making in a call of the tracer's choice.
type remainder struct {
	original registers // at the end of the thread's own call, with the count so far
	size     uint64
	entered  bool
}

// remainders are kept by thread.
type remainders map[int]*remainder

// hide undoes the effect of a signal on the thread's call, if the thread ignores that signal.
func (all remainders) hide(tid int, r registers, sig unix.Signal) {
	const restartUnlessHandled = unix.Errno(514) // ERESTARTNOHAND
	rest, short := r.rest(tid)
	if !short && !r.failedEndlessWait() {
		return
	}
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(tid) + "/status")
	switch {
	case signalsIn(status).ignored&signalBits(sig) == 0:
	case short:
		all.begin(tid, r, rest)
	default:
		r.Rax = negated(restartUnlessHandled)
		r.transfer(unix.PTRACE_SETREGSET, tid)
	}
}

// failedEndlessWait reports whether a wait with no time limit failed with EINTR. A wait with a limit is not restarted,
// because repeated restarts could delay its end for ever.
func (r *registers) failedEndlessWait() bool {
	if r.Rax != negated(unix.EINTR) {
		return false
	}
	switch r.Orig_rax {
	case unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT:
		return int32(r.R10) < 0
	case unix.SYS_EPOLL_PWAIT2, unix.SYS_SEMTIMEDOP:
		return r.R10 == 0
	case unix.SYS_RT_SIGTIMEDWAIT:
		return r.Rdx == 0
	case unix.SYS_IO_GETEVENTS:
		return r.R8 == 0
	}
	return r.Orig_rax == unix.SYS_SEMOP
}

// rest returns the registers for a call that goes on where a transfer has ended, if that left something undone.
func (r *registers) rest(tid int) (next registers, short bool) {
	if int64(r.Rax) <= 0 {
		return next, false
	}
	next = *r
	next.Rip, next.Rax, next.Orig_rax = r.Rip-callSize, r.Orig_rax, noCall
	switch r.Orig_rax {
	case unix.SYS_RECVFROM:
		if r.R10 != unix.MSG_WAITALL || !isStream(tid, r.Rdi) {
			return next, false
		}
		fallthrough
	case unix.SYS_WRITE, unix.SYS_SENDTO:
		next.Rsi, next.Rdx = r.Rsi+r.Rax, r.Rdx-min(r.Rax, r.Rdx)
	case unix.SYS_WRITEV:
		next.Rax = unix.SYS_WRITE
		next.Rsi, next.Rdx = pieceAfter(tid, r.Rsi, r.Rdx, r.Rax)
	case unix.SYS_SENDMSG:
		next.Rax, next.R10, next.R8, next.R9 = unix.SYS_SENDTO, r.Rdx, 0, 0
		pieces, count := peek(tid, r.Rsi+8*headerPieces), peek(tid, r.Rsi+8*headerPieceCount)
		next.Rsi, next.Rdx = pieceAfter(tid, pieces, count, r.Rax)
	default:
		return next, false
	}
	return next, next.Rdx > 0
}

// isStream reports whether fd is a stream socket. On other sockets, a short count is just the size of a message.
func isStream(tid int, fd uint64) bool {
	socket, err := takeFromThread(tid, int(int32(fd)))
	if err != nil {
		return false
	}
	defer closeFD(socket)
	kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	return kind == unix.SOCK_STREAM
}

// pieceAfter returns the first bytes of an array of iovecs that come after those that are done.
func pieceAfter(tid int, pieces, count, done uint64) (address, size uint64) {
	for i := range min(count, maxPieces) {
		size := peek(tid, pieces+unix.SizeofIovec*i+8)
		if done < size {
			return peek(tid, pieces+unix.SizeofIovec*i) + done, size - done
		}
		done -= size
	}
	return 0, 0
}

func (all remainders) begin(tid int, original, rest registers) {
	if rest.transfer(unix.PTRACE_SETREGSET, tid) {
		all[tid] = &remainder{original: original, size: rest.Rdx}
	}
}

// advance must be called first at each stop. Unless the remainder goes on, it restores the thread's own registers.
func (all remainders) advance(tid int, atCall bool) {
	m := all[tid]
	if m == nil {
		return
	}
	if atCall && !m.entered {
		m.entered = true
		return
	}
	delete(all, tid)
	var now registers
	if atCall && now.transfer(unix.PTRACE_GETREGSET, tid) && int64(now.Rax) > 0 {
		m.original.Rax += now.Rax
		if rest, short := m.original.rest(tid); short && now.Rax == m.size {
			all.begin(tid, m.original, rest)
			return
		}
	} else if atCall && now.Rax != negated(restart) {
		m.original.Orig_rax = noCall // or the SIGPIPE that came with the failure would begin it again
	}
	m.original.transfer(unix.PTRACE_SETREGSET, tid)
}
