// Package fleet tests signed policies, and hosts that are enrolled with a hub.
package fleet

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
