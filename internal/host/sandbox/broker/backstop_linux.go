package broker

import (
	"slices"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/landlock"
)

// Backstop installs a seccomp filter on a thread that is under the ruleset r and has no broker. The filter refuses the
// calls by which a command could get round r. On older kernels these include every truncation by name and every
// connection.
func Backstop(r landlock.Ruleset) error {
	denied := refuse(unix.EACCES)
	var p program
	if r.ABI < landlock.Truncation && !slices.Contains(r.Writable, "/") {
		// Landlock sees O_TRUNC only together with a mode that writes.
		modeOnly := unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: unix.O_ACCMODE}
		truncating := func(flags int) program {
			onlyIfWriting := slices.Concat(program{modeOnly},
				oneOf([]uint32{unix.O_WRONLY, unix.O_RDWR}, allow()), denied)
			return ifBits(flags, unix.O_TRUNC, onlyIfWriting, allow())
		}
		p = slices.Concat(
			when(unix.BPF_JEQ, unix.SYS_TRUNCATE, denied), when(unix.BPF_JEQ, unix.SYS_OPENAT2, refuse(unix.ENOSYS)),
			when(unix.BPF_JEQ, unix.SYS_OPENAT, truncating(2)), olderOpen(truncating(1)))
	}
	if r.NoDial { // no ABI sees every protocol
		localOnly := ifIn(0, []uint32{unix.AF_UNIX, unix.AF_NETLINK}, allow(), denied)
		p = append(p, when(unix.BPF_JEQ, unix.SYS_SOCKET, localOnly)...)
	}
	if r.NoUnix && r.ABI < landlock.UnixSockets {
		p = append(p, when(unix.BPF_JEQ, unix.SYS_CONNECT, denied)...)
	}
	if p == nil {
		return nil
	}
	noURing := when(unix.BPF_JEQ, unix.SYS_IO_URING_SETUP, refuse(unix.ENOSYS))
	_, err := install(slices.Concat(knownCalls(), p, noURing, allow()), 0)
	return err
}
