// Package answers tests what an answer covers, and how each front end shows that.
package answers

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
