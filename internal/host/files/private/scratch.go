package private

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
)

// A Scratch is a session's temporary folder. What commands make there ends with the session. What they move there
// may be the only copy of a user's file, and stays. It holds:
//
//	tmp/       the commands' TMPDIR
//	bin/       ambit's own programs; locked while a command runs
//	departed   a line for each trait of a file that a command has taken away from its place outside tmp,
//	           and one for each loss
//	unwatched  there if a command may have destroyed something that departed lacks
//	kept       there once all but the moved files have gone, and the user has been told
type Scratch string

// ScratchPrefix begins the name of each Scratch.
const ScratchPrefix = "ambit-"

// Temp is the commands' TMPDIR.
func (s Scratch) Temp() string { return s.path("tmp") }

// Bin is the folder for ambit's own programs.
func (s Scratch) Bin() string { return s.path("bin") }

func (s Scratch) path(name string) string { return string(s) + "/" + name }

func (s Scratch) has(name string) bool {
	_, err := os.Lstat(s.path(name))
	return err == nil
}

// Use keeps the folder from being cleared until release is called. Otherwise a copy could be removed while mv is still
// at work.
func (s Scratch) Use() (release func()) {
	if s != "" {
		if lock, err := Shared(s.Bin(), 0); err == nil {
			return lock.Unlock
		}
	}
	return func() {}
}

// MarkUnwatched notes that a command may move or destroy data unseen: it has no supervisor, or it can ask a server to.
// Any file here may then be the last copy of something.
func (s Scratch) MarkUnwatched() {
	if s != "" {
		_ = os.WriteFile(s.path("unwatched"), nil, 0o600)
	}
}

// Empty reports whether commands have nothing in the folder.
func (s Scratch) Empty() bool { return s == "" || empty(s.Temp()) }

// NoteRemoval notes that a file elsewhere is about to be removed. A copy of it here is then the only one.
func (s Scratch) NoteRemoval(path string) {
	if s != "" && !empty(s.Temp()) {
		s.note(append(traits(path), s.loss(path)...))
	}
}

// NoteOverwrite notes that the content of a file elsewhere may be about to go. Its name does not count as a trait,
// because the new content is often prepared here under that name.
func (s Scratch) NoteOverwrite(path string) {
	if s != "" && !empty(s.Temp()) && s.predates(path) {
		s.note(append(traits(path)[1:], s.loss(path)...))
	}
}

// NoteMoveIn notes that a file or a tree is about to be renamed into the folder.
func (s Scratch) NoteMoveIn(path string) {
	if s == "" {
		return
	}
	var all []string
	_ = filepath.WalkDir(path, func(name string, _ fs.DirEntry, _ error) error {
		all = append(all, traits(name)...)
		return nil
	})
	s.note(all)
}

// note appends lines to the file "departed". It never fails, because a command must be able to remove files when the
// disk is full.
func (s Scratch) note(traits []string) {
	f, err := os.OpenFile(s.path("departed"), os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err == nil {
		_, err = f.WriteString("\n" + strings.Join(traits, "\n"))
		err = cmp.Or(err, f.Close())
	}
	if err != nil {
		s.MarkUnwatched()
	}
}

// traits returns hashes of a file's name and content. The name identifies a copy that was edited, and the content
// identifies one that was renamed. Only the start of the content counts, because a log grows between its copy and its
// removal.
func traits(path string) []string {
	found := []string{trait("name", filepath.Base(path))}
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return found
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return found
	}
	defer f.Close()
	head := make([]byte, min(info.Size(), 4096))
	n, _ := io.ReadFull(f, head)
	return append(found, trait("start", string(head[:n])))
}

func trait(kind, value string) string {
	h := fnv.New64a()
	_, _ = io.WriteString(h, kind+"/"+value)
	return fmt.Sprintf("%016x", h.Sum64())
}

// arrivals tells the files that were moved into a Scratch from those that were made there.
type arrivals struct {
	departed  map[string]bool
	began     time.Time // zero if the file system does not say
	unwatched bool
	lastLoss  time.Time
}

func (s Scratch) arrivals() arrivals {
	a := arrivals{departed: map[string]bool{}, began: fspath.BirthTime(string(s)), unwatched: s.has("unwatched")}
	if f, err := os.Open(s.path("departed")); err == nil {
		defer f.Close()
		for lines := bufio.NewScanner(f); lines.Scan(); {
			line := lines.Text()
			if !strings.Contains(line, " ") {
				a.departed[line] = true
			} else if when, ok := lostAt(line); ok && when.After(a.lastLoss) {
				a.lastLoss = when
			}
		}
	}
	return a
}

func (a arrivals) includes(path string) bool {
	var st unix.Stat_t
	if err := unix.Lstat(path, &st); err != nil { // What is too deep to look at may have been moved here.
		return errors.Is(err, unix.ENAMETOOLONG) && len(a.departed) > 0
	}
	folder := st.Mode&unix.S_IFMT == unix.S_IFDIR
	if folder && !empty(path) { // Each thing in it is looked at.
		return false
	}
	born := fspath.BirthTime(path)
	if !born.IsZero() && born.Before(a.began) && (folder || st.Nlink == 1 || a.unwatched) {
		return true
	}
	// Across file systems, mv makes a copy and gives it the original's time. So does tar, so this test is used only if
	// a command ran unwatched.
	if a.unwatched && time.Unix(st.Mtim.Unix()).Before(cmp.Or(born, time.Unix(st.Ctim.Unix()))) {
		return true
	}
	if (a.unwatched || born.Before(a.lastLoss)) && hasContent(path) {
		return true
	}
	return len(a.departed) > 0 && slices.ContainsFunc(traitsOfCopy(path), func(t string) bool { return a.departed[t] })
}

// traitsOfCopy is traits plus the name without its last extension, so that app.log.gz counts as a copy of app.log.
func traitsOfCopy(path string) []string {
	name := filepath.Base(path)
	return append(traits(path), trait("name", strings.TrimSuffix(name, filepath.Ext(name))))
}

// Clear removes the folder, except for files that were moved there. It reports whether it kept any.
func (s Scratch) Clear() (kept bool) {
	if s == "" {
		return false
	}
	const stopping = 6 * time.Second // how long the commands of a killed session can take to end
	held, err := lock(func() (*os.File, error) { return os.Open(s.Bin()) }, syscall.LOCK_EX, stopping)
	if err == nil {
		defer held.Unlock()
	}
	moved := s.arrivals()
	if s.has("kept") { // Check this after reading the notes: Release makes it before it removes them.
		return true
	}
	keep := func(path string) bool { return path != s.Temp() && moved.includes(path) }
	if removeTree(unix.AT_FDCWD, s.Temp(), s.Temp(), keep) {
		return true
	}
	RemoveTree(string(s))
	return false
}

// Release is Clear for a caller who can tell the user. If files are kept, it calls tell, and no one clears them later.
func (s Scratch) Release(tell func(notice string)) {
	if s.has("kept") || !s.Clear() {
		return
	}
	tell("temporary files that may be the only copy of something were kept in " + s.Temp() +
		". Move or delete them: the system may empty that place, and a reboot often does.")
	if os.WriteFile(s.path("kept"), nil, 0o600) != nil {
		return
	}
	entries, _ := os.ReadDir(string(s))
	for _, entry := range entries {
		if name := entry.Name(); name != "tmp" && name != "kept" {
			RemoveTree(s.path(name))
		}
	}
}
