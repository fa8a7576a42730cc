// Package run tests the turn of `ambit run`: its questions, its loop, and what the model is told.
package run

import (
	"os"
	"testing"

	"ambit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }
