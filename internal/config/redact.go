package config

import (
	"reflect"
	"regexp"
	"slices"
)

// Redact says what is replaced in text that goes to a model, beyond secrets.
// A layer can only add to it, so it needs no trust.
type Redact struct {
	Patterns []string // regular expressions
	// Trusted are the Patterns that apply to the audit log too. An untrusted project's could blank out the log.
	Trusted  []string
	Personal bool
	Local    bool // for a model on this host too
}

type redactFields struct {
	Patterns redactPatterns `key:"patterns" trust:"own"`
	Personal bool           `key:"personal" trust:"own"`
	Local    bool           `key:"local" trust:"own"`
}

func (r *Redact) read(d *decoder, n *node) {
	var layer redactFields
	d.fields(n, reflect.ValueOf(&layer).Elem())
	for _, pattern := range layer.Patterns {
		if !slices.Contains(r.Patterns, pattern) {
			r.Patterns = append(r.Patterns, pattern)
		}
		if d.origin.trusted && !slices.Contains(r.Trusted, pattern) {
			r.Trusted = append(r.Trusted, pattern)
		}
	}
	r.Personal, r.Local = r.Personal || layer.Personal, r.Local || layer.Local
}

type redactPatterns []string

func (p *redactPatterns) read(d *decoder, n *node) {
	for _, item := range items(n) {
		if !d.origin.trusted && HasPlaceholder(item.text) {
			d.withholdAll(item)
			continue
		}
		pattern := d.text(item)
		switch re, err := regexp.Compile(pattern); {
		case err != nil:
			d.fail(item.line, "%s: %v (the syntax is RE2's, which has no look-around or back-references)",
				d.where(), err)
		case re.MatchString(""):
			d.fail(item.line, "%s: %s matches empty text; make it match at least one character",
				d.where(), quote(pattern))
		default:
			*p = append(*p, pattern)
		}
	}
}
