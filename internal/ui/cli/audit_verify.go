package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ambit/internal/record/audit"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

func (c *cli) auditVerifyCommand() *cobra.Command {
	var against []string
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that no record was changed, removed or reordered; exit 1 if one was",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			heads := make([]audit.Head, len(against))
			for i, text := range against {
				var err error
				if heads[i], err = audit.ParseHead(text); err != nil {
					return usagef("Give what `ambit audit head` printed, or what follows head= in the system log.",
						"--against: %w", err)
				}
			}
			dir, summary, err := c.verified(heads)
			if err != nil {
				return err
			}
			report := fmt.Sprintf("No audit records in %s.\n", printable.Line(dir))
			if summary.Records > 0 {
				report = fmt.Sprintf(
					"OK: the audit log is intact.\nrecords  %d\nfrom     %s\nto       %s\nhead     %s\n",
					summary.Records,
					summary.First.Local().Format(time.RFC3339), summary.Last.Local().Format(time.RFC3339), summary.Head)
			}
			if summary.Purged > 0 {
				report += fmt.Sprintf("purged   %d, each on record\n", summary.Purged)
			}
			waiting, err := describeWaiting(dir)
			if err != nil {
				return fmt.Errorf("the audit log does not verify:\n%w", err)
			}
			if waiting != "" {
				report += "waiting  " + waiting + "\n"
			}
			for _, head := range heads {
				report += fmt.Sprintf("matches  %s\n", head)
			}
			if summary.Torn > 0 {
				report += "The last line was cut short by a crash or a full disk. The next write drops it, on record.\n"
			}
			_, err = fmt.Fprint(c.stdout, report)
			return err
		},
	}
	cmd.Flags().StringArrayVar(&against, "against", nil,
		"also require this `SEQ:HASH`, kept elsewhere, to be in the chain (repeatable)")
	return cmd
}

func (c *cli) auditHeadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "head",
		Short: "Print the last record's SEQ:HASH, to keep elsewhere for `verify --against`",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, summary, err := c.verified(nil)
			if err != nil {
				return err
			}
			if summary.Records == 0 {
				return hint.With(errors.New("there are no audit records yet"), "The first session starts the chain.")
			}
			_, err = fmt.Fprintln(c.stdout, audit.Head{Seq: summary.Records, Hash: summary.Head})
			return err
		},
	}
}

func (c *cli) verified(heads []audit.Head) (dataDir string, summary audit.Summary, err error) {
	places, err := c.places()
	if err != nil {
		return "", summary, err
	}
	c.mergeSpareRecords(places.Data)
	if summary, err = audit.Verify(places.Data, heads...); err != nil {
		err = fmt.Errorf("the audit log does not verify:\n%w", err)
	}
	return places.Data, summary, err
}
