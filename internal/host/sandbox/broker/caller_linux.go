package broker

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// burst is how many calls in a row from one thread make a pidfd worth opening.
const burst = 3

// umaskLife is how long a caller's umask is remembered. The thread's id may go to another process after that.
const umaskLife = 10 * time.Millisecond

// A caller is a handle on the thread that has made the last few calls. It is quicker than going through /proc.
// Only the loop has one.
type caller struct {
	tid    uint32
	inARow int
	pidfd  int     // -1 if there is none
	rights *rights // nil unless they are known, and there is a pidfd

	umask      int
	umaskCalls uint64 // of the broker, when umask was read
	umaskRead  time.Time
}

// see counts a call from a thread. After a few in a row it opens a pidfd for that thread.
func (k *caller) see(tid uint32, f Features) {
	if tid != k.tid {
		k.forget()
		k.tid = tid
	}
	if k.inARow++; k.inARow != burst || !f.TakeSockets {
		return
	}
	fd, err := unix.PidfdOpen(int(tid), unix.PIDFD_THREAD)
	if errors.Is(err, unix.EINVAL) { // Before Linux 6.9, only a process's first thread has one.
		fd, err = unix.PidfdOpen(int(tid), 0)
	}
	if err == nil {
		k.pidfd = fd
	}
}

func (k *caller) forget() {
	closeFD(k.pidfd)
	*k = caller{pidfd: -1}
}

func (k *caller) forgetRights() {
	if k != nil {
		k.rights = nil
	}
}

// alive reports whether the thread's id is still its own.
func (k *caller) alive() bool {
	ended, err := unix.Poll([]unix.PollFd{{Fd: int32(k.pidfd), Events: unix.POLLIN}}, 0)
	return err == nil && ended == 0
}

// borrow returns a copy of one of the caller's descriptors, if there is a quick way to it.
func (c *call) borrow(fd int) (copied int, err error, quick bool) { //nolint:revive // The error is the call's own.
	if c.caller == nil || c.caller.pidfd < 0 || fd < 0 {
		return -1, nil, false
	}
	copied = -1
	err = c.inspect(func() error {
		n, _, errno := unix.RawSyscall(unix.SYS_PIDFD_GETFD, uintptr(c.caller.pidfd), uintptr(fd), 0)
		if errno != 0 {
			return errno
		}
		copied = int(n)
		return nil
	})
	return copied, err, err == nil || errors.Is(err, unix.EBADF)
}

// callersUmask returns the caller's umask. It reads /proc only once some process of the command has set a umask.
func (c *call) callersUmask() (int, error) {
	k := c.caller
	switch {
	case c.umaskCalls == 0:
		return c.umask, nil
	case k != nil && k.umaskCalls == c.umaskCalls && time.Since(k.umaskRead) < umaskLife:
		return k.umask, nil
	}
	mask, err := number(c.procFile(c.entry("status")), "Umask", 8)
	if err == nil && k != nil {
		k.umask, k.umaskCalls, k.umaskRead = int(mask), c.umaskCalls, time.Now()
	}
	return int(mask), err
}

func (c *call) noteUmask() reply {
	c.umaskCalls++
	return reply{proceed: true}
}

// limit returns one of the caller's resource limits, which has the given title in /proc.
func (c *call) limit(resource int, title string) uint64 {
	var limit unix.Rlimit
	if unix.Prlimit(int(c.tid), resource, nil, &limit) == nil {
		return limit.Cur
	}
	// That call is refused for another user's process.
	_, rest, _ := bytes.Cut(c.procFile(c.entry("limits")), []byte(title))
	soft, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte(" "))
	if n, err := strconv.ParseUint(string(soft), 10, 64); err == nil {
		return n
	}
	return unix.RLIM_INFINITY
}

// hasFreeDescriptor reports whether the caller could be given a file. The kernel checks that before it
// creates or empties one, and so must the broker.
func (c *call) hasFreeDescriptor() bool {
	// Numbers are given out from the lowest, so the highest is nearly always free.
	for fd := int(min(c.limit(unix.RLIMIT_NOFILE, "Max open files"), 1<<30)) - 1; fd >= 0; fd-- {
		copied, err, quick := c.borrow(fd)
		if closeFD(copied); !quick {
			_, err = c.descriptorMode(fd)
		}
		if err != nil {
			return true
		}
	}
	return false
}
