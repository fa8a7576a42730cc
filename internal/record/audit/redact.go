package audit

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"ambit/internal/text/printable"
)

// A Redactor replaces secrets, and remembers those that it has met. It is safe for concurrent use.
type Redactor interface {
	All(texts, documents []*string) int
	Learn(text string)
}

// Secrets is the Redactor of the log's Options.
func (l *Log) Secrets() Redactor { return l.opts.Secrets }

// redacted returns a copy of e without its secrets, and their number. Who acted, and where, stays as it is.
func (e Entry) redacted(r Redactor) (Entry, int) {
	found := r.All(e.detachTexts())
	return e, found
}

// spelt returns a copy of e that JSON can hold, which would make all bytes that are not UTF-8 alike.
func (e Entry) spelt() Entry {
	texts, _ := e.detachTexts()
	if start := detach(&e.Start); start != nil {
		texts = append(texts, &start.Directory)
	}
	for _, text := range texts {
		if !utf8.ValidString(*text) {
			*text = printable.Bytes(*text)
		}
	}
	return e
}

// detachTexts returns what e says of a call, as plain texts and JSON documents. Changing them changes no other Entry.
func (e *Entry) detachTexts() (texts, documents []*string) {
	if p := detach(&e.Proposal); p != nil {
		texts, documents = append(texts, &p.Title, &p.Diff), append(documents, &p.Input)
	}
	if d := detach(&e.Decision); d != nil {
		texts = append(texts, &d.Reason)
		d.Always, d.Verdicts = slices.Clone(d.Always), slices.Clone(d.Verdicts)
		for i := range d.Always {
			texts = append(texts, &d.Always[i].Pattern, &d.Always[i].Only)
		}
		for i := range d.Verdicts {
			texts = append(texts, &d.Verdicts[i].Resource, &d.Verdicts[i].Host, &d.Verdicts[i].Rule)
		}
	}
	if a := detach(&e.Activity); a != nil {
		texts = detachLists(texts, &a.Programs, &a.Changing, &a.Changed, &a.Reached, &a.Signalled)
	}
	if result := detach(&e.Result); result != nil {
		texts = append(texts, &result.Error, &result.Summary, &result.Diff)
		if c := detach(&result.Changes); c != nil {
			texts = detachLists(texts,
				&c.Created.Names, &c.Edited.Names, &c.Deleted.Names, &c.Moved.Names, &c.Other.Names)
		}
	}
	if event := detach(&e.Event); event != nil {
		texts = append(texts, &event.Detail)
	}
	if egress := detach(&e.Egress); egress != nil {
		texts = append(texts, &egress.Destination)
	}
	return texts, documents
}

// detachLists replaces each list with a copy, and adds its entries to texts.
func detachLists(texts []*string, lists ...*[]string) []*string {
	for _, list := range lists {
		*list = slices.Clone(*list)
		for i := range *list {
			texts = append(texts, &(*list)[i])
		}
	}
	return texts
}

// detach replaces *p with a pointer to a copy, unless it is nil.
func detach[T any](p **T) *T {
	if *p != nil {
		*p = new(**p)
	}
	return *p
}

// WithoutSecrets returns a line as it may leave the host, and whether a secret kept it from going as it is.
// A body is bound by its hash, so one that holds a secret is left out, as a purge would leave it.
func WithoutSecrets(text []byte, r Redactor) ([]byte, bool) {
	l, err := parseLine(text)
	if err == nil && l.rewritten {
		return text, false
	}
	var b body
	if err != nil || digest(l.body) != l.BodyHash || json.Unmarshal(l.body, &b) != nil { // it must stay a fault
		damaged := string(bytes.TrimSuffix(text, []byte("\n")))
		found := r.All(nil, []*string{&damaged})
		return append([]byte(damaged), '\n'), found > 0
	}
	if b.Redacted {
		return text, false
	}
	if _, found := b.redacted(r); found == 0 {
		return text, false
	}
	header, _, _ := bytes.Cut(text, []byte(`"body":`))
	return slices.Concat(header, []byte(purgedBody+"}\n")), true
}
