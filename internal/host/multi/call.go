package multi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"ambit/internal/host"
	"ambit/internal/host/gate"
	"ambit/internal/host/link"
	"ambit/internal/host/toolcall"
	"ambit/internal/record/audit"
	"ambit/internal/redact"
	"ambit/internal/text"
	"ambit/internal/text/hint"
)

// Call implements agent.Host.
func (a *Agent) Call(
	ctx context.Context, c toolcall.Call, progress func(toolcall.Progress),
) (toolcall.Result, error) {
	if !host.IsMachineTool(c.Tool) {
		return a.local.Call(ctx, c, progress)
	}
	g, guest := a.group, a.local.AsGuest()
	targets, input, err := g.targets(c.Input)
	if err != nil {
		proposed, decided := entry(guest, c, ""), entry(guest, c, "")
		proposed.Proposal = &audit.Proposal{Tool: c.Tool, Input: c.Input}
		decided.Decision = &audit.Decision{By: audit.ByError, Reason: err.Error()}
		return failed(err), g.record(proposed, decided)
	}
	c.Input = input
	names, title := namesOf(targets), input
	if args := parseArguments(input); args != nil {
		title = args.title()
	}
	var proposals []audit.Entry
	for _, name := range names {
		e := entry(guest, c, name)
		e.Proposal = &audit.Proposal{Tool: c.Tool, Title: title, Input: c.Input, Author: c.Author}
		proposals = append(proposals, e)
	}
	if err := g.record(proposals...); err != nil {
		return failed(err), err
	}
	hosts := strings.Join(names, ",")
	progress(toolcall.Progress{Started: true, Title: "[" + Few(names) + "] " + title, Hosts: hosts})

	b := &batch{hosts: names, busy: len(names), gathering: map[string]*joint{}}
	g.batches.Store(c.ID, b)
	defer g.batches.Delete(c.ID)
	type ending struct {
		link.Result
		unrecorded error
	}
	var results []link.Result
	for _, end := range each(targets, func(m *member) ending {
		defer b.addBusy(-1)
		m.pass(passedTurn{})
		began := time.Now()
		var result link.Result
		if len(targets) == 1 {
			result = m.Call(ctx, guest, c, progress)
		} else if err := g.reach(ctx, m); err != nil {
			result = m.Unreached(err)
		} else {
			result = m.Call(ctx, guest, c, func(p toolcall.Progress) {
				progress(toolcall.Progress{Output: marked(m.Host()+" | ", p.Output)})
			})
		}
		a.noteCall(m, result, guest.Small)
		return ending{result, g.record(outcome(entry(guest, c, m.Host()), result, time.Since(began))...)}
	}) {
		results, err = append(results, end.Result), cmp.Or(err, end.unrecorded)
	}
	result := g.merge(results)
	result.Display.Hosts = hosts
	if redact.Placeholder(result.Output) != "" {
		result.Advice = strings.TrimSpace(result.Advice + "\n" + g.placeholderAdvice())
	}
	if result.Failure != nil && ctx.Err() == nil { // The loop would put "interrupted" in place of the cause.
		result.Failure.NotStarted = false
	}
	return result, err
}

// placeholderAdvice is for a model on this machine too, because hosts redact for any.
func (g *Group) placeholderAdvice() string {
	if len(g.members) == 1 {
		return redact.Note
	}
	return redact.Note + " Each host makes its own, so two that differ may stand for the same secret."
}

// noteCall takes in what a call has shown of its host. A small model gets the tool for jobs once it has one.
func (a *Agent) noteCall(m *member, result link.Result, small bool) {
	if result.Unanswered {
		a.group.unanswered.CompareAndSwap(nil, new(m.Host()))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, described := a.about[m]; result.Err == nil && (small || !described) {
		delete(a.current, m)
	}
}

func failed(err error) toolcall.Result {
	return toolcall.Result{Failure: &toolcall.Failure{Message: err.Error(), Hint: hint.Of(err)}}
}

// record does not wait for the disk, as the host makes its own record durable before anything runs.
func (g *Group) record(entries ...audit.Entry) error {
	if err := g.opts.Machine.Storage.Log.Note(entries...); err != nil {
		return &gate.AuditError{Err: err}
	}
	return nil
}

// entry makes a call on each host a call of its own in the record.
func entry(guest host.Guest, c toolcall.Call, name string) audit.Entry {
	e := audit.Entry{Session: guest.Conversation, Agent: guest.Agent, Call: c.ID, Host: name}
	if name != "" {
		e.Call += "@" + name
	}
	return e
}

// outcome is the record of what a host says that it decided and saw, and of how the call ended.
func outcome(base audit.Entry, r link.Result, took time.Duration) (entries []audit.Entry) {
	started := len(r.Record.Decisions) == 0
	for _, d := range r.Record.Decisions {
		e := base
		e.Decision, started = &d, started || d.Allowed
		entries = append(entries, e)
	}
	for _, activity := range r.Record.Activity {
		e := base
		e.Activity = &activity
		entries = append(entries, e)
	}
	if !started && r.Failure != nil {
		return entries
	}
	sum := sha256.Sum256([]byte(r.Output))
	base.Result = &audit.Result{
		Exit: r.Display.Exit, Summary: r.Display.Summary, Diff: text.Shorten(r.Display.Diff, 256<<10, "…"),
		OutputBytes: len(r.Output), OutputHash: hex.EncodeToString(sum[:]), Milliseconds: took.Milliseconds(),
		CutShort: r.Record.CutShort, TakenBack: r.Record.TakenBack, Changes: r.Record.Changes,
	}
	if r.Failure != nil {
		base.Result.Error = cmp.Or(r.Failure.Message, "it failed")
	}
	if dropped, ok := errors.AsType[*link.LinkError](r.Err); ok && dropped.Sent {
		base.Result.Summary = audit.OutcomeUnknown
	}
	return append(entries, base)
}
