package tui

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/session"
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
		// A Tab after a file's name was meant to complete it, even if no file matches.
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
		return nil, true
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
