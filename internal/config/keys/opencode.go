package keys

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"ambit/internal/host/files/fspath"
	"ambit/internal/record/sqlite"
	"ambit/internal/text/hint"
)

// A credential is a row of opencode 2's database, which may have several for a provider.
type credential struct {
	provider string
	value    json.RawMessage
}

// readDatabase lists the credentials in opencode's database. Of one provider's, the last is the one in use.
func readDatabase(path string) ([]credential, error) {
	if info, err := fspath.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, nil //nolint:nilerr // Most hosts have no such file.
	}
	all, err := queryCredentials(path)
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot read opencode's keys in %s: %w", path, err),
			"Store the key with `ambit auth login PROVIDER`.")
	}
	return all, nil
}

func queryCredentials(path string) ([]credential, error) {
	// Even a reader makes a write-ahead log if there is none, and opencode's folder is not ambit's to change.
	options := []sqlite.Option{sqlite.ReadOnly}
	if _, err := os.Stat(path + "-wal"); err != nil {
		options = append(options, sqlite.Immutable)
	}
	db, err := sqlite.Open(path, time.Second, options...)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	ctx := context.Background()
	// The database of opencode 1 has the same name, and no such column.
	const hasKeys = `SELECT count(*) FROM pragma_table_info('credential') WHERE name = 'integration_id'`
	var found int
	if err := db.QueryRowContext(ctx, hasKeys).Scan(&found); err != nil || found == 0 {
		return nil, err
	}
	rows, err := db.QueryContext(ctx, `SELECT integration_id, value FROM credential
		WHERE integration_id IS NOT NULL ORDER BY active, time_created, id`)
	if err != nil {
		return nil, err
	}
	return sqlite.Collect(rows, func(c *credential) error { return rows.Scan(&c.provider, (*[]byte)(&c.value)) })
}
