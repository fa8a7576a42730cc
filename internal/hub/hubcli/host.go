package hubcli

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/hub/chain"
	"ambit/internal/hub/db"
)

func (c *cli) hostCommand() *cobra.Command {
	return group("host", "hosts", "List, revoke and move hosts",
		c.admin("list", "List the hosts", cobra.NoArgs, c.listHosts),
		c.admin("revoke HOST", "End a host's credential, and keep its records", cobra.ExactArgs(1), c.revokeHost),
		c.admin("move HOST GROUP", "Put a host in another group", cobra.ExactArgs(2), c.moveHost))
}

func (c *cli) listHosts(ctx context.Context, d *db.DB, _ []string) error {
	fleet, err := d.Fleet(ctx)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, m := range fleet {
		var state []string
		if !m.Revoked.IsZero() {
			state = append(state, "revoked")
		}
		if m.Behind() {
			state = append(state, "behind")
		}
		for _, t := range m.Flags {
			state = append(state, string(t.Fault))
		}
		serial, flags := strconv.FormatInt(m.Serial, 10), strings.Join(state, ",")
		rows = append(rows, []string{m.ID, m.Name, m.Group, serial, m.Enforcement, m.Version, stamp(m.Seen), flags})
	}
	return c.table("ID NAME GROUP SERIAL ENFORCEMENT VERSION SEEN FLAGS", rows)
}

func (c *cli) revokeHost(ctx context.Context, d *db.DB, args []string) error {
	h, err := d.FindHost(ctx, args[0])
	if err == nil {
		err = d.RevokeHost(ctx, h.ID, administrator())
	}
	if err != nil {
		return err
	}
	return c.say("%s (%s) is revoked.", h.Name, h.ID)
}

func (c *cli) moveHost(ctx context.Context, d *db.DB, args []string) error {
	if err := db.CheckName(args[1]); err != nil {
		return usageError{err}
	}
	h, err := d.FindHost(ctx, args[0])
	if err != nil {
		return err
	}
	note := ""
	switch p, err := d.Policy(ctx, args[1]); {
	case errors.Is(err, db.ErrNotFound):
		note = " That group has no policy yet."
	case err != nil:
		return err
	case p.Serial < h.Serial:
		note = " The host has seen a higher serial than that group's policy has, " +
			"and will refuse it until you push a newer one."
	}
	if err := d.MoveHost(ctx, h.ID, args[1]); err != nil {
		return err
	}
	return c.say("%s (%s) is now in %s.%s", h.Name, h.ID, args[1], note)
}

func (c *cli) flagCommand() *cobra.Command {
	return group("flag", "flags", "List and clear what was found wrong with hosts",
		c.admin("list [HOST]", "List the flags, open ones first", cobra.MaximumNArgs(1), c.listFlags),
		c.admin("clear HOST", "Mark a host's flags as dealt with; they stay listed", cobra.ExactArgs(1), c.clearFlags))
}

func (c *cli) listFlags(ctx context.Context, d *db.DB, args []string) (err error) {
	var h db.Host
	if len(args) > 0 {
		if h, err = d.FindHost(ctx, args[0]); err != nil {
			return err
		}
	}
	flags, err := d.Flags(ctx, h.ID, math.MaxInt32)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, f := range flags {
		rows = append(rows,
			[]string{stamp(f.Raised), stamp(f.Cleared), f.HostID, f.HostName, f.Log, string(f.Fault), f.Detail})
	}
	return c.table("RAISED CLEARED HOST NAME LOG FLAG DETAIL", rows)
}

func (c *cli) clearFlags(ctx context.Context, d *db.DB, args []string) error {
	h, err := d.FindHost(ctx, args[0])
	if err != nil {
		return err
	}
	if err := d.ClearFlags(ctx, h.ID, 0, administrator()); err != nil && !errors.Is(err, db.ErrNotFound) {
		return err
	}
	open, err := d.OpenFlags(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(open[h.ID], func(t db.Tally) bool { return t.Fault == chain.Silent }) {
		return c.say("%s (%s) stays flagged as silent until it is back or you revoke it. Any other flag is cleared.",
			h.Name, h.ID)
	}
	return c.say("%s (%s) now has no open flags.", h.Name, h.ID)
}
