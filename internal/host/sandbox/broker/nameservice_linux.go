package broker

import (
	"bufio"
	"io"
	"os"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ambit/internal/policy/effect"
)

// connectNameService handles a connect to a daemon that looks up users and groups. Such a daemon also looks up hosts,
// which carries a name off this host. So the caller gets a socket to the broker, which reads each request first.
func (c *call) connectNameService(to address) (r reply, handled bool) {
	if to.family() != unix.AF_UNIX {
		return r, false
	}
	name, abstract := to.unixName()
	if abstract {
		return r, false
	}
	t, err := c.walk(unix.AT_FDCWD, name, followLast)
	if err != nil || !t.is(unix.S_IFSOCK) {
		return r, false
	}
	read := nameServiceAt(t.path.Real)
	if read == nil {
		return r, false
	}
	a := effect.Access{Permission: effect.Network, Address: "unix:" + t.path.Real, Path: t.path}
	lookups := a
	lookups.Scratch = true // so that only a rule that names the socket stops them
	if err := c.need(lookups, nil); err != nil {
		return failed(err), true
	}
	daemon, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return failed(err), true
	}
	client := -1
	if err = unixAddress(ownFDPath(t.fd)).call(unix.SYS_CONNECT, daemon); err == nil {
		client, err = c.replaceSocket(c.int(0))
	}
	if err != nil {
		closeFD(daemon)
		return failed(err), true
	}
	gate := c.Gate // the relay outlives this call
	allowed := func() bool { return gate.Request(a) }
	answer := copyAnswers
	if isUserDB(t.path.Real) {
		answer = copyPublicRecords
	}
	go relay(os.NewFile(uintptr(client), "client"), os.NewFile(uintptr(daemon), name), read, answer, allowed)
	return reply{}, true
}

// replaceSocket makes the caller's descriptor one end of a new pair, and returns the other end.
func (c *call) replaceSocket(fd int) (int, error) {
	flags, err := number(c.procFile(c.entry("fdinfo/"+strconv.Itoa(fd))), "flags", 8)
	if err != nil {
		return -1, unix.EBADF
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer closeFD(pair[1])
	if err = unix.SetNonblock(pair[1], flags&unix.O_NONBLOCK != 0); err == nil {
		add := addFD{
			id: c.id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD,
			source: uint32(pair[1]), target: uint32(fd), newFlags: uint32(flags & unix.O_CLOEXEC),
		}
		withSignalsBlocked(func() {
			if _, errno := c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add)); errno != 0 {
				err = errno
			}
		})
	}
	if err != nil {
		closeFD(pair[0])
		return -1, err
	}
	return pair[0], nil
}

// relay passes on a client's requests, and hangs up at the first that may not pass.
func relay(client, daemon *os.File, read requestReader, answer func(io.Writer, io.Reader), allowed func() bool) {
	defer client.Close()
	defer daemon.Close()
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		answer(client, daemon)
		_ = client.Close()
	}()
	requests := bufio.NewReaderSize(client, maxRequest)
	for {
		request, err := read(requests)
		if err != nil {
			break
		}
		if request.purpose == clientFallback || request.purpose == otherPurpose && !allowed() {
			return
		}
		if _, err := daemon.Write(request.data); err != nil {
			break
		}
		if request.unframed {
			_, _ = io.Copy(daemon, requests)
			break
		}
	}
	// A client that has finished sending may still wait for its answer.
	const answerTimeout = 30 * time.Second
	if conn, err := daemon.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
	}
	_ = daemon.SetReadDeadline(time.Now().Add(answerTimeout))
	<-answered
}
