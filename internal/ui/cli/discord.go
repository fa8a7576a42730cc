package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/config/keys"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/bridge"
)

func (c *cli) discordCommand() *cobra.Command {
	var o bridge.Options
	var minutes, idle float64
	cmd := &cobra.Command{
		Use: "discord", Short: "Drive the agent from Discord threads, and approve with buttons", Args: cobra.NoArgs,
		Example: `  ambit discord setup
  ambit discord --restrict-directories`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case !(minutes > 0 && minutes <= 7*24*60):
				return usagef("Give a number above 0, up to a week's 10080.",
					"--permission-timeout-minutes cannot be %v", minutes)
			case !(idle > 0 && idle <= 7*24*60):
				return usagef("Give a number above 0, up to a week's 10080.", "--idle-minutes cannot be %v", idle)
			case o.MaxSessions < 1:
				return usagef("Give 1 or more.", "--max-sessions cannot be %d", o.MaxSessions)
			case !slices.Contains(bridge.Verbosities(), o.Verbosity):
				return usagef("Use one of: "+strings.Join(bridge.Verbosities(), ", "), "there is no verbosity %q",
					o.Verbosity)
			}
			o.AskTimeout = time.Duration(minutes * float64(time.Minute))
			o.IdleLife = time.Duration(idle * float64(time.Minute))
			return c.bridge(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.Restrict, "restrict-directories", false,
		"ask for folders beyond the project, the temp folder, config folders and toolchain caches")
	flags.Float64Var(&minutes, "permission-timeout-minutes", 10,
		"refuse an ask that nobody has answered after these `minutes`")
	flags.Float64Var(&idle, "idle-minutes", 5,
		"unload a session, and end its background commands, after these `minutes` without work")
	flags.StringVar(&o.Verbosity, "verbosity", "essential", "which tool calls threads show: all, essential or text")
	flags.BoolVar(&o.MentionMode, "mention-mode", false, "start sessions only on messages that mention the bot")
	flags.IntVar(&o.MaxSessions, "max-sessions", 256, "how many sessions may work at once; the rest wait")
	cmd.AddCommand(c.discordSetupCommand())
	return cmd
}

func (c *cli) bridge(ctx context.Context, o bridge.Options) (err error) {
	if o.Config, err = c.options(); err != nil {
		return err
	}
	// Each project's config is read from its own folder, and no project's applies to the bridge itself.
	o.Config.Getenv, o.Config.Dir = anchored(c.getenv, o.Config.Dir), "/"
	outside := o.Config
	outside.Project = config.RestrictionsOnly
	cfg, err := config.Load(outside)
	if err != nil {
		return usage(err)
	}
	if o.Token, err = keys.DiscordToken(cfg.Places, c.getenv); err != nil {
		return usage(err)
	}
	if o.App, err = c.appOptions("discord"); err != nil {
		return err
	}
	o.Say = func(text string) { fmt.Fprintln(c.stderr, "ambit:", printable.Text(text)) }
	if len(cfg.Discord.Channels) == 0 {
		c.warn("no channel is mapped yet, so every message is ignored. Map one with `ambit project add`.")
	}
	if len(cfg.Discord.Users)+len(cfg.Discord.Roles) == 0 {
		c.warn("nobody may prompt yet, but `ambit send`. List ids under discord.users or discord.roles in " +
			cfg.Places.UserConfig + ".")
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	err = bridge.Run(ctx, cfg, o)
	if discord.Rejected(err) { // The units do not start the bridge again after this exit code.
		return usage(err)
	}
	return err
}

// anchored wraps getenv so that relative paths in ambit's own variables are resolved against dir.
func anchored(getenv func(string) string, dir string) func(string) string {
	return func(name string) string {
		value := getenv(name)
		isPath := slices.Contains(
			[]string{"AMBIT_DATA_DIR", "OPENCODE_DATA_DIR", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"}, name)
		if !isPath || value == "" || strings.ContainsAny(value[:1], "/~$") {
			return value
		}
		return filepath.Join(dir, value)
	}
}
