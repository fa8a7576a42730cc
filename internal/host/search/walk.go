// Package search finds files by name and lines by content, and skips what git would ignore.
//
// A Tree names the place to search. Its Walk method lists the files, and its Grep method matches a Pattern against
// their lines. The caller must set Tree.Allows, which is asked before anything is entered, named or opened. Both
// methods return a Skipped, which the caller should report so that a partial result is not taken for a whole one.
package search

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/mounts"
	"ambit/internal/host/files/safefile"
)

// Limits that keep a pattern's cost in bounds.
const (
	maxGlob   = 1 << 10
	maxBraces = 8
)

// A Filter chooses files by their path beneath the start of a walk. The zero Filter takes all.
type Filter struct {
	glob
	negated bool
	literal string // the pattern as a name, since a name may hold the characters of a glob
	invalid error
}

// NewFilter parses a pattern with *, **, ?, [a-z] and {a,b}. One without a
// slash matches a name at any depth, and a leading "!" inverts it.
// A pattern also matches the file whose very name it is.
func NewFilter(pattern string) (Filter, error) {
	if len(pattern) > maxGlob || strings.Count(pattern, "{") > maxBraces {
		return Filter{}, fmt.Errorf("a glob may have at most %d bytes and %d pairs of braces", maxGlob, maxBraces)
	}
	var f Filter
	if !doublestar.ValidatePattern(pattern) {
		f.invalid = fmt.Errorf(`%q is not a valid glob: close each [ and {, or put \ before it`, pattern)
	} else {
		pattern, f.negated = strings.CutPrefix(pattern, "!")
	}
	f.literal = strings.TrimPrefix(pattern, "./")
	f.glob = newGlob(f.literal, strings.Contains(pattern, "/"))
	return f, nil
}

// Invalid says why the pattern can match only as a name, if that is so.
func (f Filter) Invalid() error { return f.invalid }

func (f Filter) takes(relative, name string) bool {
	if f.pattern == "" {
		return true
	}
	named := relative == f.literal || !f.anchored && name == f.literal
	return (named || f.invalid == nil && f.matches(relative, name)) != f.negated
}

// depth is how many folders down a match can lie.
func (f Filter) depth() int {
	if f.negated || !f.anchored || strings.Contains(f.pattern, "**") {
		return math.MaxInt
	}
	return strings.Count(f.pattern, "/")
}

// A Tree is the files beneath Start that are neither ignored nor refused.
type Tree struct {
	Start  fspath.Path // if it is a file, the tree is that file alone
	Root   string      // the highest real folder whose ignore files apply
	Filter Filter
	// Allows is asked before a folder is entered and before a file is named or opened.
	Allows func(fspath.Path) bool
	// Fallback, if set, is tried for what this user may not read.
	Fallback Fallback
}

// A Fallback reads with other rights. Admits is asked first about each path.
type Fallback interface {
	Admits(fspath.Path) bool
	Kind(name string) (fs.FileMode, error)
	List(name string, visit func(fs.DirEntry) bool) error
	Open(name string) (*safefile.File, error)
}

// fallsBack reports whether p, on which this user met err, is to be read through the fallback.
func (t Tree) fallsBack(p fspath.Path, err error) bool {
	return t.Fallback != nil && errors.Is(err, fs.ErrPermission) && t.Fallback.Admits(p)
}

// Skipped counts what a search passed over.
type Skipped struct {
	Damaged      []string                   // packed files that were searched only as far as they could be unpacked
	Unresponsive []mounts.UnresponsiveError // mounts that did not answer

	Refused     int // by Allows
	Ignored     int
	Unreadable  int
	Binary      int
	FolderLinks int
}

// unread counts a file that err kept from being read, or names the mount that is the cause.
func (s *Skipped) unread(err error) {
	if unresponsive, ok := errors.AsType[*mounts.UnresponsiveError](err); ok {
		s.addUnresponsive(*unresponsive)
	} else {
		s.Unreadable++
	}
}

func (s *Skipped) addUnresponsive(unresponsive ...mounts.UnresponsiveError) {
	for _, mount := range unresponsive {
		if !slices.Contains(s.Unresponsive, mount) {
			s.Unresponsive = append(s.Unresponsive, mount)
		}
	}
}

// An Entry is a file that a walk found.
type Entry struct {
	fspath.Path
	regular bool
}

// Walk calls visit for each file in order of name, until it returns false.
func (t Tree) Walk(ctx context.Context, visit func(Entry) bool) (Skipped, error) {
	if !t.Allows(t.Start) {
		return Skipped{Refused: 1}, nil
	}
	if !t.Start.Folder {
		info, err := fspath.Lstat(t.Start.Real)
		if t.fallsBack(t.Start, err) {
			kind, err := t.Fallback.Kind(t.Start.Real)
			if err == nil {
				visit(Entry{t.Start, kind.IsRegular()})
			}
			return Skipped{}, err
		}
		if err != nil {
			return Skipped{}, err
		}
		visit(Entry{t.Start, info.Mode().IsRegular()})
		return Skipped{}, nil
	}
	w := walker{Tree: t, visit: visit}
	entries, err := t.list(t.Start)
	if err != nil {
		return Skipped{}, err
	}
	if err = w.folder(ctx, t.Start, entries, w.inherited(t.Start.Real), t.Filter.depth()); errors.Is(err, fs.SkipAll) {
		err = nil
	}
	return w.skipped, err
}

type walker struct {
	Tree
	visit   func(Entry) bool
	skipped Skipped
}

func (t Tree) list(dir fspath.Path) ([]fs.DirEntry, error) {
	var entries []fs.DirEntry
	add := func(entry fs.DirEntry) bool {
		entries = append(entries, entry)
		return true
	}
	err := fspath.List(dir.Real, add)
	if t.fallsBack(dir, err) {
		entries = nil
		err = t.Fallback.List(dir.Real, add)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

func withSlash(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }

// inherited returns the rules of the folders above dir, up to Root.
func (w *walker) inherited(dir string) *ignores {
	if dir == w.Root || !fspath.Within(dir, w.Root) {
		return nil
	}
	parent := filepath.Dir(dir)
	return w.enter(parent, w.inherited(parent), func(name string) bool {
		_, err := fspath.Lstat(filepath.Join(parent, name))
		return err == nil
	})
}

// enter adds the rules of dir to those in force. A repository starts afresh.
func (w *walker) enter(dir string, ig *ignores, has func(name string) bool) *ignores {
	if has(".git") {
		// Git's global ignore file, and the exclude file that a linked worktree shares, are not read.
		ig = w.load(dir, ".git/info/exclude", nil)
	}
	if has(".gitignore") {
		ig = w.load(dir, ".gitignore", ig)
	}
	return ig
}

func (w *walker) load(dir, name string, outer *ignores) *ignores {
	name = filepath.Join(dir, name)
	if !w.Allows(fspath.Path{Typed: name, Real: name}) {
		return outer
	}
	f, err := safefile.Open(name)
	if err != nil {
		return outer
	}
	defer f.Close()
	return &ignores{outer, withSlash(dir), parseIgnores(f)}
}

func (w *walker) folder(ctx context.Context, dir fspath.Path, entries []fs.DirEntry, ig *ignores, depth int) error {
	ig = w.enter(dir.Real, ig, func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	})
	typedDir, realDir, start := withSlash(dir.Typed), withSlash(dir.Real), len(withSlash(w.Start.Real))
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		name := entry.Name()
		p := fspath.Path{Typed: typedDir + name, Real: realDir + name, Folder: entry.IsDir()}
		switch {
		case name == ".git", p.Folder && (depth == 0 || w.inKernelTree(p.Real)):
		case !p.Folder && !w.Filter.takes(p.Real[start:], name):
		case ig.hide(p.Real, name, p.Folder):
			w.skipped.Ignored++
		case !p.Folder:
			if !w.file(p, entry.Type()) {
				return fs.SkipAll
			}
		case !w.Allows(p):
			w.refuse(p)
		default:
			inside, err := w.list(p)
			if fspath.IsUnresponsive(err) {
				mounts.CurrentRemotes().AskBeneath(w.Start.Real)
			}
			if err != nil {
				w.skipped.unread(err)
			}
			if err := w.folder(ctx, p, inside, ig, depth-1); err != nil {
				return err
			}
		}
	}
	return nil
}

// refuse counts a path that may not be read. If its mount does not answer, the mount is reported as the cause: every
// file there is refused, because any of them could be private.
func (w *walker) refuse(p fspath.Path) {
	if remote := mounts.Of(p.Real); remote.JustFailed() {
		if err := remote.Check(); err != nil {
			mounts.CurrentRemotes().AskBeneath(w.Start.Real)
			w.skipped.unread(err)
			return
		}
	}
	w.skipped.Refused++
}

// inKernelTree reports whether name lies in /proc, /sys or /dev, and the walk began outside that tree.
func (w *walker) inKernelTree(name string) bool {
	for _, top := range [...]string{"/proc", "/sys", "/dev"} {
		if fspath.Within(name, top) {
			return !fspath.Within(w.Start.Real, top)
		}
	}
	return false
}

func (w *walker) file(p fspath.Path, kind fs.FileMode) (more bool) {
	if kind&fs.ModeSymlink != 0 {
		target, err := fspath.Resolve("/", p.Real)
		if err == nil && target.Real == p.Real { // Its folder is closed, so where it leads cannot be judged.
			err = fs.ErrPermission
		}
		if err != nil {
			w.skipped.unread(err)
			return true
		}
		if target.Folder {
			w.skipped.FolderLinks++
			return true
		}
		p.Real = target.Real
		if info, err := fspath.Lstat(p.Real); err == nil && !w.inKernelTree(p.Real) {
			kind = info.Mode()
		}
	}
	if !w.Allows(p) {
		w.refuse(p)
		return true
	}
	return w.visit(Entry{p, kind.IsRegular()})
}
