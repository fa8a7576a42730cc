// Package records tests stored sessions, the audit log, reports and shares.
package records

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
