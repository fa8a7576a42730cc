package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/private"
	"ambit/internal/policy/effect"
)

const (
	// vouchersVariable tells a supervisor that it is beneath sudo, and has a socket for vouchers after its link.
	vouchersVariable = "AMBIT_VOUCHERS"
	noVoucher        = "not run: sudo has ended, or has not allowed it"
)

// IsSupervisor reports whether this run of the binary is to be a supervisor, or the leader of a shared terminal.
func IsSupervisor(args []string) bool {
	return slices.Equal(args, []string{supervisorName}) || isLeader(args)
}

func isLeader(args []string) bool {
	return slices.Equal(args, []string{supervisorName, leaderArgument})
}

// Supervise is the supervisor's main. When ambit goes, by kill -9 too, it ends the command and cleans up.
func Supervise(delegate Delegate) error {
	if isLeader(os.Args) {
		return lead()
	}
	if dir := os.Getenv(watchedVariable); dir != "" {
		return clearAfterAmbit(dir)
	}
	runtime.GOMAXPROCS(4) // the broker's loop, the tracer, a thread that is held up in a launch, and all the rest
	garbage := newCollector()
	l, err := newLink(3, 4)
	if err != nil {
		return err
	}
	defer l.closeWrite() // A thread that is stuck on a dead mount would keep the link open past the exit.
	var vouched *vouchers
	if os.Getenv(vouchersVariable) != "" {
		vouched = &vouchers{socket: 5}
		syscall.CloseOnExec(vouched.socket)
	}
	for _, f := range Inherited() { // ambit's own, which no command is to have unless it is sent them
		_ = f.Close()
	}
	_, greeting, err := l.receive()
	if err = errors.Join(err, ProtectTerminal()); err != nil {
		return err
	}
	score := newOOMScore(greeting)
	var threads sync.WaitGroup
	threads.Go(func() { reserveThreads(supervisorThreads) }) // while the first command's rules are read
	signalled := interruptOnSignal(l)

	ambit := os.Getppid()
	var current *job
	next, retired := &launcher{garbage: garbage}, false
	for {
		m, files, err := l.receive()
		switch {
		case err != nil:
			if current != nil {
				close(current.journal.linkClosed)
				current.stop()
				if !retired && !signalled.Load() {
					private.Scratch(current.Temporary).Clear()
				}
			}
			return nil // a closed link is how a supervisor is told to end
		case m.Retire:
			retired = true
		case m.Offer != nil && m.lost:
			_ = l.send(message{Resolved: &resolved{}, Failure: explainShortage(syscall.EMFILE).Error()})
		case m.Offer != nil && (vouched == nil || !vouched.takeNext()):
			closeAll(files)
			_ = l.send(message{Resolved: &resolved{}, Failure: noVoucher})
		case m.Offer != nil:
			go func() { _ = l.send(m.Offer.answer(files)) }() // The program may be on a dead mount.
		case m.Start != nil && m.lost:
			failure := "cannot start the command: " + explainShortage(syscall.EMFILE).Error()
			_ = l.send(message{Failure: failure, Gone: true, Spent: true})
		case m.Start != nil && vouched != nil && !vouched.spend():
			closeAll(files)
			_ = l.send(message{Failure: noVoucher, Gone: true, Spent: true})
		case m.Start != nil:
			current = &job{
				start: *m.Start, launcher: next, link: l, delegate: delegate, files: files,
				ambit: cmp.Or(m.Start.Ambit, ambit), score: score, threads: &threads,
				gone: make(chan struct{}), waiting: map[int]chan bool{},
			}
			current.journal = newJournal(l)
			current.part = &part{
				place: m.Start.Undo, link: l, linkClosed: current.journal.linkClosed, delegate: delegate,
				indexed: make(chan string, 1),
			}
			garbage.without(current.Features.Supervise, current.begin)
		case current != nil:
			current.obey(m)
		}
	}
}

// interruptOnSignal makes the link's receive fail once the supervisor is told to end. The result says whether it was.
func interruptOnSignal(l *link) *atomic.Bool {
	var signalled atomic.Bool
	ending := make(chan os.Signal, 1)
	signal.Notify(ending, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)
	go func() {
		<-ending
		signalled.Store(true)
		_ = l.stream.SetReadDeadline(time.Now())
	}()
	return &signalled
}

// A job is the supervisor's side of one command.
type job struct {
	start
	launcher *launcher
	link     *link
	delegate Delegate
	ambit    int
	files    []*os.File
	score    oomScore
	threads  *sync.WaitGroup // done once the supervisor has made its spare threads
	pid      int
	gone     chan struct{}
	finished sync.Once
	release  func() // its hold on the temporary folder
	journal  *journal
	part     *part

	mu      sync.Mutex
	waiting map[int]chan bool
	lastID  int
}

// obey handles a message from ambit about the running command.
func (j *job) obey(m message) {
	switch {
	case m.Verdict != nil:
		j.deliver(*m.Verdict)
	case m.Awaited:
		j.journal.confirm()
	case m.Indexed:
		j.part.confirm(m.Failure)
	case m.Checkpoint:
		go j.part.checkpoint()
	case m.State != nil:
		if j.delegate.SetState(m.State) != nil {
			go j.stop()
		}
	case m.Stop:
		go j.stop()
	case m.Signal != 0 && j.pid > 0:
		_ = syscall.Kill(-j.pid, m.Signal)
	}
}

func (j *job) begin() {
	j.release = private.Scratch(j.Temporary).Use()
	err := adoptOrphans(!j.LeavesOrphans)
	if j.Features.Supervise {
		j.threads.Go(func() { j.launcher.prepareNow(j.Features) }) // while the rules are read
		if j.Rules != nil {
			err = errors.Join(err, j.delegate.SetRules(j.Rules))
		}
		err = errors.Join(err, j.delegate.SetState(j.State))
	}
	dir := cmp.Or(j.Dir, ".")
	if len(j.files) > len(j.Numbers) {
		folder := j.files[len(j.Numbers)]
		defer folder.Close()
		j.files, j.Dir = j.files[:len(j.Numbers)], descriptorPath(folder)
	}
	if err == nil && j.Elevator != "" && j.Rules != nil {
		// The first verdict is slow, as it reads the mounts. This one is not used.
		go j.Allows(effect.Access{Permission: effect.Read, Path: fspath.Path{Typed: j.Program, Real: j.Program}})
	}
	j.threads.Wait()
	var started family
	if err == nil {
		j.score.raise()
		started, err = j.launch(j.fork)
		j.score.restore()
	}
	closeAll(j.files)
	if err != nil {
		failure := fmt.Sprintf("cannot start %s in %s: %v", j.Argv[0], dir, explainShortage(err))
		j.finish(message{Failure: failure, Spent: true})
		return
	}
	if j.Shared {
		_ = j.link.send(message{Group: j.pid})
	}
	go j.reap(started)
}

// A family is a command's processes.
type family interface {
	// Follow comes first, and from the same thread as Wait.
	Follow(pid int)
	// Wait is wait4 for any of them.
	Wait(status *unix.WaitStatus, flags int) (pid int, err error)
	// Close comes once they have all gone, and reports whether the supervisor can be used again.
	Close() (clean bool)
}

// fork gives the command a session of its own, so that it has no terminal of ambit's to prompt on.
func (j *job) fork() (err error) {
	const closed = ^uintptr(0)
	attr := &syscall.ProcAttr{Dir: j.Dir, Env: j.Env, Sys: &syscall.SysProcAttr{Setsid: true}}
	attr.Files = slices.Repeat([]uintptr{closed}, slices.Max(j.Numbers)+1)
	for i, f := range j.files {
		attr.Files[j.Numbers[i]] = f.Fd()
	}
	if j.Terminal > 0 { // it keeps the terminal open, or the terminal would hang up
		attr.Sys.Setctty, attr.Sys.Ctty = true, j.Terminal
	}
	if j.Shared {
		attr.Sys = &syscall.SysProcAttr{Setpgid: true}
	}
	if j.Foreground {
		terminal, err := os.Open("/dev/tty")
		if err != nil {
			return err
		}
		defer terminal.Close()
		attr.Sys.Foreground, attr.Sys.Ctty = true, int(terminal.Fd())
	}
	j.pid, err = syscall.ForkExec(cmp.Or(j.Program, j.Argv[0]), j.Argv, attr)
	if highest := len(attr.Files) - 1; errors.Is(err, syscall.EBADF) && highest > 2 {
		// A fork needs a few numbers above the highest, to put the descriptors in their places.
		return fmt.Errorf("it would inherit descriptor %d, which is too near the limit or past it (%w); "+
			"close that one, or raise `ulimit -n`", highest, err)
	}
	return err
}

func (j *job) reap(family family) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	family.Follow(j.pid)
	var last message
	stops := 0
	if j.Shared {
		stops = syscall.WUNTRACED
	}
	for flags, first := 0, j.pid; ; {
		var status unix.WaitStatus
		pid, err := family.Wait(&status, flags|stops)
		switch {
		case errors.Is(err, syscall.ECHILD):
			last.Spent = !family.Close()
			if spent := j.finish(last); !spent {
				j.launcher.prepare(j.Features)
			}
			return
		case j.Shared && pid > 0 && status.Stopped():
			if sig := status.StopSignal(); pid == first && (sig == syscall.SIGTTIN || sig == syscall.SIGTTOU) {
				_ = j.link.send(message{NeedsTerminal: true})
			}
		case pid == first:
			if last.Exited, last.Code = true, status.ExitStatus(); status.Signaled() {
				last.Code = 128 + int(status.Signal())
			}
			first = math.MinInt     // its number may be given to another
			flags = syscall.WNOHANG // if nothing is left, one message says both
		case pid == 0:
			last.Activity = j.journal.take()
			_ = j.link.send(last)
			last, flags = message{}, 0
		}
	}
}

// finish reports whether the supervisor should not be used again.
func (j *job) finish(last message) (spent bool) {
	j.finished.Do(func() {
		summary, stuck := j.part.end()
		last.Gone, last.Activity, last.Summary, last.Spent = true, j.journal.take(), summary, last.Spent || stuck
		j.release()
		close(j.gone)
		_ = j.link.send(last)
	})
	return last.Spent
}

// stop gives the processes a moment to tidy up, and then kills them until none is left.
func (j *job) stop() {
	const grace, timeout = 500 * time.Millisecond, 4 * time.Second
	sig, wait := syscall.SIGTERM, grace
	for began := time.Now(); ; sig, wait = syscall.SIGKILL, 5*time.Millisecond {
		select {
		case <-j.gone:
			return
		default:
		}
		// What runs as another user cannot be signalled, and a process stuck in the kernel dies when it wakes.
		_, refused := j.signalAll(sig)
		if refused && sig == syscall.SIGKILL || time.Since(began) > timeout {
			j.finish(message{Exited: true, Code: 128 + int(syscall.SIGKILL), Spent: true})
		}
		select {
		case <-j.gone:
		case <-time.After(wait):
			if refused && sig == syscall.SIGTERM {
				j.alarmSudo()
			}
		}
	}
}

// alarmSudo makes sudo kill the processes that only root can. sudo takes SIGALRM for the end of its time limit, and
// gives the command two seconds to exit.
func (j *job) alarmSudo() {
	deadline := time.Now().Add(2500 * time.Millisecond)
	for reached, refused := j.signalAll(syscall.SIGALRM); reached && refused && time.Now().Before(deadline); {
		select {
		case <-j.gone:
			return
		case <-time.After(50 * time.Millisecond):
			reached, refused = j.signalAll(0)
		}
	}
}

// Allows implements broker.Gate.
func (j *job) Allows(a effect.Access) bool {
	a.Elevator = j.Elevator
	return j.delegate.Allows(a)
}

// MovesPlainly implements broker.Gate.
func (j *job) MovesPlainly(old, fresh fspath.Path) bool { return j.delegate.MovesPlainly(old, fresh) }

// BeforeChange implements broker.Gate.
func (j *job) BeforeChange(file string) bool { return j.journal.announce(file) }

// Record implements broker.Gate.
func (j *job) Record(a effect.Access) { j.journal.add(a) }

// Request implements broker.Gate.
func (j *job) Request(a effect.Access) bool {
	answer := make(chan bool, 1)
	j.mu.Lock()
	j.lastID++
	id := j.lastID
	j.waiting[id] = answer
	j.mu.Unlock()
	if j.link.send(message{Request: &request{id, a}}) != nil {
		return false
	}
	select {
	case allowed := <-answer:
		return allowed
	case <-j.gone:
		return false
	}
}

func (j *job) deliver(v verdict) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if answer, ok := j.waiting[v.ID]; ok {
		delete(j.waiting, v.ID)
		answer <- j.delegate.SetState(v.State) == nil && v.Allowed
	}
}

// Door implements broker.Gate.
func (j *job) Door() (int, error) {
	if j.Elevator != "" && !j.Looks { // The door has the operator's rights, and this command is another user's.
		return -1, syscall.EACCES
	}
	pair, err := socketPair(syscall.SOCK_STREAM)
	if err != nil {
		return -1, err
	}
	ambits := os.NewFile(uintptr(pair[1]), "door")
	defer ambits.Close()
	if err := j.link.send(message{Door: true}, ambits); err != nil {
		return -1, errors.Join(err, syscall.Close(pair[0]))
	}
	return pair[0], nil
}
