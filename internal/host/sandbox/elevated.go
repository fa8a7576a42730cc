package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/term"

	"ambit/internal/policy/effect"
)

// An elevated is ambit's side of a command that runs in the sandbox beneath sudo.
type elevated struct {
	caller *Process
	key    string
	offer  offer
	// streams are the caller's own, if the command cannot have the keeper's because those carry the binary.
	streams []*os.File

	started chan struct{} // closed once process is set
	process *Process
	ended   chan struct{} // closed once the keeper has gone, or will never come
	failure error
}

// serve waits for the keeper that outside is to start, and runs the command under that keeper's supervisor.
func (e *elevated) serve(invited *invitation, outside *Process) {
	defer close(e.ended)
	present, left := context.WithCancel(context.Background())
	defer left()
	go func() {
		<-outside.Exited()
		invited.close()
		left()
	}()
	keeper, supervisor, err := e.greet(invited, outside)
	if keeper != nil {
		defer keeper.close()
		err = e.start(present, keeper, supervisor)
	}
	if closeAll(e.streams); e.process == nil {
		e.failure = err
		return
	}
	close(e.started)
	p := e.process
	go func() {
		code, _ := p.Wait()
		_ = keeper.send(message{Code: code})
	}()
	for m, _, err := keeper.receive(); err == nil; m, _, err = keeper.receive() {
		p.Signal(m.Signal)
	}
	select {
	case <-p.Exited():
	default: // sudo has killed its keeper, as it does at the end of a time limit.
		p.Stop()
	}
	_, e.failure = p.Wait()
}

// greet waits for the keeper, and sends it a link for itself and one for its supervisor. It makes them while sudo
// starts. With no links and no error, sudo has said why it ran nothing.
func (e *elevated) greet(invited *invitation, outside *Process) (keeper, supervisor *link, err error) {
	defer invited.close()
	if err := e.limitSupervisor(); err != nil {
		return nil, nil, err
	}
	keeper, keepers, err := openLink()
	if err != nil {
		return nil, nil, explainShortage(err)
	}
	defer closeAll(keepers)
	supervisor, supervisors, err := openLink()
	if err != nil {
		keeper.close()
		return nil, nil, explainShortage(err)
	}
	defer closeAll(supervisors)
	// A long command line fills the link until the keeper reads it. If none comes, nobody needs it.
	go func(l *link) { _ = l.send(message{Offer: &e.offer}) }(keeper)
	conn, absent := invited.await(outside.supervisor.pid)
	if absent == nil {
		err = errors.Join(sendFiles(conn, []byte{0}, slices.Concat(keepers, supervisors)), syscall.Close(conn))
	}
	if absent != nil || err != nil {
		keeper.close()
		supervisor.close()
		return nil, nil, err
	}
	return keeper, supervisor, nil
}

// limitSupervisor puts the supervisor's floor in the offer.
func (e *elevated) limitSupervisor() error {
	r := e.caller.runner
	temp, tempErr := r.temporary()
	terms, err := e.caller.monitor.Terms()
	f, place := newFloor(r.opts.Host, terms, temp), e.caller.saving.place
	e.offer.ABI, e.offer.Writable = f.abi, f.writable
	e.offer.Stores, e.offer.InMemory, e.offer.Operator = place.Stores, place.InMemory, os.Geteuid()
	return errors.Join(err, tempErr)
}

// start sets e.process, unless the command cannot or may not start. It takes the supervisor's link over.
func (e *elevated) start(ctx context.Context, keeper, l *link) error {
	defer func() {
		if e.process == nil {
			l.close()
		}
	}()
	m, files, err := keeper.receive()
	defer closeAll(files)
	if err != nil || m.Hello == nil {
		return nil // The keeper has said why.
	} else if len(files) < 3 {
		return explainShortage(syscall.EMFILE)
	}
	h := m.Hello
	_ = l.send(message{}, files[3:]...) // If the supervisor has died, the next message fails too.

	r, monitor := e.caller.runner, e.caller.monitor
	temp, tempErr := r.temporary()
	terms, err := monitor.Terms()
	if err = errors.Join(err, tempErr); err != nil {
		return err
	}
	p := newProcess(r, monitor)
	p.rules, p.elevator, p.caller = terms.Rules, e.key, e.caller
	order := &start{
		Program: h.Program, Argv: h.Argv, Env: h.Env, Scratch: temp.scratch, Elevator: e.key, Ambit: os.Getpid(),
		Features: r.opts.Host.Features, Rules: terms.Rules, State: terms.State,
	}
	order.Features.FreeListing = terms.FreeListing
	order.Undo = p.saveChanges(terms.Undo, h.User)
	// Other users cannot enter the session's folder, and a package's scripts run as other users.
	if name, _ := e.offer.Call.SystemProgram(); h.User == 0 && temp.root != "" && !isPackageManager(name) {
		order.Env = override(override(order.Env, "TMPDIR="+temp.scratch), e.offer.Call.Assigns...)
		if path := lookup(order.Env, "PATH"); path != "" {
			order.Env = override(order.Env, "PATH="+temp.offerLooks(h.Argv, path)+":"+path)
			order.Looks, p.looksAsRoot = true, true
		}
	}
	c := Command{Argv: []string{supervisorName}, Stdio: [3]*os.File(files)}
	if e.streams != nil {
		c.Stdio = [3]*os.File(e.streams)
	}
	err = r.admit(order, p)
	if err == nil {
		err = p.judgeFirst(ctx, h)
	}
	if err == nil {
		err = r.adoptSupervisor(&supervisor{pid: h.Supervisor, link: l, retired: true}, p, order, c)
	}
	if err != nil {
		p.end()
		return err
	}
	p.follow(terms)
	e.process = p
	return nil
}

// judgeFirst judges and records the command's own program, now that its file is known. The broker sees only later ones.
func (p *Process) judgeFirst(ctx context.Context, h *hello) error {
	names := slices.Compact([]string{strings.TrimPrefix(h.Argv[0], "-"), h.File.Typed, h.File.Real})
	a := effect.Access{Permission: effect.Bash, Path: h.File, Names: names, Args: h.Argv[1:]}
	if err := p.request(ctx, a); err != nil {
		return notRun(err)
	}
	entry := programEntry(a)
	p.noteLimitedPrograms([]string{entry})
	p.monitor.Record(effect.Activity{Programs: []string{entry}})
	return nil
}

// adoptSupervisor has a supervisor that a keeper has started run p. The command never gets the terminal on which sudo
// takes passwords. It has one of its own, unless its streams are a terminal already.
func (r *Runner) adoptSupervisor(s *supervisor, p *Process, order *start, c Command) (err error) {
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
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errSessionEnded
	}
	if err := s.take(p, order, files); err != nil {
		return fmt.Errorf("starting the command's supervisor: %w", err)
	}
	r.supervisors = append(r.supervisors, s)
	r.background.Go(func() {
		unfinished := r.listen(s)
		s.link.close()
		if unfinished != nil {
			unfinished.handle(message{Failure: "the command's supervisor ended, so it was stopped", Gone: true}, nil)
		}
	})
	if tty != nil {
		r.background.Go(func() { tty.serve(p) })
	}
	return nil
}

// running returns the command, or nil if it has not started. So does a nil e.
func (e *elevated) running() *Process {
	if e == nil {
		return nil
	}
	select {
	case <-e.started:
		return e.process
	default:
		return nil
	}
}

// inBackground returns a channel that is closed when a command of `sudo -b` has started.
func (e *elevated) inBackground() <-chan struct{} {
	if e == nil || !e.offer.Call.Background {
		return nil
	}
	return e.started
}
