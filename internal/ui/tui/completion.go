package tui

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/session"
	"ambit/internal/text/printable"
	"ambit/internal/ui/tui/paint"
)

// A completion is what is on offer for the word at the cursor.
type completion struct {
	word     string
	items    []session.Item
	selected int
	moved    bool
	// listing says that the items are still those of an earlier word, and tabbed that a Tab waits for the new ones.
	listing, tabbed bool
}

// complete keeps the offers in step with the draft. It lists files outside the UI's goroutine, because a folder may be
// slow.
func (m *model) complete() tea.Cmd {
	word, c := m.editor.Word(), m.session
	if word == m.offers.word {
		return nil
	}
	if m.editor.Searching() ||
		!strings.HasPrefix(word, "@") && (!strings.HasPrefix(word, "/") || word != m.editor.Value()) {
		m.offers = completion{word: word}
		return nil
	}
	if word[0] == '/' {
		m.offers = completion{word: word, items: c.Complete(word)}
		return nil
	}
	// The old items stay for now, so that the list does not flicker.
	m.offers = completion{word: word, items: m.offers.items, listing: true}
	return func() tea.Msg {
		items := c.Complete(word)
		return change(func(m *model) tea.Cmd {
			m.listed(word, items)
			return nil
		})
	}
}

// listed takes the completions of a word, unless the person has gone on to another.
func (m *model) listed(word string, items []session.Item) {
	if m.offers.word != word || !m.offers.listing {
		return
	}
	tabbed := m.offers.tabbed
	if m.offers = (completion{word: word, items: items}); tabbed && len(items) > 0 {
		m.offers.accept(m.editor)
	}
}

type wordEditor interface{ ReplaceWord(string) }

// key handles k, and reports whether the completion has consumed it.
func (c *completion) key(k tea.KeyPressMsg, e wordEditor) bool {
	if k.String() == "tab" && c.listing {
		c.tabbed = true
		return true
	}
	n := len(c.items)
	if n == 0 || n == 1 && c.items[0].Label == c.word && k.String() != "tab" {
		return false
	}
	switch k.String() {
	case "down", "ctrl+n":
		c.move(1)
	case "up", "ctrl+p":
		c.move(n - 1)
	case "esc":
		*c = completion{word: c.word}
	case "enter":
		if c.word[0] == '/' { // a command is completed and run at once
			e.ReplaceWord(c.items[c.selected].Label)
			return false
		}
		if !c.moved {
			return false
		}
		fallthrough
	case "tab":
		c.accept(e)
	default:
		return false
	}
	return true
}

// move does nothing among the items of an earlier word, as picking one would lose what was typed since.
func (c *completion) move(by int) {
	if !c.listing {
		c.selected, c.moved = (c.selected+by)%len(c.items), true
	}
}

// accept puts the selected item in the word's place.
func (c *completion) accept(e wordEditor) {
	label := c.items[c.selected].Label
	if !strings.HasSuffix(label, "/") {
		label += " "
	}
	e.ReplaceWord(label)
}

func (c *completion) view(width, rows int) []string {
	column := 0
	for _, item := range c.items {
		column = max(column, min(paint.Width(item.Label), width/2))
	}
	var lines []string
	first := max(0, c.selected-rows+1)
	for i, item := range c.items[first:min(len(c.items), first+rows)] {
		label, mark, style := printable.Line(item.Label), "  ", paint.Plain
		if first+i == c.selected {
			mark, style = paint.Cyan.On("▸ "), paint.Cyan.With(paint.Bold)
		}
		gap := strings.Repeat(" ", max(0, column-paint.Width(label))+2)
		lines = append(lines, mark+style.On(label)+gap+paint.Faint.On(printable.Line(item.Detail)))
	}
	return lines
}
