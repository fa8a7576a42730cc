package db

import (
	"context"
	"database/sql"
	"time"

	"ambit/internal/hub/chain"
)

// pruneAtOnce keeps a transaction short, as hosts wait for it on SQLite.
const pruneAtOnce = 500

// An expiredRecord is a record that is old enough to be pruned.
type expiredRecord struct {
	Cursor
	kind   chain.Kind
	anchor bool // a record that stays, or the next to come, follows from it
}

// Prune removes the records that arrived before then, and returns how many. host is an ID, or "" for all. The last
// pruned record of each log keeps its header, because that hash covers all earlier records. If Prune is interrupted,
// what it has removed stays removed.
//
// A call's step goes when its first record goes. Younger calls still name their operator, except those that arrive
// after the start of their session was removed. Pruning raises no flag, and hosts do not send those records again.
// One that does arrive is flagged as a rewrite, unless the host's log was rolled back: then it is kept as new.
func (d *DB) Prune(ctx context.Context, host string, then time.Time) (total int, err error) {
	for after := (Cursor{}); ; {
		// Age is counted from arrival. Otherwise a host could backdate a record to have it removed at once.
		fields := func(a *expiredRecord) []any { return []any{&a.Micros, &a.ID, &a.kind, &a.anchor} }
		some, err := all(ctx, d.read, fields, `SELECT at, id, kind, seq > 0 AND (
				EXISTS (SELECT 1 FROM logs l WHERE l.host = r.host AND l.name = r.log AND l.hash = r.hash) OR
				EXISTS (SELECT 1 FROM records n WHERE n.host = r.host `+
			`AND n.log = r.log AND n.seq = r.seq + 1 AND n.received >= $1))
			FROM records r WHERE (at, id) > ($2, $3) AND at < $1 `+
			`AND received < $1 AND $4 IN ('', host) ORDER BY at, id LIMIT $5`,
			micros(then), after.Micros, after.ID, host, pruneAtOnce)
		if len(some) == 0 || err != nil {
			return total, err
		}
		n := 0
		if err := d.transact(ctx, func(tx *sql.Tx) error {
			for _, a := range some {
				if err := a.remove(ctx, tx); err != nil {
					return err
				}
				if a.kind != chain.Pruned {
					n++
				}
			}
			return nil
		}); err != nil {
			return total, err
		}
		total, after = total+n, some[len(some)-1].Cursor
	}
}

// remove takes with it the step that the record began.
func (a expiredRecord) remove(ctx context.Context, tx *sql.Tx) error {
	if !a.anchor {
		_, err := tx.ExecContext(ctx, "DELETE FROM records WHERE id = $1", a.ID)
		return err
	}
	if a.kind == chain.Pruned {
		return nil
	}
	if _, err := tx.ExecContext(ctx, "DELETE FROM steps WHERE id = $1", a.ID); err != nil {
		return err
	}
	lines, err := all(ctx, tx, column[[]byte], "SELECT line FROM records WHERE id = $1", a.ID)
	if len(lines) == 1 { // unless another replica was quicker
		_, err = tx.ExecContext(ctx, `UPDATE records SET kind = $2, line = $3,
			session = '', people = '', summary = '', detail = '', folk = '', searched = '' WHERE id = $1`,
			a.ID, chain.Pruned, chain.WithoutBody(lines[0]))
	}
	return err
}
