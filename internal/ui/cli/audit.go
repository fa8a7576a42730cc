package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/spf13/cobra"

	"ambit/internal/record/audit"
	"ambit/internal/record/export"
	"ambit/internal/record/seal"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

func (c *cli) auditCommand() *cobra.Command {
	return group("audit", "Read and check the record of what was proposed, decided and done", c.auditShowCommand(),
		c.auditReportCommand(), c.auditEgressCommand(), c.auditVerifyCommand(), c.auditHeadCommand())
}

// An auditView is what `audit show` was asked for.
type auditView struct {
	json    bool
	session string
	last    uint
}

func (c *cli) auditShowCommand() *cobra.Command {
	var view auditView
	cmd := &cobra.Command{
		Use: "show", Short: "Print the audit log, oldest record first", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return c.showAudit(view)
		},
	}
	cmd.Flags().BoolVar(&view.json, "json", false, "print whole records, one JSON object a line")
	cmd.Flags().StringVarP(&view.session, "session", "s", "", "show only the session with this `ID`, and its subagents")
	cmd.Flags().UintVarP(&view.last, "max-count", "n", 0, "show only the last `N` records")
	return cmd
}

func (c *cli) showAudit(view auditView) error {
	listed := func(r audit.Record) bool { return view.json || !routine(r) }
	source := c.records()
	if view.last > 0 && view.session == "" {
		source = c.readLog(func(dataDir string, keys *seal.Keyring) iter.Seq2[audit.Record, error] {
			return audit.Recent(dataDir, keys, view.last, listed)
		})
	}
	var damage, failure error
	family := map[string]bool{view.session: true} // a subagent's start comes before its other records
	records := func(yield func(audit.Record) bool) {
		for r, err := range source {
			if err == nil && r.Parent != "" && family[r.Parent] {
				family[r.Session] = true
			}
			switch {
			case errors.As(err, new(*audit.DamageError)):
				damage = cmp.Or(damage, err)
			case err != nil:
				failure = err
			case view.session != "" && !family[r.Session]:
			case !listed(r):
			case !yield(r):
				return
			}
		}
	}
	out := bufio.NewWriterSize(c.stdout, 64<<10)
	show := (&timeline{w: out}).add
	if view.json {
		show = func(r foldedRecord) error { return export.JSON(out, r.Record, false) }
	}
	shown, sealed := false, 0
	for r := range lastRecords(foldRecords(records), view.last) {
		if err := show(r); err != nil {
			return err
		}
		if shown = true; r.Withheld == audit.Sealed {
			sealed++
		}
	}
	if err := cmp.Or(out.Flush(), failure); err != nil {
		return err
	}
	if sealed > 0 {
		fmt.Fprintf(c.stderr,
			"ambit: %s stayed encrypted. "+
				"Add --identity FILE, with the private key of one of their storage.recipients.\n",
			english.Plural(sealed, "record", ""))
	}
	switch {
	case damage != nil:
		fmt.Fprintf(c.stderr, "ambit: warning: the audit log is damaged, and changed records are left out: %s\n"+
			"Run `ambit audit verify` for all the faults.\n", printable.Line(damage.Error()))
	case !shown && view.session != "":
		return hint.With(fmt.Errorf("no audit records of session %q", view.session),
			"Run `ambit session list` to see the saved sessions.")
	case !shown && !view.json:
		fmt.Fprintln(c.stderr, "No audit records yet.")
	}
	return nil
}

// lastRecords yields the last n of records, or all of them if n is 0.
func lastRecords(records iter.Seq[foldedRecord], n uint) iter.Seq[foldedRecord] {
	if n == 0 {
		return records
	}
	return func(yield func(foldedRecord) bool) {
		var kept []foldedRecord
		for r := range records {
			if kept = append(kept, r); uint(len(kept)) > n {
				kept = kept[1:]
			}
		}
		slices.Values(kept)(yield)
	}
}
