// Package markdown draws untrusted Markdown on a terminal as it arrives.
//
// It reads Markdown as models write it in a chat: a line break is kept, and
// emphasis ends on the line where it starts. That is what lets a line be
// finished before the rest of its paragraph is known.
//
// A CommonMark parser cannot do this job. It needs a whole paragraph before it
// can draw any of it, and it takes the marks in /var/*/a and /srv/*/b, or in
// __init__.py, for emphasis, so the reader would see a different path.
package markdown

import (
	"slices"
	"strings"
	"unicode/utf8"

	"ambit/internal/text/printable"
	"ambit/internal/ui/tui/paint"
)

const (
	defaultWidth = 80
	maxPending   = 8    // lines that Pending returns
	stride       = 16   // bytes of a source line between attempts to draw more of it
	headLength   = 32   // bytes of text that tell what kind of line it is
	maxHeld      = 4096 // bytes of a line, outside fences, to hold back until its end
)

// A Stream draws one document. The zero value is ready to use.
//
// It only acts at line ends and at fixed strides within a line, so the result
// does not depend on how the text was split into writes.
type Stream struct {
	// Width is the terminal's width, 80 if unset. It may change between writes.
	Width int

	partial string // a character or CRLF that the last write cut in two
	line    []byte // what is not yet drawn of the current source line
	unseen  int    // bytes added to line since the last attempt

	nest    []container
	fence   fence
	table   table
	prose   prose
	inProse bool // the current source line is being drawn as prose

	started   bool   // something was drawn
	afterText bool   // the last source line was prose
	gap       bool   // a blank line is due before anything more
	gapLine   string // and this is how it looks
	preview   bool   // this is Pending's copy
	out       []string
}

// Render draws a whole document.
func Render(text string, width int) []string {
	s := Stream{Width: width}
	return append(s.Write(text), s.Close()...)
}

// Write adds text and returns the lines that will no longer change. Only lines
// of code can be wider than Width.
func (s *Stream) Write(text string) (finished []string) {
	text = s.partial + text
	n := wholeLength(text)
	s.partial = text[n:]
	s.feed(text[:n])
	finished, s.out = s.out, nil
	return finished
}

// Pending returns the last few unfinished lines as they look so far. None is
// wider than Width.
func (s *Stream) Pending() []string {
	c := *s
	c.preview, c.partial = true, ""
	c.nest = slices.Clone(s.nest)
	c.table.rows = slices.Clone(s.table.rows)
	start := max(0, len(s.line)-2*maxHeld)
	for start > 0 && !utf8.RuneStart(s.line[start]) {
		start--
	}
	c.line = s.line[start:]
	var lines []string
	for _, line := range c.Close() {
		lines = append(lines, paint.Break(line, s.width())...)
	}
	return lines[max(0, len(lines)-maxPending):]
}

// Close returns the remaining lines and readies the stream for a new document.
func (s *Stream) Close() (finished []string) {
	s.feed(s.partial)
	if len(s.line) > 0 || s.inProse {
		s.endLine()
	}
	s.endTable()
	finished = s.out
	*s = Stream{Width: s.Width}
	return finished
}

// wholeLength measures text without an end that the next write may complete.
func wholeLength(text string) int {
	if strings.HasSuffix(text, "\r") {
		return len(text) - 1
	}
	for i := max(0, len(text)-utf8.UTFMax+1); i < len(text); i++ {
		if !utf8.FullRuneInString(text[i:]) {
			return i
		}
	}
	return len(text)
}

func (s *Stream) feed(text string) {
	for _, r := range printable.Text(text) {
		if r == '\n' {
			s.endLine()
			continue
		}
		s.line = utf8.AppendRune(s.line, r)
		if s.unseen += utf8.RuneLen(r); s.unseen >= stride && !s.fence.Inside() {
			s.unseen = 0
			s.advance()
		}
	}
}

// advance draws what it can of a line whose end has not come.
func (s *Stream) advance() {
	if !s.inProse && len(s.line) < maxHeld && needsMore(s.line) {
		return
	}
	text := string(s.line)
	if !s.inProse {
		text = s.block(text, false)
	}
	s.line = append(s.line[:0], s.drawProse(text, false)...)
}

func (s *Stream) endLine() {
	text := string(s.line)
	s.line, s.unseen = s.line[:0], 0
	if !s.inProse {
		text = s.block(text, true)
	}
	if s.afterText = s.inProse; s.inProse {
		s.drawProse(text, true)
	}
}

func (s *Stream) width() int {
	if s.Width <= 0 {
		return defaultWidth
	}
	return s.Width
}

func (s *Stream) emit(line string) {
	if s.gap && s.started {
		s.out = append(s.out, s.gapLine)
	}
	s.out, s.started, s.gap = append(s.out, line), true, false
}

// space asks for one blank line before whatever comes next.
func (s *Stream) space() {
	if !s.gap {
		s.gap, s.gapLine = true, strings.TrimRight(s.margin(), " ")
	}
}
