package broker

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/private"
	"ambit/internal/host/sandbox/landlock"
	"ambit/internal/policy/effect"
)

// A Gate is how the broker reaches ambit's gate. It is safe for concurrent use.
type Gate interface {
	// Allows reports at once whether an access needs no question and no record of a refusal.
	Allows(effect.Access) bool
	// MovesPlainly reports whether every rule treats a folder's contents the same at the old and the new path.
	MovesPlainly(old, fresh fspath.Path) bool
	// Request asks ambit's gate and waits for its answer.
	Request(effect.Access) bool
	// BeforeChange is called before a file changes. It reports whether the change can be recorded.
	BeforeChange(file string) bool
	// Record notes an access that has happened.
	Record(effect.Access)
	// Door returns a socket on which to ask ambit to run sudo.
	Door() (int, error)
}

// Options describe one command's boundary.
type Options struct {
	Gate       Gate
	Undo       Undo            // nil if changes are not saved
	Scratch    string          // the command's temporary folder
	TempFolder private.Scratch // is told of what may be moved there
	Proxy      string          // the "ip:port" of ambit's proxy
	Ambit      int             // ambit's process id
	Stdio      []*os.File
}

// A Broker serves one command and its descendants.
type Broker struct {
	Options
	Features    Features
	launch      chan func() error
	outcome     chan error // of entering the boundary, and then of the launch
	table       map[int32]handler
	filter      program
	privilege   *privilege // nil if the supervisor has no capabilities
	listener    listener
	tracer      *tracer
	stop        int // an eventfd
	stopped     chan struct{}
	proc        int // /proc
	self        int
	launcher    atomic.Int64 // the thread that is starting the command
	aside       atomic.Int32 // calls being dealt with away from the loop
	descriptors int          // /proc/self/fd
	stalls      stallWatch
	served      atomic.Uint64 // calls so far
	pairing     sync.Mutex    // held while a wait on a FIFO is given up, or a writer joins one

	// mu lets one call at a time look at or change the file tree, so that no call can swap a path that another is
	// using.
	mu           sync.Mutex
	started      bool // the command's first program is on its way
	rightsVary   bool // some thread of the command may have changed its rights
	umask        int
	umaskCalls   uint64 // counts the command's calls of umask
	own          owned
	sockets      ownSockets
	made         madeFiles
	scratchEmpty time.Time // until when the temporary folder is taken to be
	shared       sharedMemory

	// These carry state from a call's earlier tries to its restart after a signal.
	tries       map[try]chan struct{} // those that are aside; each is closed at its end
	savedGrants map[try][]effect.Access
	dials       map[uint32]dial // by thread
}

// Prepare puts a thread inside the boundary, where it waits for Start.
// The caller keeps garbage collection from running during both.
func Prepare(f Features) (*Broker, error) {
	b := &Broker{
		Features: f, self: os.Getpid(),
		dials: map[uint32]dial{},
		tries: map[try]chan struct{}{}, savedGrants: map[try][]effect.Access{},
		made: madeFiles{}, shared: sharedMemory{}, tracer: newTracer(f), sockets: newOwnSockets(),
		stopped: make(chan struct{}), launch: make(chan func() error), outcome: make(chan error, 1),
	}
	runtime.LockOSThread() // Some threads have a umask of their own.
	b.umask = unix.Umask(0)
	unix.Umask(b.umask)
	runtime.UnlockOSThread()
	var procErr, stopErr, rightsErr error
	b.proc, procErr = unix.Open("/proc", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	b.descriptors, _ = unix.Openat(b.proc, "self/fd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	b.stop, stopErr = unix.Eventfd(0, unix.EFD_CLOEXEC)
	b.privilege, rightsErr = ownPrivilege(b.proc)
	if err := errors.Join(procErr, stopErr, rightsErr); err != nil {
		return nil, err
	}
	b.table = table(f, b.privilege != nil)
	// Any other user than root can lose capabilities by an exec alone.
	b.rightsVary = b.privilege != nil && b.privilege.full.user != ids{}
	go func() {
		b.outcome <- landlock.OnSpareThread(func() error {
			b.launcher.Store(int64(unix.Gettid()))
			defer b.launcher.Store(0)
			if err := b.enter(); err != nil {
				return err
			}
			b.outcome <- nil
			return (<-b.launch)()
		})
	}()
	if err := <-b.outcome; err != nil {
		return nil, err
	}
	return b, nil
}

// enter restricts the calling thread.
func (b *Broker) enter() error {
	f := b.Features
	if b.privilege != nil {
		if err := b.privilege.sets.keepOnly(^inspection); err != nil {
			return fmt.Errorf("dropping capabilities: %w", err)
		}
	}
	if f.Landlock > 0 {
		inner := landlock.Ruleset{ABI: f.Landlock, NoDial: true, NoUnix: true, Scoped: true}
		if err := inner.Restrict(); err != nil {
			return err
		}
	}
	var err error
	b.filter = filter(listings(b.table, f))
	if b.listener, err = supervise(b.filter, f.KillableWait); err != nil {
		return fmt.Errorf("installing the seccomp filter: %w", err)
	}
	return nil
}

// Start calls launch on the prepared thread, so the process that it starts is inside the boundary too.
func (b *Broker) Start(o Options, launch func() error) error {
	b.Options = o
	b.own.init(o.Stdio)
	go b.serve()
	b.launch <- launch
	return <-b.outcome
}

// Close ends the broker. Call it once the command's last process has gone. It reports false if some call is still
// running.
func (b *Broker) Close() (clean bool) {
	_, _ = unix.Write(b.stop, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	<-b.stopped
	b.mu.Lock()
	b.shared.remove()
	b.mu.Unlock()
	if b.aside.Load() > 0 {
		return false
	}
	b.tracer.mu.Lock()
	b.tracer.dropUndelivered(func(try, undelivered) bool { return true })
	b.tracer.mu.Unlock()
	b.own.close()
	b.sockets.close()
	closeFD(int(b.listener))
	closeFD(b.stop)
	closeFD(b.proc)
	closeFD(b.descriptors)
	return true
}

// serve is the loop that receives and answers calls. If one call stalls, a new loop takes over, and this one ends when
// that call does.
func (b *Broker) serve() {
	withSignalsBlocked(func() {
		if b.Features.SyncWake {
			_ = b.listener.syncWake()
		}
		last := caller{pidfd: -1}
		defer last.forget()
		var usual *rights // The loop keeps a command's first rights, so most calls need no change.
		if p := b.privilege; p != nil {
			usual = &p.plain
			p.change(&p.full, usual)
			defer p.change(usual, &p.full)
		}
		next := func() *call {
			return &call{Broker: b, thread: unix.Gettid(), inLoop: true, caller: &last, current: usual}
		}
		for c := next(); b.listener.receive(&c.notification, b.stop); {
			b.served.Add(1)
			last.see(c.tid, b.Features)
			var r reply
			earlier := c.earlierTry()
			if earlier == nil {
				r = c.attempt()
			}
			replaced := !c.inLoop
			if earlier == nil && c.pending == nil && r.later == nil {
				c.finish(r)
			} else {
				last.forgetRights()
				c.inLoop, c.caller, c.current = false, nil, nil
				c.setAside(r, earlier)
				c = next()
			}
			if replaced {
				b.aside.Add(-1)
				return
			}
		}
		close(b.stopped)
	})
}

// A call is one stopped system call.
type call struct {
	*Broker
	notification
	buffer  [unix.PathMax]byte
	strings []copied    // those that it has read, to know the call again
	fds     []int       // closed when the attempt ends
	lent    map[int]int // copies of the caller's descriptors, by its numbers; closed when the call ends
	unlent  []int       // the descriptors that the attempt has lacked
	pending *effect.Access
	granted []effect.Access // by the gate, for this call
	caller  *caller         // nil away from the loop

	rights  *rights // the caller's; nil if the supervisor has no privilege
	current *rights // those of the thread that handles the call; nil for the supervisor's own
	// mayBeHidden says that some process may have changed its user, which hides it in a /proc with hidepid.
	mayBeHidden bool

	// These are for withStallWatch.
	thread                     int
	inLoop, waiting, overtaken bool
	stallOver                  chan struct{} // made when the lock is taken from it
	savesSlowly                bool          // saving the old state has counted as a stall

	waited          bool // its reply had a later part
	optionalRefused bool // the gate did not allow an optional access
	dispensable     bool // the pending access is asked about, but the call can go on without it
}

// errPending ends an attempt that needs an answer from the gate. The call is then tried again from its start, because
// the file tree may have changed during the wait.
var errPending = errors.New("waiting for the gate")

func (c *call) attempt() reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending == nil { // the first attempt
		c.restoreGrants()
		c.optionalRefused = false
	}
	c.pending, c.dispensable, c.strings = nil, false, c.strings[:0]
	if c.privilege != nil && changesRights(c.nr) { // also before the first program
		return c.noteRightsChange()
	}
	if !c.started || int64(c.tid) == c.launcher.Load() {
		c.started = c.started || c.nr == unix.SYS_EXECVE
		return reply{proceed: true}
	}
	<-c.tracer.begun
	if r, ok := c.courierSend(); ok {
		return r
	}
	var err error
	if c.rights, err = c.callersRights(); err != nil {
		return failed(err)
	}
	if r, ok := c.replay(); ok {
		return r
	}
	if !c.inLoop {
		runtime.LockOSThread() // The watch for stalls looks at the thread.
		defer runtime.UnlockOSThread()
		c.thread = unix.Gettid()
	}
	for {
		c.overtaken = false
		var r reply
		c.asCaller(func() { r = c.table[c.nr].handle(c) })
		if c.unlent != nil {
			r = c.askForLoan()
		}
		if r.later == nil {
			c.release()
		}
		if !errors.Is(r.err, errOvertaken) {
			return r
		}
	}
}

func (c *call) release() {
	for _, fd := range c.fds {
		closeFD(fd)
	}
	c.fds = c.fds[:0]
}

// keep closes fd when the attempt ends.
func (c *call) keep(fd int, err error) (int, error) {
	if err == nil {
		c.fds = append(c.fds, fd)
	}
	return fd, err
}

// setAside moves a waiting call to its own goroutine, so that the command's other calls can go on.
func (c *call) setAside(r reply, earlier <-chan struct{}) {
	c.aside.Add(1)
	ended := c.noteTry()
	go func() {
		if earlier != nil {
			r = c.attemptAfter(earlier)
		}
		c.waitAndFinish(r)
		ended()
		c.aside.Add(-1)
	}()
}

// refused is the reply when the gate denies the pending access.
func (c *call) refused() reply {
	switch {
	case c.pending.Permission == effect.Signal:
		return failed(unix.EPERM)
	case c.pending.Operation == effect.Remove && effect.InSideFolder(c.pending.Path.Real):
		return failed(unix.ENOENT) // so that `rm -rf` of all on a disk succeeds
	case c.readsSideFile(): // It reads as empty, so that `grep -r` of a disk succeeds.
		fd, err := unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return give(fd, err, c.int(2))
	}
	return failed(unix.EACCES)
}

// waitAndFinish completes a call that has to wait for the gate or for the outside world.
func (c *call) waitAndFinish(r reply) {
	done := make(chan struct{})
	defer close(done)
	go c.heedSignals(done)
	for c.pending != nil {
		if allowed := c.Gate.Request(*c.pending); !allowed && (c.pending.Optional || c.dispensable) {
			c.optionalRefused = true
			r = c.attempt()
			continue
		} else if !allowed {
			r = c.refused()
			break
		}
		if c.granted = append(c.granted, *c.pending); !c.listener.waiting(c.id) {
			c.saveGrants()
			r = failed(unix.ESRCH)
			break
		}
		r = c.attempt()
	}
	withSignalsBlocked(func() {
		if r.later != nil {
			c.noteReply(r)
			c.waited = true
			c.asCaller(func() { r = r.later() })
			c.release()
		}
		c.finish(r)
	})
}

func (c *call) finish(r reply) {
	c.returnLent()
	c.noteReply(r)
	if c.mustArrive(r) {
		c.deliver(r)
		return
	}
	c.listener.send(c.id, &r, c.Features.AtomicInject)
	if r.give {
		closeFD(r.fd)
	}
}

// allows asks the supervisor's copy of the policy, which may look at the files.
func (c *call) allows(a effect.Access) (allowed bool) {
	c.withStallWatch(func() { allowed = c.allowsUnwatched(a) })
	return allowed
}

// allowsUnwatched is allows for code that must keep the lock, or is under the watch for stalls already.
func (c *call) allowsUnwatched(a effect.Access) (allowed bool) {
	c.asBroker(func() { allowed = c.Gate.Allows(a) })
	return allowed
}

// look runs f, which uses the disk for the policy or the record and not for the caller. F may hang, so it must touch
// none of the broker's state.
func (c *call) look(f func()) { c.withStallWatch(func() { c.asBroker(f) }) }

func (c *call) record(a effect.Access) { c.asBroker(func() { c.Gate.Record(a) }) }

// need returns nil if the access may go ahead. Before it asks the gate it runs precheck, unless that is nil, so that
// nobody is asked about a call that would fail anyway.
func (c *call) need(a effect.Access, precheck func() error) error {
	if a.Barred == "" && c.allows(a) {
		return nil
	}
	if a.Permission == effect.Read && c.privilege != nil { // The system's own programs may need the account files.
		a.Names, _ = c.client()
	}
	for _, g := range c.granted {
		if g.Permission == a.Permission && g.Path == a.Path && g.Address == a.Address && g.Inert == a.Inert &&
			g.Operation == a.Operation && slices.Equal(g.Names, a.Names) && slices.Equal(g.Args, a.Args) &&
			(a.Unsaved == "" || g.Unsaved != "") {
			return nil
		}
	}
	if precheck != nil {
		var err error
		if c.asCaller(func() { err = c.stallWatched(precheck)() }); err != nil {
			return err
		}
	}
	c.pending = new(a)
	return errPending
}
