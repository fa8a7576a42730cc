package hubcli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ambit/internal/hub/db"
)

func (c *cli) tokenCommand() *cobra.Command {
	lasts := span(24 * time.Hour)
	var count int
	create := c.admin("create GROUP", "Print a token with which one host can enrol in a group", cobra.ExactArgs(1),
		func(ctx context.Context, d *db.DB, args []string) error {
			if err := db.CheckName(args[0]); err != nil {
				return usageError{err}
			}
			if lasts <= 0 || count < 1 || count > 10000 {
				return usagef("Give a time such as 1h, and a count from 1 to 10000.",
					"--expires or --count is out of range")
			}
			tokens, err := d.NewTokens(ctx, args[0], time.Now().Add(time.Duration(lasts)), count)
			if err != nil {
				return err
			}
			if _, err := d.PolicyTag(ctx, args[0]); errors.Is(err, db.ErrNotFound) { // its name may be mistyped
				fmt.Fprintf(c.stderr,
					"ambit-hub: warning: group %s has no policy yet. See `ambit-hub policy list`.\n", args[0])
			}
			return c.say("%s", strings.Join(tokens, "\n"))
		})
	create.Flags().Var(&lasts, "expires", "how long the token can be used")
	create.Flags().IntVar(&count, "count", 1, "how many to print, one on each line")
	return group("token", "tokens", "Make, list and revoke enrolment tokens", create,
		c.admin("list", "List the tokens", cobra.NoArgs, c.listTokens),
		c.admin("revoke ID", "Revoke an unused token", cobra.ExactArgs(1), c.revokeToken))
}

func (c *cli) listTokens(ctx context.Context, d *db.DB, _ []string) error {
	tokens, err := d.Tokens(ctx)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, t := range tokens {
		state := "unused"
		if t.Host != "" {
			state = "used by " + t.Host
		} else if t.Expires.Before(time.Now()) {
			state = "expired"
		}
		rows = append(rows, []string{t.ID, t.Group, stamp(t.Expires), state})
	}
	return c.table("ID GROUP EXPIRES STATE", rows)
}

func (c *cli) revokeToken(ctx context.Context, d *db.DB, args []string) error {
	if err := d.RevokeToken(ctx, args[0]); errors.Is(err, db.ErrNotFound) {
		return usagef("See `ambit-hub token list`. For a token that was used, revoke its host.",
			"there is no such unused token")
	} else if err != nil {
		return err
	}
	return c.say("The token is revoked.")
}
