// Package redact replaces secrets in text with stable placeholders.
//
// A [Redactor] finds a secret by its shape, such as a token's prefix, or by its place, such as the value of a PASSWORD
// setting. It remembers what it has found, and then replaces that value wherever it stands. The same secret always
// gets the same placeholder, so a model can still tell two of them apart.
//
// A [Client] puts a Redactor before a model. Package configured makes the Redactor that a config describes.
package redact

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Options say what to replace beyond the built-in patterns. The zero value works.
type Options struct {
	// Key gives the key of the placeholders' hash, and is called when the first one is made.
	// Without one, placeholders are stable only within the process.
	Key func() []byte
	// Credentials gives values to replace wherever they appear. It is called on first use.
	Credentials func() []string
	// Patterns are regular expressions. Of a match, the group named "secret" is replaced, or else all.
	Patterns []string
	Personal bool // e-mail and IP addresses, IBANs and card numbers
}

// A Redactor remembers each value that it finds, and from then on replaces it
// in any setting. It is safe for concurrent use.
type Redactor struct {
	key         func() []byte
	credentials func() []string
	patterns    []*regexp.Regexp
	personal    bool

	once  sync.Once
	known *known
}

// New does no work beyond checking the patterns.
func New(o Options) (*Redactor, error) {
	r := &Redactor{personal: o.Personal, credentials: o.Credentials}
	r.key = sync.OnceValue(func() []byte {
		if o.Key != nil {
			if key := o.Key(); len(key) > 0 {
				return key
			}
		}
		return []byte(rand.Text())
	})
	for _, pattern := range o.Patterns {
		re, err := regexp.Compile("(?m)" + pattern)
		if err != nil {
			return nil, fmt.Errorf("redaction pattern %q: %w", pattern, err)
		}
		r.patterns = append(r.patterns, re)
	}
	return r, nil
}

// Fresh returns a Redactor with r's options and placeholders that has found nothing yet.
func (r *Redactor) Fresh() *Redactor {
	return &Redactor{key: r.key, credentials: r.credentials, patterns: r.patterns, personal: r.personal}
}

func (r *Redactor) memory() *known {
	r.once.Do(func() {
		r.known = newKnown()
		if r.credentials != nil {
			r.known.hold(r.credentials())
		}
	})
	return r.known
}

// Add makes values credentials, as those of the Options are.
func (r *Redactor) Add(values ...string) { r.memory().hold(values) }

// A span is a secret's place in a text.
type span struct {
	start, end int
	lead, tail int // the text by which it was recognised
	kind       string
}

// Text returns s with its secrets replaced, and how many there were. Placeholders in s stay as they are.
func (r *Redactor) Text(s string) (string, int) {
	return r.render(s, r.complete(s, r.detect(s).spans), 0, len(s))
}

// Learn remembers the secrets in s, so that they are replaced later even without the context that marks them.
func (r *Redactor) Learn(s string) { r.detect(s) }

var (
	namesSecret = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)pass(?:w|phrase|\b)|secret|token|(?:private|api|[._-])key\b|[._-]pwd?\b`)
	})
	// passesSecret matches a secret that is passed to a command. Such a call does not ask for a secret.
	passesSecret = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\b[A-Z_]+=[^\s"]*|Bearer [^\s"]+`)
	})
	extension = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\.[a-z]{1,5}$`) })
)

// LearnAnswer remembers the output of a tool call that names a secret, if it is one generated word:
// nothing else marks what `cat /run/secrets/db` or `printenv API_TOKEN` prints.
func (r *Redactor) LearnAnswer(arguments, output string) {
	// read numbers its lines
	word := strings.TrimSpace(strings.TrimPrefix(output, "1: "))
	// A search may find one file.
	if len(word) > reach || !random(word, 8) || !possible.admits(word) || extension().MatchString(word) {
		return
	}
	if namesSecret().MatchString(passesSecret().ReplaceAllString(arguments, "")) &&
		!strings.Contains(arguments, word) && !r.Holds(word) {
		r.memory().learn(word, []span{{end: len(word), kind: "secret"}})
	}
}

// Holds reports whether s has a secret, personal data aside. It remembers nothing.
func (r *Redactor) Holds(s string) bool { return r.look(s).secrets > 0 || r.Knows(s) }

// Knows reports whether s holds a credential, or a value that was found earlier.
func (r *Redactor) Knows(s string) bool { return len(r.memory().find(s)) > 0 }

// Whole narrows s[from:to] so that neither end cuts a secret, or separates it from the context that marks it. Code that
// shortens text which may be redacted later must cut it here.
func (r *Redactor) Whole(s string, from, to int) (int, int) {
	const reach = 16 << 10
	base := max(0, from-reach)
	near := s[base:min(len(s), to+reach)]
	detected := r.look(near).spans
	spans := r.complete(near, detected)
	// What touches an end of near may be a part of a secret, and so is not learned.
	r.memory().learn(near, slices.DeleteFunc(detected, func(p span) bool { return p.start == 0 || p.end == len(near) }))
	from, to = from-base, to-base
	for _, p := range spans {
		if p.lead < from && from < p.end {
			from = p.end
		}
	}
	for _, p := range slices.Backward(spans) {
		if p.start < to && to < p.tail {
			to = p.start
		}
	}
	return base + min(from, to), base + to
}

// detect is look, and remembers what it finds.
func (r *Redactor) detect(s string) *scan {
	sc := r.look(s)
	r.memory().learn(s, sc.spans[:sc.secrets])
	return sc
}

// look finds the secrets that show by their form or setting.
func (r *Redactor) look(s string) *scan {
	sc := &scan{text: s, open: len(s)}
	sc.builtIn()
	sc.bareKeyLines()
	for _, re := range r.patterns {
		sc.custom(re)
	}
	sc.spans = outsidePlaceholders(s, sc.spans)
	if sc.secrets = len(sc.spans); r.personal {
		sc.personal()
	}
	return sc
}

// complete adds the remembered values to what was detected in s, and returns spans that are in order and apart.
func (r *Redactor) complete(s string, detected []span) []span {
	spans := outsidePlaceholders(s, append(r.memory().find(s), detected...))
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	merged := spans[:0]
	for _, p := range spans {
		if n := len(merged); n > 0 && p.start < merged[n-1].end {
			last := &merged[n-1]
			last.end, last.lead, last.tail = max(last.end, p.end), min(last.lead, p.lead), max(last.tail, p.tail)
		} else {
			merged = append(merged, p)
		}
	}
	return merged
}

// render returns s[from:to] with placeholders for the spans.
func (r *Redactor) render(s string, spans []span, from, to int) (string, int) {
	if len(spans) == 0 {
		return s[from:to], 0
	}
	var b strings.Builder
	b.Grow(to - from)
	n := 0
	for i, p := range spans {
		if p.end <= from || p.start >= to {
			continue
		}
		b.WriteString(s[from:max(from, p.start)])
		b.WriteString(r.placeholder(p.kind, s[p.start:p.end]))
		from = min(p.end, to)
		sameKey := i > 0 && p.kind == privateKey && spans[i-1].kind == privateKey &&
			p.start-spans[i-1].end < reach/2 && !strings.Contains(s[spans[i-1].end:p.start], "BEGIN")
		if !sameKey {
			n++
		}
	}
	b.WriteString(s[from:to])
	return b.String(), n
}
