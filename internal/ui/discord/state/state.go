// Package state is what the Discord bridge must remember across restarts, in one SQLite file of the data folder.
package state

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"ambit/internal/host/files/private"
	"ambit/internal/record/sqlite"
	"ambit/internal/text/hint"
)

const (
	fileName = "discord.db"
	lockName = "discord.lock"
)

// migrations lists the steps from each format version to the next. A released step never changes.
func migrations() sqlite.Migrations {
	return sqlite.Migrations{`
CREATE TABLE cursors (channel TEXT PRIMARY KEY, message INTEGER NOT NULL);
CREATE TABLE seen (id INTEGER PRIMARY KEY, at INTEGER NOT NULL);
CREATE TABLE threads (id TEXT PRIMARY KEY, session TEXT NOT NULL, content TEXT NOT NULL);
CREATE INDEX threads_by_session ON threads (session);
CREATE TABLE jobs (seq INTEGER PRIMARY KEY AUTOINCREMENT, started INTEGER NOT NULL DEFAULT 0, content TEXT NOT NULL);
CREATE TABLE asks (message TEXT PRIMARY KEY, thread TEXT NOT NULL);
CREATE TABLE settings (channel TEXT PRIMARY KEY, content TEXT NOT NULL);
CREATE TABLE identifies (id INTEGER PRIMARY KEY, content TEXT NOT NULL);
CREATE TABLE tasks (id INTEGER PRIMARY KEY AUTOINCREMENT, due INTEGER NOT NULL, content TEXT NOT NULL);`,
	}
}

// A DB is safe for concurrent use, by several processes too. A write is on disk when it returns.
type DB struct {
	db   *sql.DB
	path string
}

// Exists reports whether a bridge has ever run on the data folder.
func Exists(dataDir string) bool {
	_, err := os.Stat(filepath.Join(dataDir, fileName))
	return !errors.Is(err, fs.ErrNotExist)
}

// Claim makes the caller the data folder's one bridge until it unlocks.
func Claim(dataDir string) (private.Lock, error) {
	if err := private.Mkdir(dataDir); err != nil {
		return private.Lock{}, hint.With(fmt.Errorf("create the data folder: %w", err),
			"Set AMBIT_DATA_DIR to a folder that you can write to.")
	}
	lock, err := private.Exclusive(filepath.Join(dataDir, lockName), 0)
	if errors.Is(err, private.ErrLocked) {
		err = hint.With(fmt.Errorf("a Discord bridge is already running on %s", dataDir),
			"Stop `ambit discord` first, or set AMBIT_DATA_DIR to another folder.")
	}
	return lock, err
}

// Open opens the state in dataDir, and creates or upgrades it if need be.
func Open(dataDir string) (*DB, error) {
	d := &DB{path: filepath.Join(dataDir, fileName)}
	err := sqlite.Create(d.path)
	if err != nil {
		return nil, err
	}
	// A rollback journal, unlike a write-ahead log, keeps no copy of deleted text and is safe on NFS.
	d.db, err = sqlite.Open(d.path, private.LockTimeout, sqlite.ReadWrite,
		sqlite.Pragma("secure_delete", "on"), sqlite.Pragma("journal_mode", "truncate"))
	if err != nil {
		return nil, err
	}
	d.db.SetMaxOpenConns(1)
	if err := migrations().Apply(context.Background(), d.db, d.path); err != nil {
		d.db.Close()
		return nil, d.explain(err)
	}
	return d, nil
}

// With runs use on the state in dataDir, unless no bridge has ever run there.
func With(dataDir string, use func(*DB) error) error {
	if !Exists(dataDir) {
		return nil
	}
	d, err := Open(dataDir)
	if err != nil {
		return err
	}
	return cmp.Or(use(d), d.Close())
}

// Close closes the file.
func (d *DB) Close() error { return d.db.Close() }

func (d *DB) transact(work func(*sql.Tx) error) error {
	return d.explain(sqlite.Transact(context.Background(), d.db, work))
}

func (d *DB) exec(query string, args ...any) error {
	_, err := d.db.Exec(query, args...)
	return d.explain(err)
}

func collect[T any](d *DB, scan func(*sql.Rows, *T) error, query string, args ...any) ([]T, error) {
	rows, err := d.db.Query(query, args...)
	if err != nil {
		return nil, d.explain(err)
	}
	all, err := sqlite.Collect(rows, func(row *T) error { return scan(rows, row) })
	return all, d.explain(err)
}

func (d *DB) explain(err error) error {
	if err == nil || hint.Of(err) != "" {
		return err
	}
	return hint.With(fmt.Errorf("the bridge's state %s: %w", d.path, err),
		"Check that its disk has free space. "+
			"If the file is damaged, move it aside: sessions stay, but threads, queues and tasks are forgotten.")
}
