package fspath

import (
	"errors"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

func openNoLinks(name string, flag int, perm uint32) (int, error) {
	how := unix.OpenHow{Flags: uint64(flag), Resolve: unix.RESOLVE_NO_SYMLINKS}
	if flag&unix.O_CREAT != 0 {
		how.Mode = uint64(perm)
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &how)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return openStepwise(name, flag, perm) // before Linux 5.6, or in a container that filters openat2
	}
	return fd, err
}

func openStepwise(name string, flag int, perm uint32) (int, error) {
	const folder = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	dir, err := unix.Open("/", folder, 0)
	if err != nil {
		return -1, err
	}
	for part := range strings.FieldsFuncSeq(filepath.Dir(name), func(r rune) bool { return r == '/' }) {
		next, err := unix.Openat(dir, part, folder, 0)
		_ = unix.Close(dir)
		if err != nil {
			return -1, err
		}
		dir = next
	}
	fd, err := unix.Openat(dir, filepath.Base(name), flag|unix.O_NOFOLLOW, perm)
	_ = unix.Close(dir)
	return fd, err
}

func onProc(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == unix.PROC_SUPER_MAGIC
}

// hasNoLinks finds out in one system call whether a name, as far as it exists, has no link in it. Most have none,
// and a start resolves hundreds. If ok is false, the name must be walked.
func hasNoLinks(name string) (folder, ok bool) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &how)
	if err == nil {
		_ = unix.Close(fd)
		return true, true
	}
	return false, errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)
}
