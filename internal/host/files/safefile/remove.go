package safefile

import (
	"bytes"
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Remove deletes the file with the real name given, if it still holds from.
func Remove(name string, from Content) error {
	d, err := OpenDir(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer d.Close()
	now, err := Load(name, len(from.Data))
	if errors.Is(err, ErrTooLarge) || err == nil && (now.Exists != from.Exists || !bytes.Equal(now.Data, from.Data)) {
		return ErrChanged
	}
	if err != nil {
		return err
	}
	return unix.Unlinkat(d.fd, filepath.Base(name), 0)
}
