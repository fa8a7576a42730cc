package broker

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/landlock"
)

// A program is classic BPF. Each piece below ends in a return on every path.
type program = []unix.SockFilter

func ret(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

// low and high are the offsets of an argument's halves in seccomp_data, on a little-endian machine.
func low(arg int) uint32  { return 16 + 8*uint32(arg) }
func high(arg int) uint32 { return low(arg) + 4 }

func allow() program                  { return program{ret(unix.SECCOMP_RET_ALLOW)} }
func stop() program                   { return program{ret(unix.SECCOMP_RET_USER_NOTIF)} }
func refuse(errno unix.Errno) program { return program{ret(unix.SECCOMP_RET_ERRNO | uint32(errno))} }

// when runs then if the loaded word passes the test, and otherwise goes on with the word still loaded.
func when(test uint16, k uint32, then program) program {
	return append(program{{Code: unix.BPF_JMP | test | unix.BPF_K, K: k, Jf: uint8(len(then))}}, then...)
}

func oneOf(values []uint32, then program) program {
	var p program
	for i, k := range values {
		p = append(p, unix.SockFilter{
			Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: k, Jt: uint8(len(values) - 1 - i),
		})
	}
	p[len(p)-1].Jf = uint8(len(then))
	return append(p, then...)
}

func ifBits(arg int, bits uint32, then, otherwise program) program {
	return slices.Concat(program{load(low(arg))}, when(unix.BPF_JSET, bits, then), otherwise)
}

func ifIn(arg int, values []uint32, then, otherwise program) program {
	return slices.Concat(program{load(low(arg))}, oneOf(values, then), otherwise)
}

func ifNull(arg int, then, otherwise program) program {
	set := ^uint32(0)
	return slices.Concat(
		program{load(high(arg))}, when(unix.BPF_JSET, set, otherwise), ifBits(arg, set, otherwise, then))
}

const (
	lastKnownCall = unix.SYS_RSEQ_SLICE_YIELD
	namespaces    = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET
)

// knownCalls refuses other architectures' calls and those newer than ambit, and leaves the call's number loaded.
func knownCalls() program {
	return slices.Concat(
		program{load(4)}, when(unix.BPF_JEQ, auditArch, program{{Code: unix.BPF_JMP | unix.BPF_JA, K: 1}}),
		refuse(unix.ENOSYS),
		program{load(0)}, when(unix.BPF_JGT, lastKnownCall, refuse(unix.ENOSYS)), // This also refuses x32 calls.
	)
}

// A listing says what the filter does with some calls.
type listing struct {
	calls []uint32
	then  program
}

// listings puts each known call in exactly one group: harmless, judged by its handler, or refused.
func listings(table map[int32]handler, f Features) []listing {
	forbidden, tracing := refuse(unix.EPERM), ifTracingIsConfined(f)
	const everyProcess = ^uint32(0)
	readsLog := []uint32{unix.SYSLOG_ACTION_READ_ALL, unix.SYSLOG_ACTION_SIZE_BUFFER}
	all := []listing{
		{slices.Concat(harmlessCalls(), olderHarmlessCalls()), allow()},
		{slices.Concat(absentCalls(), olderAbsentCalls()), refuse(unix.ENOSYS)},
		{forbiddenCalls(), forbidden},
		{tracingCalls(), tracing},
		{[]uint32{unix.SYS_MOVE_PAGES, unix.SYS_MIGRATE_PAGES}, ifIn(0, []uint32{0}, allow(), tracing)},
		// Landlock does not see a watch on a whole CPU or cgroup.
		{[]uint32{unix.SYS_PERF_EVENT_OPEN},
			ifIn(1, []uint32{everyProcess}, forbidden, ifBits(4, unix.PERF_FLAG_PID_CGROUP, forbidden, tracing))},
		{[]uint32{unix.SYS_UNSHARE}, ifBits(0, namespaces, forbidden, allow())},
		{[]uint32{unix.SYS_SOCKETPAIR}, sockets(allow(), false)},
		{[]uint32{unix.SYS_IOCTL}, ioctls(f)},
		{[]uint32{unix.SYS_SYSLOG}, ifIn(0, readsLog, allow(), forbidden)},
	}
	for nr, h := range table {
		then := h.filter
		if then == nil {
			then = stop()
		}
		all = append(all, listing{[]uint32{uint32(nr)}, then})
	}
	return all
}

// ifTracingIsConfined allows a call that reaches into another process, if Landlock keeps it within the command.
func ifTracingIsConfined(f Features) program {
	if f.Landlock == 0 {
		return refuse(unix.EPERM)
	}
	return allow()
}

// prctls runs the program rights for the options that change which capabilities the next exec gives.
func prctls(f Features, rights program) program {
	return slices.Concat(program{load(low(0))},
		// The broker may be unable to read the memory of a process that is not dumpable, so all its opens would fail.
		// Asking for that therefore reports success and does nothing.
		when(unix.BPF_JEQ, unix.PR_SET_DUMPABLE, ifIn(1, []uint32{1}, allow(), refuse(0))),
		when(unix.BPF_JEQ, unix.PR_SCHED_CORE, ifTracingIsConfined(f)),
		when(unix.BPF_JEQ, unix.PR_SET_MM, refuse(unix.EPERM)), // With it, root could pose as another program.
		oneOf([]uint32{unix.PR_SET_SECUREBITS, unix.PR_CAPBSET_DROP}, rights), allow())
}

// A span is a run of call numbers that are treated alike. It ends where the next one begins.
type span struct {
	first uint32
	then  program
}

// filter builds the program. A call that is not listed fails as it would on a kernel without it.
func filter(listed []listing) program {
	byNumber := make([]program, lastKnownCall+1)
	for _, l := range listed {
		for _, nr := range l.calls {
			byNumber[nr] = l.then
		}
	}
	var spans []span
	for nr, then := range byNumber {
		if then == nil {
			then = refuse(unix.ENOSYS)
		}
		if nr == 0 || !slices.Equal(then, spans[len(spans)-1].then) {
			spans = append(spans, span{uint32(nr), then})
		}
	}
	return append(knownCalls(), search(spans)...)
}

// search builds a binary search for the loaded call number, so that no call needs more than a few tests.
func search(spans []span) program {
	if len(spans) == 1 {
		return spans[0].then
	}
	half := len(spans) / 2
	lower, upper := search(spans[:half]), search(spans[half:])
	test := unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: spans[half].first}
	if len(lower) <= math.MaxUint8 {
		test.Jt = uint8(len(lower))
		return slices.Concat(program{test}, lower, upper)
	}
	test.Jf = 1 // a test cannot jump that far itself
	return slices.Concat(program{test, {Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(len(lower))}}, lower, upper)
}

// sockets allows only the families and protocols whose addresses the broker can judge. For a UDP socket it runs the
// program udp. With audit, programs such as useradd can report to the kernel's audit log.
func sockets(udp program, audit bool) program {
	unsupported := refuse(unix.EPROTONOSUPPORT)
	typeOnly := unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: 0xf}
	internet := slices.Concat(program{load(low(1)), typeOnly},
		when(unix.BPF_JEQ, unix.SOCK_STREAM, ifIn(2, []uint32{0, unix.IPPROTO_TCP}, allow(), unsupported)),
		when(unix.BPF_JEQ, unix.SOCK_DGRAM, ifIn(2, []uint32{0, unix.IPPROTO_UDP}, udp,
			ifIn(2, []uint32{unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6}, allow(), unsupported))),
		refuse(unix.EPERM))
	protocols := []uint32{unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG, unix.NETLINK_GENERIC, unix.NETLINK_KOBJECT_UEVENT}
	if audit {
		protocols = append(protocols, unix.NETLINK_AUDIT)
	}
	netlink := ifIn(2, protocols, allow(), unsupported)
	return slices.Concat(program{load(low(0))},
		when(unix.BPF_JEQ, unix.AF_UNIX, allow()), when(unix.BPF_JEQ, unix.AF_NETLINK, netlink),
		oneOf([]uint32{unix.AF_INET, unix.AF_INET6}, internet), refuse(unix.EAFNOSUPPORT))
}

// ioctls refuses typing into a terminal, and changing a file through a descriptor that is open only for reading.
// File systems have hundreds of requests that do so, so of their families only those that look are let through.
func ioctls(f Features) program {
	const (
		fileSetOwner                         = 0x8901
		fileMap, fileSystemMap               = 0xc020660b, 0xc0c0583b
		directionBits, onlyTells, familyBits = 0xc0000000, 0x80000000, 0xff00
	)
	refused := []uint32{unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCCONS, unix.TIOCVHANGUP}
	if f.Landlock < landlock.Scopes {
		refused = append(refused, fileSetOwner, unix.SIOCSPGRP)
	}
	allowed := []uint32{
		unix.FICLONE, unix.FICLONERANGE, // which need a descriptor that is open for writing
		fileMap, fileSystemMap, unix.FS_IOC_MEASURE_VERITY, unix.FS_IOC_GET_ENCRYPTION_POLICY,
		unix.FS_IOC_GET_ENCRYPTION_POLICY_EX, unix.FS_IOC_GET_ENCRYPTION_KEY_STATUS,
	}
	// In order: all file systems and ext4, inode versions, XFS, FAT, NILFS, OCFS2, Btrfs, Ceph, bcachefs, SMB, F2FS.
	families := []uint32{
		'f' << 8, 'v' << 8, 'X' << 8, 'r' << 8, 'n' << 8, 'o' << 8, 0x9400, 0x9700, 0xbc00, 0xcf00, 0xf500,
	}
	masked := func(bits uint32) program {
		return program{load(low(1)), {Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
	}
	return slices.Concat(
		program{load(low(1))}, oneOf(refused, refuse(unix.EPERM)), oneOf(allowed, allow()),
		masked(directionBits), when(unix.BPF_JEQ, onlyTells, allow()),
		masked(familyBits), oneOf(families, refuse(unix.EPERM)), allow())
}
