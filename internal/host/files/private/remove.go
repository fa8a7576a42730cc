package private

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// RemoveTree removes all that it can of a folder that commands have used. Unlike os.RemoveAll it keeps out
// of a disk that one has had mounted there: removing a mount point fails as busy, not as "not empty".
func RemoveTree(root string) {
	removeTree(unix.AT_FDCWD, root, root, func(string) bool { return false })
}

// removeTree spares the files and empty folders for which keep holds, and reports whether there were any.
func removeTree(parent int, name, path string, keep func(path string) bool) (kept bool) {
	if keep(path) {
		return true
	}
	if unix.Unlinkat(parent, name, 0) == nil {
		return false
	}
	if !errors.Is(unix.Unlinkat(parent, name, unix.AT_REMOVEDIR), fs.ErrExist) {
		return false
	}
	var before unix.Stat_t
	if unix.Fstatat(parent, name, &before, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return false
	}
	// Go's module cache, for one, takes the write bit off its folders. The mode is changed through no link, as one may
	// have taken the folder's place; older kernels can do that only once the folder is open.
	_ = unix.Fchmodat(parent, name, 0o700, unix.AT_SYMLINK_NOFOLLOW)
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	_ = folder.Chmod(0o700)
	names, _ := folder.Readdirnames(0)
	for _, inner := range names {
		kept = removeTree(fd, inner, path+"/"+inner, keep) || kept
	}
	if kept {
		_ = unix.Fchmod(fd, uint32(before.Mode)&0o7777) //nolint:unconvert // 16 bits on macOS
	}
	_ = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	return kept
}
