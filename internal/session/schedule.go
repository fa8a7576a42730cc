package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"ambit/internal/session/question"
)

// A schedule is what waits and what runs. Only the owner's goroutine touches it, and the methods in this file
// run there, apart from Submit and Cancel. The work of a turn has a goroutine of its own.
type schedule struct {
	lastTurn TurnID
	running  *turn
	queue    []*turn
	steers   []*turn // given to the running turn, and not yet in the conversation
	asides   int
	finished bool // the Quit event has been sent

	handovers  sequence // of steers
	asideOrder sequence

	lastQuestion question.ID
	questions    map[question.ID]*openQuestion
}

// A sequence runs functions one after another, each on a goroutine that lasts only as long as it does.
type sequence struct{ last chan struct{} }

func (q *sequence) add(f func()) {
	before, done := *q, make(chan struct{})
	q.last = done
	go func() {
		defer close(done)
		before.wait(context.Background())
		f()
	}()
}

// wait returns when all that had been added to this copy has run, or ctx ends.
func (q *sequence) wait(ctx context.Context) {
	if q.last == nil {
		return
	}
	select {
	case <-q.last:
	case <-ctx.Done():
	}
}

// Submit implements Session.
func (s *Local) Submit(by Actor, in Input) (TurnID, error) {
	return s.submit(by, in, nil)
}

func (s *Local) submit(by Actor, in Input, check func() error) (id TurnID, err error) {
	err = s.request(func() error {
		if s.life.Err() != nil {
			return errEnded()
		}
		t := s.newTurn(by, in)
		id, t.check = t.ID, check
		s.place(t)
		return nil
	})
	return id, err
}

func (s *Local) newTurn(by Actor, in Input) *turn {
	s.lastTurn++
	t := &turn{Local: s, Turn: Turn{ID: s.lastTurn, By: by}, input: in, work: (*turn).perform}
	if in.Kind == Typed || in.Kind == Prompt && by.Via == Chat {
		t.Typed = in.Text
	}
	return t
}

// place decides whether t runs now, runs aside or waits.
func (s *Local) place(t *turn) {
	switch busy := s.running != nil; {
	case t.input.Steers != 0 && (!busy || s.running.ID != t.input.Steers):
		s.end(t, errMissedTurn())
	case t.input.Kind == Draft:
		s.keepQueued()
		s.runAside(t)
	case busy && t.input.Kind == Attribute && t.input.Waits: // The running turn is still somebody else's.
		s.queue = append(s.queue, t)
		s.setStage(t, Queued)
	case t.input.isSetting(), busy && t.mayRunDuringTurn():
		s.runAside(t)
	case !busy:
		s.run(t)
	case t.input.isEmptyLine():
		s.end(t, nil)
	default:
		s.queue = append(s.queue, t)
		s.setStage(t, Queued)
		s.steer()
	}
}

func errMissedTurn() error { return late("the turn that it was to join has ended") }

func (s *Local) setStage(t *turn, stage Stage) {
	public := t.Turn
	public.Stage = stage
	s.emit(Event{Turn: &public})
}

func (s *Local) run(t *turn) {
	ctx, interrupt := context.WithCancel(s.life)
	s.running, t.interrupt = t, interrupt
	s.setStage(t, Working)
	settings := s.asideOrder
	go func() {
		defer interrupt()
		settings.wait(ctx) // An agent that was chosen before a prompt is the one that gets it.
		err := t.carryOut(ctx)
		s.do(func() {
			s.running = nil
			s.end(t, err)
			s.dropQueued(errMissedTurn(), func(queued *turn) bool { return queued.input.Steers == t.ID })
			s.advance()
		})
	}()
}

func (s *Local) runAside(t *turn) {
	s.setStage(t, Aside)
	s.inBackground(func() {
		err := t.carryOut(s.life)
		s.do(func() { s.end(t, err) })
	})
}

// inBackground runs f after the asides before it. The session does not close until it has.
func (s *Local) inBackground(f func()) {
	s.asides++
	s.asideOrder.add(func() {
		f()
		s.do(func() {
			s.asides--
			s.advance()
		})
	})
}

// end sends the Ended event of t.
func (s *Local) end(t *turn, err error) {
	ended := t.result
	ended.ID, ended.Quit = t.ID, errors.Is(err, errQuit)
	ended.Detach = errors.Is(err, errDetach)
	if !ended.Quit && !ended.Detach && !errors.Is(err, errBackedOut) {
		ended.Err = Describe(err)
	}
	s.emit(Event{Ended: &ended})
	if ended.Quit || t.ID == Opening && err != nil {
		s.stop()
	}
}

// advance starts the next turn if none is running, or sends the Quit event if the session has quit.
func (s *Local) advance() {
	switch {
	case s.running != nil:
	case len(s.queue) > 0:
		next := s.queue[0]
		s.queue = slices.Delete(s.queue, 0, 1)
		s.run(next)
	case s.life.Err() != nil && s.asides == 0 && !s.finished:
		s.finished = true
		s.emit(Event{Quit: true})
		close(s.drained)
	}
}

// stop interrupts all work and takes no more.
func (s *Local) stop() {
	s.quit()
	s.keepQueued()
	s.dropQueued(errEnded(), func(*turn) bool { return true })
}

// keepQueued saves as drafts the lines that wait at a terminal, which may now never run.
func (s *Local) keepQueued() {
	for _, t := range s.queue {
		if t.By.Via == Terminal && t.Typed != "" && !t.kept {
			t.kept = true
			s.inBackground(func() { s.keepDraft(t.Typed) })
		}
	}
}

func (s *Local) takeQueued(wanted func(*turn) bool) (taken []*turn) {
	s.queue = slices.DeleteFunc(s.queue, func(t *turn) bool {
		if !wanted(t) {
			return false
		}
		taken = append(taken, t)
		return true
	})
	return taken
}

func (s *Local) dropQueued(why error, unwanted func(*turn) bool) bool {
	dropped := s.takeQueued(unwanted)
	for _, t := range dropped {
		s.end(t, why)
	}
	return len(dropped) > 0
}

// Cancel implements Session.
func (s *Local) Cancel(by Actor, id TurnID) error {
	return s.request(func() error {
		named := func(t *turn) bool { return t.ID == id }
		if t := s.running; t != nil && cmp.Or(id, t.ID) == t.ID {
			t.interruptedBy = by
			t.interrupt()
			return nil
		}
		if s.dropQueued(context.Canceled, named) || s.endSteers(context.Canceled, named) {
			return nil
		}
		return late(fmt.Sprintf("turn %d is neither running nor waiting", id))
	})
}
