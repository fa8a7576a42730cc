package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/term"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/look"
)

const systemPath = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"

// errNoLook sends a shim back to run its program in the sandbox.
var errNoLook = errors.New("it is not a look")

// look reports whether the request is for a look that can be run outside the sandbox, and returns its program's path.
func (v *doorRequest) look() (l look.Look, program string, ok bool) {
	words, user := v.argv, os.Geteuid()
	if v.caller.looksAsRoot {
		user = 0
	}
	if words[0] == lookRequest {
		// A process that has become another user must not get the view of the one that it was.
		if len(words) < 3 || words[1] != strconv.Itoa(user) || words[2] == "sudo" {
			return l, "", false
		}
		if words = words[2:]; user != os.Geteuid() {
			words = append([]string{"sudo"}, words...)
		}
	} else if words[0] != "sudo" || v.caller.elevator != "" {
		return l, "", false
	}
	l, ok = look.Parse(words)
	if !ok {
		return l, "", false
	}
	program = systemProgram(l.Program)
	// sudo chooses the variables, so on a terminal the program could start a pager, and that a shell.
	pages := l.Sudo != nil && term.IsTerminal(int(v.stdio[1].Fd()))
	elsewhere := l.Daemon == look.Docker && (l.Sudo == nil || os.Geteuid() == 0) &&
		hasDockerContext(lookup(v.caller.runner.opts.Env, "HOME"))
	return l, program, program != "" && OnlyRootCanChange(program) && !pages && !elsewhere
}

// startLook has the gate judge a look, and starts it. Of the caller it gets only the arguments, the folder and the
// streams for its output.
func (v *doorRequest) startLook(ctx context.Context, l look.Look, program string) (*Process, *terminal, error) {
	p := v.caller
	access := effect.Access{
		Permission: effect.Look, Path: fspath.Path{Typed: program, Real: program},
		Args: slices.Concat(l.Sudo, []string{l.Program}, l.Args),
	}
	if err := p.request(ctx, access); err != nil {
		return nil, nil, notRun(err)
	}
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	argv := append([]string{"/usr/bin/env", "-i"}, lookEnv(p.runner.opts.Env)...)
	if l.Sudo != nil {
		argv = append([]string{systemProgram("sudo")}, l.Sudo[1:]...)
	} else if l.ShowsOpenFiles() && os.Geteuid() != 0 {
		p.runner.mu.Lock()
		p.withoutRoot = append(p.withoutRoot, l.Program)
		p.runner.mu.Unlock()
	}
	if argv = append(argv, program); l.Numeric != "" {
		argv = append(argv, l.Numeric)
	}
	return p.runner.startOnTerminal(Command{
		Argv: append(argv, l.Args...), Dir: v.dir.Real, Stdio: [3]*os.File{nil, v.stdio[1], v.stdio[2]},
	}, p.monitor)
}

// LookedWithoutRoot names the programs, run since it was last called, that silently left out other users' processes.
func (p *Process) LookedWithoutRoot() []string {
	p.runner.mu.Lock()
	defer p.runner.mu.Unlock()
	programs := slices.Compact(slices.Sorted(slices.Values(p.withoutRoot)))
	p.withoutRoot = nil
	return programs
}

// lookEnv is the whole environment of a look. It names no pager, and no config that a command could have written.
func lookEnv(session []string) []string {
	env := []string{
		systemPath, "HOME=/nonexistent", "DOCKER_CONFIG=/nonexistent", "TERM=dumb",
		"PAGER=cat", "SYSTEMD_PAGER=", "SYSTEMD_COLORS=0", fmt.Sprint("XDG_RUNTIME_DIR=/run/user/", os.Geteuid()),
	}
	for _, name := range []string{"LANG", "LC_ALL", "TZ"} {
		if value := lookup(session, name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// OnlyRootCanChange reports whether a program, and every folder on the way to it, is root's alone.
func OnlyRootCanChange(program string) bool {
	for _, name := range []string{fspath.Real(program), fspath.Real(filepath.Dir(program))} {
		for ; name != "/"; name = filepath.Dir(name) {
			var stat syscall.Stat_t
			if syscall.Stat(name, &stat) != nil || stat.Uid != 0 || stat.Mode&0o002 != 0 ||
				stat.Mode&0o020 != 0 && stat.Gid != 0 {
				return false
			}
		}
	}
	return true
}

// hasDockerContext reports whether the user's docker talks to another daemon than the one that a look would ask.
func hasDockerContext(home string) bool {
	name := home + "/.docker/config.json"
	if info, err := fspath.Stat(name); err != nil || !info.Mode().IsRegular() {
		return !errors.Is(err, os.ErrNotExist)
	}
	var config struct{ CurrentContext string }
	text, err := os.ReadFile(name)
	return err != nil || json.Unmarshal(text, &config) != nil ||
		config.CurrentContext != "" && config.CurrentContext != "default"
}
