package hubcli

import "github.com/spf13/cobra"

// Tree returns every command, so that documentation can be generated from them. Main runs them.
func Tree() *cobra.Command { return new(cli).rootCommand() }
