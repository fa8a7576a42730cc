package conversation

import (
	"context"
	"errors"
	"sync"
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
	errLoose     = errors.New("the signed policy now requires a sandbox that this process does not have, so no call can run until ambit is started again")
)

// A mandate is the authority under which an App's calls run.
type mandate struct {
	watcher *fleet.Watcher

	mu     sync.Mutex
	term   context.Context // ends when the policy tightens or expires; nil with no signed policy
	end    context.CancelCauseFunc
	expiry *time.Timer
}

// watchFleet starts following the signed policy and shipping the log, where there is either to do.
func (a *App) watchFleet() {
	if s := a.Config.Signed; s != nil {
		a.mandate.renew(s)
		for _, why := range s.Passed {
			a.notices = append(a.notices, "warning: "+why+". In force: "+s.String())
		}
	}
	a.mandate.watcher = fleet.Watch(fleet.WatchOptions{
		Config: a.Config, Dialer: a.dialer, Secrets: a.Log.Secrets(), Found: a.obey, Warn: a.storage.warn,
		Enforcement: func() string { return string(Host(a.Config).Level()) },
	})
}

// renew makes the term last until s expires. It needs the lock, once there is a watcher.
func (m *mandate) renew(s *config.Signed) {
	if m.term == nil || m.term.Err() != nil {
		m.term, m.end = context.WithCancelCause(context.Background())
	}
	if m.expiry != nil {
		m.expiry.Stop()
	}
	if end := m.end; !s.Expires.IsZero() {
		m.expiry = time.AfterFunc(time.Until(s.Expires), func() { end(s.Current(s.Expires)) })
	}
}

// amend changes the config in force.
func (a *App) amend(change func(*config.Config) *config.Config) {
	a.mandate.mu.Lock()
	defer a.mandate.mu.Unlock()
	a.edited.Store(change(a.ruleConfig()))
}

// obey puts next in force. A running command holds a copy of the rules, so a stricter policy stops it.
func (a *App) obey(next *config.Signed) {
	if was := a.ruleConfig().Signed; was != nil && (was.Edition == next.Edition || was.Serial > next.Serial) {
		return
	}
	text := "A new signed policy is in force: " + next.String() + "."
	m := &a.mandate
	m.mu.Lock()
	old := a.ruleConfig()
	cfg := old.Under(next)
	// The policy is in force before a command is stopped, as the turn then goes straight on to its next request.
	a.dialer.SetPerimeter(cfg.Perimeter)
	a.edited.Store(cfg)
	if m.term != nil && next.Tightens(old.Signed) {
		m.end(errTightened)
		text += " It may be stricter, so any running command was stopped."
	}
	m.renew(next)
	m.mu.Unlock()
	a.storage.tell(text)
	_ = a.Log.Note(audit.Entry{Event: &audit.Event{What: "signed policy", Detail: next.String()}}) // the next Append fails if the log is broken
}

// term is the gate's check of each call against the signed policy.
func (a *App) term(p *policy.Policy) (context.Context, error) {
	a.mandate.mu.Lock()
	defer a.mandate.mu.Unlock()
	cfg := a.ruleConfig()
	switch {
	case cfg.Signed == nil:
		return nil, nil
	case cfg.Signed.Expired(time.Now()): // by the clock, which a timer can lag behind
		return nil, cfg.Signed.Current(time.Now())
	case cfg.Edition() != p.Spec().Edition:
		return nil, errReplaced
	case cfg.Sandbox != a.Config.Sandbox && Host(a.Config).Level() != sandbox.Full:
		return nil, errLoose
	}
	return a.mandate.term, context.Cause(a.mandate.term)
}

// profile is r's, under the signed policy that is in force now.
func (s *Session) profile(r *role) *profile {
	p := r.renewed.Load()
	if p == nil {
		p = &r.profile
	}
	if p.Policy.Spec().Edition != s.app.ruleConfig().Edition() {
		p = new(*p)
		p.Policy = s.rolePolicy(r)
		p.System = s.systemPrompt(r.def, p.Policy, r.depth) // it outlines the rules
		r.renewed.Store(p)
	}
	return p
}

// rolePolicy builds r's policy from one edition, even if another comes meanwhile.
func (s *Session) rolePolicy(r *role) *policy.Policy {
	cfg := s.app.ruleConfig()
	p := s.skills.widen(s.rules.policy(cfg, r.def, r.inheritance(cfg))).Sharing(s.app.lastPolicy.Load())
	s.app.lastPolicy.Store(p)
	return p
}

// inheritance is the ceilings that r has from the agent that started it, or that entered plan mode.
func (r *role) inheritance(cfg *config.Config) []policy.Ceiling {
	switch {
	case r.parent != nil:
		return bequest(cfg.Agents[r.parent.def.Name], r.parent.inheritance(cfg), r.def.Name)
	case r.def.Name == planAgent:
		return whilePlanning(cfg.Agents[r.entered])
	}
	return nil
}
