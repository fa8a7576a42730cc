package sandbox

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// supervisorName is the argv[0] that makes the binary a supervisor.
const supervisorName = "ambit-supervisor"

// maxIdle bounds the supervisors that wait for another command.
const maxIdle = 2

// idleLife is how long an idle supervisor waits for a command, so that an idle session keeps no process.
const idleLife = 15 * time.Second

// A supervisor is ambit's handle on a supervisor process. The Runner's lock guards the fields that change.
type supervisor struct {
	pid      int
	link     *link
	floor    floor
	terminal *sharedTerminal // whose session it is in, if any
	rules    []byte          // the last that it was sent
	process  *Process
	retired  bool
	served   int // commands so far

	// These are for one beneath sudo, which runs only what a keeper has vouched for.
	account     string       // as the call named it
	vouchers    string       // its socket for them
	inheritance string       // as in its keeper's greeting; if empty, it serves only once
	reserved    bool         // a sudo is on its way to it
	resolved    chan message // its answer to an offer
}

func (s *supervisor) beneathSudo() bool { return s.account != "" }
func (s *supervisor) idle() bool        { return s.process == nil && !s.retired && !s.reserved }

func supervisorEnv() []string {
	return []string{"GORACE=atexit_sleep_ms=0", "HOME=" + os.Getenv("HOME")} // git's config may hold a "~"
}

func startSupervisor(f floor, terminal *sharedTerminal, link []*os.File) (*os.Process, error) {
	if terminal != nil {
		return terminal.spawn(link)
	}
	cmd := &exec.Cmd{
		Path: self(), Args: []string{supervisorName}, Dir: "/", Env: supervisorEnv(),
		ExtraFiles: link, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err := f.start(cmd.Start)
	return cmd.Process, err
}

func (r *Runner) spawn(f floor, terminal *sharedTerminal) (*supervisor, error) {
	if roomForTasks(startingTasks) < startingTasks { // or it would abort, and could take ambit's last thread
		return nil, syscall.EAGAIN
	}
	if err := expectOrphans(); err != nil {
		return nil, err
	}
	l, theirs, err := openLink()
	if err != nil {
		return nil, err
	}
	defer closeAll(theirs)
	process, err := startSupervisor(f, terminal, theirs)
	if err != nil {
		l.close()
		return nil, err
	}
	score := openOOMScore(process.Pid)
	_ = l.send(message{}, score...) // if it has died, its listener says so
	closeAll(score)
	reserveThreads(ambitThreads())
	s := &supervisor{pid: process.Pid, link: l, floor: f, terminal: terminal}
	if terminal != nil && (terminal.first == nil || terminal.first.retired) {
		terminal.first = s
	}
	r.supervisors = append(r.supervisors, s)
	r.background.Go(func() {
		p := r.listen(s)
		l.close()
		state := awaitExit(process)
		if state != nil && !state.Success() || p != nil {
			endOrphans()
		}
		if p != nil {
			p.handle(message{Failure: lostSupervisor(state), Gone: true}, nil)
		}
	})
	return s, nil
}

// awaitExit returns how a supervisor that has closed its link ended, or nil if a dead mount keeps it from ending.
func awaitExit(process *os.Process) *os.ProcessState {
	ended := make(chan *os.ProcessState, 1)
	go func() {
		state, _ := process.Wait() // The state says it all.
		ended <- state
	}()
	select {
	case state := <-ended:
		return state
	case <-time.After(time.Second):
		return nil
	}
}

func (s *supervisor) take(p *Process, order *start, files []*os.File) error {
	sent := *order
	if bytes.Equal(order.Rules, s.rules) {
		sent.Rules = nil
	}
	if err := s.link.send(message{Start: &sent}, files...); err != nil {
		s.retired = true
		return err
	}
	s.rules, s.process, s.reserved, p.supervisor = order.Rules, p, false, s
	return nil
}

// rest lets s wait for another command, unless it is spent or enough of its kind do. The caller holds the lock.
func (r *Runner) rest(s *supervisor, spent bool) {
	idle := 0
	for _, other := range r.supervisors {
		if other.idle() && !other.holdsTimeStamp() && other.beneathSudo() == s.beneathSudo() {
			idle++
		}
	}
	if spent || s.beneathSudo() && s.inheritance == "" || idle > maxIdle && !s.holdsTimeStamp() {
		s.retired = true
		s.link.hangUp()
	} else {
		r.retireLater(s)
	}
}

// retireLater ends s unless it has had another command by then. The caller holds the lock.
func (r *Runner) retireLater(s *supervisor) {
	s.served++
	served := s.served
	time.AfterFunc(idleLife, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if s.served == served && s.idle() && !r.closed && !s.holdsTimeStamp() {
			s.retired = true
			s.link.hangUp()
		}
	})
}

// listen passes on what s says until it ends, and returns the command that it leaves unfinished, if any.
func (r *Runner) listen(s *supervisor) *Process {
	for {
		m, files, err := s.link.receive()
		if m.Resolved != nil && s.beneathSudo() {
			s.resolved <- m
			continue
		}
		r.mu.Lock()
		p := s.process
		if err != nil {
			r.supervisors = slices.DeleteFunc(r.supervisors, func(other *supervisor) bool { return other == s })
			s.process, s.retired = nil, true
			r.mu.Unlock()
			return p
		}
		if m.Gone {
			s.process = nil
			r.rest(s, m.Spent)
		}
		r.mu.Unlock()
		if p != nil {
			p.handle(m, files)
		}
	}
}

// lostSupervisor says why a command has no result.
func lostSupervisor(state *os.ProcessState) string {
	if state == nil {
		return "the command's supervisor is stuck in the kernel, so the command was stopped"
	}
	const aborted = 2 // Go's runtime, when it cannot get a thread or memory
	text := "the command's supervisor ended (" + state.String() + "), so the command was stopped"
	if state.ExitCode() == aborted {
		text += "; the host may be short of processes or memory, so run less at a time"
	}
	return text
}
