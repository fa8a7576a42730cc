package db

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"ambit/internal/hub/chain"
)

const (
	foldAtOnce = 2000 // records in a transaction
	tellEvery  = 5 * time.Second
)

// foldOldRecords makes the steps of the records that a hub stored before it kept any. That can take minutes, so each
// part is committed with its place: a hub that is killed goes on from there, and replicas take turns. No hub stores a
// new record before all old ones are done.
func (d *DB) foldOldRecords(ctx context.Context, log *slog.Logger) error {
	left, err := one(ctx, d.read, column[int],
		"SELECT (SELECT count(*) FROM records WHERE id > u.done) FROM unfolded u")
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	began, told := time.Now(), time.Time{}
	for n := 1; n > 0; left -= n {
		if time.Since(told) >= tellEvery {
			told = time.Now()
			log.Info("upgrading the database; the hub serves when that is done, and goes on with it if it is stopped",
				"records_left", max(left, 0))
		}
		if err := d.transact(ctx, func(tx *sql.Tx) (err error) {
			n, err = foldSome(ctx, tx)
			return err
		}); err != nil {
			return fmt.Errorf("upgrading its records: %w", err)
		}
	}
	log.Info("upgraded the database", "took", time.Since(began).Round(time.Millisecond))
	return nil
}

// foldSome folds the next old records, and returns how many there were.
func foldSome(ctx context.Context, tx *sql.Tx) (int, error) {
	// The write keeps other replicas out until tx ends.
	done, err := one(ctx, tx, column[int64], "UPDATE unfolded SET done = done RETURNING done")
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	type row struct {
		storedLine
		host, log string
	}
	rows, err := all(ctx, tx, func(r *row) []any { return []any{&r.id, stamp{&r.at}, &r.host, &r.log, &r.Raw} },
		"SELECT id, at, host, log, line FROM records WHERE id > $1 AND kind <> $2 ORDER BY id LIMIT $3",
		done, chain.Pruned, foldAtOnce)
	if err != nil {
		return 0, err
	}
	if len(rows) == 0 {
		return 0, change(ctx, tx, "DELETE FROM unfolded")
	}
	logs := map[[2]string][]storedLine{}
	for _, r := range rows {
		parse, key := chain.Parse, [2]string{r.host, r.log}
		if r.log == HubLog {
			parse = chain.ParseNote
		}
		r.Line = parse(r.Raw)
		logs[key], done = append(logs[key], r.storedLine), r.id
	}
	for key, lines := range logs {
		if err := foldLines(ctx, tx, key[0], key[1], lines); err != nil {
			return 0, err
		}
	}
	return len(rows), change(ctx, tx, "UPDATE unfolded SET done = $1", done)
}
