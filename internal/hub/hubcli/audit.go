package hubcli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ambit/internal/hub/chain"
	"ambit/internal/hub/db"
)

func (c *cli) auditCommand() *cobra.Command {
	var q db.Query
	var since, until string
	export := c.admin("export", "Print records as JSON lines, in order of arrival", cobra.NoArgs,
		func(ctx context.Context, d *db.DB, _ []string) error {
			var badSince, badUntil error
			q.Since, badSince = db.ParseTime(since)
			q.Until, badUntil = db.ParseTime(until)
			if err := errors.Join(badSince, badUntil); err != nil {
				return usageError{err}
			}
			if q.Kind != "" && !slices.Contains(chain.Kinds(), q.Kind) {
				return usagef(fmt.Sprint("The kinds are ", chain.Kinds(), "."), "there is no kind %.40q", q.Kind)
			}
			if q.Host != "" {
				// A name that several hosts share is no error here: it selects them all.
				if _, err := d.FindHost(ctx, q.Host); errors.Is(err, db.ErrNotFound) {
					return err
				}
			}
			return d.Export(ctx, q, c.stdout)
		})
	flags := export.Flags()
	flags.StringVar(&q.Host, "host", "", "only of the host with this `name` or ID")
	flags.StringVar((*string)(&q.Kind), "kind", "", "only of this `kind`, such as command, denied or approved")
	flags.StringVar(&q.Text, "search", "", "only with this `text`")
	flags.StringVar(&q.Person, "approver", "", "only those that this `person` answered")
	flags.StringVar(&since, "since", "", "only from this `day` (UTC) or RFC 3339 time on")
	flags.StringVar(&until, "until", "", "only before this `day` or time")
	return group("audit", "", "Read and prune the fleet's records", export, c.pruneCommand())
}

func (c *cli) pruneCommand() *cobra.Command {
	var older span
	var host string
	cmd := c.admin("prune", "Remove old records, for good", cobra.NoArgs,
		func(ctx context.Context, d *db.DB, _ []string) (err error) {
			var only db.Host
			if host != everyHost {
				if only, err = d.FindHost(ctx, host); err != nil {
					return err
				}
			}
			then := time.Now().Add(-time.Duration(older))
			n, err := d.Prune(ctx, only.ID, then)
			if err != nil {
				return fmt.Errorf("the prune stopped after %d records, and can be run again: %w", n, err)
			}
			return c.say("Records pruned: %d, which arrived before %s.", n, stamp(then))
		})
	cmd.Flags().Var(age{&older}, "older-than", "those that arrived more than this `age` ago, such as 90d")
	cmd.Flags().StringVar(&host, "host", everyHost, "only of the host with this `name` or ID")
	_ = cmd.MarkFlagRequired("older-than") // the flag exists
	return cmd
}

// everyHost is not "", so that an unset variable prunes nothing.
const everyHost = "*"
