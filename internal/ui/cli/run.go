package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"ambit/internal/host/files/textfile"
	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
	"ambit/internal/session/conversation"
	"ambit/internal/text/printable"
	"ambit/internal/ui/line"
)

const maxPiped = 16 << 20

type runOptions struct {
	session  conversation.SessionOptions
	format   string
	command  string
	files    []string
	thinking bool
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

func sessionFlags(cmd *cobra.Command, o *conversation.SessionOptions) {
	flags := cmd.Flags()
	flags.StringVarP(&o.Model, "model", "m", "", "the model, as `provider/model`")
	flags.BoolVarP(&o.Continue, "continue", "c", false, "continue this folder's latest session")
	flags.StringVarP(&o.ID, "session", "s", "", "continue the session with this `id`")
	flags.BoolVar(&o.Fork, "fork", false, "with -c or -s, go on in a copy")
	flags.BoolVar(&o.Auto, "auto", false, "approve every ask that does not need a person; a deny still holds")
	policyFlags(cmd, &o.Agent, &o.Rules)
}

func policyFlags(cmd *cobra.Command, agent *string, rules *[]string) {
	cmd.Flags().StringVar(agent, "agent", "", "the agent's `name`")
	cmd.Flags().StringArrayVar(rules, "permission", nil, "add a `rule`, name:action or name:pattern:action (repeatable)")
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
func (c *cli) terminal(a *conversation.App) *line.Terminal {
	if !isTerminal(c.stdin) && !isTerminal(c.stderr) {
		return nil
	}
	t := line.OpenTerminal(c.getenv)
	if t != nil {
		t.Person = a.Operator()
	}
	return t
}

func (c *cli) run(ctx context.Context, o runOptions, words []string) (err error) {
	if o.format != "default" && o.format != "json" {
		return usagef("Use --format default or --format json.", "there is no format %q", o.format)
	}
	prompt := conversation.Prompt{Text: strings.TrimSpace(strings.Join(words, " ")), Files: o.files}
	if len(words) > 1 { // a lone one is a line to split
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
	a, err := c.openApp(ctx, "run")
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, a.Close()) }()
	o.session.Emit, prompt.Author = view.show, a.Operator()
	if t := c.terminal(a); t != nil {
		defer t.Close()
		o.session.Person = t
	}
	session, err := a.Start(ctx, o.session)
	if err != nil {
		return err
	}
	defer session.Close()
	id = session.Info().ID

	answer, err := o.send(ctx, session, prompt)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if err := view.answer(answer); err != nil {
		return err
	}
	if open := session.Unanswered(); open != nil {
		fmt.Fprintln(c.stderr, "ambit: a call needed approval, and nobody was there to give it.\n"+waysOn(open))
		return exitStatus(exitUnanswered)
	}
	return nil
}

// waysOn says how a run could get past asks that nobody answered.
func waysOn(open *gate.Unanswered) string {
	asks := open.Asks
	if slices.ContainsFunc(asks, func(v policy.Verdict) bool { return v.PersonOnly }) {
		return "--auto does not answer that ask. Run on a terminal; `ambit policy explain` shows why it needs a person."
	}
	const longest = 300
	var flags []string
	flagFor := func(rule string) string { return "--permission '" + strings.ReplaceAll(rule, "'", `'\''`) + "'" }
	for _, pattern := range open.Outside {
		flags = append(flags, flagFor(string(effect.External)+":"+pattern+":allow"))
	}
	for _, v := range asks[:min(len(asks), longest)] {
		// The rule names the very resource: one for a whole folder or site would lift the denies in it.
		resource := cmp.Or(v.Request.Host, v.Request.Resource)
		rule := string(v.Request.Permission) + ":" + resource + ":allow"
		// A bash rule lifts the built-in asks that a command meets, but for that about a change outside the project.
		changesOutside := v.Request.Permission == effect.External && v.Kind() == effect.Changes
		opens := func(pattern string) bool { return policy.Match(pattern, resource) }
		if changesOutside && slices.ContainsFunc(open.Outside, opens) {
			continue
		}
		ok := resource != "" && (v.Request.Standing == policy.Direct || !v.BuiltIn() || !v.General() || changesOutside)
		flag := flagFor(rule)
		// A wildcard in the model's own text would make the rule wider than the call.
		if strings.ContainsAny(resource, "*?"+shell.Unknown) || printable.Line(rule) != rule {
			flags = nil
			break
		}
		if ok && !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	if all := strings.Join(flags, " "); all != "" && len(all) <= longest && printable.Line(all) == all {
		return "Run on a terminal, pass --auto, or allow that call: " + all
	}
	return "Run on a terminal, pass --auto, or add a rule, as in --permission 'bash:df *:allow'."
}

func (o runOptions) send(ctx context.Context, s *conversation.Session, p conversation.Prompt) (string, error) {
	if o.command == "" {
		return s.Send(ctx, p)
	}
	command, err := s.Command(o.command)
	if err != nil {
		return "", err
	}
	return s.RunCommand(ctx, command, p)
}

// readPiped returns standard input if it is a pipe or a file.
func (c *cli) readPiped() (string, error) {
	if info, err := c.stdin.Stat(); err != nil || info.Mode()&os.ModeDevice != 0 || info.IsDir() {
		return "", nil // a closed standard input holds nothing
	}
	slow := time.AfterFunc(3*time.Second, func() {
		fmt.Fprintln(c.stderr, "ambit: waiting for standard input to end; if there is none, add </dev/null, or give ssh -n")
	})
	defer slow.Stop()
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(c.stdin), maxPiped+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("reading standard input: %w", err)
	case len(data) > maxPiped:
		return "", usagef("Pipe it through tail or grep, or save it and name the file in the message.", "the piped input is over %d MB", maxPiped>>20)
	case textfile.Binary(data[:min(len(data), 8<<10)]):
		return "", usagef("Decompress or convert it first.", "the piped input is not text")
	}
	text := textfile.Normalize(textfile.String(data))
	if strings.TrimSpace(text) == "" {
		return "", nil
	}
	return text, nil
}
