package db

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"ambit/internal/hub/chain"
)

// A Flag is something found wrong with a host. It can be cleared, but never removed.
type Flag struct {
	ID                    int64
	HostID, HostName, Log string
	Fault                 chain.Fault
	Detail                string
	Raised, Cleared       time.Time
}

// Flags returns up to n flags, the open ones first and then the newest. host is an ID, or "" for all.
func (d *DB) Flags(ctx context.Context, host string, n int) ([]Flag, error) {
	return all(ctx, d.read, func(f *Flag) []any {
		return []any{&f.ID, &f.HostID, &f.HostName, &f.Log, &f.Fault, &f.Detail, stamp{&f.Raised}, stamp{&f.Cleared}}
	}, `SELECT f.id, h.id, h.name, f.log, f.fault, f.detail, f.raised, f.cleared `+
		`FROM flags f JOIN hosts h ON h.id = f.host
		WHERE $1 IN ('', h.id) ORDER BY f.cleared > 0, f.id DESC LIMIT $2`, storable(host), n)
}

// A Tally counts a host's open flags of one fault.
type Tally struct {
	Fault chain.Fault
	Count int
}

// OpenFlags counts the open flags, by the ID of their host.
func (d *DB) OpenFlags(ctx context.Context) (map[string][]Tally, error) {
	type row struct {
		host string
		Tally
	}
	open := map[string][]Tally{}
	return open, each(ctx, d.read, func(r *row) []any { return []any{&r.host, &r.Fault, &r.Count} },
		func(r row) error { open[r.host] = append(open[r.host], r.Tally); return nil },
		"SELECT host, fault, count(*) FROM flags WHERE cleared = 0 GROUP BY host, fault ORDER BY fault")
}

// ClearFlags marks a host's open flags as dealt with, or returns ErrNotFound.
func (d *DB) ClearFlags(ctx context.Context, host string) error {
	return change(ctx, d.write, "UPDATE flags SET cleared = $1 WHERE host = $2 AND cleared = 0", now(), host)
}

// Sweep flags the hosts that have been silent for that long, clears the flag of those
// that are back or revoked, and drops old logins. Any number of replicas may run it.
func (d *DB) Sweep(ctx context.Context, silence time.Duration) error {
	return d.transact(ctx, func(tx *sql.Tx) error {
		if d.postgres { // two at once could deadlock, and one is enough
			const lock = 0x7377656570 // "sweep"
			if mine, err := one(ctx, tx, column[bool], "SELECT pg_try_advisory_xact_lock($1)", int64(lock)); !mine {
				return err
			}
		}
		at := now()
		if _, err := tx.ExecContext(ctx, `INSERT INTO flags (host, log, fault, mark, detail, raised)
			SELECT id, '', 'silent', CAST(seen AS TEXT), CAST($1 AS TEXT), CAST($2 AS BIGINT) `+
			`FROM hosts WHERE revoked = 0 AND seen < $3
			ON CONFLICT DO NOTHING`, fmt.Sprintf("nothing was heard from the host for %v", silence),
			at, at-silence.Microseconds()); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE flags SET cleared = $1 WHERE fault = 'silent' AND cleared = 0 AND
			EXISTS (SELECT 1 FROM hosts h WHERE h.id = flags.host `+
			`AND (h.revoked > 0 OR CAST(h.seen AS TEXT) <> flags.mark))`, at); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "DELETE FROM logins WHERE expires < $1", at)
		return err
	})
}
