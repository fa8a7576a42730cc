package sandbox

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"ambit/internal/host/sandbox/shim"
	"ambit/internal/policy/effect"
)

// An elevated is ambit's side of a command that runs in the sandbox beneath sudo.
type elevated struct {
	caller *Process
	key    string
	offer  offer
	// streams are the caller's own, if the command cannot have the keeper's because those carry the binary.
	streams    []*os.File
	supervisor *supervisor // reserved for it; at first a waiting one, or nil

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
	k, err := e.meet(invited, outside)
	if k != nil {
		defer k.close()
		if err == nil && e.supervisor != nil {
			err = e.start(present, k)
		}
		if k.fields[shim.GreetingVouched] != "" { // It comes late, as the keeper then takes a CPU to start threads.
			_, _ = k.conn.Write([]byte{0})
		}
		closeAll(k.files) // or the command's pipes would not close when it closes them
	}
	if closeAll(e.streams); e.process == nil {
		e.caller.runner.release(e.supervisor, true)
		e.failure = err
		return
	}
	close(e.started)
	p := e.process
	go func() {
		code, _ := p.Wait()
		_, _ = k.conn.Write([]byte{byte(code)}) // If the keeper has gone, nobody needs it.
		shutDown(k.conn)
	}()
	for sig := range signalsFrom(k.conn) {
		p.Signal(sig)
	}
	select {
	case <-p.Exited():
	default: // sudo has killed its keeper, as it does at the end of a time limit.
		p.Stop()
	}
	_, e.failure = p.Wait()
}

// account names the user and group as the call does.
func (e *elevated) account() string { return e.offer.Call.User + ":" + e.offer.Call.Group }

// start sets e.process, unless the command cannot or may not start.
func (e *elevated) start(ctx context.Context, k *keeper) error {
	e.offer.Env = k.fields[shim.GreetingEnv:]
	h, err := e.caller.runner.resolve(ctx, e.supervisor, &e.offer, k.files[2:])
	if err != nil {
		return err
	}
	r, monitor := e.caller.runner, e.caller.monitor
	temp, tempErr := r.temporary()
	terms, err := monitor.Terms()
	if err = errors.Join(err, tempErr); err != nil {
		return err
	}
	p := newProcess(r, monitor)
	p.rules, p.elevator, p.caller = terms.Rules, e.key, e.caller
	order := &start{
		Program: h.Program, Argv: h.Argv, Env: h.Env, Dir: h.Dir, Scratch: temp.scratch, Elevator: e.key,
		Ambit: os.Getpid(), Features: r.opts.Host.Features, Rules: terms.Rules, State: terms.State,
	}
	order.Features.FreeListing = terms.FreeListing
	order.Undo = p.saveChanges(terms.Undo, k.user)
	// Other users cannot enter the session's folder, and a package's scripts run as other users.
	if name, _ := e.offer.Call.SystemProgram(); k.user == 0 && temp.root != "" && !isPackageManager(name) {
		order.Env = override(override(order.Env, "TMPDIR="+temp.scratch), e.offer.Call.Assigns...)
		if path := lookup(order.Env, "PATH"); path != "" {
			order.Env = override(order.Env, "PATH="+temp.offerLooks(h.Argv, path)+":"+path)
			order.Looks, p.looksAsRoot = true, true
		}
	}
	c := Command{Argv: []string{supervisorName}, Stdio: [3]*os.File(k.files)}
	if e.streams != nil {
		c.Stdio = [3]*os.File(e.streams)
	}
	err = r.admit(order, p)
	if err == nil {
		err = p.judgeFirst(ctx, h)
	}
	if err == nil {
		err = r.runBeneath(e.supervisor, p, order, c, k.files[3:])
	}
	if err != nil {
		p.end()
		return err
	}
	p.follow(terms)
	e.caller.adopt(p)
	e.process = p
	return nil
}

// judgeFirst judges and records the command's own program, now that its file is known. The broker sees only later ones.
func (p *Process) judgeFirst(ctx context.Context, h *resolved) error {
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
