package audit

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"ambit/internal/record/seal"
)

const (
	version    = 1
	timeLayout = "2006-01-02T15:04:05.000000Z"
	origin     = "0000000000000000000000000000000000000000000000000000000000000000" // what the first record follows

	// MaxRecord is the size in bytes of the longest record.
	MaxRecord = 64 << 20
)

// A Header places a record in the chain. It says nothing of what happened, and is never rewritten.
type Header struct {
	Version  int       `json:"v"`
	Seq      int64     `json:"seq"`
	Time     time.Time `json:"time"`
	Prev     string    `json:"prev"`     // the Hash of the record before
	BodyHash string    `json:"bodyHash"` // SHA-256 of the body as it was first written
	Hash     string    `json:"hash"`     // SHA-256 of the line up to this field
}

// A Record is an Entry as the log holds it.
type Record struct {
	Header
	Entry
	Withheld Withheld `json:"withheld,omitempty"` // if set, Entry has at most its Session
	// Parent is set on a subagent's start, even a withheld one. It is the session that started the subagent.
	Parent string `json:"-"`
}

// Withheld says why a record's body is not at hand.
type Withheld string

// The reasons.
const (
	Sealed    Withheld = "encrypted" // and no identity given opens it
	Purged    Withheld = "purged"
	Ephemeral Withheld = "ephemeral" // it was never written
)

// A body is an Entry as it is stored. The fields that bear on the
// chain come first, so that Verify finds them without decoding the rest.
type body struct {
	Lost   string `json:"lost,omitempty"`   // what a writer found to be missing
	Purges *runs  `json:"purges,omitempty"` // the earlier records whose bodies are removed
	Salt   string `json:"salt"`             // keeps a purged body from being guessed from its hash
	Entry
	Redacted bool `json:"redacted,omitempty"` // any secrets were replaced before it was written

	// These stand in for all of the Entry but its Session.
	Ephemeral bool   `json:"ephemeral,omitempty"`
	Parent    string `json:"parent,omitempty"` // so that a purge finds subagents without a key
	Sealed    []byte `json:"sealed,omitempty"`

	Purged bool `json:"purged,omitempty"` // its Entry was removed while it waited in a spare folder
}

// A line is a record whose body is not decoded yet.
type line struct {
	Header
	body      []byte
	rewritten bool
}

// record decodes l, and opens its body if keys can.
func (l line) record(keys *seal.Keyring) (Record, error) {
	if l.rewritten {
		return Record{Header: l.Header, Withheld: Purged}, nil
	}
	var b body
	err := json.Unmarshal(l.body, &b)
	r := Record{Header: l.Header, Entry: b.Entry, Parent: b.Parent}
	switch {
	case err != nil:
	case b.Purged:
		r.Withheld = Purged
	case b.Ephemeral:
		r.Withheld = Ephemeral
	case b.Sealed != nil:
		var plain []byte
		if plain, err = keys.Open(b.Sealed); errors.Is(err, seal.ErrLocked) {
			r.Withheld, err = Sealed, nil
		} else if err == nil {
			err = json.Unmarshal(plain, &r.Entry)
		}
	}
	if r.Start != nil {
		r.Parent = r.Start.Parent
	}
	return r, err
}

func digest(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}

// bodyOf returns e in the form that o allows on disk.
func (o Options) bodyOf(e Entry) (body, error) {
	if !o.Ephemeral && !o.Keys.Seals() {
		if o.Redact {
			e, _ = e.redacted(o.Secrets)
		}
		return body{Entry: e.spelt(), Redacted: o.Redact}, nil
	}
	b := body{Entry: Entry{Session: e.Session}, Ephemeral: o.Ephemeral}
	if e.Start != nil {
		b.Parent = e.Start.Parent
	}
	if o.Ephemeral {
		return b, nil
	}
	plain, err := body{Entry: e.spelt()}.encode()
	b.Sealed = o.Keys.Seal(plain)
	return b, err
}

// encode salts b and returns it as it is stored. HTML is not escaped, so that grep finds `> file`.
func (b body) encode() ([]byte, error) {
	b.Salt = rand.Text()
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(b); err != nil {
		return nil, err
	}
	const headerRoom = 512
	if buf.Len() > MaxRecord-headerRoom {
		return nil, fmt.Errorf("a record of %d bytes is over the limit of %d MiB", buf.Len(), MaxRecord>>20)
	}
	return buf.Bytes()[:buf.Len()-1], nil
}

// appendLine adds a record to buf, and returns its hash too.
func appendLine(buf []byte, seq int64, now time.Time, prev string, body []byte) ([]byte, string) {
	start := len(buf)
	buf = fmt.Appendf(buf, `{"v":%d,"seq":%d,"time":"%s","prev":"%s","bodyHash":"%s"`,
		version, seq, now.UTC().Format(timeLayout), prev, digest(body))
	hash := digest(buf[start:])
	buf = fmt.Appendf(buf, `,"hash":"%s","body":`, hash)
	return append(append(buf, body...), "}\n"...), hash
}

var (
	errNotRecord = errors.New("was changed: the line is not a record")
	errHeader    = errors.New("was changed: its header does not match its hash")
	errNewer     = errors.New("has a newer format than this ambit reads")
)

// parseLine reads a line and checks its header. It takes only the very bytes that appendLine
// writes: a JSON decoder would let spacing, case and repeated keys change unnoticed.
func parseLine(text []byte) (line, error) {
	text, whole := bytes.CutSuffix(text, []byte("\n"))
	l, err := parseRecord(text)
	if err == nil && !whole {
		return line{}, errNotRecord
	}
	return l, err
}

// Parse checks a line, without its line feed, against the hashes in it. A purged record has no body.
func Parse(text []byte) (h Header, body []byte, err error) {
	l, err := parseRecord(text)
	switch {
	case errors.Is(err, errNewer):
		return h, nil, errors.New("its format is newer than this program reads")
	case errors.Is(err, errHeader):
		return h, nil, errors.New("its header does not match its hash")
	case err != nil:
		return h, nil, errors.New("it is not a record")
	case !l.rewritten && digest(l.body) != l.BodyHash:
		return h, nil, errors.New("its body does not match its hash")
	}
	return l.Header, l.body, nil
}

func parseRecord(text []byte) (line, error) {
	signed, rest, ok := bytes.Cut(text, []byte(`,"hash":"`))
	if !ok || len(rest) < len(origin) {
		return line{}, errNotRecord
	}
	l := line{Header: Header{Version: version, Hash: digest(signed)}}
	if string(rest[:len(origin)]) != l.Hash {
		return line{}, errHeader
	}
	field := func(before, after string) string {
		rest, starts := bytes.CutPrefix(signed, []byte(before))
		value, rest, ends := bytes.Cut(rest, []byte(after))
		signed, ok = rest, ok && starts && ends
		return string(value)
	}
	if field(`{"v":`, `,`) != strconv.Itoa(version) && ok {
		return line{}, errNewer
	}
	var badSeq, badTime error
	l.Seq, badSeq = strconv.ParseInt(field(`"seq":`, `,`), 10, 64)
	l.Time, badTime = time.Parse(time.RFC3339, field(`"time":"`, `",`))
	l.Prev, l.BodyHash = field(`"prev":"`, `",`), field(`"bodyHash":"`, `"`)

	rest, closed := bytes.CutSuffix(rest[len(origin):], []byte("}"))
	var original bool
	if l.body, original = bytes.CutPrefix(rest, []byte(`","body":`)); !original {
		l.body, l.rewritten = nil, string(bytes.TrimRight(rest, " ")) == `",`+purgedBody
	}
	if !ok || !closed || badSeq != nil || badTime != nil || !original && !l.rewritten {
		return line{}, errNotRecord
	}
	return l, nil
}

// scanLines splits r into lines that keep their line feed. Only the last can lack one, and is then torn.
func scanLines(r io.Reader, buffer int) *bufio.Scanner {
	s := bufio.NewScanner(r)
	s.Buffer(make([]byte, buffer), MaxRecord)
	s.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.IndexByte(data, '\n'); i >= 0 {
			return i + 1, data[:i+1], nil
		}
		if atEOF && len(data) > 0 {
			return len(data), data, nil
		}
		return 0, nil, nil
	})
	return s
}

func torn(text []byte) bool { return text[len(text)-1] != '\n' }
