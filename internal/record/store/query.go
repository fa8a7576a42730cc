package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"ambit/internal/record/sqlite"
)

// read runs queries while it holds the store's only connection.
func read[T any](s *Store, queries func() (T, error)) (T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil {
		var none T
		if s.writeErr == nil {
			return none, s.explain(sql.ErrConnDone)
		}
		if err := s.connectToRead(context.Background()); err != nil {
			return none, s.explain(err)
		}
		defer func() { _ = s.disconnect() }()
	}
	v, err := queries()
	return v, s.explain(err)
}

// write makes changes in one transaction.
func (s *Store) write(ctx context.Context, changes func(context.Context) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.writable(); err != nil {
		return err
	}
	return s.explain(s.transact(context.WithoutCancel(ctx), changes))
}

func (s *Store) writable() error {
	if s.conn == nil {
		return s.explain(cmp.Or(s.writeErr, sql.ErrConnDone))
	}
	return nil
}

// writeDurably is write for changes that must outlast a power cut.
func (s *Store) writeDurably(ctx context.Context, changes func(context.Context) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.writable(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err := s.script(ctx, "PRAGMA synchronous = EXTRA"); err != nil {
		return s.explain(err)
	}
	err := s.transact(ctx, changes)
	_ = s.script(ctx, s.usualSync()) // failing only makes later writes slower
	return s.explain(err)
}

// The rest of this file is for use inside read and write.

// transact is sqlite.Transact for statements that are prepared once, on the connection and not on a transaction.
func (s *Store) transact(ctx context.Context, changes func(context.Context) error) error {
	// IMMEDIATE waits for other writers; a transaction that began by reading would fail instead.
	if err := s.exec(ctx, "BEGIN IMMEDIATE"); err != nil {
		return err
	}
	err := changes(ctx)
	if err == nil {
		err = s.exec(ctx, "COMMIT")
	}
	if err != nil {
		_ = s.script(context.WithoutCancel(ctx), "ROLLBACK") // after some errors SQLite has done so already
	}
	return err
}

func (s *Store) script(ctx context.Context, statements string) error {
	_, err := s.conn.ExecContext(ctx, statements)
	return err
}

func (s *Store) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt, ok := s.prepared[query]; ok {
		return stmt, nil
	}
	stmt, err := s.conn.PrepareContext(ctx, query)
	if err == nil {
		s.prepared[query] = stmt
	}
	return stmt, err
}

func (s *Store) exec(ctx context.Context, query string, args ...any) error {
	stmt, err := s.prepare(ctx, query)
	if err == nil {
		_, err = stmt.ExecContext(ctx, args...)
	}
	return err
}

func collect[T any](
	ctx context.Context, s *Store, scan func(*sql.Rows) (T, error), query string, args ...any,
) ([]T, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// An interrupted statement would cost the one connection, so cancellation is checked between rows.
	quiet := context.WithoutCancel(ctx)
	stmt, err := s.prepare(quiet, query)
	if err != nil {
		return nil, err
	}
	rows, err := stmt.QueryContext(quiet, args...)
	if err != nil {
		return nil, err
	}
	return sqlite.Collect(rows, func(v *T) (err error) {
		if err := ctx.Err(); err != nil {
			return err
		}
		*v, err = scan(rows)
		return err
	})
}

// encode returns v as a content column holds it.
func (s *Store) encode(v any) ([]byte, error) {
	content, err := json.Marshal(v)
	return s.keys.Seal(content), err
}

func (s *Store) decode(content []byte, v any) error {
	plain, err := s.unseal(content)
	if err != nil {
		return err
	}
	return json.Unmarshal(plain, v)
}

func (s *Store) unseal(content []byte) ([]byte, error) {
	plain, err := s.keys.Open(content)
	if err != nil {
		return nil, fmt.Errorf("cannot read the session: %w", err)
	}
	return plain, nil
}

func scanOne[T any](rows *sql.Rows) (v T, err error) {
	err = rows.Scan(&v)
	return v, err
}
