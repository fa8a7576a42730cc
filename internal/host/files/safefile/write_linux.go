package safefile

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

// createUnnamed has fill write a new file, and only then gives it a name, so that a crash leaves no partial file.
func (d *Dir) createUnnamed(name string, perm uint32, fill func(*File) error) error {
	fd, err := d.openat(".", unix.O_WRONLY|unix.O_TMPFILE, perm)
	if err != nil {
		return errNoUnnamed // as on NFS; any other cause is met again with a name
	}
	defer unix.Close(fd)
	if err := fill(&File{fd: fd}); err != nil {
		return err
	}
	switch err := unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), d.fd, name, unix.AT_SYMLINK_FOLLOW); {
	case errors.Is(err, unix.EEXIST):
		return ErrChanged
	case err != nil:
		return errNoUnnamed
	}
	return nil
}

func (d *Dir) exchange(a, b string) error {
	return unix.Renameat2(d.fd, a, d.fd, b, unix.RENAME_EXCHANGE)
}
