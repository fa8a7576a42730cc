package paint

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"ambit/internal/text/printable"
)

type rowKind int

const (
	noteRow rowKind = iota
	fileRow
	gapRow
	keptRow
	addedRow
	removedRow
)

type diffRow struct {
	kind   rowKind
	number int // 0 if unknown
	text   string
}

// Diff draws an untrusted unified diff. Each ---/+++ header becomes one line
// that names the file. Long lines are wrapped, never cut. With exact, carriage
// returns and invisible characters are spelt out.
func Diff(diff string, width int, exact bool) []string {
	escape := printable.Text
	if exact {
		escape = printable.Exact
	}
	rows := parseDiff(escape(diff))
	markChanges(rows)
	last := 0
	for _, row := range rows {
		last = max(last, row.number)
	}
	gutter := len(strconv.Itoa(last)) + 1
	if last == 0 || width < gutter+12 {
		gutter = 0
	}
	var lines []string
	for _, row := range rows {
		switch row.kind {
		case fileRow:
			if len(lines) > 0 {
				lines = append(lines, "")
			}
			lines = append(lines, Break(Bold.On(row.text), width)...)
		case noteRow:
			lines = append(lines, Break(Faint.On(row.text), width)...)
		case gapRow:
			lines = append(lines, Faint.On(fmt.Sprintf("%*s", gutter-1, "⋮")))
		default:
			lines = append(lines, row.draw(gutter, width)...)
		}
	}
	return lines
}

func (r diffRow) draw(gutter, width int) []string {
	style, sign := Plain, " "
	switch r.kind {
	case addedRow:
		style, sign = Green, "+"
	case removedRow:
		style, sign = Red, "-"
	}
	first := strings.Repeat(" ", gutter)
	rest := first
	if gutter > 0 {
		// The mark tells a wrapped line from a new one.
		rest = Faint.On(fmt.Sprintf("%*s ", gutter-1, "↪"))
		if r.number > 0 {
			first = Faint.On(fmt.Sprintf("%*d ", gutter-1, r.number))
		}
	}
	lines := Break(r.text, width-gutter-2)
	for i, line := range lines {
		lines[i] = first + style.On(sign+" "+line)
		first = rest
	}
	return lines
}

// A span is one side of a hunk: its next line number and the lines still due.
type span struct{ next, left int }

func parseSpan(field string) (span, bool) {
	start, count, counted := strings.Cut(field[1:], ",")
	if !counted {
		count = "1"
	}
	next, errStart := strconv.ParseUint(start, 10, 30)
	left, errCount := strconv.ParseUint(count, 10, 30)
	return span{int(next), int(left)}, errStart == nil && errCount == nil
}

func (s *span) take() int {
	if s.left == 0 {
		return 0
	}
	s.next, s.left = s.next+1, s.left-1
	return s.next - 1
}

func parseHunk(line string) (before, after span, ok bool) {
	if !strings.HasPrefix(line, "@@ -") {
		return span{}, span{}, false
	}
	fields := strings.Fields(line)
	if len(fields) < 3 {
		return span{}, span{}, false
	}
	before, okBefore := parseSpan(fields[1])
	after, okAfter := parseSpan(fields[2])
	return before, after, okBefore && okAfter
}

// parseDiff goes by the hunks' counts, so that content such as a removed
// "-- comment" cannot pass for a header.
func parseDiff(diff string) []diffRow {
	if diff == "" {
		return nil
	}
	lines := strings.Split(strings.TrimSuffix(diff, "\n"), "\n")
	var rows []diffRow
	var before, after span
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		inHunk := before.left > 0 || after.left > 0
		b, a, hunk := parseHunk(line)
		switch {
		case hunk:
			before, after = b, a
			if len(rows) > 0 && rows[len(rows)-1].kind != fileRow {
				rows = append(rows, diffRow{kind: gapRow})
			}
		case !inHunk && namesFile(lines[i:]):
			rows = append(rows, diffRow{kind: fileRow, text: fileTitle(line[4:], lines[i+1][4:])})
			i++
		case !inHunk && gitPreamble(lines[i:]):
		case strings.HasPrefix(line, "+"):
			rows = append(rows, diffRow{addedRow, after.take(), line[1:]})
		case strings.HasPrefix(line, "-"):
			rows = append(rows, diffRow{removedRow, before.take(), line[1:]})
		case strings.HasPrefix(line, " "), line == "" && inHunk:
			before.take()
			rows = append(rows, diffRow{keptRow, after.take(), strings.TrimPrefix(line, " ")})
		default:
			rows = append(rows, diffRow{kind: noteRow, text: line})
		}
	}
	return rows
}

func namesFile(lines []string) bool {
	return len(lines) > 1 && strings.HasPrefix(lines[0], "--- ") && strings.HasPrefix(lines[1], "+++ ")
}

// gitPreamble reports whether the first line only repeats the header after it.
func gitPreamble(lines []string) bool {
	if strings.HasPrefix(lines[0], "diff --git ") {
		lines = lines[1:]
	}
	return len(lines) > 0 && strings.HasPrefix(lines[0], "index ") && namesFile(lines[1:])
}

func fileTitle(from, to string) string {
	from, _, _ = strings.Cut(from, "\t")
	to, _, _ = strings.Cut(to, "\t")
	const none = "/dev/null"
	if (from == none || strings.HasPrefix(from, "a/")) && (to == none || strings.HasPrefix(to, "b/")) {
		from, to = strings.TrimPrefix(from, "a/"), strings.TrimPrefix(to, "b/")
	}
	switch {
	case from == none:
		return to + " (new)"
	case to == none:
		return from + " (deleted)"
	case from == to || from == "" || to == "":
		return cmp.Or(to, from)
	}
	return from + " → " + to
}

// markChanges pairs each run of removed lines with the added lines after it.
func markChanges(rows []diffRow) {
	skip := func(i int, kind rowKind) int {
		for i < len(rows) && rows[i].kind == kind {
			i++
		}
		return i
	}
	for i := 0; i < len(rows); {
		added := skip(i, removedRow)
		end := skip(added, addedRow)
		for n := range min(added-i, end-added) {
			from, to := &rows[i+n], &rows[added+n]
			from.text, to.text = markWords(from.text, to.text)
		}
		i = max(end, i+1)
	}
}

// markWords emboldens the words in which two lines differ, unless they have
// too little in common for that to help.
func markWords(from, to string) (string, string) {
	a, b := words(from), words(to)
	keptA, keptB := commonWords(a, b)
	shared := 0
	for i, word := range a {
		if keptA[i] {
			shared += len(strings.TrimSpace(word))
		}
	}
	if shared*4 < min(len(strings.TrimSpace(from)), len(strings.TrimSpace(to))) {
		return from, to
	}
	return embolden(a, keptA), embolden(b, keptB)
}

// commonWords marks a longest common subsequence. To stay linear, it treats a
// long stretch between the common start and end as changed throughout.
func commonWords(a, b []string) (keptA, keptB []bool) {
	const longest = 64
	keptA, keptB = make([]bool, len(a)), make([]bool, len(b))
	start, n, m := 0, len(a), len(b)
	for ; start < min(n, m) && a[start] == b[start]; start++ {
		keptA[start], keptB[start] = true, true
	}
	for ; start < min(n, m) && a[n-1] == b[m-1]; n, m = n-1, m-1 {
		keptA[n-1], keptB[m-1] = true, true
	}
	if a, b = a[start:n], b[start:m]; max(len(a), len(b)) > longest {
		return keptA, keptB
	}
	var length [longest + 1][longest + 1]uint8
	for i := range a {
		for j := range b {
			length[i+1][j+1] = max(length[i][j+1], length[i+1][j])
			if a[i] == b[j] {
				length[i+1][j+1] = length[i][j] + 1
			}
		}
	}
	for i, j := len(a), len(b); i > 0 && j > 0; {
		switch {
		case a[i-1] == b[j-1]:
			i, j = i-1, j-1
			keptA[start+i], keptB[start+j] = true, true
		case length[i-1][j] >= length[i][j-1]:
			i--
		default:
			j--
		}
	}
	return keptA, keptB
}

func embolden(words []string, kept []bool) string {
	var b strings.Builder
	for i, word := range words {
		if !kept[i] {
			word = Bold.On(word)
		}
		b.WriteString(word)
	}
	return b.String()
}

// words splits s into words and single other characters.
func words(s string) []string {
	var all []string
	for s != "" {
		n := wordLength(s, "")
		if n == 0 {
			cluster, _ := Cluster(s)
			n = len(cluster)
		}
		all, s = append(all, s[:n]), s[n:]
	}
	return all
}

// wordLength measures the letters, digits, underscores and extra characters that start s.
func wordLength(s, extra string) int {
	return len(s) - len(strings.TrimLeftFunc(s, func(r rune) bool {
		return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) ||
			strings.ContainsRune(extra, r)
	}))
}
