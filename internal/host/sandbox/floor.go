package sandbox

import (
	"path/filepath"
	"slices"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/private"
)

// A floor is the Landlock limit on the supervisor itself. It keeps a bug in the broker from doing more than the policy
// could ever allow. The zero floor limits nothing.
type floor struct {
	confined bool
	abi      int
	writable []string
	flat     []string
	stores   []string // for undo; the supervisor may write the one that it will use
	alone    bool     // There is no broker, so the floor is the only limit.
	offline  bool
}

func newFloor(host Host, terms Terms, temp temporary) floor {
	if !host.Supervise && host.Landlock == 0 {
		return floor{}
	}
	f := floor{confined: true, abi: host.Landlock, alone: !host.Supervise, offline: terms.Offline && !host.Supervise}
	for _, name := range terms.Writable {
		if fspath.CheckMounts(name) != nil { // Landlock would have to open it.
			continue
		}
		if host.Supervise { // making, replacing or removing it is a change to its folder
			name = filepath.Dir(name)
		}
		f.writable = append(f.writable, name)
	}
	switch {
	case host.Supervise:
		// POSIX queues are opened through a mount inside the kernel, which only a rule on /dev/mqueue itself covers.
		f.writable = append(f.writable, "/dev", "/dev/mqueue", "/proc", filepath.Dir(temp.root))
	default:
		f.writable = append(f.writable, "/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", temp.root)
		f.flat = private.SharedMemory() // so that no command makes or changes a spare data folder there
	}
	f.writable = slices.DeleteFunc(f.writable, func(name string) bool { return !filepath.IsAbs(name) })
	return f
}

func (f floor) equal(g floor) bool {
	return f.confined == g.confined && f.offline == g.offline && slices.Equal(f.writable, g.writable) &&
		slices.Equal(f.flat, g.flat) && slices.Equal(f.stores, g.stores)
}
