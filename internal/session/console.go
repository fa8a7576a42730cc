package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"ambit/internal/agent"
	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/sandbox"
	"ambit/internal/model/provider"
	"ambit/internal/session/conversation"
	"ambit/internal/text/hint"
)

const maxPrompt = 16 << 20

// Options say where to start, and in which session.
type Options struct {
	Config  config.Options
	App     conversation.Options
	Session conversation.SessionOptions // Person, Emit and ShowLink are set by Open
}

// A Console is one person's place at the agent. One Submit or Continue runs at a time,
// and the other methods but Close may be called meanwhile.
type Console struct {
	opts     Options
	ui       UI
	app      *conversation.App
	level    sandbox.Level
	commands []command
	shadowed []string // custom commands with a built-in one's name
	history  history

	current atomic.Pointer[conversation.Session]
	working sync.Mutex
	closed  atomic.Bool
}

// Open loads the config and starts the session, asking through ui for trust or a model if it must.
// It returns ErrQuit if the person would rather leave. The caller closes the Console.
func Open(ctx context.Context, opts Options, ui UI) (*Console, error) {
	c := &Console{opts: opts, ui: ui, commands: commands()}
	c.opts.Session.Person, c.opts.Session.Emit = ui, c.show
	c.opts.Session.ShowLink = c.showLink
	cfg, err := c.loadConfig(ctx)
	if err != nil {
		return nil, err
	}
	if c.app, err = conversation.Open(ctx, cfg, opts.App); err != nil {
		return nil, err
	}
	if err = c.start(ctx, c.opts.Session); errors.As(err, new(*provider.NoModelError)) {
		err = c.firstModel(ctx, err)
	}
	if err != nil {
		return nil, errors.Join(err, c.app.Close())
	}
	c.commands, c.shadowed = withCustom(c.commands, cfg.Commands)
	c.level = host.Sandbox(cfg.Sandbox).Level()
	c.history.store = c.app.Store
	return c, nil
}

// Close stores what is still queued, stops the session's commands and lets it go.
// It waits for a running Submit, so cancel that first. The UI hears nothing more.
func (c *Console) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	c.working.Lock()
	defer c.working.Unlock()
	err := c.session().Flush(context.Background())
	c.session().Close()
	return errors.Join(err, c.app.Close())
}

func (c *Console) session() *conversation.Session { return c.current.Load() }

func (c *Console) show(e agent.Event) {
	if !c.closed.Load() {
		c.ui.Show(e)
	}
}

// Submit carries out a line: a prompt, a /command or a !command. An empty line goes on with an unfinished turn.
// If ctx is cancelled, the error is ctx's.
func (c *Console) Submit(ctx context.Context, line string) error {
	return c.work(ctx, func() error {
		text := strings.TrimSpace(line)
		if text == "" {
			if s := c.session(); s.Waiting() || s.Unfinished() {
				return c.turn(ctx)
			}
			return nil
		}
		c.remember(ctx, text)
		if shell, ok := strings.CutPrefix(text, "!"); ok {
			return c.shell(ctx, strings.TrimSpace(shell))
		}
		cmd, argument, err := c.parse(text)
		if err != nil {
			return err
		}
		if cmd != nil {
			return cmd.run(c, ctx, argument)
		}
		if err := c.queue(ctx, line); err != nil {
			return err
		}
		return c.turn(ctx)
	})
}

// Steer hands a prompt to the turn that is running, for its next step. Of the commands, only /help and /quit work meanwhile.
func (c *Console) Steer(ctx context.Context, line string) error {
	text := strings.TrimSpace(line)
	if text == "" {
		return nil
	}
	c.remember(ctx, text)
	cmd, argument, err := c.parse(text)
	switch {
	case err != nil:
		return err
	case cmd != nil && cmd.anytime:
		return cmd.run(c, ctx, argument)
	case cmd != nil || text[0] == '!':
		return errBusy()
	}
	return c.queue(ctx, line)
}

// Waiting reports whether a steer has yet to reach the model.
func (c *Console) Waiting() bool { return c.session().Waiting() }

// Continue runs a turn for the steers that are waiting, or goes on with an unfinished one.
func (c *Console) Continue(ctx context.Context) error { return c.Submit(ctx, "") }

func errBusy() error {
	return hint.With(errors.New("a command cannot run during a turn"), "Wait for the turn to end, or interrupt it.")
}

func (c *Console) work(ctx context.Context, job func() error) error {
	if c.closed.Load() {
		return ErrQuit
	}
	if !c.working.TryLock() {
		return errBusy()
	}
	defer c.working.Unlock()
	if err := job(); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

func (c *Console) queue(ctx context.Context, line string) error {
	if len(line) > maxPrompt {
		return hint.With(fmt.Errorf("the prompt is over %d MB", maxPrompt>>20), "Save the text to a file, and name the file.")
	}
	s := c.session()
	text := strings.Trim(strings.TrimRight(line, " \t\r\n"), "\r\n") // a paste keeps its first line's indent
	files, more := mentions(text, s.Exists)
	if more {
		c.ui.Say(Note{Tone: Warning, Text: fmt.Sprintf("Only the first %d files are attached.", maxMentions)})
	}
	return s.Steer(ctx, conversation.Prompt{Text: text, Mentions: files, Author: c.app.Operator()})
}

func (c *Console) turn(ctx context.Context) error {
	err := c.answered(c.session().Continue(ctx))
	if err != nil && c.session().Unfinished() {
		return hint.With(err, strings.TrimSpace(hint.Of(err)+"\nEnter tries again, and /model switches the model."))
	}
	return err
}

func (c *Console) answered(answer string, err error) error {
	if err == nil && strings.TrimSpace(answer) == "" {
		c.ui.Say(Note{Tone: Warning, Text: "The model ended its turn without an answer."})
	}
	return err
}

func (c *Console) shell(ctx context.Context, line string) error {
	if line == "" {
		return hint.With(errors.New("the ! has no command after it"), "Write it as in: !df -h")
	}
	_, err := c.session().Shell(ctx, c.app.Operator(), line)
	return err
}

// Operator names the person, as the audit log should have it in an answer.
func (c *Console) Operator() string { return c.app.Operator() }

// Status is what a status line shows now.
func (c *Console) Status() Status {
	s := c.session()
	m := s.Model()
	status := Status{
		User: c.app.User, Host: c.app.Host, Root: os.Geteuid() == 0, Folder: c.app.Tilde(c.app.Config().Places.Dir),
		Agent: s.Agent().Name, Model: m.Ref, OffHost: m.OffHost, Auto: c.opts.Session.Auto, Level: c.level,
		Used: s.Used(), Window: m.Window,
	}
	if s.Resumable() {
		status.Session = s.Info().ID
	}
	return status
}

// NextAgent switches to the next of the primary agents, from the next step on.
func (c *Console) NextAgent(ctx context.Context) error {
	s := c.session()
	agents := s.Agents()
	if len(agents) == 0 {
		return nil
	}
	at := slices.IndexFunc(agents, func(def config.Agent) bool { return def.Name == s.Agent().Name })
	return s.SwitchAgent(ctx, agents[(at+1)%len(agents)].Name)
}
