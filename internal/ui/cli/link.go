package cli

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/link"
	"ambit/internal/ui/mcpserve"
)

func (c *cli) linkCommand() *cobra.Command {
	var speaks int
	cmd := &cobra.Command{
		Use: "link", Short: "Serve this host to an ambit on another machine", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case speaks == link.Protocol:
				return nil
			case speaks != 0:
				return fmt.Errorf("this ambit speaks protocol %d, not %d", link.Protocol, speaks)
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			outliveOutput()
			load := func() (*config.Config, host.Options, error) { return c.served("ssh") }
			return link.Serve(ctx, load, c.stdin, c.stdout)
		},
	}
	cmd.Flags().IntVar(&speaks, "speaks", 0, "only check that this `version` of the protocol is spoken")
	return cmd
}

func (c *cli) mcpServeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "serve",
		Short:   "Offer this host's tools, under its policy, to an MCP client on standard input and output",
		Example: "  ssh web-1 ambit mcp serve    # as a local server's command in another agent's config",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, opts, err := c.served("mcp")
			if err != nil {
				return err
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			outliveOutput()
			return mcpserve.Serve(ctx, cfg, opts, c.stdin, c.stdout)
		},
	}
}

// served loads what it takes to serve a conversation that is held elsewhere.
func (c *cli) served(frontEnd string) (*config.Config, host.Options, error) {
	cfg, err := c.config()
	if err != nil {
		return nil, host.Options{}, err
	}
	opts, err := c.appOptions(frontEnd)
	return cfg, opts.Options, err
}

// outliveOutput keeps a write to a closed standard output from ending the process in the middle of a command.
// Ignoring the signal would do that too, but commands would inherit it.
func outliveOutput() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
