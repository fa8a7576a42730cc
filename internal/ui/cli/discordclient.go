package cli

import (
	"cmp"
	"errors"
	"net/url"
	"os"

	"ambit/internal/config"
	"ambit/internal/config/keys"
	"ambit/internal/egress"
	"ambit/internal/host"
	"ambit/internal/record"
	"ambit/internal/ui/discord"
)

// ownConfig loads the config with only the project's restrictions, for commands that run no agent here.
func (c *cli) ownConfig() (*config.Config, error) {
	o, err := c.options()
	if err != nil {
		return nil, err
	}
	o.Project = config.RestrictionsOnly
	cfg, err := config.Load(o)
	return cfg, usage(err)
}

// withDiscord runs use with a client whose requests go on record.
// A CI job may have no data folder, and no way to make one.
func (c *cli) withDiscord(cfg *config.Config, use func(*discord.Client) error) (err error) {
	token, err := keys.DiscordToken(cfg.Places, c.getenv)
	if err != nil {
		return usage(err)
	}
	var recorder egress.Log
	log, unopened := record.OpenLog(cfg, c.warn)
	if unopened == nil {
		defer func() { err = cmp.Or(err, log.Close()) }()
		recorder = log
	} else if _, absent := os.Stat(cfg.Places.Data); absent == nil || cfg.Audit.Forward != "" {
		return unopened
	} else {
		c.warn("this host keeps no record of the requests to Discord, as " + cfg.Places.Data + " cannot be made")
	}
	return use(discord.New(discord.Options{
		Token: token, APIURL: cfg.Discord.APIURL, Dialer: host.NewDialer(cfg, c.getenv, recorder),
	}))
}

// discordFindings is doctor's line on Discord, if anything here is set up for it.
func (c *cli) discordFindings(cfg *config.Config, dialer *egress.Dialer) []finding {
	_, err := keys.DiscordToken(cfg.Places, c.getenv)
	if errors.Is(err, keys.ErrNoDiscordToken) && len(cfg.Discord.Channels) == 0 && cfg.Discord.APIURL == "" {
		return nil
	}
	api, err := url.Parse(cmp.Or(cfg.Discord.APIURL, discord.DefaultAPI))
	if err != nil {
		return []finding{broken("Discord", err)}
	}
	return []finding{
		placeFinding(dialer, "Discord", api,
			"with its gateway and CDN, by `ambit discord` and `ambit send` only: prompts, replies, commands and diffs"),
	}
}
