package shim

import (
	"errors"
	"os"
)

// Protect does nothing on macOS.
func Protect() error { return nil }

// HideMemory does nothing on macOS.
func HideMemory() error { return nil }

// Greet fails, as macOS has no supervisor and so no keeper.
func Greet(Invitation) (*os.File, error) { return nil, errors.ErrUnsupported }
