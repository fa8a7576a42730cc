package broker

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/policy/effect"
)

// madeFiles holds the birth time of each file that the command has made. The time tells it from a
// later file that is given the same inode.
type madeFiles map[inode]unix.StatxTimestamp

// identify looks at an entry of a folder or, with no name, at the descriptor itself.
func identify(fd int, name string) (id inode, born unix.StatxTimestamp, ok bool) {
	const flags = unix.AT_EMPTY_PATH | unix.AT_SYMLINK_NOFOLLOW
	var stat unix.Statx_t
	err := unix.Statx(fd, strings.TrimSuffix(name, "/"), flags, unix.STATX_INO|unix.STATX_BTIME, &stat)
	return inode{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}, stat.Btime, err == nil
}

func (m madeFiles) add(fd int, name string) {
	if id, born, ok := identify(fd, name); ok {
		m[id] = born
	}
}

func (m madeFiles) has(t *target) bool {
	want, known := m[inodeOf(&t.stat)]
	if !known || !t.exists() {
		return false
	}
	if t.born.Sec == 0 {
		fd, name := t.dir, t.name
		if fd < 0 {
			fd, name = t.fd, ""
		}
		if _, t.born, known = identify(fd, name); !known {
			return false
		}
	}
	return t.born == want
}

// isWriting reports a descriptor that is open for writing on a file that the command made. That file was judged and
// recorded when it was opened, so setting its mode, owner and times, as tar and cp do, needs no further judgement.
func (c *call) isWriting(fd, flags int) bool {
	if flags&unix.O_ACCMODE == unix.O_RDONLY || len(c.made) == 0 {
		return false
	}
	var id inode
	var born unix.StatxTimestamp
	c.withStallWatch(func() { id, born, _ = identify(fd, "") })
	return born.Sec != 0 && c.made[id] == born
}

// removed forgets a file that has lost its last name, unless a birth time can tell it from the inode's next file.
func (m madeFiles) removed(t *target) {
	if id := inodeOf(&t.stat); m[id].Sec == 0 && (t.stat.Nlink == 1 || t.is(unix.S_IFDIR)) {
		delete(m, id)
	}
}

// create makes a new file at t, and notes it as the command's own.
func (c *call) create(do func() error, t *target) reply {
	r := c.commit(do, c.creation(t), t)
	if r.err == nil {
		c.made.add(t.dir, t.name)
	}
	return r
}

// sharedMemory holds the names in /dev/shm that the command made without permission, as shm_open and sem_open do. They
// last only as long as the command. Any other file there is judged, recorded and kept like one elsewhere.
type sharedMemory map[string]inode

func inSharedMemory(t *target) bool { return path.Dir(t.path.Real) == "/dev/shm" }

func (s sharedMemory) has(t *target) bool {
	id, known := s[t.path.Real]
	return known && t.exists() && id == inodeOf(&t.stat)
}

func (s sharedMemory) add(t *target) {
	if id, _, ok := identify(t.dir, t.name); ok {
		s[t.path.Real] = id
	}
}

// remove deletes the entries that the command has left behind.
func (s sharedMemory) remove() {
	for name, id := range s {
		if now, _, ok := identify(unix.AT_FDCWD, name); ok && now == id {
			_ = unix.Unlink(name)
		}
	}
}

// makesSharedMemory reports whether an open is that of new shared memory, and not of a file to keep.
func (c *call) makesSharedMemory(t *target, flags int) bool {
	const exclusive = unix.O_RDWR | unix.O_CREAT | unix.O_EXCL
	return !t.exists() && flags&exclusive == exclusive && inSharedMemory(t) && opensAsMemory(t, flags) &&
		!c.allowsUnwatched(effect.Access{Permission: effect.Edit, Path: t.path, Operation: effect.Create})
}

// opensAsMemory tells shm_open and sem_open from mktemp, a redirection and other ways to open a file.
func opensAsMemory(t *target, flags int) bool {
	switch {
	case flags&unix.O_ACCMODE != unix.O_RDWR:
		return false
	case strings.HasPrefix(t.name, "sem."): // Older versions of glibc follow links here.
		return true
	case strings.HasPrefix(t.name, "tmp"): // Python's tempfile has shm_open's flags. The dash is in musl's sem_open.
		return strings.HasPrefix(t.name, "tmp-") && flags&unix.O_NOFOLLOW != 0
	}
	return flags&unix.O_NOFOLLOW != 0
}
