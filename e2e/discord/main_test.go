// Package discord tests the Discord bridge and `ambit send`.
package discord

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
