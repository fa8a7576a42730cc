package saved

import (
	"errors"
	"os"
	"strconv"
	"unsafe"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
)

const folderFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC

func openFolder(name string) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: folderFlags, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil || errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	return walkTo(name)
}

func descriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// Pinned returns a path that leads through Dir, for the calls that take no descriptor of a folder.
func (f File) Pinned() string { return descriptorPath(f.Dir) + "/" + f.Name }

// hasNoAttrs spares most files a walk of their whole path. Before Linux 6.13 it cannot tell.
func hasNoAttrs(f File) bool {
	name, err := unix.BytePtrFromString(f.Name)
	if f.Dir < 0 || err != nil {
		return false
	}
	size, _, errno := unix.Syscall6(unix.SYS_LISTXATTRAT, uintptr(f.Dir), uintptr(unsafe.Pointer(name)),
		unix.AT_SYMLINK_NOFOLLOW, 0, 0, 0)
	return errno == 0 && size == 0
}

func reflink(to, from *os.File) error { return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) }

func punch(f *os.File, at, length int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, at, length)
}

// isKernels reports a file system whose files are the kernel's settings.
func isKernels(s *unix.Statfs_t) bool {
	switch uint32(s.Type) {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC,
		unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC, unix.SECURITYFS_MAGIC, unix.DEVPTS_SUPER_MAGIC, unix.BPF_FS_MAGIC,
		unix.EFIVARFS_MAGIC, unix.SELINUX_MAGIC, unix.BINFMTFS_MAGIC, unix.PSTOREFS_MAGIC:
		return true
	}
	return false
}

func isOverlay(s *unix.Statfs_t) bool { return s.Type == unix.OVERLAYFS_SUPER_MAGIC }

// topOf returns where the file system of name is mounted, or "" if the mount shows only a part of it.
func topOf(name string) string {
	mounts, _ := mountinfo.GetMounts(nil)
	top, whole := "", false
	for _, m := range mounts {
		if fspath.Within(name, m.Mountpoint) && len(m.Mountpoint) >= len(top) {
			top, whole = m.Mountpoint, m.Root == "/"
		}
	}
	if !whole {
		return ""
	}
	return top
}
