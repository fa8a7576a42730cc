package tui

import (
	"sync/atomic"
	"time"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/session"
	"ambit/internal/session/remote"
	"ambit/internal/text/hint"
	"ambit/internal/ui/tui/editor"
	"ambit/internal/version"
)

// A change is work for the UI's own goroutine, which alone touches the model.
type change func(*model) tea.Cmd

// A model is the state of the UI.
type model struct {
	opts    Options
	session *remote.Seat
	state   session.State
	failure error // why the session could not be opened, or remote.ErrDetached
	over    bool  // the person has detached, or the connection has ended

	ignoreInterruptUntil atomic.Int64 // SIGINT is ignored until this time, in Unix nanoseconds

	width      int
	height     int
	liveHeight int // of the last view
	colour     bool

	scrollback scrollback
	reflow     reflow
	feed       feed
	editor     *editor.Editor
	offers     completion
	panels     []*panel // the first is shown, and the others wait
	flash      string   // shown in place of the status line until the next key

	stopping bool // the running turn has been interrupted
	began    time.Time
	ticking  bool
	progress progress
	own      map[session.TurnID]bool // the turns that were submitted here, and have not ended
}

func newModel(s *remote.Seat, o Options) *model {
	getenv := o.Getenv
	m := &model{session: s, opts: o, width: 80, height: 24, editor: editor.New(nil), colour: getenv("NO_COLOR") == ""}
	m.own = map[session.TurnID]bool{}
	m.reflow.rewraps = rewraps(getenv("TERM"))
	m.feed = feed{out: &m.scrollback, home: getenv("HOME"), width: m.width, thinking: o.Thinking}
	return m
}

func (m *model) Init() tea.Cmd {
	m.scrollback.block(banner(version.String())...)
	if m.opts.Prompt != "" {
		m.submit(session.Input{Text: m.opts.Prompt})
	}
	return nil
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case change:
		cmd = msg(m)
	case session.Event:
		cmd = m.event(msg)
	case tea.WindowSizeMsg:
		m.width, m.height = max(msg.Width, 20), max(msg.Height, 6)
		m.feed.width, m.scrollback.sized = m.width, true
	case tea.SuspendMsg: // it arrives once the program is back
		m.reflow.wipe()
	case tea.KeyPressMsg:
		cmd = m.key(msg)
	case tea.PasteMsg:
		cmd = m.paste(msg.Content)
	}
	return m, tea.Batch(cmd, m.complete(), m.next())
}

// next returns the next thing to do: print the scrollback, then show a panel that waits for it, and last quit.
func (m *model) next() tea.Cmd {
	if m.scrollback.waiting() {
		return m.scrollback.schedule()
	}
	if m.state.Quit || m.over {
		return tea.Quit
	}
	return m.present()
}

// tick moves the timer while something runs, and costs nothing otherwise.
func (m *model) tick() tea.Cmd {
	if m.ticking || !m.busy() || len(m.panels) > 0 {
		return nil
	}
	m.ticking = true
	return after(spinEvery, func(m *model) tea.Cmd {
		m.ticking = false
		return m.tick()
	})
}

func after(d time.Duration, c change) tea.Cmd {
	return tea.Tick(d, func(time.Time) tea.Msg { return c })
}

func (m *model) busy() bool { return m.state.Running() != 0 }

// submit hands in to the session, which decides whether it runs, steers or waits.
func (m *model) submit(in session.Input) {
	id, err := m.session.Submit(m.session.Actor, in)
	if err == nil {
		m.own[id] = true
	} else if session.KindOf(err) != session.Late {
		m.feed.failure(err.Error(), hint.Of(err))
	}
}

func (m *model) stop() { m.stopping = m.session.Cancel(m.session.Actor, session.Running) == nil }

func (m *model) detach() {
	if err := m.session.CheckDetach(); err != nil {
		m.feed.failure(err.Error(), hint.Of(err))
		return
	}
	m.over, m.failure = true, remote.ErrDetached
}

func (m *model) quit() {
	m.submit(session.Input{Kind: session.Draft, Text: m.editor.Value()})
	m.submit(session.Input{Kind: session.BuiltIn, Name: "quit"})
	m.stopping = len(m.state.Jobs) == 0 // With jobs, the person is asked first.
}
