package private

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Mkdir makes dir and its missing parents with mode 0700. A folder that is there
// already keeps its mode unless it is empty: it may be one that others rely on.
func Mkdir(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return create(filepath.Clean(dir))
	case err != nil:
		return err
	case !info.IsDir():
		return &fs.PathError{Op: "mkdir", Path: dir, Err: syscall.ENOTDIR}
	case info.Mode() != fs.ModeDir|0o700 && info.Mode()&fs.ModeSticky == 0 && empty(dir):
		_ = os.Chmod(dir, 0o700) // not every owner or file system allows it, and what goes inside is private anyway
	}
	return nil
}

func create(dir string) error {
	err := os.Mkdir(dir, 0o700)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err := create(parent); err != nil {
			return err
		}
		err = os.Mkdir(dir, 0o700)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}

func empty(dir string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer f.Close()
	_, err = f.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// Open opens a regular file for reading and writing, with flag's further options, and makes its mode 0600.
func Open(path string, flag int) (*os.File, error) {
	f, err := os.OpenFile(path, flag|os.O_RDWR|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file", path)
	case info.Mode().Perm() != 0o600:
		err = f.Chmod(0o600)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Sync makes a file's content, or the names in a folder, durable.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	// Some network file systems cannot sync a folder, and have no need to.
	if err := f.Sync(); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// ErrLocked means that another holder kept a lock for longer than the caller would wait.
var ErrLocked = errors.New("locked by another process")

// LockTimeout is how long to wait for a lock that is only ever held for a moment.
const LockTimeout = 30 * time.Second

// A Lock is a file that is locked until Unlock, or until the process ends.
type Lock struct{ *os.File }

// Exclusive locks the file at path, which it creates if need be. A holder may remove the file.
func Exclusive(path string, wait time.Duration) (Lock, error) {
	return lock(func() (*os.File, error) { return Open(path, os.O_CREATE) }, syscall.LOCK_EX, wait)
}

// Shared locks the file at path for reading. It writes nothing.
func Shared(path string, wait time.Duration) (Lock, error) {
	return lock(func() (*os.File, error) { return os.Open(path) }, syscall.LOCK_SH, wait)
}

// Unlock releases the lock and closes the file.
func (l Lock) Unlock() {
	// Closing is not enough while a child between fork and exec shares the descriptor.
	_ = syscall.Flock(int(l.Fd()), syscall.LOCK_UN)
	l.Close()
}

func lock(open func() (*os.File, error), how int, wait time.Duration) (Lock, error) {
	deadline := time.Now().Add(wait)
	for {
		f, err := open()
		if err != nil {
			return Lock{}, err
		}
		current := false
		if err = flock(f, how, deadline); err == nil {
			current, err = stillNamed(f)
		}
		if current {
			return Lock{f}, nil
		}
		f.Close()
		if err != nil {
			return Lock{}, &fs.PathError{Op: "lock", Path: f.Name(), Err: err}
		}
	}
}

// flock polls, because a blocking call could not give up on a holder that was suspended.
func flock(f *os.File, how int, deadline time.Time) error {
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 2*time.Millisecond) {
		err := syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, syscall.EINTR) {
			return err
		}
		if time.Now().After(deadline) {
			return ErrLocked
		}
		time.Sleep(pause)
	}
}

func stillNamed(f *os.File) (bool, error) {
	named, err := os.Stat(f.Name())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	held, err := f.Stat()
	return err == nil && os.SameFile(held, named), err
}

// SessionSocketSuffix ends the name of each live session's socket, in any data folder. No command may reach one.
const SessionSocketSuffix = ".ambit-session"
