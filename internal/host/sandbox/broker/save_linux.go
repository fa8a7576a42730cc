package broker

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/saved"
	"ambit/internal/policy/effect"
)

// Undo is where a command's changes are saved. It is safe for concurrent use.
type Undo interface {
	// Writer may use the disk.
	Writer() *saved.Writer
	// IsCache reports a change that a toolchain makes to its own cache, which is not worth taking back.
	IsCache(effect.Access) bool
	// Lasts is told of a write to a device or to one of the kernel's settings.
	Lasts(file string)
}

// A saver puts a change on record before it is made. It runs under the watch for stalls. Nil has nothing to save.
type saver func(w *saved.Writer, anyway bool) (saved.Batch, error)

func saves(changes ...saved.Change) saver {
	if len(changes) == 0 {
		return nil
	}
	return func(w *saved.Writer, anyway bool) (saved.Batch, error) { return w.BeforeAll(anyway, changes...) }
}

// saving runs change once save has kept the old state of t, or once the gate has agreed to do without.
func (c *call) saving(save saver, t *target, change func() error) error {
	if save == nil || c.overtaken {
		return change()
	}
	anyway := slices.ContainsFunc(c.granted, func(a effect.Access) bool { return a.Unsaved != "" })
	batch, err := c.save(save, anyway)
	if unsaved, ok := errors.AsType[*saved.UnsavedError](err); ok && !errors.Is(err, saved.ErrUnconfirmed) {
		if c.overtaken {
			return errOvertaken
		}
		a := effect.Access{Permission: effect.Edit, Path: t.path, Unsaved: string(unsaved.Reason), Judged: true}
		if a.Operation = t.edit(); t.appending {
			a.Operation = effect.Create // It destroys nothing.
		}
		if err := c.need(a, t.mayChange); err != nil {
			return err
		}
		batch, err = c.save(save, true)
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.error
	} else if err != nil {
		return unix.EIO
	}
	err = change()
	if errors.Is(err, errOvertaken) {
		c.look(batch.Postpone)
	} else {
		c.look(func() { batch.Done(err) })
	}
	return err
}

// save may take long enough to count as a stall. The next try then lets no other call go first, or it would never end.
func (c *call) save(save saver, anyway bool) (batch saved.Batch, err error) {
	if c.savesSlowly {
		c.waiting = true
		defer func() { c.waiting = false }()
	}
	c.look(func() { batch, err = save(c.Undo.Writer(), anyway) })
	c.savesSlowly = c.savesSlowly || c.overtaken
	return batch, err
}

// mayChange checks the caller's rights, so that nobody is asked about a change that would fail.
func (t *target) mayChange() error {
	switch t.edit() {
	case effect.Write:
		if t.alreadyOpen {
			return nil
		}
		return access(t.fd, unix.W_OK)
	case effect.Touch, effect.Metadata:
		return nil
	}
	return t.canEnter()
}

func (t *target) file() saved.File {
	f := saved.File{Path: t.path.Real, Dir: t.dir, Name: t.name, FD: t.fd}
	if t.exists() && !t.adopted {
		f.Stat = &t.stat
	}
	return f
}

// tracked reports whether t has a name whose changes are saved.
func (c *call) tracked(t *target) bool {
	return c.Undo != nil && c.forRecord(t) && !t.unlinked && !t.ownProcess &&
		(!c.isOwnOutput(t) || c.overwritesLog(t))
}

// overwritesLog reports that a standard stream which only appends is opened anew in a way that destroys its content,
// as by `sudo sh -c 'echo x >/dev/stdout' >>log`.
func (c *call) overwritesLog(t *target) bool {
	return c.own.appends.has(t) && !t.appending && t.stat.Size > 0
}

// inCache reports a change that only a cache would miss. It looks at the file only if its maker decides the answer.
func (c *call) inCache(t *target) bool {
	a := effect.Access{Permission: effect.Edit, Path: t.path, Operation: t.edit(), Made: true}
	if c.own.mixed || !c.Undo.IsCache(a) {
		return false
	}
	a.Made = c.made.has(t)
	return c.Undo.IsCache(a)
}

func (c *call) worthSaving(t *target) bool { return c.tracked(t) && !c.inCache(t) }

// whyUnsaved says beforehand why what a change destroys of t cannot be kept, so that one question is enough.
func (c *call) whyUnsaved(t *target) (why saved.Reason) {
	change := saved.Change{Op: saved.Remove, File: t.file()}
	switch op := t.edit(); {
	case op == effect.Write && t.is(unix.S_IFREG) && !t.appending:
		change.Op = saved.Write
	case op != effect.Replace && (op != effect.Remove || t.changing):
		return ""
	}
	if c.worthSaving(t) {
		c.look(func() { why = c.Undo.Writer().Check(change) })
	}
	if why == saved.NotAFile {
		return ""
	}
	return why
}

func (c *call) creation(t *target) saver {
	if !c.worthSaving(t) {
		return nil
	}
	return saves(saved.Change{Op: saved.Create, File: t.file()})
}

func (c *call) removal(t *target) saver {
	if !c.worthSaving(t) {
		return nil
	}
	c.own.mixed = c.own.mixed || t.hasOtherNames()
	return saves(append(c.beforeLosingName(t), saved.Change{Op: saved.Remove, File: t.file(), Scratch: c.Scratch})...)
}

func (t *target) hasOtherNames() bool { return t.is(unix.S_IFREG) && t.stat.Nlink > 1 }

// modification is for a change to the inode of t: a Write, an Append or an Alter.
func (c *call) modification(t *target, op saved.Op) saver {
	switch {
	case c.Undo == nil || t.nameless:
		return nil
	case t.hasOtherNames() && c.scratch(t):
		return c.throughScratch(t, op)
	case !c.tracked(t), !t.hasOtherNames() && c.inCache(t), t.is(unix.S_IFCHR) && t.operation == effect.Touch,
		t.is(unix.S_IFIFO) && op != saved.Alter && c.made.has(t):
		return nil
	case op == saved.Append && t.is(unix.S_IFREG):
		op = c.watchAppending(t)
	}
	change := saved.Change{Op: op, File: t.file()}
	change.OnlyMode = op == saved.Alter && slices.Contains(
		[]int32{unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_UTIMENSAT}, c.nr)
	if op == saved.Alter || !t.exists() {
		return saves(change)
	}
	if t.is(unix.S_IFREG) && !c.made.has(t) && !c.inProc(t) {
		var err error
		if c.withStallWatch(func() { err = t.mayChange() }); err != nil { // No copy is made for an open that must fail.
			return func(*saved.Writer, bool) (saved.Batch, error) { return saved.Batch{}, refusal{err} }
		}
	}
	return func(w *saved.Writer, anyway bool) (saved.Batch, error) {
		if (!t.is(unix.S_IFREG) || unix.Major(t.stat.Dev) == 0) && w.Check(change) == saved.NotAFile {
			c.Undo.Lasts(t.path.Real)
		}
		return w.BeforeAll(anyway, change)
	}
}

// unlessOutdated stands for a change that is made after the attempt has ended.
func (c *call) unlessOutdated() error { return c.change(func() error { return nil }) }

// A refusal is the error with which the kernel would end a call.
type refusal struct{ error }

// throughScratch is for a file in the temporary folder that may have another name outside.
func (c *call) throughScratch(t *target, op saved.Op) saver {
	outside, linked := c.own.linked[inodeOf(&t.stat)]
	if linked && outside == "" || !linked && (op == saved.Alter || c.made.has(t)) {
		return nil
	}
	if op == saved.Append {
		op = saved.Write
	}
	return func(w *saved.Writer, anyway bool) (saved.Batch, error) {
		if id, _, ok := identify(unix.AT_FDCWD, outside); !linked || !ok || id != inodeOf(&t.stat) {
			w.Note(t.path.Real, saved.OtherName)
			return saved.Batch{}, nil
		}
		file := saved.File{Path: outside, Dir: -1, FD: t.fd, Stat: &t.stat}
		return w.BeforeAll(anyway, saved.Change{Op: op, File: file})
	}
}

// beforeLosingName copies a file that has a name in the temporary folder too, or may be open for appending. It could
// then be overwritten unseen, so a link would not keep its bytes.
func (c *call) beforeLosingName(t *target) []saved.Change {
	if !t.is(unix.S_IFREG) || c.own.linked[inodeOf(&t.stat)] == "" && !c.own.appends.has(t) {
		return nil
	}
	return []saved.Change{{Op: saved.Write, File: t.file()}}
}

// lostName follows a removal or a replacement of t.
func (c *call) lostName(t *target) {
	if !t.exists() || !c.tracked(t) {
		return
	}
	id := inodeOf(&t.stat)
	if c.own.linked[id] != "" {
		c.own.linked[id] = ""
	}
	delete(c.own.appends.files, id)
}

func (c *call) linking(old, fresh *target) saver {
	switch {
	case c.tracked(old) && !c.tracked(fresh):
		c.own.linked[inodeOf(&old.stat)] = old.path.Real
		return saves(saved.Change{Op: saved.Mention, File: old.file()})
	case !c.tracked(fresh), c.inCache(fresh) && (!c.tracked(old) || c.made.has(old)):
		return nil
	case !c.tracked(old) && !old.unlinked:
		return c.creation(fresh)
	}
	change := saved.Change{Op: saved.Link, File: old.file(), To: fresh.file()}
	if old.unlinked {
		change.File.Path = ""
	}
	return saves(change)
}

func (c *call) moving(old, fresh *target, exchange bool) saver {
	from, to := c.tracked(old), c.tracked(fresh)
	if from && to && !c.inCache(old) {
		c.own.mixed = c.own.mixed || fresh.hasOtherNames() || c.inCache(fresh)
	}
	switch {
	case !from && !to, from && to && c.inCache(old) && c.inCache(fresh):
		return nil
	case from && to && exchange:
		return saves(saved.Change{Op: saved.Exchange, File: old.file(), To: fresh.file()})
	case from && to:
		move := saved.Change{Op: saved.Move, File: old.file(), To: fresh.file(), Scratch: c.Scratch}
		return saves(append(c.beforeLosingName(fresh), move)...)
	case to && !exchange && c.inCache(fresh):
		return nil
	}
	crossing := saved.Crossing{Path: fresh.path.Real, Scratch: old.path.Real, Arrives: true, Leaves: exchange}
	if from {
		crossing = saved.Crossing{Path: old.path.Real, Scratch: fresh.path.Real, Leaves: true, Arrives: exchange}
	} else if !exchange {
		crossing.First = c.beforeLosingName(fresh)
	}
	return func(w *saved.Writer, anyway bool) (saved.Batch, error) { return w.BeforeCrossing(anyway, crossing) }
}

// replacement is for a file that is written anew in the place of t, from a lock file that then goes.
func (c *call) replacement(lock, t *target) saver {
	if !c.worthSaving(t) {
		return nil
	}
	return saves(append(c.beforeLosingName(t),
		saved.Change{Op: saved.Remove, File: lock.file()}, saved.Change{Op: saved.Create, File: t.file()})...)
}

// readsSideFile reports that the pending access is an open, only for reading, of a file in a side folder.
func (c *call) readsSideFile() bool {
	const others = unix.O_ACCMODE | unix.O_CREAT | unix.O_TRUNC | unix.O_DIRECTORY
	return c.nr == unix.SYS_OPENAT && c.int(2)&others == 0 && !c.pending.Path.Folder &&
		effect.InSideFolder(c.pending.Path.Real)
}

const barredHeld = "a deleted file is kept for undo, so it can be changed only through a descriptor " +
	"that is already open for writing"

// rewritesHeld reports a write to a deleted file that still has a name, which may be in the saved state.
func (c *call) rewritesHeld(t *target) bool {
	return c.Undo != nil && t.unlinked && t.operation == effect.Write && t.stat.Nlink > 0 && !c.scratch(t) &&
		!c.made.has(t)
}
