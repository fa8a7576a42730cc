package sandbox

import (
	"errors"

	"golang.org/x/sys/unix"
)

// dependsOnProcess reports a name that may lead through one of /proc's links to what a process holds, as /dev/stdin
// does.
func dependsOnProcess(here, name string) bool {
	dir, err := unix.Open(here, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(dir)
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS}
	fd, err := unix.Openat2(dir, name, &how)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) && !errors.Is(err, unix.EACCES)
}
