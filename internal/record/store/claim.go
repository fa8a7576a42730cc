package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"ambit/internal/host/files/private"
	"ambit/internal/text/hint"
)

// A BusyError says that a session has a live owner.
type BusyError struct {
	Session string
	PID     int // 0 if the owner has not said yet
	Host    string
}

func (e *BusyError) Error() string {
	if e.PID == 0 {
		return fmt.Sprintf("session %s is in use by another process", e.Session)
	}
	return fmt.Sprintf("session %s is in use by process %d on %s", e.Session, e.PID, e.Host)
}

// validID reports whether id is safe as the name of a file.
func validID(id string) bool {
	return id != "" && len(id) <= 128 && !strings.ContainsFunc(id, func(r rune) bool {
		return r != '_' && r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}

// Claim makes the caller the one owner of a session, saved or not, until it calls release or its
// process ends. If there is an owner already, in this process or another, the error is a *BusyError.
func (s *Store) Claim(id string) (release func(), err error) {
	if !validID(id) {
		return nil, notFound(id)
	}
	if s.inMemory() {
		return func() {}, nil
	}
	// A process that cannot write in the data folder has its lock in a spare one. So each takes its own lock
	// first, and then looks at the other places.
	usual := filepath.Join(s.dir, "locks", id)
	path := usual
	var lock private.Lock
	if err = private.Mkdir(filepath.Dir(path)); err == nil {
		lock, err = private.Exclusive(path, 0)
	}
	if private.Unwritable(err) {
		_, failure := private.Spill(s.dir, func(_ []string, dir string) error {
			path = filepath.Join(dir, claimPrefix+id)
			lock, err = private.Exclusive(path, 0)
			return err
		})
		if failure != nil && !errors.Is(err, private.ErrLocked) {
			err = fmt.Errorf("%w, and %w", err, failure)
		}
	}
	if errors.Is(err, private.ErrLocked) {
		return nil, busy(id, path)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	release = sync.OnceFunc(func() {
		os.Remove(path)
		lock.Unlock()
	})
	others := []string{usual}
	for _, dir := range private.Spares(s.dir) {
		others = append(others, filepath.Join(dir, claimPrefix+id))
	}
	for _, other := range others {
		if other != path && claimed(other) {
			release()
			return nil, busy(id, other)
		}
	}
	// The owner's name is only for error messages. The lock works without it, so sessions can still be deleted from a
	// full disk.
	host, _ := os.Hostname()
	_, _ = fmt.Fprintln(lock, os.Getpid(), host)
	return release, nil
}

// claimPrefix begins the name of a session's lock in a spare folder.
const claimPrefix = "lock-"

func claimed(path string) bool {
	lock, err := private.Shared(path, 0)
	if err == nil {
		lock.Unlock()
	}
	return errors.Is(err, private.ErrLocked)
}

func busy(id, path string) error {
	err := &BusyError{Session: id}
	if owner, failure := os.ReadFile(path); failure == nil {
		_, _ = fmt.Sscan(string(owner), &err.PID, &err.Host)
	}
	return hint.Withf(err, "If `ambit session list` shows it as live, `ambit -s %[1]s` joins it and "+
		"`ambit session stop %[1]s` ends it. Otherwise wait for that process, or end it. "+
		"To go on from a copy of the session, run with --fork.", id)
}

// dropStaleClaims removes the locks of killed processes from spare folders, which are locked, so that these can go.
func dropStaleClaims(dirs []string) {
	for _, dir := range dirs {
		paths, _ := filepath.Glob(filepath.Join(dir, claimPrefix+"*"))
		for _, path := range paths {
			if !claimed(path) {
				os.Remove(path)
			}
		}
	}
}
