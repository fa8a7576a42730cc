package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"ambit/internal/policy"
	"ambit/internal/policy/perimeter"
	"ambit/internal/text/hint"
)

const signedName = "signed policy"

// A Stamp says which edition of a signed policy a file is. Zero is "not stated".
type Stamp struct {
	Serial  int64
	Expires time.Time
}

// Expired reports whether the policy's time is up.
func (s Stamp) Expired(now time.Time) bool { return !s.Expires.IsZero() && !now.Before(s.Expires) }

// Complete returns an error unless both are stated, as a policy from a hub must have them.
func (s Stamp) Complete() error {
	if s.Serial > 0 && !s.Expires.IsZero() {
		return nil
	}
	return hint.With(errors.New(`a policy from a hub needs "serial" (1 or more) and "expires"`),
		`Add them, as in "serial": 1, "expires": "2030-01-31T00:00:00Z", and sign it again.`)
}

// A Policy is a policy file by itself, with nothing of this host in it.
type Policy struct {
	Stamp
	*Config

	data []byte

	// These are empty unless the file states them.
	share   share
	sandbox Sandbox
}

// ParsePolicy reads the bytes of a policy, which messages call name. It reads no file and no
// variable, and checks neither the signature (see package signed) nor the expiry.
func ParsePolicy(name string, data []byte) (*Policy, error) {
	l := blankLoader(Options{Getenv: func(string) string { return "" }, detached: true})
	o, stamp, err := parseSigned(name, data)
	if err != nil {
		l.report(err)
		return nil, l.err()
	}
	l.origins = []*origin{o}
	l.decode(l.origins)
	p := &Policy{Stamp: stamp, data: data, share: l.doc.Sharing, sandbox: l.doc.Sandbox}
	p.Config = l.build()
	if err := l.err(); err != nil {
		return nil, err
	}
	return p, nil
}

// Compile gives the policy's own rules as they apply at site, for which Home and Root are enough.
// No default lies beneath them, so a request that no rule matches gets Ask. No link is followed.
func (p *Policy) Compile(site policy.Site) *policy.Policy {
	return policy.New(policy.Spec{
		Site: site, Layers: p.Layers, Ceilings: policy.SeparateCeilings(p.Ceilings...),
		Perimeter: p.Perimeter, Locate: func(string) []perimeter.Place { return nil },
	}, nil)
}

// parseSigned takes the stamp out of the file, and returns the rest as a machine's config.
func parseSigned(name string, data []byte) (*origin, Stamp, error) {
	var stamp Stamp
	if len(data) > MaxFileBytes {
		return nil, stamp, errorAt(name, 0, "is larger than the limit of %d MiB", MaxFileBytes>>20)
	}
	tree, err := parseJSONC(name, data)
	if err != nil {
		return nil, stamp, err
	}
	if tree.kind != object {
		return nil, stamp, errorAt(name, tree.line, "a policy must be a JSON object, not %s", tree)
	}
	var errs []error
	seen := map[string]bool{}
	tree.children = slices.DeleteFunc(tree.children, func(n *node) bool {
		key := nearestWord(n.key, []string{"serial", "expires"})
		switch word := strings.ToLower(n.key); {
		case word == "serial" || word == "expires":
			key = word
		case strings.HasPrefix(word, "expir"):
			key = "expires"
		case key == "":
			return false
		}
		if err := stamp.set(key, n, seen[key]); err != nil {
			errs = append(errs, errorAt(name, n.keyLine, "%v", err))
		}
		seen[key] = true
		return true
	})
	if n := loosePlaceholder(tree, nil); n != nil {
		errs = append(errs, errorAt(name, cmp.Or(n.keyLine, n.line),
			"a signed policy cannot use {env:} or {file:} here, as nobody signed what they stand for; "+
				"write the value out"))
	}
	o := &origin{name: name, dir: "/etc/ambit", tier: machineTier, trusted: true, signed: true, data: data, tree: tree}
	return o, stamp, errors.Join(errs...)
}

func (s *Stamp) set(key string, n *node, again bool) (err error) {
	text := strings.TrimSpace(n.text)
	switch {
	case key != n.key: // If a misspelt key were ignored, the policy would never expire.
		return fmt.Errorf("unknown key %s; did you mean %q?", quote(n.key), key)
	case again:
		return fmt.Errorf("%q is given twice", key)
	case n.kind == null:
		return nil
	case key == "serial":
		if s.Serial, err = strconv.ParseInt(text, 10, 64); err != nil || s.Serial < 0 {
			return fmt.Errorf("serial must be a whole number, 0 or more, not %s", n)
		}
		return nil
	}
	text = strings.Replace(strings.TrimSuffix(strings.ToUpper(text), " UTC"), " ", "T", 1)
	for _, layout := range []string{
		time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00",
		"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
	} {
		if s.Expires, err = time.Parse(layout, text); err == nil && !s.Expires.IsZero() {
			return nil
		}
	}
	return fmt.Errorf(`expires must be a time such as "2030-01-31T00:00:00Z", or a date, not %s`, n)
}

// loosePlaceholder finds a placeholder that a signed policy may not have. Only a credential may be a placeholder,
// because its value must not be written in a shared file.
func loosePlaceholder(n *node, path []string) *node {
	inProvider := len(path) > 2 && (path[0] == "provider" || path[0] == "providers")
	credential := inProvider && (n.key == "apiKey" || n.key == "headers")
	if credential {
		return nil
	}
	if HasPlaceholder(n.key) || HasPlaceholder(n.text) {
		return n
	}
	for _, child := range n.children {
		if found := loosePlaceholder(child, append(path, child.key)); found != nil {
			return found
		}
	}
	return nil
}
