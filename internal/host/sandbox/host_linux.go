package sandbox

import (
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/private"
	"ambit/internal/host/sandbox/broker"
	"ambit/internal/host/sandbox/landlock"
	"ambit/internal/host/undo/saved"
)

const receiveFlags = unix.MSG_CMSG_CLOEXEC

// self is this very binary, even if its file has been replaced.
func self() string { return "/proc/self/exe" }

func noExec(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Flags&unix.ST_NOEXEC != 0
}

// start forks the supervisor from a thread that is restricted by f. All of the supervisor's threads inherit that.
func (f floor) start(fork func() error) error {
	if !f.confined {
		return fork()
	}
	return landlock.OnSpareThread(func() error {
		if err := broker.DropCapabilities(!f.alone); err != nil {
			return fmt.Errorf("dropping capabilities: %w", err)
		}
		outer := landlock.Ruleset{
			ABI: f.abi, Writable: f.writable, Flat: f.flat, NoDial: f.offline, NoUnix: f.offline, Scoped: f.alone,
		}
		if len(f.stores) > 0 && !slices.Contains(f.writable, "/") { // A rule needs its folder to exist.
			if store := (saved.Location{Stores: f.stores}).Choose(); (saved.Store{Dir: store}).Prepare() == nil {
				outer.Writable = append(slices.Clip(f.writable), store)
			}
		}
		// At ABI 1 any domain forbids a rename across folders, and the broker can do without one.
		if f.alone || f.abi >= landlock.Renames {
			if err := outer.Restrict(); err != nil {
				return err
			}
		}
		if f.alone {
			if err := broker.Backstop(outer); err != nil {
				return fmt.Errorf("installing the seccomp filter: %w", err)
			}
		}
		return fork()
	})
}

func adoptOrphans(adopt bool) error {
	var on uintptr
	if adopt {
		on = 1
	}
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, on, 0, 0, 0)
}

// signalAll signals every descendant of the supervisor, whatever session it has moved to.
func (j *job) signalAll(sig syscall.Signal) (reached, refused bool) {
	// The tree is read first. If the command has not gone after that, no process in it is the next command's.
	tree := readProcessTree()
	select {
	case <-j.gone:
		return false, false
	default:
		return tree.signal(tree[os.Getpid()], sig)
	}
}

// A launcher keeps a thread inside the boundary ready for the next command, which hides the cost of compiling its
// filter.
type launcher struct {
	garbage *collector // whose lock guards ready
	ready   *broker.Broker
}

func (l *launcher) prepare(f broker.Features) {
	l.garbage.without(f.Supervise, func() {
		if f.Supervise && reserveThreads(supervisorThreads) { // each launch uses one up
			l.prepareNow(f)
		}
	})
}

// prepareNow is for a caller that holds off garbage collection itself.
func (l *launcher) prepareNow(f broker.Features) {
	if l.ready == nil {
		l.ready, _ = broker.Prepare(f) // if it fails, so will the launch's own try
	}
}

// launch starts the command inside the boundary, if there is one.
func (j *job) launch(fork func() error) (_ family, err error) {
	if !j.Features.Supervise {
		return children{}, fork()
	}
	b := j.launcher.ready
	if j.launcher.ready = nil; b == nil || b.Features != j.Features {
		if b, err = broker.Prepare(j.Features); err != nil {
			return nil, err
		}
	}
	options := broker.Options{
		Gate: j, Scratch: j.Scratch, TempFolder: private.Scratch(j.Temporary),
		Proxy: j.Proxy, Ambit: j.ambit, Stdio: j.files,
	}
	if j.Undo != nil {
		options.Undo = j.part
	}
	return b, b.Start(options, fork)
}

// children is the family of a command that has no broker.
type children struct{}

func (children) Follow(int)  {}
func (children) Close() bool { return true }

func (children) Wait(status *unix.WaitStatus, flags int) (int, error) {
	return unix.Wait4(-1, status, flags, nil)
}
