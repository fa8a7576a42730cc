package tui

import (
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
)

// quietPeriod is how long the keyboard must be still, after a careful panel has been drawn, before the panel takes
// keys. It is longer than a slow link's round trip, and than the gap between two keys of someone who is still typing.
// It never makes a key an answer: only Enter does.
const quietPeriod = 600 * time.Millisecond

// A focus says whether keys go to a panel or to the draft. A careful panel appears without being asked for, so the
// person at the keyboard may not have noticed it.
type focus struct {
	seen     bool   // it has been on the screen for quietPeriod
	armed    bool   // it takes keys
	drafting bool   // the draft keeps the keys, however long the pause, until Tab
	dropped  bool   // the start of a password came too soon
	held     string // an answer's key, until Enter confirms it or another key shows it to be part of a word
	keyCount int    // counts keys, so that a timer can tell whether one came since it was set
}

func (p *panel) secret() bool { return p.field != nil && p.field.Masked }

// yieldKeys sends keys to the draft. If there is no draft, the panel takes them after quietPeriod. A password's panel
// never gives up the keys, or the password could be typed where it is visible.
func (m *model) yieldKeys(p *panel, sent bool) tea.Cmd {
	p.armed, p.drafting = false, p.careful && !p.secret() && (sent || m.editor.Value() != "")
	if !p.drawn {
		return nil
	}
	p.keyCount++
	keyCount := p.keyCount
	return after(quietPeriod, func(*model) tea.Cmd {
		p.seen, p.armed = true, p.armed || p.keyCount == keyCount && !p.drafting
		return nil
	})
}

// release gives the draft a key that has turned out to be no answer.
func (m *model) release(p *panel) {
	if p.held != "" {
		m.editor.Paste(p.held)
		p.held, p.selected, p.armed = "", -1, false
	}
}

func (m *model) panelKey(p *panel, k tea.KeyPressMsg) tea.Cmd {
	key := k.String()
	if p.held != "" && key == "enter" {
		return m.closePanel(p, outcome{picked: []int{p.selected}})
	}
	if p.held != "" && key == "backspace" {
		p.held, p.selected = "", -1
		return nil
	}
	if key != "esc" {
		m.release(p)
	}
	switch {
	case p.armed && key == "esc" && p.picked != nil: // back to the choices
		p.field, p.picked = nil, nil
		return nil
	case (p.armed || p.secret()) && (key == "esc" || key == "ctrl+c"):
		return m.leave(p)
	case p.armed && key == "enter" && p.field == nil && len(p.unread) > 0:
		m.scrollback.add(p.nextPart()...)
		return nil
	case p.armed && (!p.careful || p.takes(k)):
		return m.answer(p, k)
	case p.secret():
		p.dropped = true
		return m.yieldKeys(p, false)
	}
	sent := p.drafting && key == "enter"
	cmd, used := m.draftKey(k)
	switch {
	case used:
	case key == "tab" && p.seen:
		p.keyCount++
		p.armed, p.drafting = !p.armed, p.armed
		return nil
	case key == "ctrl+c" || key == "esc" && (p.interrupts || p.seen):
		return m.leave(p)
	}
	return tea.Batch(cmd, m.yieldKeys(p, sent))
}

// takes reports whether k means something to p. If not, the person who typed it may not have seen p.
func (p *panel) takes(k tea.KeyPressMsg) bool {
	switch key := k.String(); {
	case p.field != nil:
		return p.secret() || key != "tab"
	case key == "enter" || p.hotkey(key) >= 0:
		return true
	case p.hotkeys != "": // Up and Enter, meant for the history, must approve nothing
		return false
	default:
		return slices.Contains([]string{"up", "down", "ctrl+p", "ctrl+n"}, key) || key == "space" && p.marked != nil
	}
}

func (m *model) answer(p *panel, k tea.KeyPressMsg) tea.Cmd {
	o, answered := p.key(k)
	switch {
	case !answered:
	case p.field == nil && p.ownWords != "" && slices.Contains(o.picked, len(p.items)-1):
		p.askForWords(o.picked)
	case p.careful && k.Text != "":
		p.held, p.selected = k.Text, o.picked[0]
	default:
		return m.closePanel(p, o)
	}
	return nil
}

func (m *model) leave(p *panel) tea.Cmd {
	if p.interrupts {
		m.stop()
	}
	return m.closePanel(p, outcome{cancelled: true})
}

// paste never answers a question.
func (m *model) paste(text string) tea.Cmd {
	if len(m.panels) == 0 {
		m.editor.Paste(text)
		return nil
	}
	p := m.panels[0]
	switch m.release(p); {
	case p.armed && p.field != nil:
		p.field.Paste(strings.TrimRight(text, "\r\n"))
		return nil
	case p.secret():
		p.dropped = true
	default:
		m.editor.Paste(text)
	}
	return m.drafted()
}

// drafted makes a careful panel give up the keys when text has reached the draft without a key press.
func (m *model) drafted() tea.Cmd {
	if len(m.panels) == 0 || !m.panels[0].careful {
		return nil
	}
	return m.yieldKeys(m.panels[0], false)
}
