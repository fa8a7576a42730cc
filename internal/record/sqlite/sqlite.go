// Package sqlite is what the session store, the Discord bridge's state and the hub's database have in common: making
// and opening a file, transactions, reading rows, format versions, and telling SQLite's errors apart.
//
// Each store chooses its own journal and other pragmas, because each makes different promises about power cuts, network
// file systems and deleted text.
//
// One rule holds for all of them. Only SQLite may open a database file that is in use: when a process closes any
// descriptor of a file, it loses all its locks on that file.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"time"

	"ambit/internal/host/files/private"
)

const driverName = "sqlite"

// An Option is a setting for every connection to a file.
type Option string

// The options. Without ReadOnly or ReadWrite, a missing file is made.
const (
	ReadOnly  Option = "mode=ro"
	ReadWrite Option = "mode=rw"
	// Immutable reads no write-ahead log, and so makes none.
	Immutable Option = "immutable=1"
	// NoLocks is for a file on a read-only disk.
	NoLocks Option = "vfs=unix-none"
	// NoJournal is for a file that is thrown away if a write fails.
	NoJournal Option = "_journal_mode=OFF"
)

// Pragma is the option that sets a pragma.
func Pragma(name, value string) Option { return Option("_pragma=" + name + "(" + value + ")") }

// Create makes an empty file that only its owner can read, unless there is one. SQLite would let all users read it.
// Its journals get the same mode.
func Create(path string) error {
	f, err := private.Open(path, os.O_CREATE|os.O_EXCL)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return f.Close()
}

// Open returns a pool of connections to a file. A statement waits this long for another process's lock.
func Open(path string, wait time.Duration, options ...Option) (*sql.DB, error) {
	// An immediate transaction waits for other writers. One that began by reading would fail instead.
	settings := []string{"_txlock=immediate", fmt.Sprint("_busy_timeout=", wait.Milliseconds())}
	for _, option := range options {
		settings = append(settings, string(option))
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: strings.Join(settings, "&")}
	return sql.Open(driverName, source.String())
}

// OpenInMemory returns a pool in which each connection has an empty database of its own.
func OpenInMemory() (*sql.DB, error) { return sql.Open(driverName, ":memory:") }

// A Conn is a pool, a connection or a transaction.
type Conn interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

// A Beginner is a pool or a connection.
type Beginner interface {
	BeginTx(context.Context, *sql.TxOptions) (*sql.Tx, error)
}

// Transact commits what work did, unless it fails. Like Each and Collect, it works with any driver.
func Transact(ctx context.Context, db Beginner, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // After a commit this does nothing.
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// Each calls visit at each row until it fails, and closes rows.
func Each(rows *sql.Rows, visit func() error) error {
	defer rows.Close()
	for rows.Next() {
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Collect returns what scan makes of each row, and closes rows.
func Collect[T any](rows *sql.Rows, scan func(*T) error) ([]T, error) {
	var all []T
	err := Each(rows, func() error {
		all = append(all, *new(T))
		return scan(&all[len(all)-1])
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}
