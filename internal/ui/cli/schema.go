package cli

import (
	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/record/export"
)

func (c *cli) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of the config, for editors", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			schema, err := config.Schema()
			if err != nil {
				return err
			}
			return export.JSON(c.stdout, schema, true)
		},
	}
}
