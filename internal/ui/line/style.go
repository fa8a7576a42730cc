// Package line shows a session line by line, for `ambit run` and for terminals that cannot redraw.
//
// A [Printer] prints a session's events, and a [Terminal] asks its questions on the controlling terminal. [Run] joins
// the two into an interactive session.
package line

import (
	"os"

	"golang.org/x/term"
)

// A Style colours text with the terminal's own palette, or leaves it alone.
type Style bool

// StyleFor colours only a terminal that can show it and a user who wants it.
func StyleFor(f *os.File, getenv func(string) string) Style {
	return Style(term.IsTerminal(int(f.Fd())) && getenv("NO_COLOR") == "" && getenv("TERM") != "dumb")
}

func (s Style) paint(code, text string) string {
	if !s || text == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[m"
}

// Bold is for what must be read.
func (s Style) Bold(text string) string { return s.paint("1", text) }

// Dim is for what may be skipped.
func (s Style) Dim(text string) string { return s.paint("2", text) }

// Red is for a refusal or a removal.
func (s Style) Red(text string) string { return s.paint("31", text) }

// Green is for an allow or an addition.
func (s Style) Green(text string) string { return s.paint("32", text) }

// Yellow is for a question or a warning.
func (s Style) Yellow(text string) string { return s.paint("33", text) }
