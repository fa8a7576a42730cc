package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/fleet/signed"
	"ambit/internal/host"
	"ambit/internal/host/files/fspath"
	"ambit/internal/model/provider"
	"ambit/internal/record/audit"
	"ambit/internal/session"
	"ambit/internal/session/conversation"
	"ambit/internal/ui/demo"
	"ambit/internal/ui/line"
)

func (c *cli) demoCommand() *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use: "demo", Short: "Walk through an incident in a scratch folder, with no model needed", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "ambit-demo-")
			if err != nil {
				return usagef("Set TMPDIR to a folder that you can write to.", "making a scratch folder: %w", err)
			}
			if !keep {
				defer func() { _ = os.RemoveAll(dir) }()
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			return c.demo(ctx, fspath.Real(dir), keep)
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "keep the scratch folder, with its audit log")
	return cmd
}

func (c *cli) demo(ctx context.Context, dir string, keep bool) error {
	home, project, err := demo.Stage(dir)
	if err != nil {
		return err
	}
	env := map[string]string{"HOME": home, "PATH": c.getenv("PATH")}
	getenv := func(name string) string { return env[name] }
	cfg, err := config.Load(config.Options{Dir: project, Getenv: getenv, Unenrolled: true, FindPolicy: signed.Find})
	if err != nil {
		return usage(err)
	}
	style := line.StyleFor(c.stdout, c.getenv)
	fmt.Fprintf(c.stdout,
		"%s\nThe gate, the tools and the audit log are real. All happens in %s, under this opencode.json:\n\n%s\n%s\n",
		style.Bold("The model's part in this demo is scripted: no model runs, and nothing leaves this machine."),
		dir, style.Dim(demo.Policy), style.Bold("> "+demo.Prompt))
	if err := c.playDemo(ctx, cfg, getenv, style); err != nil {
		return err
	}

	summary, err := audit.Verify(cfg.Places.Data)
	if err != nil {
		return err
	}
	fmt.Fprintf(c.stdout,
		"\nEvery proposal, verdict and result is in the audit log: its chain of %d records verifies.\n",
		summary.Records)
	if keep {
		fmt.Fprintf(c.stdout, "Read it with: AMBIT_DATA_DIR=%s ambit audit show\n", cfg.Places.Data)
	}
	fmt.Fprintln(c.stdout, `Next, start Ollama or llama-server, and try: ambit run "why is the disk full?"`)
	return nil
}

func (c *cli) playDemo(
	ctx context.Context, cfg *config.Config, getenv func(string) string, style line.Style,
) (err error) {
	script := demo.Script{Supervised: host.Sandbox(cfg.Sandbox).Supervise}
	w, err := session.OpenWorkspace(ctx, cfg, conversation.Options{
		Options: host.Options{
			FrontEnd: "demo", Getenv: getenv, Environ: []string{"HOME=" + getenv("HOME"), "PATH=" + getenv("PATH")},
		},
		Model: &provider.Model{Client: script, Ref: "demo/scripted"},
	})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, w.Close()) }()
	printer := &line.Printer{Text: c.stdout, Log: c.stdout, Style: style}
	defer printer.Close()
	terminal := c.terminal()
	if terminal == nil {
		fmt.Fprintln(c.stdout,
			"There is no terminal to ask on, so this runs with --auto: asks are approved, and denies hold.")
	}
	client, end, err := startScript(ctx, w, session.Settings{Auto: terminal == nil}, terminal, printer.Show)
	if err != nil {
		return err
	}
	prompt := func(text string) error {
		err := client.Do(ctx, session.Input{Kind: session.Prompt, Text: text}).Failure()
		if session.KindOf(err) == session.Unanswered { // The script goes on after a refusal.
			return nil
		}
		return err
	}
	if err = prompt(demo.Prompt); err != nil || !script.Supervised {
		return cmp.Or(err, end())
	}
	printer.Close()
	fmt.Fprintln(c.stdout, "\n"+style.Bold("> /undo"))
	undone := client.DoAs(ctx, session.Actor{Via: session.Terminal}, session.Input{Kind: session.BuiltIn, Name: "undo"})
	if err = undone.Failure(); err == nil {
		fmt.Fprintf(c.stdout, "%s\n%s\n", undone.Changes.List(), style.Bold("> "+demo.FollowUp))
		err = prompt(demo.FollowUp)
	}
	return cmp.Or(err, end())
}
