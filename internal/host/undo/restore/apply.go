package restore

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/saved"
)

// ErrIncomplete says that some steps were left out. The Plan that comes with it names them.
var ErrIncomplete = errors.New("some files were not restored")

// ErrBlocked says that nothing was restored, because not everything could be.
var ErrBlocked = errors.New("some files cannot be restored")

var errChanged = errors.New("it changed during the restore")

// A Recorder records the restore's own changes. It is a *saved.Writer.
type Recorder interface {
	Before(saved.Change) (saved.Pending, error)
	Restored(h *saved.History, path string)
	Flush() error
}

// Options say how far Apply may go.
type Options struct {
	// Partial restores what can be restored. Without it, one obstacle that is known beforehand stops everything.
	Partial bool
	// Allow, if set, sees the plan just before it is carried out, and stops it with an error. Use it to check that the
	// steps are still those that were approved.
	Allow func(Plan) error
}

type applier struct {
	planner
	ctx    context.Context
	w      Recorder
	second saved.Finder
	opened map[*saved.Node]uint32 // the modes of folders that were opened up
	usable map[*saved.Node]bool
	fixed  map[saved.ID]bool
}

// Apply plans afresh, restores, and returns the steps with the obstacle of each that was left out. The error is
// saved.ErrBusy, ErrBlocked, ErrIncomplete, Allow's or the context's. Close w afterwards in every case.
//
// What the restore itself destroys is saved for a redo if there is room. If there is none, it goes ahead.
func Apply(ctx context.Context, h *saved.History, w Recorder, o Options) (Plan, error) {
	if h.Busy {
		return Plan{Busy: true}, saved.ErrBusy
	}
	a := &applier{
		planner: planner{h: h}, ctx: ctx, w: w, opened: map[*saved.Node]uint32{},
		usable: map[*saved.Node]bool{}, fixed: map[saved.ID]bool{},
	}
	defer a.forget()
	a.open = a.openUp
	a.plan()
	steps, nodes := a.steps()
	steps = append(steps, unrecorded(h)...)
	plan := Plan{Steps: steps}
	var err error
	if !o.Partial && len(plan.Blocked()) > 0 {
		err = ErrBlocked
	} else if o.Allow != nil {
		err = o.Allow(plan)
	}
	if err != nil {
		a.closeFolders(false)
		return plan, err
	}
	successors := make([]*saved.Node, len(nodes))
	for k, n := range nodes {
		if n.Removed() {
			successors[k] = n.Successor()
		}
	}
	a.run()
	for k, n := range nodes {
		if !a.blocked(n) && a.blocked(successors[k]) {
			n = successors[k]
		}
		steps[k].Obstacle, steps[k].Detail = a.of(n).obstacle, a.of(n).detail
	}
	if len(plan.Blocked()) == 0 {
		return plan, nil
	}
	return plan, errors.Join(ErrIncomplete, ctx.Err())
}

func (a *applier) forget() {
	a.finder.Close()
	a.second.Close()
}

// try runs a node's step unless it is blocked, and blocks it if that fails.
func (a *applier) try(n *saved.Node, step func(*saved.Node) error) bool {
	if a.blocked(n) {
		return false
	}
	err := a.ctx.Err()
	if err == nil {
		err = step(n)
	}
	if err != nil {
		a.blockBy(n, err)
	}
	return err == nil
}

// run restores contents, then names from the top down, and only then removes what was created. Going from the top
// means that a folder is never moved into itself.
func (a *applier) run() {
	for n := range a.h.Root.All() {
		if e := a.of(n); e.inPlace != "" && e.seen != nil && !e.seen.IsDir() {
			a.try(n, a.fixInPlace)
		}
	}
	failed := false
	var simple []*saved.Node
	for _, n := range slices.Collect(a.h.Root.AllBefore()) {
		e := a.of(n)
		if e.astray = a.of(n.Before.Parent).astray; n.Removed() || n.Moved() {
			foreseen := a.blocked(n)
			if e.astray {
				a.block(n, Depends, "")
			}
			if a.needsOnlyRename(n) {
				simple = append(simple, n)
				continue
			}
			e.astray = !a.try(n, a.putBack)
			failed = failed || e.astray && !foreseen
		}
	}
	a.takeBack(simple)
	failed = failed || slices.ContainsFunc(simple, a.blocked)
	for _, n := range slices.Backward(slices.Collect(a.h.Root.All())) {
		if n.Created() && failed { // It may be the moved copy of what did not come back.
			a.block(n, Depends, "")
		} else if n.Created() {
			a.try(n, a.remove)
		}
	}
	// A link may go only once the log says that its file is back.
	if a.w.Flush() == nil {
		a.h.Release(a.blocked)
	}
	a.closeFolders(true)
}

// change makes a change on record.
func (a *applier) change(c saved.Change, do func() error) error {
	c.Anyway = !a.lost // What would go may be all that is left of a file that was not saved.
	pending, err := a.w.Before(c)
	if err != nil {
		return err
	}
	err = do()
	if c.Op == saved.Write || c.Op == saved.Alter {
		pending.Done(nil) // It may have been made in part.
	} else {
		pending.Done(err)
	}
	return err
}

// find returns a node's file, if it is still the one that the plan saw.
func (a *applier) find(finder *saved.Finder, n *saved.Node) (saved.File, error) {
	f, err := finder.Find(n.Path())
	if err != nil {
		return f, err
	}
	if f.Stat == nil {
		return f, errChanged
	}
	now, seen := saved.StatOf(f.Stat), a.of(n).seen
	if seen != nil && (now.Ino != seen.Ino || !now.IsDir() && !a.fixed[now.ID] && !now.Alike(*seen)) {
		return f, errChanged
	}
	return f, nil
}

// openUp lets the owner of a read-only folder change it, until closeFolders.
func (a *applier) openUp(n *saved.Node) error {
	if a.usable[n] || os.Geteuid() == 0 {
		return nil
	}
	var finder saved.Finder
	defer finder.Close()
	f, err := a.find(&finder, n)
	if err != nil {
		return err
	}
	a.usable[n] = true
	now := saved.StatOf(f.Stat)
	if !now.IsDir() || !mine(now) || now.Mode&0o700 == 0o700 {
		return nil
	}
	a.opened[n] = now.Mode
	return a.change(saved.Change{Op: saved.Alter, File: f}, func() error { return chmod(f, now.Mode|0o700) })
}

func (a *applier) move(n *saved.Node, to saved.Place) error {
	if err := errors.Join(a.openUp(n.Now.Parent), a.openUp(to.Parent), a.openUp(n)); err != nil {
		return err
	}
	from, err := a.find(&a.finder, n)
	if err != nil {
		return err
	}
	free, err := a.vacancy(to)
	if err != nil {
		return err
	}
	err = a.change(saved.Change{Op: saved.Move, File: from, To: free}, func() error { return renameNew(from, free) })
	if err == nil {
		n.MoveTo(to)
	}
	if saved.StatOf(from.Stat).IsDir() {
		a.forget()
	}
	return err
}

// renameNew gives a file a name that has just been seen to be free.
func renameNew(from, to saved.File) error {
	if err := renameNoReplace(from, to); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return unix.Renameat(from.Dir, from.Name, to.Dir, to.Name)
}

// vacancy returns a free name, in a folder that no other user has swapped in since the plan was made.
func (a *applier) vacancy(at saved.Place) (saved.File, error) {
	f, err := a.nameAt(&a.second, at)
	if err != nil || a.of(at.Parent).remade { // The restore has just made it, and nobody else may enter it yet.
		return f, err
	}
	if f, err = f.Again(); err == nil && f.Stat != nil {
		err = errChanged
	}
	return f, err
}

// nameAt is vacancy for a caller whose change fails by itself if the name is taken.
func (a *applier) nameAt(finder *saved.Finder, at saved.Place) (saved.File, error) {
	f, err := finder.Free(at.Path())
	if seen := a.of(at.Parent).seen; err == nil && seen != nil && !finder.OwnedBy(seen.UID) {
		err = errChanged
	}
	return f, err
}

func aside(folder *saved.Node) saved.Place {
	return saved.Place{Parent: folder, Name: ".ambit-restoring-" + rand.Text()[:12]}
}

// putBack gives a moved or removed node its old name.
func (a *applier) putBack(n *saved.Node) error {
	at := n.Before
	if err := a.openUp(at.Parent); err != nil {
		return err
	}
	other := at.Parent.Has[at.Name]
	if a.blocked(other) {
		return errors.New("the file that has its name cannot be moved")
	}
	if other != nil && n.Removed() && other.Created() && !n.Inode.Old.IsDir() && !a.of(other).seen.IsDir() {
		if done, err := a.replace(n, other); done {
			return err
		}
	}
	if other != nil {
		if err := a.move(other, aside(at.Parent)); err != nil {
			return err
		}
	}
	var err error
	if n.Moved() {
		err = a.move(n, at)
	} else if err = a.recreate(n, at); err == nil {
		return a.arrived(n)
	}
	if err != nil && other != nil {
		err = errors.Join(err, a.move(other, at))
	}
	return err
}

// replace puts a removed file in the place of a created one by a rename, so that the name is never missing.
func (a *applier) replace(n, other *saved.Node) (done bool, err error) {
	if held, _ := n.Inode.Held(); other.Inode == n.Inode || held.Stat != nil &&
		saved.StatOf(held.Stat).ID == a.of(other).seen.ID {
		other.MoveTo(saved.Place{}) // It is that very file.
		return true, a.arrived(n)
	}
	if !other.Inode.Made { // It may be the only way to an inode that is needed under another name.
		return false, nil
	}
	temporary := aside(n.Before.Parent)
	if err := a.recreate(n, temporary); err != nil {
		return true, err
	}
	spare := a.mentionSurvivor(other)
	from, err := a.second.Find(temporary.Path())
	if err != nil || from.Stat == nil {
		return true, errChanged
	}
	to, err := a.find(&a.finder, other)
	if err == nil {
		err = a.change(saved.Change{Op: saved.Move, File: from, To: to, Spare: spare}, func() error {
			return unix.Renameat(from.Dir, from.Name, to.Dir, to.Name)
		})
	}
	if err != nil {
		a.discard(from)
		return true, err
	}
	other.MoveTo(saved.Place{})
	return true, a.arrived(n)
}

// discard removes what the restore has made and cannot use.
func (a *applier) discard(f saved.File) {
	if f, _ = f.Again(); f.Stat != nil {
		_ = a.change(saved.Change{Op: saved.Remove, File: f}, func() error { return unix.Unlinkat(f.Dir, f.Name, 0) })
	}
}

// arrived notes that a removed node is back, and restores an inode that was changed before it was removed.
func (a *applier) arrived(n *saved.Node) error {
	n.MoveTo(n.Before)
	a.w.Restored(a.h, n.Path())
	e := a.of(n)
	e.asLeft, e.oldTime = true, true
	if n.Inode.Old.IsDir() {
		e.inPlace, e.remade, a.usable[n] = Reset, true, true
		return nil
	}
	if n.Inode.Altered {
		return a.fixInPlace(n)
	}
	return nil
}

// mentionSurvivor puts another name of a node's inode on record, from which a redo can link it again.
func (a *applier) mentionSurvivor(n *saved.Node) bool {
	other := a.survivor(n.Inode, n)
	if other == nil {
		return false
	}
	f, err := a.find(&a.finder, other)
	return err == nil && saved.StatOf(f.Stat).ID == a.of(n).seen.ID &&
		a.change(saved.Change{Op: saved.Mention, File: f}, func() error { return nil }) == nil
}

func (a *applier) remove(n *saved.Node) error {
	if err := a.openUp(n.Now.Parent); err != nil {
		return err
	}
	spare := a.mentionSurvivor(n)
	f, err := a.find(&a.finder, n)
	if err != nil {
		return err
	}
	flags := 0
	if saved.StatOf(f.Stat).IsDir() {
		flags = unix.AT_REMOVEDIR
		a.second.Close()
	}
	c := saved.Change{Op: saved.Remove, File: f, Spare: spare}
	if err := a.change(c, func() error { return unix.Unlinkat(f.Dir, f.Name, flags) }); err != nil {
		return err
	}
	n.MoveTo(saved.Place{})
	return nil
}

// closeFolders gives the folders their modes and times, innermost first. With restore false it only undoes openUp.
func (a *applier) closeFolders(restore bool) {
	a.forget()
	for _, n := range slices.Backward(slices.Collect(a.h.Root.All())) {
		e, i := a.of(n), n.Inode
		old := restore && i != nil && !i.Made && i.Old.IsDir() && !a.blocked(n)
		mode, opened := a.opened[n]
		if !old && !opened {
			continue
		}
		f, err := a.find(&a.finder, n)
		if err == nil && old && e.inPlace != "" {
			err = a.change(saved.Change{Op: saved.Alter, File: f}, func() error { return setState(f, i, e.oldTime) })
			opened = false
		} else if err == nil && old && e.oldTime && f.Stat.Mtim.Nano() != i.Old.Mtime {
			// Only the owner may set it, and a folder such as /tmp does not miss it.
			_ = a.change(saved.Change{Op: saved.Mention, File: f}, func() error { return setTime(f, i.Old.Mtime) })
		}
		if err == nil && opened {
			err = chmod(f, mode)
		}
		if err != nil {
			a.blockBy(n, err)
		}
	}
}
