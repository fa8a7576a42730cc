package db

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"ambit/internal/text/hint"
)

// Each file is applied once, in order of name, and is never changed after a release.
// It is written for PostgreSQL, in what SQLite also reads but for BIGSERIAL and BYTEA.
//
//go:embed schema/*.sql
var schema embed.FS

func (d *DB) migrate(ctx context.Context) error {
	names, err := fs.Glob(schema, "schema/*.sql")
	if err != nil {
		return err
	}
	dialect := strings.NewReplacer("BIGSERIAL", "INTEGER", "BYTEA", "BLOB")
	return d.transact(ctx, func(tx *sql.Tx) error {
		if d.postgres {
			dialect = strings.NewReplacer()
			const lock = 0x616d626974 // "ambit"
			if _, err := tx.ExecContext(ctx, "SELECT pg_advisory_xact_lock($1)", int64(lock)); err != nil {
				return err
			}
		}
		if _, err := tx.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)"); err != nil {
			return err
		}
		applied, err := all(ctx, tx, column[string], "SELECT name FROM migrations")
		if err != nil {
			return err
		}
		for _, name := range applied {
			if !slices.Contains(names, name) {
				return hint.With(fmt.Errorf("a newer ambit-hub has changed it (%s)", name), "Upgrade this one.")
			}
		}
		for _, name := range slices.DeleteFunc(names, func(n string) bool { return slices.Contains(applied, n) }) {
			script, err := schema.ReadFile(name)
			if err == nil {
				_, err = tx.ExecContext(ctx, dialect.Replace(string(script)))
			}
			if err == nil {
				err = change(ctx, tx, "INSERT INTO migrations VALUES ($1)", name)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return nil
	})
}
