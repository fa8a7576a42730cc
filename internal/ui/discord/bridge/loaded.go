package bridge

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"ambit/internal/config"
	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/session/remote"
)

// A loadedSession is a thread's session while it is open. It is the thread's own, or a terminal's that it has joined.
type loadedSession struct {
	*session.Client
	t      *thread
	places config.Places
	server *remote.Server // for terminals to join; nil if the session is a terminal's
	close  func() error
	limits int // how many of the thread's limits the session has been given

	unloading    atomic.Bool
	muted        atomic.Bool   // nothing more of it may be posted
	ended        atomic.Bool   // by a terminal, or by `ambit session stop`
	terminalTurn atomic.Int64  // the running turn, if a terminal began it
	askAgain     chan struct{} // takes a token while a question waits with no buttons
	// unsettled are the questions whose post cannot show a terminal's answer any more.
	unsettled table[question.ID, *question.Question]

	// Only the goroutine that shows events sets these.
	lastAnswer string // from before it was loaded
	status     session.Status
	began      time.Time // of terminalTurn
	slash      bool      // terminalTurn is a slash command
}

func (t *thread) newLoadedSession(p *project) *loadedSession {
	return &loadedSession{t: t, places: p.Config().Places, askAgain: make(chan struct{})}
}

func (s *loadedSession) follow(held session.Session, after session.Seq) {
	s.Client = session.FollowFrom(held, after, session.Actor{Via: session.Chat}, s.show, s.ask)
	go func() {
		s.Wait()
		s.ended.Store(true)
		switch {
		case s.unloading.Load(), s.muted.Load():
		case s.joined():
			s.t.out.line("-# The terminal's session has ended. A message here resumes it.")
		default:
			s.t.out.line("-# The session was stopped on the host. A message here resumes it.")
		}
	}()
}

// joined reports whether the session is a terminal's.
func (s *loadedSession) joined() bool { return s.server == nil }

// watched reports whether a terminal has joined the thread's own session.
func (s *loadedSession) watched() bool { return s.server != nil && s.server.Clients() > 0 }

func (s *loadedSession) terminalAtWork() bool { return s.terminalTurn.Load() != 0 && !s.ended.Load() }

// unused reports whether unloading s would take nothing from anybody.
func (s *loadedSession) unused() bool {
	if s.ended.Load() {
		return true
	}
	state := s.State()
	return !s.joined() && !s.watched() && len(state.Jobs)+len(state.Turns) == 0
}

func (s *loadedSession) show(e session.Event) {
	switch {
	case s.muted.Load():
	case e.Agent != nil:
		s.t.view.show(*e.Agent)
	case e.Shared != nil:
		if s.terminalTurn.Load() == 0 { // The link holds its key, so a terminal's own share stays there.
			s.t.showLink(e.Shared.Text, e.Shared.URL)
		}
	case e.Opened != nil:
		s.lastAnswer = e.Opened.LastAnswer
	case e.Status != nil:
		s.status = *e.Status
	case e.Snapshot != nil:
		s.showSnapshot(e.Snapshot)
	case e.Turn != nil && e.Turn.By.Via == session.Terminal:
		s.showTerminalTurn(*e.Turn)
	case e.Ended != nil && int64(e.Ended.ID) == s.terminalTurn.Load():
		s.terminalTurn.Store(0)
		s.showTerminalEnd(*e.Ended)
	case e.Closed != nil:
		if q := s.unsettled.get(e.Closed.ID); q != nil && e.Closed.By.Via == session.Terminal {
			s.t.out.line(s.t.terminalOutcome(*q, *e.Closed.Answer) + " That is the answer that counts.")
		}
		s.unsettled.remove(e.Closed.ID)
	}
}

// showSnapshot says where a session stands as the thread joins it, or after the thread has fallen behind.
func (s *loadedSession) showSnapshot(state *session.State) {
	if s.joined() && s.status.ID == "" {
		s.t.out.line("-# Joined " + s.t.plain(state.Status.ID, maxTitle) + ", which is live in a terminal.")
		if state.Running() == 0 {
			s.t.say(lastAnswer(state.Messages))
		}
	}
	s.status = state.Status
	s.terminalTurn.Store(0)
	running := func(turn session.Turn) bool { return turn.Stage == session.Working && turn.By.Via == session.Terminal }
	if i := slices.IndexFunc(state.Turns, running); i >= 0 {
		s.showTerminalTurn(state.Turns[i])
	}
}

func (s *loadedSession) showTerminalTurn(turn session.Turn) {
	if turn.Stage == session.Working {
		if !s.stillAdmitted() {
			return
		}
		_, _, s.slash = session.SplitCommand(turn.Typed)
		s.began = time.Now()
		s.terminalTurn.Store(int64(turn.ID))
	}
	taken := turn.Stage == session.Working || turn.Stage == session.Steering
	if taken && strings.TrimSpace(turn.Typed) != "" && !session.LooksLikeCommand(turn.Typed) {
		s.t.out.line("» **At the terminal:** " + s.t.plain(strings.ReplaceAll(turn.Typed, "\n", " "), 3*maxTitle))
	}
}

func (s *loadedSession) showTerminalEnd(ended session.Ended) {
	switch {
	case ended.Err != nil && ended.Command == "" && !s.slash: // A slash command's error is the terminal's own business.
		s.t.report(ended.Err)
	case ended.Answer != "":
		s.t.out.line(s.t.footer(s.places, s.status, time.Since(s.began)))
	}
}

// ask is a question.Asker. If Discord has no answer, the question waits for as long as a terminal could give one.
func (s *loadedSession) ask(ctx context.Context, q question.Question) (question.Answer, error) {
	if q.ForTerminal || s.muted.Load() {
		s.awaitTerminal(ctx, nil)
		return question.Answer{Declined: true}, ctx.Err()
	}
	for unanswered := s.t.unanswered.Load(); ; {
		a, err := s.t.ask(ctx, q)
		if q.Kind == question.Recheck || errors.As(err, new(*session.ClosedError)) {
			return a, err
		}
		s.unsettled.putNew(q.ID, &q)
		if err == nil || !s.awaitTerminal(ctx, s.askAgain) {
			return a, err
		}
		s.t.unanswered.Store(unanswered)
		if ctx.Err() != nil {
			return a, err
		}
		s.unsettled.remove(q.ID)
	}
}

// awaitTerminal waits until ctx ends or wake gives a token. It reports false once no terminal is left to answer.
func (s *loadedSession) awaitTerminal(ctx context.Context, wake <-chan struct{}) bool {
	for s.joined() || s.watched() {
		select {
		case <-ctx.Done():
			return true
		case <-wake:
			return true
		case <-time.After(tick):
		}
	}
	return false
}
