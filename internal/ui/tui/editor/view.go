package editor

import (
	"strings"

	"ambit/internal/text/printable"
	"ambit/internal/ui/tui/paint"
)

// A glyph is one cluster on the screen. A unit may take several.
type glyph struct {
	text  string
	width int
	style paint.Style
	unit  int // the unit that starts here, or -1
}

// glyphs returns what is drawn. Line feeds and the end of the text are empty
// glyphs one column wide, so that the cursor always has a cell.
func (e *Editor) glyphs() []glyph {
	all := make([]glyph, 0, len(e.units)+1)
	for i, u := range e.units {
		shown, style := u.text, paint.Plain
		switch {
		case u.label != "":
			shown, style = u.label, paint.Cyan
		case u.text == "\n":
			all = append(all, glyph{width: 1, unit: i})
			continue
		case u.text == "\t":
			shown = "    "
		case printable.Text(u.text) != u.text:
			shown, style = printable.Line(u.text), paint.Reverse
		}
		for start := i; shown != ""; start = -1 {
			text, width := paint.Cluster(shown)
			all, shown = append(all, glyph{text, width, style, start}), shown[len(text):]
		}
	}
	return append(all, glyph{width: 1, unit: len(e.units)})
}

// layout wraps the glyphs at spaces and finds the cursor.
func (e *Editor) layout() (rows [][]glyph, x, y int) {
	all := e.glyphs()
	start, word, used := 0, 0, 0
	for i, g := range all {
		for used > 0 && used+max(1, g.width) > e.width {
			end := i
			if word > start {
				end = word
			}
			rows, start, used = append(rows, all[start:end]), end, widthOf(all[end:i])
		}
		used += g.width
		if g.text == "" {
			rows, start, used = append(rows, all[start:i+1]), i+1, 0
		} else if g.text == " " && g.style == paint.Plain {
			word = i + 1
		}
	}
	for y, row := range rows {
		for i, g := range row {
			if g.unit == e.cursor {
				return rows, widthOf(row[:i]), y
			}
		}
	}
	return rows, 0, 0
}

func widthOf(row []glyph) int {
	width := 0
	for _, g := range row {
		width += g.width
	}
	return width
}

// moveRow moves up (-1) or down (1) a row. Past the first or last row, it moves through the history.
func (e *Editor) moveRow(step int, previous action) {
	if e.Masked {
		return
	}
	rows, x, y := e.layout()
	if previous != movingRows {
		e.column = x
	}
	for y += step; y >= 0 && y < len(rows); y += step {
		to, column := -1, 0
		for _, g := range rows[y] {
			if g.unit >= 0 && (to < 0 || column <= e.column) {
				to = g.unit
			}
			column += g.width
		}
		if to >= 0 {
			e.cursor, e.last = to, movingRows
			return
		}
	}
	e.recall(step)
}

// View draws the text in at least one and at most maxHeight lines, scrolled to
// show the cursor, whose cell is x, y. During a search, the last line is its prompt.
func (e *Editor) View(width, maxHeight int) (lines []string, x, y int) {
	if e.Masked {
		return []string{""}, 0, 0
	}
	e.width, maxHeight = max(1, width), max(1, maxHeight)
	if e.search != nil {
		maxHeight--
	}
	rows, x, y := e.layout()
	e.top = max(0, y-maxHeight+1, min(e.top, y, len(rows)-maxHeight))
	for _, row := range rows[e.top:min(len(rows), e.top+maxHeight)] {
		lines = append(lines, draw(row))
	}
	if e.search != nil {
		prompt := e.search.prompt(e.width - 1)
		return append(lines, prompt), paint.Width(prompt), len(lines)
	}
	return lines, x, y - e.top
}

func draw(row []glyph) string {
	var line strings.Builder
	for len(row) > 0 {
		var run strings.Builder
		style := row[0].style
		for ; len(row) > 0 && row[0].style == style; row = row[1:] {
			run.WriteString(row[0].text)
		}
		line.WriteString(style.On(run.String()))
	}
	return line.String()
}

func (s *search) prompt(width int) string {
	label := paint.Faint.On("search history: ")
	if s.failed {
		label = paint.Red.On("no match: ")
	}
	return paint.Cut(label+printable.Line(s.query), width)
}
