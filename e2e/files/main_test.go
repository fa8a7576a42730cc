// Package files tests that tools and commands lose no data.
package files

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
