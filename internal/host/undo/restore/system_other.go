//go:build !linux

package restore

import (
	"errors"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/saved"
)

// pin has only the path to give. No link is restored on this system, and nothing as another user.
func pin(f saved.File) (name string, release func(), err error) {
	checked, err := f.Open(unix.O_RDONLY)
	if err != nil {
		return "", nil, err
	}
	return f.Path, func() { checked.Close() }, nil
}

func renameNoReplace(_, _ saved.File) error { return errors.ErrUnsupported }

// users cannot see other programs' open files on this system.
type users struct{}

func (*users) has(saved.File, bool) bool { return false }
