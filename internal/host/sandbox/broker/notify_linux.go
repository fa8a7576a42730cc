package broker

import (
	"iter"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification, response and addFD are the kernel's seccomp_notif, seccomp_notif_resp and seccomp_notif_addfd.
type notification struct {
	id   uint64
	tid  uint32
	_    uint32
	nr   int32
	_    uint32
	_    uint64
	args [6]uint64
}

type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

type addFD struct {
	id                              uint64
	flags, source, target, newFlags uint32
}

// A listener receives the calls that a filter stops.
type listener int

// install filters the calling thread.
func install(p program, flags uintptr) (int, error) {
	filter := unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		flags|unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

// supervise installs a filter that may stop calls.
func supervise(p program, killableWait bool) (listener, error) {
	flags := uintptr(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if killableWait {
		flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	fd, err := install(p, flags)
	return listener(fd), err
}

// ioctl uses a raw system call. None of these requests waits for long, and telling Go's scheduler would cost more than
// the call.
func (l listener) ioctl(request uintptr, argument unsafe.Pointer) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(argument))
	return int(n), errno
}

func (l listener) syncWake() unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS,
		unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return errno
}

// receive waits for a call. It returns false once stop is readable, or no filtered process is left.
func (l listener) receive(n *notification, stop int) bool {
	for {
		// On older kernels a bare receive would go on waiting after the last process has gone.
		fds := [2]unix.PollFd{{Fd: int32(l), Events: unix.POLLIN}, {Fd: int32(stop), Events: unix.POLLIN}}
		// Calls come in bursts, so the first short wait keeps the thread's place in Go's scheduler.
		brief := unix.NsecToTimespec(int64(10 * time.Millisecond))
		ready, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds)),
			2, uintptr(unsafe.Pointer(&brief)), 0, 0, 0)
		if errno != 0 || ready == 0 {
			if _, err := unix.Poll(fds[:], -1); err != nil {
				continue
			}
		}
		if fds[0].Revents&unix.POLLIN == 0 {
			return false
		}
		*n = notification{}
		if _, errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(n)); errno == 0 {
			return true
		}
	}
}

// waiting reports whether the call still waits, and so whether its thread id is still its own.
func (l listener) waiting(id uint64) bool {
	_, errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return errno == 0
}

// A reply is how a call ends.
type reply struct {
	value   int64
	err     error
	proceed bool // let the kernel make the call: only where its arguments cannot change, or a change does no harm
	// give hands over fd as the result, and closes the broker's copy.
	give, closeOnExec bool
	fd                int
	// later does work that may block, away from the broker's loop.
	later func() reply
}

func failed(err error) reply { return reply{err: err} }

// result is what the call returns: its value, or its error negated.
func (r reply) result() int64 {
	if r.err == nil {
		return r.value
	}
	errno, ok := r.err.(unix.Errno) //nolint:errorlint // these come straight from system calls
	if !ok {
		errno = unix.EACCES
	}
	return -int64(errno)
}

// A handOverResult is the state in which handOver leaves a call.
type handOverResult int

const (
	unanswered handOverResult = iota
	answered
	gone
)

// handOver gives the caller r's descriptor. If the call is left unanswered, r becomes the answer. The thread must have
// its signals blocked: an interrupted hand-over leaves the call with a wrong result.
func (l listener) handOver(id uint64, r *reply, atomic bool) handOverResult {
	add := addFD{id: id, source: uint32(r.fd)}
	if r.closeOnExec {
		add.newFlags = unix.O_CLOEXEC
	}
	if atomic {
		add.flags = unix.SECCOMP_ADDFD_FLAG_SEND
	}
	fd, errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
	switch {
	case errno == unix.ENOENT || errno == unix.ESRCH:
		return gone
	case errno == 0 && atomic:
		return answered
	}
	closeFD(r.fd)
	if *r = (reply{value: int64(fd)}); errno != 0 {
		*r = failed(errno)
	}
	return unanswered
}

// send answers a call, and reports whether it was still there. It hands over a descriptor as handOver does.
func (l listener) send(id uint64, r *reply, atomic bool) bool {
	if r.give {
		if state := l.handOver(id, r, atomic); state != unanswered {
			return state == answered
		}
	}
	answer := response{id: id, value: r.value}
	if r.err != nil {
		answer = response{id: id, errno: int32(r.result())}
	} else if r.proceed {
		answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_, errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer))
	return errno == 0
}

// withSignalsBlocked runs f on a thread that no signal interrupts.
func withSignalsBlocked(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, before unix.Sigset_t
	all.Val[0] = ^uint64(0)
	for _, fault := range []unix.Signal{unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE} {
		all.Val[0] &^= 1 << (fault - 1)
	}
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, &before)
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) }()
	f()
}

func closeFD(fd int) {
	if fd >= 0 {
		_, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0)
	}
}

func closeEach(fds iter.Seq[int]) {
	for fd := range fds {
		closeFD(fd)
	}
}
