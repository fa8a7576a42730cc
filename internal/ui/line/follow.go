package line

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"ambit/internal/agent"
	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/session/remote"
	"ambit/internal/text/hint"
)

// event shows e, and only then lets it change the mode, so that a prompt comes after all of a turn's output.
// Only this goroutine writes s.state, so it reads that without the lock.
func (s *dialogue) event(e session.Event) {
	s.show(e)
	switch {
	case e.Snapshot != nil:
		s.catchUp(e.Snapshot)
	case e.Turn != nil && e.Turn.By != s.seat.Actor && e.Turn.Typed != "" && e.Turn.Stage != session.Queued:
		s.Say(session.Note{Text: "\n" + cmp.Or(e.Turn.By.Name, "another terminal") + ": " + shorten(e.Turn.Typed)})
	case e.Closed != nil && e.Closed.Answer != nil && e.Closed.By != s.seat.Actor:
		if q, known := s.state.Question(e.Closed.ID); known && forPeople(q) {
			said := strings.Join(q.Words(*e.Closed.Answer), ", ")
			s.Say(session.Note{Text: strings.TrimSuffix("Answered by "+e.Closed.Answer.By+": "+said, ": ")})
		}
	case e.Ended != nil:
		s.showEnd(*e.Ended)
	}
	s.update(func() {
		s.state.Apply(e)
		for _, t := range s.state.Turns {
			s.seen = max(s.seen, t.ID)
		}
		for _, ended := range s.state.Ended {
			s.seen = max(s.seen, ended.ID)
		}
		if e.Ended != nil && e.Ended.ID == session.Opening {
			s.failure = e.Ended.Failure()
		}
		s.closing = s.closing || s.failure != nil || e.Ended != nil && e.Ended.Quit
	})
}

func (s *dialogue) catchUp(state *session.State) {
	if !s.open {
		s.greet(state.Status)
		for _, text := range state.Notices {
			s.printer.Show(agent.Event{What: agent.Notice{Text: text}})
		}
		defer s.Say(state.Recap())
	}
	s.replay(state.Messages, true)
	for _, call := range state.Calls {
		s.printer.Show(agent.Event{What: agent.ToolStarted{Call: call}})
	}
	s.Say(session.Note{Text: strings.Join(state.Reply, "")})
}

func (s *dialogue) greet(status session.Status) {
	s.open = true
	s.Say(session.Note{Text: describe(status) + "\n/help lists the commands."})
}

func (s *dialogue) showEnd(e session.Ended) {
	isOwn := func(t session.Turn) bool { return t.ID == e.ID && t.By == s.seat.Actor }
	own := slices.ContainsFunc(s.state.Turns, isOwn)
	if !own && e.ID != s.state.Running() {
		return
	}
	s.settle()
	switch kind := session.KindOf(e.Failure()); {
	case e.ID == session.Opening:
		if e.Err == nil && !e.Quit {
			s.greet(s.state.Status)
		}
	case kind == session.Interrupted:
		s.Say(session.Note{Text: "\nInterrupted."})
	case e.Err != nil:
		s.sayError(e.Err)
	case e.Detach && own:
		s.leaveIfDetached()
	case e.Command == "help" && own:
		s.Say(session.Note{Title: "Keys", Rows: keys()})
	case e.Copy != "" && own:
		s.showCopy(e.Copy)
	}
}

// leaveIfDetached makes Run return, if the session can go on without this terminal.
func (s *dialogue) leaveIfDetached() bool {
	err := s.detach()
	if err != nil {
		s.update(func() { s.ended, s.failure = true, err })
	}
	return err != nil
}

func (s *dialogue) sayError(err error) {
	s.Say(session.Note{Text: "ambit: " + err.Error() + "\n" + hint.Of(err)})
}

// put is a question.Asker. Ctrl-D declines. A terminal that has gone gives no answer, so the question waits.
func (s *dialogue) put(ctx context.Context, q question.Question) (question.Answer, error) {
	if !forPeople(q) {
		return question.Answer{}, question.ErrNoAnswer
	}
	if err := s.takeKeyboard(ctx); err != nil {
		return question.Answer{}, err
	}
	defer s.releaseKeyboard()
	for ctx.Err() == nil {
		a, err := s.ask(ctx, q)
		switch {
		case s.gone():
			s.update(func() { s.ended = true })
			return question.Answer{}, question.ErrNoAnswer
		case errors.Is(err, remote.ErrDetached):
			if s.leaveIfDetached() {
				return question.Answer{}, question.ErrNoAnswer
			}
		case errors.Is(err, question.ErrNoAnswer):
			return question.Answer{Declined: true}, nil
		default:
			return a, err
		}
	}
	return question.Answer{}, ctx.Err()
}
