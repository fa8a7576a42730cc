package tui

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/session"
	"ambit/internal/text/printable"
	"ambit/internal/ui/tui/paint"
)

const againToQuit = "Press Ctrl-C again to quit."

func (m *model) key(k tea.KeyPressMsg) tea.Cmd {
	flashed := m.flash
	m.flash = ""
	if len(m.panels) > 0 {
		return m.panelKey(m.panels[0], k)
	}
	if cmd, used := m.draftKey(k); used {
		return cmd
	}
	switch k.String() {
	case "tab":
		// A Tab after a file's name was meant to complete it, though a slow host may not have listed it yet.
		if m.state.Status.ID != "" && !strings.HasPrefix(m.editor.Word(), "@") {
			m.submit(session.Input{Kind: session.NextAgent})
		}
	case "esc":
		m.stop()
	case "ctrl+c":
		if flashed == againToQuit {
			m.quit()
		} else {
			m.stop()
			m.flash = againToQuit
		}
	case "ctrl+d":
		m.quit()
	case "ctrl+o":
		m.flash = m.feed.toggleOutput()
	case "ctrl+t":
		m.flash = m.feed.toggleThinking()
	case "ctrl+z":
		return tea.Suspend
	case "ctrl+l":
		return tea.ClearScreen
	}
	return nil
}

// draftKey acts on the keys that write or send the draft.
func (m *model) draftKey(k tea.KeyPressMsg) (cmd tea.Cmd, used bool) {
	switch key := k.String(); {
	case m.offers.key(k, m.editor) || m.editor.Update(k):
		return m.complete(), true
	case key == "enter":
		m.enter()
		return nil, true
	case key == "ctrl+g":
		return m.editOutside(), true
	case key == "ctrl+c" && m.editor.Value() != "":
		m.editor.SetValue("")
		m.offers = completion{}
		return nil, true
	}
	return nil, false
}

func (m *model) enter() {
	if word, continued := strings.CutSuffix(m.editor.Word(), `\`); continued {
		m.editor.ReplaceWord(word + "\n")
		return
	}
	m.offers = completion{}
	if line := strings.TrimSpace(m.editor.Submit()); session.IsDetach(line) {
		m.detach()
	} else {
		m.submit(session.Input{Text: line})
	}
}

func keysNote() session.Note {
	return session.Note{Title: "Keys", Rows: [][2]string{
		{"Enter", "send; during a turn, steer its next step"},
		{"Alt-Enter, Ctrl-J", "new line; so does a trailing backslash"},
		{"Tab", "complete, or switch agent"},
		{"Up, Ctrl-R", "go through the history, or search it"},
		{"Ctrl-G", "write the prompt in $EDITOR"},
		{"Ctrl-O", "expand tool output"},
		{"Ctrl-T", "show or hide reasoning"},
		{"Esc", "interrupt"},
		{"Ctrl-C", "clear the line; twice, quit"},
	}}
}

// A completion is what is on offer for the word at the cursor.
type completion struct {
	word     string
	items    []session.Item
	selected int
	moved    bool
}

// complete looks for completions outside the UI's goroutine, because a folder may be slow to list.
func (m *model) complete() tea.Cmd {
	word, c := m.editor.Word(), m.session
	if word == m.offers.word {
		return nil
	}
	m.offers.word = word
	if m.editor.Searching() ||
		!strings.HasPrefix(word, "@") && (!strings.HasPrefix(word, "/") || word != m.editor.Value()) {
		m.offers = completion{word: word}
		return nil
	}
	if word[0] == '/' {
		m.offers = completion{word: word, items: c.Complete(word)}
		return nil
	}
	return func() tea.Msg {
		items := c.Complete(word)
		return change(func(m *model) tea.Cmd {
			if m.offers.word == word {
				m.offers = completion{word: word, items: items}
			}
			return nil
		})
	}
}

type wordEditor interface{ ReplaceWord(string) }

// key handles k, and reports whether the completion has consumed it.
func (c *completion) key(k tea.KeyPressMsg, e wordEditor) bool {
	n := len(c.items)
	if n == 0 || n == 1 && c.items[0].Label == c.word && k.String() != "tab" {
		return false
	}
	label := c.items[c.selected].Label
	switch k.String() {
	case "down", "ctrl+n":
		c.selected, c.moved = (c.selected+1)%n, true
	case "up", "ctrl+p":
		c.selected, c.moved = (c.selected+n-1)%n, true
	case "esc":
		c.items = nil
	case "enter":
		if c.word[0] == '/' { // a command is completed and run at once
			e.ReplaceWord(label)
			return false
		}
		if !c.moved {
			return false
		}
		fallthrough
	case "tab":
		if !strings.HasSuffix(label, "/") {
			label += " "
		}
		e.ReplaceWord(label)
	default:
		return false
	}
	return true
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
