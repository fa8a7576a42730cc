package tui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/host/sandbox"
	"ambit/internal/session"
	"ambit/internal/text/printable"
	"ambit/internal/ui/tui/paint"
)

const spinEvery = 250 * time.Millisecond

// View draws the live lines. They never fill the screen, so there is always a row to print into.
func (m *model) View() tea.View {
	if m.state.Quit {
		m.liveHeight, m.reflow.lines = 1, nil
		return tea.NewView(" ")
	}
	rows := m.height - 2
	var lines []string
	var cursor *tea.Cursor
	if p := m.shown(); p != nil && !p.drafting {
		lines, cursor = p.view(m.width, rows-1)
	} else {
		lines, cursor = m.inputView(rows - 1)
	}
	lines = append(lines, m.footer())
	if over := len(lines) - rows; over > 0 {
		lines, cursor.Y = lines[over:], max(0, cursor.Y-over)
	}
	for i, line := range lines {
		lines[i] = paint.Cut(line, m.width)
	}
	m.liveHeight, m.reflow.lines, m.reflow.column = len(lines), lines[:cursor.Y+1], cursor.X
	view := tea.NewView(m.tint(strings.Join(lines, "\n")))
	view.Cursor = cursor
	return view
}

func (m *model) inputView(rows int) ([]string, *tea.Cursor) {
	input, x, y := m.editor.View(m.width-2, max(1, min(rows/2, 10)))
	below := m.offers.view(m.width, min(6, rows/3))
	above, p := m.activity(), m.shown()
	if p != nil {
		above, _ = p.view(m.width, rows-len(input)-len(below)-1)
	}
	for _, turn := range m.state.Turns {
		waits := turn.Stage == session.Queued || turn.Stage == session.Steering
		if line := turn.Typed; waits && line != "" && len(above) < rows/2 {
			above = append(above, paint.Faint.On("  ↳ "+printable.Line(line[:min(len(line), 4*m.width)])))
		}
	}
	// A short rule: one of the full width would wrap, and leave a scrap behind, when the window narrows.
	above = append(above, paint.Faint.On(strings.Repeat("─", min(m.width, 20))))
	if p == nil {
		above = append(m.feed.live(max(0, rows-len(input)-len(below)-len(above))), above...)
	}

	mark := paint.Cyan.With(paint.Bold).On("› ")
	if len(input) > 0 && strings.HasPrefix(input[0], "!") {
		mark = paint.Magenta.With(paint.Bold).On("› ")
	}
	return slices.Concat(above, hang(mark, input), below), tea.NewCursor(x+2, len(above)+y)
}

// activity says what is going on, and for how long.
func (m *model) activity() []string {
	f := &m.feed
	if !m.busy() || f.phase == "" && m.progress.label == "" && time.Since(m.began) < spinEvery {
		return []string{""}
	}
	if m.progress.label != "" {
		return []string{"", m.progress.view(m.width)}
	}
	phase, since := f.phase, f.since
	if phase == "" {
		phase, since = "Working", m.began
	}
	if m.stopping {
		phase = "Stopping"
	}
	frames := []rune("⠋⠙⠸⠴⠦⠇")
	facts := []string{time.Since(since).Truncate(time.Second).String(), "Esc interrupts"}
	if f.todo != "" {
		facts = append(facts, printable.Line(f.todo))
	}
	spinner := string(frames[int(time.Since(m.began)/spinEvery)%len(frames)])
	return []string{
		"", paint.Cyan.On(spinner) + " " + printable.Line(phase) + " " + paint.Faint.On(strings.Join(facts, " · ")),
	}
}

type progress struct {
	label       string
	done, total int64
}

func (p progress) view(width int) string {
	label := paint.Cut(printable.Line(p.label), width/3)
	if p.total <= 0 {
		return paint.Cyan.On("↓ ") + label
	}
	size := max(4, min(30, width-paint.Width(label)-26))
	done := min(max(p.done, 0), p.total)
	full := int(done * int64(size) / p.total)
	return paint.Cyan.On("↓ ") + label + " " + paint.Cyan.On(strings.Repeat("━", full)) +
		paint.Faint.On(strings.Repeat("─", size-full)) +
		fmt.Sprintf(" %d%% of %d MB", done*100/p.total, p.total/1e6)
}

func (m *model) footer() string {
	if m.flash != "" {
		return m.flash
	}
	if m.state.Status.ID == "" {
		return ""
	}
	return statusLine(m.state.Status, m.width)
}

// statusLine shortens the names of the folder and the model before it drops any fact.
func statusLine(s session.Status, width int) string {
	alarm, note := paint.Red.With(paint.Bold), paint.Yellow.With(paint.Bold)
	host, _, _ := strings.Cut(s.Host, ".")
	who := paint.Faint.On(printable.Line(s.User + "@" + host))
	if s.Root {
		who = alarm.With(paint.Reverse).On(printable.Line(s.User)) + alarm.On("@"+printable.Line(host))
	}
	if s.Hosts != "" {
		who, s.Folder = paint.Faint.On("on ")+note.On(paint.Cut(printable.Line(s.Hosts), max(width/3, 12))), ""
	}
	agent := paint.Cyan.On(printable.Line(s.Agent))
	if s.Auto {
		agent += " " + note.On("auto")
	}
	where, level := paint.Green.On("on-host"), paint.Faint.On("sandbox ")+paint.Green.On(string(s.Level))
	if s.OffHost {
		where = note.On("off-host")
	}
	if s.Level != sandbox.Full {
		level = alarm.On("sandbox " + string(s.Level))
	}
	if s.Hosts != "" { // A host says so as it joins, if its enforcement is not full.
		level = paint.Faint.On("ssh")
		if !s.OffHost {
			where = paint.Green.On("on this machine")
		}
	}
	used := paint.Faint.On(fmt.Sprintf("%dk", (s.Used+500)/1000))
	if s.Window > 0 {
		style := paint.Faint
		if s.Used*10 >= s.Window*7 {
			style = note
		}
		used = style.On(fmt.Sprintf("%d%%", s.Used*100/s.Window))
	}
	dot := paint.Faint.On(" · ")
	line := func(folder, model string) string {
		if folder != "" {
			folder = " " + paint.Faint.On(folder)
		}
		return who + folder + dot + agent + dot + paint.Faint.On(model) + " " + where + dot +
			level + dot + used
	}
	folder, model := printable.Line(s.Folder), printable.Line(s.Model)
	over := func() int { return paint.Width(line(folder, model)) - width + 1 }
	if over() > 0 {
		model = model[strings.LastIndexByte(model, '/')+1:]
	}
	if slash := strings.LastIndexByte(folder, '/'); over() > 0 && slash > 1 {
		folder = "…" + folder[slash:]
	}
	if over() > 0 {
		dot = " "
	}
	if n := over(); n > 0 {
		model = paint.Cut(model, max(6, paint.Width(model)-n))
	}
	if n := over(); n > 0 {
		folder = paint.Cut(folder, max(2, paint.Width(folder)-n))
	}
	return line(folder, model)
}
