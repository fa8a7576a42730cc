package broker

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox/shim"
	"ambit/internal/host/undo/saved"
	"ambit/internal/policy/effect"
)

const (
	tmpFile = unix.O_TMPFILE &^ unix.O_DIRECTORY
	// restart is the kernel's ERESTARTSYS: the call starts again, or fails with EINTR, as the signal's handler asks.
	restart = unix.Errno(512)
)

func give(fd int, err error, flags int) reply {
	return reply{give: err == nil, fd: fd, err: err, closeOnExec: flags&unix.O_CLOEXEC != 0}
}

func (c *call) open(p place, flags int, mode uint32) reply {
	if flags&tmpFile != 0 || flags&unix.O_CREAT != 0 && flags&unix.O_DIRECTORY != 0 {
		// Which of these go together depends on the kernel, which looks at them before the name.
		if _, err := unix.Open("", flags, mode); errors.Is(err, unix.EINVAL) {
			return failed(err)
		}
	}
	name, err := c.string(p.path)
	if err != nil {
		return failed(err)
	}
	if flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC|tmpFile) == unix.O_RDONLY {
		r, done := reply{}, false
		if c.withStallWatch(func() { r, done = c.openPlain(p.dir, name, flags) }); done {
			return r
		}
	}
	if name == shim.DoorPath {
		if !c.isSupervisorsUser() { // The door lends rights that this process has given up.
			return failed(unix.EACCES)
		}
		if c.hasDroppedRights() { // What the door runs would have them back.
			return failed(unix.EACCES)
		}
		fd, err := c.Gate.Door()
		if err == nil {
			c.own.appends.doors[inodeAt(fd)] = true
		}
		return give(fd, err, flags)
	}
	const exclusive = unix.O_CREAT | unix.O_EXCL
	last := followLast
	if flags&unix.O_NOFOLLOW != 0 || flags&exclusive == exclusive {
		last = keepLast
	}
	if flags&unix.O_CREAT != 0 {
		last |= creating
	}
	t, err := c.walk(p.dir, name, last)
	if err != nil {
		return failed(err)
	}
	changes := flags&unix.O_ACCMODE != unix.O_RDONLY || flags&unix.O_TRUNC != 0 || !t.exists()
	switch {
	case !t.exists() && flags&unix.O_CREAT == 0:
		return failed(unix.ENOENT)
	case t.exists() && flags&exclusive == exclusive:
		return failed(unix.EEXIST)
	case t.exists() && flags&unix.O_DIRECTORY != 0 && !t.is(unix.S_IFDIR):
		return failed(unix.ENOTDIR)
	case t.is(unix.S_IFLNK):
		return failed(unix.ELOOP)
	case t.is(unix.S_IFSOCK): // the kernel says how it fails
		fd, err := unix.Open(ownFDPath(t.fd), flags&(unix.O_ACCMODE|unix.O_TRUNC)|unix.O_CLOEXEC, 0)
		return give(fd, err, flags)
	case flags&tmpFile != 0:
		// It has no name until it is linked, which is judged then.
		t.operation = effect.Create
		err = c.needFile(effect.Edit, t, t.can(unix.W_OK))
	case t.is(unix.S_IFDIR) && (changes || flags&unix.O_CREAT != 0):
		return failed(unix.EISDIR)
	case t.is(unix.S_IFCHR) && t.stat.Rdev == unix.Mkdev(5, 0):
		return c.openOwnTerminal(flags)
	case c.checksAccount(t, changes):
		return c.openWithoutHashes(t, flags)
	default:
		t.flags, t.appending = flags, c.own.appends.onlyAppends(flags)
		t.shared = c.makesSharedMemory(t, flags)
		err = c.needOpen(t, flags, changes)
	}
	if err != nil {
		return failed(err)
	}
	return c.openTarget(t, flags, mode, changes)
}

// openPlain is the fast path for the most common call: reading a file or folder by a path with no link in it. It opens
// exactly the name that was judged. In any unusual case done is false, and the full walk takes over.
func (c *call) openPlain(from int, name string, flags int) (r reply, done bool) {
	if name == "" || strings.Contains(name, "..") || strings.HasSuffix(name, "/") || strings.HasSuffix(name, ".") {
		return reply{}, false
	}
	if name[0] != '/' {
		base, err := c.procLink(c.descriptor(from))
		if err != nil || base[0] != '/' || strings.HasSuffix(base, deleted) {
			return reply{}, false
		}
		name = base + "/" + name
	}
	name = path.Clean(name)
	var stat unix.Stat_t
	if err := unix.Lstat(name, &stat); err != nil {
		// Lstat followed links as the broker sees them. Only a lookup that follows none can prove that there is no
		// such file.
		fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: pinned, Resolve: unix.RESOLVE_NO_SYMLINKS})
		closeFD(fd)
		return failed(err), errors.Is(err, unix.ENOENT)
	}
	kind := stat.Mode & unix.S_IFMT
	maybeProc := unix.Major(stat.Dev) == 0 && stat.Blocks == 0 && !plainProcFile(name)
	if kind != unix.S_IFREG && kind != unix.S_IFDIR || maybeProc {
		return reply{}, false
	}
	file := fspath.Path{Typed: name, Real: name, Folder: kind == unix.S_IFDIR}
	read := effect.Access{Permission: effect.Read, Path: file, WorldReadable: stat.Mode&unix.S_IROTH != 0}
	if !c.allowsUnwatched(read) {
		return reply{}, false
	}
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC | unix.O_NOCTTY), Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &how)
	return give(fd, err, flags), err == nil
}

func (c *call) needOpen(t *target, flags int, changes bool) error {
	if why := c.barredDevice(t); why != "" {
		return c.need(effect.Access{Permission: effect.Read, Path: t.path, Barred: why}, t.can(unix.R_OK))
	}
	t.changing = changes
	if flags&unix.O_ACCMODE != unix.O_WRONLY && t.exists() {
		if err := c.needFile(effect.Read, t, t.can(unix.R_OK)); err != nil {
			return err
		}
	}
	if !changes {
		return nil
	}
	if c.shared.has(t) && !opensAsMemory(t, flags) {
		// The shared memory is now used as an ordinary file. That needs permission, and the file then outlasts the
		// command.
		if err := c.need(effect.Access{Permission: effect.Edit, Path: t.path, Made: true}, nil); err != nil {
			return err
		}
		delete(c.shared, t.path.Real)
		t.adopted = true
	}
	if t.exists() {
		return c.needFile(effect.Edit, t, t.can(unix.W_OK))
	}
	return c.needFile(effect.Edit, t, t.canEnter)
}

func (c *call) openTarget(t *target, flags int, mode uint32, changes bool) reply {
	dir, name, own := t.dir, t.name, flags|unix.O_CLOEXEC|unix.O_NOCTTY|unix.O_NOFOLLOW
	if dir < 0 || t.is(unix.S_IFIFO) || t.is(unix.S_IFCHR) {
		dir, name, own = c.proc, "self/fd/"+strconv.Itoa(t.fd), own&^(unix.O_NOFOLLOW|unix.O_CREAT)
	}
	if (!t.exists() || flags&unix.O_TRUNC != 0 && t.is(unix.S_IFREG)) && !c.hasFreeDescriptor() {
		return failed(unix.EMFILE)
	}
	var save saver
	if changes && flags&tmpFile == 0 {
		if err := c.announce(t); err != nil {
			return failed(err)
		}
		op := saved.Append
		if !t.appending {
			op = saved.Write
			c.keepBackups(t)
		}
		save = c.modification(t, op)
	}
	later := func(open func() reply) reply {
		if err := c.saving(save, t, c.unlessOutdated); err != nil {
			return failed(err)
		}
		record := c.recorder(t)
		return reply{later: func() reply {
			r := open()
			if r.give && changes {
				record()
			}
			return r
		}}
	}
	switch {
	case t.is(unix.S_IFIFO) && !t.nameless && flags&unix.O_NONBLOCK == 0:
		return later(func() reply { return c.openFIFO(dir, name, own, flags) })
	case t.is(unix.S_IFCHR) && unix.Major(t.stat.Rdev) != 1 && t.stat.Rdev != unix.Mkdev(5, 2):
		return later(func() reply { // a serial line, say, waits for its carrier
			fd, err := unix.Openat(dir, name, own, 0)
			return give(fd, err, flags)
		})
	}
	fd, about := -1, t.fd
	if !t.exists() {
		about = t.dir
	}
	err := c.saving(save, t, func() error {
		return c.changeUnderUmask(c.stallWatched(func() (err error) {
			fd, err = c.openFor(about, dir, name, own, mode)
			return err
		}))
	})
	if err != nil {
		return failed(err)
	}
	if t.is(unix.S_IFCHR) {
		if n, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN); err == nil {
			c.own.addTerminal(unix.Mkdev(ptsMajor, n), terminalName(n))
		}
	}
	if t.edit() == effect.Create {
		c.made.add(fd, "")
	}
	if changes && flags&tmpFile == 0 {
		c.changed(t)
	}
	return give(fd, nil, flags)
}

// openFIFO waits for the other end, for as long as the caller does.
func (c *call) openFIFO(dir int, name string, own, flags int) reply {
	if flags&unix.O_ACCMODE == unix.O_WRONLY {
		if fd, err := c.joinReader(dir, name, own); err == nil {
			return give(fd, nil, flags)
		}
	}
	opened := make(chan reply, 1)
	c.inBackground(func() {
		fd, err := unix.Openat(dir, name, own, 0)
		opened <- give(fd, err, flags)
	})
	if r, ok := c.await(opened); ok {
		return r
	}
	c.pairing.Lock()
	defer c.pairing.Unlock()
	// The only way to end the blocked open is to open the other end of the FIFO for a moment.
	var both int
	c.asBroker(func() { both, _ = unix.Openat(dir, name, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0) })
	r := <-opened
	closeFD(both)
	if r.give && hasPartner(r.fd) {
		return r // The real other end came meanwhile, and closing this one would lose what it writes.
	}
	if r.give {
		closeFD(r.fd)
	}
	return failed(restart)
}

// joinReader opens a FIFO for writing if it has a reader now, and never while a reader's wait is being given up.
func (c *call) joinReader(dir int, name string, flags int) (int, error) {
	c.pairing.Lock()
	defer c.pairing.Unlock()
	fd, err := unix.Openat(dir, name, flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return -1, err
	}
	if err := unix.SetNonblock(fd, false); err != nil {
		closeFD(fd)
		return -1, err
	}
	return fd, nil
}

// hasPartner reports whether a FIFO's other end is open, or has left something to read.
func hasPartner(fd int) bool {
	state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	_, err := unix.Poll(state, 0)
	return err == nil && (state[0].Revents&unix.POLLIN != 0 || state[0].Revents&(unix.POLLHUP|unix.POLLERR) == 0)
}

// await waits for done, unless the caller is interrupted first.
func (c *call) await(done <-chan reply) (reply, bool) {
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case r := <-done:
			return r, true
		case <-tick.C:
			if len(done) == 0 && c.interrupted() {
				return reply{}, false
			}
		}
	}
}

const ptsMajor = 136

func terminalName(n uint32) string { return "/dev/pts/" + strconv.Itoa(int(n)) }

// openOwnTerminal handles an open of /dev/tty. Opening that name in the broker would give the broker's terminal.
func (c *call) openOwnTerminal(flags int) (r reply) {
	own := flags&^(unix.O_CREAT|unix.O_TRUNC|unix.O_NOFOLLOW) | unix.O_CLOEXEC | unix.O_NOCTTY
	open := func(name string) reply {
		fd, err := unix.Open(name, own, 0)
		return give(fd, err, flags)
	}
	switch device := uint64(c.stat(int(c.tid), statTTY)); {
	case c.own.hasTerminal(device): // A process may open its controlling terminal, whoever owns that.
		c.asBroker(func() { r = open(terminalName(unix.Minor(device))) })
		return r
	case c.own.terminal == "":
		return failed(unix.ENXIO)
	}
	return open(c.own.terminal)
}

// barredDevice returns the reason why a device may never be opened, or "". Such a device would bypass every rule.
func (c *call) barredDevice(t *target) string {
	const disks = "raw disks and memory are a way round every file rule; only an unconfined command can open them"
	if t.is(unix.S_IFBLK) {
		return disks
	}
	if !t.is(unix.S_IFCHR) || c.own.hasTerminal(t.stat.Rdev) {
		return ""
	}
	major, minor := unix.Major(t.stat.Rdev), unix.Minor(t.stat.Rdev)
	switch {
	case major == 1 && (minor == 1 || minor == 2 || minor == 4), major == 21,
		slices.ContainsFunc([]string{"/dev/nvme", "/dev/ng", "/dev/bsg/"},
			func(prefix string) bool { return strings.HasPrefix(t.path.Real, prefix) }):
		return disks
	case major == ptsMajor, major == 4 && minor < 64, major == 5 && minor == 1, major == 7, major == 13,
		major == 10 && minor == 223:
		return "a command cannot use a terminal or keyboard that is not its own"
	}
	return ""
}

// can returns a check that the file's mode lets this user in.
func (t *target) can(mode uint32) func() error {
	return func() error { return access(t.fd, mode) }
}

// canEnter checks that this user may change the folder that holds t.
func (t *target) canEnter() error { return access(t.dir, unix.W_OK) }

func access(fd int, mode uint32) error {
	err := unix.Faccessat2(fd, "", mode, unix.AT_EMPTY_PATH|unix.AT_EACCESS)
	if errors.Is(err, unix.EACCES) || errors.Is(err, unix.EROFS) {
		return err
	}
	return nil
}
