package sandbox

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxExtra keeps a command's descriptors within what the link can hold before the supervisor reads it.
const maxExtra = 2000

// Inherited returns the descriptors that this process was started with, beyond its standard streams.
// Call it once: the files close them when they are collected.
func Inherited() map[int]*os.File {
	files := map[int]*os.File{}
	for _, name := range namesIn("/dev/fd") {
		fd, _ := strconv.Atoi(name)
		// Go opens all of its own so that they close on exec.
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			files[fd] = os.NewFile(uintptr(fd), "descriptor "+name)
		}
	}
	return files
}

// place returns the files that c inherits, and records in order which descriptor number each one gets.
func (order *start) place(c Command) (files []*os.File, done func(), err error) {
	if len(c.Extra) > maxExtra {
		return nil, nil, fmt.Errorf("a command can inherit %d descriptors, and there are %d; close some first",
			maxExtra, len(c.Extra))
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, nil, explainShortage(err)
	}
	all := map[int]*os.File{}
	maps.Copy(all, c.Extra)
	for number, f := range c.Stdio {
		if all[number] = f; f == nil {
			all[number] = null
		}
	}
	if c.terminal != nil {
		for all[order.Terminal] != nil {
			order.Terminal++
		}
		all[order.Terminal] = c.terminal
	}
	order.Numbers = slices.Sorted(maps.Keys(all))
	for _, number := range order.Numbers {
		files = append(files, all[number])
	}
	return files, func() { _ = null.Close() }, nil
}
