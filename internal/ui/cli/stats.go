package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/model/spend"
	"ambit/internal/record/export"
	"ambit/internal/record/seal"
	"ambit/internal/record/store"
	"ambit/internal/text/printable"
)

func (c *cli) statsCommand() *cobra.Command {
	var days int
	var asJSON bool
	cmd := &cobra.Command{
		Use: "stats", Short: "Show tokens and cost by model and day, and the use of tools", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var since time.Time
			if days < 0 {
				return usagef("Give 1 for today, or leave it out for all.", "--days cannot be negative")
			}
			if cmd.Flags().Changed("days") {
				const century = 36525
				year, month, day := time.Now().Date()
				since = time.Date(year, month, day+1-min(max(days, 1), century), 0, 0, 0, 0, time.Local)
			}
			return c.withStore(cmd.Context(), func(sessions *store.Store, _ config.Places) error {
				report, err := gatherStats(cmd.Context(), sessions, since)
				if err != nil {
					return err
				}
				if report.Locked > 0 {
					fmt.Fprintf(c.stderr, "Left out: %s. Give the key with --identity.\n",
						english.Plural(report.Locked, "encrypted session", ""))
				}
				if asJSON {
					return export.JSON(c.stdout, report, true)
				}
				return printStats(c.stdout, report)
			})
		},
	}
	cmd.Flags().IntVar(&days, "days", 0, "count only the last `N` days, today included")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func gatherStats(ctx context.Context, sessions *store.Store, since time.Time) (spend.Report, error) {
	stubs, err := sessions.Stubs(ctx)
	if err != nil {
		return spend.Report{}, err
	}
	ledger, locked := spend.NewLedger(since), 0
	for _, stub := range stubs {
		if stub.Updated.Before(since) {
			continue
		}
		switch messages, err := sessions.Messages(ctx, stub.ID); {
		case errors.Is(err, seal.ErrLocked):
			locked++
		case err != nil:
			return spend.Report{}, err
		default:
			ledger.Add(stub.ID, stub.Parent, messages)
		}
	}
	report := ledger.Report()
	report.Locked = locked
	return report, nil
}

func printStats(w io.Writer, r spend.Report) error {
	out := bufio.NewWriter(w)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Sessions: %d. %s\n", r.Sessions, r.Total)
	section := func(heading string, rows []spend.Row) {
		fmt.Fprintf(table, "\n%s\tCALLS\tINPUT\tCACHE READ\tCACHE WRITE\tOUTPUT\tCOST\n", heading)
		for _, t := range rows {
			fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%s\n",
				printable.Line(t.Name), t.Calls, t.Input, t.CacheRead, t.CacheWrite, t.Output+t.Reasoning, t.Dollars())
		}
	}
	if r.Total.Calls > 0 {
		section("MODEL", r.Models)
		section("DAY", r.Days)
	}
	if len(r.Tools) > 0 {
		fmt.Fprintln(table, "\nTOOL\tCALLS\tFAILED\tREFUSED")
	}
	for _, t := range r.Tools {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", excerpt(t.Name, 60), t.Calls, t.Failed, t.Refused)
	}
	if r.Total.Unpriced > 0 {
		fmt.Fprintln(table,
			"\nA cost is unknown where neither the provider nor the model's `cost` in the config gave a price.")
	}
	return cmp.Or(table.Flush(), out.Flush())
}
