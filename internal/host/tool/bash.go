package tool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox"
	"ambit/internal/policy/effect"
)

const (
	defaultTimeout = 2 * time.Minute
	// Output may arrive just after a command exits, and its children may need a moment to exit too.
	exitGrace = 50 * time.Millisecond
	// A background call waits this long, so that a job that fails at once is reported in the same step.
	backgroundWait = 300 * time.Millisecond
)

// ErrTimeout says that a command's time ran out.
var ErrTimeout = errors.New("the command was stopped")

// A Shell runs one session's command lines, and keeps those that go on in the background.
type Shell struct {
	Path   string
	Runner *sandbox.Runner
	// OnJobs, if set, is called when a job has begun or ended. Set it before the first command.
	OnJobs func()
	jobs   jobs
}

type bashArguments struct {
	Command, Workdir, Check string
	Timeout                 Int
	Background, Unconfined  Bool

	isCheck bool
}

// Bash runs command lines.
func (w *Workspace) Bash(shell *Shell, offer BashOffer) Tool {
	return Tool{
		Tool: offer.tool(), Permission: effect.Bash,
		Plan: func(arguments json.RawMessage) (*Plan, error) {
			var args bashArguments
			if err := Decode(arguments, &args); err != nil {
				return nil, err
			}
			if strings.TrimSpace(args.Command) == "" {
				return nil, missing("command")
			}
			if err := checkLine(args.Command); err != nil {
				return nil, err
			}
			if strings.TrimSpace(args.Check) != "" && bool(args.Background || args.Unconfined) {
				return nil, errors.New("a background or unconfined command cannot be taken back, so it cannot have a " +
					"check; leave that out, and run it as a command afterwards")
			}
			dir, err := w.Resolve(args.Workdir)
			if err != nil {
				return nil, err
			}
			e := effect.Effect{Permission: effect.Bash, Resource: args.Command, Path: dir}
			if args.Unconfined {
				e.Permission = effect.Unconfined
			}
			return w.checked(&Plan{
				Title: args.Command, Effects: []effect.Effect{e},
				Run: func(ctx context.Context, pass Pass) (Result, error) {
					return w.runLine(ctx, pass, shell, offer, args, dir)
				},
			}, args.Check, args.Workdir)
		},
	}
}

func checkLine(line string) error {
	if strings.ContainsRune(line, 0) {
		return errors.New("a command cannot hold a NUL character")
	}
	return refusePlaceholder(line)
}

func (w *Workspace) runLine(
	ctx context.Context, pass Pass, shell *Shell, offer BashOffer, args bashArguments, dir fspath.Path,
) (Result, error) {
	if !dir.Folder {
		return Result{}, fmt.Errorf("the workdir %s is not a folder", quoteName(dir.Typed))
	}
	command := sandbox.Command{
		Argv: shell.argv(args.Command), Dir: dir.Real, Env: []string{"PWD=" + dir.Real},
		Unconfined: bool(args.Unconfined),
	}
	if !command.Unconfined {
		command.Argv = shell.Runner.RouteThroughDoor(command.Argv)
	}
	command.Argv = inPieces(command.Argv)
	j, err := w.startJob(shell.Runner, command, args.Command, pass)
	if err != nil {
		return Result{}, err
	}
	j.offer = offer
	return shell.waitFor(ctx, j, args)
}

func (s *Shell) argv(line string) []string {
	if strings.HasSuffix(s.Path, "bash") {
		return []string{s.Path, "--norc", "-c", line} // under sshd, bash would read ~/.bashrc even so
	}
	return []string{s.Path, "-c", line}
}

// inPieces splits a long line into several arguments, which the shell joins again. The kernel limits one argument to
// 128 KB.
func inPieces(argv []string) []string {
	const most = 120 << 10
	last := len(argv) - 1
	line := argv[last]
	if len(line) <= most {
		return argv
	}
	script, pieces := `eval "set --; `, []string{argv[0]}
	for line != "" {
		end := min(most, len(line))
		for end < len(line) && end > most-utf8.UTFMax && !utf8.RuneStart(line[end]) {
			end--
		}
		script += fmt.Sprintf("${%d}", len(pieces))
		pieces, line = append(pieces, line[:end]), line[end:]
	}
	return slices.Concat(argv[:last], []string{script + `"`}, pieces)
}

// waitFor waits until a command exits or its call's time is up. What is still running then becomes a job.
func (s *Shell) waitFor(ctx context.Context, j *job, args bashArguments) (Result, error) {
	timeout := cmp.Or(time.Duration(max(args.Timeout, 0))*time.Millisecond, defaultTimeout)
	if args.Background {
		timeout = backgroundWait
	}
	exited, err := j.await(ctx, timeout)
	late := !exited && err == nil && !bool(args.Background)
	if late && !args.isCheck {
		j.spared = j.process.PackageManager()
	}
	if late && j.spared == "" {
		err = fmt.Errorf("%w after %s; "+
			"give a longer timeout (in milliseconds), or run it in the background", ErrTimeout, timeout)
	}
	if err != nil || args.isCheck { // Nothing can be taken back while a process of the check lives.
		j.process.Stop()
	}
	j.drain()
	result, failure := j.report(err == nil)
	if err = cmp.Or(err, failure); err == nil && j.running() {
		s.keep(j, &result)
	}
	if err == nil {
		result.Output = cmp.Or(result.Output, "(no output)")
	}
	return result, err
}

// endsWithSession keeps the model from reporting as done a service that will die with the session.
const endsWithSession = "This job ends when the session does, even under nohup or setsid, so tell the user that. " +
	"To make a lasting service, install a systemd unit (or the like) and start it with the service manager."

// These are for a command that was not stopped at its timeout.
const (
	sparedNote   = "(its time is up, but it was not stopped: that could leave the work of %s half done)"
	sparedAdvice = `Do not stop it or run it again. Wait for it: call job with {"id": %d, "wait": 600000}.`
)

// AwaitPackageManagers returns when no command that was spared at its timeout runs a package manager any more, or when
// ctx ends. It first tells waiting of each that still does.
func (s *Shell) AwaitPackageManagers(ctx context.Context, waiting func(program string)) {
	for _, j := range s.jobs.all() {
		if j.spared == "" {
			continue
		}
		if program := j.process.PackageManager(); program != "" {
			waiting(program)
		}
		for ctx.Err() == nil && j.process.PackageManager() != "" {
			select {
			case <-ctx.Done():
			case <-j.process.Gone():
			case <-time.After(time.Second):
			}
		}
	}
}

// keep makes a job of a command that outlives its call, and says so in the call's result.
func (s *Shell) keep(j *job, result *Result) {
	id, kept := s.jobs.add(j)
	if !kept {
		j.process.Stop()
		note := fmt.Sprintf("(what it left running was stopped: there are already %d jobs)", maxJobs)
		result.Output = joinLines(result.Output, note)
		return
	}
	result.Output = joinLines(result.Output, fmt.Sprintf("(still running in the background as job %d)", id))
	if j.spared == "" {
		result.Advice = joinLines(result.Advice, endsWithSession)
	} else {
		result.Output = joinLines(result.Output, fmt.Sprintf(sparedNote, j.spared))
		result.Advice = joinLines(result.Advice, fmt.Sprintf(sparedAdvice, id))
	}
	if s.OnJobs != nil {
		s.OnJobs()
		go func() {
			<-j.process.Gone()
			s.OnJobs()
		}()
	}
}

func joinLines(first, second string) string {
	if first == "" {
		return second
	}
	return strings.TrimSuffix(first, "\n") + "\n" + second
}
