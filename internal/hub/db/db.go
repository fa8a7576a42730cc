// Package db is the hub's store, on SQLite or PostgreSQL. One set of statements serves both:
// parameters are $1, $2 and so on, and times are microseconds since 1970, with 0 for never.
package db

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver

	"ambit/internal/host/files/private"
	"ambit/internal/record/sqlite"
	"ambit/internal/text"
	"ambit/internal/text/hint"
)

// ErrNotFound is for a row that is not there.
var ErrNotFound = errors.New("not found")

// A DB is safe for concurrent use, and any number of processes may share what is behind it.
type DB struct {
	// SQLite allows one writer. Callers queue for the write pool, which is cheaper than polling for its lock.
	read, write *sql.DB
	postgres    bool
}

// IsURL reports whether location names a server rather than a SQLite file.
func IsURL(location string) bool { return strings.Contains(location, "://") }

// Open connects to a postgres:// URL or a SQLite file, and brings its tables up to date. A long upgrade tells log
// how far it is.
func Open(ctx context.Context, location string, log *slog.Logger) (*DB, error) {
	d := &DB{postgres: IsURL(location)}
	open := d.openSQLite
	if d.postgres {
		open = d.openPostgres
	}
	err := open(ctx, location)
	if err == nil {
		err = d.foldOldRecords(ctx, log)
	}
	if err != nil {
		err = fmt.Errorf("cannot open the database: %w", errors.Join(err, d.Close()))
		if hint.Of(err) == "" {
			err = hint.With(err, "Check --database, which takes a SQLite file or postgres://USER@HOST/NAME.")
		}
		return nil, err
	}
	return d, nil
}

func (d *DB) openPostgres(ctx context.Context, location string) (err error) {
	if scheme, _, _ := strings.Cut(location, "://"); scheme != "postgres" && scheme != "postgresql" {
		return fmt.Errorf("%.20q is not a kind of database that the hub knows", scheme)
	}
	if d.write, err = sql.Open("pgx", location); err != nil {
		return err
	}
	const connections = 16
	d.read = d.write
	d.write.SetMaxOpenConns(connections)
	d.write.SetMaxIdleConns(connections)
	d.write.SetConnMaxLifetime(time.Hour)
	first, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	var encoding string
	if err := d.write.QueryRowContext(first, "SHOW server_encoding").Scan(&encoding); err != nil {
		return err
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return hint.With(fmt.Errorf("its encoding is %s, which cannot hold every record", encoding),
			"Create it with ENCODING 'UTF8'.")
	}
	return d.migrate(ctx)
}

func (d *DB) openSQLite(ctx context.Context, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if err := private.Mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	// The switch to WAL does not wait for other processes as a statement does.
	lock, err := private.Exclusive(path+".lock", private.LockTimeout)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	if err := sqlite.Create(path); err != nil {
		return err
	}
	options := []sqlite.Option{
		sqlite.Pragma("journal_mode", "wal"), sqlite.Pragma("synchronous", "full"),
		sqlite.Pragma("foreign_keys", "on"), sqlite.Pragma("secure_delete", "on"),
	}
	if d.write, err = sqlite.Open(path, private.LockTimeout, options...); err != nil {
		return err
	}
	if d.read, err = sqlite.Open(path, private.LockTimeout, options...); err != nil {
		return err
	}
	d.write.SetMaxOpenConns(1)
	d.read.SetMaxOpenConns(8)
	d.read.SetMaxIdleConns(8)
	return d.migrate(ctx)
}

// Close ends the connections.
func (d *DB) Close() (err error) {
	for _, pool := range []*sql.DB{d.read, d.write} {
		if pool != nil {
			err = errors.Join(err, pool.Close())
		}
	}
	return err
}

// Ping checks that the tables can be read.
func (d *DB) Ping(ctx context.Context) error {
	return d.read.QueryRowContext(ctx, "SELECT count(*) FROM migrations").Scan(new(int))
}

// transact commits what do did, unless it fails.
func (d *DB) transact(ctx context.Context, do func(*sql.Tx) error) error {
	return sqlite.Transact(ctx, d.write, do)
}

// change runs a statement, and returns ErrNotFound if it touched no row.
func change(ctx context.Context, c sqlite.Conn, statement string, args ...any) error {
	result, err := c.ExecContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	n, err := result.RowsAffected()
	if err == nil && n == 0 {
		return ErrNotFound
	}
	return err
}

// each calls visit for each row of a query. The function fields returns the places in a T that the columns are scanned
// into.
func each[T any](
	ctx context.Context, c sqlite.Conn, fields func(*T) []any, visit func(T) error, query string, args ...any,
) error {
	rows, err := c.QueryContext(ctx, query, args...) //nolint:rowserrcheck // sqlite.Each checks it
	if err != nil {
		return err
	}
	return sqlite.Each(rows, func() error {
		var v T
		if err := rows.Scan(fields(&v)...); err != nil {
			return err
		}
		return visit(v)
	})
}

func all[T any](
	ctx context.Context, c sqlite.Conn, fields func(*T) []any, query string, args ...any,
) (list []T, err error) {
	err = each(ctx, c, fields, func(v T) error { list = append(list, v); return nil }, query, args...)
	return list, err
}

func one[T any](ctx context.Context, c sqlite.Conn, fields func(*T) []any, query string, args ...any) (v T, err error) {
	list, err := all(ctx, c, fields, query, args...)
	if err != nil {
		return v, err
	}
	if len(list) == 0 {
		return v, ErrNotFound
	}
	return list[0], nil
}

// column is the fields function for a query with one column.
func column[T any](v *T) []any { return []any{v} }

// A stamp scans a column of microseconds.
type stamp struct{ *time.Time }

func (s stamp) Scan(v any) error {
	n, ok := v.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", v)
	}
	if n != 0 {
		*s.Time = time.UnixMicro(n).UTC()
	}
	return nil
}

func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

func now() int64 { return time.Now().UnixMicro() }

// storable makes s fit a text column, which in PostgreSQL holds no NUL and only UTF-8.
func storable(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "␀")
}

// clip is storable text of at most about n bytes.
func clip(s string, n int) string { return storable(text.Shorten(s, n, "…")) }

// digest is what is stored of a secret. These are random, so a fast hash will do.
func digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
