package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/shell"
)

// An offer tells a supervisor beneath sudo which command a keeper stands in for. It comes with the keeper's standard
// error and, unless the supervisor is in it already, its folder.
type offer struct {
	Call   shell.Elevation
	Search string   // where the program is looked for; if empty, in the keeper's PATH
	Env    []string // the keeper's
}

// A resolved is the command as sudo would have run it.
type resolved struct {
	Program   string
	File      fspath.Path
	Argv, Env []string
	Dir       string // if it is not the keeper's
}

// answer is the supervisor's reply to an offer.
func (o *offer) answer(files []*os.File) message {
	defer closeAll(files)
	here := "/proc/self/cwd"
	if len(files) > 1 {
		here = descriptorPath(files[1])
	}
	r, err := o.resolve(here, files[0])
	if err != nil {
		return message{Resolved: &resolved{}, Failure: err.Error()}
	}
	return message{Resolved: &r}
}

func descriptorPath(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }

// resolve does what sudo or su has left undone: it finds the program, and sets what depends on it. The link here leads
// to the keeper's folder.
func (o *offer) resolve(here string, stderr *os.File) (r resolved, err error) {
	call := o.Call
	r = resolved{Argv: call.Argv, Env: o.Env}
	if call.Shell {
		r.Argv = slices.Insert(slices.Clone(call.Argv), 0, call.ShellProgram)
		if call.ShellProgram == "" {
			if r.Argv[0], err = loginShell(); err != nil {
				return r, err
			}
		}
		if call.Login || call.Program != "sudo" {
			r.Env = override(r.Env, "SHELL="+r.Argv[0])
		}
	}
	dir, _ := os.Readlink(here) // With none, only a relative name cannot be judged.
	if home := lookup(o.Env, "HOME"); call.Login && call.Program == "sudo" {
		if err := unix.Access(home+"/.", unix.X_OK); err != nil || home == "" { // sudo too goes on.
			fmt.Fprintf(stderr, "sudo: unable to change directory to %s: %v\n", home, cmp.Or(err, os.ErrNotExist))
		} else {
			r.Dir, here, dir = home, home, home
		}
	}
	r.Program = findIn(cmp.Or(o.Search, lookup(o.Env, "PATH")), r.Argv[0], here)
	if name := cmp.Or(r.Program, r.Argv[0]); dependsOnProcess(here, name) {
		// Only the broker can tell what such a name means to the command, and it judges each program but the first.
		r.Program, r.Argv = "/bin/sh", append([]string{"sh", "-c", `exec "$0" "$@"`, name}, r.Argv[1:]...)
	} else if r.Program == "" {
		return r, fmt.Errorf("%s: command not found", r.Argv[0])
	}
	if r.File, err = fspath.Resolve(dir, r.Program); err != nil {
		return r, err
	}
	if call.Program == "sudo" {
		r.Env = override(r.Env, "SUDO_COMMAND="+strings.Join(append([]string{r.Program}, r.Argv[1:]...), " "))
	}
	r.Env = override(r.Env, call.Assigns...)
	if call.Login {
		r.Argv[0] = "-" + filepath.Base(r.Argv[0])
	}
	if isBareScript(seenFrom(here, r.Program)) {
		r.Program, r.Argv = "/bin/sh", append([]string{"sh", r.Program}, r.Argv[1:]...)
	}
	return r, nil
}

// seenFrom does not clean the name, as ".." after a link must be left to the kernel.
func seenFrom(here, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return here + "/" + name
}

// loginShell is this account's.
func loginShell() (string, error) {
	entry, err := AccountEntry()
	return cmp.Or(strings.TrimSpace(entry[strings.LastIndexByte(entry, ':')+1:]), "/bin/sh"), err
}

// findIn returns the program that name stands for in a list of folders, or "".
func findIn(search, name, here string) string {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, dir := range filepath.SplitList(search) {
			if filepath.IsAbs(dir) {
				candidates = append(candidates, filepath.Join(dir, name))
			}
		}
	}
	for _, file := range candidates {
		if info, err := os.Stat(seenFrom(here, file)); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file
		}
	}
	return ""
}

// isBareScript reports a text file with no "#!" line. The kernel does not run one, so sudo gives it to sh.
func isBareScript(name string) bool {
	f, err := os.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 128)
	n, _ := f.Read(head)
	return !strings.HasPrefix(string(head), "#!") && !slices.Contains(head[:n], 0)
}
