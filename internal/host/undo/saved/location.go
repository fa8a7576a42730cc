package saved

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// A Location is where one user's new parts go. It is plain data.
type Location struct {
	Stores   []string // the preferred one first
	Session  string
	Key      []byte
	Budget   int64
	InMemory bool
}

func (l Location) writerIn(dir string, begin func(Ref) error) *Writer {
	return NewWriter(Options{
		Store: Store{Dir: dir, Budget: l.Budget}, Session: l.Session, Key: l.Key, Begin: begin, NoSync: l.InMemory,
	})
}

// Writer returns a Writer for the store that Choose names.
func (l Location) Writer(begin func(Ref) error) *Writer { return l.writerIn(l.Choose(), begin) }

// Choose prepares and returns the first store that has some room, or else the last.
func (l Location) Choose() (dir string) {
	for _, dir = range l.Stores {
		var s unix.Statfs_t
		if (Store{Dir: dir}).Prepare() == nil && unix.Statfs(dir, &s) == nil && (s.Blocks == 0 || s.Bavail > 256) {
			break
		}
	}
	return dir
}

// An Edit is the record of one write to one file, as a part of its own. Its methods may overlap, because Save can hang
// on a mount for longer than its caller waits.
type Edit struct {
	Location Location
	Begin    func(Ref) error
	Anyway   bool // as in Change

	mu     sync.Mutex
	lost   Reason
	writer *Writer
	done   func()
}

// Save keeps the file's old state in the first store that can take it. An error means that it must not be written.
func (e *Edit) Save(name string) (first error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, dir := range e.Location.Stores {
		w := e.Location.writerIn(dir, e.Begin)
		done, err := w.BeforeEdit(name, false)
		if err == nil {
			e.writer, e.done = w, done
			return nil
		}
		_, _ = w.Close() // Nothing has changed.
		first = cmp.Or(first, err)
	}
	if first == nil {
		return errors.New("there is no place for saved state")
	}
	if !e.Anyway || errors.Is(first, ErrUnconfirmed) || !errors.As(first, new(*UnsavedError)) {
		return first
	}
	w := e.Location.Writer(e.Begin) // Its record lets undo name what is lost.
	done, err := w.BeforeEdit(name, true)
	if err != nil {
		_, _ = w.Close() // Nothing has changed.
		return err
	}
	e.writer, e.done, e.lost = w, done, reasonFor(first)
	return nil
}

// Lost says why Save has gone on without the old state, or returns "".
func (e *Edit) Lost() Reason {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.lost
}

// CheckEdit says why no store could keep the old state of a file, or returns "". It writes nothing.
func (l Location) CheckEdit(name string) (first Reason) {
	var finder Finder
	defer finder.Close()
	f, err := finder.Find(name)
	if err != nil {
		return ""
	}
	for _, dir := range l.Stores {
		why := l.writerIn(dir, nil).Check(Change{Op: Write, File: f})
		if why != DiskFull && why != TooBig { // Whether it can be read depends on who saves it.
			return ""
		}
		first = cmp.Or(first, why)
	}
	return first
}

// Finish notes how the file was left. The part can be restored even without that.
func (e *Edit) Finish() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.writer != nil {
		e.done()
		_, _ = e.writer.Close()
		e.writer = nil
	}
}

// Erase removes the parts of some sessions, and the store itself if that leaves it empty.
func (s Store) Erase(sessions map[string]bool) error {
	if err := s.dropIf(func(p PartInfo) bool { return sessions[p.Session] }); err != nil {
		return err
	}
	if entries, _ := os.ReadDir(s.Dir); len(entries) == 1 {
		_ = os.Remove(filepath.Join(s.Dir, ".used"))
	}
	_ = unix.Rmdir(s.Dir)
	return nil
}

// Exists reports whether the part is still in its store.
func (r Ref) Exists() bool {
	_, err := os.Lstat(newPart(r).path("log"))
	return err == nil
}
