package tool

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"ambit/internal/host/sandbox"
	"ambit/internal/policy/effect"
)

//go:embed job.md
var jobDescription string

const maxJobs = 16

// A job is a started command, with the output that the model has yet to see.
type job struct {
	id        int
	title     string
	offer     BashOffer
	process   *sandbox.Process
	pass      Pass
	workspace *Workspace
	drained   chan struct{} // closed at the end of its output
	spared    string        // the package manager for whose sake it was not stopped at its timeout

	mu         sync.Mutex
	output     *Output
	foreground bool   // its call is still running, so people watch its output
	changes    string // as last told
}

func (w *Workspace) startJob(runner *sandbox.Runner, command sandbox.Command, title string, pass Pass) (*job, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	command.Stdio[1], command.Stdio[2] = writer, writer
	j := &job{
		title: title, pass: pass, workspace: w, drained: make(chan struct{}), output: w.NewOutput(),
		foreground: true,
	}
	j.process, err = runner.Start(command, pass.Monitor())
	_ = writer.Close()
	if err != nil {
		_ = reader.Close()
		return nil, err
	}
	go func() {
		_, _ = io.Copy(j, reader)
		_ = reader.Close()
		close(j.drained)
	}()
	return j, nil
}

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.foreground {
		j.pass.Progress(string(p))
	}
	return j.output.Write(p)
}

// await reports whether the command exits within timeout. Time spent waiting for a person does not count.
func (j *job) await(ctx context.Context, timeout time.Duration) (bool, error) {
	began, waited := time.Now(), j.pass.Waited()
	for left := timeout; left > 0; left = timeout - time.Since(began) + j.pass.Waited() - waited {
		select {
		case <-j.process.Exited():
			return true, nil
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(max(left, 10*time.Millisecond)):
		}
	}
	return false, nil
}

// drain waits for the last of the output, unless something that could write more lives on.
func (j *job) drain() {
	select {
	case <-j.process.Gone():
	case <-time.After(exitGrace):
		return
	}
	select {
	case <-j.drained:
	case <-time.After(time.Second): // a process that could not be ended holds the pipe
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (j *job) running() bool { return !closed(j.process.Gone()) }

// report takes the output so far, what the gate has refused, and if wanted the exit code.
func (j *job) report(withExit bool) (result Result, err error) {
	j.mu.Lock()
	output := j.output
	j.output, j.foreground = j.workspace.NewOutput(), false
	if j.running() && !closed(j.drained) {
		held := output.withhold()
		j.output.before = output.recent()
		_, _ = j.output.Write(held)
	}
	j.mu.Unlock()
	result.Output, result.Display.OutputFile = output.Finish()
	if withExit && closed(j.process.Exited()) {
		code, err := j.process.Wait()
		if err != nil {
			return result, err
		}
		if result.Display.Exit = &code; code != 0 {
			result.Output = joinLines(cmp.Or(result.Output, "(no output)"), fmt.Sprintf("(exit code %d)", code))
		}
	}
	if programs := j.process.LookedWithoutRoot(); len(programs) > 0 {
		note := "(without root, " + strings.Join(programs, " and ") + " cannot see what other users' processes hold)"
		result.Output, result.Advice = joinLines(result.Output, note), j.offer.sudoAdvice(j.title, programs)
	}
	if caveat, programs := j.process.Caveat(); caveat != "" {
		result.Output = joinLines(result.Output, "("+caveat+")")
		result.Advice = j.offer.advice(j.title, programs)
	}
	if changes := describeChanges(j.pass.Changes(), j.workspace.short); changes != "" && j.tells(changes) {
		result.Output, result.Display.Changes = joinLines(result.Output, changes), changes
	}
	if refusals, advice := j.pass.Stopped(); len(refusals) > 0 {
		result.Output, result.Advice, result.Display.Stopped = WithStopped(result.Output, refusals), advice, refusals
	}
	return result, nil
}

// tells reports whether a summary of the job's changes is news.
func (j *job) tells(changes string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	news := changes != j.changes
	j.changes = changes
	return news
}

const stoppedHeading = "ambit stopped some of what the command tried."

// WithStopped adds to a result what the gate refused.
func WithStopped(output string, stopped []string) string {
	if len(stopped) == 0 {
		return output
	}
	return joinLines(output, stoppedHeading+"\n"+strings.Join(stopped, "\n"))
}

// jobs are the commands that have outlived their calls.
type jobs struct {
	mu     sync.Mutex
	list   []*job
	lastID int
}

func (js *jobs) add(j *job) (id int, kept bool) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if len(js.list) >= maxJobs {
		i := slices.IndexFunc(js.list, func(old *job) bool { return !old.running() })
		if i >= 0 {
			js.list[i].output.Finish()
			js.list = slices.Delete(js.list, i, i+1)
		} else if j.spared == "" {
			return 0, false
		}
	}
	js.lastID++
	j.id, js.list = js.lastID, append(js.list, j)
	return j.id, true
}

func (js *jobs) all() []*job {
	js.mu.Lock()
	defer js.mu.Unlock()
	return slices.Clone(js.list)
}

func (j *job) state() string {
	if j.running() {
		return fmt.Sprintf("job %d is running", j.id)
	}
	return fmt.Sprintf("job %d has ended", j.id)
}

// HasJobs reports whether a command has outlived its call.
func (s *Shell) HasJobs() bool { return len(s.jobs.all()) > 0 }

// A RunningJob is a command of which some process still lives, though its call has returned.
type RunningJob struct {
	ID      int
	Command string
}

// RunningJobs lists them, oldest first.
func (s *Shell) RunningJobs() (running []RunningJob) {
	for _, j := range s.jobs.all() {
		if j.running() {
			running = append(running, RunningJob{ID: j.id, Command: j.title})
		}
	}
	return running
}

// Job is the tool that reads and stops background jobs. It asks the gate nothing, because the jobs are this session's
// own and were judged when they started.
func (s *Shell) Job() Tool {
	const schema = `{"type":"object","properties":{"id":{"type":"integer"},` +
		`"wait":{"type":"integer","description":"ms to wait for it to end"},"stop":{"type":"boolean"}}}`
	return Tool{
		Tool: function("job", jobDescription, schema), Permission: effect.Bash,
		Plan: func(arguments json.RawMessage) (*Plan, error) {
			var args struct {
				ID, Wait Int
				Stop     Bool
			}
			if err := Decode(arguments, &args); err != nil {
				return nil, err
			}
			plan := &Plan{Title: "list", Run: func(ctx context.Context, _ Pass) (Result, error) {
				return s.inspectJob(ctx, int(args.ID), time.Duration(args.Wait)*time.Millisecond, bool(args.Stop))
			}}
			if args.ID != 0 {
				if plan.Title = fmt.Sprint("read ", args.ID); args.Stop {
					plan.Title = fmt.Sprint("stop ", args.ID)
				}
			}
			return plan, nil
		},
	}
}

func (s *Shell) inspectJob(ctx context.Context, id int, wait time.Duration, stop bool) (Result, error) {
	all := s.jobs.all()
	i := slices.IndexFunc(all, func(j *job) bool { return j.id == id })
	if i < 0 {
		listing := ""
		for _, j := range all {
			listing = joinLines(listing, j.state()+": "+clip(j.title, 200))
		}
		if listing = cmp.Or(listing, "There are no jobs."); id != 0 {
			return Result{}, fmt.Errorf("there is no job %d\n%s", id, listing)
		}
		return Result{Output: listing}, nil
	}
	j := all[i]
	if stop {
		j.process.Stop()
	}
	select {
	case <-j.process.Gone():
		j.drain()
	case <-time.After(wait):
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
	result, err := j.report(!stop)
	result.Output = joinLines(result.Output, "("+j.state()+")")
	return result, err
}
