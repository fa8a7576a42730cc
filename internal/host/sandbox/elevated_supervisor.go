package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/term"
)

// reserve keeps an idle supervisor of that user and group for a sudo that is about to run. It may return nil.
func (r *Runner) reserve(account string) *supervisor {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.supervisors {
		if s.account == account && s.idle() {
			s.reserved = true
			s.served++
			return s
		}
	}
	return nil
}

// release ends the caller's reservation of a supervisor, which it has not given a command. s may be nil.
func (r *Runner) release(s *supervisor, keep bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s != nil && s.reserved {
		s.reserved = false
		r.rest(s, !keep)
	}
}

// register takes over a reserved supervisor that a keeper beneath outside has started.
func (r *Runner) register(s *supervisor, outside *Process) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		s.link.close()
		return errSessionEnded
	}
	process, _ := os.FindProcess(s.pid) // It cannot fail on Unix.
	r.supervisors = append(r.supervisors, s)
	r.background.Go(func() {
		unfinished := r.listen(s)
		close(s.resolved)
		s.link.close()
		if unfinished != nil {
			unfinished.handle(message{Failure: "the command's supervisor ended, so it was stopped", Gone: true}, nil)
		}
		<-outside.Exited() // Only then is it ambit's child.
		if awaitExit(process); unfinished != nil {
			endOrphans()
		}
	})
	return nil
}

// resolve offers a command to a reserved supervisor.
func (r *Runner) resolve(ctx context.Context, s *supervisor, o *offer, files []*os.File) (*resolved, error) {
	_ = s.link.send(message{Offer: o}, files...) // If it has died, its listener says so.
	select {
	case m, alive := <-s.resolved:
		if !alive {
			return nil, errors.New("the command's supervisor ended before the command could start")
		} else if m.Failure != "" {
			return nil, errors.New(m.Failure)
		}
		return m.Resolved, nil
	case <-ctx.Done():
		r.release(s, false) // Its answer must not be taken for the next command's. Nobody can reserve it again.
		return nil, ctx.Err()
	}
}

// runBeneath has a reserved supervisor run p. The command never gets the terminal on which sudo takes passwords. It
// has one of its own, unless its streams are a terminal already.
func (r *Runner) runBeneath(s *supervisor, p *Process, order *start, c Command, folder []*os.File) (err error) {
	var tty *terminal
	if !slices.ContainsFunc(c.Stdio[:], func(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }) {
		if tty, err = r.openTerminal(&c); err != nil {
			return fmt.Errorf("making a terminal for the command: %w", err)
		}
		defer c.terminal.Close()
		defer func() {
			if err != nil {
				tty.close()
			}
		}()
	}
	files, closeNull, err := order.place(c)
	if err != nil {
		return err
	}
	defer closeNull()
	if order.Dir == "" {
		files = append(files, folder...)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errSessionEnded
	}
	if err := s.take(p, order, files); err != nil {
		return fmt.Errorf("starting the command's supervisor: %w", err)
	}
	if tty != nil {
		r.background.Go(func() { tty.serve(p) })
	}
	return nil
}
