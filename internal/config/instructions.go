package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"ambit/internal/host/files/fspath"
)

const maxInstructions = 100

// errNoInstructions is usual for a pattern that is written for all projects.
var errNoInstructions = errors.New("no file matches")

// instructionPatterns accumulate from file to file.
type instructionPatterns []instructionPattern

type instructionPattern struct {
	located
	origin *origin
}

func (p *instructionPatterns) read(d *decoder, n *node) {
	for _, item := range items(n) {
		*p = append(*p, instructionPattern{located{d.text(item), d.source(item.line)}, d.origin})
	}
}

// An instructionSet holds each file once, in the order found.
type instructionSet struct {
	files   []Instruction
	seen    map[string]bool
	entries int
}

// add reports whether path is a file.
func (s *instructionSet) add(path string, project bool) bool {
	if info, err := fspath.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	if resolved := fspath.Real(path); !s.seen[resolved] {
		s.seen[resolved] = true
		s.files = append(s.files, Instruction{path, project})
	}
	return true
}

func (l *loader) instructions() []Instruction {
	set := &instructionSet{seen: map[string]bool{}}
	for _, dir := range slices.Concat(l.layout.machine, l.layout.user, l.layout.late) {
		set.add(filepath.Join(dir.path, "AGENTS.md"), false)
	}
	for _, dir := range l.layout.project {
		if !set.add(filepath.Join(dir, "AGENTS.md"), true) {
			set.add(filepath.Join(dir, "CLAUDE.md"), true)
		}
	}
	for _, p := range l.doc.Patterns {
		if err := l.findInstructions(set, p); err != nil {
			notice := Notice{p.source, fmt.Sprintf("instructions %s: %v", quote(p.text), err)}
			l.doc.Notices = append(l.doc.Notices, notice)
			if !errors.Is(err, errNoInstructions) {
				l.doc.InstructionsLeftOut = append(l.doc.InstructionsLeftOut, notice)
			}
		}
	}
	return set.files
}

// findInstructions looks for a relative pattern in the project's folders, and beside the file that names it.
func (l *loader) findInstructions(set *instructionSet, p instructionPattern) error {
	if strings.Contains(p.text, "://") {
		return errors.New("ambit does not fetch instructions; save the page as a file")
	}
	pattern := fspath.ExpandHome(p.text, l.places.Home)
	dirs := slices.Clone(l.layout.project)
	if !slices.Contains(dirs, p.origin.dir) {
		dirs = append(dirs, p.origin.dir)
	}
	if filepath.IsAbs(pattern) {
		dirs = []string{"/"}
	}
	found := false
	for _, dir := range dirs {
		inProject := slices.Contains(l.layout.project, dir) || dir == l.places.Dir
		project := p.origin.tier == projectTier || !filepath.IsAbs(pattern) && inProject
		base, rest := doublestar.SplitPattern(pattern)
		base = filepath.Join(dir, base)
		if err := fspath.CheckMounts(base); err != nil {
			return err
		}
		counted := countedFS{os.DirFS(base), base, &set.entries}
		err := doublestar.GlobWalk(counted, rest, func(name string, _ fs.DirEntry) error {
			if len(set.files) >= maxInstructions {
				return fmt.Errorf("files past the limit of %d are left out", maxInstructions)
			}
			found = set.add(filepath.Join(base, name), project) || found
			return nil
		}, doublestar.WithNoFollow())
		if err != nil {
			return err
		}
	}
	switch {
	case set.entries > maxEntries:
		return fmt.Errorf("the search stopped at the limit of %d folder entries", maxEntries)
	case !found:
		return errNoInstructions
	}
	return nil
}

// A countedFS stops listing folders at the limit, so that "**" is safe to use from "/".
type countedFS struct {
	fs.FS
	base    string
	entries *int
}

func (c countedFS) ReadDir(name string) ([]fs.DirEntry, error) {
	if *c.entries > maxEntries {
		return nil, nil
	}
	if err := fspath.CheckMounts(filepath.Join(c.base, name)); err != nil {
		return nil, err
	}
	entries, err := fs.ReadDir(c.FS, name)
	*c.entries += len(entries)
	return entries, err
}

// Stat avoids opening the file, which would hang on a FIFO.
func (c countedFS) Stat(name string) (fs.FileInfo, error) {
	return fspath.Stat(filepath.Join(c.base, name))
}
