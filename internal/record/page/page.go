// Package page describes a document once, and writes it as Markdown or as one self-contained HTML page.
// A document holds only text, never markup, so nothing in it can become a tag, a link or an image.
package page

import (
	"cmp"
	"fmt"
	"slices"

	"ambit/internal/text"
	"ambit/internal/text/printable"
)

// A Doc is a whole document.
type Doc struct {
	Kind   string // shown above the title, such as "Intervention report"
	Title  string
	Blocks []Block
	// Filter, if set, sees each text whole, before it is cut or split into lines.
	Filter func(string) string
}

// A Block is one of this package's types from Heading to Card.
type Block interface {
	html(*htmlWriter)
	markdown(*markdownWriter)
}

// A Tone colours a block or a badge. The words must say the same without it.
type Tone string

// The tones.
const (
	Plain   Tone = ""
	Good    Tone = "good"
	Caution Tone = "caution"
	Bad     Tone = "bad"
	Accent  Tone = "accent"
)

type style uint8

const (
	ordinary style = iota
	mono
	strong
	faint
	badge
)

// A Span is a run of text on one line.
type Span struct {
	text       string
	style      style
	tone       Tone
	limit      int
	unfiltered bool
}

// Text is ordinary text.
func Text(s string) Span { return Span{text: s} }

// Mono is a command, a path or an id.
func Mono(s string) Span { return Span{text: s, style: mono} }

// Strong is text that stands out.
func Strong(s string) Span { return Span{text: s, style: strong} }

// Faint is text that stands back.
func Faint(s string) Span { return Span{text: s, style: faint} }

// Badge is a word or two of status.
func Badge(tone Tone, s string) Span { return Span{text: s, style: badge, tone: tone} }

// Cut shows no more than limit bytes of s.
func (s Span) Cut(limit int) Span {
	s.limit = limit
	return s
}

// Unfiltered exempts s from the document's Filter.
func (s Span) Unfiltered() Span {
	s.unfiltered = true
	return s
}

// A Line is spans with a space between each two. Empty spans are left out.
type Line []Span

// A Heading begins a section.
type Heading string

// A Subheading begins a part of a section.
type Subheading string

// A List has a bullet for each line.
type List []Line

// Facts are named values. Those with an empty value are left out.
type Facts []Fact

// A Fact is one of Facts.
type Fact struct {
	Name  string
	Value Line
}

// Figures are a few counts to take in at a glance.
type Figures []Figure

// A Figure is one of Figures. It has its tone only if N is not zero.
type Figure struct {
	N     int
	Text  string // if set, it is shown in place of N
	Label string
	Tone  Tone
}

func (f Figure) value() string { return cmp.Or(f.Text, fmt.Sprint(f.N)) }

// A Table has as many cells in each row as in Head.
type Table struct {
	Head []string
	Rows [][]Line
}

// Code is text that is shown exactly, line by line. If it is empty, it is left out.
type Code struct {
	Text  string
	Diff  bool
	Fold  string // if set, a browser shows this label, and the text on request
	Limit int    // if set, no more than this many bytes are shown
}

// Verbatim is what a person typed.
type Verbatim string

// Prose is what a model wrote. Its fences, code spans, bold text and headings are kept, and all other markup is text.
type Prose string

// A Fold is the long rest of a list. A browser shows it on request, and Markdown has it at the end of the document.
type Fold struct {
	Label string // such as "20 more files"
	Of    string // what it is the rest of
	Block Block
}

// A Notice is a line that must not be missed.
type Notice struct {
	Tone Tone
	Line Line
}

// A Card is one message, or one step of a timeline.
type Card struct {
	Tone   Tone
	Nested bool // it is a subagent's
	Title  Line
	Aside  string // such as the time
	Blocks []Block
}

// A filter is a Doc's Filter, which may be nil.
type filter func(string) string

func (f filter) apply(s string, limit int) string {
	if f != nil {
		s = f(s)
	}
	if limit == 0 || len(s) <= limit {
		return s
	}
	head := text.Head(s, limit)
	return fmt.Sprintf("%s… (%d more bytes)", head, len(s)-len(head))
}

// spans returns those of l that have text, filtered and printable.
func (f filter) spans(l Line) Line {
	l = slices.DeleteFunc(slices.Clone(l), func(s Span) bool { return s.text == "" })
	for i, s := range l {
		through := f
		if s.unfiltered {
			through = nil
		}
		l[i].text = printable.Line(through.apply(s.text, s.limit))
	}
	return l
}

func (l Line) empty() bool { return !slices.ContainsFunc(l, func(s Span) bool { return s.text != "" }) }
