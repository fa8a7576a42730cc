package policy

import (
	"slices"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

// A stack is layers compiled into one ordered list.
type stack struct {
	rules        []*rule
	byPermission map[effect.Permission][]*rule
	sieves       map[effect.Permission]sieve // for the permissions on paths
	anchors      []anchor
}

// An anchor is the fixed prefix of one of a rule's forms.
type anchor struct {
	path string
	rule *rule
}

func (p *Policy) stack(layers ...Layer) *stack {
	s := &stack{byPermission: map[effect.Permission][]*rule{}, sieves: map[effect.Permission]sieve{}}
	for i := range layers {
		for _, r := range layers[i].Rules {
			s.rules = append(s.rules, p.compile(r, &layers[i]))
		}
	}
	for _, permission := range effect.Permissions() {
		s.byPermission[permission] = s.rulesFor(permission)
		if permission.OnPath() {
			s.sieves[permission] = newSieve(s.byPermission[permission])
		}
	}
	for _, c := range s.rules {
		for _, f := range c.forms {
			if f.anchor != "" {
				s.anchors = append(s.anchors, anchor{f.anchor, c})
			}
		}
	}
	return s
}

func (s *stack) rulesFor(permission effect.Permission) []*rule {
	rules, known := s.byPermission[permission]
	if !known {
		for _, c := range s.rules {
			if c.covers(permission) {
				rules = append(rules, c)
			}
		}
	}
	return rules
}

// A query is a request, with options that say which rules apply to it.
type query struct {
	*Request
	access effect.Permission  // for external_directory: read or edit
	skips  func(*rule) bool   // rules that do not count
	waives func(*rule) string // why a catch-all ask or deny does not stop a command, or ""
}

func (q *query) admits(c *rule) bool {
	if q.skips != nil && q.skips(c) {
		return false
	}
	switch c.When {
	case Listing:
		return q.Folder && q.access == effect.Read
	case Reading:
		return q.access == effect.Read
	}
	return c.When.covers(q.Request)
}

// lastMatch returns the deciding rule, or nil.
func (p *Policy) lastMatch(s *stack, q *query) *rule {
	var rules []*rule
	if q.Permission.OnPath() {
		rules = s.sieves[q.Permission].sift(q.Request, make([]*rule, 0, 16))
	} else {
		rules = s.rulesFor(q.Permission)
	}
	if len(rules) == 0 {
		return nil
	}
	main := p.subject(q.Request, q.Resource)
	direct := func(c *rule) bool { return c.matches(main) }
	if q.Permission == effect.Network {
		if c := p.spellingDenied(rules, q); c != nil {
			return c
		}
		direct = func(c *rule) bool {
			return p.matchesSpelling(c, q.Request, q.Resource) ||
				q.Host != "" && p.matchesSpelling(c, q.Request, q.Host)
		}
	}
	winner := fold(rules, func(c *rule) bool { return q.admits(c) && direct(c) })
	if len(q.Aliases) == 0 {
		return winner
	}
	other := fold(rules, func(c *rule) bool { return q.admits(c) && (direct(c) || p.matchesOtherwise(c, q)) })
	if other != nil && (winner == nil || other.Action >= winner.Action) {
		return other
	}
	return winner
}

// matchesOtherwise reports whether a specific deny or ask matches another spelling of the resource.
func (p *Policy) matchesOtherwise(c *rule, q *query) bool {
	return !c.catchAll && c.Action != Allow &&
		slices.ContainsFunc(q.Aliases, func(alias string) bool { return p.matchesSpelling(c, q.Request, alias) })
}

// fold returns the deciding rule. The rules under each alias are tried apart, and count only where they are stricter.
// So an allow under an alias makes an exception to that alias's own denies, and to nothing else.
func fold(rules []*rule, matches func(*rule) bool) *rule {
	if !slices.ContainsFunc(rules, func(c *rule) bool { return c.alias != "" }) {
		return foldLayers(rules, matches)
	}
	winner := foldLayers(rules, func(c *rule) bool { return c.alias == "" && matches(c) })
	for _, alias := range editAliases() {
		if !slices.ContainsFunc(rules, func(c *rule) bool { return c.alias == alias }) {
			continue
		}
		other := foldLayers(rules, func(c *rule) bool { return (c.alias == "" || c.alias == alias) && matches(c) })
		if other != nil && other.alias == alias && other.tightens(winner) {
			winner = other
		}
	}
	return winner
}

// tightens reports whether c stops more than other, which may be nil. Of two rules with one action, a catch-all
// stops less, because it is waived for an approved command.
func (c *rule) tightens(other *rule) bool {
	if c.Action == Allow {
		return false
	}
	return other == nil || c.Action > other.Action || c.Action == other.Action && other.catchAll
}

// canLoosen reports whether c may make an exception to other.
func (c *rule) canLoosen(other *rule) bool { return c.alias == "" || c.alias == other.alias }

// foldLayers takes the last match of each layer, and lets it replace the earlier layers' where it may.
func foldLayers(rules []*rule, matches func(*rule) bool) *rule {
	var winner *rule
	for start := 0; start < len(rules); {
		end := start
		for end < len(rules) && rules[end].layer == rules[start].layer {
			end++
		}
		for _, c := range slices.Backward(rules[start:end]) {
			if matches(c) {
				if winner == nil || c.replaces(winner) {
					winner = c
				}
				break
			}
		}
		start = end
	}
	return winner
}

// replaces reports whether c, matching in a later layer, decides in place of earlier.
func (c *rule) replaces(earlier *rule) bool {
	if c.layer.Untrusted && c.Action <= earlier.Action && earlier.When != LookFirst {
		return false
	}
	return !c.catchAll || earlier.catchAll || earlier.Action != Deny
}

// catchAll returns the rule that decides what no specific rule names, or nil.
func (s *stack) catchAll(permission effect.Permission) *rule {
	return fold(s.rulesFor(permission), func(c *rule) bool { return c.catchAll && c.When != Listing })
}

func (s *stack) deniesAll(permission effect.Permission) bool {
	last := s.catchAll(permission)
	if last == nil || last.Action != Deny {
		return false
	}
	rules := s.rulesFor(permission)
	return !slices.ContainsFunc(rules[slices.Index(rules, last):], func(c *rule) bool {
		return c.Action != Deny && !c.layer.Untrusted && c.canLoosen(last)
	})
}

// lists reports whether the stack, which is a fixed list, holds the request: its last match is not an allow.
func (p *Policy) lists(s *stack, r *Request) (*rule, bool) {
	c := p.lastMatch(s, &query{Request: r})
	return c, c != nil && c.Action != Allow
}

// beneath returns a rule whose fixed prefix is dir or lies beneath it, or nil.
func (s *stack) beneath(dir string) *rule {
	for _, a := range s.anchors {
		if len(a.path) >= len(dir) && fspath.Within(a.path, dir) {
			return a.rule
		}
	}
	return nil
}
