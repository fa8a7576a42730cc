package store

import (
	"context"
	"errors"
	"os"
	"syscall"

	"ambit/internal/host/files/private"
	"ambit/internal/record/sqlite"
)

func (s *Store) unwritable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writeErr != nil
}

// reconnect tries to connect for writing again. A connection that was made on a read-only disk would stay read-only.
func (s *Store) reconnect(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writeErr != nil {
		_ = s.disconnect()
		s.writeErr = s.connectToFolder(ctx, onNetwork)
	}
	return s.writeErr
}

// connectToRead connects for a moment to a database that cannot be opened in the usual way.
func (s *Store) connectToRead(ctx context.Context) error {
	if !hasDatabase(s.dir) {
		return s.connectToMemory(ctx)
	}
	// A connection that keeps others out needs no file of shared memory.
	exclusive := sqlite.Pragma("locking_mode", "EXCLUSIVE")
	ways := [][]sqlite.Option{{sqlite.ReadOnly}, {sqlite.ReadWrite, exclusive}}
	if log, err := os.Stat(s.path() + "-wal"); err != nil || log.Size() == 0 {
		ways = append(ways, []sqlite.Option{sqlite.ReadOnly, sqlite.Immutable})
	} else if errors.Is(private.CheckSpace(s.dir), syscall.EROFS) {
		ways = append(ways, []sqlite.Option{sqlite.ReadOnly, sqlite.NoLocks, exclusive})
	}
	var err error
	for _, way := range ways {
		if s.db, err = sqlite.Open(s.path(), private.LockTimeout, way...); err != nil {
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
	version, err := migrations().Version(ctx, s.conn, s.path())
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
