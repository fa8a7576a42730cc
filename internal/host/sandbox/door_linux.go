package sandbox

import (
	"errors"

	"golang.org/x/sys/unix"
)

const getTermios = unix.TCGETS

// beingRead reports whether a process is blocked in a read of the terminal.
// Such a reader holds a lock, on which even an empty non-blocking read fails.
func beingRead(terminal int) bool {
	_, err := unix.Read(terminal, nil)
	return errors.Is(err, unix.EAGAIN)
}
