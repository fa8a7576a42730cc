// Package models tests providers, local runtimes, odd replies and limits on models.
package models

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
