package broker

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/landlock"
)

// Probe tries each feature, since a kernel's version says little about its build or its container.
func Probe() Features {
	f := Features{Landlock: landlock.ABI()}
	if err := errors.Join(landlock.OnSpareThread(f.tryListener), tryReading()); err != nil {
		f.Why = strings.ReplaceAll(err.Error(), "\n", "; ")
		return f
	}
	f.Supervise = true
	f.Trace = errors.Is(ptrace(unix.PTRACE_INTERRUPT, 0, 0), unix.ESRCH) // or a seccomp profile refuses the call
	if self, err := unix.PidfdOpen(os.Getpid(), 0); err == nil {
		if fd, err := unix.PidfdGetfd(self, self, 0); err == nil {
			f.TakeSockets = true
			closeFD(fd)
		}
		closeFD(self)
	}
	return f
}

func (f *Features) tryListener() error {
	allowAll := []unix.SockFilter{ret(unix.SECCOMP_RET_ALLOW)}
	l, err := supervise(allowAll, true)
	if f.KillableWait = err == nil; errors.Is(err, unix.EINVAL) {
		l, err = supervise(allowAll, false)
	}
	if errors.Is(err, unix.EBUSY) {
		return errors.New("another sandbox already supervises this process")
	}
	if err != nil {
		return fmt.Errorf("seccomp notification is unavailable: %w", err)
	}
	defer closeFD(int(l))
	f.SyncWake = l.syncWake() == 0
	// With no call waiting, a kernel that knows the request answers ENOENT.
	knows := func(flags uint32) bool {
		_, errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&addFD{flags: flags, source: uint32(l)}))
		return errno == unix.ENOENT
	}
	if f.AtomicInject = knows(unix.SECCOMP_ADDFD_FLAG_SEND); !knows(0) {
		return errors.New("the kernel cannot hand a command a descriptor (Linux 5.9 can)")
	}
	return nil
}

func tryReading() error {
	scope, err := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if err == nil && len(scope) > 0 && scope[0] >= '2' {
		return errors.New("kernel.yama.ptrace_scope is above 1, so a command's arguments cannot be read")
	}
	if self, err := os.Readlink("/proc/self"); err != nil || self != fmt.Sprint(os.Getpid()) {
		return errors.New("/proc is not mounted for this process")
	}
	source, got := new([1]byte), make([]byte, 1)
	self := call{notification: notification{tid: uint32(os.Getpid())}}
	if err := self.read(uint64(uintptr(unsafe.Pointer(source))), got); err != nil {
		return errors.New("process_vm_readv is refused")
	}
	return nil
}
