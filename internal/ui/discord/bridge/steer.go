package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"ambit/internal/record/audit"
	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/ui/discord/state"
)

// answer runs j as a custom command if it is one, and otherwise as a prompt that later messages may steer.
func (t *thread) answer(ctx context.Context, s *loadedSession, j *job) (string, error) {
	in, err := t.input(ctx, s, j)
	if err == nil {
		err = t.start(j)
	}
	if err != nil {
		return "", err
	}
	t.talking.Store(true)
	defer t.talking.Store(false)
	in.Waits = true // A terminal may have begun a turn.
	turn := s.Begin(actor(j.Author), in)
	if in.Kind == session.Prompt {
		t.takeSteers(ctx, turn.ID)
		t.b.working.Go(t.steer)
	}
	ended := turn.Wait(ctx)
	t.takeSteers(ctx, 0)
	t.steering.Wait()
	return ended.Answer, ended.Failure()
}

// input puts j on record, and makes the session's input of it.
func (t *thread) input(ctx context.Context, s *loadedSession, j *job) (session.Input, error) {
	if err := t.attribute(ctx, s, j, audit.Prompted); err != nil {
		return session.Input{}, err
	}
	in, err := t.compose(ctx, j)
	if name, arguments, custom := customOf(s, j); custom {
		in.Kind, in.Name, in.Text = session.Custom, name, arguments
	}
	return in, err
}

func (t *thread) takeSteers(ctx context.Context, turn session.TurnID) {
	t.feeding.Lock()
	defer t.feeding.Unlock()
	t.turn, t.turnCtx = turn, ctx
}

// steer hands waiting messages to the turn that is running. They dismiss its open ask.
func (t *thread) steer() {
	t.feeding.Lock()
	defer t.feeding.Unlock()
	if t.turn == 0 || t.turnCtx.Err() != nil {
		return
	}
	s := t.session.Load()
	joins := func(j *job) bool {
		_, _, custom := customOf(s, j) // It needs a turn of its own.
		return j.steers() && !custom
	}
	for _, j := range t.pull(joins) {
		open := t.poll.Load()
		in, err := t.input(t.b.ctx, s, j)
		if err != nil {
			t.steerEnded(j, err)
			continue
		}
		steer := t.beginSteer(s, j, in, t.turn)
		t.steering.Go(func() { t.steerEnded(j, steer.wait(context.Background())) })
		steer.dismiss(open)
	}
}

// A pendingSteer is a message on its way into a running turn.
type pendingSteer struct {
	*session.Pending
	t      *thread
	author state.Person
	ticket string
}

// beginSteer gives in a ticket. It waits for the next step, which a long command can put off, so its author's rights
// are checked again.
func (t *thread) beginSteer(s *loadedSession, j *job, in session.Input, turn session.TurnID) pendingSteer {
	in.Steers, in.Ticket = turn, rand.Text()
	t.steers.putNew(in.Ticket, j)
	return pendingSteer{Pending: s.Begin(actor(j.Author), in), t: t, author: j.Author, ticket: in.Ticket}
}

func (p pendingSteer) wait(ctx context.Context) error {
	defer p.t.steers.remove(p.ticket)
	return p.Wait(ctx).Failure()
}

// dismiss ends the poll, if there is one, once the turn has taken the steer.
func (p pendingSteer) dismiss(open *poll) {
	if p.Taken() && open != nil {
		open.end("↪️ Dismissed by a new message from "+mention(p.author), supersededError{p.author})
	}
}

// steerTerminal hands j to a turn that a terminal has begun. It reports false if j needs a turn of its own.
func (t *thread) steerTerminal(ctx context.Context, s *loadedSession, j *job) (joined bool, err error) {
	turn := session.TurnID(s.terminalTurn.Load())
	if _, _, custom := customOf(s, j); turn == 0 || custom || !j.steers() {
		return false, nil
	}
	open := t.poll.Load()
	in, err := t.input(ctx, s, j)
	if err != nil {
		return false, err
	}
	steer := t.beginSteer(s, j, in, turn)
	t.b.working.Go(func() { steer.dismiss(open) })
	if err = steer.wait(ctx); session.KindOf(err) == session.Late {
		return false, nil
	}
	return true, err
}

// steerEnded forgets a job that has joined the conversation or has failed. A job that came too late for the running
// turn waits for a turn of its own.
func (t *thread) steerEnded(j *job, err error) {
	switch {
	case err != nil && t.b.ctx.Err() != nil: // At shutdown, it stays queued.
	case session.KindOf(err) == session.Late:
		t.mu.Lock()
		defer t.mu.Unlock()
		later := slices.IndexFunc(t.queue, func(other *job) bool { return !other.steers() || other.Seq > j.Seq })
		if later < 0 {
			later = len(t.queue)
		}
		t.queue = slices.Insert(t.queue, later, j)
	default:
		t.report(err)
		t.finish(j, "", err)
	}
}

// recheck tells the session whether the author of a steer may still prompt.
func (t *thread) recheck(q question.Question) (question.Answer, error) {
	j := t.steers.get(q.Subject)
	if j == nil {
		return question.Answer{Declined: true}, nil
	}
	if _, err := t.confirmPrompter(j.Author); err != nil {
		if t.joined.Load() { // A failure would leave the question open.
			return question.Answer{Declined: true}, nil
		}
		return question.Answer{}, errors.New(explain(err))
	}
	return question.Answer{}, nil
}
