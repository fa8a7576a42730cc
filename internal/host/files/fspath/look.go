package fspath

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"ambit/internal/host/files/mounts"
)

// IsUnresponsive reports whether err says that a mount does not answer.
func IsUnresponsive(err error) bool {
	_, silent := errors.AsType[*mounts.UnresponsiveError](err)
	return silent
}

// Lstat is os.Lstat for a name that has no link before its last part.
func Lstat(name string) (fs.FileInfo, error) { return lstatOn(mounts.Of(name), name) }

func lstatOn(remote *mounts.Remote, name string) (fs.FileInfo, error) {
	return mounts.Call(remote, func() (fs.FileInfo, error) { return os.Lstat(name) }, nil)
}

// Stat is os.Stat.
func Stat(name string) (fs.FileInfo, error) {
	if err := CheckMounts(name); err != nil {
		return nil, err
	}
	return os.Stat(name)
}

// CheckMounts returns an error if the absolute path name leads through a mount that does not answer.
func CheckMounts(name string) error {
	if len(mounts.CurrentRemotes()) == 0 || !filepath.IsAbs(name) {
		return nil
	}
	if _, err := Resolve("/", name); IsUnresponsive(err) {
		return err
	}
	return nil
}

// List passes the entries of the folder with the real name given to visit, in no order, until that returns false.
func List(name string, visit func(fs.DirEntry) bool) error {
	f, err := Open(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	var reading sync.Mutex // A read that was left behind still uses the file's buffer.
	remote := mounts.Of(name)
	defer remote.Release(func() {
		reading.Lock()
		defer reading.Unlock()
		_ = f.Close()
	})
	for {
		entries, err := mounts.Call(remote, func() ([]fs.DirEntry, error) {
			reading.Lock()
			defer reading.Unlock()
			return f.ReadDir(1024)
		}, nil)
		for _, entry := range entries {
			if !visit(entry) {
				return nil
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
