package broker

import "golang.org/x/sys/unix"

// remainders stay empty here. A call that has ended has lost its first argument, so it cannot be taken up again.
type remainders map[int]*struct{}

func (remainders) hide(int, registers, unix.Signal) {}
func (remainders) advance(int, bool)                {}
