package remote

import (
	"context"
	"iter"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"ambit/internal/session"
	"ambit/internal/session/question"
)

// A stub is a session with one event and a state, which counts what reaches it.
type stub struct {
	Source
	state           session.State
	shown, answered int
}

func (*stub) About() session.About { return session.About{Stored: true} }

func (s *stub) Watch(context.Context, session.Seq) iter.Seq[session.Event] {
	return func(yield func(session.Event) bool) {
		if yield(session.Event{Snapshot: &s.state}) {
			s.shown++
		}
	}
}

func (s *stub) Answer(session.Actor, question.ID, question.Answer) error {
	s.answered++
	s.state.Questions = nil
	return nil
}

func TestOnlyWhatAClientHasDoneCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &stub{}
		server := NewServer(source, nil)
		defer server.Close()
		ours, theirs := net.Pipe()
		server.start(theirs, true)
		client := Inherit(ours)
		defer client.Close()

		for range client.Watch(t.Context(), session.Now) {
			if synctest.Wait(); source.shown != 0 {
				t.Error("an event counted as shown while the client was still at it")
			}
		}
		session.Current(t.Context(), client)
		if synctest.Wait(); source.shown != 1 {
			t.Errorf("%d events counted as shown", source.shown)
		}
		for _, a := range []question.Answer{question.Failed(question.ErrNoAnswer), {Declined: true}} {
			if err := client.Answer(session.Actor{}, 1, a); err != nil {
				t.Error(err)
			}
		}
		if source.answered != 1 {
			t.Errorf("%d answers reached the session", source.answered)
		}
	})
}

// detached returns the keeper of a session whose last client has just left.
func detached(t *testing.T, state session.State) *keeper {
	k := &keeper{Server: NewServer(&stub{state: state}, nil), news: func() func() []string { return nil }}
	k.socket = &socket{path: t.TempDir()}
	k.left <- struct{}{}
	return k
}

func TestAMenuThatWasLeftOpenKeepsNoSessionLive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := detached(t, session.State{Questions: []question.Question{{ID: 1, ForTerminal: true}}})
		ctx, cancel := context.WithTimeout(t.Context(), 3*IdleLife)
		defer cancel()
		if k.wait(ctx, nil); ctx.Err() != nil {
			t.Error("the session did not end")
		}
	})
}

func TestADetachedSessionEndsOnlyWhenItHasNothingToDo(t *testing.T) {
	const patience = 3 * IdleLife
	for want, state := range map[Activity]session.State{
		Idle: {}, Running: {Turns: []session.Turn{{ID: 2}}}, Waiting: {Questions: []question.Question{{ID: 1}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			k := detached(t, state)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			began := time.Now() // The clock of this bubble is not the real one.
			k.wait(ctx, nil)
			life := patience
			if want == Idle {
				life = IdleLife
			}
			if got := k.info().Activity; got != want || time.Since(began) != life {
				t.Errorf("a session that is %s was %s, and lived for %s", want, got, time.Since(began))
			}
		})
	}
}
