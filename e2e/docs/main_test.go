// Package docs tests that the manual is true, from its links to its ways to install.
package docs

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
