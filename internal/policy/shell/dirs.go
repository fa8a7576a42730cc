package shell

import (
	"path"
	"slices"
	"strings"
)

const (
	maxFolders = 16
	maxPath    = 4096
)

// folders is a set of folders that may be in force. It is never changed in
// place, and is empty for code that cannot be reached.
type folders []string

// with returns the union, in which Unknown stands for any past maxFolders.
func (f folders) with(more ...string) folders {
	for _, dir := range more {
		if len(f) >= maxFolders && !slices.Contains(f, dir) {
			dir = Unknown
		}
		if !slices.Contains(f, dir) {
			f = append(slices.Clip(f), dir)
		}
	}
	return f
}

// An outcome is where the shell may be after a command succeeds, and after it fails.
type outcome struct{ ok, failed folders }

func stay(dirs folders) outcome { return outcome{dirs, dirs} }

func (o outcome) either() folders { return o.ok.with(o.failed...) }

// enter returns where a change to target leads from each of the folders.
func (f folders) enter(target string) folders {
	var result folders
	for _, dir := range f {
		full := target
		if !path.IsAbs(target) {
			full = dir + "/" + target
		}
		if !known(full) || len(full) > maxPath {
			result = result.with(Unknown)
			continue
		}
		result = result.with(path.Clean(full))
		if strings.Contains(full+"/", "/../") {
			result = result.with(full)
		}
	}
	return result
}

// moveTo notes that the current shell may go to dirs, and returns them.
func (w *walker) moveTo(dirs ...string) folders {
	for _, dir := range dirs {
		w.spend(len(dir) / 8)
	}
	w.moves = w.moves.with(dirs...)
	w.facts.visited = w.facts.visited.with(dirs...)
	w.moveCount++
	return dirs
}

// changeDir follows cd, pushd or popd.
func (w *walker) changeDir(name string, args []arg, sc scope) outcome {
	stackOnly := false
	for len(args) > 0 && len(args[0].text) > 1 && args[0].text[0] == '-' && known(args[0].text) {
		option := args[0].text
		args = args[1:]
		if option == "--" {
			break
		}
		stackOnly = stackOnly || name != "cd"
	}
	var to folders
	switch {
	case name == "cd" && len(args) == 0:
		to = sc.dirs.enter(sc.home)
	case name == "popd" && len(args) == 0 && !stackOnly && len(w.pushed) > 0:
		to = w.pushed
	case name == "popd", stackOnly, len(args) == 0, name == "pushd" && strings.HasPrefix(args[0].text, "+"):
		to = sc.dirs.with(w.pushed...)
		if stackOnly && len(args) > 0 {
			w.pushed = w.pushed.with(Unknown)
		}
	case len(args) > 1, args[0].text == "-":
		to = folders{Unknown}
	default:
		to = sc.dirs.enter(args[0].path)
		if w.facts.setsCDPath && !path.IsAbs(args[0].path) {
			to = to.with(Unknown)
		}
	}
	if name == "pushd" {
		w.pushed = w.pushed.with(sc.dirs...)
	}
	return outcome{ok: w.moveTo(to...), failed: sc.dirs}
}

// subshell walks code whose changes of folder end with it.
func (w *walker) subshell(walk func()) {
	moves, pushed := w.moves, w.pushed
	walk()
	w.moves, w.pushed = moves, pushed
}

// loop walks a body that may run any number of times and stop anywhere. If the
// body moves, it is walked anew from where it led, at last from Unknown.
func (w *walker) loop(sc scope, body func(scope)) outcome {
	commands, redirects, before := len(w.line.Commands), len(w.line.Redirects), w.moves
	for pass := 0; ; pass++ {
		w.moves = nil
		body(sc)
		reached := sc.dirs.with(w.moves...)
		if len(reached) == len(sc.dirs) || slices.Contains(sc.dirs, Unknown) || w.err != nil {
			w.moves = before.with(w.moves...)
			return stay(reached)
		}
		if sc.dirs = reached; pass > 0 {
			sc.dirs = reached.with(Unknown)
		}
		w.line.Commands, w.line.Redirects = w.line.Commands[:commands], w.line.Redirects[:redirects]
	}
}

// deferred walks code that runs later, from any folder that the line visits,
// and reports whether that code moves.
func (w *walker) deferred(sc scope, body func(scope)) bool {
	count := w.moveCount
	sc.dirs = sc.dirs.with(w.calledFrom...)
	w.subshell(func() { body(sc) })
	moved := w.moveCount > count
	w.facts.defers = true
	w.facts.deferredMoves = w.facts.deferredMoves || moved
	return moved
}
