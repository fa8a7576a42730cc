package gate

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"time"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// pathRequest adds to a path the facts that rules depend on.
func pathRequest(permission effect.Permission, path fspath.Path) policy.Request {
	r := policy.Request{Permission: permission, Resource: path.Real, Folder: path.Folder}
	if path.Typed != path.Real && path.Typed != "" {
		r.Aliases = []string{path.Typed}
	}
	r.Disk = diskModes{}
	return r
}

// diskModes is this host's disk, for a command that has run since began, or for a tool if that is zero.
type diskModes struct{ began time.Time }

func (diskModes) Stat(name string) (policy.FileStat, bool) {
	info, err := fspath.Lstat(name)
	if fspath.IsUnresponsive(err) { // It may be a private file, and the mount may be back in time for the read.
		return policy.FileStat{Mode: 0o600}, true
	}
	if err != nil {
		return policy.FileStat{}, false
	}
	return policy.FileStat{Mode: info.Mode(), Empty: info.Size() == 0}, true
}

func (diskModes) Mine(name string) bool {
	info, err := fspath.Lstat(name)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

func (m diskModes) Made(name string) bool {
	return !m.began.IsZero() && m.Mine(name) && !fspath.BirthTime(name).Before(m.began)
}

// ownProcess reports whether name is in the /proc entry of this process, by the id of any of its threads.
func ownProcess(name string) bool {
	rest, ok := strings.CutPrefix(name, "/proc/")
	id, _, _ := strings.Cut(rest, "/")
	if !ok || id == "" || strings.Trim(id, "0123456789") != "" {
		return false
	}
	_, err := os.Lstat("/proc/self/task/" + id)
	return !errors.Is(err, os.ErrNotExist)
}
