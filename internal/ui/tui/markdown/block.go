package markdown

import (
	"bytes"
	"strings"

	"ambit/internal/text"
	"ambit/internal/ui/tui/paint"
)

// A container is a quote or a list item.
type container struct {
	quote        bool
	least, depth int    // the indentation that continues an item, and that of its text
	marker       string // drawn before its first line
	margin       string // drawn before the others
}

type fence struct {
	text.Fence
	indent int
	code   paint.Highlighter
}

// needsMore reports whether the start of a line leaves open what kind it is.
func needsMore(line []byte) bool {
	rest := bytes.TrimLeft(line, " \t>-+*_=#.)0123456789")
	return len(rest) < headLength || bytes.IndexByte(rest, '|') >= 0 || line[0] == '\t' ||
		bytes.HasPrefix(line, []byte("    ")) || text.StartsFence(string(rest[:headLength]))
}

// block draws a source line, or begins prose and returns the text for it.
// Unless whole is set, line is only the start of one, and always becomes prose.
func (s *Stream) block(line string, whole bool) string {
	if s.fence.Inside() && s.fenced(line) {
		return ""
	}
	text, kept := s.continued(paint.ExpandTabs(line))
	if whole && kept == len(s.nest) && s.tableRow(text) {
		return ""
	}
	s.endTable()
	s.nest = s.nest[:kept]
	text = s.open(text)
	indent := indentOf(text)
	trimmed := strings.TrimSpace(text)
	opened := len(s.nest) > kept
	level := len(trimmed) - len(strings.TrimLeft(trimmed, "#"))
	switch {
	case whole && trimmed == "":
		if opened && !s.nest[len(s.nest)-1].quote {
			s.put("")
		} else {
			s.space()
		}
	case whole && s.openFence(trimmed, indent):
	case whole && indent >= 4 && !s.afterText && len(s.nest) == 0:
		s.emit(text)
	case whole && isRule(trimmed):
		s.put(paint.Faint.On(strings.Repeat("─", s.room())))
	case level >= 1 && level <= 6 && strings.HasPrefix(trimmed[level:], " "):
		s.space()
		s.beginProse(headingStyle(level))
		return text[indent+level:]
	case whole && startsTable(trimmed) && (!opened || trimmed[0] == '|'):
		s.table.header = trimmed
	default:
		s.beginProse(paint.Plain)
		return text
	}
	return ""
}

func headingStyle(level int) paint.Style {
	switch level {
	case 1:
		return paint.Bold.With(paint.Underline).With(paint.Magenta)
	case 2:
		return paint.Bold.With(paint.Magenta)
	}
	return paint.Bold
}

func indentOf(text string) int { return len(text) - len(strings.TrimLeft(text, " ")) }

func isRule(text string) bool {
	marks := strings.ReplaceAll(text, " ", "")
	return len(marks) >= 3 && strings.ContainsAny(marks[:1], "-*_=") && strings.Trim(marks, marks[:1]) == ""
}

func cutQuote(text string) (string, bool) {
	rest, ok := strings.CutPrefix(strings.TrimLeft(text, " "), ">")
	if !ok || strings.HasPrefix(rest, "=") {
		return text, false
	}
	return strings.TrimPrefix(rest, " "), true
}

// continued strips the marks of the containers that a line stays in, and counts them.
func (s *Stream) continued(text string) (string, int) {
	for i, c := range s.nest {
		indent := indentOf(text)
		ok := indent >= c.least || indent == len(text)
		if c.quote {
			text, ok = cutQuote(text)
		} else if ok {
			text = text[min(indent, c.depth):]
		}
		if !ok {
			return text, i
		}
	}
	return text, len(s.nest)
}

// open enters the containers that start a line. Once they would take half the
// width, their marks stay text.
func (s *Stream) open(text string) string {
	for !isRule(text) {
		c, rest, ok := s.container(text)
		if !ok || s.room()-paint.Width(c.margin) < max(2, s.width()/2) {
			break
		}
		s.nest, text = append(s.nest, c), rest
	}
	return text
}

func (s *Stream) container(text string) (c container, rest string, ok bool) {
	if rest, ok := cutQuote(text); ok {
		bar := paint.Faint.On("│") + " "
		return container{quote: true, marker: bar, margin: bar}, rest, true
	}
	indent := indentOf(text)
	mark, rest, _ := strings.Cut(text[indent:], " ")
	afterDigits := strings.TrimLeft(mark, "0123456789")
	bullet := mark == "-" || mark == "*" || mark == "+"
	switch {
	case bullet:
		c.marker = paint.Blue.On([]string{"•", "◦"}[len(s.nest)%2])
	case len(mark) > 1 && len(mark) <= 10 && (afterDigits == "." || afterDigits == ")"):
		c.marker = paint.Blue.On(mark)
	default:
		return c, text, false
	}
	if box := rest[:min(4, len(rest))]; bullet && box == "[ ] " {
		c.marker, rest = "☐", rest[4:]
	} else if bullet && strings.EqualFold(box, "[x] ") {
		c.marker, rest = paint.Green.On("✓"), rest[4:]
	}
	c.least, c.depth = indent+2, indent+len(mark)+1
	c.marker += " "
	c.margin = strings.Repeat(" ", paint.Width(c.marker))
	return c, rest, true
}

func (s *Stream) margin() string {
	var b strings.Builder
	for _, c := range s.nest {
		b.WriteString(c.margin)
	}
	return b.String()
}

// room is the width left inside the containers.
func (s *Stream) room() int { return max(1, s.width()-paint.Width(s.margin())) }

// put draws a line inside the containers.
func (s *Stream) put(line string) {
	var b strings.Builder
	for i := range s.nest {
		c := &s.nest[i]
		b.WriteString(c.marker)
		c.marker = c.margin
	}
	s.emit(strings.TrimRight(b.String()+line, " "))
}

func (s *Stream) openFence(line string, indent int) bool {
	if s.fence.Next(line) != text.Opening {
		return false
	}
	if n := len(s.nest); n > 0 && s.nest[n-1].marker != s.nest[n-1].margin {
		s.put("")
	}
	s.fence.indent, s.fence.code = indent, *paint.Code(s.fence.Language())
	s.space()
	return true
}

// fenced draws a line of code, unless it has left the quote that held the fence.
func (s *Stream) fenced(line string) bool {
	code, kept := s.continued(line)
	for _, c := range s.nest[kept:] {
		if c.quote {
			s.fence = fence{}
			return false
		}
	}
	code = code[min(indentOf(code), s.fence.indent):]
	switch {
	case indentOf(code) < 4 && s.fence.Next(code) == text.Closing:
		s.fence = fence{}
		s.space()
	case s.preview && s.fence.OnlyMarks(code): // most likely the start of the closing fence
	default:
		s.emit(s.fence.code.Line(paint.ExpandTabs(code)))
	}
	return true
}
