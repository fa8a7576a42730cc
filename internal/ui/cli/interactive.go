package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"ambit/internal/host"
	"ambit/internal/host/sandbox"
	"ambit/internal/record"
	"ambit/internal/session"
	"ambit/internal/session/remote"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
	"ambit/internal/ui/line"
	"ambit/internal/ui/tui"
)

// openInteractively makes `ambit [dir]` itself open a session.
func (c *cli) openInteractively(root *cobra.Command) {
	var o tui.Options
	var settings session.Settings
	root.Use, root.Args = "ambit [dir]", cobra.ArbitraryArgs
	sessionFlags(root, &settings)
	root.Flags().StringVar(&o.Prompt, "prompt", "", "send this `message` at once")
	root.Flags().BoolVar(&o.Thinking, "thinking", false, "show the model's reasoning")
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			if info, err := os.Stat(args[0]); err != nil || !info.IsDir() || len(args) > 1 {
				next := "`ambit --help` lists the commands, and `ambit run MESSAGE` sends one message."
				if cmd.SuggestionsMinimumDistance = 2; len(cmd.SuggestionsFor(args[0])) > 0 {
					next = "Did you mean `ambit " + cmd.SuggestionsFor(args[0])[0] + "`?"
				}
				return usagef(next, "%q is neither a command nor a folder", strings.Join(args, " "))
			}
			c.dir = args[0]
		}
		return c.interact(cmd.Context(), settings, o)
	}
}

func (c *cli) sessionOptions(settings session.Settings) (o session.Options, err error) {
	o.Session = settings
	if o.Config, err = c.options(); err == nil {
		o.App, err = c.appOptions("terminal")
	}
	return o, err
}

func (c *cli) interact(ctx context.Context, settings session.Settings, o tui.Options) error {
	if c.firstTerminal != nil {
		opts, err := c.sessionOptions(settings)
		if err == nil {
			c.keep(ctx, opts)
		}
		return err
	}
	noTerminal := usagef("In a script, use `ambit run MESSAGE`. Over SSH, add -t.",
		"an interactive session needs a terminal")
	if !isTerminal(c.stdin) || !isTerminal(c.stdout) {
		return noTerminal
	}
	show := func(ctx context.Context, seat *remote.Seat) error {
		o.In, o.Out, o.Getenv, o.Environ = c.stdin, c.stdout, c.getenv, os.Environ()
		return tui.Run(ctx, seat, o)
	}
	if name := c.getenv("TERM"); name == "dumb" || name == "" {
		terminal := line.OpenTerminal(c.getenv)
		if terminal == nil {
			return noTerminal
		}
		defer terminal.Close()
		show = func(ctx context.Context, seat *remote.Seat) error {
			return line.Run(ctx, seat, terminal, c.stdout, o.Prompt)
		}
	}
	if err := sandbox.ProtectTerminal(); err != nil {
		return fmt.Errorf("hiding ambit's memory from commands: %w", err)
	}
	opts, err := c.sessionOptions(settings)
	if err != nil {
		return err
	}
	return c.attend(ctx, opts, show)
}

// attend joins or starts a session, shows it, and leaves it.
func (c *cli) attend(ctx context.Context, o session.Options, show func(context.Context, *remote.Seat) error) error {
	client, err := c.join(ctx, o)
	if err != nil {
		return err
	}
	seat := &remote.Seat{Client: client, Joined: client != nil, Actor: session.Actor{Via: session.Terminal}}
	seat.Actor.From, seat.Actor.PID = host.RecordedAddress(c.getenv), os.Getpid()
	var process *sandbox.SessionProcess
	if seat.Joined {
		seat.Actor.Name = host.Operator(record.UserName(), c.getenv)
	} else {
		seat.Client, process = c.startSession(o)
	}
	terminated, stop := signal.NotifyContext(ctx, syscall.SIGTERM) // SIGINT is the front end's.
	defer stop()
	ctx, stop = signal.NotifyContext(terminated, syscall.SIGHUP)
	defer stop()

	err = show(ctx, seat)
	// Unless its end was asked for, the session goes on: a terminal that fails has most likely been cut off.
	end := terminated.Err() != nil || errors.Is(err, tui.ErrInterrupt)
	parting := seat.Leave(end)
	report := ""
	if process != nil && (parting.Lost || parting.Ended && !parting.Elsewhere) {
		report = process.AwaitEnd()
	}
	if parting.Lost {
		return hint.With(errors.New(strings.TrimSpace("the session's process has ended unexpectedly\n"+report)),
			"`ambit -c` goes on from what was stored.")
	}
	parting.Elsewhere = parting.Elsewhere && err == nil
	c.sayFarewell(parting)
	if errors.Is(err, remote.ErrDetached) {
		err = nil
	}
	return cmp.Or(failureOf(parting.Farewell), err)
}

func (c *cli) sayFarewell(p remote.Parting) {
	for _, text := range p.Notices {
		fmt.Fprintln(c.stdout, printable.Text(text))
	}
	for _, text := range p.Warnings {
		c.warn(text)
	}
	if p.Elsewhere {
		fmt.Fprintln(c.stdout, "The session was ended from elsewhere.")
	}
	switch id := printable.Line(p.Status.ID); {
	case id == "":
	case !p.Ended && p.InThread:
		fmt.Fprintln(c.stdout, "The session goes on in its thread. To come back: ambit -s", id)
	case !p.Ended:
		fmt.Fprintf(c.stdout, "The session goes on, until it has had nothing to do for %.0f minutes.\n"+
			"To come back: ambit -c, or ambit -s %s\n", remote.IdleLife.Minutes(), id)
	case p.Status.Resumable:
		fmt.Fprintln(c.stdout, "To go on: ambit -s", id)
	}
}

func failureOf(f remote.Farewell) error {
	if f.Err == nil {
		return nil
	}
	return f.Err
}
