package mounts

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// A watcher keeps the table of this process's mounts up to date.
type watcher struct {
	changes int // a descriptor of mountinfo, on which the kernel reports each change

	ask atomic.Pointer[func(point string)]

	mu      sync.Mutex
	fresh   bool
	table   *table
	remotes Remotes
	servers map[string]*server // by device
}

var host = sync.OnceValue(func() *watcher {
	// Do not use os.Open here. Go's poller would consume the kernel's reports of changes.
	fd, _ := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return &watcher{changes: fd}
})

// OtherNames returns the other paths by which the file at the real path name can be reached now.
// The file need not exist. Where no folder is mounted twice, it costs one system call.
func OtherNames(name string) []string {
	t, _ := host().current()
	return t.otherNames(name)
}

// OtherNamesNow returns OtherNames for the mounts as they are now, which needs no further system call.
func OtherNamesNow() func(name string) []string {
	t, _ := host().current()
	return t.otherNames
}

// MayHaveOtherNames reports whether the folder, or anything in it, may have another name.
func MayHaveOtherNames(dir string) bool {
	t, _ := host().current()
	return t.involves(dir)
}

// EnableTimeouts makes this process give up on mounts that do not answer. Call it before anything else. The function
// ask must return once the mount at point has answered. A supervisor does not call EnableTimeouts, so that a command
// waits as it would without the sandbox.
func EnableTimeouts(ask func(point string)) { host().ask.Store(&ask) }

// CurrentRemotes returns the remote mounts, or none unless EnableTimeouts was called. It costs one system call.
func CurrentRemotes() Remotes {
	w := host()
	if w.ask.Load() == nil {
		return nil
	}
	_, remotes := w.current()
	return remotes
}

func (w *watcher) current() (*table, Remotes) {
	w.mu.Lock()
	defer w.mu.Unlock()
	reports, err := unix.Poll([]unix.PollFd{{Fd: int32(w.changes), Events: unix.POLLPRI}}, 0)
	if w.fresh && reports == 0 && err == nil && w.changes >= 0 {
		return w.table, w.remotes
	}
	listed, err := mountinfo.GetMounts(nil)
	if w.fresh = err == nil; w.fresh {
		w.table = newTable(convert(listed))
		w.findRemotes(listed)
	}
	return w.table, w.remotes
}

func (w *watcher) findRemotes(listed []*mountinfo.Info) {
	ask := w.ask.Load()
	if ask == nil {
		return
	}
	known := w.servers
	w.remotes, w.servers = Remotes{}, map[string]*server{}
	for _, m := range listed {
		delete(w.remotes, m.Mountpoint)                 // It hides what was mounted there before.
		if !isRemote(m.FSType) || m.Mountpoint == "/" { // Nothing can run without the root.
			continue
		}
		device := fmt.Sprint(m.Major, ":", m.Minor)
		w.servers[device] = cmp.Or(w.servers[device], known[device], &server{ask: *ask})
		w.remotes[m.Mountpoint] = &Remote{m.Mountpoint, m.FSType, w.servers[device]}
	}
}

func convert(listed []*mountinfo.Info) []mount {
	all := make([]mount, len(listed))
	for i, m := range listed {
		// A mounted file that has since been replaced still holds what its old name held.
		shows := folder{fmt.Sprint(m.Major, ":", m.Minor), strings.TrimSuffix(m.Root, "//deleted")}
		if m.FSType == "proc" { // each mount of it has a device of its own, and shows the same processes
			shows.device = m.FSType
		}
		all[i] = mount{id: m.ID, parent: m.Parent, shows: shows, point: m.Mountpoint}
	}
	return all
}
