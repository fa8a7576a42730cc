package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"ambit/internal/host/files/private"
	"ambit/internal/record/sqlite"
)

// OpenInMemory returns an empty store that touches no file, and ends with the process.
func OpenInMemory(ctx context.Context) (*Store, error) {
	s := &Store{prepared: map[string]*sql.Stmt{}}
	if err := s.connectToMemory(ctx); err != nil {
		return nil, errors.Join(err, s.disconnect())
	}
	return s, nil
}

func (s *Store) connectToMemory(ctx context.Context) (err error) {
	if s.db, err = sqlite.OpenInMemory(); err == nil {
		s.conn, err = s.db.Conn(ctx)
	}
	if err == nil {
		err = s.script(ctx, "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"+pageSize+migrations().Script(0))
	}
	return err
}

func (s *Store) inMemory() bool { return s.dir == "" }

// Exists reports whether there may be a store in dataDir, or one that stands in for it.
func Exists(dataDir string) bool {
	return hasDatabase(dataDir) || slices.ContainsFunc(private.Spares(dataDir), hasDatabase)
}
