package broker

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

func olderOpen(then program) program { return when(unix.BPF_JEQ, unix.SYS_OPEN, then) }

// addOlderCalls adds those that newer architectures have only in their "at" form.
func addOlderCalls(t map[int32]handler, f Features) {
	t[unix.SYS_OPEN] = handler{
		func(c *call) reply { return c.open(c.cwd(0), c.int(1), uint32(c.args[2])) },
		opens(1, f),
	}
	for nr, handle := range map[int32]func(*call) reply{
		unix.SYS_CREAT: func(c *call) reply {
			return c.open(c.cwd(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, uint32(c.args[1]))
		},
		unix.SYS_MKDIR:   func(c *call) reply { return c.mkdir(c.cwd(0), uint32(c.args[1])) },
		unix.SYS_MKNOD:   func(c *call) reply { return c.mknod(c.cwd(0), uint32(c.args[1])) },
		unix.SYS_SYMLINK: func(c *call) reply { return c.symlink(c.args[0], c.cwd(1)) },
		unix.SYS_UNLINK:  func(c *call) reply { return c.unlink(c.cwd(0), 0) },
		unix.SYS_RMDIR:   func(c *call) reply { return c.unlink(c.cwd(0), unix.AT_REMOVEDIR) },
		unix.SYS_LINK:    func(c *call) reply { return c.link(c.cwd(0), c.cwd(1), 0) },
		unix.SYS_RENAME:  func(c *call) reply { return c.rename(c.cwd(0), c.cwd(1), 0) },
		unix.SYS_CHMOD:   func(c *call) reply { return c.alter(c.named(c.cwd(0), 0), c.chmod(1)) },
		unix.SYS_CHOWN:   func(c *call) reply { return c.alter(c.named(c.cwd(0), 0), c.chown(1)) },
		unix.SYS_LCHOWN: func(c *call) reply {
			return c.alter(c.named(c.cwd(0), unix.AT_SYMLINK_NOFOLLOW), c.chown(1))
		},
		unix.SYS_UTIME:     func(c *call) reply { return c.alter(c.named(c.cwd(0), 0), c.utimes(1, seconds)) },
		unix.SYS_UTIMES:    func(c *call) reply { return c.alter(c.named(c.cwd(0), 0), c.utimes(1, microseconds)) },
		unix.SYS_FUTIMESAT: func(c *call) reply { return c.alter(c.namedOrHeld(0), c.utimes(2, microseconds)) },
	} {
		t[nr] = handler{handle: handle}
	}
}

// olderHarmlessCalls are the harmless calls that only this architecture has.
func olderHarmlessCalls() []uint32 {
	return []uint32{
		// Most are older forms of harmless calls.
		unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_ACCESS, unix.SYS_READLINK, unix.SYS_GETDENTS, unix.SYS_USTAT,
		unix.SYS_SYSFS, unix.SYS_POLL, unix.SYS_SELECT, unix.SYS_PIPE, unix.SYS_DUP2, unix.SYS_PAUSE, unix.SYS_ALARM,
		unix.SYS_TIME, unix.SYS_FORK, unix.SYS_VFORK, unix.SYS_GETPGRP, unix.SYS_EPOLL_CREATE, unix.SYS_EPOLL_WAIT,
		unix.SYS_INOTIFY_INIT, unix.SYS_SIGNALFD, unix.SYS_EVENTFD,
		// These set up or probe the caller's own thread.
		unix.SYS_ARCH_PRCTL, unix.SYS_MODIFY_LDT, unix.SYS_SET_THREAD_AREA, unix.SYS_GET_THREAD_AREA, unix.SYS_UPROBE,
		unix.SYS_URETPROBE,
	}
}

// olderAbsentCalls are the absent calls that only this architecture has.
func olderAbsentCalls() []uint32 {
	return []uint32{
		// These reach hardware or a file past the broker.
		unix.SYS_IOPL, unix.SYS_IOPERM, unix.SYS_USELIB,
		// Linux has dropped these, or never had them.
		unix.SYS__SYSCTL, unix.SYS_CREATE_MODULE, unix.SYS_GET_KERNEL_SYMS, unix.SYS_QUERY_MODULE, unix.SYS_GETPMSG,
		unix.SYS_PUTPMSG, unix.SYS_AFS_SYSCALL, unix.SYS_TUXCALL, unix.SYS_SECURITY, unix.SYS_VSERVER,
		unix.SYS_EPOLL_CTL_OLD, unix.SYS_EPOLL_WAIT_OLD,
	}
}
