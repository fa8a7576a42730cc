package saved

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// A Batch is changes on record that one call is about to make. Its zero value is empty.
type Batch struct {
	pending []Pending
	byPath  bool // its files have no descriptors
}

// BeforeAll is Before for changes that happen together. On an error none of them is on record.
func (w *Writer) BeforeAll(anyway bool, changes ...Change) (b Batch, err error) {
	for _, c := range changes {
		if err := b.add(w, c, anyway); err != nil {
			return Batch{}, err
		}
	}
	return b, nil
}

func (b *Batch) add(w *Writer, c Change, anyway bool) error {
	c.Anyway = anyway
	p, err := w.Before(c)
	if err != nil {
		b.Done(err)
	} else if p.w != nil {
		b.pending = append(b.pending, p)
	}
	return err
}

// Done takes the result of the call, as Pending.Done does.
func (b Batch) Done(result error) {
	var finder Finder
	defer finder.Close()
	for _, p := range b.pending {
		if b.byPath && result == nil && p.change.Op == Create {
			if f, err := finder.Free(p.change.File.Path); err == nil {
				p.change.File = f
			}
		}
		p.Done(result)
	}
}

// Postpone is Done for a call that will be tried again. The copies of files that stay in place are kept for then.
func (b Batch) Postpone() {
	for _, p := range b.pending {
		if p.change.Op == Write || p.change.Op == Append || p.change.Op == Alter {
			p.Done(nil)
		} else {
			p.Done(fs.ErrClosed)
		}
	}
}

// A Crossing is a rename between a path that is on record and one whose changes are not reported. An exchange both
// leaves and arrives.
type Crossing struct {
	Path, Scratch   string
	Leaves, Arrives bool
	First           []Change // are recorded before it
}

// BeforeCrossing records a rename of a file or a whole folder. All that leaves is copied, since it may then be changed
// unseen. All that arrives counts as created.
func (w *Writer) BeforeCrossing(anyway bool, c Crossing) (Batch, error) {
	var leaving, arriving []string
	var err error
	if c.Leaves {
		leaving, err = w.treeOf(c.Path, anyway)
	}
	if c.Arrives && err == nil {
		arriving, err = w.treeOf(c.Scratch, anyway)
	}
	if err != nil {
		return Batch{}, err
	}
	var finder Finder
	defer finder.Close()
	b, err := w.BeforeAll(anyway, c.First...)
	if err != nil {
		return Batch{}, err
	}
	b.byPath = true
	for _, name := range slices.Backward(leaving) {
		if f, _ := finder.Find(name); f.Stat != nil {
			if err := b.add(w, Change{Op: Remove, File: f, copies: true}, anyway); err != nil {
				return Batch{}, err
			}
		}
	}
	for k, name := range arriving {
		arrival := Change{Op: Create, File: File{Path: c.Path + strings.TrimPrefix(name, c.Scratch), Dir: -1, FD: -1}}
		if there, err := finder.Find(arrival.File.Path); err == nil && k == 0 && !c.Leaves {
			arrival.File = there
		} else {
			arrival.occupant = there.Stat
		}
		if err := b.add(w, arrival, anyway); err != nil {
			return Batch{}, err
		}
	}
	return b, nil
}

// treeOf lists a file or folder, and each folder before its entries.
func (w *Writer) treeOf(top string, anyway bool) (names []string, err error) {
	err = filepath.WalkDir(top, func(name string, _ fs.DirEntry, err error) error {
		switch {
		case err == nil:
			names = append(names, name)
		case anyway:
			w.Note(name, Unreadable)
		default:
			return &UnsavedError{Path: name, Reason: Unreadable, Err: err}
		}
		return nil
	})
	return names, err
}
