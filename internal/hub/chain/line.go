// Package chain checks the audit lines that a host sends. It trusts none of them, and stores nothing.
//
// [Parse] checks one line against its own hashes. A [Chain] checks its place among the lines that the hub already has,
// and collects a [Finding] for each fault. The caller stores the lines and the findings.
package chain

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"ambit/internal/record/audit"
)

const (
	hashLength = 2 * sha256.Size
	// maxParts limits the values in a body. A long list of empty verdicts would take fifty times its size once decoded.
	maxParts = 200_000
)

// A Line is one line of a log. One that is no record has no Seq, and its Hash is that of all its bytes.
type Line struct {
	audit.Header
	Overview
	Record audit.Record // its body, or why that is not at hand
	Raw    []byte       // without its line feed
	Damage string       // why it is no record, or why its body cannot be read
	Lost   string       // what the host itself found to be missing from its log
}

// Parse checks raw against the hashes in it.
func Parse(raw []byte) Line {
	h, body, err := audit.Parse(raw)
	if err == nil &&
		(h.Seq < 1 || h.Seq > 1<<53 || len(h.Prev) != hashLength || strings.Trim(h.Prev, "0123456789abcdef") != "") {
		err = errors.New("it is not a record")
	}
	l := Line{Header: h, Raw: raw}
	if err == nil {
		err = l.readBody(body)
	} else {
		l.Header = audit.Header{Hash: Digest(raw)}
	}
	if err != nil {
		l.damage(err.Error())
	}
	return l
}

func (l *Line) damage(why string) {
	l.Damage, l.Record = why, audit.Record{Withheld: audit.Withheld(Damaged)}
	l.Overview = Overview{Kind: Kind(Damaged), Summary: string(l.Raw), Detail: why}
}

// Evidence is a line that a host has found in its log in place of one that it had sent. It joins no chain.
func Evidence(raw []byte, why string) Line {
	l := Line{Header: audit.Header{Hash: Digest(raw)}, Raw: raw}
	l.damage(why)
	return l
}

// Claimed is what a damaged line says, if it can still be read. Nothing vouches for it.
func Claimed(raw []byte) Overview {
	var n note
	_ = json.Unmarshal(raw, &n) // What cannot be read stays empty.
	return OverviewOf(n.Body)
}

// Digest stands for bytes that are no record.
func Digest(raw []byte) string {
	sum := sha256.Sum256(raw)
	return hex.EncodeToString(sum[:])
}

// A note is a line that the hub itself writes. It is in no chain.
type note struct {
	Time time.Time   `json:"time"`
	Body audit.Entry `json:"body"`
}

// Note makes the hub's own line of e.
func Note(e audit.Entry) (Line, error) {
	raw, err := json.Marshal(note{time.Now().UTC(), e})
	return ParseNote(raw), err
}

// ParseNote reads a line that Note made.
func ParseNote(raw []byte) Line {
	var n note
	l := Line{Header: audit.Header{Hash: rand.Text()}, Raw: raw}
	if err := json.Unmarshal(raw, &n); err != nil {
		l.damage(err.Error())
		return l
	}
	l.Time, l.Overview, l.Record.Entry = n.Time, OverviewOf(n.Body), n.Body
	return l
}

// WithoutBody returns a record as a purge leaves it.
func WithoutBody(raw []byte) []byte {
	header, _, found := bytes.Cut(raw, []byte(`"body":`))
	if !found {
		return raw
	}
	return slices.Concat(header, []byte(`"rewritten":"purged"}`))
}

func (l *Line) readBody(body []byte) error {
	var b struct {
		audit.Entry
		Lost      string          `json:"lost"`
		Parent    string          `json:"parent"`
		Purged    bool            `json:"purged"`
		Ephemeral bool            `json:"ephemeral"`
		Sealed    json.RawMessage `json:"sealed"`
	}
	switch {
	case body == nil:
		l.Record.Withheld = audit.Purged
	case len(body) > maxParts && commas(body) > maxParts:
		return errors.New("its body has too many parts to be read")
	case json.Unmarshal(body, &b) != nil:
		return errors.New("its body cannot be read")
	case b.Purged:
		l.Record.Withheld = audit.Purged
	case b.Ephemeral:
		l.Record.Withheld = audit.Ephemeral
	case b.Sealed != nil:
		l.Record.Withheld = audit.Sealed
	default:
		l.Overview, l.Lost, l.Record.Entry = OverviewOf(b.Entry), b.Lost, b.Entry
		if b.Start != nil {
			l.Record.Parent = b.Start.Parent
		}
		return nil
	}
	l.Record.Session, l.Record.Parent = b.Session, b.Parent
	l.Overview = Overview{Kind: Kind(l.Record.Withheld), Session: b.Session}
	return nil
}

// commas counts those outside the strings of a JSON text.
func commas(text []byte) (n int) {
	for i, quoted := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			n++
		}
	}
	return n
}
