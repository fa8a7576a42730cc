package tui

import (
	"context"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/ui/tui/editor"
	"ambit/internal/ui/tui/paint"
)

// ui puts the session's questions, by messages to the goroutine that draws.
type ui struct{ send func(tea.Msg) }

// ask is a question.Asker.
func (u *ui) ask(ctx context.Context, q question.Question) (question.Answer, error) {
	p := panelFor(q)
	if p == nil { // It is for another front end.
		<-ctx.Done()
		return question.Answer{}, ctx.Err()
	}
	p.done = make(chan outcome, 1)
	u.send(change(func(m *model) tea.Cmd {
		m.panels = append(m.panels, p)
		return nil
	}))
	select {
	case o := <-p.done:
		return answerOf(q, p, o), nil
	case <-ctx.Done():
		u.send(change(func(m *model) tea.Cmd { return m.withdraw(p) }))
		return question.Answer{}, ctx.Err()
	}
}

func panelFor(q question.Question) *panel {
	switch q.Kind {
	case question.Approval:
		return approvalPanel(q)
	case question.Password:
		return passwordPanel(q)
	case question.Interview:
		return interviewPanel(q)
	case question.Menu, question.Share:
		return menuPanel(q)
	case question.Field:
		return fieldPanel(q)
	default:
		return nil
	}
}

func answerOf(q question.Question, p *panel, o outcome) question.Answer {
	a := question.Answer{Text: strings.TrimSpace(o.text)}
	switch {
	case o.cancelled:
		return question.Answer{Declined: true}
	case q.Kind == question.Password:
		a.Text = o.text
	case q.Kind == question.Approval:
		a.Picked = q.Choose(approvalKeys[p.hotkeys[o.picked[0]]]).Picked
	default: // An interview's last item only leads to the person's own words.
		a.Picked = slices.DeleteFunc(slices.Clone(o.picked), func(i int) bool { return i >= len(q.Options) })
	}
	return a
}

func itemsOf(q question.Question) (items []session.Item) {
	for _, option := range q.Options {
		items = append(items, session.Item{Label: option.Label, Detail: option.Detail})
	}
	return items
}

func menuPanel(q question.Question) *panel {
	p := &panel{title: q.Title, colour: paint.Cyan, items: itemsOf(q), selected: q.Selected, careful: q.Careful}
	if q.Careful {
		p.colour, p.selected = paint.Yellow, -1
	}
	return p
}

func fieldPanel(q question.Question) *panel {
	p := &panel{title: q.Title, example: q.Example, colour: paint.Cyan, field: editor.New(nil)}
	p.field.Masked = q.Secret
	return p
}
