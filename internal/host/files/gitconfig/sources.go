package gitconfig

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ambit/internal/host/files/fspath"
)

const (
	maxDepth = 10 // of includes, as in git
	maxSize  = 16 << 20
)

// hookNames are the programs that git looks for in a folder of hooks.
const hookNames = `
	applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit
	pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update
	reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate post-index-change`

// A Repository is where git finds its config.
type Repository struct {
	Top     string   // the work tree, or the git folder of a bare repository
	GitDirs []string // its own git folder and, for a linked worktree, the common one
	Home    string
}

// At returns the repository whose work tree or git folder is dir. It only guesses, by one file, that there is one.
func At(dir, home string) (r Repository, ok bool) {
	git := dir + "/.git"
	var stat syscall.Stat_t
	switch {
	case syscall.Stat(git, &stat) != nil:
		if git = dir; syscall.Lstat(dir+"/HEAD", &stat) != nil {
			return r, false
		}
	case stat.Mode&syscall.S_IFMT == syscall.S_IFREG:
		git = from(dir, strings.TrimSpace(strings.TrimPrefix(read(git), "gitdir:")))
	}
	r = Repository{Top: dir, GitDirs: []string{git}, Home: home}
	if common := strings.TrimSpace(read(git + "/commondir")); common != "" {
		r.GitDirs = append(r.GitDirs, from(git, common))
	}
	return r, true
}

// Sources lists the places that the repository's config, and the further config files given, make git take
// code from: included files, whatever their conditions, and the folders that core.hooksPath names.
// Each is listed both as written and as resolved.
func (r Repository) Sources(configs ...string) []string {
	s := search{Repository: r}
	for _, dir := range r.GitDirs {
		s.follow(dir+"/config", 0)
		s.follow(dir+"/config.worktree", 0)
	}
	for _, name := range configs {
		s.follow(name, 0)
	}
	return s.found
}

// LinkedHooks lists the files that the hooks in these folders are links to.
func LinkedHooks(folders ...string) []string {
	var files []string
	for _, folder := range folders {
		if fspath.CheckMounts(folder) != nil {
			continue
		}
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if entry.Type()&os.ModeSymlink == 0 || !slices.Contains(strings.Fields(hookNames), entry.Name()) {
				continue
			}
			if file := fspath.Real(folder + "/" + entry.Name()); file != os.DevNull {
				files = append(files, file)
			}
		}
	}
	return files
}

type search struct {
	Repository
	found []string
}

func (s *search) follow(config string, depth int) {
	text := read(config)
	if lower := strings.ToLower(text); !strings.Contains(lower, "path") {
		return
	}
	for _, e := range parse(text) {
		name := fspath.ExpandHome(e.value, s.Home)
		switch {
		case name == "":
		case e.key == "path" && (e.section == "include" || e.section == "includeif"):
			// Do not use filepath.Dir here. It would remove ".." before the links in front of it are resolved.
			name = from(config[:strings.LastIndexByte(config, '/')], name)
			if s.add(name) && depth < maxDepth {
				s.follow(name, depth+1)
			}
		case e.key == "hookspath" && e.section == "core":
			// Git runs the hooks of a push in the git folder, and all other hooks at the top of the work tree.
			for _, start := range append([]string{s.Top}, s.GitDirs...) {
				s.addHooks(from(start, name))
			}
		}
	}
}

func (s *search) addHooks(folder string) {
	holds := func(dir string) bool { return fspath.Within(dir, fspath.Real(folder)) }
	if !holds(s.Top) && !holds(s.Home) && !slices.ContainsFunc(s.GitDirs, holds) {
		s.add(folder)
		return
	}
	// The folder holds more than hooks, as "." does, so only the files with a hook's name are added.
	for hook := range strings.FieldsSeq(hookNames) {
		s.add(folder + "/" + hook)
	}
}

// add reports whether name is new. /dev/null is the usual way to turn hooks off.
func (s *search) add(name string) bool {
	before := len(s.found)
	for _, spelling := range []string{filepath.Clean(name), fspath.Real(name)} {
		if spelling != os.DevNull && !slices.Contains(s.found, spelling) {
			s.found = append(s.found, spelling)
		}
	}
	return len(s.found) > before
}

func from(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return dir + "/" + name
}

// read returns the text of a regular file, or "". Opening any other kind could block, or do something.
// It runs for each file that a command changes, so it makes as few system calls as it can.
func read(name string) string {
	var stat syscall.Stat_t
	if fspath.CheckMounts(name) != nil || syscall.Stat(name, &stat) != nil ||
		stat.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return ""
	}
	fd, err := syscall.Open(name, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = syscall.Close(fd) }()
	text := make([]byte, min(stat.Size, maxSize))
	n, _ := syscall.Read(fd, text)
	return string(text[:max(n, 0)])
}
