package db

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/chain"
	"ambit/internal/record/audit"
)

const (
	// HubLog names the log of what the hub itself saw a host do. No host can write to it.
	HubLog = "@hub"

	maxLogs       = 1000 // for one host
	flagsPerBatch = 20   // of each fault; the lines themselves are all kept
)

// A Batch is lines from one log of a host.
type Batch struct {
	Host, Log string
	Missing   string // see hubapi.ParamMissing
	Lines     []chain.Line
}

func headFields(h *hubapi.Head) []any { return []any{&h.Seq, &h.Hash} }

// Head returns where a log ends, as far as the hub knows.
func (d *DB) Head(ctx context.Context, host, log string) (hubapi.Head, error) {
	h, err := one(ctx, d.read, headFields,
		"SELECT seq, hash FROM logs WHERE host = $1 AND name = $2", host, storable(log))
	if errors.Is(err, ErrNotFound) {
		return h, nil
	}
	return h, err
}

// Ingest stores the new lines of b, the flags they raise and the log's head, all or nothing.
func (d *DB) Ingest(ctx context.Context, b Batch) (r hubapi.Receipt, err error) {
	b.Log = storable(b.Log)
	err = d.transact(ctx, func(tx *sql.Tx) error {
		c, err := lockChain(ctx, tx, b)
		if err != nil {
			return err
		}
		c.Missing(b.Missing)
		var fresh []chain.Line
		for _, l := range b.Lines {
			if c.Add(l) {
				fresh = append(fresh, l)
			}
		}
		r = hubapi.Receipt{Head: c.Head, Stored: len(fresh), Known: len(b.Lines) - len(fresh)}
		if err := insert(ctx, tx, b.Host, b.Log, fresh); err != nil {
			return err
		}
		raised := map[chain.Fault]int{}
		for _, f := range c.Findings {
			if raised[f.Fault]++; raised[f.Fault] > flagsPerBatch {
				continue
			}
			r.Flagged = append(r.Flagged, f.Detail)
			if _, err := tx.ExecContext(ctx,
				`INSERT INTO flags (host, log, fault, mark, detail, raised, seq) VALUES ($1, $2, $3, $4, $5, $6, $7)
				ON CONFLICT (host, log, fault, mark) DO UPDATE SET cleared = 0`,
				b.Host, b.Log, string(f.Fault), f.Hash, storable(f.Detail), now(), f.Seq); err != nil {
				return err
			}
		}
		return change(ctx, tx, "UPDATE logs SET seq = $1, hash = $2 WHERE host = $3 AND name = $4",
			c.Head.Seq, c.Head.Hash, b.Host, b.Log)
	})
	return r, err
}

// lockChain keeps other writers from b's log until tx ends, and reads what bears on b's lines.
func lockChain(ctx context.Context, tx *sql.Tx, b Batch) (*chain.Chain, error) {
	head, err := one(ctx, tx, headFields, `INSERT INTO logs (host, name) VALUES ($1, $2)
		ON CONFLICT (host, name) DO UPDATE SET seq = logs.seq RETURNING seq, hash`, b.Host, b.Log)
	if err != nil {
		return nil, err
	}
	if head.Seq == 0 {
		logs, err := one(ctx, tx, column[int], "SELECT count(*) FROM logs WHERE host = $1", b.Host)
		if err != nil {
			return nil, err
		}
		if logs > maxLogs {
			return nil, hubapi.Problem{
				Code: hubapi.Forbidden, Message: fmt.Sprintf("a host may have at most %d logs", maxLogs),
			}
		}
	}
	c := &chain.Chain{Head: head, Known: map[int64][]chain.Link{}}
	type row struct {
		seq int64
		chain.Link
	}
	load := func(where string, args ...any) error {
		return each(ctx, tx, func(r *row) []any { return []any{&r.seq, &r.Hash, &r.Prev} },
			func(r row) error { c.Known[r.seq] = append(c.Known[r.seq], r.Link); return nil },
			"SELECT seq, hash, prev FROM records WHERE host = $1 AND log = $2 AND "+where,
			append([]any{b.Host, b.Log}, args...)...)
	}
	var seqs []int64
	for _, l := range b.Lines {
		if l.Seq > 0 {
			seqs = append(seqs, l.Seq)
		} else if err := load("seq = 0 AND hash = $3", l.Hash); err != nil {
			return nil, err
		}
	}
	if slices.Sort(seqs); len(seqs) > 0 && seqs[0] < head.Seq {
		c.Floor, err = one(ctx, tx, column[int64],
			"SELECT coalesce(max(seq), 0) FROM records WHERE host = $1 AND log = $2 AND kind = $3",
			b.Host, b.Log, chain.Pruned)
		if err != nil {
			return nil, err
		}
	}
	for len(seqs) > 0 { // a run at a time: a batch is nearly always one
		n := 1
		for n < len(seqs) && seqs[n] <= seqs[n-1]+2 {
			n++
		}
		if err := load("seq BETWEEN $3 AND $4", max(seqs[0]-1, 1), seqs[n-1]+1); err != nil {
			return nil, err
		}
		seqs = seqs[n:]
	}
	return c, nil
}

// Note records what the hub itself saw a host do, in its HubLog. These records are not chained.
func (d *DB) Note(ctx context.Context, host string, entries ...audit.Entry) error {
	return d.transact(ctx, func(tx *sql.Tx) error { return note(ctx, tx, host, entries...) })
}

func note(ctx context.Context, tx *sql.Tx, host string, entries ...audit.Entry) (err error) {
	lines := make([]chain.Line, len(entries))
	for i, e := range entries {
		if lines[i], err = chain.Note(e); err != nil {
			return err
		}
	}
	return insert(ctx, tx, host, HubLog, lines)
}

// noteAct records what an administrator did to a host or to something of its.
func noteAct(ctx context.Context, tx *sql.Tx, host, what, detail, by string) error {
	return note(ctx, tx, host, audit.Entry{Event: &audit.Event{What: what, Detail: detail, Person: by}})
}

// insert stores lines as records, and folds them into steps.
func insert(ctx context.Context, tx *sql.Tx, host, log string, lines []chain.Line) error {
	received := now()
	rows, stored := make([][]any, len(lines)), make([]storedLine, len(lines))
	for i, l := range lines {
		g, at := l.Overview, micros(l.Time)
		if at <= 0 || at > received {
			at = received
		}
		words := strings.Join(append(g.More, g.Summary, g.Detail, g.People, g.Session), "\n")
		rows[i] = []any{
			host, log, received, l.Seq, l.Hash, l.Prev, at, string(g.Kind), clip(g.Session, maxID),
			clip(g.People, 300), clip(g.Summary, 1000), clip(g.Detail, 500),
			fold(g.People), fold(words), append([]byte{}, l.Raw...),
		}
		stored[i] = storedLine{Line: l, at: time.UnixMicro(at).UTC()}
	}
	ids, err := insertRows(ctx, tx, "records (host, log, received, seq, hash, prev, at, kind, session, "+
		"people, summary, detail, folk, searched, line)", rows)
	if err != nil {
		return err
	}
	for i, id := range ids {
		stored[i].id = id
	}
	return foldLines(ctx, tx, host, log, stored)
}

// insertRows adds rows to a table, which is named with its columns. It returns their IDs, lowest first. IDs that the
// database chooses rise in the order of the rows.
func insertRows(ctx context.Context, tx *sql.Tx, table string, rows [][]any) (ids []int64, err error) {
	const rowsAtOnce = 25 // saves round trips, while the driver has few shapes of statement to prepare
	for some := range slices.Chunk(rows, rowsAtOnce) {
		statement := []byte("INSERT INTO " + table + " VALUES ")
		var args []any
		for _, row := range some {
			separator := "($"
			for _, v := range row {
				args = append(args, v)
				statement, separator = strconv.AppendInt(append(statement, separator...), int64(len(args)), 10), ",$"
			}
			statement = append(statement, "),"...)
		}
		more, err := all(ctx, tx, column[int64], string(statement[:len(statement)-1])+" RETURNING id", args...)
		if err != nil {
			return nil, err
		}
		ids = append(ids, more...)
	}
	slices.Sort(ids)
	return ids, nil
}

// fold makes searches ignore case in the same way on every database and locale.
func fold(s string) string { return strings.ToLower(storable(s)) }
