package host

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/config"
	"ambit/internal/fleet"
	"ambit/internal/host/sandbox"
	"ambit/internal/policy"
	"ambit/internal/record/audit"
)

var (
	errTightened = errors.New("this call was stopped, because a stricter signed policy came into force")
	errReplaced  = errors.New("this call did not run, because the signed policy has just changed; it can be made again")
	errNoSandbox = errors.New("the signed policy now requires a sandbox that this process does not have, " +
		"so no call can run until ambit is started again")
)

// liveConfig is the config in force, and how long the calls that began under it may go on.
type liveConfig struct {
	current atomic.Pointer[config.Config]

	mu     sync.Mutex      // held to replace current, and guards the rest
	valid  context.Context // ends when the signed policy tightens or expires; nil if there is none
	cancel context.CancelCauseFunc
	expiry *time.Timer
}

// change replaces the config with what next makes of it.
func (c *liveConfig) change(next func(*config.Config) *config.Config) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current.Store(next(c.current.Load()))
}

// renew lets calls run until s expires. It needs the lock, once there is a watcher.
func (c *liveConfig) renew(s *config.Signed) {
	if c.valid == nil || c.valid.Err() != nil {
		c.valid, c.cancel = context.WithCancelCause(context.Background())
	}
	if c.expiry != nil {
		c.expiry.Stop()
	}
	if !s.Expires.IsZero() {
		cancel := c.cancel
		c.expiry = time.AfterFunc(time.Until(s.Expires), func() { cancel(s.Current(s.Expires)) })
	}
}

// watchFleet starts following the signed policy and shipping the log, where there is either to do.
func (m *Machine) watchFleet(cfg *config.Config) {
	if s := cfg.Signed; s != nil {
		m.config.renew(s)
		for _, why := range s.Passed {
			m.Notices = append(m.Notices, "warning: "+why+". In force: "+s.String())
		}
	}
	if err := cfg.Places.EnrolmentUnknown; err != nil {
		m.news.warn(err.Error() + ". If it has one, this run's audit records wait on this host. " +
			"Once the name service works, run `ambit hub sync` with the same variables.")
	}
	m.watcher = fleet.Watch(fleet.WatchOptions{
		Config: cfg, Dialer: m.Dialer, Secrets: m.Storage.Log.Secrets(), Found: m.applySigned, Warn: m.news.warn,
		Enforcement: func() string { return string(m.Sandbox().Level()) },
	})
}

// applySigned puts next in force. A running command holds a copy of the rules, so a stricter policy stops it.
func (m *Machine) applySigned(next *config.Signed) {
	if was := m.Config().Signed; was != nil && (was.Edition == next.Edition || was.Serial > next.Serial) {
		return
	}
	text := "A new signed policy is in force: " + next.String() + "."
	live := &m.config
	live.mu.Lock()
	old := m.Config()
	cfg := old.Under(next)
	// The policy is in force before a command is stopped, as the turn then goes straight on to its next request.
	m.Dialer.SetPerimeter(cfg.Perimeter)
	live.current.Store(cfg)
	if live.valid != nil && next.Tightens(old.Signed) {
		live.cancel(errTightened)
		text += " It may be stricter, so any running command was stopped."
	}
	live.renew(next)
	live.mu.Unlock()
	m.news.tell(text)
	// If the log is broken, the next Append fails.
	_ = m.Storage.Log.Note(audit.Entry{Event: &audit.Event{What: audit.PolicyChanged, Detail: next.String()}})
}

// validity is the gate's check of each call against the signed policy.
func (m *Machine) validity(p *policy.Policy) (context.Context, error) {
	m.config.mu.Lock()
	defer m.config.mu.Unlock()
	cfg := m.Config()
	switch {
	case cfg.Signed == nil:
		return nil, nil
	case cfg.Signed.Expired(time.Now()): // by the clock, which a timer can lag behind
		return nil, cfg.Signed.Current(time.Now())
	case cfg.Edition() != p.Spec().Edition:
		return nil, errReplaced
	case cfg.Sandbox != m.shells.mode && m.Sandbox().Level() != sandbox.Full:
		return nil, errNoSandbox
	}
	return m.config.valid, context.Cause(m.config.valid)
}
