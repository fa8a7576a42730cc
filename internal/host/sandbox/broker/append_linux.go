package broker

import (
	"maps"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/saved"
)

// Of a large file that is opened for appending, undo saves only the length. A few calls let such a descriptor
// overwrite the file, so the file is copied before they go on.
//
// A look at the call's descriptor is not enough, because another thread can swap it before the kernel uses it. So the
// broker makes the call itself, on the descriptor that it has looked at. If it cannot, it copies each file that the
// call could reach, and from then on copies such files when they are opened.

const (
	// maxAppended bounds the descriptors that the broker holds for this. Further files are copied.
	maxAppended = 1024
	anyWriter   = unix.O_WRONLY | unix.O_RDWR
)

// appends holds the files of which undo may have only the length.
type appends struct {
	files map[inode]appended
	// distrusted has the access modes with which an open for appending must count as any other write.
	distrusted int
	// doors has the sockets to ambit's door. A supervisor behind it watches the descriptors that it is sent.
	doors map[inode]bool
}

type appended struct {
	pin   int // finds the file again, wherever it is moved
	modes int // the access modes of its opens
}

// add reports whether the file of fd is now watched.
func (a *appends) add(fd, flags int) bool {
	id := inodeAt(fd)
	file, known := a.files[id]
	if !known {
		if len(a.files) >= maxAppended {
			return false
		}
		var err error
		if file.pin, err = unix.Open(ownFDPath(fd), pinned, 0); err != nil {
			return false
		}
	}
	file.modes |= flags & unix.O_ACCMODE
	a.files[id] = file
	return true
}

func (a *appends) has(t *target) bool {
	_, ok := a.files[inodeOf(&t.stat)]
	return ok
}

func (a *appends) forget(id inode) {
	if file, ok := a.files[id]; ok {
		closeFD(file.pin)
		delete(a.files, id)
	}
}

// onlyAppends reports whether an open with these flags can do no more than add to the file.
func (a *appends) onlyAppends(flags int) bool {
	return flags&(unix.O_APPEND|unix.O_TRUNC) == unix.O_APPEND && flags&a.distrusted == 0
}

// watchAppending returns how an open of t for appending is saved.
func (c *call) watchAppending(t *target) saved.Op {
	var onlyLength bool
	c.look(func() { onlyLength = saved.OnlyLength(t.file()) })
	if onlyLength && c.own.appends.add(t.fd, t.flags) {
		return saved.Append
	}
	return saved.Write
}

func (c *call) ftruncate() reply {
	length := int64(c.args[1])
	return c.resizing(length, func(fd int) error { return unix.Ftruncate(fd, length) })
}

func (c *call) fallocate() reply {
	mode, offset, length := uint32(c.args[1]), int64(c.args[2]), int64(c.args[3])
	return c.resizing(offset, func(fd int) error { return unix.Fallocate(fd, mode, offset, length) })
}

// resizing handles a call that destroys what lies at and after an offset.
func (c *call) resizing(from int64, do func(fd int) error) reply {
	if c.limit(unix.RLIMIT_FSIZE, "Max file size") != unix.RLIM_INFINITY {
		do = nil // The kernel would hold the call to the broker's limit.
	}
	return c.overwriting(overwrite{c.int(0), anyWriter, from, do})
}

// setFlags handles an F_SETFL that leaves out O_APPEND.
func (c *call) setFlags() reply {
	flags := c.int(2)
	o := overwrite{fd: c.int(0), modes: anyWriter}
	if flags&unix.O_ASYNC == 0 { // That flag notes the descriptor's number, and on a terminal the calling process.
		o.do = func(fd int) error {
			_, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags)
			return err
		}
	}
	return c.overwriting(o)
}

func (c *call) mapShared() reply { return c.overwriting(overwrite{fd: c.int(4), modes: unix.O_RDWR}) }

// submit handles io_submit, whose requests can ask a descriptor that appends to write anywhere. They lie in memory
// that other processes may share, so it is no use to look at them.
func (c *call) submit() reply { return proceedUnless(c.distrust(anyWriter)) }

// An overwrite is a call that lets a descriptor which appends destroy some of its file.
type overwrite struct {
	fd    int
	modes int                // the access modes with which it works
	from  int64              // where the damage starts
	do    func(fd int) error // nil if only the kernel can make the call
}

func (c *call) overwriting(o overwrite) reply {
	a := &c.own.appends
	if c.Undo == nil || len(a.files) == 0 && o.modes&^a.distrusted == 0 {
		return reply{proceed: true}
	}
	if c.aloneWithDescriptors() {
		return proceedUnless(c.saveDescriptor(o))
	}
	if o.do == nil || !c.Features.TakeSockets {
		return proceedUnless(c.distrust(o.modes))
	}
	copied, err := c.take(o.fd)
	if err != nil {
		return proceedUnless(c.distrust(o.modes))
	}
	if err := c.saveCopy(copied, o); err != nil {
		return failed(err)
	}
	return reply{err: c.change(c.stallWatched(func() error { return o.do(copied) }))}
}

func proceedUnless(err error) reply { return reply{proceed: err == nil, err: err} }

// saveDescriptor saves what o would destroy through a descriptor that cannot be swapped.
func (c *call) saveDescriptor(o overwrite) error {
	if len(c.own.appends.files) == 0 {
		return nil
	}
	if copied, err, quick := c.borrow(o.fd); quick {
		if _, err := c.keep(copied, err); err != nil {
			return err
		}
		return c.saveCopy(copied, o)
	}
	_, flags, listed := c.openFile(infoOf(strconv.Itoa(int(c.tid)), o.fd))
	if listed && !o.worksWith(int(flags)) {
		return nil
	}
	held, err := c.pin(o.fd)
	if err != nil {
		return err
	}
	return c.saveWhole(held, o.from)
}

// saveCopy saves what o would destroy through the broker's copy of a descriptor.
func (c *call) saveCopy(copied int, o overwrite) error {
	if len(c.own.appends.files) == 0 {
		return nil
	}
	if flags, _ := unix.FcntlInt(uintptr(copied), unix.F_GETFL, 0); !o.worksWith(flags) {
		return nil
	}
	return c.saveWhole(copied, o.from)
}

func (o overwrite) worksWith(flags int) bool { return flags&unix.O_APPEND != 0 && flags&o.modes != 0 }

// saveSent saves the file of a descriptor that is sent to a socket, as another command's broker would not watch it.
func (c *call) saveSent(socket, copied int) error {
	if c.Undo == nil || len(c.own.appends.files) == 0 || c.own.appends.doors[inodeAt(socket)] {
		return nil
	}
	return c.saveCopy(copied, overwrite{modes: anyWriter})
}

// distrust saves each file that was opened with one of the access modes, and has later ones saved when they are opened.
func (c *call) distrust(modes int) error {
	if c.Undo == nil {
		return nil
	}
	a := &c.own.appends
	a.distrusted |= modes
	for _, id := range slices.Collect(maps.Keys(a.files)) {
		if a.files[id].modes&modes == 0 {
			continue
		}
		// If the save stalls, another call may close the pin.
		held, err := c.keep(unix.FcntlInt(uintptr(a.files[id].pin), unix.F_DUPFD_CLOEXEC, 0))
		if err == nil {
			err = c.saveWhole(held, 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// saveWhole copies a file if only its length is saved, and if it has something to lose at and after an offset.
func (c *call) saveWhole(held int, from int64) error {
	t, err := c.ofHeld(held)
	if err != nil || !c.own.appends.has(t) || from >= t.stat.Size {
		return err
	}
	t.alreadyOpen = true
	save := func(w *saved.Writer, anyway bool) (saved.Batch, error) {
		switch {
		case int(t.stat.Uid) == os.Geteuid() || access(t.fd, unix.W_OK) == nil:
			return w.BeforeAll(anyway, saved.Change{Op: saved.Write, File: t.file()})
		case !anyway: // It came open through sudo, and this user could not write a copy back.
			return saved.Batch{}, &saved.UnsavedError{Path: t.path.Real, Reason: saved.NotOwned}
		}
		w.Note(t.path.Real, saved.NotOwned)
		return saved.Batch{}, nil
	}
	if !c.tracked(t) {
		save = nil
	}
	if err := c.saving(save, t, c.unlessOutdated); err != nil {
		return err
	}
	c.own.appends.forget(inodeOf(&t.stat))
	return nil
}
