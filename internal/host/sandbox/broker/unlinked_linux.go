package broker

import (
	"golang.org/x/sys/unix"
)

const barredUnlinked = "a deleted file has no name to judge, so it can be read only through a descriptor " +
	"that is already open for reading"

// readsUnlinked reports whether reading t would show a deleted file that the caller cannot read already.
// The name that the kernel gives such a file changes with the folders above it, so rules cannot rest on it.
func (c *call) readsUnlinked(t *target) bool {
	if !t.unlinked || t.is(unix.S_IFDIR) || c.made.has(t) {
		return false
	}
	// Another thread can put a different file at the same number, so the flags count only together with the file.
	theirs, flags, ok := c.openFile(t.info)
	own, _, readable := c.openFile(infoOf("self", t.fd))
	if !readable { // Before Linux 5.14, a process that cannot be traced may not read its own fdinfo.
		var stat unix.Statx_t
		ok = ok && unix.Statx(t.fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_MNT_ID, &stat) == nil
		own = mountedFile{mount: stat.Mnt_id}
	}
	return !ok || theirs != own || flags&unix.O_PATH != 0 || flags&unix.O_ACCMODE != unix.O_RDONLY &&
		flags&unix.O_ACCMODE != unix.O_RDWR
}

// A mountedFile is a file as fdinfo names it. Before Linux 5.14 that gives only the mount.
type mountedFile struct{ mount, inode uint64 }

// openFile reads an entry of fdinfo.
func (c *call) openFile(info string) (file mountedFile, flags uint64, ok bool) {
	text := c.procFile(info)
	file.mount, _ = number(text, "mnt_id", 10)
	file.inode, _ = number(text, "ino", 10)
	flags, err := number(text, "flags", 8)
	return file, flags, err == nil
}
