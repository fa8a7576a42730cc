package db

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/chain"
)

// A Flag is something found wrong with a host. It can be cleared, but never removed.
type Flag struct {
	ID                    int64
	HostID, HostName, Log string
	Fault                 chain.Fault
	Detail                string
	Raised, Cleared       time.Time
	Seq                   int64 // of the first record that it is about; 0 if there is none
	mark                  string
}

const selectFlags = "SELECT f.id, h.id, h.name, f.log, f.fault, f.detail, f.raised, f.cleared, f.seq, f.mark " +
	"FROM flags f JOIN hosts h ON h.id = f.host "

func flagFields(f *Flag) []any {
	return []any{
		&f.ID, &f.HostID, &f.HostName, &f.Log, &f.Fault, &f.Detail,
		stamp{&f.Raised}, stamp{&f.Cleared}, &f.Seq, &f.mark,
	}
}

// Flags returns up to n flags, the open ones first and then the newest. host is an ID, or "" for all.
func (d *DB) Flags(ctx context.Context, host string, n int) ([]Flag, error) {
	return all(ctx, d.read, flagFields,
		selectFlags+"WHERE $1 IN ('', h.id) ORDER BY f.cleared > 0, f.id DESC LIMIT $2", storable(host), n)
}

// Flag returns one flag, or ErrNotFound.
func (d *DB) Flag(ctx context.Context, id int64) (Flag, error) {
	return one(ctx, d.read, flagFields, selectFlags+"WHERE f.id = $1", id)
}

// An Exhibit is a record that bears on a flag.
type Exhibit struct {
	Record
	Received time.Time
	Line     []byte // its first few kilobytes
}

// Exhibits returns each version of the record that f is about, and of those beside it, in the log's order. A line that
// is no record comes last.
func (d *DB) Exhibits(ctx context.Context, f Flag) ([]Exhibit, error) {
	const from = recordColumns + ", r.received, substr(r.line, 1, 8192) FROM records r JOIN hosts h ON h.id = r.host " +
		"WHERE r.host = $1 AND r.log = $2 AND "
	fields := func(e *Exhibit) []any { return append(recordFields(&e.Record), stamp{&e.Received}, &e.Line) }
	lines, err := all(ctx, d.read, fields, from+"r.seq = 0 AND r.hash = $3", f.HostID, f.Log, f.mark)
	if f.Seq == 0 || err != nil {
		return lines, err
	}
	records, err := all(ctx, d.read, fields, from+"r.seq BETWEEN $3 AND $4 ORDER BY r.seq, r.id LIMIT 30",
		f.HostID, f.Log, max(f.Seq-1, 1), f.Seq+2)
	return append(records, lines...), err
}

// FlagDamage raises a flag for each fault that a host has found in its own log, and keeps the lines that differ from
// those that it sent. A fault that is reported again raises nothing, as a log stays damaged after its flag is cleared.
func (d *DB) FlagDamage(ctx context.Context, host, log string, faults []hubapi.Damage) (raised []string, err error) {
	log = storable(log)
	err = d.transact(ctx, func(tx *sql.Tx) error {
		for _, fault := range faults {
			line := chain.Parse(fault.Line)
			c, err := lockChain(ctx, tx, Batch{Host: host, Log: log, Lines: []chain.Line{line}})
			if err != nil {
				return err
			}
			detail := "the host's own check found: " + clip(fault.Problem, 300)
			mark := chain.Digest([]byte(detail))
			differs := len(fault.Line) > 0 && (line.Seq == 0 || len(c.Known[line.Seq]) > 0) && c.Add(line)
			if len(fault.Line) > 0 && (differs || line.Seq == 0) {
				mark = chain.Digest(fault.Line)
			}
			err = change(ctx, tx, `INSERT INTO flags (host, log, fault, mark, detail, raised, seq)
				VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING`,
				host, log, string(chain.Altered), mark, detail, now(), min(max(fault.Seq, 0), 1<<53))
			if errors.Is(err, ErrNotFound) {
				continue
			}
			if raised = append(raised, detail); err == nil && differs {
				err = insert(ctx, tx, host, log, []chain.Line{chain.Evidence(fault.Line, "as the host has it now")})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return raised, err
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

// ClearFlags marks a host's open flag with that ID as dealt with, or all of them if id is 0, and records who did. It
// leaves a silent flag, which only the host's return or its revocation ends. With none to clear it returns ErrNotFound.
func (d *DB) ClearFlags(ctx context.Context, host string, id int64, by string) error {
	return d.transact(ctx, func(tx *sql.Tx) error {
		details, err := all(ctx, tx, column[string], `UPDATE flags SET cleared = $1
			WHERE host = $2 AND cleared = 0 AND fault <> 'silent' AND CAST($3 AS BIGINT) IN (0, id) RETURNING detail`,
			now(), host, id)
		if err != nil || len(details) == 0 {
			return cmp.Or(err, ErrNotFound)
		}
		return noteAct(ctx, tx, host, "flag cleared", clip(strings.Join(details, "\n"), maxSubject), by)
	})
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
			ON CONFLICT (host, log, fault, mark) DO UPDATE SET cleared = 0 WHERE flags.cleared > 0`,
			fmt.Sprintf("nothing was heard from the host for %v", silence),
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
