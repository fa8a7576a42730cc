package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/config/keys"
	"ambit/internal/egress"
	"ambit/internal/host"
	"ambit/internal/model/provider"
	"ambit/internal/record"
	"ambit/internal/text/printable"
)

func (c *cli) modelsCommand() *cobra.Command {
	var verbose bool
	cmd := &cobra.Command{
		Use: "models [provider]", Short: "List the models that -m can name", Args: cobra.MaximumNArgs(1),
		Long: "List the models in the config and those that servers on this machine offer.\n" +
			"A provider on another host is asked for its list only if you name it.",
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := c.config()
			if err != nil {
				return err
			}
			models, err := c.findModels(cmd.Context(), cfg, args)
			if errors.As(err, new(*provider.ConfigError)) {
				return usage(err)
			}
			if err != nil {
				return err
			}
			return c.printModels(models, cfg.Model, verbose || isTerminal(c.stdout))
		},
	}
	cmd.Flags().BoolVar(&verbose, "verbose", false, "describe each model in a pipe too")
	refuse(cmd.Flags(), "refresh", "ambit downloads no catalogue. `ambit models PROVIDER` asks that provider")
	return cmd
}

func (c *cli) catalog(cfg *config.Config, dialer *egress.Dialer) *provider.Catalog {
	stored, err := keys.Stored(cfg.Places)
	if err != nil { // a local server needs no key
		fmt.Fprintln(c.stderr, "warning:", printable.Line(err.Error()))
	}
	keys := map[string]string{}
	for id, key := range stored {
		keys[id] = key.Value
	}
	return provider.New(cfg, keys, dialer, c.getenv)
}

func (c *cli) findModels(ctx context.Context, cfg *config.Config, ids []string) (models []provider.Listing, err error) {
	log, err := record.OpenLog(cfg, c.warn)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, log.Close()) }()
	catalog := c.catalog(cfg, host.NewDialer(cfg, c.getenv, log))
	if len(ids) > 0 {
		models, err = catalog.ListProvider(ctx, ids[0])
	} else {
		models, err = catalog.List(ctx)
	}
	if err == nil && len(models) == 0 {
		fmt.Fprintf(c.stderr, "No models were found.\n%s\n", catalog.Advice(ctx))
	}
	return models, err
}

// printModels gives the bare names, as opencode does, unless it is to annotate them.
func (c *cli) printModels(models []provider.Listing, configured string, annotate bool) error {
	configured, _, _ = strings.Cut(configured, "#")
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	for _, m := range models {
		line := printable.Line(m.Ref())
		if annotate {
			line += "\t" + describeModel(m, m.Ref() == configured)
		}
		fmt.Fprintln(table, line)
	}
	return table.Flush()
}

func describeModel(m provider.Listing, isDefault bool) string {
	notes := []string{"this host"}
	if m.OffHost {
		notes[0] = "off-host"
	} else if m.Loaded {
		notes = append(notes, "loaded")
	}
	if m.Window > 0 {
		notes = append(notes, fmt.Sprintf("%d tokens", m.Window))
	}
	if isDefault {
		notes = append(notes, "default")
	}
	return strings.Join(notes, ", ")
}
