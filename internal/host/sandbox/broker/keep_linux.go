package broker

import (
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
)

// mayHoldCopies reports whether the temporary folder has anything in it. An empty folder is remembered for a moment,
// or until this command puts something there, so that removing a tree does not check it for each file.
func (c *call) mayHoldCopies() bool {
	if time.Now().Before(c.scratchEmpty) {
		return false
	}
	var empty bool
	if c.asBroker(func() { empty = c.TempFolder.Empty() }); !empty {
		return true
	}
	c.scratchEmpty = time.Now().Add(2 * time.Millisecond)
	return false
}

// keepCopies is called before t is removed, so that a copy in the temporary folder outlasts the session.
func (c *call) keepCopies(t *target) {
	if !c.scratch(t) && c.mayHoldCopies() {
		c.look(func() { c.TempFolder.NoteRemoval(t.path.Real) })
	}
}

// keepBackups is called before t's content may be overwritten, for the same reason.
func (c *call) keepBackups(t *target) {
	if t.is(unix.S_IFREG) && t.stat.Blocks > 0 && !c.scratch(t) && !c.made.has(t) && c.mayHoldCopies() {
		c.look(func() { c.TempFolder.NoteOverwrite(t.path.Real) })
	}
}

// keepMoved is called before a rename, so that what it brings into the temporary folder outlasts the session.
func (c *call) keepMoved(old, fresh *target, flags uint) {
	if flags == 0 {
		c.keepBackups(fresh)
	}
	if flags&unix.RENAME_EXCHANGE != 0 && fspath.Within(old.path.Real, c.Scratch) {
		old, fresh = fresh, old
	}
	if fspath.Within(fresh.path.Real, c.Scratch) && !fspath.Within(old.path.Real, c.Scratch) {
		c.look(func() { c.TempFolder.NoteMoveIn(old.path.Real) })
	}
}
