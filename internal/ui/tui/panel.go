package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/text/printable"
	"ambit/internal/ui/tui/editor"
	"ambit/internal/ui/tui/paint"
)

// A panel is a menu or a field that takes the input's place.
type panel struct {
	intro      func(width int) []string // goes to the scrollback first
	title      string
	colour     paint.Style
	careful    bool
	interrupts bool // Esc stops the turn as well
	inParts    bool // a long intro waits for Enter between its parts, and until its end can only be refused

	items    []session.Item
	hotkeys  string // one for each item, and then the items share a line; with none, they are numbered
	selected int    // -1 for none
	marked   []bool // set if several may be picked
	field    *editor.Editor
	example  string
	ownWords string // if set, picking the last item opens a field with this title
	picked   []int  // before that field opened

	done chan outcome

	introduced, drawn bool
	above             int      // the lines of its intro
	unread            []string // those still to be printed
	focus
}

type outcome struct {
	picked    []int
	text      string
	cancelled bool
}

// shown is the panel on the screen, or nil.
func (m *model) shown() *panel {
	if len(m.panels) > 0 && m.panels[0].drawn {
		return m.panels[0]
	}
	return nil
}

// present prints the first panel's intro, and draws the panel once that is out.
func (m *model) present() tea.Cmd {
	if len(m.panels) == 0 || m.panels[0].drawn || !m.scrollback.sized {
		return nil
	}
	p := m.panels[0]
	if !p.introduced && p.intro != nil {
		m.feed.endStream()
		lines := p.intro(m.width)
		p.introduced, p.above = true, len(lines)
		p.unread = lines
		m.scrollback.block(p.nextPart()...)
		if m.scrollback.waiting() {
			return m.scrollback.schedule()
		}
	}
	if p.drawn = true; !p.careful {
		p.armed = true
		return nil
	}
	return tea.Batch(tea.Raw("\a"), m.yieldKeys(p, p.drafting))
}

// nextPart takes the lines of the intro that are to be printed now.
func (p *panel) nextPart() (lines []string) {
	n := len(p.unread)
	if p.inParts {
		n = min(n, question.PartRows)
	}
	lines, p.unread = p.unread[:n], p.unread[n:]
	return lines
}

// offers reports whether the item with that hotkey can be picked yet.
func (p *panel) offers(i int) bool {
	return len(p.unread) == 0 || approvalKeys[p.hotkeys[i]] == question.Deny
}

func (m *model) closePanel(p *panel, o outcome) tea.Cmd {
	if i := slices.Index(m.panels, p); i >= 0 {
		m.panels = slices.Delete(m.panels, i, i+1)
		m.feed.since = time.Now()
		p.done <- o
	}
	return m.tick()
}

// withdraw takes down a question that has closed elsewhere. A half-typed password keeps its panel, or the rest of it
// would go into the draft, and from there to the model.
func (m *model) withdraw(p *panel) tea.Cmd {
	if p.secret() && (p.field.Value() != "" || p.dropped) {
		p.title, p.interrupts = "This is no longer asked. Enter or Esc drops what you have typed.", false
		return nil
	}
	return m.closePanel(p, outcome{cancelled: true})
}

// askForWords opens a field in place, so that the very next key lands in it.
func (p *panel) askForWords(picked []int) { p.field, p.picked = editor.New(nil), picked }

// hotkey is the item that key picks, or -1.
func (p *panel) hotkey(key string) int {
	if p.hotkeys != "" && len(key) == 1 {
		if i := strings.Index(p.hotkeys, strings.ToLower(key)); i >= 0 && p.offers(i) {
			return i
		}
		return -1
	}
	if number, err := strconv.Atoi(key); err == nil && p.hotkeys == "" && number <= len(p.items) {
		return number - 1
	}
	return -1
}

func (p *panel) key(k tea.KeyPressMsg) (o outcome, answered bool) {
	key, n := k.String(), len(p.items)
	if p.field != nil {
		if key == "enter" {
			return outcome{picked: p.picked, text: p.field.Value()}, true
		}
		p.field.Update(k)
		return o, false
	}
	hot := p.hotkey(key)
	switch {
	case key == "down" || key == "tab" || key == "ctrl+n":
		p.selected = (p.selected + 1) % n
	case key == "up" || key == "shift+tab" || key == "ctrl+p":
		p.selected = (max(p.selected, 0) + n - 1) % n
	case p.marked != nil && (hot >= 0 || key == "space" && p.selected >= 0):
		if hot >= 0 {
			p.selected = hot
		}
		p.marked[p.selected] = !p.marked[p.selected]
	case hot >= 0:
		return outcome{picked: []int{hot}}, true
	case key == "enter":
		for i, marked := range p.marked {
			if marked {
				o.picked = append(o.picked, i)
			}
		}
		if o.picked == nil && p.selected >= 0 {
			o.picked = []int{p.selected}
		}
		return o, o.picked != nil
	}
	return o, false
}

func (p *panel) view(width, rows int) ([]string, *tea.Cursor) {
	bar := p.colour.On("┃ ")
	heading := p.title
	if p.picked != nil {
		heading = p.ownWords
	}
	title, _ := shorten(styled(paint.Bold, wrapped(heading, width-2)), max(1, rows/4), "")
	lines := []string{""}
	if p.above > 0 {
		lines = []string{bar}
	}
	lines = append(lines, prefixed(bar, title)...)
	if p.field != nil {
		input, x, y := p.field.View(width-4, max(1, min(5, rows-len(lines)-1)))
		if p.field.Value() == "" && len(input) > 0 {
			input[0] = paint.Faint.On(printable.Line(p.example))
		}
		cursor := tea.NewCursor(x+4, len(lines)+y)
		lines = append(lines, prefixed(bar, hang("› ", input))...)
		return append(lines, bar+p.advice(false)), cursor
	}
	if p.hotkeys != "" {
		cursor := tea.NewCursor(2+paint.Width(allow), len(lines))
		lines = append(lines, prefixed(bar, p.keyLines(width-2))...)
		return append(lines, bar+p.advice(p.above+len(lines) > rows)), cursor
	}
	lineEnd := paint.Width(strings.TrimRight(lines[len(lines)-1], " ")) + min(len(title), 1)
	cursor := tea.NewCursor(min(lineEnd, width-1), len(lines)-1)
	room := max(1, min(rows-len(lines)-1, 12))
	first := max(0, p.selected-room+1)
	for i := first; i < min(len(p.items), first+room); i++ {
		lines = append(lines, bar+p.itemLine(i, width))
	}
	return append(lines, bar+p.advice(p.above+len(lines) > rows)), cursor
}

const allow = "Allow? "

// keyLines offers the items side by side, which leaves the screen to what they are about.
func (p *panel) keyLines(width int) []string {
	lead, key, label := paint.Bold, p.colour.With(paint.Bold), paint.Plain
	if !p.armed {
		lead, key, label = paint.Faint, paint.Faint, paint.Faint
	}
	lines := []string{lead.On(allow) + cmp.Or(p.held, " ")}
	for i, item := range p.items {
		if !p.offers(i) {
			continue
		}
		text := "   " + key.On(p.hotkeys[i:i+1]) + " " + label.On(item.Label)
		if paint.Width(lines[len(lines)-1]+text) > width {
			lines = append(lines, strings.Repeat(" ", len(allow)+1))
		}
		lines[len(lines)-1] += text
	}
	return lines
}

func (p *panel) itemLine(i, width int) string {
	column := 0
	for _, item := range p.items {
		column = max(column, min(paint.Width(item.Label), width/2))
	}
	key := " "
	if i < 9 {
		key = strconv.Itoa(i + 1)
	}
	label, mark, style := printable.Line(p.items[i].Label), "  ", paint.Plain
	label += strings.Repeat(" ", max(0, column-paint.Width(label)))
	if i == p.selected {
		mark, style = paint.Cyan.On("▸ "), paint.Cyan.With(paint.Bold)
	}
	if p.marked != nil {
		label = map[bool]string{false: "[ ] ", true: "[x] "}[p.marked[i]] + label
	}
	if !p.armed {
		return "  " + paint.Faint.On(key+"  "+label+"  "+printable.Line(p.items[i].Detail))
	}
	return mark + paint.Bold.On(key) + "  " + style.On(label) + "  " + paint.Faint.On(printable.Line(p.items[i].Detail))
}

func (p *panel) advice(scrolled bool) string {
	switch {
	case p.armed:
	case p.drafting && p.seen:
		return paint.Bold.On("Tab to answer.") + paint.Faint.On(" Until then, keys go to your draft below.")
	case p.dropped:
		return paint.Bold.On("Those keys came too soon and were dropped. Pause, then type it.")
	default:
		return ""
	}
	keys := "Press a key, or use ↑ ↓ and Enter"
	switch {
	case p.field != nil:
		keys = "Enter sends"
	case p.held != "":
		keys = "Enter answers"
	case len(p.unread) > 0:
		keys = fmt.Sprintf("Enter shows more (%d lines left)", len(p.unread))
	case p.hotkeys != "":
		keys = "Press a key, then Enter"
	case p.marked != nil:
		keys = "Space marks, Enter sends"
	case len(p.items) > 9:
		keys = fmt.Sprintf("%d of %d · ↑ ↓ and Enter", p.selected+1, len(p.items))
	}
	leave := " · Esc cancels"
	if p.picked != nil {
		leave = " · Esc goes back"
	} else if p.interrupts {
		leave = " · Esc interrupts"
	}
	if scrolled {
		return paint.Yellow.With(paint.Bold).On("Scroll up to read it all. ") + paint.Faint.On(keys+leave)
	}
	return paint.Faint.On(keys + leave)
}
