// Package cli is the command line of ambit, with one file for each command.
//
// [Main] builds the tree of commands and runs one of them. Each command is a method of the type cli, which holds the
// standard streams and the flags that choose the config. A command returns an error and never exits. Main prints the
// error with its next step, and turns it into the exit code.
package cli

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ambit/internal/config"
	"ambit/internal/fleet/signed"
	"ambit/internal/host/files/fspath"
	"ambit/internal/record/seal"
	"ambit/internal/text/hint"
	"ambit/internal/version"
)

// cli is what every command shares: the streams, and the flags that say which config to load.
type cli struct {
	stdin, stdout, stderr *os.File
	getenv                func(string) string
	args                  []string
	// firstTerminal is set in the process of an interactive session.
	firstTerminal net.Conn

	dir       string
	trustOnce bool
	noProject bool
	ephemeral bool
	identity  []string
	unlocked  seal.Identities // see identities
	keys      [][]byte        // the content of the identity files, unlocked
	started   bool            // the flags and arguments were good
}

// Main runs the command that args name, and returns the exit code.
func Main(args []string) int {
	c := newCLI()
	c.args = args
	return c.main()
}

func newCLI() *cli {
	return &cli{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv}
}

func (c *cli) main() int {
	root := c.rootCommand()
	root.SetArgs(c.args)
	cmd, err := root.ExecuteContextC(context.Background())
	// Errors from before a command starts are cobra's own, about flags and arguments.
	if err != nil && !c.started {
		next := fmt.Sprintf("See `%s --help`.", cmd.CommandPath())
		if !cmd.HasSubCommands() {
			next = "Usage: " + cmd.UseLine() + "\n" + next
		}
		err = hint.Usage(hint.With(plainRefusal(err), next))
	}
	return c.report(err)
}

func (c *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ambit",
		Short: "A terminal agent for servers, held to the policy in your opencode.json",
		Example: `  ambit                                # an interactive session
  ambit run "why is the disk full?"    # one message
  ambit demo                           # see it work, with no model
  ambit policy explain bash 'rm x'     # which rule decides, and why`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmd.ValidateFlagGroups(); err != nil {
				return err
			}
			c.started = true
			return nil
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&c.dir, "dir", "", "start in this `folder`")
	flags.BoolVar(&c.trustOnce, "trust", false, "trust the project's config for this run")
	flags.BoolVar(&c.noProject, "no-project-config", false, "keep only the restrictions of the project's config")
	flags.StringArrayVar(&c.identity, "identity", nil,
		"read encrypted data with the age or SSH private key in this `file`")
	flags.BoolVar(&c.ephemeral, "ephemeral", false, "keep nothing of the session on disk but audit headers")
	opencodeGlobalFlags(flags)
	root.MarkFlagsMutuallyExclusive("trust", "no-project-config")
	c.openInteractively(root)
	addUnder(root, "Work", c.runCommand(), c.execCommand(), c.undoCommand(), c.redoCommand(), c.diffCommand(),
		c.diagnoseCommand(), c.demoCommand(), c.acpCommand())
	addUnder(root, "Set up", c.doctorCommand(), c.modelsCommand(), c.authCommand(), c.agentCommand(), c.mcpCommand())
	addUnder(root, "Policy", c.initCommand(), c.policyCommand(), c.trustCommand(), c.schemaCommand())
	addUnder(root, "Records", c.sessionCommand(), c.auditCommand(), c.exportCommand(), c.importCommand(),
		c.statsCommand(), c.purgeCommand())
	addUnder(root, "Discord", c.discordCommand(), c.projectCommand(), c.sendCommand(), c.taskCommand())
	addUnder(root, "Fleet", c.hubCommand(), c.shareCommand(), c.unshareCommand())
	root.AddCommand(c.versionCommand(), c.linkCommand())
	return root
}

// addUnder adds commands under a heading of the help.
func addUnder(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// group makes a command that only holds others. An unknown subcommand is bad usage.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			err := cobra.NoArgs(cmd, args)
			if err != nil && len(cmd.SuggestionsFor(args[0])) > 0 {
				return fmt.Errorf("%w; did you mean %q?", err, cmd.SuggestionsFor(args[0])[0])
			}
			return err
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func (c *cli) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print ambit's version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(c.stdout, "ambit", version.String())
			return err
		},
	}
}

// options turns the shared flags into config.Options.
func (c *cli) options() (config.Options, error) {
	dir := c.dir
	if !filepath.IsAbs(dir) {
		here, err := os.Getwd()
		if err != nil {
			return config.Options{}, usagef("Change to a folder that exists.", "cannot tell the current folder: %w",
				err)
		}
		dir = here + "/" + dir
	}
	path, err := fspath.Resolve("/", dir)
	if fspath.IsUnresponsive(err) {
		return config.Options{}, usagef("Start in another folder.", "cannot work in %s: %w", path.Typed, err)
	}
	if err != nil || !path.Folder {
		return config.Options{}, usagef("Name a folder that exists.", "%s is not a folder", filepath.Clean(dir))
	}
	o := config.Options{
		Dir: path.Real, Getenv: c.getenv, Ephemeral: c.ephemeral,
		FetchPolicy: c.fetchPolicy, FindPolicy: signed.Find,
	}
	switch {
	case c.trustOnce:
		o.Project = config.TrustOnce
	case c.noProject:
		o.Project = config.RestrictionsOnly
	}
	return o, nil
}

// places finds the folders, for commands that must work whatever state the config is in.
func (c *cli) places() (config.Places, error) {
	o, err := c.options()
	if err != nil {
		return config.Places{}, err
	}
	places, err := config.Locate(o)
	return places, usage(err)
}

func (c *cli) config() (*config.Config, error) {
	o, err := c.options()
	if err != nil {
		return nil, err
	}
	cfg, err := config.Load(o)
	return cfg, usage(err)
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
