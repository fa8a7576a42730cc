package line

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/text/hint"
)

// longestLine is where Linux's line editing begins to drop what is typed.
const longestLine = 4095

var (
	errInterrupt = errors.New("interrupted") // by Ctrl-C
	errLongLine  = errors.New("the terminal cuts a line off at 4,095 bytes, and this one reached that")
)

type dialogue struct {
	*ui
	client     *session.Client
	first      []string
	interrupts chan os.Signal
}

// Run holds a session until the person quits or the input ends. After a hang-up
// or SIGTERM it returns context.Canceled, with the partial turn stored. Any first lines are sent as if typed.
func Run(ctx context.Context, opts session.Options, terminal *Terminal, out io.Writer, first ...string) (err error) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGTERM)
	defer stop()
	s := &dialogue{ui: newUI(terminal, out), first: first, interrupts: make(chan os.Signal, 1)}
	signal.Notify(s.interrupts, os.Interrupt)
	defer signal.Stop(s.interrupts)

	local := session.Open(opts)
	s.client = session.Follow(local, session.Actor{Via: session.Terminal}, s.show, s.ask)
	defer func() {
		err = errors.Join(local.Close(), err)
		s.client.Wait()
		if status := s.client.State().Status; status.Resumable {
			s.Say(session.Note{Text: "To come back: ambit -s " + status.ID})
		}
	}()
	var opening session.Ended
	err = s.interruptibly(ctx, func(ctx context.Context) error {
		opening = s.client.Ready(ctx)
		return opening.Failure()
	})
	if errors.Is(err, errInterrupt) {
		return context.Canceled
	}
	if err != nil || opening.Quit {
		return err
	}
	s.Say(session.Note{Text: describe(s.client.State().Status) + "\n/help lists the commands."})
	return s.converse(ctx)
}

func (s *dialogue) converse(ctx context.Context) error {
	for leaving := false; ; {
		var line string
		err := s.interruptibly(ctx, func(ctx context.Context) (err error) {
			line, err = s.read(ctx)
			return err
		})
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errInterrupt) && !leaving:
			leaving = true
			s.Say(session.Note{Text: "Ctrl-C again quits."})
			continue
		case errors.Is(err, errLongLine):
			s.Say(session.Note{
				Text: "ambit: " + err.Error() +
					"\nIt was not sent. Break it with a backslash and Enter, or save it and attach it as @file.",
			})
			continue
		case errors.Is(err, errInterrupt), errors.Is(err, question.ErrNoAnswer):
			return nil
		case err != nil:
			return err
		}
		leaving = false
		var ended session.Ended
		err = s.interruptibly(ctx, func(ctx context.Context) error {
			ended = s.client.Do(ctx, session.Input{Text: line})
			return ended.Failure()
		})
		s.settle()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case ended.Quit:
			return nil
		case errors.Is(err, errInterrupt):
			s.Say(session.Note{Text: "\nInterrupted."})
		case err != nil:
			s.Say(session.Note{Text: "ambit: " + err.Error() + "\n" + hint.Of(err)})
		case ended.Command == "help":
			s.Say(session.Note{Title: "Keys", Rows: keys()})
		case ended.Copy != "":
			s.showCopy(ended.Copy)
		}
	}
}

// read takes a line, and the next one too after a trailing backslash.
func (s *dialogue) read(ctx context.Context) (string, error) {
	for len(s.first) > 0 {
		line := s.first[0]
		if s.first = s.first[1:]; line != "" {
			return line, nil
		}
	}
	var text strings.Builder
	for prompt := promptFor(s.client.State().Status); ; prompt = "... " {
		line, err := s.ReadLine(ctx, prompt)
		if len(line) >= longestLine {
			return "", errLongLine
		}
		line, more := strings.CutSuffix(line, `\`)
		if text.WriteString(line); err != nil || !more {
			return text.String(), err
		}
		text.WriteByte('\n')
	}
}

// interruptibly runs step, and returns errInterrupt if Ctrl-C made it fail.
func (s *dialogue) interruptibly(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-s.interrupts:
			cancel(errInterrupt)
		case <-ctx.Done():
		}
	}()
	err := step(ctx)
	cancel(nil)
	<-watched
	if err != nil && errors.Is(context.Cause(ctx), errInterrupt) {
		return errInterrupt
	}
	return err
}
