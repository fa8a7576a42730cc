package saved

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// MoveOut records a move of the file or folder at a real path to a place whose changes are not reported, such as a
// scratch folder, and runs move. All of it is copied, since it may be changed there unseen. If something cannot be
// saved and anyway is false, move is not run and the error is an *UnsavedError.
func (w *Writer) MoveOut(from string, anyway bool, move func() error) error {
	names, err := w.treeOf(from, anyway)
	var finder Finder
	defer finder.Close()
	var all []Pending
	for _, name := range slices.Backward(names) {
		if f, _ := finder.Find(name); f.Stat != nil && err == nil {
			var p Pending
			p, err = w.Before(Change{Op: Remove, File: f, Anyway: anyway, copies: true})
			all = append(all, p)
		}
	}
	if err == nil {
		err = move()
	}
	for _, p := range all {
		p.Done(err)
	}
	return err
}

// MoveIn is MoveOut for the other direction: all that arrives at to counts as created, and replaces what is there.
func (w *Writer) MoveIn(from, to string, anyway bool, move func() error) error {
	names, err := w.treeOf(from, anyway)
	var finder Finder
	defer finder.Close()
	var all []Pending
	for k := 0; k < len(names) && err == nil; k++ {
		f := File{Path: to + strings.TrimPrefix(names[k], from), Dir: -1, FD: -1}
		if k == 0 {
			if f, err = finder.Find(to); err != nil {
				return err
			}
		}
		var p Pending
		p, err = w.Before(Change{Op: Create, File: f, Anyway: anyway})
		all = append(all, p)
	}
	if err == nil {
		err = move()
	}
	for _, p := range all {
		p.change.File, _ = finder.Find(p.change.File.Path)
		p.Done(err)
	}
	return err
}

// treeOf lists a file or folder, and each folder before its entries.
func (w *Writer) treeOf(top string, anyway bool) (names []string, err error) {
	err = filepath.WalkDir(top, func(name string, _ fs.DirEntry, err error) error {
		switch {
		case err == nil:
			names = append(names, name)
		case anyway:
			w.noteBeyond(name, Unreadable)
		default:
			return &UnsavedError{Path: name, Reason: Unreadable, Err: err}
		}
		return nil
	})
	return names, err
}
