package hubcli

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/host/files/textfile"
	"ambit/internal/hub/db"
)

func (c *cli) userCommand() *cobra.Command {
	var piped bool
	set := c.admin("set NAME", "Add a user, or give one a new password and end their logins", cobra.ExactArgs(1),
		func(ctx context.Context, d *db.DB, args []string) error { return c.setUser(ctx, d, args[0], piped) })
	set.Aliases = []string{"add"}
	set.Flags().BoolVar(&piped, "password-stdin", false, "read the password from standard input, and do not make one")
	return group("user", "users", "Say who can log in to the hub's page", set,
		c.admin("list", "List the users", cobra.NoArgs, c.listUsers),
		c.admin("remove NAME", "Remove a user and end their logins", cobra.ExactArgs(1), c.removeUser))
}

func (c *cli) setUser(ctx context.Context, d *db.DB, name string, piped bool) error {
	if err := db.CheckName(name); err != nil {
		return usageError{err}
	}
	password := rand.Text()
	shown := "the password " + password
	if piped {
		typed, err := io.ReadAll(io.LimitReader(c.stdin, 4<<10))
		if err != nil {
			return err
		}
		password, shown = strings.TrimRight(textfile.String(typed), "\r\n"), "that password."
		if strings.ContainsAny(password, "\r\n") {
			return usagef("Give only the password, on one line.", "the input has several lines")
		}
	}
	if err := d.SetUser(ctx, name, password); err != nil {
		return err
	}
	return c.say("Log in as %s with %s", name, shown)
}

func (c *cli) listUsers(ctx context.Context, d *db.DB, _ []string) error {
	users, err := d.Users(ctx)
	if err != nil || len(users) == 0 {
		return err
	}
	return c.say("%s", strings.Join(users, "\n"))
}

func (c *cli) removeUser(ctx context.Context, d *db.DB, args []string) error {
	if err := d.RemoveUser(ctx, args[0]); errors.Is(err, db.ErrNotFound) {
		return usagef("See `ambit-hub user list`.", "there is no user %.80q", args[0])
	} else if err != nil {
		return err
	}
	return c.say("%s is removed.", args[0])
}
