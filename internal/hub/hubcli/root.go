// Package hubcli is the command line of ambit-hub: one file for each command.
package hubcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"ambit/internal/hub/db"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
	"ambit/internal/version"
)

const databaseVar = "AMBIT_HUB_DATABASE"

// cli is what every command shares.
type cli struct {
	stdin, stdout, stderr *os.File
	database              string
	started               bool // the flags and arguments were good
}

// A usageError is bad usage or input, for which the exit code is 2.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(next, format string, args ...any) error {
	return usageError{hint.With(fmt.Errorf(format, args...), next)}
}

// Main runs the command that args name, and returns the exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal is not caught
	c := &cli{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	root := c.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(c.stderr, "ambit-hub: interrupted")
		return 130
	case !c.started:
		err = usageError{hint.Withf(err, "See `%s --help`.", cmd.CommandPath())}
	}
	fmt.Fprintln(c.stderr, "ambit-hub:", printable.Text(strings.TrimSpace(err.Error()+"\n"+hint.Of(err))))
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

func (c *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "ambit-hub", Short: "One signed policy and one audit record for a fleet of ambit hosts",
		Version: version.String(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(cmd.ValidateFlagGroups(), cmd.ValidateRequiredFlags())
			c.started = err == nil
			return err
		},
	}
	root.PersistentFlags().StringVar(&c.database, "database", "",
		"a SQLite file or a postgres:// `URL` (default $"+databaseVar+", else ~/.local/share/ambit-hub/hub.db)")
	root.AddCommand(
		c.serveCommand(),
		c.tokenCommand(),
		c.hostCommand(),
		c.flagCommand(),
		c.policyCommand(),
		c.userCommand(),
		c.auditCommand(),
		c.shareCommand(),
	)
	return root
}

// group makes a command that only holds others. It answers to its plural too.
func group(use, plural, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Aliases: strings.Fields(plural), Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func (c *cli) location() (string, error) {
	if location := cmp.Or(c.database, os.Getenv(databaseVar)); location != "" {
		return location, nil
	}
	data := os.Getenv("XDG_DATA_HOME")
	if !filepath.IsAbs(data) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", usagef("Give --database.", "there is no place for the database: %w", err)
		}
		data = filepath.Join(home, ".local", "share")
	}
	return filepath.Join(data, "ambit-hub", "hub.db"), nil
}

// admin makes a command that works on the database of a hub.
func (c *cli) admin(
	use, short string, args cobra.PositionalArgs, run func(context.Context, *db.DB, []string) error,
) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: args, RunE: func(cmd *cobra.Command, args []string) error {
		location, err := c.location()
		if err != nil {
			return err
		}
		// A token in a new, empty database would be of no use to the hub that is running.
		if _, err := os.Stat(location); !db.IsURL(location) && errors.Is(err, fs.ErrNotExist) {
			return usagef("Start `ambit-hub serve` first, or give the --database that it uses.",
				"there is no hub database at %s", location)
		}
		d, err := db.Open(cmd.Context(), location, slog.New(slog.NewTextHandler(c.stderr, nil)))
		if err != nil {
			return err
		}
		defer d.Close()
		return run(cmd.Context(), d, args)
	}}
}

// administrator names whoever runs a command, for the record.
func administrator() string {
	name := fmt.Sprint("uid ", os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	if person := os.Getenv("SUDO_USER"); person != "" && person != name {
		name = person + " as " + name
	}
	return name + " (command line)"
}

// table prints rows in columns under a heading of words.
func (c *cli) table(heading string, rows [][]string) error {
	w := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.ReplaceAll(heading, " ", "\t"))
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(printable.Line(strings.ReplaceAll(cell, "\t", " ")), "-")
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	return w.Flush()
}

// say reports what was done.
func (c *cli) say(format string, args ...any) error {
	_, err := fmt.Fprintln(c.stdout, printable.Text(fmt.Sprintf(format, args...)))
	return err
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
