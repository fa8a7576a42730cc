package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/record"
	"ambit/internal/record/export"
	"ambit/internal/record/store"
	"ambit/internal/text/printable"
)

func (c *cli) sessionCommand() *cobra.Command {
	return group("session", "List and delete saved sessions", c.sessionListCommand(), c.sessionDeleteCommand())
}

// withStore runs use on the session store. It loads no config, so it works whatever state that is in.
func (c *cli) withStore(ctx context.Context, use func(*store.Store, config.Places) error) error {
	places, err := c.places()
	if err != nil {
		return err
	}
	sessions, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	return cmp.Or(use(sessions, places), sessions.Close())
}

func (c *cli) sessionListCommand() *cobra.Command {
	var limit uint
	var format string
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List sessions, the last used first", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if format != "table" && format != "json" {
				return usagef("Use --format table or --format json.", "unknown format %q", format)
			}
			return c.withStore(cmd.Context(), func(sessions *store.Store, _ config.Places) error {
				list, err := sessions.List(cmd.Context(), int(limit))
				switch {
				case err != nil:
					return err
				case format == "json":
					return export.List(c.stdout, list)
				case len(list) == 0:
					fmt.Fprintln(c.stderr, "No sessions yet. Start one with `ambit run`.")
					return nil
				}
				return printSessions(c.stdout, list)
			})
		},
	}
	cmd.Flags().UintVarP(&limit, "max-count", "n", 0, "show only the last `N` sessions")
	cmd.Flags().StringVar(&format, "format", "table", "table or json")
	return cmd
}

func printSessions(w io.Writer, list []transcript.Session) error {
	out := bufio.NewWriter(w)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tUPDATED\tFOLDER\tTITLE")
	for _, s := range list {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", printable.Line(s.ID), s.Updated.Local().Format("2006-01-02 15:04"),
			printable.Line(s.Directory), excerpt(s.Title, 80))
	}
	return cmp.Or(table.Flush(), out.Flush())
}

func (c *cli) sessionDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use: "delete ID", Aliases: []string{"rm"}, Args: cobra.ExactArgs(1),
		Short: "Delete a session, with its subagents' sessions, undo copies, saved output and audit bodies",
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.withPurger(cmd.Context(), func(p record.Purger) error {
				done, err := p.Delete(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				c.warnOfDamage(done, false)
				_, err = fmt.Fprintf(c.stdout, "Deleted session %s and the content of %s.\n",
					printable.Line(args[0]), english.Plural(int(done.Bodies), "audit record", ""))
				return err
			})
		},
	}
}
