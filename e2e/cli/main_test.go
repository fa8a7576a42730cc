// Package cli tests subcommands through the scripts in testdata, and custom commands.
package cli

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
