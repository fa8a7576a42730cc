package broker

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

// needFile asks whether t may be read or changed.
func (c *call) needFile(permission effect.Permission, t *target, precheck func() error) error {
	if t.nameless || permission == effect.Edit && c.isOwnOutput(t) {
		return nil
	}
	a := effect.Access{Permission: permission, Path: t.path, Scratch: c.scratch(t)}
	if permission == effect.Edit {
		a.Operation, a.Made = t.edit(), c.made.has(t)
		if c.rewritesHeld(t) {
			a.Barred = barredHeld
		}
	} else {
		a.ForChange, a.WorldReadable = t.changing, t.changing && t.stat.Mode&unix.S_IROTH != 0
		if c.readsUnlinked(t) {
			a.Barred = barredUnlinked
		}
	}
	if t.exists() && c.inProc(t) {
		var err error
		if a.Scratch, err = c.checkProc(t.path.Real, permission == effect.Edit); err != nil {
			return err
		}
		t.ownProcess = a.Scratch
	}
	err := c.need(a, func() error {
		if permission == effect.Edit && c.incidental(t) {
			return unix.EACCES
		}
		if precheck == nil {
			return nil
		}
		return precheck()
	})
	if errors.Is(err, errPending) && permission == effect.Edit && a.Barred == "" {
		c.pending.Unsaved = string(c.whyUnsaved(t))
	}
	return err
}

// isOwnOutput reports a write to one of the command's standard streams, by way of /dev/stdout or the like.
func (c *call) isOwnOutput(t *target) bool {
	return t.dir < 0 && t.viaProc && t.operation == effect.Write && c.own.files[inodeOf(&t.stat)]
}

// inProc reports whether t is on any mount of /proc, whose files take no blocks and have no device.
func (c *call) inProc(t *target) (is bool) {
	if unix.Major(t.stat.Dev) == 0 && t.stat.Blocks == 0 {
		c.withStallWatch(func() { is = onProc(t.fd) })
	}
	return is
}

// scratch reports whether t is in the command's temporary folder, or is its own terminal or shared memory.
func (c *call) scratch(t *target) bool {
	if t.is(unix.S_IFCHR) && c.own.hasTerminal(t.stat.Rdev) {
		// The command may use the terminal that it was given, but may not change its mode or owner to let others in.
		return t.operation != effect.Metadata || t.path.Real != c.own.terminal
	}
	// Replacing shared memory is judged, because the file that is moved there stays after the command ends.
	return t.shared || c.shared.has(t) && t.operation != effect.Replace || fspath.Within(t.path.Real, c.Scratch)
}

// edit says what a change does to t.
func (t *target) edit() effect.Operation {
	if !t.exists() {
		return effect.Create
	}
	return t.operation
}

// change runs do, which has an effect, unless the attempt is out of date or the caller has gone.
func (c *call) change(do func() error) error {
	if c.overtaken {
		return errOvertaken
	}
	// If the caller has gone, its id may have been reused, so the arguments may have come from another process.
	if !c.listener.waiting(c.id) {
		return unix.ESRCH
	}
	return do()
}

// changeUnderUmask is change for a call that may make a file.
func (c *call) changeUnderUmask(do func() error) error {
	if c.overtaken {
		return errOvertaken
	}
	mask, err := c.callersUmask()
	if err != nil {
		return err
	}
	if mask != c.umask {
		restore, private := setThreadUmask(mask, c.umask)
		defer restore()
		if !private { // A container's filter has refused, so no other call may go first and change the umask.
			c.waiting = true
			defer func() { c.waiting = false }()
		}
	}
	return c.change(do)
}

// setThreadUmask gives the current thread its own umask, and keeps the goroutine on that thread until restore is
// called. The umask must not be shared: a call that waits for a slow disk reads it only afterwards, when other calls
// may have changed it.
func setThreadUmask(mask, usual int) (restore func(), private bool) {
	runtime.LockOSThread()
	private = unix.Unshare(unix.CLONE_FS) == nil
	unix.Umask(mask)
	return func() {
		unix.Umask(usual)
		runtime.UnlockOSThread()
	}, private
}

// changed notes a change that has been made to t.
func (c *call) changed(t *target) {
	if fspath.Within(t.path.Real, c.Scratch) {
		c.scratchEmpty = time.Time{}
	}
	if t.shared {
		c.shared.add(t)
	}
	c.recorder(t)()
}

// recorder returns a function that puts a change to t on record, and that needs no lock.
func (c *call) recorder(t *target) func() {
	if !c.forRecord(t) {
		return func() {}
	}
	return func() { c.record(effect.Access{Permission: effect.Edit, Path: t.path, Operation: t.edit()}) }
}

func (c *call) forRecord(t *target) bool { return !t.nameless && !c.scratch(t) && !t.keepsNothing() }

// announce tells the gate that t is about to change. It fails if the change could not be recorded.
func (c *call) announce(t *target) error {
	recorded := true
	if c.forRecord(t) {
		c.asBroker(func() { recorded = c.Gate.BeforeChange(t.path.Real) })
	}
	if !recorded {
		return unix.EIO
	}
	return nil
}

// keepsNothing reports whether this is a write to a device such as /dev/null, or the opening of a new terminal.
func (t *target) keepsNothing() bool {
	const null, zero, full, random, urandom = 3, 5, 7, 8, 9
	if !t.is(unix.S_IFCHR) || t.operation != effect.Write {
		return false
	}
	major, minor := unix.Major(t.stat.Rdev), unix.Minor(t.stat.Rdev)
	return t.stat.Rdev == unix.Mkdev(5, 2) ||
		major == 1 && slices.Contains([]uint32{null, zero, full, random, urandom}, minor)
}

// commit saves the old state, makes a change, and notes it. Do may hang, so it must touch none of the broker's state.
func (c *call) commit(do func() error, save saver, targets ...*target) reply {
	change := c.change
	for _, t := range targets {
		if err := c.announce(t); err != nil {
			return failed(err)
		}
		if !t.exists() {
			change = c.changeUnderUmask
		}
	}
	atStake := targets[len(targets)-1]
	if !c.tracked(atStake) {
		atStake = targets[0]
	}
	err := c.saving(save, atStake, func() error { return change(c.stallWatched(do)) })
	if err == nil {
		for _, t := range targets {
			c.changed(t)
		}
	}
	return reply{err: err}
}

// vacant resolves a name that a call would create, and asks whether it may be created.
func (c *call) vacant(p place, folder bool) (*target, error) {
	t, err := c.unused(p, folder)
	if err != nil {
		return nil, err
	}
	return t, c.needFile(effect.Edit, t, t.canEnter)
}

func (c *call) unused(p place, folder bool) (*target, error) {
	t, err := c.resolve(p)
	switch {
	case err != nil:
		return nil, err
	case t.exists():
		return nil, unix.EEXIST
	case !errors.Is(t.missing, unix.ENOENT), !folder && strings.HasSuffix(t.name, "/"):
		return nil, t.missing
	}
	t.path.Folder = folder
	return t, nil
}

func (c *call) mkdir(p place, mode uint32) reply {
	t, err := c.vacant(p, true)
	if err != nil {
		return failed(err)
	}
	return c.create(func() error { return unix.Mkdirat(t.dir, t.name, mode) }, t)
}

func (c *call) mknod(p place, mode uint32) reply {
	switch mode & unix.S_IFMT {
	case 0, unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK:
	case unix.S_IFCHR, unix.S_IFBLK, unix.S_IFDIR:
		return failed(unix.EPERM)
	default:
		return failed(unix.EINVAL)
	}
	t, err := c.vacant(p, false)
	if err != nil {
		return failed(err)
	}
	return c.create(func() error { return unix.Mknodat(t.dir, t.name, mode, 0) }, t)
}

func (c *call) symlink(address uint64, p place) reply {
	text, err := c.string(address)
	if err == nil && text == "" {
		err = unix.ENOENT
	}
	if err != nil {
		return failed(err)
	}
	t, err := c.vacant(p, false)
	if err != nil {
		return failed(err)
	}
	return c.create(func() error { return unix.Symlinkat(text, t.dir, t.name) }, t)
}

func (c *call) unlink(p place, flags int) reply {
	if flags&^unix.AT_REMOVEDIR != 0 {
		return failed(unix.EINVAL)
	}
	name, err := c.string(p.path)
	if err != nil {
		return failed(err)
	} else if c.isAbsent(name) {
		return failed(unix.ENOENT)
	}
	t, err := c.walk(p.dir, name, entryLast)
	switch {
	case err != nil:
		return failed(err)
	case !t.exists():
		return failed(t.missing)
	case t.dots(): // which no kernel removes
		return failed(unix.Unlinkat(t.dir, t.name, flags))
	}
	// Removing a folder is not covered by a rule for what it holds.
	t.operation, t.path.Folder = effect.Remove, false
	precheck := func() error {
		switch err := t.canEnter(); {
		case effect.InSideFolder(t.path.Real): // The gate's refusal comes first, as it passes for "no such file".
		case err != nil:
			return err
		case t.is(unix.S_IFDIR) && flags == 0:
			return unix.EISDIR
		case !t.is(unix.S_IFDIR) && flags != 0:
			return unix.ENOTDIR
		case t.is(unix.S_IFDIR) && occupied(t): // git, for one, tries to remove each folder above a file
			return unix.ENOTEMPTY
		}
		return nil
	}
	if err := c.needFile(effect.Edit, t, precheck); err != nil {
		return failed(err)
	}
	c.keepCopies(t)
	r := c.commit(func() error { return unix.Unlinkat(t.dir, t.name, flags) }, c.removal(t), t)
	if r.err == nil {
		c.lostName(t)
		delete(c.shared, t.path.Real)
		c.made.removed(t)
	}
	return r
}

func occupied(folder *target) bool {
	f, err := os.Open(ownFDPath(folder.fd))
	if err != nil {
		return false
	}
	defer f.Close()
	names, _ := f.Readdirnames(1)
	return len(names) > 0
}
