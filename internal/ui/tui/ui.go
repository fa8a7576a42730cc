package tui

import (
	"context"
	"strings"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/host/gate"
	"ambit/internal/session"
	"ambit/internal/ui/tui/editor"
	"ambit/internal/ui/tui/paint"
)

// ui implements session.UI for the goroutines that do the work, by messages to the one that draws.
type ui struct {
	send  func(tea.Msg)
	ended <-chan struct{}
}

func (u *ui) do(c change) { u.send(c) }

func (u *ui) apply(f func(*model)) {
	u.do(func(m *model) tea.Cmd {
		f(m)
		return nil
	})
}

func (u *ui) Show(e agent.Event) { u.send(e) }

func (u *ui) Replay(messages []transcript.Message) {
	u.apply(func(m *model) { m.feed.replay(messages) })
}

func (u *ui) Say(n session.Note) { u.apply(func(m *model) { m.feed.note(n) }) }

func (u *ui) Progress(label string, done, total int64) {
	u.apply(func(m *model) { m.progress = progress{label, done, total} })
}

// Copy uses OSC 52, which reaches the person's own machine through SSH and tmux.
func (u *ui) Copy(text string) {
	u.do(func(*model) tea.Cmd { return tea.SetClipboard(text) })
	u.Say(session.Note{Tone: session.Good, Text: "Sent to your terminal's clipboard. In tmux, that needs `set -g set-clipboard on`."})
}

// ask shows p, and waits for its outcome. Backing out is session.ErrCancelled.
func (u *ui) ask(ctx context.Context, p *panel) (outcome, error) {
	p.done = make(chan outcome, 1)
	u.apply(func(m *model) { m.panels = append(m.panels, p) })
	select {
	case o := <-p.done:
		if !o.cancelled {
			return o, nil
		}
		if ctx.Err() == nil {
			return o, session.ErrCancelled
		}
	case <-ctx.Done():
		u.do(func(m *model) tea.Cmd { return m.closePanel(p, outcome{cancelled: true}) })
	case <-u.ended:
		if ctx.Err() == nil {
			return outcome{}, gate.ErrNoAnswer
		}
	}
	return outcome{}, ctx.Err()
}

func (u *ui) Choose(ctx context.Context, menu session.Menu) (int, error) {
	if len(menu.Items) == 0 {
		return 0, session.ErrCancelled
	}
	p := &panel{title: menu.Title, colour: paint.Cyan, items: menu.Items, selected: menu.Selected, careful: menu.Careful}
	if menu.Careful {
		p.colour, p.selected = paint.Yellow, -1
	}
	o, err := u.ask(ctx, p)
	if err != nil {
		return 0, err
	}
	return o.picked[0], nil
}

func fieldPanel(f session.Field) *panel {
	p := &panel{title: f.Title, example: f.Example, colour: paint.Cyan, field: editor.New(nil)}
	p.field.Masked = f.Secret
	return p
}

func (u *ui) Input(ctx context.Context, f session.Field) (string, error) {
	o, err := u.ask(ctx, fieldPanel(f))
	return strings.TrimSpace(o.text), err
}
