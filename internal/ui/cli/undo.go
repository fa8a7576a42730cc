package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"ambit/internal/host"
	"ambit/internal/host/undo"
	"ambit/internal/record/store"
	"ambit/internal/session/question"
	"ambit/internal/text/printable"
)

type undoOptions struct {
	host.UndoOptions
	dryRun, yes, skip bool
}

func (c *cli) undoCommand() *cobra.Command {
	cmd := c.reverseCommand("undo", "Take back what the last turn or `ambit exec` did to files")
	cmd.Long = cmd.Short + ".\n\nIt shows what it will restore, and asks. Run it again for the turn before.\n" +
		"The exit code is 0 if all is restored. Otherwise it is 1, and each other file is named."
	cmd.Example = `  ambit exec -- sudo apt-get install nginx
  ambit undo --dry-run
  ambit undo`
	return cmd
}

func (c *cli) redoCommand() *cobra.Command { return c.reverseCommand("redo", "Reverse the last undo") }

func (c *cli) reverseCommand(verb, short string) *cobra.Command {
	var o undoOptions
	o.Redo = verb == "redo"
	cmd := &cobra.Command{
		Use: verb + " [SESSION]", Short: short, Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.withPast(cmd.Context(), o.UndoOptions, args, func(ctx context.Context, past pastChanges) error {
				return c.reverse(ctx, past, o)
			})
		},
	}
	policyFlags(cmd, &o.Agent, &o.Rules)
	flags := cmd.Flags()
	flags.BoolVar(&o.dryRun, "dry-run", false, "only show what would be restored")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&o.skip, "skip", false,
		"give up the files that cannot be restored, so that the next "+verb+" goes on")
	return cmd
}

func (c *cli) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use: "diff [SESSION]", Short: "Show what the last session or `ambit exec` did to files",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var net undo.Changes
			o := host.UndoOptions{Reading: true}
			err := c.withPast(cmd.Context(), o, args, func(ctx context.Context, past pastChanges) (err error) {
				net, err = past.Diff(ctx)
				return err
			})
			if err != nil && !errors.Is(err, undo.ErrNothing) {
				return err
			}
			if net.Diff == "" && len(net.Other) == 0 {
				fmt.Fprintln(c.stderr, "No file has changed.")
			}
			printFiles(c.stdout, "", net.Other)
			_, err = io.WriteString(c.stdout, printable.Text(printable.Bytes(net.Diff)))
			return err
		},
	}
}

// withPast needs no model, so it opens only the machine.
func (c *cli) withPast(
	ctx context.Context, o host.UndoOptions, args []string, use func(context.Context, pastChanges) error,
) (err error) {
	cfg, err := c.config()
	if err != nil {
		return err
	}
	opts, err := c.appOptions("undo")
	if err != nil {
		return err
	}
	m, err := host.Open(ctx, cfg, opts.Options)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, m.Close()) }()
	if len(args) > 0 {
		o.Session = args[0]
	}
	// The person has agreed to the plan, or said --yes. That answers the gate's question, which is the same.
	ask := question.Asker(func(ctx context.Context, q question.Question) (question.Answer, error) {
		if q.Kind == question.Approval {
			return question.Answer{Picked: []int{0}, By: m.Operator()}, nil
		}
		return c.askOnTerminal(ctx, q)
	})
	o.Person = ask
	past, err := openPast(ctx, m, o)
	if errors.Is(err, store.ErrNotFound) {
		return usage(err)
	} else if err != nil {
		return err
	}
	defer past.Close()
	return c.usePast(ctx, m, past, ask, use)
}

// askOnTerminal is for a command that has a question only now and then, such as sudo's for a password.
func (c *cli) askOnTerminal(ctx context.Context, q question.Question) (question.Answer, error) {
	t := c.terminal()
	if t == nil {
		return question.Answer{}, question.ErrNoAnswer
	}
	defer t.Close()
	return t.Ask(ctx, q)
}

func (c *cli) reverse(ctx context.Context, past pastChanges, o undoOptions) error {
	debug.SetGCPercent(400) // A large plan is all in use until this process ends.
	plan, err := past.Look(ctx, o.Redo)
	if err != nil {
		return err
	}
	verb, planned := plan.Verb(), past.Describe(plan)
	fmt.Fprintf(c.stdout, "To %s: %s%s\n", verb, printable.Line(plan.Prompt),
		wordIf(!plan.When.IsZero(), " ("+plan.When.Local().Format("2006-01-02 15:04")+")"))
	printFiles(c.stdout, "", planned.Files)
	if len(plan.Lasting) > 0 {
		fmt.Fprintln(c.stdout, "Undo restores only files. It does not take back:")
	}
	for _, text := range plan.Lasting {
		fmt.Fprintln(c.stdout, "  "+printable.Line(text))
	}
	if o.dryRun || !o.yes {
		printFiles(c.stdout, "Cannot be restored:", planned.Left)
	}
	if o.dryRun {
		fmt.Fprintln(c.stdout, "Nothing was changed.")
		if len(planned.Left) > 0 {
			return exitStatus(exitFailed)
		}
		return nil
	}
	if !o.yes {
		if err := c.confirm("Restore"+wordIf(!plan.Whole(), " the others")+"?", "Nothing was changed."); err != nil {
			return err
		}
	}
	scope := undo.WhatCan
	if o.skip {
		scope = undo.Skipping
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	done, err := past.Apply(ctx, plan, scope)
	if err := errors.Join(err, past.TellModel(ctx, done)); err != nil {
		return err
	}
	fmt.Fprintf(c.stdout, "%s.%s\n", done.Counts(), wordIf(!o.Redo && done.Count > 0, " `ambit redo` reverses this."))
	if len(done.Left) == 0 {
		return nil
	}
	printFiles(c.stderr, "ambit: not restored:", done.Left)
	if !done.Over {
		fmt.Fprintf(c.stderr, "Remove the cause and run `ambit %s` again, or add --skip to leave these.\n", verb)
	}
	return exitStatus(exitFailed)
}

func printFiles(w io.Writer, heading string, files []undo.FileChange) {
	out := bufio.NewWriter(w)
	if len(files) > 0 && heading != "" {
		fmt.Fprintln(out, heading)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, f := range files {
		fmt.Fprintf(table, "  %s\t%s\n",
			printable.Line(printable.Bytes(f.Name)), printable.Line(printable.Bytes(f.What)))
	}
	_, _ = table.Flush(), out.Flush()
}
