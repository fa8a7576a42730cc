// Package sandbox tests what a command may do, with and without sudo.
package sandbox

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
