package tui

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/agent"
	"ambit/internal/session"
	"ambit/internal/text/hint"
	"ambit/internal/ui/tui/editor"
	"ambit/internal/version"
)

// A change is work for the UI's own goroutine, which alone touches the model.
type change func(*model) tea.Cmd

// A model is the state of the UI.
type model struct {
	ctx     context.Context
	opts    Options
	ui      *ui
	opened  opened
	working sync.WaitGroup
	failure error // why the console could not be opened

	deafUntil atomic.Int64 // SIGINT is ignored until this time, in Unix nanoseconds

	console    *session.Console // nil until it is open
	status     session.Status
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

	interrupt context.CancelFunc // set while something runs
	stopping  bool
	began     time.Time
	ticking   bool
	progress  progress
	queued    []string      // lines to run once that is done
	steers    []string      // prompts that the model has yet to get
	steered   chan struct{} // closed once the last of them has been handed over
	quitting  bool
}

func newModel(ctx context.Context, o Options) *model {
	m := &model{ctx: ctx, opts: o, width: 80, height: 24, editor: editor.New(nil), colour: o.Console.App.Getenv("NO_COLOR") == ""}
	m.reflow.rewraps = rewraps(o.Console.App.Getenv("TERM"))
	m.feed = feed{out: &m.scrollback, home: o.Console.App.Getenv("HOME"), width: m.width, thinking: o.Thinking}
	if o.Prompt != "" {
		m.queued = []string{o.Prompt}
	}
	return m
}

func (m *model) Init() tea.Cmd {
	m.scrollback.block(banner(version.String())...)
	return m.start(func(ctx context.Context) error { return m.opened.open(ctx, m.opts.Console, m.ui) })
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case change:
		cmd = msg(m)
	case agent.Event:
		m.event(msg)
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
	return m, tea.Batch(cmd, m.next())
}

// next keeps things moving: first the scrollback, then a panel that waits for it, and last a quit.
func (m *model) next() tea.Cmd {
	if m.scrollback.waiting() {
		return m.scrollback.schedule()
	}
	if m.quitting && m.interrupt == nil {
		return tea.Quit
	}
	return m.present()
}

func (m *model) event(e agent.Event) {
	switch e.What.(type) {
	case agent.Streamed, agent.ToolOutput:
	case agent.Prompted:
		if e.Depth == 0 && len(m.steers) > 0 {
			m.steers = m.steers[1:]
		}
	default:
		m.refresh()
	}
	m.feed.event(e)
}

func (m *model) refresh() {
	if m.console != nil {
		m.status = m.console.Status()
	}
}

// start runs one thing at a time, away from the UI's goroutine.
func (m *model) start(do func(context.Context) error) tea.Cmd {
	ctx, cancel := context.WithCancel(m.ctx)
	m.interrupt, m.began, m.stopping = cancel, time.Now(), false
	m.working.Go(func() {
		defer cancel()
		err := do(ctx)
		m.ui.do(func(m *model) tea.Cmd { return m.finished(err) })
	})
	return m.tick()
}

// tick moves the timer while something runs, and costs nothing otherwise.
func (m *model) tick() tea.Cmd {
	if m.ticking || m.interrupt == nil || len(m.panels) > 0 {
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

func (m *model) finished(err error) tea.Cmd {
	stopped := m.stopping
	m.interrupt, m.stopping, m.progress = nil, false, progress{}
	m.feed.settle()
	if m.console == nil {
		if m.console = m.opened.get(); m.console == nil {
			if m.quitting = true; !quiet(err) {
				m.failure = err
			}
			return nil
		}
		draft := m.editor.Value()
		m.editor = editor.New(m.console.History())
		m.editor.SetValue(draft)
		if m.console.HasDraft() {
			m.feed.note(session.Note{Text: "Up brings back what you were typing when ambit last ended."})
		}
	}
	m.refresh()
	switch {
	case errors.Is(err, session.ErrQuit):
		m.quitting = true
	case stopped && err != nil:
		m.feed.note(session.Note{Tone: session.Warning, Title: "Interrupted.", Text: "Say what to do instead, or press Enter to go on."})
	case err != nil && !quiet(err):
		m.feed.failure(err.Error(), hint.Of(err))
	}
	return m.proceed(err == nil || stopped || quiet(err))
}

// proceed takes up what was typed while something ran.
func (m *model) proceed(withSteers bool) tea.Cmd {
	switch {
	case m.quitting || m.interrupt != nil || m.console == nil:
		return nil
	case withSteers && m.console.Waiting():
		return m.start(m.console.Continue)
	case len(m.queued) > 0:
		line := m.queued[0]
		m.queued = m.queued[1:]
		return m.submit(line)
	}
	return nil
}

func isCommand(line string) bool {
	word, _, _ := strings.Cut(line, " ")
	return strings.HasPrefix(line, "!") || strings.HasPrefix(word, "/") && strings.Count(word, "/") == 1
}

func (m *model) submit(line string) tea.Cmd {
	c := m.console
	switch {
	case m.interrupt == nil && c != nil:
		if strings.HasPrefix(line, "/") && isCommand(line) {
			m.feed.prompt(line)
		}
		return m.start(func(ctx context.Context) error { return c.Submit(ctx, line) })
	case line == "":
	case line == "/quit" || line == "/exit" || line == "/q":
		m.quit()
	case c == nil || isCommand(line):
		m.queued = append(m.queued, line)
	default:
		m.steer(line)
	}
	return nil
}

// steer hands a prompt to the running turn. It may attach files, and so ask, which is why it has a goroutine.
func (m *model) steer(line string) {
	c, before, done := m.console, m.steered, make(chan struct{})
	m.steers, m.steered = append(m.steers, line), done
	m.working.Go(func() {
		defer close(done)
		if before != nil {
			<-before
		}
		err := c.Steer(m.ctx, line)
		m.ui.do(func(m *model) tea.Cmd {
			if err != nil && len(m.steers) > 0 {
				m.steers = m.steers[:len(m.steers)-1]
				m.feed.failure(err.Error(), hint.Of(err))
			}
			return m.proceed(true)
		})
	})
}

func (m *model) stop() {
	if m.interrupt != nil {
		m.stopping = true
		m.interrupt()
	}
}

func (m *model) quit() {
	m.quitting = true
	m.stop()
}
