package broker

import (
	"slices"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/landlock"
)

// Backstop is for a thread that stands on r with no broker. It refuses outright the calls by which a command
// would get round r, which on older kernels include every truncation by name and every connection.
func Backstop(r landlock.Ruleset) error {
	denied := refuse(unix.EACCES)
	var p program
	if r.ABI < landlock.Truncation && !slices.Contains(r.Writable, "/") {
		// Landlock sees O_TRUNC only together with a mode that writes.
		modeOnly := unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: unix.O_ACCMODE}
		truncating := func(flags int) program {
			return ifBits(flags, unix.O_TRUNC, slices.Concat(program{modeOnly}, oneOf([]uint32{unix.O_WRONLY, unix.O_RDWR}, allow()), denied), allow())
		}
		p = slices.Concat(when(unix.BPF_JEQ, unix.SYS_TRUNCATE, denied), when(unix.BPF_JEQ, unix.SYS_OPENAT2, refuse(unix.ENOSYS)),
			when(unix.BPF_JEQ, unix.SYS_OPENAT, truncating(2)), olderOpen(truncating(1)))
	}
	if r.NoDial { // no ABI sees every protocol
		p = append(p, when(unix.BPF_JEQ, unix.SYS_SOCKET, ifIn(0, []uint32{unix.AF_UNIX, unix.AF_NETLINK}, allow(), denied))...)
	}
	if r.NoUnix && r.ABI < landlock.UnixSockets {
		p = append(p, when(unix.BPF_JEQ, unix.SYS_CONNECT, denied)...)
	}
	if p == nil {
		return nil
	}
	_, err := install(slices.Concat(knownCalls(), p, when(unix.BPF_JEQ, unix.SYS_IO_URING_SETUP, refuse(unix.ENOSYS)), allow()), 0)
	return err
}
