package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/record"
	"ambit/internal/record/export"
	"ambit/internal/record/store"
	"ambit/internal/session/remote"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

func (c *cli) sessionCommand() *cobra.Command {
	return group("session", "List, stop, delete, export and import sessions",
		c.sessionListCommand(), c.sessionStopCommand(), c.sessionDeleteCommand(),
		c.exportCommand(), c.importCommand())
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
				if err != nil {
					return err
				}
				list, states := c.withLive(list, int(limit))
				switch {
				case format == "json":
					return export.List(c.stdout, list, states)
				case len(list) == 0:
					fmt.Fprintln(c.stderr, "No sessions yet. Start one with `ambit run`.")
					return nil
				}
				return printSessions(c.stdout, list, states)
			})
		},
	}
	cmd.Flags().UintVarP(&limit, "max-count", "n", 0, "show only the last `N` sessions")
	cmd.Flags().StringVar(&format, "format", "table", "table or json")
	return cmd
}

// withLive adds the live sessions that are not saved, such as ephemeral ones, and says what each live one is doing.
func (c *cli) withLive(list []transcript.Session, limit int) ([]transcript.Session, map[string]string) {
	live, err := c.liveSessions()
	if err != nil {
		c.warn(err.Error())
	}
	states := map[string]string{}
	for _, info := range live {
		states[info.ID] = string(info.Activity)
		if slices.ContainsFunc(list, func(s transcript.Session) bool { return s.ID == info.ID }) {
			continue
		}
		about := info.About
		if info.Locked {
			about.Title, about.Created, about.Updated = "(encrypted)", time.Now(), time.Now()
		}
		list = append(list, transcript.Session{
			ID: info.ID, Title: about.Title, Directory: about.Dir, Created: about.Created, Updated: about.Updated,
		})
	}
	slices.SortStableFunc(list, func(a, b transcript.Session) int { return b.Updated.Compare(a.Updated) })
	if limit > 0 {
		list = list[:min(len(list), limit)]
	}
	return list, states
}

func printSessions(w io.Writer, list []transcript.Session, states map[string]string) error {
	out := bufio.NewWriter(w)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	anyLive := len(states) > 0
	fmt.Fprintln(table, "ID\tUPDATED\t"+wordIf(anyLive, "STATE\t")+"FOLDER\tTITLE")
	for _, s := range list {
		fmt.Fprintf(table, "%s\t%s\t%s%s\t%s\n", printable.Line(s.ID), s.Updated.Local().Format("2006-01-02 15:04"),
			wordIf(anyLive, printable.Line(states[s.ID])+"\t"), printable.Line(s.Directory), excerpt(s.Title, 80))
	}
	return cmp.Or(table.Flush(), out.Flush())
}

func (c *cli) sessionStopCommand() *cobra.Command {
	return &cobra.Command{
		Use: "stop ID", Short: "End a live session: stop its turn and its commands, and keep what it has",
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return c.stopSession(args[0]) },
	}
}

func (c *cli) stopSession(id string) error {
	places, err := c.places()
	if err != nil {
		return err
	}
	info, found, err := remote.Find(places.Data, id, nil)
	if !found {
		return cmp.Or(err, hint.With(fmt.Errorf("session %s is not live on this host", id),
			"`ambit session list` gives the state of each live one. To end an `ambit run`, end its process."))
	}
	farewell, err := remote.Stop(info)
	if err != nil {
		return err
	}
	for _, text := range farewell.Warnings {
		c.warn(text)
	}
	fmt.Fprintf(c.stdout, "Stopped session %s.\n", printable.Line(id))
	if text := farewell.JobsEnded(); text != "" {
		fmt.Fprintln(c.stdout, text)
	}
	return cmp.Or(failureOf(farewell), c.recordEvent("stop session", id))
}

func (c *cli) sessionDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use: "delete ID", Aliases: []string{"rm"}, Args: cobra.ExactArgs(1),
		Short: "Delete a session, with its subagents' sessions, undo state, saved output and audit bodies",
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
