package db

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"ambit/internal/record/calls"
)

// The outcomes that only the hub has, beside those of a call and the reasons for which a body is withheld.
const (
	Relayed calls.Outcome = "relayed" // the gateway passed the call on, and cannot see whether it ran
	Event   calls.Outcome = "event"
)

// A Step is a calls.Step as the hub keeps it.
type Step struct {
	calls.Step
	Records   []int64 `json:"records"`             // the IDs of its records; the first is its own ID too
	Shortened bool    `json:"shortened,omitempty"` // its records hold more

	HostID, HostName, Log string `json:"-"`
}

// ID names the step.
func (s Step) ID() int64 { return s.Records[0] }

// Cursor leads to the steps before s.
func (s Step) Cursor() Cursor { return Cursor{micros(s.Time), s.ID()} }

// Outcome is what a search by outcome finds the step under. It is "" for a start.
func (s Step) Outcome() calls.Outcome {
	switch {
	case s.Call != nil && s.Log == HubLog && s.Call.Started():
		return Relayed
	case s.Call != nil && s.Log == HubLog, s.Egress != nil:
		return calls.Denied
	case s.Call != nil:
		return s.Call.Outcome()
	case s.Event != nil:
		return Event
	}
	return calls.Outcome(s.Withheld)
}

// A Filter picks steps, but never a start. Each text matches in any case, and has no wildcards.
type Filter struct {
	Text         string // part of a command, path, changed line, rule or session
	Person       string // part of the name of an operator, an account, or whoever typed or answered
	Host         string // an ID, or part of a name
	Outcome      calls.Outcome
	Since, Until time.Time
	Hours        Hours
}

// Hours is a part of each day, in UTC. It passes midnight if To is before From. If they are equal it is the whole day.
type Hours struct{ From, To time.Duration }

// ParseHours reads two times such as 22:30. One that is empty is midnight.
func ParseHours(from, to string) (h Hours, err error) {
	for _, end := range []struct {
		text  string
		value *time.Duration
	}{{from, &h.From}, {to, &h.To}} {
		if text := strings.TrimSpace(end.text); text != "" {
			t, err := time.Parse("15:04", text)
			if err != nil {
				return h, fmt.Errorf("%.40q is not a time of day such as 22:30", text)
			}
			*end.value = time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
		}
	}
	return h, nil
}

func (d *DB) filter(ctx context.Context, f Filter) (conditions, error) {
	c := conditions{sql: " FROM steps s WHERE s.outcome <> ''"}
	if f.Outcome != "" {
		c.and("s.outcome = $%d", storable(string(f.Outcome)))
	}
	if !f.Since.IsZero() {
		c.and("s.at >= $%d", micros(f.Since))
	}
	if !f.Until.IsZero() {
		c.and("s.at < $%d", micros(f.Until))
	}
	if h := f.Hours; h.From != h.To {
		const day = 24 * time.Hour
		c.and("(s.at + $%d) %% $%d < $%d",
			(day - h.From).Microseconds(), day.Microseconds(), ((h.To - h.From + day) % day).Microseconds())
	}
	if f.Host != "" {
		ids, err := d.hostsLike(ctx, f.Host)
		if err != nil {
			return c, err
		}
		c.and("s.host IN ($%d"+strings.Repeat(", $%d", len(ids))+")", append(ids, "")...)
	}
	if f.Person != "" {
		c.and(d.position()+"(s.folk, $%d) > 0", fold(f.Person))
	}
	if f.Text != "" {
		c.and(d.position()+"(s.words, $%d) > 0", fold(f.Text))
	}
	return c, nil
}

// hostsLike returns the ID that text is, or else those of the hosts whose names hold it.
func (d *DB) hostsLike(ctx context.Context, text string) (ids []any, err error) {
	hosts, err := d.Hosts(ctx)
	for _, h := range hosts {
		if h.ID == text { // Hosts choose their own names, so an ID comes first.
			return []any{h.ID}, nil
		}
		if strings.Contains(fold(h.Name), fold(text)) {
			ids = append(ids, h.ID)
		}
	}
	return ids, err
}

const selectSteps = "SELECT v.content, v.host, h.name, v.log FROM step_views v JOIN hosts h ON h.id = v.host "

func stepFields(s *Step) []any { return []any{document{s}, &s.HostID, &s.HostName, &s.Log} }

// A document scans a column of JSON.
type document struct{ into *Step }

func (d document) Scan(v any) error {
	data, ok := v.([]byte)
	if !ok {
		return fmt.Errorf("a step is stored as %T", v)
	}
	return json.Unmarshal(data, d.into)
}

// Steps returns up to n steps after a cursor, newest first.
func (d *DB) Steps(ctx context.Context, f Filter, after Cursor, n int) ([]Step, error) {
	c, err := d.filter(ctx, f)
	if err != nil {
		return nil, err
	}
	if after != (Cursor{}) {
		c.and("(s.at, s.id) < ($%d, $%d)", after.Micros, after.ID)
	}
	return all(ctx, d.read, stepFields, fmt.Sprint(selectSteps, "JOIN (SELECT s.id, s.at", c.sql,
		" ORDER BY s.at DESC, s.id DESC LIMIT ", n, ") s ON s.id = v.id ORDER BY s.at DESC, s.id DESC"), c.args...)
}

// Step returns one step, or ErrNotFound.
func (d *DB) Step(ctx context.Context, id int64) (Step, error) {
	return one(ctx, d.read, stepFields, selectSteps+"WHERE v.id = $1", id)
}

// Session returns up to n steps of a session and its subagents, from the step with that ID on, oldest first.
func (d *DB) Session(ctx context.Context, host, session string, from int64, n int) ([]Step, error) {
	return all(ctx, d.read, stepFields,
		selectSteps+"WHERE v.host = $1 AND v.root = $2 AND v.id >= $3 ORDER BY v.id LIMIT $4",
		storable(host), storable(session), from, n)
}

// ExportSteps writes the records of the steps that f picks, as Export does. It goes back in time, a page of steps at
// once.
func (d *DB) ExportSteps(ctx context.Context, f Filter, to io.Writer) error {
	const atOnce = 500
	for after := (Cursor{}); ; {
		steps, err := d.Steps(ctx, f, after, atOnce)
		if err == nil {
			err = d.ExportRecords(ctx, to, steps...)
		}
		if err != nil || len(steps) < atOnce {
			return err
		}
		after = steps[atOnce-1].Cursor()
	}
}

// ExportRecords writes the records of steps, as Export does.
func (d *DB) ExportRecords(ctx context.Context, to io.Writer, steps ...Step) error {
	var ids []any
	for _, s := range steps {
		for _, id := range s.Records {
			ids = append(ids, id)
		}
	}
	for some := range slices.Chunk(ids, 5000) {
		c := d.where(Query{})
		c.and("r.id IN ($%d"+strings.Repeat(", $%d", len(some)-1)+")", some...)
		if err := d.export(ctx, c, to); err != nil {
			return err
		}
	}
	return nil
}
