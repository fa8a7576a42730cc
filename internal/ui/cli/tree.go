package cli

import (
	"os"

	"github.com/spf13/cobra"
)

// Tree returns every command, for what documents them. Main runs them.
func Tree() *cobra.Command { return (&cli{getenv: os.Getenv}).rootCommand() }
