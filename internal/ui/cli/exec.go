package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"ambit/internal/host"
	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/session/question"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

// The exit codes of a command that did not start, as a shell gives them.
const (
	exitRefused  = 126
	exitNotFound = 127
)

func (c *cli) execCommand() *cobra.Command {
	var o host.ExecOptions
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARG...]",
		Short: "Run a command under the policy, with no model",
		Long: "Run a command under the policy, with no model.\n\n" +
			"The exit code is the command's: 126 if it was refused, 127 if it was not found.\n" +
			"It is 1 if the check failed. `ambit undo` takes back what the command did to files.",
		Example: `  ambit exec -- make test
  ambit exec --permission network:deny -- npm test
  ambit exec --check 'sudo nginx -t' -- sudo sed -i s/8080/80/ /etc/nginx/nginx.conf
  ambit exec --agent plan -- sh -c 'du -sh /var/log/* | sort -h'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Argv = args; len(args) == 0 {
				return usagef("Name one, as in: ambit exec -- make test", "there is no command")
			}
			if o.Check != "" && o.Unconfined {
				return usagef("Leave out one of the two.", "--check cannot take back what runs --unconfined")
			}
			return c.exec(cmd.Context(), o)
		},
	}
	policyFlags(cmd, &o.Agent, &o.Rules)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.BoolVar(&o.Auto, "auto", false, "approve every ask that does not need a person; a deny still holds")
	flags.StringVar(&o.Check, "check", "", "run this `line` afterwards, and take the changes back if it fails")
	flags.BoolVar(&o.Unconfined, "unconfined", false, "ask to run it outside the sandbox, with the host's full rights")
	return cmd
}

func (c *cli) exec(ctx context.Context, o host.ExecOptions) (err error) {
	o.Extra = sandbox.Inherited()
	ctx, started, stop := forwardSignals(ctx)
	defer stop()
	a, err := c.openApp(ctx, "exec")
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(a.Close(), err) }()
	if t := c.terminal(); t != nil {
		defer t.Close()
		t.Person, o.Asker = a.Operator(), question.Asker(t.Ask)
	}
	say := func(text string) { fmt.Fprintln(c.stderr, "ambit:", printable.Text(text)) }
	o.Stdio, o.Started, o.Refused, o.Notice = [3]*os.File{c.stdin, c.stdout, c.stderr}, started, say, say

	code, err := a.Exec(ctx, o)
	switch {
	case errors.As(err, new(*tool.CheckError)):
		return err
	case errors.As(err, new(*gate.Refusal)):
		c.report(err)
		code = exitRefused
	case errors.Is(err, tool.ErrNoProgram):
		c.report(hint.With(err,
			"Check the name and PATH. For a pipeline or a shell's own command: ambit exec -- sh -c 'LINE'"))
		code = exitNotFound
	case err != nil:
		return err
	}
	if code != 0 {
		return exitStatus(code)
	}
	return nil
}

// forwardSignals passes ambit's signals to the process given to started, which has a session of
// its own and so gets none from the terminal. Until then, one that would end ambit cancels the context.
func forwardSignals(ctx context.Context) (_ context.Context, started func(*sandbox.Process), stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	signals := make(chan os.Signal, 16)
	for _, sig := range []os.Signal{
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT,
	} {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(signals, sig)
		}
	}
	var process atomic.Pointer[sandbox.Process]
	go func() {
		for received := range signals {
			sig, _ := received.(syscall.Signal)
			switch p := process.Load(); {
			case sig == syscall.SIGTSTP:
				if p != nil {
					p.Signal(syscall.SIGSTOP) // a process group with no terminal would ignore SIGTSTP
				}
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			case p != nil:
				p.Signal(sig)
			case sig != syscall.SIGWINCH && sig != syscall.SIGCONT:
				cancel()
			}
		}
	}()
	return ctx, process.Store, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}
