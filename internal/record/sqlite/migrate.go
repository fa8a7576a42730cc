package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"ambit/internal/text/hint"
)

// Migrations are the scripts that lead from each version of a format to the next. A file's version is the number of
// them that it has had, and is kept in its user_version. A released script never changes.
type Migrations []string

// Script returns the statements that bring a file of the given version up to date.
func (m Migrations) Script(from int) string {
	return fmt.Sprintf("%s; PRAGMA user_version = %d;", strings.Join(m[from:], ";"), len(m))
}

// Version returns the version of the file at path, which c is connected to. It refuses one that is newer than m.
func (m Migrations) Version(ctx context.Context, c Conn, path string) (int, error) {
	var version uint32
	if err := c.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		return 0, err
	}
	if int(version) > len(m) {
		err := fmt.Errorf("%s was written by a newer ambit: its format is version %d, and this ambit reads up to %d",
			path, version, len(m))
		return 0, hint.With(err, "Upgrade ambit, or set AMBIT_DATA_DIR to another folder.")
	}
	return int(version), nil
}

// Apply brings the file up to date, wholly or not at all. Several processes may try at once.
func (m Migrations) Apply(ctx context.Context, db Beginner, path string) error {
	return Transact(ctx, db, func(tx *sql.Tx) error {
		version, err := m.Version(ctx, tx, path)
		if err != nil || version == len(m) {
			return err
		}
		_, err = tx.ExecContext(ctx, m.Script(version))
		return err
	})
}
