// Package acp tests ambit as the agent of an editor.
package acp

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
