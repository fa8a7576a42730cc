package sandbox

import "golang.org/x/sys/unix"

const getTermios = unix.TIOCGETA

// beingRead cannot tell on macOS, where a prompt is known by its text alone.
func beingRead(int) bool { return false }
