package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/private"
	"ambit/internal/host/sandbox/shim"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/look"
	"ambit/internal/policy/shell"
)

const (
	// lookRequest stands first in the argv that a look's shim sends to the door. Its user id and its own argv follow.
	lookRequest = "ambit"
	// noLook is the door's exit code for a command that it leaves to the sandbox. No program that looks exits with it.
	noLook = 254
	// These are the folders, among the shims, of those that look, and of those that stand in for ls and its kin.
	lookers     = "/looks"
	linkReaders = "/proc-links"
)

// IsLookShim reports whether the binary was called by the name of a program that can look at the system.
func IsLookShim(args []string) bool {
	return len(args) > 0 && slices.Contains(append(look.Programs(), look.LinkReaders()...), filepath.Base(args[0]))
}

// RunsLookShim reports whether a starts that shim. What the shim goes on to do is judged by itself.
func RunsLookShim(a effect.Access) bool {
	if !IsLookShim(a.Names) {
		return false
	}
	binary, err := os.Executable()
	return err == nil && a.Path.Real == binary
}

// PlantsShim reports whether a would put something among the shims of any session. They come first in PATH, beneath
// sudo too, so that would stand in for a program that somebody has approved.
func PlantsShim(a effect.Access) bool {
	if a.Permission != effect.Edit || a.Scratch || a.Operation == effect.Remove {
		return false
	}
	_, rest, found := strings.Cut(a.Path.Real, "/"+temporaryPrefix)
	for ; found; _, rest, found = strings.Cut(rest, "/"+temporaryPrefix) {
		inside := strings.TrimLeft(rest, "0123456789")
		if inside != rest && (inside == "" || fspath.Within(inside, private.Scratch("").Bin())) {
			return true
		}
	}
	return false
}

// LookShim is that shim's main. It has ambit run a look, and returns the exit code. For any other command it becomes
// the real program, still inside the sandbox.
func LookShim(args []string) int {
	name := filepath.Base(args[0])
	words := append([]string{name}, args[1:]...)
	if l, ok := look.Parse(words); ok && !l.Redirected(os.Getenv) {
		if code := shim.Run(append([]string{lookRequest, strconv.Itoa(os.Geteuid())}, words...)); code != noLook {
			return code
		}
	}
	program := systemProgram(name)
	if args[0] != name {
		words[0] = program
	}
	err := syscall.Exec(program, words, os.Environ())
	fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
	return 126
}

// offerLooks links the shims of the programs that can look, and returns the folders to put first in the command's PATH.
// The shims of ls and its kin would slow every script down, so only a line that mentions /proc gets them.
func (t temporary) offerLooks(argv []string, path string) string {
	mentions := func(text string) bool {
		return slices.ContainsFunc(argv, func(word string) bool { return strings.Contains(word, text) })
	}
	first := errors.Join(os.Mkdir(t.shims+lookers, 0o700), os.Mkdir(t.shims+linkReaders, 0o700)) == nil
	for _, name := range look.Programs() {
		if first || mentions(name) { // It may have been installed since.
			linkLook(t.shims+lookers, name, path)
		}
	}
	if !mentions("/proc/") {
		return t.shims + lookers
	}
	for _, name := range look.LinkReaders() {
		linkLook(t.shims+linkReaders, name, path)
	}
	return t.shims + lookers + ":" + t.shims + linkReaders
}

// linkLook makes a shim for the system's program, unless path leads to another of that name.
func linkLook(dir, name, path string) {
	program := systemProgram(name)
	binary, err := os.Executable()
	if program == "" || err != nil {
		return
	}
	for _, folder := range filepath.SplitList(path) {
		if _, err := fspath.Stat(folder + "/" + name); err == nil {
			if fspath.Real(folder+"/"+name) != fspath.Real(program) {
				return
			}
			break
		}
	}
	_ = os.Symlink(binary, dir+"/"+name) // Without it, the program runs in the sandbox.
}

// routeLooks rewrites argv to call the shim wherever it calls a program that can look by its path.
func (r *Runner) routeLooks(argv []string) []string {
	return shell.RerouteNames(argv, append(look.Programs(), look.LinkReaders()...), func(path string) string {
		temp, err := r.temporary() // an error is for Start to report
		name := filepath.Base(path)
		if err != nil || temp.root == "" || !safeInScript(temp.shims) || !r.opts.Host.Supervise ||
			fspath.Real(path) != fspath.Real(systemProgram(name)) {
			return path
		}
		for _, dir := range filepath.SplitList(temp.offerLooks(argv, lookup(r.opts.Env, "PATH"))) {
			if _, err := os.Lstat(dir + "/" + name); err == nil {
				return dir + "/" + name
			}
		}
		return path
	})
}
