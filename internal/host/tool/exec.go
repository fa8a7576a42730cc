package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox"
	"ambit/internal/policy/effect"
)

// A TypedCommand is a command that a person gave as words, to run on their own streams.
type TypedCommand struct {
	Argv       []string
	Check      string // a command line that must pass afterwards, or the change is taken back
	Unconfined bool
	Stdio      [3]*os.File
	Extra      map[int]*os.File // further descriptors, by their numbers
	Started    func(*sandbox.Process)
	Refused    func(text string) // is told at once of each refused effect, and at the end of any caveat and of changes
}

// Exec plans c as a bash call in dir. Its Result has the exit code.
func (s *Shell) Exec(c TypedCommand, dir fspath.Path) (*Plan, error) {
	words := make([]string, len(c.Argv))
	for i, word := range c.Argv {
		var err error
		if words[i], err = syntax.Quote(word, syntax.LangBash); err != nil {
			return nil, err
		}
	}
	e := effect.Effect{Permission: effect.Bash, Resource: strings.Join(words, " "), Path: dir}
	if c.Unconfined {
		e.Permission = effect.Unconfined
	}
	plan := &Plan{Title: e.Resource, Effects: []effect.Effect{e}}
	plan.Run = func(ctx context.Context, pass Pass) (Result, error) {
		if err := findProgram(c.Argv[0], dir.Real); err != nil {
			return Result{}, err
		}
		argv := c.Argv
		if !c.Unconfined {
			argv = s.Runner.RouteThroughDoor(argv)
		}
		result, err := s.runTyped(ctx, pass, c, s.launcher(argv), dir)
		for line := range strings.Lines(describeChanges(pass.Changes(), (&Workspace{Dir: dir.Real}).short)) {
			c.Refused(strings.TrimSuffix(line, "\n"))
		}
		return result, err
	}
	if c.Check != "" {
		addCheck(plan, c.Check, dir, func(ctx context.Context, pass Pass) (Result, error) {
			check := c
			// The output is the command's alone.
			check.Stdio, check.Extra = [3]*os.File{nil, c.Stdio[2], c.Stdio[2]}, nil
			return s.runTyped(ctx, pass, check, s.Runner.RouteThroughDoor(s.argv(c.Check)), dir)
		})
	}
	return plan, nil
}

func (s *Shell) runTyped(
	ctx context.Context, pass Pass, c TypedCommand, argv []string, dir fspath.Path,
) (Result, error) {
	process, err := s.Runner.Start(sandbox.Command{
		Argv: argv, Dir: dir.Real, Env: []string{"PWD=" + dir.Real},
		Stdio: c.Stdio, Extra: c.Extra, Unconfined: c.Unconfined,
	}, reportingMonitor{pass.Monitor(), pass, c.Refused})
	if err != nil {
		return Result{}, err
	}
	defer process.Stop()
	c.Started(process)
	select {
	case <-process.Exited():
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
	code, err := process.Wait()
	if err != nil {
		return Result{}, err
	}
	if caveat, _ := process.Caveat(); caveat != "" {
		c.Refused(caveat + "; if so, run it unconfined")
	}
	var result Result
	result.Display.Exit = &code
	return result, nil
}

// ErrNoProgram says that a typed command names no file.
var ErrNoProgram = errors.New("command not found")

// findProgram only looks for the file. The launcher reports any other obstacle.
func findProgram(name, dir string) error {
	folders := filepath.SplitList(cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin"))
	if strings.Contains(name, "/") {
		folders = []string{""}
	}
	for _, folder := range folders {
		file := name
		if folder != "" {
			file = folder + "/" + name
		}
		if !filepath.IsAbs(file) {
			file = dir + "/" + file
		}
		if _, err := fspath.Stat(file); name != "" && (err == nil || file == name && os.IsPermission(err)) {
			return nil
		}
	}
	return fmt.Errorf("%q: %w", name, ErrNoProgram)
}

// launcher has the shell find the program, so that it keeps its name and sudo leads to the door.
func (s *Shell) launcher(argv []string) []string {
	if strings.HasSuffix(s.Path, "bash") { // with -p it takes no function, option or start-up file from the environment
		return append([]string{s.Path, "--norc", "-p", "-c", `exec -- "$@"`, "ambit"}, argv...)
	}
	return append([]string{s.Path, "-c", `exec "$@"`, "ambit"}, argv...)
}

// A reportingMonitor reports a refusal before the command learns of it, and a loss before it happens.
type reportingMonitor struct {
	sandbox.Monitor
	pass Pass
	tell func(string)
}

func (m reportingMonitor) Request(ctx context.Context, a effect.Access) error {
	err := m.Monitor.Request(ctx, a)
	if err == nil && a.Unsaved != "" {
		m.tell("a change to " + a.Path.Real + " cannot be undone: " + a.Unsaved)
	}
	refusals, _ := m.pass.Stopped()
	for _, text := range refusals {
		m.tell(text)
	}
	return err
}
