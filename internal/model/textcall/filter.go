package textcall

import (
	"strings"

	"ambit/internal/model"
)

// A StreamFilter passes streamed text on until a call may start in it, and holds the rest.
type StreamFilter struct {
	Tools     []model.Tool
	QuotedToo bool // it also stops at a call in a quotation

	quotes  Quotes
	pending string // too short to tell
	held    strings.Builder
}

// Add returns the text that can be shown now.
func (s *StreamFilter) Add(text string) string {
	if s.Holding() {
		s.held.WriteString(text)
		return ""
	}
	text, s.pending = s.pending+text, ""
	for i := range len(text) {
		found := startsCall(text[i:], s.quotes.atEdge(), s.Tools)
		switch {
		case found == no, !s.QuotedToo && s.quotes.Inside():
			s.quotes.add(text[i])
			continue
		case found == maybe:
			s.pending = text[i:]
		default:
			s.held.WriteString(text[i:])
		}
		return text[:i]
	}
	return text
}

// Holding reports whether a call seems to have started.
func (s *StreamFilter) Holding() bool { return s.held.Len() > 0 }

// Rest returns the text that Add has not passed on.
func (s *StreamFilter) Rest() string { return s.held.String() + s.pending }
