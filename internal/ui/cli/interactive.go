package cli

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"ambit/internal/ui/line"
	"ambit/internal/ui/tui"
)

// openInteractively makes `ambit [dir]` itself open a session.
func (c *cli) openInteractively(root *cobra.Command) {
	var o tui.Options
	root.Use, root.Args = "ambit [dir]", cobra.ArbitraryArgs
	sessionFlags(root, &o.Session.Session)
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
		return c.interact(cmd.Context(), o)
	}
}

func (c *cli) interact(ctx context.Context, o tui.Options) (err error) {
	noTerminal := usagef("In a script, use `ambit run MESSAGE`. Over SSH, add -t.",
		"an interactive session needs a terminal")
	if !isTerminal(c.stdin) || !isTerminal(c.stdout) {
		return noTerminal
	}
	if o.Session.Config, err = c.options(); err != nil {
		return err
	}
	if o.Session.App, err = c.appOptions("terminal"); err != nil {
		return err
	}
	if name := c.getenv("TERM"); name == "dumb" || name == "" {
		terminal := line.OpenTerminal(c.getenv)
		if terminal == nil {
			return noTerminal
		}
		defer terminal.Close()
		return line.Run(ctx, o.Session, terminal, c.stdout, o.Prompt)
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP) // SIGINT is the UI's
	defer stop()
	o.In, o.Out = c.stdin, c.stdout
	return tui.Run(ctx, o)
}
