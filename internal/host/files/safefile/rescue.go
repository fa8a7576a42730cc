package safefile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/private"
)

// A Rescue is the folder that holds a file's old and new content during a write that a crash could tear.
// If it is "", or takes no files, the copies are made beside the file. Each write has a folder in it, with:
//
//	old, new  the two versions
//	path      the file's name; it is written last, so without it the write has not begun
type Rescue string

const rescuePrefix = ".ambit-rescue-"

// overwrite writes old in place, once both versions are durable elsewhere.
func (r Rescue) overwrite(path string, old *File, from, data []byte, commit func() error) error {
	if old.Size() == 0 { // There is nothing to tear, as in /proc.
		if err := commit(); err != nil {
			return err
		}
		return old.overwrite(from, data)
	}
	var copies string
	if r != "" && private.Mkdir(string(r)) == nil {
		if busy, err := private.Shared(string(r), private.LockTimeout); err == nil {
			defer busy.Unlock()
			_ = private.Sync(filepath.Dir(string(r)))
			copies, _ = saveCopies(string(r), path, from, data) // The second place gives the error.
		}
	}
	var err error
	if copies == "" {
		if copies, err = saveCopies(filepath.Dir(path), path, from, data); err != nil {
			if cause, ok := errors.AsType[*os.PathError](err); ok {
				err = cause.Err // The copy's name would mean nothing to the user.
			}
			return fmt.Errorf("it is unchanged, as no copy could be saved in case of a crash: %w", err)
		}
	}
	if err = commit(); err == nil {
		err = old.overwrite(from, data)
	}
	if errors.Is(err, errTorn) {
		return fmt.Errorf("%w; the old and the new content are in %s", err, copies)
	}
	dropCopies(copies)
	return err
}

func saveCopies(parent, path string, from, data []byte) (string, error) {
	dir, err := os.MkdirTemp(parent, rescuePrefix)
	if err != nil {
		return "", err
	}
	save := func(name string, content []byte) {
		if err == nil {
			err = os.WriteFile(dir+"/"+name, content, 0o600)
		}
		if err == nil {
			err = errors.Join(private.Sync(dir+"/"+name), private.Sync(dir))
		}
	}
	save("old", from)
	save("new", data)
	save("path", []byte(path))
	if err != nil {
		dropCopies(dir)
		return "", err
	}
	_ = private.Sync(parent) // A folder that cannot be listed cannot be synced.
	return dir, nil
}

func dropCopies(dir string) {
	if os.Remove(dir+"/path") == nil {
		_ = private.Sync(dir) // Otherwise a power cut could bring back a warning about a whole file.
	}
	private.RemoveTree(dir)
}

// Check reports each file that a crash may have left half written, and removes the saved copies of those that are
// whole. It repairs nothing, because a damaged file looks the same as one that somebody has edited since.
func (r Rescue) Check(tell func(notice string)) {
	folder, err := os.Open(string(r))
	if err != nil {
		return
	}
	lock := private.Lock{File: folder}
	defer lock.Unlock()
	if errors.Is(unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return // A write is under way.
	}
	names, _ := folder.Readdirnames(0)
	for _, name := range names {
		if !strings.HasPrefix(name, rescuePrefix) {
			continue
		}
		dir := filepath.Join(string(r), name)
		path, err := os.ReadFile(dir + "/path")
		begun := len(path) > 0 || err != nil && !errors.Is(err, os.ErrNotExist)
		if !begun || matches(string(path), dir+"/old") || matches(string(path), dir+"/new") {
			dropCopies(dir)
			continue
		}
		tell(fmt.Sprintf("a write to %q was cut short, and the file may be damaged. Its old and new content are in "+
			"%s. Copy one over it with cp, or delete that folder if the file is right.", path, dir))
	}
}

func matches(path, version string) bool {
	want, err := os.ReadFile(version)
	if err != nil {
		return false
	}
	got, err := Load(path, len(want))
	return err == nil && got.Exists && bytes.Equal(got.Data, want)
}
