// Package hosts tests sessions with --host, through real sshd on a throw-away server.
package hosts

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
