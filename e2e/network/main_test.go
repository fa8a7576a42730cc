// Package network tests what may leave the host: network rules, the perimeter and redaction.
package network

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
