//go:build !linux

package restore

import (
	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/saved"
)

func chmod(f saved.File, mode uint32) error {
	return unix.Fchmodat(f.Dir, f.Name, mode&0o7777, unix.AT_SYMLINK_NOFOLLOW)
}

func renameNew(from, to saved.File) error { return unix.Renameat(from.Dir, from.Name, to.Dir, to.Name) }

// users cannot see other programs' open files on this system.
type users struct{}

func (*users) has(saved.File, bool) bool { return false }
