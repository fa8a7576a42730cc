package broker

import (
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

const (
	maxLinks = 40
	pinned   = unix.O_PATH | unix.O_CLOEXEC
	deleted  = " (deleted)"
)

// A target is the file that a path leads to. It is held open so that it cannot be swapped.
type target struct {
	dir  int    // the folder that holds it, or -1 if it was reached by a descriptor
	name string // in dir, with the trailing slash that it was given
	fd   int    // the file itself, or -1 if there is none
	stat unix.Stat_t
	born unix.StatxTimestamp // once madeFiles has looked
	path fspath.Path
	// missing says why there is no file: ENOENT, or a name too long for any.
	missing error
	// nameless marks what has no path to judge: a pipe, a socket, a memory file, or a file for which isWriting holds.
	nameless bool
	unlinked bool // it is held by a descriptor, and has lost the name in path
	shared   bool // it is about to be made as shared memory
	changing bool // it is read only in order to be changed or moved
	viaProc  bool // the path means something else to the broker than to the caller
	adopted  bool // it was the command's shared memory until now
	// alreadyOpen marks a file that the caller can write through a descriptor, whatever its mode says.
	alreadyOpen bool
	// appending marks an open that can only add to the file, and ownProcess one of the command's own files in /proc.
	appending, ownProcess bool
	flags                 int // of the open
	// info is the entry in /proc that describes the descriptor by which it was reached, if one was.
	info string
	// operation is what the call does to the file, if it exists.
	operation effect.Operation
}

func (t *target) exists() bool        { return t.fd >= 0 }
func (t *target) is(kind uint32) bool { return t.exists() && t.stat.Mode&unix.S_IFMT == kind }

// dots reports whether the name is "." or "..", which can be neither moved nor removed.
func (t *target) dots() bool {
	name := strings.TrimSuffix(t.name, "/")
	return name == "." || name == ".."
}

// last says how a walk treats a link that is the last part of the path.
type last uint8

const (
	followLast last = iota
	keepLast        // unless a slash follows it
	entryLast       // never followed: the call is about the folder's entry

	creating last = 4 // with one of those: a file may be made there, so no slash may follow
)

// resolve finds the folder's entry that a call makes, moves or removes.
func (c *call) resolve(p place) (*target, error) {
	name, err := c.string(p.path)
	if err != nil {
		return nil, err
	}
	return c.walk(p.dir, name, entryLast)
}

// isAbsent reports whether one look-up that meets no link proves that an absolute name is not there. Installers try to
// remove or rename several such names for each file.
func (c *call) isAbsent(name string) bool {
	if !path.IsAbs(name) {
		return false
	}
	fd, how := -1, unix.OpenHow{Flags: pinned | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_NO_SYMLINKS}
	var err error
	if c.withStallWatch(func() { fd, err = unix.Openat2(unix.AT_FDCWD, name, &how) }); err == nil {
		closeFD(fd)
	}
	return errors.Is(err, unix.ENOENT)
}

// walk resolves name as the kernel would for the caller, one name at a time.
// Any failure is the call's answer: the kernel is never left to try for itself.
func (c *call) walk(from int, name string, mode last) (t *target, err error) {
	c.withStallWatch(func() { t, err = c.walkFrom(from, name, mode) })
	return t, err
}

func (c *call) walkFrom(from int, name string, mode last) (*target, error) {
	if name == "" {
		return nil, unix.ENOENT
	}
	w := walker{call: c, rest: name}
	var err error
	if name[0] != '/' {
		if w.dir, err = c.pin(from); err != nil {
			return nil, err
		}
	}
	start := w.dir
	t, err := w.run(mode)
	if err != nil {
		return nil, err
	}
	t.viaProc, t.path.Typed = w.viaProc, t.path.Real
	if w.links > 0 && !w.viaProc {
		base := ""
		if name[0] != '/' {
			base, _ = c.nameOf(start)
		}
		t.path.Typed = path.Join("/", base, name)
	}
	return t, nil
}

// pin holds what one of the caller's descriptors refers to.
func (c *call) pin(fd int) (int, error) {
	if copied, err, quick := c.borrow(fd); quick {
		return c.keep(copied, err)
	}
	held, err := c.keep(c.procOpen(c.descriptor(fd), pinned))
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return held, err
}

type walker struct {
	*call
	dir     int
	dirName string // its path, if that is known without asking the kernel
	rest    string
	links   int
	viaProc bool
	slow    bool // a shortcut has failed since the last link
}

func (w *walker) run(mode last) (*target, error) {
	creates, mode := mode&creating != 0, mode&^creating
	for {
		if err := w.enter(); err != nil {
			return nil, err
		}
		part, rest, slash := strings.Cut(w.rest, "/")
		w.rest = strings.TrimLeft(rest, "/")
		final := w.rest == ""
		t := &target{dir: w.dir, name: part, fd: -1}
		if part == "" {
			t.name = "."
		}
		fd, err := w.keep(w.openFor(w.dir, w.dir, t.name, pinned|unix.O_NOFOLLOW, 0))
		if err == nil {
			t.fd, err = fd, unix.Fstat(fd, &t.stat)
		}
		tooLong := errors.Is(err, unix.ENAMETOOLONG)
		switch t.missing = err; {
		case err != nil && (!final || !tooLong && !errors.Is(err, unix.ENOENT)):
			return nil, err
		case final && slash && creates && !t.dots():
			return nil, unix.EISDIR
		case tooLong && mode != entryLast:
			return nil, err
		}
		if t.is(unix.S_IFLNK) && (!final || mode == followLast || mode == keepLast && slash) {
			if slash {
				w.rest = "/" + w.rest
			}
			if t, err = w.follow(t); err != nil {
				return nil, err
			} else if t == nil {
				continue
			}
			w.rest = strings.TrimLeft(w.rest, "/")
		}
		if !final {
			w.dir, w.dirName = t.fd, ""
			continue
		}
		if slash && mode != entryLast && t.exists() && !t.is(unix.S_IFDIR) {
			return nil, unix.ENOTDIR
		}
		if w.dirName != "" && t.dir >= 0 {
			t.path.Real, t.path.Folder = path.Join(w.dirName, t.name), t.is(unix.S_IFDIR)
			err = nil
		} else {
			err = w.describe(t)
		}
		if slash {
			t.name += "/"
		}
		return t, err
	}
}

// enter moves to the root if the rest is absolute, and past all the folders in one step if none is a link.
func (w *walker) enter() (err error) {
	folders, _ := path.Split(strings.TrimRight(w.rest, "/"))
	if folders != "" && !w.slow {
		how := unix.OpenHow{Flags: pinned | unix.O_DIRECTORY, Resolve: unix.RESOLVE_NO_SYMLINKS}
		if dir, err := w.keep(unix.Openat2(w.dir, folders, &how)); err == nil {
			w.dir, w.dirName, w.rest = dir, "", w.rest[len(folders):]
			if path.IsAbs(folders) && !strings.Contains(folders, "..") { // No link was met, so that is its path.
				w.dirName = folders
			}
			return nil
		}
		w.slow = true
	}
	if strings.HasPrefix(w.rest, "/") {
		w.dir, err = w.keep(unix.Open("/", pinned, 0))
		w.dirName, w.rest = "/", strings.TrimLeft(w.rest, "/")
	}
	return err
}

// follow puts a link's text before the rest of the path. For one of /proc's links to an open file it returns that file.
func (w *walker) follow(link *target) (*target, error) {
	if w.links++; w.links > maxLinks {
		return nil, unix.ELOOP
	}
	w.slow = false
	text := ""
	if onProc(link.dir) {
		dir, err := w.nameOf(link.dir)
		if err != nil {
			return nil, err
		}
		pid, _ := owner(dir)
		switch w.viaProc = true; {
		case !fspath.Within(dir, "/proc") || pid != 0 && !w.inside(pid):
			return nil, unix.EACCES
		case pid != 0:
			fd, err := w.keep(w.openFor(link.dir, link.dir, link.name, pinned, 0))
			if err != nil {
				return nil, err
			}
			t := &target{dir: -1, fd: fd}
			if path.Base(dir) == "fd" {
				t.info = dir + "info/" + link.name
			}
			return t, unix.Fstat(fd, &t.stat)
		case link.name == "self":
			text = strconv.Itoa(w.process(int(w.tid)))
		case link.name == "thread-self":
			text = strconv.Itoa(w.process(int(w.tid))) + "/task/" + strconv.Itoa(int(w.tid))
		}
	}
	if text == "" {
		var err error
		if text, err = w.readlink(link.fd, ""); err != nil {
			return nil, err
		}
		if planted(link, w.fileUser()) {
			return nil, unix.EACCES
		}
	}
	w.rest = text + w.rest
	return nil, nil
}

func onProc(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.PROC_SUPER_MAGIC
}

// planted reports whether fs.protected_symlinks forbids following a link: one that another user made in a folder like
// /tmp.
func planted(link *target, user uint32) bool {
	var dir unix.Stat_t
	const shared = unix.S_ISVTX | unix.S_IWOTH
	if link.stat.Uid == user || unix.Fstat(link.dir, &dir) != nil || dir.Mode&shared != shared ||
		dir.Uid == link.stat.Uid {
		return false
	}
	setting, _ := os.ReadFile("/proc/sys/fs/protected_symlinks")
	return !strings.HasPrefix(string(setting), "0")
}

// describe gives a target the name by which it is judged.
func (c *call) describe(t *target) error {
	holder := t.dir
	if holder < 0 {
		holder = t.fd
	}
	name, err := c.nameOf(holder)
	if err != nil {
		return err
	}
	t.path.Folder = t.is(unix.S_IFDIR)
	if t.dir >= 0 {
		t.path.Real = path.Join(name, t.name)
	} else if t.path.Real = name; strings.HasSuffix(name, deleted) {
		// A file that was unlinked while held is still judged by the name that it had.
		var now unix.Stat_t
		c.asBroker(func() { err = unix.Lstat(name, &now) })
		if err != nil || now.Ino != t.stat.Ino || now.Dev != t.stat.Dev {
			t.path.Real, t.unlinked = strings.TrimSuffix(name, deleted), true
		}
	}
	t.path.Typed = t.path.Real
	t.nameless = t.dir < 0 && (name[0] != '/' || t.stat.Nlink == 0 && strings.HasPrefix(name, "/memfd:"))
	if name[0] != '/' && !t.nameless {
		return unix.ENOTDIR
	}
	return nil
}

// byDescriptor is the target of one of the caller's descriptors.
func (c *call) byDescriptor(fd int) (*target, error) {
	held, err := c.pin(fd)
	if err != nil {
		return nil, err
	}
	return c.byCopy(fd, held)
}

// byCopy is byDescriptor for one that the broker already holds.
func (c *call) byCopy(fd, held int) (*target, error) {
	t, err := c.ofHeld(held)
	t.info = infoOf(strconv.Itoa(int(c.tid)), fd)
	return t, err
}

// ofHeld is the target of one of the broker's own descriptors.
func (c *call) ofHeld(held int) (_ *target, err error) {
	t := &target{dir: -1, fd: held}
	c.withStallWatch(func() {
		if err = unix.Fstat(held, &t.stat); err == nil {
			err = c.describe(t)
		}
	})
	return t, err
}

// A finder resolves the file that a call is about.
type finder func() (*target, error)

// held returns the finder for calls whose first argument is a descriptor. They refuse an O_PATH descriptor.
func (c *call) held() finder {
	return func() (*target, error) {
		fd := c.int(0)
		if copied, err, quick := c.borrow(fd); quick && err == nil {
			c.fds = append(c.fds, copied)
			flags, _ := unix.FcntlInt(uintptr(copied), unix.F_GETFL, 0)
			if flags&unix.O_PATH != 0 {
				return nil, unix.EBADF
			}
			if c.nr != unix.SYS_FGETXATTR && c.isWriting(copied, flags) {
				return &target{dir: -1, fd: copied, nameless: true}, nil
			}
			return c.byCopy(fd, copied)
		}
		if fd < 0 || c.pathOnly(fd) {
			return nil, unix.EBADF
		}
		return c.byDescriptor(fd)
	}
}

// pathOnly reports an O_PATH descriptor, whose link in /proc gives no right to read or write.
func (c *call) pathOnly(fd int) bool {
	mode, err := c.descriptorMode(fd)
	return err == nil && mode&0o777 == 0
}

func failing(err error) finder { return func() (*target, error) { return nil, err } }

// named returns the finder for calls that take a path. It obeys AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
func (c *call) named(p place, flags int) finder {
	return func() (*target, error) {
		name, err := c.string(p.path)
		switch {
		case flags&^(unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW) != 0:
			return nil, unix.EINVAL
		case err != nil:
			return nil, err
		case name == "" && flags&unix.AT_EMPTY_PATH != 0:
			return c.byDescriptor(p.dir)
		}
		mode := followLast
		if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
			mode = keepLast
		}
		t, err := c.walk(p.dir, name, mode)
		if err == nil && !t.exists() {
			err = unix.ENOENT
		}
		return t, err
	}
}

// namedOrHeld is for the calls in which a null path means the descriptor itself.
func (c *call) namedOrHeld(flags int) finder {
	switch {
	case c.args[1] != 0 || c.int(0) == unix.AT_FDCWD:
		return c.named(c.at(0, 1), flags)
	case flags != 0:
		return failing(unix.EINVAL)
	}
	return c.held()
}
