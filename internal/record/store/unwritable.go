package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"ambit/internal/host/files/private"
)

// refused reports whether err is SQLite's for a file that it cannot make or write, whatever the reason.
func refused(err error) bool {
	cause, ok := errors.AsType[*sqlite.Error](err)
	return ok && (cause.Code()&0xff == sqlite3.SQLITE_CANTOPEN || cause.Code()&0xff == sqlite3.SQLITE_READONLY)
}

func (s *Store) inTrouble() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trouble != nil
}

// reconnect ends the trouble, if it can. A connection that was made on a read-only disk would stay read-only.
func (s *Store) reconnect(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.trouble != nil {
		_ = s.disconnect()
		s.trouble = s.connectToFolder(ctx, onNetwork)
	}
	return s.trouble
}

// connectToRead connects for a moment to a database that cannot be opened in the usual way.
func (s *Store) connectToRead(ctx context.Context) error {
	if !hasDatabase(s.dir) {
		return s.connectToMemory(ctx)
	}
	// A connection that keeps others out needs no file of shared memory.
	const exclusive = "&_pragma=locking_mode(EXCLUSIVE)"
	ways := []string{"mode=ro", "mode=rw" + exclusive}
	if log, err := os.Stat(s.path() + "-wal"); err != nil || log.Size() == 0 {
		ways = append(ways, "mode=ro&immutable=1") // which reads no write-ahead log, and so makes none
	} else if errors.Is(private.Room(s.dir), syscall.EROFS) {
		ways = append(ways, "mode=ro&vfs=unix-none"+exclusive) // a file that cannot be written takes no such lock
	}
	var err error
	for _, way := range ways {
		if s.db, err = dial(s.path(), fmt.Sprint(way, "&_busy_timeout=", private.Patience.Milliseconds())); err != nil {
			return err
		}
		if s.conn, err = s.db.Conn(ctx); err == nil {
			err = s.readable(ctx)
		}
		if err == nil {
			return nil
		}
		_ = s.disconnect()
	}
	return err
}

// readable checks the version. An older database cannot be upgraded now, and one that Wipe emptied has no tables.
func (s *Store) readable(ctx context.Context) error {
	version, err := s.version(ctx, len(migrations()))
	switch {
	case err != nil:
		return err
	case version == 0:
		_ = s.disconnect()
		return s.connectToMemory(ctx)
	case version == 1:
		return s.script(ctx, "PRAGMA temp_store = MEMORY; "+
			"CREATE TEMP TABLE shares (session, id, hub, expires, live, content)")
	}
	return s.script(ctx, "PRAGMA temp_store = MEMORY")
}
