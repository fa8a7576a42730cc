package broker

import "golang.org/x/sys/unix"

// remainders is always empty on arm64. The result of a call overwrites its first argument, so the call cannot be
// resumed.
type remainders map[int]*struct{}

func (remainders) hide(int, registers, unix.Signal) {}
func (remainders) advance(int, bool)                {}
