package remote

import (
	"errors"

	"ambit/internal/agent"
	"ambit/internal/session"
	"ambit/internal/session/question"
)

// ErrDetached is what a terminal returns when the person has left on purpose.
var ErrDetached = errors.New("detached")

// A Seat is a terminal's place at a session.
type Seat struct {
	*Client
	Actor session.Actor
	// Joined says that the session was live before this terminal came.
	Joined bool

	follower *session.Client
	// These belong to the follower's goroutine until it has ended.
	quit      bool
	ownQuit   bool
	own       map[session.TurnID]bool
	lastWords []string
}

// Follow is session.Follow, and is called once. A terminal that has joined starts with a snapshot.
// Nothing is shown after the Quit event: notices that come later are in the Parting.
func (s *Seat) Follow(show func(session.Event), ask question.Asker) *session.Client {
	after := session.Beginning
	if s.Joined {
		after = session.Now
	}
	s.own = map[session.TurnID]bool{session.Opening: !s.Joined}
	s.follower = session.FollowFrom(s.Client, after, s.Actor, func(e session.Event) {
		if !s.quit {
			show(e)
		}
		s.note(e)
	}, ask)
	return s.follower
}

func (s *Seat) note(e session.Event) {
	switch {
	case e.Quit:
		s.quit = true
	case e.Turn != nil && e.Turn.By == s.Actor:
		s.own[e.Turn.ID] = true
	case e.Ended != nil:
		s.ownQuit = s.ownQuit || e.Ended.Quit && s.own[e.Ended.ID]
		delete(s.own, e.Ended.ID)
	case e.Agent != nil && s.quit:
		if notice, ok := e.Agent.What.(agent.Notice); ok {
			s.lastWords = append(s.lastWords, notice.Text)
		}
	}
}

// CheckDetach returns an error if the session would end without this terminal.
func (s *Seat) CheckDetach() error {
	_, err := s.call(request{Op: opCheckDetach})
	return err
}

// A Parting is how a terminal has left its session.
type Parting struct {
	Farewell
	Status    session.Status
	Lost      bool     // the session's process went away with no word
	Elsewhere bool     // this terminal did not ask for the session's end
	Notices   []string // that came as the session closed
}

// Leave gives up the seat. With end, the session ends unless another client holds it.
func (s *Seat) Leave(end bool) Parting {
	r, err := s.call(request{Op: opLeave, End: end})
	if r.Farewell.Ended {
		s.follower.Wait()
	}
	s.Close()
	s.follower.Wait()
	state := s.follower.State()
	r.Farewell.Ended = r.Farewell.Ended || state.Quit
	return Parting{
		Farewell: r.Farewell, Status: state.Status, Notices: s.lastWords,
		Lost: err != nil && !state.Quit, Elsewhere: state.Quit && !s.ownQuit,
	}
}
