package page

import (
	"iter"
	"strings"

	"ambit/internal/record/calls"
)

// ToneOf is the colour of an outcome on every page.
func ToneOf(o calls.Outcome) Tone {
	switch o {
	case calls.Ran:
		return Good
	case calls.Denied, calls.PartlyDenied:
		return Bad
	case calls.Failed, calls.CutShort, calls.NoResult:
		return Caution
	}
	return Plain
}

// DiffLines yields each line of a unified diff with its tone.
func DiffLines(diff string) iter.Seq2[string, Tone] {
	return func(yield func(string, Tone) bool) {
		inHunk := false
		for line := range strings.Lines(diff) {
			tone := Plain
			switch {
			case strings.HasPrefix(line, "@@"):
				tone, inHunk = Accent, true
			case !inHunk && (strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "+++ ")):
				tone = "faint"
			case line[0] == '+':
				tone = Good
			case line[0] == '-':
				tone = Bad
			}
			if !yield(line, tone) {
				return
			}
		}
	}
}
