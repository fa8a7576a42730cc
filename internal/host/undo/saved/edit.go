package saved

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// BeforeEdit records that the file at a real path is about to get new content. The caller then writes it, in place or
// by a rename, making it and its folders if they are missing, and calls done. If the old state cannot be saved and
// anyway is false, the error is an *UnsavedError. To remove a file, use Finder and Before.
func (w *Writer) BeforeEdit(name string, anyway bool) (done func(), err error) {
	w.digests = true
	var finder Finder
	defer finder.Close()
	f, err := finder.Find(name)
	outer := func() {}
	if errors.Is(err, fs.ErrNotExist) {
		// The record of each missing folder goes first, and all are settled after the one write.
		f = File{Path: name, Dir: -1}
		outer, err = w.BeforeEdit(path.Dir(name), anyway)
	}
	if err != nil {
		return nil, err
	}
	p, err := w.Before(Change{Op: Write, File: f, Anyway: anyway, renews: true})
	if err != nil {
		outer()
		return nil, err
	}
	return func() {
		var finder Finder
		defer finder.Close()
		if p.change.File, _ = finder.Find(name); f.Stat == nil && p.change.File.Stat == nil {
			p.Done(fs.ErrNotExist)
		} else {
			p.Done(nil) // A write that failed may have changed the file all the same.
		}
		outer()
	}, nil
}

// digestOf returns the SHA-256 of a regular file, or "" if it cannot be read.
func digestOf(f File) string {
	if !StatOf(f.Stat).IsRegular() {
		return ""
	}
	source, err := f.Open(unix.O_RDONLY)
	if err != nil {
		return ""
	}
	defer source.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, source); err != nil {
		return ""
	}
	return string(hash.Sum(nil))
}

// HoldsAsEdited reports whether a file has the content, mode and owner that an edit left, however it got them.
func (i *Inode) HoldsAsEdited(f File) bool {
	now := StatOf(f.Stat)
	return !i.disturbed && i.Left != nil && i.digest != "" && i.Left.SameAccess(now) && i.Left.Size == now.Size &&
		digestOf(f) == i.digest
}

// An OldEdit is an undo copy as version 2 of sessions.db holds it.
type OldEdit struct {
	Path    string
	Existed bool
	Old     []byte
	NewHash [sha256.Size]byte
	Removed bool // the edit removed the file, as the undo of its making did
}

// Import records a turn's old edits, oldest first, as if they had just been made. A file that holds anything but what
// the edits left counts as changed later, so import them right before each attempt to restore them.
func (w *Writer) Import(edits []OldEdit) error {
	if err := w.start(); err != nil {
		return err
	}
	byPath := map[string][]OldEdit{}
	for _, e := range edits {
		byPath[e.Path] = append(byPath[e.Path], e)
	}
	for _, e := range edits {
		if list := byPath[e.Path]; list != nil {
			if err := w.importFile(list); err != nil {
				return err
			}
			delete(byPath, e.Path)
		}
	}
	return nil
}

func (w *Writer) importFile(edits []OldEdit) error {
	first, last := edits[0], edits[len(edits)-1]
	var finder Finder
	defer finder.Close()
	f, _ := finder.Find(first.Path)
	now := Stat{Mode: unix.S_IFREG}
	var sum [sha256.Size]byte
	if f.Stat != nil {
		now = StatOf(f.Stat)
		copy(sum[:], digestOf(f))
	}
	if first.Existed && sum == sha256.Sum256(first.Old) || !first.Existed && f.Stat == nil {
		return nil
	}
	// A copy was saved before its write, which could still fail.
	intact := sum == last.NewHash || last.Existed && sum == sha256.Sum256(last.Old)
	for i, e := range edits[1:] {
		intact = intact && (sha256.Sum256(e.Old) == edits[i].NewHash || bytes.Equal(e.Old, edits[i].Old))
	}
	r := &record{Op: Create, Seq: w.seq.Add(1), Path: first.Path, Old: now}
	if first.Existed {
		r.Op, r.Copy = Write, &Content{size: int64(len(first.Old))}
		r.Old.Mode, r.Old.Size, r.Old.Mtime = unix.S_IFREG|now.Mode&0o7777, r.Copy.size, time.Now().UnixNano()
		for at := 0; at < len(first.Old); at += maxExtent {
			piece := bytes.Clone(first.Old[at:min(at+maxExtent, len(first.Old))])
			if err := w.pack(r.Copy, int64(at), piece); err != nil {
				return err
			}
		}
		w.held.Add(r.Copy.size)
	}
	if last.Removed && f.Stat == nil { // The copy has no mode, so it gets that of a new file.
		r.Op, r.HasAttrs = Remove, false
		r.Old.Mode, r.Old.Links = unix.S_IFREG|0o644&^umask(), 1
		r.Old.UID, r.Old.GID, r.Old.Ino = uint32(os.Geteuid()), uint32(os.Getegid()), r.Seq
		return w.write(true, r, &record{Op: opDone, Seq: r.Seq})
	}
	stamp := &record{Op: opStamp, Path: first.Path, Old: now}
	if !intact {
		stamp.Old = Stat{ID: now.ID}
	}
	return w.write(true, r, &record{Op: opDone, Seq: r.Seq, Old: Stat{ID: now.ID}}, stamp)
}

// umask can be read only by setting it, so for that moment it is the strictest.
func umask() uint32 {
	mask := unix.Umask(0o077)
	unix.Umask(mask)
	return uint32(mask)
}
