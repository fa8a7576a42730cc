package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"ambit/internal/host/files/private"
	"ambit/internal/policy/effect"
	"ambit/internal/text/hint"
)

var errSessionEnded = errors.New("the session has ended")

// A Proxy lets commands reach hosts by name.
type Proxy interface {
	// Admit lets one command use the proxy until revoke is called. The function request judges each of its
	// connections. Admit returns the "ip:port" of the proxy, and the variables that point the command to it.
	Admit(request func(context.Context, effect.Access) error) (address string, env []string, revoke func(), err error)
}

// Options make a Runner.
type Options struct {
	Host     Host
	Required bool // refuse to run below the full level
	Env      []string
	Proxy    Proxy
	TempRoot string // if set, the only place for the temporary folder
	// Warn, if set, is told of files that are kept when a temporary folder is removed.
	Warn func(text string)
}

// A Runner runs one session's commands, which share a temporary folder.
type Runner struct {
	opts       Options
	making     sync.Mutex // held while the temporary folder is chosen
	background sync.WaitGroup

	strangerToSudo atomic.Bool // sudo has said that sudoers does not name this user
	sudo           sudoMemory

	mu          sync.Mutex
	supervisors []*supervisor
	shared      *sharedTerminal // where the next sudo runs; nil until there is one
	made        []temporary     // the last is in use; it is set under both locks
	closed      bool
}

// NewRunner starts nothing until the first command.
func NewRunner(opts Options) *Runner {
	if opts.Warn == nil {
		opts.Warn = func(string) {}
	}
	return &Runner{opts: opts}
}

// Close ends every process that the Runner has started, and removes its temporary folder.
func (r *Runner) Close() {
	r.mu.Lock()
	r.closed = true
	made := r.made
	for _, s := range r.supervisors {
		s.link.closeWrite() // so that it cleans up too, in case ambit is killed while it waits
	}
	if r.shared != nil {
		r.retireShared(r.shared)
	}
	r.mu.Unlock()
	r.background.Wait()
	for _, t := range made {
		private.Scratch(t.root).Release(r.opts.Warn)
		_ = t.lock.Close()
	}
}

// Start runs c. The monitor m judges and records what c does.
func (r *Runner) Start(c Command, m Monitor) (*Process, error) {
	host := r.opts.Host
	if r.opts.Required && host.Level() != Full {
		err := fmt.Errorf(`no command can run: the config says "sandbox": "required", and %s`, host.Shortfall())
		return nil, hint.With(err,
			"`ambit doctor` shows what this host lacks.")
	}
	terms, err := m.Terms()
	if err != nil {
		return nil, err
	}
	var p *Process
	if c.Unconfined || terms.Leaves {
		p, err = r.startOutside(c, m)
	} else {
		p, err = r.start(c, m, terms)
	}
	if err == nil {
		p.follow(terms)
	}
	return p, err
}

func (r *Runner) start(c Command, m Monitor, terms Terms) (*Process, error) {
	temp, err := r.temporary()
	if err != nil {
		return nil, err
	}
	p := newProcess(r, m)
	p.scratch = private.Scratch(temp.root)
	order := &start{
		Argv: c.Argv, Dir: c.Dir, Env: override(r.opts.Env, c.Env...), Scratch: temp.scratch, Temporary: temp.root,
		LeavesOrphans: c.leavesOrphans,
	}
	if p.seat = c.seat; c.seat != nil {
		order.Shared, order.Foreground = true, c.seat.hasTurn
	}
	var f floor
	if host := r.opts.Host; !c.Unconfined && !host.Disabled {
		order.Features, order.Rules, order.State = host.Features, terms.Rules, terms.State
		order.Features.FreeListing = terms.FreeListing
		p.rules, f = terms.Rules, newFloor(host, terms, temp)
		if host.Supervise {
			order.Undo = p.saveChanges(terms.Undo, os.Geteuid())
			f.stores = p.saving.place.Stores
			m.FindServers(p.serverAt)
		}
		if err := r.confine(order, p, temp); err != nil {
			return nil, err
		}
	}
	if !order.Features.Supervise {
		p.scratch.MarkUnwatched()
	}
	files, closeNull, err := order.place(c)
	if err != nil {
		p.end()
		return nil, err
	}
	defer closeNull()
	if err := r.assign(p, f, order, files); err != nil {
		p.end()
		return nil, fmt.Errorf("starting the command's supervisor: %w", explainShortage(err))
	}
	return p, nil
}

// confine gives a command its temporary folder, and its ways to the door and the proxy.
func (r *Runner) confine(order *start, p *Process, temp temporary) error {
	if temp.root != "" {
		order.Env = override(order.Env, "TMPDIR="+temp.scratch)
	}
	if !order.Features.Supervise {
		return nil
	}
	if temp.root != "" {
		path := lookup(order.Env, "PATH")
		order.Env = override(order.Env, "PATH="+temp.shims+":"+temp.offerLooks(order.Argv, path)+":"+path)
	}
	return r.admit(order, p)
}

// admit lets a command use the proxy.
func (r *Runner) admit(order *start, p *Process) error {
	if r.opts.Proxy == nil {
		return nil
	}
	address, env, revoke, err := r.opts.Proxy.Admit(p.request)
	if err != nil {
		return fmt.Errorf("starting the command's proxy: %w", err)
	}
	context.AfterFunc(p.ctx, revoke)
	order.Proxy, order.Env = address, override(order.Env, env...)
	return nil
}

// assign hands p to an idle supervisor that has the same floor, or to a new one.
func (r *Runner) assign(p *Process, f floor, order *start, files []*os.File) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errSessionEnded
	}
	var terminal *sharedTerminal
	if p.seat != nil {
		terminal = p.seat.shared
	}
	for _, s := range r.supervisors {
		if s.idle() && !s.beneathSudo() && s.floor.equal(f) && s.terminal == terminal &&
			s.take(p, order, files) == nil {
			return nil
		}
	}
	s, err := r.spawn(f, terminal)
	if err != nil {
		return err
	}
	return s.take(p, order, files)
}

func lookup(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// override returns env with these "NAME=value" settings in place of any it had.
func override(env []string, settings ...string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(settings, func(s string) bool { return strings.HasPrefix(s, name+"=") })
	})
	return append(kept, settings...)
}
