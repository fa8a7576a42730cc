package gate

import (
	"os"
	"path"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/gitconfig"
	"ambit/internal/host/files/mounts"
	"ambit/internal/policy/effect"
)

// plants reports whether a change could put code into a repository that was made before began.
// Making, copying or removing a repository plants nothing in one that is in use.
func plants(a effect.Access, began time.Time, known *repositories) bool {
	// A file that the command made was judged when it got its name.
	judged := a.Made && a.Operation != effect.Replace
	if a.Permission != effect.Edit || a.Operation == effect.Remove || a.Scratch || judged {
		return false
	}
	remote := mounts.Of(a.Path.Real)
	return remote.Check() != nil || plantsAt(a, began, known) || remote.JustFailed()
}

func plantsAt(a effect.Access, began time.Time, known *repositories) bool {
	name := a.Path.Real
	inUse := func(git string) bool { return git == a.Repository || isRepository(git, began) }
	if path.Base(name) == ".git" && a.Operation != effect.Create && !a.Path.Folder {
		return fspath.BirthTime(name).Before(began) // it says where a linked worktree's or a submodule's git folder is
	}
	if a.Operation == effect.Replace && inUse(name) {
		return true
	}
	if strings.HasSuffix(name, ".sample") && path.Base(path.Dir(name)) == "hooks" {
		return false
	}
	near := nearFolder(name)
	for dir := near; len(dir) > 1; dir = path.Dir(dir) {
		if holdsCode(name[len(dir)+1:]) && inUse(dir) {
			return true
		}
		// A git folder can be removed and made again, but its work tree is still the one in use.
		if path.Base(dir) == ".git" && path.Dir(name) == dir+"/hooks" && fspath.BirthTime(path.Dir(dir)).Before(began) {
			return true
		}
	}
	return slices.ContainsFunc(known.above(near), func(r repository) bool {
		return names(r.sources, a.Path) && slices.ContainsFunc(r.gitDirs, inUse)
	})
}

// A repository is one that a folder lies in, with the places from which its config makes git take code.
type repository struct{ gitDirs, sources []string }

// repositories remembers for a moment what lies above each folder, so that unpacking a tree need not read git's
// config for every file. A nil one remembers nothing.
type repositories struct {
	mu      sync.Mutex
	expires time.Time
	moving  time.Time // until when a folder may be on its way to another name
	byDir   map[string][]repository
}

const repositoryMemory = 20 * time.Millisecond

// above returns the repositories at dir and above it.
func (k *repositories) above(dir string) []repository {
	if len(dir) <= 1 {
		return nil
	}
	found, known := k.recall(dir)
	if known {
		return found
	}
	found = k.above(path.Dir(dir))
	if r, ok := gitconfig.At(dir, os.Getenv("HOME")); ok {
		found = append(slices.Clip(found), repository{r.GitDirs, r.Sources()})
	}
	k.keep(dir, found)
	return found
}

func (k *repositories) recall(dir string) (found []repository, known bool) {
	if k == nil {
		return nil, false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if now := time.Now(); now.After(k.expires) {
		k.expires, k.byDir = now.Add(repositoryMemory), map[string][]repository{}
	}
	found, known = k.byDir[dir]
	return found, known
}

// keep remembers only a folder that exists, because any folder could be moved to a name that is free.
func (k *repositories) keep(dir string, found []repository) {
	if k == nil || !exists(dir) {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byDir != nil && time.Now().After(k.moving) {
		k.byDir[dir] = found
	}
}

// forget is called when something is about to be moved.
func (k *repositories) forget() {
	if k != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.byDir, k.expires, k.moving = nil, time.Time{}, time.Now().Add(repositoryMemory)
	}
}

// nearHooks reports whether dir is in a git folder, or holds or lies in a place from which a repository above it runs
// code.
func nearHooks(dir string) bool {
	return slices.ContainsFunc((*repositories)(nil).above(path.Dir(dir)), func(r repository) bool {
		inside := func(git string) bool { return fspath.Within(dir, git) }
		return names(r.sources, fspath.Path{Real: dir}) || slices.ContainsFunc(r.gitDirs, inside)
	})
}

// nearFolder returns the folder of name or, of a very deep name, the nearest above it that exists.
// A line of thousands of cd commands names folders that are thousands deep, and not there.
func nearFolder(name string) string {
	const deep = 16
	if strings.Count(name, "/") <= deep {
		return path.Dir(name)
	}
	above := func(end int) string { return name[:strings.LastIndexByte(name[:end+1], '/')] }
	missing := sort.Search(len(name), func(end int) bool {
		_, err := fspath.Lstat(above(end) + "/")
		return os.IsNotExist(err)
	})
	return above(max(missing-1, 0))
}

// names reports whether file is in one of the sources, or is a link that would stand in for a folder above one.
func names(sources []string, file fspath.Path) bool {
	return slices.ContainsFunc(sources, func(source string) bool {
		return fspath.Within(file.Real, source) || !file.Folder && fspath.Within(source, file.Real)
	})
}

// holdsCode reports whether a path within a git folder is a hook or a config, its own or a submodule's.
func holdsCode(inside string) bool {
	if module, ok := strings.CutPrefix(inside, "modules/"); ok {
		inside = module[max(strings.LastIndex(module, "/hooks"), strings.LastIndex(module, "/config"))+1:]
	}
	return inside == "config" || inside == "config.worktree" || inside == "commondir" || fspath.Within(inside, "hooks")
}

// isRepository reports whether dir is a git folder that was made before began. Two of its marks are enough,
// so that moving one aside hides nothing.
func isRepository(dir string, began time.Time) bool {
	marks, old := 0, false
	if path.Base(dir) == ".git" {
		marks++
	}
	for _, mark := range []string{"/HEAD", "/objects", "/refs", "/commondir"} {
		if _, err := fspath.Lstat(dir + mark); err == nil {
			marks++
			old = old || fspath.BirthTime(dir+mark).Before(began)
		}
	}
	return marks >= 2 && old
}
