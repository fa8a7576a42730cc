package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/text"
	"ambit/internal/text/printable"
)

func (c *cli) agentCommand() *cobra.Command {
	return group("agent", "List the agents", &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the built-in agents and those of the config",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cfg, err := c.config()
			if err != nil {
				return err
			}
			table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
			for _, name := range slices.Sorted(maps.Keys(cfg.Agents)) {
				agent := cfg.Agents[name]
				fmt.Fprintf(table, "%s (%s)\t%s\n",
					printable.Line(name), agent.Mode, printable.Line(describeAgent(agent, name == cfg.DefaultAgent)))
			}
			return table.Flush()
		},
	})
}

func describeAgent(agent config.Agent, isDefault bool) string {
	const most = 100
	words := strings.Fields(text.ShortenChars(strings.Join(strings.Fields(agent.Description), " "), most, "..."))
	if isDefault {
		words = append(words, "[default]")
	}
	if agent.Hidden {
		words = append(words, "[hidden]")
	}
	if agent.Source.Line > 0 {
		words = append(words, "["+agent.Source.File+"]")
	}
	return strings.Join(words, " ")
}
