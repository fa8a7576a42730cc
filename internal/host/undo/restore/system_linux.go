package restore

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/saved"
)

// pin returns a path that leads to the very inode that f.Stat describes, even if that is a link or its name is swapped.
func pin(f saved.File) (name string, release func(), err error) {
	pinned, err := f.Open(unix.O_PATH)
	if err != nil {
		return "", nil, err
	}
	return "/proc/self/fd/" + strconv.Itoa(int(pinned.Fd())), func() { pinned.Close() }, nil
}

// renameNoReplace fails if the new name is taken.
func renameNoReplace(from, to saved.File) error {
	err := unix.Renameat2(from.Dir, from.Name, to.Dir, to.Name, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) { // NFS, for one, has no such flag.
		return errors.ErrUnsupported
	}
	return err
}

// users finds out whether a running program has a file open.
type users struct {
	writing map[saved.ID]bool // of each open file that /proc shows
}

// has reports a program that has the file open for writing or, with readers set, at all. A lease knows of every
// process, but only the owner and root can take one, and only on a local disk.
func (u *users) has(f saved.File, readers bool) bool {
	if file, err := f.Open(unix.O_RDONLY); err == nil {
		defer file.Close()
		lease := unix.F_RDLCK
		if readers {
			lease = unix.F_WRLCK
		}
		_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, lease)
		var disk unix.Statfs_t
		if err == nil || errors.Is(err, unix.EAGAIN) && unix.Fstatfs(int(file.Fd()), &disk) == nil && isLocal(&disk) {
			return err != nil
		}
		file.Close()
	}
	if u.writing == nil {
		u.scan()
	}
	writing, open := u.writing[saved.StatOf(f.Stat).ID]
	return writing || open && readers
}

func isLocal(disk *unix.Statfs_t) bool {
	kind := uint32(disk.Type)
	return kind != unix.NFS_SUPER_MAGIC && kind != unix.CIFS_SUPER_MAGIC && kind != unix.SMB2_SUPER_MAGIC
}

func (u *users) scan() {
	u.writing = map[saved.ID]bool{}
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, link := range links {
		var stat unix.Statx_t // which need not ask a server that may hang
		info, err := os.Lstat(link)
		if err == nil && unix.Statx(unix.AT_FDCWD, link, unix.AT_STATX_DONT_SYNC, unix.STATX_INO, &stat) == nil {
			id := saved.ID{Dev: unix.Mkdev(stat.Dev_major, stat.Dev_minor), Ino: stat.Ino}
			u.writing[id] = u.writing[id] || info.Mode()&0o200 != 0
		}
	}
}
