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
//
// # On disk
//
// A part is the folder <store>/<session>/<part>, on which its writer holds a flock. It holds:
//
//   - log: the line "ambit undo 1", then records. Each has a 32-bit length and CRC-32, and then the fields of
//     the type record, as varints and counted strings.
//   - pack-<part>: copied bytes. A record lists its file's pieces, each with a CRC-32. The rest are holes.
//   - a number: a hard link to a removed file.
//   - a random name: a whole copy. It is a reflink, or the base of a difference. Each part that needs it has a link.
//   - sides: the side folders that hold more of the part's links.
//   - size: the bytes that the part holds. The store adds these up in .used.
//
// A deleted file whose only link is the store's comes back by a rename. Its Link record also says that it is restored.
//
// With a key, records are sealed with AES-256-GCM, and content is encrypted with AES-256-CTR. Such a part holds no
// links to removed files. So a file whose other names the turn never touched comes back as a separate copy.
//
// # After a crash
//
// A change is in the log before it is made, and a later record says whether it was made. If the writer died in
// between, the next reader looks at the disk and appends the answer. A torn last record is ignored.
//
// The last records say how each file was left. Without them, a file counts as changed later if its ctime is more than
// two heartbeats past the log's mtime. A living writer keeps that time fresh.
//
// A burst of changes is synced once a second. So a kill loses nothing, but a power cut can lose the end of a burst.
package saved
