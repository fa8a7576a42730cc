package cli

import (
	"github.com/spf13/cobra"

	"ambit/internal/ui/acp"
)

func (c *cli) acpCommand() *cobra.Command {
	var o acp.Options
	cmd := &cobra.Command{
		Use:     "acp",
		Short:   "Serve an editor over the Agent Client Protocol, on standard input and output",
		Args:    cobra.NoArgs,
		Example: "  ssh -T web-1 ambit acp --dir /srv/app    # as the agent's command in Zed, JetBrains or Neovim",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.Config, err = c.options(); err != nil {
				return err
			}
			if o.App, err = c.appOptions("acp"); err != nil {
				return err
			}
			o.Pinned = c.dir != ""
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			return acp.Serve(ctx, o, c.stdin, c.stdout)
		},
	}
	cmd.Flags().StringVarP(&o.Session.Model, "model", "m", "", "the model, as `provider/model`")
	cmd.Flags().BoolVar(&o.Session.Auto, "auto", false,
		"approve every ask that does not need a person; a deny still holds")
	policyFlags(cmd, &o.Session.Agent, &o.Session.Rules)
	return cmd
}
