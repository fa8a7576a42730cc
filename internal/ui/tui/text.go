package tui

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"ambit/internal/session"
	"ambit/internal/text/printable"
	"ambit/internal/ui/tui/paint"
)

func strip(s string) string { return ansi.Strip(s) }

func indent(depth int) string { return strings.Repeat("  ", depth) }

func expandTabs(line string) string {
	var b strings.Builder
	for column := 0; ; {
		before, after, tab := strings.Cut(line, "\t")
		if b.WriteString(before); !tab {
			return b.String()
		}
		column += paint.Width(before)
		pad := 8 - column%8
		b.WriteString(strings.Repeat(" ", pad))
		column, line = column+pad, after
	}
}

// wrapped escapes raw text, and wraps it at words.
func wrapped(raw string, width int) []string {
	var lines []string
	for line := range strings.Lines(printable.Text(raw)) {
		lines = append(lines, paint.Wrap(expandTabs(strings.TrimSuffix(line, "\n")), max(width, 8))...)
	}
	return lines
}

// exact escapes raw text that a person is to approve, and wraps it so that no character is lost.
func exact(raw string, width int) []string {
	var lines []string
	for line := range strings.Lines(printable.Exact(raw)) {
		lines = append(lines, paint.Break(expandTabs(strings.TrimSuffix(line, "\n")), max(width, 8))...)
	}
	return lines
}

func styled(style paint.Style, lines []string) []string {
	for i, line := range lines {
		lines[i] = style.On(line)
	}
	return lines
}

// hang puts mark before the first line, and lines the others up with it.
func hang(mark string, lines []string) []string {
	for i, line := range lines {
		lines[i] = mark + line
		if i == 0 {
			mark = strings.Repeat(" ", paint.Width(mark))
		}
	}
	return lines
}

func prefixed(prefix string, lines []string) []string {
	for i, line := range lines {
		lines[i] = prefix + line
	}
	return lines
}

// shorten keeps about limit lines from both ends, and says how many it left out.
func shorten(lines []string, limit int, advice string) (kept []string, cut bool) {
	left := len(lines) - limit
	if left <= 1 {
		return lines, false
	}
	head := (limit + 1) / 2
	gap := paint.Faint.On(fmt.Sprintf("… %d more lines%s", left, advice))
	return append(append(lines[:head:head], gap), lines[head+left:]...), true
}

func banner(version string) []string {
	return []string{
		paint.Cyan.With(paint.Bold).On("ambit") + paint.Faint.On(" "+version+" · /help for commands and keys"),
	}
}

func noteLines(n session.Note, width int) []string {
	mark := [...]string{
		session.Plain: "", session.Good: paint.Green.On("✓ "), session.Warning: paint.Yellow.With(paint.Bold).On("! "),
	}[n.Tone]
	room := width - paint.Width(mark)
	lines := hang(mark, append(styled(paint.Bold, wrapped(n.Title, room)), wrapped(n.Text, room)...))
	column := 0
	for _, row := range n.Rows {
		if w := paint.Width(printable.Line(row[0])); w <= width/2 {
			column = max(column, w)
		}
	}
	for _, row := range n.Rows {
		name, detail := printable.Line(row[0]), wrapped(row[1], width-column-4)
		if pad := column - paint.Width(name); pad >= 0 && len(detail) > 0 {
			lines = append(lines, hang("  "+paint.Cyan.On(name)+strings.Repeat(" ", pad+2), detail)...)
		} else {
			lines = append(lines, prefixed("  ", styled(paint.Cyan, paint.Break(name, width-2)))...)
			lines = append(lines, prefixed(strings.Repeat(" ", column+4), detail)...)
		}
	}
	if n.Diff != "" {
		lines = append(lines, paint.Diff(n.Diff, width, false)...)
	}
	if n.Link != "" {
		lines = append(lines, paint.Cyan.On(printable.Line(n.Link)))
	}
	return lines
}
