package gate

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"ambit/internal/host/sandbox"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
)

const (
	maxOnRecord = 1000 // refusals recorded, and hosts remembered, for one command
	maxReported = 8    // refusals told to the model at a time
)

// A monitor passes a running command's effects from the sandbox to its activeCall.
type monitor struct{ *activeCall }

func (m monitor) Terms() (sandbox.Terms, error) {
	terms, err := m.gate.terms(m.call.Policy)
	if err != nil {
		return terms, err
	}
	terms.Leaves, terms.Until, terms.Outdated = m.leaves, m.valid, m.gate.grants.Load().replaced
	if m.call.Undo != nil {
		terms.Undo = commandUndo{m.call.Undo, m.activeCall}
	}
	c := m.snapshot()
	terms.Looking = c.onlyLooks()
	terms.State, err = json.Marshal(c)
	return terms, err
}

// terms works out once what every command under p shares.
func (g *Gate) terms(p *policy.Policy) (sandbox.Terms, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lastPolicy != p {
		var rules bytes.Buffer
		if err := gob.NewEncoder(&rules).Encode(p.Spec()); err != nil {
			return sandbox.Terms{}, err
		}
		g.lastPolicy, g.lastTerms = p, sandbox.Terms{
			Rules: rules.Bytes(), Writable: p.Writable(), Offline: p.DeniesAll(effect.Network),
		}
		g.lastTerms.FreeListing = p.ListsFreely()
	}
	return g.lastTerms, nil
}

func (m monitor) Request(ctx context.Context, a effect.Access) error {
	a = m.named(ctx, a)
	verdicts, settled := m.judge(a)
	if (a.Optional || isCourtesy(a)) && !settled {
		return ErrNoAnswer
	}
	if verdicts.Action() == policy.Ask && !settled {
		defer m.wait()()
		m.asking.Lock()
		defer m.asking.Unlock()
		verdicts, settled = m.judge(a) // an answer may have come meanwhile
	}
	if refusal := m.refusedBefore(verdicts); refusal != nil {
		return m.report(refusal, verdicts, true)
	}
	// Each use of the door gets its own durable record.
	if !settled || a.Permission == effect.Unconfined || a.Permission == effect.Look {
		if err := m.decide(ctx, a, verdicts); err != nil {
			return err
		}
	}
	if err := m.noteReached(a); err != nil {
		return err
	}
	m.noteBeyondUndo(a, verdicts)
	return nil
}

func (m monitor) FindServers(at sandbox.ServerAt) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state.serverAt = at
}

func (m monitor) judge(a effect.Access) (verdicts policy.Verdicts, settled bool) {
	c := m.snapshot()
	verdicts = c.judge(m.policy(), a)
	if a.Permission == effect.Network && c.serverAt != nil && !c.settled(verdicts) {
		if own, acting := c.serverAt(a.Address); own {
			if c.server = policy.OnlyLooking; acting {
				c.server = policy.AllowedByRule
			}
			verdicts = c.judge(m.policy(), a)
		}
	}
	return verdicts, c.settled(verdicts)
}

// refusedBefore returns the refusal that needs no question: a rule's, or an earlier answer's.
func (m monitor) refusedBefore(verdicts policy.Verdicts) *Refusal {
	if verdicts.Action() == policy.Deny {
		return &Refusal{By: audit.ByRule, Verdicts: verdicts.With(policy.Deny), Running: true}
	}
	state := m.snapshot()
	m.mu.Lock()
	declined := maps.Clone(m.declined)
	m.mu.Unlock() // recall may look at a file
	for _, v := range verdicts.With(policy.Ask) {
		a, known := state.recall(v)
		if !known {
			a.By, known = declined[effect.AnyKind]
		}
		if !known && v.General() {
			a.By, known = declined[v.Kind()]
		}
		if known && !a.Allowed {
			return &Refusal{By: a.By, Verdicts: policy.Verdicts{v}, Running: true}
		}
	}
	return nil
}

// decide settles the asks of one access, by asking a person if need be.
func (m monitor) decide(ctx context.Context, a effect.Access, verdicts policy.Verdicts) error {
	state := m.snapshot()
	open := state.lifted(verdicts)
	asks := open.With(policy.Ask)
	if len(asks) > 0 && state.TrustLevel == policy.OnlyLooking {
		open = append(open, m.deferred...) // the record then says which commands a rule would have to allow
	}
	err := m.settle(ctx, open, nil)
	if refusal, refused := errors.AsType[*Refusal](err); refused {
		refusal.Verdicts = asks
		m.decline(state, asks, refusal.By)
	}
	if err != nil {
		return m.report(err, verdicts, false)
	}
	m.noteElevation(a, verdicts)
	return nil
}

// decline keeps a command that was told no from asking again at each next folder or host.
func (m monitor) decline(state *callState, asks policy.Verdicts, by audit.Decider) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.declined == nil {
		m.declined = map[effect.Kind]audit.Decider{}
	}
	if state.TrustLevel == policy.OnlyLooking && !m.gate.opts.Auto {
		m.declined[effect.AnyKind] = by
	} else if !slices.ContainsFunc(asks, func(v policy.Verdict) bool { return !v.General() || v.PersonOnly }) {
		m.declined[asks[0].Kind()] = by
	}
}

// report tells the model, and if need be the log, of a refusal. It returns err.
func (m monitor) report(err error, verdicts policy.Verdicts, record bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if errors.Is(err, context.Canceled) || m.refused[err.Error()] || len(m.refused) > maxOnRecord {
		return err
	}
	if m.refused == nil {
		m.refused = map[string]bool{}
	}
	m.refused[err.Error()] = true
	refusal, isRefusal := errors.AsType[*Refusal](err)
	if isRefusal && record {
		entry := m.call.entry()
		entry.Decision = &audit.Decision{By: refusal.By, Verdicts: verdictRecords(verdicts)}
		if len(m.refused) > maxOnRecord {
			entry.Decision.Reason = "this command's further refusals are not listed"
		}
		// The access is refused either way. If the log is broken, the next Append fails.
		_ = m.gate.opts.Log.Note(entry)
	}
	if len(m.stopped) < maxReported {
		if isRefusal && m.advice != NoWorkaroundAdvice {
			m.advice = advise(m.call.Policy, refusal)
		}
		m.stopped = append(m.stopped, err.Error())
	} else if len(m.stopped) == maxReported {
		m.stopped = append(m.stopped, "More was refused; the audit log has it.")
	}
	return err
}

// noteReached puts a connection or a signal on record before it happens. None is ever left out.
func (m monitor) noteReached(a effect.Access) error {
	var activity audit.Activity
	switch {
	case a.Permission == effect.Signal:
		activity.Signalled = []string{a.Address}
	case a.Permission != effect.Network, a.Listens && onThisHost(a.Address):
		return nil
	case a.Address == "":
		activity.Reached = []string{"DNS for " + a.Host}
	case a.Host != "" && a.Host != a.Address:
		activity.Reached = []string{a.Host + " at " + a.Address}
	default:
		activity.Reached = []string{a.Address}
	}
	key := fmt.Sprint(activity)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.reached[key] {
		return nil
	}
	entry := m.call.entry()
	entry.Activity = &activity
	if err := m.gate.opts.Log.Note(entry); err != nil {
		return auditError(err)
	}
	if m.reached == nil || len(m.reached) >= maxOnRecord {
		m.reached = map[string]bool{} // what is forgotten is at worst recorded twice
	}
	m.reached[key] = true
	return nil
}

func (m monitor) Record(a effect.Activity) {
	entry := m.call.entry()
	entry.Activity = &audit.Activity{Programs: a.Programs, Changing: a.Changing, Changed: a.Changed, Omitted: a.Omitted}
	_ = m.gate.opts.Log.Note(entry) // it has happened; the next Append fails if the log is broken
	m.notePrograms(a.Programs)
}

func (m monitor) Password(ctx context.Context, prompt string) (string, error) {
	if m.gate.opts.Asker == nil {
		return "", ErrNoAnswer
	}
	defer m.wait()()
	release, err := m.gate.takeTurn(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	return m.gate.opts.Asker.Password(ctx, m.title, prompt)
}
