package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/mcp"
	"ambit/internal/policy/effect"
	"ambit/internal/text/hint"
)

const (
	keptStderr   = 4 << 10
	writeTimeout = 30 * time.Second
	exitGrace    = 300 * time.Millisecond
)

// A serverStarter starts local MCP servers as commands of the agent that call names. Each counts as a typed command,
// and an answer to one of its asks holds until it ends.
type serverStarter struct {
	machine *Machine
	gate    *gate.Gate
	servers *mcp.Group
	call    gate.Call
}

func (s serverStarter) launcher(cfg config.MCPServer) mcp.Launcher {
	if cfg.URL != "" {
		return mcp.Launcher{}
	}
	start := func(ctx context.Context) (mcp.Process, error) { return s.launch(ctx, cfg) }
	return mcp.Launcher{Rules: s.call.Policy.ForCommands(), Start: start}
}

// env is that of commands, with the server's own variables on top.
func (s serverStarter) env(cfg config.MCPServer) []string {
	env := slices.DeleteFunc(s.machine.commandEnv(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, set := cfg.Environment[name]
		return set
	})
	for _, name := range slices.Sorted(maps.Keys(cfg.Environment)) {
		env = append(env, name+"="+cfg.Environment[name])
	}
	return env
}

func (s serverStarter) launch(ctx context.Context, cfg config.MCPServer) (mcp.Process, error) {
	call := s.call
	dir, err := fspath.Resolve(s.machine.Config().Places.Dir, cmp.Or(cfg.Dir, "."))
	if err != nil || !dir.Folder {
		return nil, fmt.Errorf(`its "cwd", %s, is not a folder`, cfg.Dir)
	}
	var theirs, ours [3]*os.File
	closeAll := func(files [3]*os.File) {
		for _, f := range files {
			_ = f.Close()
		}
	}
	var failures [3]error
	theirs[0], ours[0], failures[0] = os.Pipe()
	ours[1], theirs[1], failures[1] = os.Pipe()
	ours[2], theirs[2], failures[2] = os.Pipe()
	shell, started := s.machine.shells.open(call.Session, s.env(cfg)), make(chan struct{})
	plan, err := shell.Exec(tool.TypedCommand{
		Argv: cfg.Command, Stdio: theirs, Refused: func(string) {}, Started: func(*sandbox.Process) { close(started) },
	}, dir)
	defer closeAll(theirs)
	if err = errors.Join(err, errors.Join(failures[:]...)); err != nil {
		closeAll(ours)
		return nil, err
	}
	// It outlives ctx, so that it can be asked to leave before it is made to.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	p := &mcpProcess{in: ours[0], out: ours[1], stop: stop, ended: make(chan struct{})}
	run := plan.Run
	plan.Run = func(ctx context.Context, pass tool.Pass) (tool.Result, error) {
		p.pass.Store(&pass)
		return run(ctx, watchedPass{pass, func(err error) { s.servers.Refused(cfg.Name, err) }})
	}
	call.ID, call.Tool, call.Input = transcript.NewID("call"), "mcp "+cfg.Name, plan.Title
	call.Author, call.Configured = s.machine.Operator(), true
	drained := make(chan struct{})
	go func() {
		p.drain(ours[2])
		close(drained)
	}()
	go func() {
		result, err := s.gate.Run(running, call, plan)
		shell.Runner.Close()
		_ = ours[2].SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		<-drained
		p.err = p.explain(result, err)
		close(p.ended)
		<-running.Done()
		closeAll(ours)
	}()
	select {
	case <-started:
		return p, nil
	case <-p.ended:
		if result := p.err; ctx.Err() == nil {
			stop()
			return nil, result
		}
	case <-ctx.Done():
	}
	stop()
	<-p.ended
	return nil, context.Cause(ctx)
}

// An mcpProcess is a local server in the sandbox.
type mcpProcess struct {
	in, out *os.File
	pass    atomic.Pointer[tool.Pass]
	stop    func()
	ended   chan struct{}
	err     error  // why it ended
	stderr  []byte // the last of it
	closing sync.Once
}

// drain keeps the end of what the server logs. It slows one that logs without end.
func (p *mcpProcess) drain(stderr io.Reader) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := stderr.Read(buffer)
		p.stderr = append(p.stderr, buffer[:n]...)
		if over := len(p.stderr) - keptStderr; over > 0 {
			p.stderr = append(p.stderr[:0], p.stderr[over:]...)
			time.Sleep(time.Millisecond)
		}
		if err != nil {
			return
		}
	}
}

func (p *mcpProcess) explain(result tool.Result, err error) error {
	if errors.Is(err, tool.ErrNoProgram) {
		return hint.With(err, `Check PATH, and that "command" is a list with each word by itself.`)
	}
	if err != nil {
		return err
	}
	said := strings.TrimSpace(string(p.stderr))
	if len(p.stderr) == keptStderr { // half a line could hold half a secret, which nothing would recognise
		_, said, _ = strings.Cut(said, "\n")
	}
	if said == "" {
		return fmt.Errorf("it ended with exit code %d", *result.Display.Exit)
	}
	lines := strings.Split(said, "\n")
	last := strings.Join(lines[max(0, len(lines)-12):], " | ")
	return fmt.Errorf("it ended with exit code %d, and last wrote: %s", *result.Display.Exit, last)
}

func (p *mcpProcess) Read(b []byte) (int, error) {
	n, err := p.out.Read(b)
	return n, p.cause(err)
}

func (p *mcpProcess) Write(b []byte) (int, error) {
	for written := 0; ; {
		waited := p.Waited()
		_ = p.in.SetWriteDeadline(time.Now().Add(writeTimeout))
		n, err := p.in.Write(b[written:])
		if written += n; !errors.Is(err, os.ErrDeadlineExceeded) || p.Waited() == waited {
			return written, p.cause(err)
		}
	}
}

// cause prefers the reason for which the process ended to a broken pipe.
func (p *mcpProcess) cause(err error) error {
	if err == nil {
		return nil
	}
	select {
	case <-p.ended:
		return p.err
	case <-time.After(2 * time.Second):
		return err
	}
}

func (p *mcpProcess) Waited() time.Duration {
	if pass := p.pass.Load(); pass != nil {
		return (*pass).Waited()
	}
	return 0
}

// Close ends its input, which asks it to leave, and soon ends the process.
func (p *mcpProcess) Close() error {
	p.closing.Do(func() {
		_ = p.in.Close()
		select {
		case <-p.ended:
		case <-time.After(exitGrace):
		}
		p.stop()
	})
	<-p.ended
	return nil
}

// A watchedPass tells of every refusal. The gate reports each only once, and a server serves many calls.
type watchedPass struct {
	tool.Pass
	refused func(error)
}

func (w watchedPass) Monitor() sandbox.Monitor { return watchedMonitor{w.Pass.Monitor(), w.refused} }

type watchedMonitor struct {
	sandbox.Monitor
	refused func(error)
}

func (w watchedMonitor) Request(ctx context.Context, a effect.Access) error {
	err := w.Monitor.Request(ctx, a)
	if err != nil && ctx.Err() == nil {
		w.refused(err)
	}
	return err
}
