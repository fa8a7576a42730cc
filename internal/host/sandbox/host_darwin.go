package sandbox

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/broker"
)

const receiveFlags = 0

func self() string {
	binary, _ := os.Executable()
	return binary
}

func noExec(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Flags&unix.MNT_NOEXEC != 0
}

func (floor) start(fork func() error) error { return fork() }

func adoptOrphans(bool) error { return nil }

// signalAll reaches only the command's process group, as macOS has no subreaper.
func (j *job) signalAll(sig syscall.Signal) (reached, refused bool) {
	err := syscall.Kill(-j.pid, sig)
	return err == nil, errors.Is(err, syscall.EPERM)
}

type launcher struct{ garbage *collector }

func (*launcher) prepare(broker.Features)    {}
func (*launcher) prepareNow(broker.Features) {}

func (*job) launch(fork func() error) (family, error) { return new(group), fork() }

// A group is a family of which only the first process and its process group can be reached.
type group struct{ leader int }

func (g *group) Follow(pid int) { g.leader = pid }

func (*group) Wait(status *unix.WaitStatus, flags int) (int, error) {
	return unix.Wait4(-1, status, flags, nil)
}

func (g *group) Close() bool {
	_ = syscall.Kill(-g.leader, syscall.SIGKILL)
	return true
}

// macOS has no subreaper and no OOM score, and does not count threads as processes.
func expectOrphans() error          { return nil }
func endOrphans()                   {}
func openOOMScore(int) []*os.File   { return nil }
func reserveThreads(int) (all bool) { return true }
func roomForTasks(want int) int     { return want }
