// Package saved records changes to files before they are made, and keeps the old state within a budget.
// Package restore takes them back. Both know only files: they ask nobody and judge nothing.
//
// A Store is a private folder of the user who makes the changes. A part is what one Writer put there: the changes of
// one command, one edit or one undo. A Ref names a part, and is all that a caller has to remember.
//
// # Recording
//
// NewWriter touches no file. The part is made at the first change, after Options.Begin has returned.
//
//	change := saved.Change{Op: saved.Remove, File: saved.File{Path: p, Dir: dir, Name: name, FD: fd, Stat: &stat}}
//	pending, err := w.Before(change)
//	if err != nil {
//		// Always an *UnsavedError. Ask, and on a yes set change.Anyway and call Before again.
//	}
//	err = unix.Unlinkat(dir, name, 0)
//	pending.Done(err)
//
// Check tells beforehand what Before would refuse. BeforeEdit is Before for a caller that has only a path.
// Checkpoint and Close note how each file was left, and return a Summary.
//
// Call the Writer with the rights of the store's owner, not with those borrowed from a command. It needs to write in
// the store, and gains from being let to link into it and into side folders (see SidePrefix). Report every change to a
// file that has a name, also to one that the command made: the Writer knows what needs no saving. Leave out scratch
// files, and files reached by a descriptor whose name is gone. Renames across that border go through
// BeforeCrossing. A link out of a scratch folder is a Create, and a write through a link into one is a Write.
//
// # Reading
//
// Load replays parts into a History: a tree of names before and a tree of names after, which share their nodes.
//
// # Keeping
//
// Writers keep the budget themselves, by dropping the oldest parts. Store has Drop, Erase and Usage for
// purge, retention and doctor.
package saved
