package editor

import (
	"strings"
	"unicode/utf8"
)

// A search is a Ctrl-R in progress. The editor's buffer shows its match.
type search struct {
	query    string
	match    int // len(history) until something is found
	failed   bool
	original buffer
}

// Searching reports whether a history search is in progress.
func (e *Editor) Searching() bool { return e.search != nil }

// recall shows the next older (-1) or newer (1) entry, keeping edits to this one.
func (e *Editor) recall(step int) {
	to := e.place + step
	if to < 0 || to > len(e.history) {
		return
	}
	e.drafts[e.place] = e.buffer
	kept, ok := e.drafts[to]
	if !ok {
		kept = load(e.history[to])
	}
	e.buffer, e.place, e.undo = kept, to, nil
}

// searchKey reports whether a key was the search's. Any other accepts the
// match and then acts as usual.
func (e *Editor) searchKey(name, text string) bool {
	s := e.search
	switch {
	case text != "":
		e.find(s.query+text, s.match)
	case name == "backspace" || name == "ctrl+h":
		_, n := utf8.DecodeLastRuneInString(s.query)
		e.find(s.query[:len(s.query)-n], len(e.history))
	case name == "ctrl+r":
		older := s.match - 1
		for older >= 0 && s.match < len(e.history) && e.history[older] == e.history[s.match] {
			older--
		}
		e.find(s.query, older)
	case name == "esc" || name == "ctrl+g" || name == "ctrl+c":
		e.buffer, e.search = s.original, nil
	default:
		if s.match < len(e.history) {
			e.drafts[e.place] = s.original
			e.place, e.undo = s.match, nil
		}
		e.search, e.last = nil, other
		return name == "enter" || name == "tab"
	}
	return true
}

// find shows the newest entry, no newer than from, that holds query in any case.
func (e *Editor) find(query string, from int) {
	s := e.search
	s.query, s.failed = query, true
	query = strings.ToLower(query)
	for i := min(from, len(e.history)-1); i >= 0; i-- {
		if strings.Contains(strings.ToLower(e.history[i]), query) {
			s.match, s.failed, e.buffer = i, false, load(e.history[i])
			return
		}
	}
}
