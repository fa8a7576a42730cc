package store

import (
	"context"
	"database/sql"
)

// copySession brings to's copy of a session up to date with from's, in one durable step. Content is copied as it is
// stored, so no key is needed. No message or undo copy is removed, and a second call changes nothing.
func copySession(ctx context.Context, from, to *Store, id string) error {
	return to.writeDurably(ctx, func(ctx context.Context) error {
		kept, err := collect(ctx, to, scanOne[int], "SELECT count(*) FROM undo WHERE session = ?", id)
		if err != nil {
			return err
		}
		if err := to.exec(ctx, "DELETE FROM inputs WHERE session = ?", id); err != nil {
			return err
		}
		tables := []struct {
			query, insert string
			skip          int
		}{
			{query: "SELECT id, parent, directory, updated, content FROM sessions WHERE id = ?", insert: upsertSession},
			{query: "SELECT session, id, summary, content FROM messages WHERE session = ? ORDER BY seq",
				insert: upsertMessage + " WHERE content != ?4"},
			{query: "SELECT session, message, state, content FROM turns WHERE session = ? ORDER BY seq",
				insert: upsertTurn},
			{query: "SELECT session, message, redo, content FROM undo WHERE session = ? ORDER BY seq",
				insert: insertUndo, skip: kept[0]},
			{query: "SELECT session, content FROM inputs WHERE session = ? ORDER BY seq", insert: insertInput},
		}
		_, err = read(from, func() (done []bool, err error) {
			for _, table := range tables {
				done, err = collect(ctx, from, func(rows *sql.Rows) (bool, error) {
					if table.skip--; table.skip >= 0 {
						return false, nil
					}
					return true, copyRow(ctx, rows, to, table.insert)
				}, table.query, id)
				if err != nil {
					break
				}
			}
			return done, err
		})
		return err
	})
}

func copyRow(ctx context.Context, rows *sql.Rows, to *Store, insert string) error {
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	if err := rows.Scan(targets...); err != nil {
		return err
	}
	return to.exec(ctx, insert, values...)
}
