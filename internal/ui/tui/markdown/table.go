package markdown

import (
	"slices"
	"strings"

	"ambit/internal/ui/tui/paint"
)

const (
	maxRows   = 40 // rows to see before the column widths are settled
	columnGap = "  "
	minColumn = 6 // a table that needs narrower columns is drawn as records
)

type alignment int

const (
	left alignment = iota
	centre
	right
)

type table struct {
	header string      // a line that is a header if a delimiter row follows
	align  []alignment // set once it has
	titles []string
	rows   [][]string // styled cells, not yet drawn
	widths []int      // set once drawing has begun; empty for records
	spaced bool       // rows wrap, so a blank line parts them
	drawn  int
}

func startsTable(line string) bool { return line[0] == '|' || len(splitRow(line)) > 1 }

// splitRow splits at the bars that are neither escaped nor in code.
func splitRow(line string) []string {
	line = strings.TrimPrefix(line, "|")
	var cells []string
	start := 0
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '\\':
			i++
		case '`':
			i += max(0, codeLength(line[i:min(len(line), i+lookahead)])-1)
		case '|':
			cells, start = append(cells, strings.TrimSpace(line[start:i])), i+1
		}
	}
	if start < len(line) {
		cells = append(cells, strings.TrimSpace(line[start:]))
	}
	return cells
}

func alignments(line string) []alignment {
	var all []alignment
	for _, cell := range splitRow(line) {
		switch {
		case !strings.Contains(cell, "-") || strings.Trim(cell, ":-") != "":
			return nil
		case !strings.HasSuffix(cell, ":"):
			all = append(all, left)
		case cell[0] == ':':
			all = append(all, centre)
		default:
			all = append(all, right)
		}
	}
	return all
}

// cells styles a row. Surplus cells join the last one, so that none is lost.
func (t *table) cells(line string, style paint.Style) []string {
	source, last := splitRow(line), len(t.align)-1
	if len(source) > len(t.align) {
		source = append(source[:last], strings.Join(source[last:], " | "))
	}
	row := make([]string, len(t.align))
	for i, cell := range source {
		for _, spelling := range []string{"<br/>", "<br />"} {
			cell = strings.ReplaceAll(cell, spelling, "<br>")
		}
		lines := strings.Split(strings.ReplaceAll(cell, `\|`, "|"), "<br>")
		for n, line := range lines {
			lines[n] = styled(line, style)
		}
		row[i] = strings.Join(lines, "\n")
	}
	return row
}

// tableRow takes a line if it continues a table.
func (s *Stream) tableRow(line string) bool {
	t := &s.table
	if line = strings.TrimSpace(line); t.header == "" || line == "" || !startsTable(line) {
		return false
	}
	if t.align == nil {
		if t.align = alignments(line); t.align == nil {
			return s.preview && strings.Trim(line, "|:- ") == ""
		}
		for range len(splitRow(t.header)) - len(t.align) {
			t.align = append(t.align, left)
		}
		t.titles = t.cells(t.header, paint.Bold)
		return true
	}
	if t.rows = append(t.rows, t.cells(line, paint.Plain)); t.widths != nil || len(t.rows) >= maxRows {
		s.drawRows()
	}
	return true
}

func (s *Stream) endTable() {
	switch t := &s.table; {
	case t.align != nil:
		s.drawRows()
		s.space()
	case t.header != "":
		s.beginProse(paint.Plain)
		s.drawProse(t.header, true)
	}
	s.table = table{}
}

func (s *Stream) drawRows() {
	t := &s.table
	if t.widths == nil {
		t.settle(s.room())
		s.space()
		s.drawHeader()
	}
	for _, row := range t.rows {
		if t.drawn++; t.spaced && t.drawn > 1 {
			s.space()
		}
		if len(t.widths) == 0 {
			s.drawRecord(row)
		} else {
			s.drawRow(row)
		}
	}
	t.rows = nil
}

// settle shares room among the columns, narrowing the widest first.
func (t *table) settle(room int) {
	wanted := make([]int, len(t.align))
	for _, row := range append([][]string{t.titles}, t.rows...) {
		for i, cell := range row {
			wanted[i] = max(wanted[i], paint.Width(cell), 2)
		}
	}
	room -= len(columnGap) * (len(wanted) - 1)
	limit := slices.Max(wanted)
	for i, width := range slices.Sorted(slices.Values(wanted)) {
		if share := room / (len(wanted) - i); width > share {
			limit, t.spaced = share, true
			break
		}
		room -= width
	}
	t.widths = []int{}
	if t.spaced && limit < minColumn {
		return
	}
	for _, width := range wanted {
		t.widths = append(t.widths, min(width, limit))
	}
}

func (s *Stream) drawHeader() {
	t := &s.table
	if len(t.widths) == 0 {
		if len(t.rows) == 0 {
			s.putWrapped(strings.Join(t.titles, ", "))
		}
		return
	}
	s.drawRow(t.titles)
	rules := make([]string, len(t.widths))
	for i, width := range t.widths {
		rules[i] = strings.Repeat("─", width)
	}
	s.putWrapped(paint.Faint.On(strings.Join(rules, columnGap)))
}

func (s *Stream) drawRecord(row []string) {
	for i, cell := range row {
		if cell != "" || s.table.drawn == 1 {
			s.putWrapped(s.table.titles[i] + ": " + cell)
		}
	}
}

func (s *Stream) drawRow(row []string) {
	t := &s.table
	columns, height := make([][]string, len(row)), 0
	for i, cell := range row {
		columns[i] = paint.Wrap(cell, t.widths[i])
		height = max(height, len(columns[i]))
	}
	for y := range height {
		var b strings.Builder
		for i, column := range columns {
			text := ""
			if y < len(column) {
				text = column[y]
			}
			spare := max(0, t.widths[i]-paint.Width(text))
			before := spare * int(t.align[i]) / int(right)
			b.WriteString(strings.Repeat(" ", before) + text + strings.Repeat(" ", spare-before) + columnGap)
		}
		s.putWrapped(b.String())
	}
}

// putWrapped also keeps a table within a terminal that has shrunk since it was settled.
func (s *Stream) putWrapped(text string) {
	for _, line := range paint.Wrap(text, s.room()) {
		s.put(line)
	}
}
