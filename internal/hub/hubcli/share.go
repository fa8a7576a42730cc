package hubcli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/db"
	"ambit/internal/text/hint"
)

func (c *cli) shareCommand() *cobra.Command {
	return group("share", "shares", "List and revoke shared sessions",
		c.admin("list", "List the shares that open", cobra.NoArgs, c.listShares),
		c.admin("revoke ID|LINK", "Delete a share's content, for good", cobra.ExactArgs(1), c.revokeShare))
}

func (c *cli) listShares(ctx context.Context, d *db.DB, _ []string) error {
	shares, err := d.Shares(ctx, math.MaxInt32)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, s := range shares {
		rows = append(rows,
			[]string{s.ID, s.Host, s.HostName, strconv.FormatInt(s.Size, 10), stamp(s.Updated), stamp(s.Expires)})
	}
	return c.table("ID HOST NAME BYTES UPDATED EXPIRES", rows)
}

func (c *cli) revokeShare(ctx context.Context, d *db.DB, args []string) error {
	const next = "See `ambit-hub share list`."
	id := hubapi.ShareID(args[0])
	if id == "" {
		return usagef(next, "that is neither a share's id nor its link")
	}
	if err := d.RevokeShare(ctx, id, administrator()); errors.Is(err, db.ErrNotFound) {
		return hint.With(fmt.Errorf("there is no share %s", id), next)
	} else if err != nil {
		return err
	}
	return c.say("Share %s is revoked, and its content deleted.", id)
}
