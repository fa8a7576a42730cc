package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/record/audit"
	"ambit/internal/record/report"
	"ambit/internal/record/seal"
	"ambit/internal/record/store"
	"ambit/internal/redact/configured"
	"ambit/internal/text/hint"
)

func (c *cli) auditReportCommand() *cobra.Command {
	var unredacted bool
	var title string
	to := destination{formats: []string{"md", "html"}}
	cmd := &cobra.Command{
		Use:   "report [SESSION]",
		Short: "Write the intervention report of a session; by default, this folder's last",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := to.resolveFormat(); err != nil {
				return err
			}
			var redact func(string) string
			if !unredacted {
				if redact, err = c.reportRedaction(); err != nil {
					return err
				}
			}
			rep, err := c.readReport(cmd.Context(), args)
			if err != nil {
				return err
			}
			rep.Title = cmp.Or(strings.TrimSpace(title), rep.Title)
			if err := c.deliverPage(to, rep.Page(redact)); err != nil || rep.Intact() {
				return err
			}
			return hint.With(errors.New("the audit log does not verify, and the report says so"),
				"Run `ambit audit verify` for all the faults.")
		},
	}
	to.flags(cmd)
	cmd.Flags().StringVar(&title, "title", "", "the report's `title` (default: the session's)")
	cmd.Flags().BoolVar(&unredacted, "no-redact", false, "show secrets as they are")
	return cmd
}

func (c *cli) reportRedaction() (func(string) string, error) {
	cfg, err := c.config()
	if err != nil {
		return nil, fmt.Errorf("redaction needs the config (--no-redact does not): %w", err)
	}
	redactor, err := configured.Redactor(cfg, c.getenv)
	if err != nil {
		return nil, usage(err)
	}
	return func(text string) string {
		if strings.HasPrefix(text, "{") && json.Valid([]byte(text)) { // a call's arguments
			text, _ = redactor.JSON(text)
		} else {
			text, _ = redactor.Text(text)
		}
		return text
	}, nil
}

func (c *cli) readReport(ctx context.Context, args []string) (*report.Report, error) {
	const listHint = "`ambit session list` and `ambit audit show` give the ids of sessions."
	places, err := c.places()
	if err != nil {
		return nil, err
	}
	var session string
	if len(args) == 1 {
		session = args[0]
	} else {
		var sealed bool
		switch session, sealed, err = report.Latest(c.readLog(audit.Starts), places.Dir); {
		case err != nil:
			return nil, err
		case sealed:
			return nil, usagef("Add --identity FILE, or name a session. "+listHint,
				"cannot tell this folder's last session, as audit records are encrypted")
		case session == "":
			return nil, hint.With(
				fmt.Errorf("no audit records of a session in %s, or they are purged or ephemeral", places.Dir),
				"Name a session. "+listHint)
		}
	}
	rep, err := report.Read(c.readLog(func(dataDir string, keys *seal.Keyring) iter.Seq2[audit.Record, error] {
		return audit.Family(dataDir, keys, session)
	}), session)
	if err != nil {
		return nil, err
	}
	if rep.Empty() {
		return nil, hint.With(
			fmt.Errorf("no audit records of session %q%s", session, wordIf(rep.Purged() > 0, ", or they are purged")),
			listHint)
	}
	// The report is valid without its title, which is gone if the session was deleted.
	_ = c.withStore(ctx, func(sessions *store.Store, _ config.Places) error {
		if info, err := sessions.Session(ctx, session); err == nil {
			rep.Title = wholeWords(info.Title)
		}
		return nil
	})
	return rep, nil
}

// wholeWords drops the word in which a title was cut, as half a secret is not recognised.
func wholeWords(title string) string {
	if !strings.HasSuffix(title, "…") {
		return title
	}
	return title[:strings.LastIndexByte(title, ' ')+1] + "…"
}
