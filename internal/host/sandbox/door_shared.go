package sandbox

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// leaderArgument, after supervisorName, makes the binary the leader of a shared terminal.
const leaderArgument = "terminal"

const (
	// headStart is how long a sudo has to lock its time stamp before another starts beside it. The second then waits
	// for that lock, and needs no password of its own.
	headStart = 100 * time.Millisecond
	// leaderTimeout bounds the wait for a leader that somebody has stopped.
	leaderTimeout = 10 * time.Second
)

// A leadOrder is what ambit asks of a leader. All but leadSpawn are about one process group.
type leadOrder uint8

const (
	leadSpawn  leadOrder = iota + 1 // start a supervisor on the link that comes with the message
	leadWatch                       // hang the group up when ambit goes
	leadResume                      // continue it in the foreground
	leadHangUp                      // end, with the group in the foreground
)

// A sharedTerminal is the controlling terminal of every sudo that one Runner starts. sudo ties its time stamp to the
// terminal and the leader of its session, so a password serves these runs and nothing else. No other command is ever
// in that session.
//
// Runs take turns, as a shell's jobs do. One is in the foreground. If another touches the terminal, the kernel stops
// it until it has the turn. So each prompt is known to be one run's, and no other run can read the answer.
type sharedTerminal struct {
	master, device *os.File
	leader         *link
	usualMode      unix.Termios

	turn    chan struct{} // holds a token while a run has the foreground
	waiting atomic.Int32  // runs that are stopped until they have the turn
	taken   atomic.Pointer[time.Time]
	typed   atomic.Bool // it has been given a password

	// The Runner's lock guards these.
	runs    int
	alone   bool        // its latest run needs it to itself
	retired bool        // it takes no more runs
	first   *supervisor // sudo's parent, which matters under timestamp_type=ppid
}

// sharesTerminal reports whether c is a program that remembers a password by its terminal.
func sharesTerminal(c Command) bool {
	name := filepath.Base(c.Argv[0])
	return canShareTerminal && (name == "sudo" || name == "doas") && os.Geteuid() != 0
}

func (r *Runner) openShared() (*sharedTerminal, error) {
	master, device, err := openPair()
	if err != nil {
		return nil, err
	}
	s := &sharedTerminal{master: master, device: device, turn: make(chan struct{}, 1)}
	s.taken.Store(new(time.Time))
	mode, err := unix.IoctlGetTermios(int(device.Fd()), getTermios)
	var leader *exec.Cmd
	if err == nil {
		s.usualMode = *mode
		leader, err = s.startLeader()
	}
	if err != nil {
		closeAll([]*os.File{master, device})
		return nil, err
	}
	r.background.Go(func() {
		_ = leader.Wait() // However it ends, sudo's time stamp is worthless from then on.
		r.mu.Lock()
		defer r.mu.Unlock()
		s.leader.close()
		r.retireShared(s)
	})
	return s, nil
}

func (s *sharedTerminal) startLeader() (*exec.Cmd, error) {
	l, theirs, err := openLink()
	if err != nil {
		return nil, err
	}
	defer closeAll(theirs)
	master := duplicate(s.master)
	defer master.Close()
	cmd := &exec.Cmd{
		Path: self(), Args: []string{supervisorName, leaderArgument}, Dir: "/", Env: supervisorEnv(),
		ExtraFiles:  []*os.File{theirs[0], theirs[1], s.device, master},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 5},
	}
	if err := cmd.Start(); err != nil {
		l.close()
		return nil, err
	}
	s.leader = l
	return cmd, nil
}

// spawn has the leader start a supervisor. The caller holds the Runner's lock.
func (s *sharedTerminal) spawn(theirs []*os.File) (*os.Process, error) {
	if err := s.leader.send(message{Lead: leadSpawn}, theirs...); err != nil {
		return nil, err
	}
	_ = s.leader.stream.SetReadDeadline(time.Now().Add(leaderTimeout))
	reply, _, err := s.leader.receive()
	if err != nil {
		s.leader.closeWrite() // A late reply must not be taken for the next one's.
		return nil, err
	}
	if reply.Failure != "" {
		return nil, errors.New(reply.Failure)
	}
	return os.FindProcess(reply.Group)
}

// retireShared lets s take no more runs, and ends it once it has none. The caller holds the lock.
func (r *Runner) retireShared(s *sharedTerminal) {
	if s.retired = true; r.shared == s {
		r.shared = nil
	}
	if s.runs > 0 {
		return
	}
	s.leader.closeWrite()
	closeAll([]*os.File{s.master, s.device})
	for _, idle := range r.supervisors {
		if idle.terminal == s && idle.process == nil && !idle.retired {
			idle.retired = true
			idle.link.hangUp()
		}
	}
}

// holdsTimeStamp reports whether sudo's time stamp may end with s, which is then kept while it is idle.
func (s *supervisor) holdsTimeStamp() bool {
	return s.terminal != nil && !s.terminal.retired && s.terminal.first == s && s.terminal.typed.Load()
}

// A seat is one run's place at a shared terminal.
type seat struct {
	runner  *Runner
	shared  *sharedTerminal
	mode    unix.Termios // that the run finds when it gets the turn
	hasTurn bool
	group   atomic.Int64  // the run's process group, once it has started
	stopped chan struct{} // the kernel has stopped it for touching the terminal
}

// takeSeat joins the Runner's shared terminal, with the turn if that is free. The caller leaves the seat.
func (r *Runner) takeSeat(showsOutput, alone bool) (*seat, error) {
	s, err := r.joinShared(alone)
	if err != nil {
		return nil, err
	}
	st := &seat{runner: r, shared: s, mode: s.usualMode, stopped: make(chan struct{}, 1)}
	if !showsOutput {
		st.mode.Lflag |= unix.TOSTOP // so that no other run can write into this one's prompt
	}
	for ready := false; !ready; {
		select {
		case s.turn <- struct{}{}:
			st.beginTurn()
			ready = true
		case <-time.After(max(time.Until(s.taken.Load().Add(headStart)), time.Millisecond)):
			ready = time.Since(*s.taken.Load()) >= headStart
		}
	}
	r.mu.Lock()
	retired := s.retired
	r.mu.Unlock()
	if retired { // The run that this one waited for was hung up.
		st.leave()
		return r.takeSeat(showsOutput, alone)
	}
	return st, nil
}

func (r *Runner) joinShared(alone bool) (_ *sharedTerminal, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, errSessionEnded
	}
	if r.keepApart(alone); r.shared == nil {
		if r.shared, err = r.openShared(); err != nil {
			return nil, explainShortage(err)
		}
	}
	r.shared.runs++
	r.shared.alone = alone
	return r.shared, nil
}

func (st *seat) beginTurn() {
	now := time.Now()
	st.shared.taken.Store(&now)
	st.hasTurn = true
	resetTerminal(st.shared.master, st.shared.device, &st.mode)
}

// endTurn leaves nothing that was typed for this run to be read by another.
func (st *seat) endTurn() {
	if mode, err := unix.IoctlGetTermios(int(st.shared.device.Fd()), getTermios); err == nil {
		st.mode = *mode
	}
	resetTerminal(st.shared.master, st.shared.device, &st.mode)
	st.hasTurn = false
	<-st.shared.turn
}

func (st *seat) order(what leadOrder) {
	if group := int(st.group.Load()); group > 0 {
		_ = st.shared.leader.send(message{Lead: what, Group: group}) // If the leader has gone, so has the terminal.
	}
}

// note takes what the run's supervisor says about the terminal.
func (st *seat) note(m message) {
	if m.Group > 0 {
		st.group.Store(int64(m.Group))
		st.order(leadWatch)
	}
	if m.NeedsTerminal {
		select {
		case st.stopped <- struct{}{}:
		default:
		}
	}
}

// awaitTurn returns when the run has the turn, or false if it ends first. It asks only once the run needs the terminal.
func (st *seat) awaitTurn(ctx context.Context) bool {
	if st.hasTurn && len(st.stopped) == 0 {
		return true
	}
	select {
	case <-st.stopped:
	case <-ctx.Done():
		return false
	}
	if !st.hasTurn {
		st.shared.waiting.Add(1)
		defer st.shared.waiting.Add(-1)
		select {
		case st.shared.turn <- struct{}{}:
			st.beginTurn()
		case <-ctx.Done():
			return false
		}
	}
	st.order(leadResume)
	return true
}

// giveWay passes the turn on if another run waits for it, and this one has had time to use it.
func (st *seat) giveWay() {
	if st.shared.waiting.Load() > 0 && time.Since(*st.shared.taken.Load()) > guessAfter {
		st.endTurn()
	}
}

// hangUp sends SIGHUP to the run's processes, which costs the leader and so the time stamp. A process that survives may
// hold the terminal open, so it would be unfit for a later run's password anyway.
func (st *seat) hangUp() {
	st.runner.mu.Lock()
	defer st.runner.mu.Unlock()
	st.order(leadHangUp)
	st.runner.retireShared(st.shared)
}

// leave comes when the run's first process has ended.
func (st *seat) leave() {
	if group := int(st.group.Load()); group > 0 && groupExists(group) {
		st.hangUp()
	}
	if st.hasTurn {
		st.endTurn()
	}
	st.runner.mu.Lock()
	defer st.runner.mu.Unlock()
	if st.shared.runs--; st.shared != st.runner.shared {
		st.runner.retireShared(st.shared)
	}
}

func groupExists(group int) bool { return !errors.Is(syscall.Kill(-group, 0), syscall.ESRCH) }
