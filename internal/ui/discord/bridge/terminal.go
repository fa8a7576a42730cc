package bridge

import (
	"context"
	"errors"
	"slices"
	"strings"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/session/remote"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

// visit connects to the session with that id if it is live in a terminal, and otherwise returns nil.
// The caller closes the client.
func (b *Bridge) visit(p *project, id string) (*remote.Client, error) {
	cfg := p.Config()
	info, found, err := remote.Find(cfg.Places.Data, id, p.Keys())
	if !found {
		b.log(err) // It may be about any other session.
		return nil, nil
	}
	client, err := remote.Visit(info, p.Keys(), session.Visitor{
		Conversation: id, Service: b.chatDefaults.Service, Address: b.projects.api,
		Root: cfg.Places.Root, Rules: session.RulesDigest(cfg), Restrict: b.opts.Restrict, KeepsPrompts: !b.offDisk,
	})
	return client, explainOpenError(err, id)
}

// atTerminal reports whether row's session is live in a terminal. It fails if that session does not admit the bridge.
func (b *Bridge) atTerminal(ctx context.Context, row state.Thread) (bool, error) {
	p, err := b.projectOf(ctx, row)
	if err != nil {
		return false, err
	}
	defer b.projects.release(p)
	client, err := b.visit(p, row.Session)
	if client != nil {
		client.Close()
	}
	return client != nil, err
}

// joinTerminal returns nil if no terminal has the session.
func (t *thread) joinTerminal(p *project, id string) (*loadedSession, error) {
	client, err := t.b.visit(p, id)
	if client == nil {
		return nil, err
	}
	t.redactor.Store(t.b.redactor.Fresh()) // The session has redacted its own secrets. This one knows the bridge's.
	t.joined.Store(true)
	s := t.newLoadedSession(p)
	s.close = func() error {
		client.Close()
		return nil
	}
	s.follow(client, session.Now)
	s.Ready(t.b.ctx)
	return s, nil
}

// rejoin brings a session that has a thread back within reach: it posts the open question again, or joins the terminal.
func (in invocation) rejoin(row state.Thread) error {
	t, err := in.thread(discord.ID(row.ID))
	if t == nil {
		return err
	}
	if s := t.session.Load(); s != nil && !s.ended.Load() {
		select {
		case s.askAgain <- struct{}{}:
		default:
		}
		return nil
	}
	live, err := in.atTerminal(in.ctx, row)
	if live {
		in.resumeIn(t)
	}
	return err
}

// stillAdmitted checks the project's perimeter again before a terminal's turn is posted, as a job does for its own.
// If Discord is no longer within it, the thread leaves the session.
func (s *loadedSession) stillAdmitted() bool {
	if !s.joined() {
		return true
	}
	t, row := s.t, s.t.record()
	p, err := t.b.projectOf(t.b.ctx, row)
	if err == nil {
		t.b.projects.release(p)
		return true
	}
	s.muted.Store(true)
	t.block("⨯ This thread has left the terminal's session", "", "error.txt", explain(err))
	t.b.log(s.close())
	return false
}

// hasTerminal reports whether a question of the thread's session can also be answered at a terminal.
func (t *thread) hasTerminal() bool {
	s := t.session.Load()
	return t.joined.Load() || s != nil && s.watched()
}

func (t *thread) timeoutOutcome() string {
	if t.hasTerminal() {
		return "⌛ Expired here, but it still waits at the terminal. /resume brings the buttons back."
	}
	return "⌛ Expired: nobody answered in time, so it was refused."
}

// withdrawnOutcome ends the poll for q once ctx has ended. The error is a *session.ClosedError if a terminal answered.
func (t *thread) withdrawnOutcome(ctx context.Context, q question.Question) (string, error) {
	closed, seen := errors.AsType[*session.ClosedError](context.Cause(ctx))
	switch {
	case seen && closed.Answer != nil:
		return t.terminalOutcome(q, *closed.Answer), closed
	case !seen && t.joined.Load():
		return "⌛ Expired: this thread is no longer joined to the terminal's session.", ctx.Err()
	}
	return "⌛ Expired: the work was stopped before anyone answered.", ctx.Err()
}

func (t *thread) terminalOutcome(q question.Question, a question.Answer) string {
	by := " by " + t.plain(a.By, maxLabel) + " at the terminal."
	switch {
	case q.Kind == question.Interview && !a.Declined:
		return "✅ " + t.plain(strings.Join(q.Words(a), ", "), maxLabel) + ", answered" + by
	case q.Kind == question.Password && !a.Declined:
		return "✅ Answered" + by
	case q.Chosen(a) == question.Deny:
		return "❌ Denied" + by
	}
	return accepted(q.Chosen(a)) + by
}

// lastAnswer is what the model last said among messages.
func lastAnswer(messages []transcript.Message) string {
	for _, m := range slices.Backward(messages) {
		for _, part := range m.Parts {
			if m.Role == model.Assistant && part.Kind == transcript.Text && !part.Synthetic {
				return part.Text
			}
		}
	}
	return ""
}
