package line

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"

	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/session/remote"
	"ambit/internal/text/hint"
)

// longestLine is where Linux's line editing begins to drop what is typed.
const longestLine = 4095

var (
	errInterrupt = errors.New("interrupted") // by Ctrl-C
	errEnded     = errors.New("the session has ended")
	errChanged   = errors.New("the session has gone into another mode")
	errLongLine  = errors.New("the terminal cuts a line off at 4,095 bytes, and this one reached that")
)

// A mode says what the keyboard is for. Another terminal can change it at any time.
type mode int

const (
	atWork mode = iota
	atPrompt
	atQuestion
	atEnd
)

type dialogue struct {
	*ui
	seat       *remote.Seat
	interrupts chan os.Signal
	keyboard   chan struct{} // holds a token while the terminal is read

	// These belong to the goroutine of Run.
	first    string
	partial  strings.Builder // the lines that ended in a backslash
	leaving  bool            // Ctrl-C has been pressed once
	typedEOF bool            // Ctrl-D was pressed during the turn

	mu      sync.Mutex
	state   session.State // as far as it has been shown
	sent    session.TurnID
	seen    session.TurnID
	open    bool
	closing bool
	ended   bool
	failure error // what Run returns at the end
	mode    mode
	changed context.CancelCauseFunc
}

// Run shows a session until it ends, the person detaches, or ctx ends. It returns context.Canceled after a hang-up,
// and remote.ErrDetached after /detach. The line first, if any, is sent as if typed. The caller leaves the seat.
func Run(ctx context.Context, seat *remote.Seat, terminal *Terminal, out io.Writer, first string) error {
	s := &dialogue{
		ui: newUI(terminal, out), seat: seat, first: first, interrupts: make(chan os.Signal, 1), sent: session.Opening,
		keyboard: make(chan struct{}, 1),
	}
	terminal.detaches = true
	signal.Notify(s.interrupts, os.Interrupt)
	defer signal.Stop(s.interrupts)
	client := seat.Follow(s.event, s.put)
	go func() {
		client.Wait()
		s.update(func() { s.ended = true })
	}()
	for {
		mode, step, done := s.nextStep(ctx)
		var err error
		switch mode {
		case atEnd:
			err = errEnded
		case atPrompt:
			err = s.prompt(step)
		default:
			err = s.wait(step, mode)
		}
		done()
		switch {
		case ctx.Err() != nil || s.gone():
			return context.Canceled
		case errors.Is(err, errEnded):
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.failure
		case errors.Is(context.Cause(step), errInterrupt):
			s.interrupt(mode)
		case err != nil && !errors.Is(err, context.Canceled):
			return err
		}
	}
}

// nextStep returns the mode, and a context that ends with it or at Ctrl-C.
func (s *dialogue) nextStep(ctx context.Context) (mode, context.Context, func()) {
	step, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-s.interrupts:
			if cancel(errInterrupt); !errors.Is(context.Cause(step), errInterrupt) {
				_ = s.seat.Cancel(s.seat.Actor, session.Running) // The mode has just changed.
			}
		case <-step.Done():
		}
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed = cancel
	return s.mode, step, func() {
		cancel(nil)
		<-watched
	}
}

// update makes a change under the lock, and ends the current step if that has changed the mode.
func (s *dialogue) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	holdsUs := func(t session.Turn) bool { return t.Stage != session.Aside || t.By == s.seat.Actor }
	next := atPrompt
	switch {
	case s.ended || s.state.Quit:
		next = atEnd
	case slices.ContainsFunc(s.state.Questions, forPeople):
		next = atQuestion
	case s.closing || s.seen < s.sent || slices.ContainsFunc(s.state.Turns, holdsUs):
		next = atWork
	}
	if next != s.mode && s.changed != nil {
		s.changed(errChanged)
	}
	s.mode = next
}

func (s *dialogue) takeKeyboard(ctx context.Context) error {
	select {
	case s.keyboard <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *dialogue) releaseKeyboard() { <-s.keyboard }

func forPeople(q question.Question) bool { return q.Kind != question.Recheck }

func (s *dialogue) interrupt(during mode) {
	if during != atPrompt {
		_ = s.seat.Cancel(s.seat.Actor, session.Running) // It may have just ended.
		s.typedEOF = false
		select {
		case s.keyboard <- struct{}{}:
			s.in.Reset(s.tty) // Ctrl-C drops what was typed ahead.
			s.releaseKeyboard()
		default: // A question has it.
		}
		return
	}
	s.partial.Reset()
	if s.leaving {
		s.submit(session.Input{Kind: session.BuiltIn, Name: "quit"})
		return
	}
	s.leaving = true
	s.Say(session.Note{Text: "Ctrl-C again quits."})
}

// wait lets a turn or a question take its course. What is typed meanwhile stays for later, unless it is /detach.
func (s *dialogue) wait(ctx context.Context, during mode) error {
	if during == atQuestion {
		s.typedEOF = false
		<-ctx.Done()
		return nil
	}
	if err := s.takeKeyboard(ctx); err != nil {
		return err
	}
	line, err := s.peekLine(ctx)
	if session.IsDetach(line) {
		s.in.Reset(s.tty)
	}
	s.releaseKeyboard()
	if session.IsDetach(line) {
		return s.detach()
	}
	if s.typedEOF = s.typedEOF || errors.Is(err, question.ErrNoAnswer); !s.gone() {
		<-ctx.Done()
	}
	return nil
}

func (s *dialogue) detach() error {
	if err := s.seat.CheckDetach(); err != nil {
		s.sayError(err)
		return nil
	}
	return remote.ErrDetached
}

// prompt reads one input, and submits it.
func (s *dialogue) prompt(ctx context.Context) error {
	line, err := s.read(ctx)
	switch {
	case errors.Is(err, errLongLine):
		s.sayError(hint.With(err,
			"It was not sent. Break it with a backslash and Enter, or save it and attach it as @file."))
	case errors.Is(err, remote.ErrDetached):
		return s.detach()
	case errors.Is(err, question.ErrNoAnswer) && !s.gone():
		s.submit(session.Input{Kind: session.BuiltIn, Name: "quit"})
	case err != nil:
		return err
	default:
		s.submit(session.Input{Text: line})
	}
	return nil
}

func (s *dialogue) submit(in session.Input) {
	s.leaving = false
	id, err := s.seat.Submit(s.seat.Actor, in)
	late := session.KindOf(err) == session.Late
	if err != nil && !late {
		s.sayError(err)
	}
	s.update(func() { s.sent, s.closing = max(s.sent, id), s.closing || late })
}

// read takes a line, and the next one too after a trailing backslash.
func (s *dialogue) read(ctx context.Context) (string, error) {
	if line := s.first; line != "" {
		s.first = ""
		return line, nil
	}
	if err := s.takeKeyboard(ctx); err != nil {
		return "", err
	}
	defer s.releaseKeyboard()
	if s.typedEOF && s.in.Buffered() == 0 {
		s.typedEOF = false
		return "", question.ErrNoAnswer
	}
	for {
		prompt := "... "
		if s.partial.Len() == 0 {
			s.mu.Lock()
			prompt = promptFor(s.state.Status)
			s.mu.Unlock()
		}
		line, err := s.ReadLine(ctx, prompt)
		if err != nil {
			return "", err
		}
		if len(line) >= longestLine {
			s.partial.Reset()
			return "", errLongLine
		}
		line, more := strings.CutSuffix(line, `\`)
		if s.partial.WriteString(line); !more {
			defer s.partial.Reset()
			return s.partial.String(), nil
		}
		s.partial.WriteByte('\n')
	}
}
