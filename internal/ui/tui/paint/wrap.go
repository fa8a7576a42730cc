package paint

import (
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"ambit/internal/text/printable"
)

const tabStop = 4

// A cell is one grapheme cluster.
type cell struct {
	text  string
	width int
	pen   pen
}

// Cluster returns the first grapheme cluster of s, which must not be empty,
// and the number of columns that it takes.
func Cluster(s string) (cluster string, width int) {
	if s[0] >= ' ' && s[0] < 0x7f && (len(s) == 1 || s[1] < utf8.RuneSelf) {
		return s[:1], 1
	}
	return ansi.FirstGraphemeCluster(s, ansi.GraphemeWidth)
}

// runs yields the stretches of s between style sequences, made printable.
func runs(s string) iter.Seq2[string, pen] {
	return func(yield func(string, pen) bool) {
		var p pen
		start := 0
		for i := 0; i < len(s); i++ {
			if s[i] != csi[0] {
				continue
			}
			if next, n := p.read(s[i:]); n > 0 {
				if !yield(printable.Text(s[start:i]), p) {
					return
				}
				p, start = next, i+n
			}
		}
		yield(printable.Text(s[start:]), p)
	}
}

// cells yields the cells of s with tabs expanded. A line feed is a cell of no width.
func cells(s string) iter.Seq[cell] {
	return func(yield func(cell) bool) {
		column := 0
		for run, p := range runs(s) {
			for run != "" {
				text, width := Cluster(run)
				run = run[len(text):]
				count := 1
				switch text {
				case "\t":
					text, width, count = " ", 1, tabStop-column%tabStop
				case "\n":
					column = 0
				}
				for range count {
					if !yield(cell{text, width, p}) {
						return
					}
					column += width
				}
			}
		}
	}
}

func join(line []cell) string {
	var b strings.Builder
	b.Grow(len(line))
	var p pen
	for _, c := range line {
		p.change(&b, c.pen)
		b.WriteString(c.text)
	}
	p.change(&b, pen{})
	return b.String()
}

// Width is the number of columns that the widest line of s takes.
func Width(s string) int {
	widest, column := 0, 0
	for c := range cells(s) {
		if column += c.width; c.text == "\n" {
			column = 0
		}
		widest = max(widest, column)
	}
	return widest
}

// Cut fits s on one line of width columns, ending in … if anything is left out.
func Cut(s string, width int) string {
	if width <= 0 {
		return ""
	}
	var line []cell
	used := 0
	for c := range cells(s) {
		if c.text == "\n" || used+c.width > width {
			for used >= width {
				c, line = line[len(line)-1], line[:len(line)-1]
				used -= c.width
			}
			return join(append(line, cell{"…", 1, c.pen}))
		}
		line, used = append(line, c), used+c.width
	}
	return join(line)
}

// Break wraps s at exactly width columns and drops nothing, not even spaces.
// It returns at least one line. A character wider than width gets its own.
func Break(s string, width int) []string {
	var lines []string
	var line []cell
	used := 0
	for c := range cells(s) {
		if c.text == "\n" || used > 0 && used+c.width > width {
			lines, line, used = append(lines, join(line)), line[:0], 0
		}
		if c.text != "\n" {
			line, used = append(line, c), used+c.width
		}
	}
	return append(lines, join(line))
}

// Wrap wraps s at spaces and between wide characters, and breaks words longer
// than a line. Spaces at the end of a line are dropped. It returns at least one line.
func Wrap(s string, width int) []string {
	var lines []string
	var line []cell
	used := 0
	word, wordColumn := 0, 0 // where the last word starts
	finish := func(end int) {
		if text := trimSpaces(line[:end]); len(text) > 0 {
			lines = append(lines, join(text))
		}
		line, word, wordColumn = append(line[:0], line[end:]...), 0, 0
	}
	for c := range cells(s) {
		if c.text == "\n" {
			lines = append(lines, join(trimSpaces(line)))
			line, used, word, wordColumn = line[:0], 0, 0, 0
			continue
		}
		if c.text != " " {
			if len(line) > 0 && breaksBetween(line[len(line)-1], c) {
				word, wordColumn = len(line), used
			}
			if word > 0 && used+c.width > width {
				used -= wordColumn
				finish(word)
			}
			if used > 0 && used+c.width > width {
				used = 0
				finish(len(line))
			}
		}
		line, used = append(line, c), used+c.width
	}
	return append(lines, join(trimSpaces(line)))
}

func breaksBetween(before, after cell) bool {
	return before.text == " " || before.width > 1 && after.width > 1 && !strings.ContainsAny(after.text, "、。，．：；！？）」』")
}

func trimSpaces(line []cell) []cell {
	for len(line) > 0 && line[len(line)-1].text == " " {
		line = line[:len(line)-1]
	}
	return line
}

// ExpandTabs replaces the tabs in one line of styled text with spaces.
func ExpandTabs(line string) string {
	if !strings.Contains(line, "\t") {
		return line
	}
	var all []cell
	for c := range cells(line) {
		all = append(all, c)
	}
	return join(all)
}
