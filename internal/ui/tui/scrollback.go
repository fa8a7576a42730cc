package tui

import (
	"cmp"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/ui/tui/paint"
)

// A scrollback holds finished lines until they are printed above the live ones, in order.
type scrollback struct {
	lines     []string
	scheduled bool
	sized     bool // the terminal's size is known
	started   bool
	lastBlank bool
}

// printDue asks the filter for the next lines.
type printDue struct{}

func (s *scrollback) add(lines ...string) {
	if len(lines) > 0 {
		s.lines, s.started, s.lastBlank = append(s.lines, lines...), true, lines[len(lines)-1] == ""
	}
}

// block sets lines apart from what came before.
func (s *scrollback) block(lines ...string) {
	if s.started && !s.lastBlank && len(lines) > 0 {
		s.add("")
	}
	s.add(lines...)
}

func (s *scrollback) waiting() bool { return len(s.lines) > 0 }

func (s *scrollback) schedule() tea.Cmd {
	if s.scheduled || !s.sized {
		return nil
	}
	s.scheduled = true
	return func() tea.Msg { return printDue{} }
}

// take returns as many lines as fit in so many rows.
func (s *scrollback) take(rows, width int) string {
	n := 0
	for left := rows; n < len(s.lines); n++ {
		need := max(1, (paint.Width(s.lines[n])+width-1)/width)
		if need > rows {
			s.lines = slices.Replace(s.lines, n, n+1, paint.Break(s.lines[n], width)...)
			need = 1
		}
		if left -= need; left < 0 {
			break
		}
	}
	text := strings.Join(s.lines[:n], "\n")
	if s.lines, s.scheduled = s.lines[n:], false; len(s.lines) == 0 {
		s.lines = nil
	}
	if text == "" {
		return "\x1b[m" // Bubble Tea would skip an empty line
	}
	return text
}

// filter picks the lines at the very moment that they are printed, because Bubble Tea
// garbles a print that is taller than the rows that the live lines leave free just then.
func (m *model) filter(_ tea.Model, msg tea.Msg) tea.Msg {
	if size, ok := msg.(tea.WindowSizeMsg); ok { // a serial console or `docker exec` may report none
		size = tea.WindowSizeMsg{Width: cmp.Or(size.Width, 80), Height: cmp.Or(size.Height, 24)}
		if up := m.reflow.cursorUp(size.Width); m.scrollback.sized {
			_, _ = m.opts.Out.WriteString(up) // now, before the renderer hears of the size
		}
		return size
	}
	if _, due := msg.(printDue); !due {
		return msg
	}
	return tea.Println(m.tint(m.scrollback.take(max(1, m.height-m.liveHeight), m.width)))()
}

func (m *model) tint(text string) string {
	if m.colour {
		return text
	}
	return paint.NoColor(text)
}
