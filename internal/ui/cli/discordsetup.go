package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/config/keys"
	"ambit/internal/record"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord"
)

func (c *cli) discordSetupCommand() *cobra.Command {
	var unitOnly bool
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Check the bot's token and settings, and print its invite link and a systemd unit",
		Args:  cobra.NoArgs,
		Long: "Check the bot's token, intent and channels, and print its invite link and a systemd unit.\n\n" +
			"In the servers of those channels, it removes the slash commands that another program, such as Kimaki, " +
			"left for this bot. It exits 1 if the token, the intent or a channel does not work.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := c.ownConfig()
			if err != nil {
				return err
			}
			unit, err := c.systemdUnit(cfg.Places)
			if err != nil || unitOnly {
				fmt.Fprint(c.stdout, unit)
				return err
			}
			_, tokenErr := keys.DiscordToken(cfg.Places, c.getenv)
			if errors.Is(tokenErr, keys.ErrNoDiscordToken) && isTerminal(c.stdin) {
				fmt.Fprintln(c.stderr,
					"Make an application at https://discord.com/developers/applications, "+
						"and copy the token from its Bot page.")
				if err := c.login(cfg.Places, keys.Discord); err != nil {
					return err
				}
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			return c.withDiscord(cfg, func(api *discord.Client) error { return c.checkBot(ctx, cfg, api, unit) })
		},
	}
	cmd.Flags().BoolVar(&unitOnly, "systemd", false, "print only the systemd unit")
	return cmd
}

func (c *cli) checkBot(ctx context.Context, cfg *config.Config, api *discord.Client, unit string) error {
	bot, err := api.Me(ctx)
	if err != nil {
		return err
	}
	application, err := api.Application(ctx)
	intent, intentOff := finding{Name: "intent", State: stateOK, Detail: "Message Content is on"}, false
	switch {
	case discord.Unserved(err):
		application.ID = bot.ID
		intent = finding{
			"intent",
			stateMissing,
			"the server does not say whether Message Content is on",
			"`ambit discord` stops, and says so, if it is off.",
		}
	case err != nil:
		return err
	case !application.ReadsContent():
		intent.State, intent.Detail, intentOff = stateMissing, "Message Content is off", true
	}
	findings := []finding{
		{Name: "token", State: stateOK, Detail: fmt.Sprintf("%s (%s)", bot.Username, bot.ID)},
		intent,
		peopleFinding(cfg),
	}
	channels, guilds := channelFindings(ctx, cfg.Discord, api, bot.ID)
	findings = slices.Concat(findings, channels, removeOldCommands(ctx, api, application.ID, guilds))
	if err := (doctorReport{Sections: []section{{Title: "Discord", Findings: findings}}}).print(c.stdout); err != nil {
		return err
	}
	fmt.Fprintf(c.stdout, "\nInvite the bot, with the least permissions that it needs:\n"+
		"  https://discord.com/oauth2/authorize?client_id=%s&scope=bot+applications.commands&permissions=%d\n",
		printable.Line(string(application.ID)), discord.Needed)
	fmt.Fprintf(c.stdout, "\nStart it with `ambit discord`, or have systemd keep it running:\n"+
		"  ambit discord setup --systemd | sudo tee /etc/systemd/system/ambit-discord.service\n"+
		"  sudo systemctl enable --now ambit-discord\n\n%s", unit)
	if _, err := keys.DiscordToken(cfg.Places, func(string) string { return "" }); err != nil {
		fmt.Fprintln(c.stdout, "\nThe unit holds no token. Store it first, with `ambit auth login discord`.")
	}
	if intentOff {
		return discord.MissingIntent()
	}
	if ctx.Err() == nil && slices.ContainsFunc(findings, func(f finding) bool { return f.State == stateBroken }) {
		return hint.With(errors.New("the set-up is not complete"),
			"Invite the bot if you have not, mend what is marked above, and run this again.")
	}
	return ctx.Err()
}

func peopleFinding(cfg *config.Config) finding {
	d := cfg.Discord
	if len(d.Users)+len(d.Roles) == 0 {
		return finding{
			"people",
			stateMissing,
			"nobody may prompt",
			`Add "discord": {"users": ["YOUR_USER_ID"]} to ` + cfg.Places.UserConfig + ".",
		}
	}
	f := finding{
		Name:   "people",
		State:  stateOK,
		Detail: fmt.Sprintf("users: %d, roles: %d, approvers: the same", len(d.Users), len(d.Roles)),
	}
	if len(d.Approvers) > 0 {
		f.Detail = fmt.Sprintf("users: %d, roles: %d, approvers: %d", len(d.Users), len(d.Roles), len(d.Approvers))
	} else if len(d.Roles) == 0 && d.Quorum > len(d.Users) {
		f.State, f.Next = stateBroken, fmt.Sprintf("A quorum of %d can never be met. List more approvers.", d.Quorum)
	}
	return f
}

// channelFindings checks each mapped channel, and returns the guilds that they are in.
func channelFindings(
	ctx context.Context, d config.Discord, api *discord.Client, bot discord.ID,
) (findings []finding, guilds []discord.ID) {
	if len(d.Channels) == 0 {
		return []finding{{
			"channels", stateMissing, "none leads to a folder", "Run `ambit project add CHANNEL_ID FOLDER`.",
		}}, nil
	}
	for _, id := range slices.Sorted(maps.Keys(d.Channels)) {
		channel, err := api.Channel(ctx, discord.ID(id))
		if err == nil {
			err = checkChannel(ctx, api, channel, bot)
		}
		f := finding{Name: id, State: stateOK, Detail: "#" + channel.Name + " leads to " + d.Channels[id]}
		if discord.Unserved(err) {
			f.State, f.Next = stateMissing, "The server does not say what the bot may do there."
		} else if err != nil {
			f = broken(id, err)
		}
		findings = append(findings, f)
		if channel.GuildID != "" && !slices.Contains(guilds, channel.GuildID) {
			guilds = append(guilds, channel.GuildID)
		}
	}
	return findings, guilds
}

func checkChannel(ctx context.Context, api *discord.Client, channel discord.Channel, bot discord.ID) error {
	if err := channel.CheckKind(); err != nil {
		return err
	}
	permissions, err := api.Permissions(ctx, channel, bot)
	if err != nil {
		return err
	}
	return permissions.Require(discord.Needed)
}

// removeOldCommands removes what another program, such as Kimaki, registered for the bot in these guilds. The bot's
// other guilds are left alone, as that program may still serve them.
func removeOldCommands(
	ctx context.Context, api *discord.Client, application discord.ID, guilds []discord.ID,
) (findings []finding) {
	for _, guild := range guilds {
		old, err := api.RemoveGuildCommands(ctx, application, guild)
		switch {
		case discord.Unserved(err):
		case err != nil:
			findings = append(findings, broken("old commands", fmt.Errorf("server %s: %w", guild, err)))
		case len(old) > 0:
			var names []string
			for _, command := range old {
				names = append(names, "/"+command.Name)
			}
			findings = append(findings, finding{
				Name: "old commands", State: stateOK,
				Detail: fmt.Sprintf("removed from server %s: %s", guild, strings.Join(names, " ")),
			})
		}
	}
	return findings
}

// systemdUnit runs the bridge as this user, with the variables that say where its files are. It holds no secret.
func (c *cli) systemdUnit(places config.Places) (string, error) {
	binary, err := os.Executable()
	if err != nil {
		return "", err
	}
	quoted := func(text string) string {
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "\n", `\n`, "\r", `\r`).Replace(text) + `"`
	}
	settings := []string{quoted("HOME="+places.Home) + " " + quoted("AMBIT_DATA_DIR="+places.Data)}
	for _, name := range []string{
		"PATH", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR",
	} {
		if value := c.getenv(name); value != "" {
			settings = append(settings, quoted(name+"="+value))
		}
	}
	environment := "Environment=" + strings.Join(settings, "\nEnvironment=") + "\n"
	return fmt.Sprintf(`[Unit]
Description=ambit's Discord bridge
Wants=network-online.target
After=network-online.target

[Service]
User=%s
%sExecStart=%s discord
SyslogIdentifier=ambit-discord
KillMode=mixed
OOMPolicy=continue
Restart=on-failure
RestartSec=30
RestartPreventExitStatus=%d

[Install]
WantedBy=multi-user.target
`, record.UserName(), environment, quoted(binary), exitUsage), nil
}
