package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"ambit/internal/agent"
	"ambit/internal/host/files/textfile"
	"ambit/internal/session"
	"ambit/internal/session/conversation"
	"ambit/internal/session/question"
	"ambit/internal/ui/line"
)

const maxPiped = 16 << 20

type runOptions struct {
	session  session.Settings
	format   string
	command  string
	files    []string
	thinking bool
	answered func(answer string) // if set, it is handed the answer too
}

func (c *cli) runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [message...]",
		Short: "Send one message, and work until there is an answer",
		Example: `  ambit run "why is the disk full?"
  journalctl -u app -n 500 | ambit run "summarise"
  ambit run --permission edit:deny --permission 'bash:git *:allow' "review the last commit"`,
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), o, args) },
	}
	sessionFlags(cmd, &o.session)
	cmd.SetFlagErrorFunc(textOrFlag)
	flags := cmd.Flags()
	flags.StringVar(&o.format, "format", "default", "default, or json for one event a line")
	flags.StringArrayVarP(&o.files, "file", "f", nil, "attach a `file` (repeatable)")
	flags.StringVar(&o.command, "command", "", "run the custom command with this `name`; the message is its arguments")
	flags.StringVar(&o.session.Title, "title", "", "the session's title")
	flags.BoolVar(&o.thinking, "thinking", false, "show the model's reasoning")
	return cmd
}

// textOrFlag is for commands that take free text, in which a word can look like a flag.
func textOrFlag(_ *cobra.Command, err error) error {
	if !strings.HasPrefix(err.Error(), "unknown shorthand") {
		return err
	}
	return fmt.Errorf("%w\nIf that was meant as text, put -- before the text", err)
}

func sessionFlags(cmd *cobra.Command, o *session.Settings) {
	flags := cmd.Flags()
	flags.StringVarP(&o.Model, "model", "m", "", "the model, as `provider/model`")
	flags.BoolVarP(&o.Continue, "continue", "c", false, "continue this folder's latest session")
	flags.StringVarP(&o.ID, "session", "s", "", "continue the session with this `id`")
	flags.BoolVar(&o.Fork, "fork", false, "with -c or -s, go on in a copy")
	flags.BoolVar(&o.Auto, "auto", false, "approve every ask that does not need a person; a deny still holds")
	flags.StringArrayVar(&o.Hosts, "host", nil, "work on this `host` over SSH, under its own policy (repeatable)")
	policyFlags(cmd, &o.Agent, &o.Rules)
	opencodeSessionFlags(cmd, o)
}

func policyFlags(cmd *cobra.Command, agent *string, rules *[]string) {
	cmd.Flags().StringVar(agent, "agent", "", "the agent's `name`")
	cmd.Flags().StringArrayVar(rules, "permission", nil,
		"add a `rule`, name:action or name:pattern:action (repeatable)")
}

// interruptible is ctx, cancelled by Ctrl-C, a hang-up or a request to terminate.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) { // as under nohup
		return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	}
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

func (c *cli) openApp(ctx context.Context, frontEnd string) (*conversation.App, error) {
	cfg, err := c.config()
	if err != nil {
		return nil, err
	}
	opts, err := c.appOptions(frontEnd)
	if err != nil {
		return nil, err
	}
	return conversation.Open(ctx, cfg, opts)
}

// terminal returns the terminal to ask on, or nil. A script that has redirected both streams is not asked.
func (c *cli) terminal() *line.Terminal {
	if !isTerminal(c.stdin) && !isTerminal(c.stderr) {
		return nil
	}
	return line.OpenTerminal(c.getenv)
}

func (c *cli) run(ctx context.Context, o runOptions, words []string) (err error) {
	if o.format != "default" && o.format != "json" {
		return usagef("Use --format default or --format json.", "there is no format %q", o.format)
	}
	prompt := session.Input{Kind: session.Prompt, Text: strings.TrimSpace(strings.Join(words, " ")), Files: o.files}
	if o.command != "" {
		prompt.Kind, prompt.Name = session.Custom, o.command
	}
	if len(words) > 1 { // A single argument is left to be split like a typed line.
		prompt.Words = words
	}
	if prompt.Piped, err = c.readPiped(); err != nil {
		return err
	}
	if prompt.Text == "" && prompt.Piped == "" && o.command == "" {
		return usagef(`Say what you want, as in: ambit run "why is the disk full?"`, "there is no message")
	}
	ctx, stop := interruptible(ctx)
	defer stop()

	view := c.newView(o)
	var id string
	defer func() { view.close(id, err) }()
	cfg, err := c.config()
	if err != nil {
		return err
	}
	opts, err := c.appOptions("run")
	if err != nil {
		return err
	}
	workspace, err := session.OpenWorkspace(ctx, cfg, opts)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, workspace.Close()) }()
	client, end, err := startScript(ctx, workspace, o.session, c.terminal(), view.show)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, end()) }()
	id = client.State().Status.ID

	ended := client.Do(ctx, prompt)
	if ended.Err != nil && ended.Err.Kind != session.Unanswered {
		return ended.Err
	}
	if o.answered != nil {
		o.answered(ended.Answer)
	}
	if err := view.answer(ended.Answer); err != nil || ended.Err == nil {
		return err
	}
	return exitStatus(c.report(ended.Err))
}

// startScript opens a session for one message. It asks on terminal, unless that is nil, and end closes both.
func startScript(
	ctx context.Context, w *session.Workspace, o session.Settings, terminal *line.Terminal, show func(agent.Event),
) (client *session.Client, end func() error, err error) {
	var ask question.Asker
	hangUp := func() {}
	if terminal != nil {
		ask, hangUp = terminal.Ask, func() { _ = terminal.Close() }
	}
	o.Unattended = terminal == nil
	s, err := w.Start(ctx, o)
	if err != nil {
		hangUp()
		return nil, nil, err
	}
	client = session.Follow(s, session.Actor{Via: session.Script}, func(e session.Event) {
		if e.Agent != nil {
			show(*e.Agent)
		} else if e.Shared != nil {
			show(e.Shared.Notice())
		}
	}, ask)
	client.Ready(ctx) // What the session says as it opens comes before any request.
	return client, func() error {
		defer hangUp()
		defer client.Wait()
		return s.Close()
	}, nil
}

// readPiped returns standard input if it is a pipe or a file.
func (c *cli) readPiped() (string, error) {
	if info, err := c.stdin.Stat(); err != nil || info.Mode()&os.ModeDevice != 0 || info.IsDir() {
		return "", nil // a closed standard input holds nothing
	}
	slow := time.AfterFunc(3*time.Second, func() {
		fmt.Fprintln(c.stderr,
			"ambit: waiting for standard input to end; if there is none, add </dev/null, or give ssh -n")
	})
	defer slow.Stop()
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(c.stdin), maxPiped+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("reading standard input: %w", err)
	case len(data) > maxPiped:
		return "", usagef("Pipe it through tail or grep, or save it and name the file in the message.",
			"the piped input is over %d MB", maxPiped>>20)
	case textfile.Binary(data[:min(len(data), 8<<10)]):
		return "", usagef("Decompress or convert it first.", "the piped input is not text")
	}
	text := textfile.Normalize(textfile.String(data))
	if strings.TrimSpace(text) == "" {
		return "", nil
	}
	return text, nil
}
