package gate

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
)

// An activeCall is one call's state in the gate.
type activeCall struct {
	gate  *Gate
	call  Call
	title string
	valid context.Context // see Options.Validity

	// command is the line of a bash call, or nil. The next fields are computed from it only when they are needed.
	command          *effect.Effect
	line             func() *commandLine
	identity, inputs func() string

	asking    sync.Mutex // Effects are settled one at a time, so one answer can serve those that wait.
	questions atomic.Int32

	fromGrants atomic.Pointer[grantAnswers]
	undone     undoState

	mu        sync.Mutex
	state     callState
	startedBy []policy.Grant                // the Always answers without which it would be under look first
	deferred  policy.Verdicts               // look first's asks, which go on record with each pause
	declined  map[effect.Kind]audit.Decider // the kinds of effect that are not asked about again, after a no
	leaves    bool
	refused   map[string]bool // what is already on record
	reached   map[string]bool
	stopped   []string // refusals that the tool has yet to report
	advice    string   // about them
	waiters   int
	waited    time.Duration
	since     time.Time
}

// grantAnswers are the answers that one version of the session's grants gives to a call.
type grantAnswers struct {
	edition *grantList
	answers []priorAnswer
}

func newActiveCall(g *Gate, call Call, plan *tool.Plan) *activeCall {
	p := &activeCall{gate: g, call: call, title: plan.Title}
	p.state.Began = time.Now()
	for _, e := range plan.Effects {
		if e.Permission == effect.Bash || e.Permission == effect.Unconfined {
			p.command = withLine(p.command, e)
		}
	}
	p.line = sync.OnceValue(func() *commandLine { return readLine(call.Policy, *p.command) })
	p.identity, p.inputs = sync.OnceValue(p.identify), sync.OnceValue(p.stampInputs)
	return p
}

// grants returns the session's, without those whose pattern is for one other call.
func (p *activeCall) grants(all *grantList) []policy.Grant {
	return slices.DeleteFunc(slices.Clone(all.grants), func(g policy.Grant) bool {
		return g.CoversOnly || !g.Open && g.Call != "" && !p.isSame(g)
	})
}

func (p *activeCall) policy() *policy.Policy {
	return p.call.Policy.WithGrants(p.grants(p.gate.grants.Load()))
}

// snapshot returns the call's state under the grants that are in force now.
func (p *activeCall) snapshot() *callState {
	all := p.gate.grants.Load()
	// These look at files, which may hang, so no lock is held yet.
	granted, patterns := p.fromGrants.Load(), p.grants(all)
	if granted == nil || granted.edition != all {
		granted = &grantAnswers{all, p.granted(all.grants)}
		p.fromGrants.Store(granted)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.state
	s.Answers = slices.DeleteFunc(slices.Clone(s.Answers), func(a priorAnswer) bool { return !all.holds(a.grants) })
	s.Answers, s.Grants = append(s.Answers, granted.answers...), patterns
	if s.TrustLevel == policy.AllowedByAnswer && !all.holds(p.startedBy) {
		s.TrustLevel = policy.OnlyLooking
	}
	return &s
}

// begin notes the trust level with which the call starts. The argument asked holds its verdicts as they were before any
// grant lifted them.
func (p *activeCall) begin(asked, verdicts policy.Verdicts) {
	if len(openAsks(verdicts)) == 0 && p.command != nil {
		p.repeatStart(asked)
	}
	trust := verdicts.TrustLevel()
	if trust == policy.AllowedByAnswer && !p.line().allHave(p.projectCovers()[0], p.gate.Grants()) {
		// Always let it start, but did not cover changes. A yes to this call has set its own trust level.
		trust = policy.OnlyLooking
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state.Began = time.Now().Add(-clockSlack)
	if trust > p.state.TrustLevel {
		p.state.TrustLevel = trust
		for _, v := range verdicts {
			if v.Grant != nil && v.Request.Permission == effect.Bash {
				p.startedBy = append(p.startedBy, *v.Grant)
			}
		}
	}
	if p.call.Author != "" || p.call.Configured {
		p.state.TrustLevel, p.state.Typed = policy.FullyTrusted, true
	}
	p.deferred = slices.DeleteFunc(verdicts.With(policy.Ask), func(v policy.Verdict) bool {
		return v.Request.Permission != effect.Bash || !v.Deferred || atDoor(v)
	})
	p.leaves = !p.call.Policy.Spec().Site.Kernel.Programs &&
		slices.ContainsFunc(verdicts, func(v policy.Verdict) bool { return v.Request.Permission == effect.Unconfined })
}

// repeatStart is for a line that once got Always before it started. It restores all that the answer covered then.
func (p *activeCall) repeatStart(asked policy.Verdicts) {
	for _, g := range p.gate.grants.Load().grants {
		if g.Start && p.isSame(g) {
			q := Question{Asks: append(openAsks(asked), foreseeable(asked)...)}
			p.remember(q, priorAnswer{
				Covers: p.startCovers(p.line().parts, true), Allowed: true, grants: []policy.Grant{g},
			})
			return
		}
	}
}

// clockSlack allows for the coarse clock that stamps files.
const clockSlack = 10 * time.Millisecond

func (p *activeCall) Allows(e effect.Effect) bool {
	verdicts, err := Judge(p.policy(), e)
	return err == nil && p.snapshot().settled(verdicts)
}

func (p *activeCall) Request(ctx context.Context, e effect.Effect) error {
	if e.Unsaved != "" {
		if asks := p.judgeLoss(e); len(asks) > 0 {
			return p.settle(ctx, asks, nil)
		}
		return nil
	}
	verdicts, err := Judge(p.policy(), e)
	if err != nil {
		return err
	}
	return p.settle(ctx, verdicts, nil)
}

func (p *activeCall) Progress(text string) {
	if p.call.Progress != nil {
		p.call.Progress(text)
	}
}

func (p *activeCall) Monitor() sandbox.Monitor { return monitor{p} }

func (p *activeCall) Stopped() (refusals []string, advice string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	refusals, advice = p.stopped, p.advice
	p.stopped, p.advice = nil, ""
	return refusals, advice
}

func (p *activeCall) Waited() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiters > 0 {
		return p.waited + time.Since(p.since)
	}
	return p.waited
}

// wait counts the time until done is called as spent on a person.
func (p *activeCall) wait() (done func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiters++; p.waiters == 1 {
		p.since = time.Now()
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.waiters--; p.waiters == 0 {
			p.waited += time.Since(p.since)
		}
	}
}
