package broker

import (
	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/landlock"
)

// A handler deals with one system call. With no filter of its own, every use of the call is stopped.
type handler struct {
	handle func(*call) reply
	filter program
}

// A place is a call's name for a file: a folder's descriptor, and the address of a path.
type place struct {
	dir  int
	path uint64
}

func (c *call) at(dir, path int) place { return place{c.int(dir), c.args[path]} }
func (c *call) cwd(path int) place     { return place{unix.AT_FDCWD, c.args[path]} }
func (c *call) int(arg int) int        { return int(int32(c.args[arg])) }

// opens returns the filter for an open call. It allows O_PATH, which reads nothing; each use of such a descriptor is
// judged. It also allows opening a folder, if no rule restricts listing.
func opens(flags int, f Features) program {
	otherwise := stop()
	if f.FreeListing {
		const changes = unix.O_ACCMODE | unix.O_CREAT | unix.O_TRUNC | tmpFile
		otherwise = ifBits(flags, changes, stop(), ifBits(flags, unix.O_DIRECTORY, allow(), stop()))
	}
	return ifBits(flags, unix.O_PATH, allow(), otherwise)
}

func table(f Features, privileged bool) map[int32]handler {
	const follow, noFollow = 0, unix.AT_SYMLINK_NOFOLLOW
	noFastOpen := func(flags int, then program) program {
		return ifBits(flags, unix.MSG_FASTOPEN, refuse(unix.EOPNOTSUPP), then)
	}
	others := func(pid int) program { return ifIn(pid, []uint32{0}, allow(), stop()) }
	wantsValue := ifNull(3, allow(), stop()) // With no room for an attribute, a call learns only its size.
	// With no rule about reading, attributes are as open as names are, and ls -l and cp -a need not stop.
	if f.FreeListing {
		wantsValue = allow()
	}
	t := map[int32]handler{
		unix.SYS_OPENAT: {
			func(c *call) reply { return c.open(c.at(0, 1), c.int(2), uint32(c.args[3])) },
			opens(2, f),
		},
		unix.SYS_MKDIRAT:   {handle: func(c *call) reply { return c.mkdir(c.at(0, 1), uint32(c.args[2])) }},
		unix.SYS_MKNODAT:   {handle: func(c *call) reply { return c.mknod(c.at(0, 1), uint32(c.args[2])) }},
		unix.SYS_SYMLINKAT: {handle: func(c *call) reply { return c.symlink(c.args[0], c.at(1, 2)) }},
		unix.SYS_UNLINKAT:  {handle: func(c *call) reply { return c.unlink(c.at(0, 1), c.int(2)) }},
		unix.SYS_LINKAT:    {handle: func(c *call) reply { return c.link(c.at(0, 1), c.at(2, 3), c.int(4)) }},
		unix.SYS_RENAMEAT:  {handle: func(c *call) reply { return c.rename(c.at(0, 1), c.at(2, 3), 0) }},
		unix.SYS_RENAMEAT2: {
			handle: func(c *call) reply { return c.rename(c.at(0, 1), c.at(2, 3), uint(uint32(c.args[4]))) },
		},
		unix.SYS_UMASK: {handle: (*call).noteUmask},

		unix.SYS_TRUNCATE:  {handle: func(c *call) reply { return c.truncate(c.cwd(0), int64(c.args[1])) }},
		unix.SYS_FTRUNCATE: {handle: (*call).ftruncate},
		unix.SYS_FALLOCATE: {(*call).fallocate, ifBits(1, ^uint32(unix.FALLOC_FL_KEEP_SIZE), stop(), allow())},
		unix.SYS_MMAP: {
			(*call).mapShared, ifBits(3, unix.MAP_ANONYMOUS, allow(), ifBits(3, unix.MAP_SHARED, stop(), allow())),
		},
		unix.SYS_IO_SUBMIT: {handle: (*call).submit},
		// RWF_NOAPPEND would overwrite a file of which only the length is saved. It fails as before Linux 6.9.
		unix.SYS_PWRITEV2: {filter: ifBits(5, unix.RWF_NOAPPEND, refuse(unix.EOPNOTSUPP), allow())},
		unix.SYS_FCHMOD:   {handle: func(c *call) reply { return c.alter(c.held(), c.chmod(1)) }},
		unix.SYS_FCHMODAT: {
			handle: func(c *call) reply { return c.alter(c.named(c.at(0, 1), follow), c.chmod(2)) },
		},
		unix.SYS_FCHMODAT2: {
			handle: func(c *call) reply { return c.alter(c.named(c.at(0, 1), c.int(3)), c.chmod(2)) },
		},
		unix.SYS_FCHOWN: {handle: func(c *call) reply { return c.alter(c.held(), c.chown(1)) }},
		unix.SYS_FCHOWNAT: {
			handle: func(c *call) reply { return c.alter(c.named(c.at(0, 1), c.int(4)), c.chown(2)) },
		},
		unix.SYS_UTIMENSAT: {
			handle: func(c *call) reply { return c.alter(c.namedOrHeld(c.int(3)), c.utimes(2, nanoseconds)) },
		},
		unix.SYS_SETXATTR: {handle: func(c *call) reply { return c.alter(c.named(c.cwd(0), follow), c.setxattr) }},
		unix.SYS_LSETXATTR: {
			handle: func(c *call) reply { return c.alter(c.named(c.cwd(0), noFollow), c.setxattr) },
		},
		unix.SYS_FSETXATTR: {handle: func(c *call) reply { return c.alter(c.held(), c.setxattr) }},
		unix.SYS_REMOVEXATTR: {
			handle: func(c *call) reply { return c.alter(c.named(c.cwd(0), follow), c.removexattr) },
		},
		unix.SYS_LREMOVEXATTR: {
			handle: func(c *call) reply { return c.alter(c.named(c.cwd(0), noFollow), c.removexattr) },
		},
		unix.SYS_FREMOVEXATTR: {handle: func(c *call) reply { return c.alter(c.held(), c.removexattr) }},

		unix.SYS_GETXATTR:  {func(c *call) reply { return c.getxattr(c.named(c.cwd(0), follow)) }, wantsValue},
		unix.SYS_LGETXATTR: {func(c *call) reply { return c.getxattr(c.named(c.cwd(0), noFollow)) }, wantsValue},
		unix.SYS_FGETXATTR: {func(c *call) reply { return c.getxattr(c.held()) }, wantsValue},

		unix.SYS_EXECVE:   {handle: func(c *call) reply { return c.exec(c.cwd(0), c.args[1], 0) }},
		unix.SYS_EXECVEAT: {handle: func(c *call) reply { return c.exec(c.at(0, 1), c.args[2], c.int(4)) }},

		unix.SYS_CONNECT:  {handle: (*call).connect},
		unix.SYS_BIND:     {handle: (*call).bind},
		unix.SYS_LISTEN:   {handle: (*call).listen},
		unix.SYS_SENDTO:   {(*call).sendto, noFastOpen(3, ifNull(4, allow(), stop()))},
		unix.SYS_SENDMSG:  {(*call).sendmsg, noFastOpen(2, stop())},
		unix.SYS_SENDMMSG: {(*call).sendmmsg, noFastOpen(3, stop())},

		unix.SYS_KILL:               {handle: func(c *call) reply { return c.kill(c.int(0), c.int(1)) }},
		unix.SYS_PIDFD_SEND_SIGNAL:  {handle: (*call).killByDescriptor},
		unix.SYS_PRLIMIT64:          {func(c *call) reply { return c.adjust(c.int(0)) }, ifNull(2, allow(), others(0))},
		unix.SYS_SCHED_SETAFFINITY:  {func(c *call) reply { return c.adjust(c.int(0)) }, others(0)},
		unix.SYS_SCHED_SETSCHEDULER: {func(c *call) reply { return c.adjust(c.int(0)) }, others(0)},
		unix.SYS_SCHED_SETPARAM:     {func(c *call) reply { return c.adjust(c.int(0)) }, others(0)},
		unix.SYS_SCHED_SETATTR:      {func(c *call) reply { return c.adjust(c.int(0)) }, others(0)},
		unix.SYS_SETPRIORITY: {
			func(c *call) reply { return c.adjust(c.int(1)) },
			ifIn(0, []uint32{unix.PRIO_PROCESS}, others(1), refuse(unix.EPERM)),
		},
		unix.SYS_IOPRIO_SET: {
			func(c *call) reply { return c.adjust(c.int(1)) },
			ifIn(0, []uint32{1}, others(1), refuse(unix.EPERM)),
		},
	}
	sharing := ifBits(0, unix.CLONE_THREAD, allow(), ifBits(0, unix.CLONE_FILES, stop(), allow()))
	t[unix.SYS_CLONE] = handler{(*call).noteSharing, ifBits(0, namespaces, refuse(unix.EPERM), sharing)}
	aboutPeer := ifIn(2, []uint32{unix.SO_PEERCRED, unix.SO_PEERPIDFD}, stop(), allow())
	t[unix.SYS_GETSOCKOPT] = handler{(*call).peerOption, ifIn(1, []uint32{unix.SOL_SOCKET}, aboutPeer, allow())}
	t[unix.SYS_SOCKET] = handler{(*call).fencedSocket, sockets(stop(), privileged)}
	filtering := []uint32{unix.SO_ATTACH_FILTER, unix.SO_DETACH_FILTER, unix.SO_LOCK_FILTER}
	t[unix.SYS_SETSOCKOPT] = handler{(*call).setFilter,
		ifIn(1, []uint32{unix.SOL_SOCKET}, ifIn(2, filtering, stop(), allow()), allow())}
	// Where Landlock can, it keeps these signals within the command.
	toThread := handler{filter: allow()}
	controls := allow()
	if f.Landlock < landlock.Scopes {
		toThread = handler{handle: func(c *call) reply { return c.adjust(c.int(0)) }}
		controls = ifIn(1, []uint32{unix.F_SETOWN}, stop(),
			ifIn(1, []uint32{unix.F_SETOWN_EX}, refuse(unix.EPERM), allow()))
	}
	t[unix.SYS_FCNTL] = handler{(*call).control,
		ifIn(1, []uint32{unix.F_SETFL}, ifBits(2, unix.O_APPEND, allow(), stop()), controls)}
	for _, nr := range []int32{unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO} {
		t[nr] = toThread
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_FCHMODAT2, 0, 0, 0, ^uintptr(0), 0, 0)
	if errno == unix.ENOSYS { // The call is missing before Linux 6.6.
		t[unix.SYS_FCHMODAT2] = handler{filter: refuse(unix.ENOSYS)}
	}
	t[unix.SYS_PTRACE] = handler{(*call).attach, ifIn(0, attaching(), stop(), allow())}
	if f.Landlock == 0 { // as for tracingCalls
		t[unix.SYS_PTRACE] = handler{filter: refuse(unix.EPERM)}
	}
	addRightsCalls(t, f, privileged)
	addIPCCalls(t)
	addOlderCalls(t, f)
	return t
}

func (c *call) control() reply {
	if c.int(1) == unix.F_SETFL {
		return c.setFlags()
	}
	return c.setOwner()
}

// addRightsCalls stops the calls that change a thread's rights, if a command has any rights to change.
func addRightsCalls(t map[int32]handler, f Features, privileged bool) {
	noted := allow()
	if privileged {
		noted = stop()
	}
	for _, nr := range rightsCalls() {
		t[nr] = handler{(*call).noteRightsChange, noted}
	}
	t[unix.SYS_PRCTL] = handler{(*call).noteRightsChange, prctls(f, noted)}
}
