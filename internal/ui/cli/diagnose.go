package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/mcp"
	"ambit/internal/session"
	"ambit/internal/ui/discord/envelope"
)

const diagnosePrompt = "The systemd unit `%[1]s` has failed on this host. Find out why. " +
	"Begin with: systemctl status -- '%[1]s'; journalctl -n 50 -u '%[1]s'\n" +
	"Only look: you cannot change anything, and nobody can answer a question. " +
	"End with the cause, the evidence for it, and the fix that you propose."

func (c *cli) diagnoseCommand() *cobra.Command {
	var model, channel string
	cmd := &cobra.Command{
		Use: "diagnose UNIT", Short: "Find out why a systemd unit failed, and change nothing", Args: cobra.ExactArgs(1),
		Long: "Find out why a systemd unit failed, and change nothing. The answer is printed, and also posted to " +
			"Discord if a channel is mapped. To run this at each failure, give the unit " +
			"OnFailure=ambit-diagnose@%n.service.",
		Example: "  ambit diagnose nginx.service",
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.diagnose(cmd.Context(), args[0], model, channel)
		},
	}
	cmd.Flags().StringVarP(&model, "model", "m", "", "the model, as `provider/model`")
	cmd.Flags().StringVarP(&channel, "channel", "c", "", "post the answer in the Discord channel with this `id`")
	return cmd
}

func (c *cli) diagnose(ctx context.Context, unit, model, channel string) error {
	// These are the characters that systemd allows. None can end the quotes of the prompt.
	if !regexp.MustCompile(`^[\w:.@\\-]{1,255}$`).MatchString(unit) {
		return usagef("Give a name such as nginx.service.", "%q is not the name of a unit", unit)
	}
	if strings.HasPrefix(unit, "ambit-diagnose@") { // An OnFailure= for all services would otherwise loop.
		c.warn("a diagnosis is not itself diagnosed. See why it failed with: journalctl -t ambit-diagnose")
		return nil
	}
	cfg, err := c.config()
	if err != nil {
		return err
	}
	var answer string
	title := "Why " + unit + " failed"
	err = c.run(ctx, runOptions{
		session: session.Settings{Title: title, Agent: "plan", Model: model, Rules: lookOnly(cfg)},
		format:  "default", answered: func(text string) { answer = text },
	}, []string{fmt.Sprintf(diagnosePrompt, unit)})
	if exitCode(err) == exitUnanswered { // The refusal has been shown, and the answer stands.
		err = nil
	}
	// With several channels and no --channel, send picks the one for this folder: the unit's WorkingDirectory.
	post := sendOptions{channel: channel}
	if mapped := slices.Collect(maps.Keys(cfg.Discord.Channels)); channel == "" && len(mapped) == 1 {
		post.channel = mapped[0]
	} else if channel == "" && len(mapped) == 0 || exitCode(err) == exitInterrupted {
		return err
	}
	answer = cmp.Or(answer, "There is no diagnosis. The host's journal says why: `journalctl -t ambit-diagnose`")
	post.Request = envelope.Request{Name: title, Prompt: "`" + unit + "` has failed.\n\n" + answer, NotifyOnly: true}
	if unposted := c.send(ctx, post); unposted != nil {
		return fmt.Errorf("the answer was not posted to Discord: %w", unposted)
	}
	return err
}

// lookOnly are the rules that take away whatever the config allows beyond looking. The plan agent's own limits close
// the sockets of systemd and Docker.
func lookOnly(cfg *config.Config) []string {
	var rules []string
	for name := range strings.FieldsSeq("edit network signal unconfined webfetch task question plan_exit") {
		rules = append(rules, name+":deny")
	}
	for _, server := range cfg.MCP {
		rules = append(rules, mcp.Prefix(server.Name)+"*:deny")
	}
	return rules
}
