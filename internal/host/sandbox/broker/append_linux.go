package broker

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/undo/saved"
	"ambit/internal/policy/effect"
)

// Of a large file that is opened for appending, undo saves only the length. A few calls let such a descriptor
// overwrite the file, so the file is copied before they go on.
//
// A look at the call's descriptor is not enough, because another thread can swap it before the kernel uses it. So the
// broker makes the call itself, on the descriptor that it has looked at. If it cannot, it copies each file that the
// call could reach, and from then on copies such files when they are opened.

const anyWriter = unix.O_WRONLY | unix.O_RDWR

// appends holds the files of which undo may have only the length.
type appends struct {
	files map[inode]appended
	// distrusted has the access modes with which an open for appending must count as any other write.
	distrusted int
	// doors has the sockets to ambit's door. A supervisor behind it watches the descriptors that it is sent.
	doors map[inode]bool
}

// An appended has a path and no descriptor, which would keep a deleted file's space and its mount busy.
type appended struct {
	path  string
	modes int // the access modes of its opens
}

func (a *appends) add(id inode, path string, flags int) {
	a.files[id] = appended{path, a.files[id].modes | flags&unix.O_ACCMODE}
}

func (a *appends) has(t *target) bool {
	_, ok := a.files[inodeOf(&t.stat)]
	return ok
}

// moved follows a rename of a file or a folder, or an exchange of two.
func (a *appends) moved(old, fresh *target, exchange bool) {
	if !a.has(old) && !old.is(unix.S_IFDIR) && !exchange {
		return
	}
	for id, file := range a.files {
		if path, ok := movedTo(id, file.path, old, fresh); ok {
			a.add(id, path, 0)
		} else if path, ok := movedTo(id, file.path, fresh, old); ok && exchange {
			a.add(id, path, 0)
		}
	}
}

// movedTo returns a file's new path, if it is or lies beneath what has been moved.
func movedTo(id inode, path string, from, to *target) (string, bool) {
	if id == inodeOf(&from.stat) {
		return to.path.Real, true
	}
	rest, beneath := strings.CutPrefix(path, from.path.Real+"/")
	return to.path.Real + "/" + rest, beneath
}

// onlyAppends reports whether an open with these flags can do no more than add to the file.
func (a *appends) onlyAppends(flags int) bool {
	return flags&(unix.O_APPEND|unix.O_TRUNC) == unix.O_APPEND && flags&a.distrusted == 0
}

// watchAppending returns how an open of t for appending is saved.
func (c *call) watchAppending(t *target) saved.Op {
	var onlyLength bool
	c.look(func() { onlyLength = saved.OnlyLength(t.file()) })
	if !onlyLength {
		return saved.Write
	}
	c.own.appends.add(inodeOf(&t.stat), t.path.Real, t.flags)
	return saved.Append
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
	if o.do != nil && c.Features.TakeSockets {
		if copied, err := c.take(o.fd); err == nil {
			if err := c.saveCopy(copied, o); err != nil {
				return failed(err)
			}
			return reply{err: c.change(c.stallWatched(func() error { return o.do(copied) }))}
		}
	}
	if err := c.saveDescriptor(o); err != nil {
		return failed(err)
	}
	return proceedUnless(c.distrust(o.modes))
}

func proceedUnless(err error) reply { return reply{proceed: err == nil, err: err} }

// saveDescriptor saves what o would destroy through the descriptor that has its number now.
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
	return c.saveHeld(held, o.from)
}

// saveCopy saves what o would destroy through the broker's copy of a descriptor.
func (c *call) saveCopy(copied int, o overwrite) error {
	if len(c.own.appends.files) == 0 {
		return nil
	}
	if flags, _ := unix.FcntlInt(uintptr(copied), unix.F_GETFL, 0); !o.worksWith(flags) {
		return nil
	}
	return c.saveHeld(copied, o.from)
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
		if a.files[id].modes&modes != 0 {
			if err := c.saveInCase(id); err != nil {
				return err
			}
		}
	}
	return nil
}

// saveInCase copies a file that the call could overwrite, though it hardly will. If no copy can be made, the gate is
// told, and the saved length stays good.
func (c *call) saveInCase(id inode) error {
	a := &c.own.appends
	name := a.files[id].path
	var held int
	var err error
	c.look(func() { held, err = unix.Open(name, pinned|unix.O_NOFOLLOW, 0) })
	t := new(target)
	if held, err = c.keep(held, err); err == nil {
		t, err = c.ofHeld(held)
	}
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		return err
	}
	why := saved.OtherName
	if err != nil || inodeOf(&t.stat) != id { // Another program has moved or removed it.
		t.path = fspath.Path{Typed: name, Real: name}
	} else if why = c.whyNoCopy(t); why == "" {
		return c.saveWhole(t)
	}
	if err := c.goWithout(t, why); err != nil {
		return err
	}
	if file, ok := a.files[id]; ok {
		a.files[id] = appended{path: file.path} // Saying so once is enough.
	}
	return nil
}

// saveHeld copies a file if only its length is saved, and if it has something to lose at and after an offset.
func (c *call) saveHeld(held int, from int64) error {
	t, err := c.ofHeld(held)
	if err != nil || !c.own.appends.has(t) || from >= t.stat.Size {
		return err
	}
	// Another command may have removed it, and so left undo a link to these very bytes.
	if t.unlinked && t.stat.Nlink > 0 {
		return c.goWithout(t, saved.OtherName)
	}
	if c.whyNoCopy(t) == saved.NotOwned {
		return c.goWithout(t, saved.NotOwned)
	}
	return c.saveWhole(t)
}

func (c *call) whyNoCopy(t *target) (why saved.Reason) {
	if !c.tracked(t) {
		return ""
	}
	c.look(func() {
		why = saved.NotOwned // It came open through sudo, and this user could not write a copy back.
		if int(t.stat.Uid) == os.Geteuid() || access(t.fd, unix.W_OK) == nil {
			why = c.Undo.Writer().Check(saved.Change{Op: saved.Write, File: t.file()})
		}
	})
	return why
}

func (c *call) saveWhole(t *target) error {
	var save saver
	if t.alreadyOpen = true; c.tracked(t) {
		save = saves(saved.Change{Op: saved.Write, File: t.file()})
	}
	if err := c.saving(save, t, c.unlessOutdated); err != nil {
		return err
	}
	delete(c.own.appends.files, inodeOf(&t.stat))
	return nil
}

// goWithout has the gate agree that t may be overwritten with no copy, and puts that on record.
func (c *call) goWithout(t *target, why saved.Reason) error {
	if c.overtaken {
		return errOvertaken
	}
	a := effect.Access{
		Permission: effect.Edit, Path: t.path, Operation: effect.Write, Unsaved: string(why), Judged: true,
	}
	if err := c.need(a, nil); err != nil {
		return err
	}
	c.look(func() { c.Undo.Writer().Note(t.path.Real, why) })
	return c.unlessOutdated()
}
