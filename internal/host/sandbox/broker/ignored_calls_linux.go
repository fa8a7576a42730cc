package broker

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A timeLimit says how long a call may wait, and what it then returns.
type timeLimit struct {
	set     bool
	length  time.Duration
	failure unix.Errno // or 0, for a call that returns a count of 0
}

// A taker returns a copy of one of a thread's descriptors.
type taker func(fd int) (int, error)

// limitOf returns the time limit of a call that the kernel does not restart. It reports false for any other call.
func limitOf(call try, take taker) (limit timeLimit, known bool) {
	tid, args := int(call.tid), call.args
	switch call.nr {
	case sysEpollWait, unix.SYS_EPOLL_PWAIT:
		milliseconds := int32(args[3])
		return timeLimit{set: milliseconds >= 0, length: time.Duration(milliseconds) * time.Millisecond}, true
	case unix.SYS_EPOLL_PWAIT2:
		return limitAt(tid, args[3], 0), true
	case unix.SYS_IO_GETEVENTS:
		return limitAt(tid, args[4], 0), true
	case unix.SYS_RT_SIGTIMEDWAIT:
		return limitAt(tid, args[2], unix.EAGAIN), true
	case unix.SYS_SEMTIMEDOP:
		return limitAt(tid, args[3], unix.EAGAIN), true
	case unix.SYS_SEMOP:
		return timeLimit{}, true
	case unix.SYS_READ, unix.SYS_READV, unix.SYS_PREADV2, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG,
		unix.SYS_ACCEPT, unix.SYS_ACCEPT4:
		limit = socketLimit(take, args[0], unix.SO_RCVTIMEO)
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITEV2, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG,
		unix.SYS_SENDFILE:
		limit = socketLimit(take, args[0], unix.SO_SNDTIMEO)
	case unix.SYS_SPLICE:
		if limit = socketLimit(take, args[0], unix.SO_RCVTIMEO); !limit.set {
			limit = socketLimit(take, args[2], unix.SO_SNDTIMEO)
		}
	}
	return limit, limit.set
}

// limitAt reads a timespec. A null address means no limit.
func limitAt(tid int, address uint64, failure unix.Errno) timeLimit {
	const mostSeconds = 1 << 32 // so that the sum fits a Duration
	if address == 0 {
		return timeLimit{}
	}
	seconds, nanoseconds := min(peek(tid, address), mostSeconds), peek(tid, address+8)
	return timeLimit{true, time.Duration(seconds)*time.Second + time.Duration(nanoseconds), failure}
}

func socketLimit(take taker, fd uint64, name int) timeLimit {
	socket, err := take(int(int32(fd)))
	if err != nil {
		return timeLimit{}
	}
	defer closeFD(socket)
	length, err := unix.GetsockoptTimeval(socket, unix.SOL_SOCKET, name)
	if err != nil {
		return timeLimit{}
	}
	return timeLimit{length.Nano() > 0, time.Duration(length.Nano()), unix.EAGAIN}
}

// restOfTransfer returns a call that goes on where a transfer has ended, if that left something undone.
func restOfTransfer(call try, done uint64) (next try, unfinished bool) {
	tid, args := int(call.tid), call.args
	next = call
	buffer, size := &next.args[1], &next.args[2]
	skip := func() { *buffer, *size = *buffer+done, *size-min(done, *size) }
	header := func(word uint64) uint64 { return peek(tid, args[1]+8*word) }
	nextPiece := func(nr int32) {
		next.nr, next.args = nr, [6]uint64{0: args[0], 3: args[2]}
		*buffer, *size = pieceAfter(tid, header(headerPieces), header(headerPieceCount), done)
	}
	switch call.nr {
	case unix.SYS_WRITE, unix.SYS_SENDTO:
		skip()
	case unix.SYS_RECVFROM:
		skip()
		return next, *size > 0 && args[3] == unix.MSG_WAITALL && isStream(tid, args[0])
	case unix.SYS_READ:
		skip()
		return next, *size > 0 && isEndless(tid, args[0])
	case unix.SYS_GETRANDOM:
		buffer, size = &next.args[0], &next.args[1]
		skip()
	case unix.SYS_WRITEV:
		next.nr = unix.SYS_WRITE
		*buffer, *size = pieceAfter(tid, args[1], args[2], done)
	case unix.SYS_SENDMSG:
		nextPiece(unix.SYS_SENDTO)
	case unix.SYS_RECVMSG:
		// A recvfrom would drop control messages, so the caller must have no room for any.
		if args[2] != unix.MSG_WAITALL || header(headerControl) != 0 || !isStream(tid, args[0]) {
			return next, false
		}
		nextPiece(unix.SYS_RECVFROM)
	default:
		return next, false
	}
	return next, *size > 0
}

// protocolName returns the kernel's name for the protocol of a thread's socket, or "" for any other descriptor.
func protocolName(tid, fd int) string {
	path := fmt.Sprintf("/proc/%d/fd/%d", tid, fd)
	// A file may be on a mount that does not answer, so the link is read first.
	if link, _ := os.Readlink(path); !strings.HasPrefix(link, "socket:") {
		return ""
	}
	name := make([]byte, 32)
	_, _ = unix.Getxattr(path, "system.sockprotoname", name)
	return unix.ByteSliceToString(name)
}

// namesStream misses unix sockets before Linux 5.15, where those of every type have one name.
func namesStream(protocol string) bool {
	return protocol == "TCP" || protocol == "TCPv6" || protocol == "UNIX-STREAM"
}

// isStream reports whether fd is a stream socket. On other sockets, a short count is just the size of a message.
func isStream(tid int, fd uint64) bool {
	if namesStream(protocolName(tid, int(int32(fd)))) { // which needs no pidfd_getfd
		return true
	}
	socket, err := takeFromThread(tid, int(int32(fd)))
	if err != nil {
		return false
	}
	defer closeFD(socket)
	return option(socket, unix.SOL_SOCKET, unix.SO_TYPE) == unix.SOCK_STREAM
}

// isEndless reports whether fd is /dev/zero, /dev/random or /dev/urandom. Only a signal keeps these from filling a
// buffer, and dd relies on that.
func isEndless(tid int, fd uint64) bool {
	// A cached answer will do, and a mount that does not answer must not hold up the tracer.
	var info unix.Statx_t
	path := fmt.Sprintf("/proc/%d/fd/%d", tid, int32(fd))
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &info) != nil {
		return false
	}
	const memory, zero, random, urandom = 1, 5, 8, 9
	minor := info.Rdev_minor
	return info.Mode&unix.S_IFMT == unix.S_IFCHR && info.Rdev_major == memory &&
		(minor == zero || minor == random || minor == urandom)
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
