package db

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"ambit/internal/hub/chain"
)

// A Query picks records. Its zero value picks them all.
type Query struct {
	Text         string // a phrase anywhere in the record's command, rule, people or session, in any case
	Person       string // part of the name of someone who answered
	Host         string // an ID or a name
	Kind         chain.Kind
	Since, Until time.Time
	ID           int64 // one record
}

// A Record is a stored line, as a list shows it.
type Record struct {
	ID, Seq                          int64
	HostID, HostName, Log            string
	Time                             time.Time
	Kind                             chain.Kind
	Session, People, Summary, Detail string
}

// A Cursor is the place of the last Record of a page. Its zero value is the start.
type Cursor struct{ Micros, ID int64 }

// Cursor leads to the records after r.
func (r Record) Cursor() Cursor { return Cursor{micros(r.Time), r.ID} }

type conditions struct {
	sql  string
	args []any
}

// and adds a condition, in which %d stands for the number of a parameter.
func (c *conditions) and(format string, args ...any) {
	numbers := make([]any, len(args))
	for i := range args {
		numbers[i] = len(c.args) + i + 1
	}
	c.sql, c.args = c.sql+" AND "+fmt.Sprintf(format, numbers...), append(c.args, args...)
}

// position names the function that finds one text in another. Unlike LIKE, it takes no character as special.
func (d *DB) position() string {
	if d.postgres {
		return "strpos"
	}
	return "instr"
}

func (d *DB) where(q Query) conditions {
	c := conditions{sql: " FROM records r JOIN hosts h ON h.id = r.host WHERE TRUE"}
	if q.Text != "" {
		c.and(d.position()+"(r.searched, $%d) > 0", fold(q.Text))
	}
	if q.Person != "" {
		c.and(d.position()+"(r.folk, $%d) > 0", fold(q.Person))
	}
	if q.Host != "" {
		c.and("r.host IN (SELECT id FROM hosts WHERE id = $%[1]d OR name = $%[1]d "+
			"AND $%[1]d NOT IN (SELECT id FROM hosts))", storable(q.Host))
	}
	if q.Kind != "" {
		c.and("r.kind = $%d", storable(string(q.Kind)))
	}
	if !q.Since.IsZero() {
		c.and("r.at >= $%d", micros(q.Since))
	}
	if !q.Until.IsZero() {
		c.and("r.at < $%d", micros(q.Until))
	}
	if q.ID != 0 {
		c.and("r.id = $%d", q.ID)
	}
	return c
}

// Search returns up to n records after a cursor, newest first.
func (d *DB) Search(ctx context.Context, q Query, after Cursor, n int) ([]Record, error) {
	c := d.where(q)
	if after != (Cursor{}) {
		c.and("(r.at, r.id) < ($%d, $%d)", after.Micros, after.ID)
	}
	return all(ctx, d.read, recordFields,
		fmt.Sprint(recordColumns, c.sql, " ORDER BY r.at DESC, r.id DESC LIMIT ", n), c.args...)
}

const recordColumns = "SELECT r.id, r.seq, h.id, h.name, r.log, r.at, r.kind, r.session, r.people, r.summary, r.detail"

func recordFields(r *Record) []any {
	return []any{
		&r.ID, &r.Seq, &r.HostID, &r.HostName, &r.Log, stamp{&r.Time},
		&r.Kind, &r.Session, &r.People, &r.Summary, &r.Detail,
	}
}

type exported struct {
	Host     string    `json:"host"`
	HostID   string    `json:"hostId"`
	Group    string    `json:"group"`
	Log      string    `json:"log"`
	Received time.Time `json:"received"`
	Kind     string    `json:"kind"`
	Line     []byte    `json:"base64,omitempty"`
}

// Export writes one snapshot of the records as JSON lines, in order of arrival. Each holds
// its record byte for byte, so that the hashes can be checked again: in base64 if it is not JSON.
func (d *DB) Export(ctx context.Context, q Query, to io.Writer) error {
	return d.export(ctx, d.where(q), to)
}

func (d *DB) export(ctx context.Context, c conditions, to io.Writer) error {
	out := bufio.NewWriterSize(to, 64<<10)
	err := each(ctx, d.read, func(e *exported) []any {
		return []any{&e.Host, &e.HostID, &e.Group, &e.Log, stamp{&e.Received}, &e.Kind, &e.Line}
	}, func(e exported) error {
		raw := e.Line
		if utf8.Valid(raw) && json.Valid(raw) && !bytes.ContainsRune(raw, '\r') {
			e.Line = nil
		}
		line, err := json.Marshal(e)
		if err != nil {
			return err
		}
		if len(e.Line) == 0 && len(raw) > 0 {
			line = fmt.Appendf(line[:len(line)-1], `,"record":%s}`, raw)
		}
		_, err = out.Write(append(line, '\n'))
		return err
	}, "SELECT h.name, h.id, h.grp, r.log, r.received, r.kind, r.line"+c.sql+" ORDER BY r.id", c.args...)
	if err != nil {
		return err
	}
	return out.Flush()
}

// ParseTime reads a day, which begins in UTC, or an RFC 3339 time. Nothing gives the zero time.
func ParseTime(s string) (time.Time, error) {
	if s = strings.TrimSpace(s); s == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, s); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a day such as 2027-01-31, or a time such as 2027-01-31T08:00:00Z", s)
}
