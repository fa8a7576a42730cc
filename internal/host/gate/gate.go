package gate

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/host/files/mounts"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
	"ambit/internal/text/hint"
)

// A Recorder is the audit log. Append returns once the entries are durable; Note need not wait.
type Recorder interface {
	Append(...audit.Entry) error
	Note(...audit.Entry) error
}

// Options make a Gate.
type Options struct {
	Log   Recorder
	Asker Asker // nil if there is nobody to ask
	// Operator is on record for an answer that names nobody.
	Operator string
	Auto     bool // answer once to every ask that does not need a person
	Grants   []policy.Grant
	// Resolver lets rules for host names hold for a program that connects by address.
	Resolver Resolver
	// Validity, if set, refuses a call whose policy is no longer valid. When the context that it returns ends, the call
	// and all that it started are stopped. A nil context never ends.
	Validity func(*policy.Policy) (context.Context, error)
	// OnGrants is told the session's grants whenever they change.
	OnGrants func([]policy.Grant) error
}

// A Gate serves one session and its subagents.
type Gate struct {
	opts       Options
	turn       chan struct{} // held while a question is open, so that there is one at a time
	unanswered atomic.Pointer[Unanswered]

	grants atomic.Pointer[grantList]

	mu         sync.Mutex
	lastPolicy *policy.Policy
	lastTerms  sandbox.Terms
}

// New returns a gate.
func New(opts Options) *Gate {
	g := &Gate{opts: opts, turn: make(chan struct{}, 1)}
	g.grants.Store(&grantList{slices.Clone(opts.Grants), make(chan struct{})})
	return g
}

// A Call is a tool call with who makes it and under which policy.
type Call struct {
	Session, Agent string
	ID, Tool       string
	Input          string
	Policy         *policy.Policy
	// Author is set if a person typed the call. Typing it counts as a yes to its ordinary asks before the start.
	Author string
	// Configured marks a command that the config names, and no model typed.
	Configured bool
	Progress   func(text string)
	// Undo is nil if the changes of the call's commands are not saved.
	Undo Undo
}

func (c Call) entry() audit.Entry { return audit.Entry{Session: c.Session, Agent: c.Agent, Call: c.ID} }

// An AuditError says that the log cannot be written, so nothing more may run.
type AuditError struct{ Err error }

func (e *AuditError) Error() string { return "the audit log cannot be written: " + e.Err.Error() }
func (e *AuditError) Unwrap() error { return e.Err }

func auditError(err error) error {
	if err == nil {
		return nil
	}
	return hint.With(&AuditError{err},
		"Nothing runs without its record. Free some space, or set AMBIT_DATA_DIR to a folder on another disk.")
}

func (g *Gate) run(ctx context.Context, p *activeCall, plan *tool.Plan) (tool.Result, error) {
	call := p.call
	proposal := &audit.Proposal{Tool: call.Tool, Title: plan.Title, Input: call.Input, Author: call.Author}
	rules := p.policy()
	verdicts, err := mounts.Interruptible(ctx, func() (policy.Verdicts, error) { return Judge(rules, plan.Effects...) })
	for i, v := range verdicts {
		if call.Configured {
			verdicts[i] = call.Policy.Configured(v)
		}
	}
	if err == nil && verdicts.Action() != policy.Deny && plan.Prepare != nil {
		err = plan.Prepare(ctx, p)
	}
	if err == nil && verdicts.Action() != policy.Deny && plan.Preview != nil {
		proposal.Diff, err = mounts.Interruptible(ctx, plan.Preview)
	}
	var loss effect.Effect
	if err == nil && verdicts.Action() != policy.Deny && plan.Unsaved != nil && call.Undo != nil {
		loss, err = mounts.Interruptible(ctx, func() (effect.Effect, error) { return plan.Unsaved(call.Undo), nil })
	}
	if err != nil {
		return tool.Result{}, g.reject(call, proposal, err)
	}
	for i, v := range verdicts {
		if call.Author != "" && v.Guard == "" { // Typing it was the answer, so there is no need to pause.
			verdicts[i].Deferred = false
		}
	}
	open := p.snapshot().lifted(verdicts)
	if err := p.settle(ctx, slices.Concat(open, p.judgeLoss(loss)), proposal); err != nil {
		return tool.Result{}, err
	}

	p.begin(verdicts, open)
	p.noteUnsupervised()
	started := time.Now()
	result, err := plan.Run(ctx, p)
	entry := call.entry()
	entry.Result = p.resultRecord(ctx, result, err, time.Since(started))
	if failed := auditError(g.opts.Log.Note(entry)); failed != nil {
		return result, failed
	}
	return result, err
}

// Reject records a call that could not even be planned, and returns cause.
func (g *Gate) Reject(call Call, cause error) error {
	return g.reject(call, &audit.Proposal{Tool: call.Tool, Input: call.Input, Author: call.Author}, cause)
}

func (g *Gate) reject(call Call, proposal *audit.Proposal, cause error) error {
	proposed, decided := call.entry(), call.entry()
	proposed.Proposal, decided.Decision = proposal, &audit.Decision{By: audit.ByError, Reason: cause.Error()}
	if err := auditError(g.opts.Log.Note(proposed, decided)); err != nil {
		return err
	}
	return cause
}

// Unanswered returns the first question that nobody could answer, or nil.
func (g *Gate) Unanswered() *Unanswered { return g.unanswered.Load() }
