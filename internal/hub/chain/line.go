// Package chain checks the audit lines that a host sends. It trusts none of them, and stores nothing.
//
// [Parse] checks one line against its own hashes. A [Chain] checks its place among the lines that the hub already has,
// and collects a [Finding] for each fault. The caller stores the lines and the findings.
package chain

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"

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
	Raw    []byte // without its line feed
	Damage string // why it is no record, or why its body cannot be read
	Lost   string // what the host itself found to be missing from its log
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
		sum := sha256.Sum256(raw)
		l.Header = audit.Header{Hash: hex.EncodeToString(sum[:])}
	}
	if err != nil {
		l.Damage, l.Overview = err.Error(), Overview{Kind: Kind(Damaged), Summary: string(raw), Detail: err.Error()}
	}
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
		Ephemeral bool            `json:"ephemeral"`
		Sealed    json.RawMessage `json:"sealed"`
	}
	switch {
	case body == nil:
		l.Kind = Kind(audit.Purged)
	case len(body) > maxParts && commas(body) > maxParts:
		return errors.New("its body has too many parts to be read")
	case json.Unmarshal(body, &b) != nil:
		return errors.New("its body cannot be read")
	case b.Ephemeral:
		l.Overview = Overview{Kind: Kind(audit.Ephemeral), Session: b.Session}
	case b.Sealed != nil:
		l.Overview = Overview{Kind: Kind(audit.Sealed), Session: b.Session}
	default:
		l.Overview, l.Lost = OverviewOf(b.Entry), b.Lost
	}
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
