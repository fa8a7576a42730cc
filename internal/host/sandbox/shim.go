package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox/shim"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// RunsShim reports whether the program that a starts is the shim, which does nothing but go to the door.
func RunsShim(a effect.Access) bool {
	if !shim.Is(a.Names) {
		return false
	}
	binary, err := os.Executable()
	return err == nil && a.Path.Real == binary
}

// RouteThroughDoor rewrites the argv of a confined command. Wherever it calls the system's sudo or a similar program
// by its path, it calls the shim instead.
func (r *Runner) RouteThroughDoor(argv []string) []string {
	return shell.Reroute(r.routeLooks(argv), func(path string) string {
		temp, err := r.temporary() // an error is for Start to report
		name := filepath.Base(path)
		if err != nil || temp.root == "" || !safeInScript(temp.shims) || !r.opts.Host.Supervise ||
			fspath.Real(path) != fspath.Real(systemProgram(name)) {
			return path
		}
		return temp.shims + "/" + name
	})
}

// safeInScript reports whether a shim's path can be put into a script, perhaps inside quotes, with no quoting.
func safeInScript(path string) bool {
	return !strings.ContainsFunc(path, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("/._-+@#", c)
	})
}
