package sandbox

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// macOS has no door, so each line that leaves the sandbox has its own terminal.
const canShareTerminal = false

func lead() error                                  { return errors.ErrUnsupported }
func resetTerminal(_, _ *os.File, _ *unix.Termios) {}
