package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/policy"
	"ambit/internal/record"
	"ambit/internal/record/audit"
	"ambit/internal/record/export"
	"ambit/internal/record/store"
	"ambit/internal/text/printable"
)

func (c *cli) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Add a session from ambit's or opencode's JSON export; - is standard input",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if strings.HasPrefix(args[0], "https://") || strings.HasPrefix(args[0], "http://") {
				return usagef("Download it yourself, as in: curl -fsS URL | ambit import -",
					"ambit does not fetch a session from a URL")
			}
			cfg, err := c.config()
			if err != nil {
				return err
			}
			in, sum, err := c.readImport(args[0])
			if err != nil {
				return fmt.Errorf("cannot import %s: %w", args[0], err)
			}
			for _, text := range slices.Concat(in.Info.Limits...) {
				// A ceiling only narrows, so it is kept whole or not at all.
				if _, err := config.ParseRule(text); err != nil {
					return fmt.Errorf(`cannot import %s: in "limits": %w`, args[0], err)
				}
			}
			formerID, rules := in.Info.ID, len(in.Info.Rules)
			in.Info.Rules = slices.DeleteFunc(in.Info.Rules, func(text string) bool {
				rule, err := config.ParseRule(text)
				return err != nil || rule.Action != policy.Deny // even an ask can soften a deny
			})
			if err := c.saveImport(cmd.Context(), cfg, &in, fmt.Sprintf("%s, SHA-256 %x", args[0], sum)); err != nil {
				return err
			}
			if in.Info.ID != formerID {
				fmt.Fprintln(c.stderr, "The file's session id is in use or malformed, so the session has a new one.")
			}
			if in.Skipped > 0 {
				fmt.Fprintf(c.stderr, "Left out: %d attachment(s) or part(s) of a kind that ambit lacks.\n", in.Skipped)
			}
			if dropped := rules - len(in.Info.Rules); dropped > 0 {
				fmt.Fprintf(c.stderr, "Left out: %d rule(s), as an import can only bring denies.\n", dropped)
			}
			_, err = fmt.Fprintf(c.stdout, "Imported session %s\n", in.Info.ID)
			fmt.Fprintf(c.stderr, "Go on with it: ambit -s %s\n", in.Info.ID)
			return err
		},
	}
	cmd.Flags().StringVar(&c.dir, "directory", "", "the `folder` that the session will belong to, as --dir")
	return cmd
}

func (c *cli) readImport(name string) (in export.Import, sum []byte, err error) {
	f := c.stdin
	if name != "-" {
		if f, err = os.Open(name); err != nil {
			return in, nil, errors.Unwrap(err)
		}
		defer f.Close()
	}
	hash := sha256.New()
	in, err = export.Read(io.TeeReader(f, hash))
	return in, hash.Sum(nil), err
}

// saveImport puts the import on record, and then stores all of it or none.
func (c *cli) saveImport(ctx context.Context, cfg *config.Config, in *export.Import, origin string) (err error) {
	sessions, err := record.OpenStore(ctx, cfg, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sessions.Close()) }()
	log, err := record.OpenLog(cfg, func(text string) {
		fmt.Fprintln(c.stderr, "ambit: warning:", printable.Line(text))
	})
	if err != nil {
		return err
	}
	defer log.Close()

	in.AssignTo(cfg.Places.Dir, func(id string) bool {
		_, err := sessions.Session(ctx, id)
		return !errors.Is(err, store.ErrNotFound)
	})
	all := []store.FullSession{{Session: in.Info, Messages: in.Messages}}
	for _, child := range in.Subagents {
		all = append(all, store.FullSession{Session: child.Info, Messages: child.Messages})
	}
	note := func(what, detail string) error {
		return log.Append(audit.Entry{
			Session: in.Info.ID, Event: &audit.Event{What: what, Detail: detail, Person: record.UserName()},
		})
	}
	if err := note("session.import", origin); err != nil {
		return err
	}
	if err := sessions.Add(ctx, all); err != nil {
		return errors.Join(err, note("session.import.failed", err.Error()))
	}
	return nil
}
