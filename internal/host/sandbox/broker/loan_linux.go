package broker

import (
	"errors"
	"maps"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ambit/internal/policy/effect"
)

// Where pidfd_getfd is refused, as in default Docker, the command lends the broker its descriptors. A call that needs
// some is restarted. Before it starts again, the tracer has the process send them through a pair of sockets: see
// errand. From then on the call is handled as on any other host.
//
// A process that is not traced cannot lend, so its call is refused. One that cannot start a thread gets ENOBUFS. A
// fenced UDP socket receives from another of the command's processes only once it has sent to that one. This code has
// not been run on arm64.

// errNotLent ends an attempt that needs a descriptor which the caller has yet to lend.
var errNotLent = errors.New("waiting for a descriptor")

const (
	// maxLent is a socket, and as many descriptors as one message can carry.
	maxLent = 1 + 253
	// loanLife bounds how long a loan keeps a socket open if a signal handler leaves the call for good.
	loanLife = time.Second

	cannotBorrow = "this host refuses pidfd_getfd, so a process that ambit cannot trace, " +
		"such as one under a debugger, cannot use the network"
)

// A loan is some descriptors on their way from a thread. The tracer's lock guards it.
type loan struct {
	call     try
	fds      []int
	from, to int   // the ends of the pair
	err      error // why they could not be sent
}

func newLoan(call try, fds []int) (*loan, error) {
	// This type of socket sends only to its peer, whatever address a message names.
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &loan{call: call, fds: fds, from: pair[0], to: pair[1]}, nil
}

func (l *loan) close() {
	if l != nil {
		closeFD(l.from)
		closeFD(l.to)
		l.from, l.to = -1, -1
	}
}

// collect ends the loan, and returns the copies that have arrived by the lender's numbers.
func (l *loan) collect() map[int]int {
	defer l.close()
	copies := map[int]int{}
	for _, fd := range l.fds {
		control := make([]byte, unix.CmsgSpace(4))
		_, size, _, _, err := unix.Recvmsg(l.to, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
		if err != nil {
			break
		}
		var arrived []int
		if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) > 0 {
			arrived, _ = unix.ParseUnixRights(&messages[0])
		}
		if len(arrived) != 1 { // The broker has no room for it, or the lender has changed the message.
			closeEach(slices.Values(arrived))
			l.err = unix.ENOBUFS
			break
		}
		copies[fd] = arrived[0]
	}
	return copies
}

// takeLent is take for a host that refuses pidfd_getfd.
func (c *call) takeLent(fd int) (int, error) {
	if err := c.collectLoan(); err != nil {
		return -1, err
	}
	name, err := c.procLink(c.descriptor(fd))
	if fd < 0 || errors.Is(err, unix.ENOENT) {
		return -1, unix.EBADF
	}
	if err != nil && !errors.Is(err, unix.ENAMETOOLONG) {
		return -1, err
	}
	if copied, lent := c.lent[fd]; lent {
		// The lender could have sent another socket than the one that the call names.
		if own, _ := c.readlink(unix.AT_FDCWD, ownFDPath(copied)); own == name || fd != c.int(0) {
			return c.keep(unix.FcntlInt(uintptr(copied), unix.F_DUPFD_CLOEXEC, 0))
		}
	}
	if !slices.Contains(c.unlent, fd) {
		c.unlent = append(c.unlent, fd)
	}
	return -1, errNotLent
}

// collectLoan takes what the caller has sent for this call.
func (c *call) collectLoan() error {
	t := c.tracer
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.lent[c.tid]
	if l == nil || l.call != c.try() {
		return nil
	}
	delete(t.lent, c.tid)
	c.returnLent()
	c.lent = l.collect()
	return l.err
}

func (c *call) returnLent() {
	if c.lent != nil {
		closeEach(maps.Values(c.lent))
		c.lent = nil
	}
}

// askForLoan restarts the call, and has the caller send the descriptors that it needs first.
func (c *call) askForLoan() reply {
	fds := slices.AppendSeq(c.unlent, maps.Keys(c.lent))
	c.unlent = nil
	slices.Sort(fds)
	if fds = slices.Compact(fds); len(fds) > maxLent {
		return failed(unix.EINVAL)
	}
	l, err := newLoan(c.try(), fds)
	if err != nil {
		return failed(err)
	}
	t := c.tracer
	t.setLoan(t.asked, c.tid, l)
	if !c.stopCaller() && c.listener.waiting(c.id) {
		t.setLoan(t.asked, c.tid, nil)
		return failed(c.need(effect.Access{Permission: effect.Network, Address: "a socket", Barred: cannotBorrow}, nil))
	}
	if len(c.granted) > 0 {
		c.savedGrants[c.try()] = c.granted
	}
	return failed(restartAlways)
}

// setLoan replaces a thread's loan in one of the tracer's tables. Nil only removes it.
func (t *tracer) setLoan(table map[uint32]*loan, tid uint32, l *loan) {
	t.mu.Lock()
	defer t.mu.Unlock()
	table[tid].close()
	if delete(table, tid); l != nil {
		table[tid] = l
	}
}

// keepLoan holds a loan that has been sent until its call starts again.
func (t *tracer) keepLoan(l *loan) {
	t.setLoan(t.lent, l.call.tid, l)
	time.AfterFunc(loanLife, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if l.close(); t.lent[l.call.tid] == l {
			delete(t.lent, l.call.tid)
		}
	})
}

// courierSend handles the sendmsg of a courier. It puts the loan's socket in the place that the call names. No other
// thread has the courier's table of descriptors, so the message can go nowhere else.
func (c *call) courierSend() (r reply, handled bool) {
	if c.Features.TakeSockets || c.nr != unix.SYS_SENDMSG {
		return r, false
	}
	t := c.tracer
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.carried[c.tid]
	if l == nil {
		return r, false
	}
	add := addFD{id: c.id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD, source: uint32(l.from), target: uint32(c.args[0])}
	r.proceed = true
	withSignalsBlocked(func() {
		if _, errno := c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add)); errno != 0 {
			r = failed(errno)
		}
	})
	return r, true
}
