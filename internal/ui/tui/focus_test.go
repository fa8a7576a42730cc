package tui

import (
	"testing"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/session/question"
)

// No timer fires here, so everything comes too soon, which a test through a terminal could not be sure of.
func TestAPasswordThatComesTooSoonStaysOutOfTheDraft(t *testing.T) {
	var o Options
	o.Getenv = func(string) string { return "" }
	m, p := newModel(nil, o), fieldPanel(question.Question{Secret: true})
	m.editor.SetValue("my draft")
	p.careful, m.panels = true, []*panel{p}
	for _, msg := range []tea.Msg{
		tea.WindowSizeMsg{Width: 80, Height: 24}, tea.PasteMsg{Content: "h0rse"}, tea.KeyPressMsg{Code: 'h', Text: "h"},
	} {
		m.Update(msg)
	}
	if m.editor.Value() != "my draft" || p.field.Value() != "" || p.drafting {
		t.Fatalf("the draft is %q, the password %q, and the focus %+v", m.editor.Value(), p.field.Value(), p.focus)
	}
}

func TestTheRestOfAPasswordThatIsNoLongerAskedStaysOutOfTheDraft(t *testing.T) {
	var o Options
	o.Getenv = func(string) string { return "" }
	m, p := newModel(nil, o), fieldPanel(question.Question{Secret: true})
	p.done, m.panels = make(chan outcome, 1), []*panel{p}
	m.Update(tea.WindowSizeMsg{Width: 80, Height: 24})
	p.armed = true
	m.Update(tea.KeyPressMsg{Code: 'h', Text: "h"})
	m.withdraw(p)
	m.Update(tea.KeyPressMsg{Code: '0', Text: "0"})
	if m.editor.Value() != "" {
		t.Fatalf("the draft is %q", m.editor.Value())
	}
	if m.Update(tea.KeyPressMsg{Code: tea.KeyEnter}); len(m.panels) != 0 {
		t.Fatal("Enter did not close the panel")
	}
}
