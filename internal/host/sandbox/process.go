package sandbox

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"ambit/internal/host/files/private"
	"ambit/internal/policy/effect"
)

// A Process is a running command with all that it starts.
type Process struct {
	runner          *Runner
	supervisor      *supervisor
	monitor         Monitor
	seat            *seat // if it runs on a shared terminal
	scratch         private.Scratch
	backlog         backlog
	servers         servers
	saving          saving
	rules           []byte          // as in Terms; nil if it is not supervised
	limitedPrograms []string        // guarded by the Runner's lock
	withoutRoot     []string        // likewise; see LookedWithoutRoot
	ctx             context.Context // ends when all under its supervisor have gone
	end             context.CancelFunc

	elevator string   // as in effect.Access, if it runs beneath sudo
	caller   *Process // and the command that ran that sudo
	// looksAsRoot opens the door to a command beneath sudo, but only for looks.
	looksAsRoot bool

	doors        sync.WaitGroup // its uses of the door, which run under other supervisors
	doorRequests atomic.Int32   // how many of those are running
	outside      []*Process     // what they have started; guarded by the Runner's lock
	stopping     context.Context
	stop         context.CancelFunc
	gone         chan struct{}

	spool *os.File // Only handle uses it.

	sendingState sync.Mutex // so that an older state cannot overtake a newer one

	exit   sync.Once
	exited chan struct{}
	code   int
	err    error
}

func newProcess(r *Runner, m Monitor) *Process {
	p := &Process{runner: r, monitor: m, exited: make(chan struct{}), gone: make(chan struct{})}
	p.stopping, p.stop = context.WithCancel(context.Background())
	p.ctx, p.end = context.WithCancel(context.Background())
	return p
}

// Exited is closed once the command's first process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Gone is closed once all that it started have ended too.
func (p *Process) Gone() <-chan struct{} { return p.gone }

// Wait returns the first process's exit code, which as in a shell is 128 plus the signal that ended it.
func (p *Process) Wait() (int, error) {
	<-p.exited
	return p.code, p.err
}

// Signal sends sig to the command's process group.
func (p *Process) Signal(sig syscall.Signal) { p.send(message{Signal: sig}) }

// Stop ends the command and all that it started, and waits until they have gone.
func (p *Process) Stop() {
	p.stop()
	p.send(message{Stop: true})
	<-p.Gone()
}

// send passes m to the command's supervisor. It sends nothing once that may be serving another command.
func (p *Process) send(m message) {
	p.runner.mu.Lock()
	defer p.runner.mu.Unlock()
	if p.supervisor.process == p {
		_ = p.supervisor.link.send(m) // if it has died, its listener says so
	}
}

func (p *Process) handle(m message, files []*os.File) {
	switch {
	case m.Request != nil:
		go p.answer(*m.Request)
	case m.Door && len(files) == 1 && (p.elevator == "" || p.looksAsRoot):
		p.doors.Go(func() { p.serveDoor(files[0]) })
	}
	if p.seat != nil {
		p.seat.note(m)
	}
	p.noteSaving(m)
	p.readSpool(m, files)
	p.noteLimitedPrograms(m.Activity.Programs)
	p.backlog.add(m.Activity, m.Awaited || m.Exited || m.Gone || m.Request != nil, p.monitor.Record)
	if m.Awaited {
		p.send(message{Awaited: true})
	}
	if m.Gone {
		p.end()
		go func() {
			p.doors.Wait()
			close(p.gone)
		}()
	}
	if m.Exited || m.Failure != "" {
		p.exit.Do(func() {
			if p.code = m.Code; m.Failure != "" {
				p.err = errors.New(m.Failure)
			}
			close(p.exited)
		})
	}
}

// readSpool reads what the supervisor put in its spool before it sent m.
func (p *Process) readSpool(m message, files []*os.File) {
	if p.spool != nil {
		a := drain(p.spool)
		p.noteLimitedPrograms(a.Programs)
		p.backlog.add(a, false, p.monitor.Record)
		if m.Gone || m.Spool {
			_ = p.spool.Close()
			p.spool = nil
		}
	}
	if m.Spool && len(files) == 1 {
		p.spool = files[0]
	}
}

// request asks the gate about an access. After an allowed connection, TMPDIR is marked as unwatched: the server could
// delete data of which the command has saved the only copy there.
func (p *Process) request(ctx context.Context, a effect.Access) error {
	a.Elevator = p.elevator
	refusal := p.monitor.Request(ctx, a)
	if refusal == nil && a.Permission == effect.Network && !a.Scratch {
		p.scratch.MarkUnwatched()
	}
	return refusal
}

func (p *Process) answer(r request) {
	refusal := p.request(p.ctx, r.Access)
	p.sendingState.Lock()
	defer p.sendingState.Unlock()
	terms, err := p.monitor.Terms()
	p.send(message{Verdict: &verdict{ID: r.ID, Allowed: refusal == nil && err == nil, State: terms.State}})
}

// follow holds a command that has just started to changes in its terms.
func (p *Process) follow(terms Terms) {
	if p.rules != nil && p.runner.opts.Host.Supervise {
		go p.keepCurrent(terms.Outdated)
	}
	if terms.Until != nil {
		release := context.AfterFunc(terms.Until, p.Stop)
		context.AfterFunc(p.ctx, func() { release() })
	}
}

// keepCurrent gives the supervisor each new state, so that it does not go on allowing what has been taken back.
func (p *Process) keepCurrent(outdated <-chan struct{}) {
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-outdated:
		}
		p.sendingState.Lock()
		terms, err := p.monitor.Terms()
		p.send(message{State: terms.State, Stop: err != nil})
		p.sendingState.Unlock()
		outdated = terms.Outdated
	}
}
