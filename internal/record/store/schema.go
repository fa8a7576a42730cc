package store

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"ambit/internal/host/files/private"
	"ambit/internal/record/sqlite"
)

// pageSize has an effect only on an empty database. It must not exceed the padding.
const pageSize = "PRAGMA page_size = 1024;"

// migrations lists the steps from each format version to the next. A released step never changes.
// Whatever a person or model wrote is in a content column, so that it can be sealed as a whole.
// That is JSON for a session, a message, an undo entry and a turn, the link's key for a share, and a line for an input.
// In a message's JSON, a byte that is not UTF-8 becomes U+FFFD. The column directory is the SHA-256 of a folder's path.
//
// The page of padding before it pushes all content onto overflow pages, which belong to one row and are
// zeroed with it. In shared pages, rebalancing leaves copies that secure_delete misses and only VACUUM clears.
func migrations() sqlite.Migrations {
	return sqlite.Migrations{`
CREATE TABLE sessions (
	id        TEXT PRIMARY KEY,
	parent    TEXT NOT NULL,
	directory BLOB NOT NULL,
	updated   INTEGER NOT NULL,
	pad       BLOB NOT NULL DEFAULT (zeroblob(1024)),
	content   BLOB NOT NULL
);
CREATE INDEX sessions_by_parent ON sessions (parent, updated, directory);
CREATE TABLE messages (
	seq     INTEGER PRIMARY KEY,
	session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
	id      TEXT NOT NULL,
	summary INTEGER NOT NULL,
	pad     BLOB NOT NULL DEFAULT (zeroblob(1024)),
	content BLOB NOT NULL,
	UNIQUE (session, id)
);
CREATE INDEX messages_in_order ON messages (session, seq, summary);
CREATE TABLE undo (
	seq     INTEGER PRIMARY KEY,
	session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
	message TEXT NOT NULL,
	redo    INTEGER NOT NULL DEFAULT 0,
	pad     BLOB NOT NULL DEFAULT (zeroblob(1024)),
	content BLOB NOT NULL
);
CREATE INDEX undo_by_message ON undo (session, message);
CREATE TABLE turns (
	seq     INTEGER PRIMARY KEY,
	session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
	message TEXT NOT NULL,
	state   INTEGER NOT NULL,
	pad     BLOB NOT NULL DEFAULT (zeroblob(1024)),
	content BLOB NOT NULL,
	UNIQUE (session, message)
);
CREATE TABLE inputs (
	seq     INTEGER PRIMARY KEY,
	session TEXT NOT NULL,
	pad     BLOB NOT NULL DEFAULT (zeroblob(1024)),
	content BLOB NOT NULL
);`, `
CREATE TABLE shares (
	session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
	id      TEXT NOT NULL,
	hub     TEXT NOT NULL,
	expires INTEGER NOT NULL,
	live    INTEGER NOT NULL,
	pad     BLOB NOT NULL DEFAULT (zeroblob(1024)),
	content BLOB NOT NULL
);`,
	}
}

// create builds a database beside path and moves it there, so that no process
// meets half of one and it takes one sync. The caller keeps other creators out.
func create(ctx context.Context, path string, wal bool) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft := path + ".new"
	// Journals left by a database that was removed would be replayed into this one.
	for _, stale := range []string{path + "-wal", path + "-shm", path + "-journal", draft + "-wal", draft + "-shm"} {
		if err := os.Remove(stale); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	f, err := private.Open(draft, os.O_CREATE|os.O_TRUNC) // SQLite gives its journals this file's mode
	if err != nil {
		return err
	}
	f.Close()
	db, err := sqlite.Open(draft, 0, sqlite.NoJournal, sqlite.Pragma("synchronous", "OFF"))
	if err != nil {
		return err
	}
	script := pageSize + "BEGIN;" + migrations().Script(0) + "COMMIT;"
	if wal {
		script += "PRAGMA journal_mode = WAL"
	}
	_, err = db.ExecContext(ctx, script)
	if err := errors.Join(err, db.Close(), private.Sync(draft)); err != nil {
		return err
	}
	// SQLite syncs the folder when it first syncs a journal.
	return os.Rename(draft, path)
}

// migrate takes the lock for writing only if there is something to do.
func (s *Store) migrate(ctx context.Context, steps sqlite.Migrations) error {
	if version, err := steps.Version(ctx, s.conn, s.path()); err != nil || version == len(steps) {
		return err
	}
	if err := s.script(ctx, pageSize); err != nil {
		return err
	}
	// A cancelled transaction would cost the one connection.
	return steps.Apply(context.WithoutCancel(ctx), s.conn, s.path())
}
