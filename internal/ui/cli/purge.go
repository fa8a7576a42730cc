package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/sandbox"
	"ambit/internal/record"
	"ambit/internal/record/audit"
	"ambit/internal/record/store"
	"ambit/internal/session/question"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord/state"
)

type purgeOptions struct {
	age         time.Duration
	asked       string // the flags, for the record
	all         bool
	yes, dryRun bool
}

func (c *cli) purgeCommand() *cobra.Command {
	var o purgeOptions
	var olderThan string
	cmd := &cobra.Command{
		Use: "purge", Short: "Remove sessions and the content of their audit records, for good", Args: cobra.NoArgs,
		Example: `  ambit purge --older-than 30d
  ambit purge --all    # before retiring this host`,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.asked = wordIf(o.all, "--all"); cmd.Flags().Changed("older-than") {
				if o.age, err = config.ParseAge(olderThan); err != nil {
					return usage(fmt.Errorf("--older-than: %w", err))
				}
				o.asked = "--older-than " + olderThan
			}
			return c.withPurger(cmd.Context(), func(p record.Purger) error { return c.purge(cmd.Context(), p, o) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&olderThan, "older-than", "", "only what was last used more than this `age` ago, such as 30d")
	flags.BoolVar(&o.all, "all", false, "also stored keys, trust, the redaction key and every audit body")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&o.dryRun, "dry-run", false, "only show what would be removed")
	cmd.MarkFlagsMutuallyExclusive("older-than", "all")
	return cmd
}

// frontEndData lists what the front ends keep in the data folder, which purges and retention must reach too.
func frontEndData() []record.FrontEndData {
	with := func(dataDir string, erase func(record.Eraser) error) error {
		return state.With(dataDir, func(db *state.DB) error { return erase(db) })
	}
	return []record.FrontEndData{{Files: "discord.db*", With: with}}
}

// withPurger runs use on the data folder. A broken config does not keep anyone from removing data.
func (c *cli) withPurger(ctx context.Context, use func(record.Purger) error) error {
	o, err := c.options()
	if err != nil {
		return err
	}
	cfg, err := config.LoadStorage(o)
	if err != nil {
		c.warn("the config does not load, so the record of this is not forwarded: " + err.Error())
		cfg = &config.Config{}
		if cfg.Places, err = c.places(); err != nil {
			return err
		}
	}
	cfg.Storage = config.Storage{} // the record of a purge has no content to protect
	c.mergeSpareRecords(cfg.Places.Data)
	log, err := record.OpenLog(cfg, c.warn)
	if err != nil {
		return err
	}
	sessions, err := store.OpenBriefly(ctx, cfg.Places.Data, nil)
	if err != nil {
		return errors.Join(err, log.Close())
	}
	sandbox.Sweep(c.getenv, c.warn)
	purger := record.Purger{
		Dir: cfg.Places.Data, Bound: cfg.Places.Bound, Store: sessions, Log: log,
		Person: record.UserName(), Hub: c.revokingHub(log), Others: frontEndData(),
		Elsewhere: host.EraseElsewhere(os.Environ(), question.Asker(c.askOnTerminal)),
	}
	return cmp.Or(use(purger), sessions.Close(), log.Close())
}

func (c *cli) warn(text string) {
	fmt.Fprintln(c.stderr, "ambit: warning:", printable.Text(strings.TrimPrefix(text, "warning: ")))
}

func (c *cli) purge(ctx context.Context, p record.Purger, o purgeOptions) error {
	if o.all && state.Exists(p.Dir) { // a running bridge would write its state again
		lock, err := state.Claim(p.Dir)
		if err != nil {
			return err
		}
		defer lock.Unlock()
	}
	plan, err := p.Plan(ctx, o.age, o.all)
	if err != nil {
		return err
	}
	for _, busy := range plan.Busy {
		fmt.Fprintf(c.stdout, "Stays: %s.\n", printable.Line(busy.Error()))
	}
	if len(plan.Busy) > 0 {
		fmt.Fprintln(c.stdout, "To remove a live session too, first end it with `ambit session stop ID`.")
	}
	if !plan.Empty() {
		c.showPlan(ctx, p, plan)
	}
	switch {
	case o.dryRun:
		_, err := fmt.Fprintln(c.stdout, "Nothing was removed.")
		return err
	case o.yes || plan.Empty():
	default:
		if err := c.confirm("This cannot be undone. Remove?", "Nothing was removed."); err != nil {
			return err
		}
	}
	done, err := applyPurge(ctx, p, plan, o.asked) // even an empty plan finishes a purge that was cut short
	if err != nil {
		return fmt.Errorf("the purge is not complete, and can be run again: %w", err)
	}
	if len(done.Busy) == 0 && len(done.Sessions) > 0 {
		if err := p.Store.Shrink(ctx); err != nil {
			c.warn("the content is gone, but the database keeps its size: " + err.Error())
		}
	}
	for _, busy := range done.Busy[len(plan.Busy):] {
		fmt.Fprintf(c.stdout, "Stays: %s.\n", printable.Line(busy.Error()))
	}
	c.warnOfDamage(done, o.all)
	if done.Empty() {
		_, err = fmt.Fprintln(c.stdout, "Nothing to remove.")
		return err
	}
	_, err = fmt.Fprintf(c.stdout,
		"Removed %s and the content of %s%s. The audit log's headers stay, with a record of this.\n",
		english.Plural(len(done.Sessions), "session", ""), english.Plural(int(done.Bodies), "audit record", ""),
		wordIf(len(done.Files) > 0, ", and the files listed"))
	return err
}

// confirm fails unless the answer is yes. It asks with no terminal too, as under `ssh host ambit purge`.
func (c *cli) confirm(prompt, otherwise string) error {
	fmt.Fprint(c.stderr, prompt+" [y/N] ")
	answer, _ := bufio.NewReader(io.LimitReader(c.stdin, 1024)).ReadString('\n')
	if !isTerminal(c.stdin) {
		fmt.Fprintln(c.stderr)
		if answer == "" {
			return usagef(otherwise+" Add --yes to go on without being asked.", "standard input gave no answer")
		}
	}
	if word := strings.ToLower(strings.TrimSpace(answer)); word != "y" && word != "yes" {
		fmt.Fprintln(c.stderr, otherwise)
		return exitStatus(exitFailed)
	}
	return nil
}

// applyPurge makes room on a full disk by emptying the database as a whole, if no session is to stay.
func applyPurge(ctx context.Context, p record.Purger, plan record.Plan, asked string) (record.Plan, error) {
	done, err := p.Apply(ctx, plan, "purge", asked)
	if !store.NoRoom(err) && !audit.NoRoom(err) {
		return done, err
	}
	if failure := p.Store.Wipe(ctx, plan.Sessions); errors.Is(failure, store.ErrCannotWipe) {
		return done, hint.Withf(err,
			"Free a few hundred KiB on the disk of %s. "+
				"Only a purge of all sessions, none of them shared, needs no room.", p.Dir)
	} else if failure != nil {
		return done, errors.Join(err, failure)
	}
	detail := fmt.Sprintf("%s; on a full disk, the database was first emptied of %s",
		asked, english.Plural(len(plan.Sessions), "session", ""))
	done, err = p.Apply(ctx, plan, "purge", strings.TrimPrefix(detail, "; "))
	done.Sessions, done.Bodies = plan.Sessions, max(done.Bodies, plan.Bodies)
	return done, err
}

func (c *cli) showPlan(ctx context.Context, p record.Purger, plan record.Plan) {
	const shown = 20
	if plan.Unshipped > 0 {
		fmt.Fprintf(c.stdout,
			"The hub has yet to get %s among these. To keep them there, run `ambit hub sync` first.\n",
			english.Plural(int(plan.Unshipped), "audit record", ""))
	}
	fmt.Fprintf(c.stdout, "To remove from %s:\n", printable.Line(p.Dir))
	fmt.Fprintf(c.stdout, "  %s, with subagents, undo copies, input history and saved output\n",
		english.Plural(len(plan.Sessions), "session", ""))
	if more := len(plan.Sessions) - shown; more > 0 {
		fmt.Fprintf(c.stdout, "    %d older ones, and\n", more)
	}
	for _, stub := range plan.Sessions[max(len(plan.Sessions)-shown, 0):] {
		session, _ := p.Store.Session(ctx, stub.ID) // one that cannot be read can still be removed
		fmt.Fprintf(c.stdout, "    %s  %s  %s\n",
			printable.Line(stub.ID), stub.Updated.Local().Format("2006-01-02 15:04"), excerpt(session.Title, 60))
	}
	fmt.Fprintf(c.stdout, "  the content of %s\n", english.Plural(int(plan.Bodies), "audit record", ""))
	if state.Exists(p.Dir) {
		fmt.Fprintln(c.stdout, "  the Discord bridge's records of their threads, and of others as old")
	}
	for _, path := range plan.Files {
		fmt.Fprintf(c.stdout, "  %s\n", printable.Line(path))
	}
}

func (c *cli) warnOfDamage(done record.Plan, all bool) {
	if done.Unshipped > 0 {
		c.warn(english.Plural(int(done.Unshipped), "audit record", "") +
			" had not reached the hub, which can now get only the headers.")
	}
	if done.Damaged > 0 && !all {
		c.warn("the audit log is damaged, and its damaged lines stay as evidence, content included. " +
			"See `ambit audit verify`; `ambit purge --all` empties them.")
	}
}
