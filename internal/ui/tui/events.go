package tui

import (
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/agent"
	"ambit/internal/session"
	"ambit/internal/ui/tui/editor"
)

// event shows e. Until it returns, m.state is as it was before e.
func (m *model) event(e session.Event) (cmd tea.Cmd) {
	switch {
	case e.Agent != nil:
		m.feed.event(*e.Agent)
	case e.Snapshot != nil:
		m.catchUp(e.Snapshot)
	case e.Opened != nil && e.Opened.Recap != nil:
		m.feed.replay(e.Opened.Messages)
		m.feed.note(*e.Opened.Recap)
	case e.Turn != nil && e.Turn.Stage == session.Working:
		m.began, m.stopping = time.Now(), false
		if line := e.Turn.Typed; strings.HasPrefix(line, "/") && session.LooksLikeCommand(line) {
			m.feed.prompt(line)
		}
	case e.Ended != nil:
		cmd = m.ended(*e.Ended)
	case e.Closed != nil && e.Closed.Answer != nil:
		if q, known := m.state.Question(e.Closed.ID); known {
			m.answered(q, *e.Closed.Answer, e.Closed.By != m.session.Actor)
		}
	case e.Note != nil:
		m.feed.note(*e.Note)
	case e.Shared != nil:
		m.feed.note(e.Shared.Note())
	case e.Progress != nil:
		m.progress = progress{e.Progress.Label, e.Progress.Done, e.Progress.Total}
	}
	m.state.Apply(e)
	return tea.Batch(cmd, m.tick())
}

// catchUp shows the state of a session that this terminal has joined, or has fallen behind.
func (m *model) catchUp(state *session.State) {
	first := m.state.Status.ID == ""
	m.feed.settle()
	if first {
		for _, text := range state.Notices {
			m.feed.event(agent.Event{What: agent.Notice{Text: text}})
		}
	}
	m.feed.replay(state.Messages)
	if first {
		m.began = time.Now()
		m.feed.note(state.Recap())
		m.loadHistory()
	}
	for _, call := range state.Calls {
		m.feed.event(agent.Event{What: agent.ToolStarted{Call: call}})
	}
	for _, text := range state.Reply {
		m.feed.write(text, false)
	}
}

func (m *model) ended(e session.Ended) tea.Cmd {
	own, wasRunning := m.own[e.ID], e.ID == m.state.Running()
	delete(m.own, e.ID)
	if wasRunning {
		m.stopping, m.progress = false, progress{}
		m.feed.settle()
	}
	switch kind := session.KindOf(e.Failure()); {
	case e.ID == session.Opening:
		m.failure = e.Failure()
		m.loadHistory()
	case kind == session.Interrupted && wasRunning:
		next := "Say what to do instead, or press Enter to go on."
		m.feed.note(session.Note{Tone: session.Warning, Title: "Interrupted.", Text: next})
	case kind == session.Interrupted || kind == session.Late:
	case e.Err != nil:
		m.feed.failure(e.Err.Text, e.Err.Hint)
	case e.Detach && own:
		m.detach()
	case e.Command == "help" && own:
		m.feed.note(keysNote())
	case e.Copy != "" && own:
		sent := "Sent to your terminal's clipboard. In tmux, that needs `set -g set-clipboard on`."
		m.feed.note(session.Note{Tone: session.Good, Text: sent})
		return tea.SetClipboard(e.Copy) // OSC 52 reaches the person's own machine through SSH and tmux.
	}
	return nil
}

func (m *model) loadHistory() {
	draft, history := m.editor.Value(), m.session.History()
	m.editor = editor.New(history.Lines)
	m.editor.SetValue(draft)
	if history.Draft {
		m.feed.note(session.Note{Text: "Up brings back what you were typing when ambit last ended."})
	}
}
