// Package root tests root's work under ambit's rules, on a throw-away server.
package root

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
