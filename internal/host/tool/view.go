package tool

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/safefile"
)

// A View is the workspace as one conversation knows it. A subagent has its own: it has not seen its parent's reads.
type View struct {
	*Workspace
	// Secrecy tells how the rules treat reading a file. If it is nil, every file is Open.
	Secrecy func(fspath.Path) Secrecy

	*seenFiles
	// Brief keeps the parameter check from a small model, which pays most for each word. A call may still use it.
	Brief bool
}

// Secrecy is how far the rules keep a file's content from the model.
type Secrecy uint8

// The degrees of secrecy.
const (
	Open   Secrecy = iota
	Asked          // reading asks, as it does for any file in that place
	Secret         // reading asks because of what the file is
	Denied
)

// View returns the view of the conversation with that id.
func (w *Workspace) View(conversation string) *View {
	known, _ := w.views.LoadOrStore(conversation, &seenFiles{files: map[string]seenFile{}})
	return &View{Workspace: w, seenFiles: known.(*seenFiles)}
}

// DropView forgets a conversation that has ended.
func (w *Workspace) DropView(conversation string) { w.views.Delete(conversation) }

func (v *View) secrecy(p fspath.Path) Secrecy {
	if v.Secrecy == nil {
		return Open
	}
	return v.Secrecy(p)
}

// A version is the hash of a file's content.
type version [sha256.Size]byte

// A lineRange is the lines from first to last, counted from 1.
type lineRange struct{ first, last int64 }

// A seenFile is what the model knows of one version of a file.
type seenFile struct {
	version version
	lines   int64       // in the file
	shown   []lineRange // by read, in order
	cut     bool        // a line was too long to show
	whole   bool        // the model knows all of it
	own     bool        // the model wrote all of it
}

// firstUnread returns the first line that read has not shown, or 0.
func (s seenFile) firstUnread() int64 {
	next := int64(1)
	for _, r := range s.shown {
		if r.first <= next {
			next = max(next, r.last+1)
		}
	}
	if next > s.lines {
		return 0
	}
	return next
}

// seenFiles holds what one conversation knows of each file, by real path.
type seenFiles struct {
	mu     sync.Mutex
	files  map[string]seenFile
	unsent []string // read since the model's last step
}

func (s *seenFiles) seenFile(path string) (seenFile, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen, ok := s.files[path]
	return seen, ok
}

// noteRead adds a page to what is known of a file with so many lines.
func (s *seenFiles) noteRead(path string, v version, lines int64, pg *page) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.files[path]
	if seen.version != v {
		seen = seenFile{version: v}
	}
	seen.lines, seen.cut = lines, seen.cut || pg.cut
	seen.shown = append(slices.Clone(seen.shown), lineRange{pg.first, pg.first + int64(len(pg.rows)) - 1})
	slices.SortFunc(seen.shown, func(a, b lineRange) int { return cmp.Compare(a.first, b.first) })
	s.files[path], s.unsent = seen, append(s.unsent, path)
}

// noteChange moves what is known of a file on to the version that the model has made.
func (s *seenFiles) noteChange(path string, v version, next *revision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seen, ok := s.files[path]; ok || next.whole {
		s.files[path] = seenFile{version: v, whole: seen.whole || next.whole, own: next.own}
	}
}

// StepStarted says that the model is being sent the results so far. Until then it has not seen what it asked to read.
func (s *seenFiles) StepStarted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, path := range s.unsent {
		if seen := s.files[path]; len(seen.shown) > 0 && !seen.cut && seen.firstUnread() == 0 {
			seen.whole = true
			s.files[path] = seen
		}
	}
	s.unsent = nil
}

// Summarised says that the model has only a summary left of what it read.
func (s *seenFiles) Summarised() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, seen := range s.files {
		s.files[path] = seenFile{version: seen.version}
	}
}

const startAfresh = "To discard it all, move or remove it with bash first"

// mayReplace refuses to replace content that the model does not know. That also keeps it out of the diff.
func (v *View) mayReplace(p fspath.Path, old safefile.Content) error {
	seen, _ := v.seenFile(p.Real)
	switch {
	case len(old.Data) == 0 || seen.own:
		return nil
	case v.secrecy(p) == Denied:
		return errors.New("it exists, and the rules deny reading it, so what it holds would be lost unseen. " +
			"Tell the user")
	case seen.whole:
		return nil
	case seen.cut:
		return errors.New("it has lines too long to read, which would be lost. " +
			"Use edit to change a part. " + startAfresh)
	case len(seen.shown) == 0:
		return errors.New("it exists, and what it holds would be lost. Read it with the read tool first, even if you " +
			"saw it earlier, or use edit to change a part. " + startAfresh)
	case seen.firstUnread() == 0:
		return errors.New("you had not yet seen what it holds. Look at the result of read, then write again")
	}
	return fmt.Errorf("you have read only a part of it, and the rest would be lost. Use edit to change a part, "+
		"or read on with offset=%d. %s", seen.firstUnread(), startAfresh)
}

// mayEdit keeps a secret's lines out of the question and the audit log, until reading it has been allowed.
func (v *View) mayEdit(p fspath.Path, old safefile.Content) error {
	if _, read := v.seenFile(p.Real); !read && len(old.Data) > 0 && v.secrecy(p) >= Secret {
		return errors.New("it may hold secrets, which the diff would show. Read it with the read tool first")
	}
	return nil
}
