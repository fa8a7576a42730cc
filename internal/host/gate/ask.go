package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
)

// settle reaches a decision on verdicts and records it. Proposal is nil once the call is running.
func (p *activeCall) settle(ctx context.Context, verdicts policy.Verdicts, proposal *audit.Proposal) error {
	var pending []audit.Entry
	q := Question{
		Session: p.call.Session, Agent: p.call.Agent, Call: p.call.ID, Tool: p.call.Tool,
		Title: p.title, Running: proposal == nil,
	}
	if proposal != nil {
		entry := p.call.entry()
		entry.Proposal, q.Diff = proposal, proposal.Diff
		pending = append(pending, entry)
	}

	decision := &audit.Decision{By: audit.ByRule, Allowed: verdicts.Action() != policy.Deny}
	blamed := verdicts.With(policy.Deny)
	var err error
	if decision.Allowed {
		if q.Asks = openAsks(verdicts); len(q.Asks) > 0 {
			blamed = q.Asks
			decision, err = p.answer(ctx, q, verdicts, &pending)
		}
	}
	if _, broken := errors.AsType[*AuditError](err); broken {
		return err
	}
	if err != nil {
		decision = &audit.Decision{By: audit.ByError, Reason: err.Error()}
	}
	decision.Verdicts = verdictRecords(verdicts)
	decision.Unconfined = slices.ContainsFunc(verdicts, func(v policy.Verdict) bool {
		return v.Guard == policy.Leaving && !v.Deferred
	})
	entry := p.call.entry()
	entry.Decision = decision
	write := p.gate.opts.Log.Note
	if decision.Allowed {
		write = p.gate.opts.Log.Append
	}
	if err := errors.Join(auditError(write(append(pending, entry)...)), err); err != nil {
		return err
	}
	if !decision.Allowed {
		return p.refusal(decision.By, decision.Reason, blamed, q.Running)
	}
	return nil
}

func (p *activeCall) refusal(by audit.Decider, reason string, blamed policy.Verdicts, running bool) *Refusal {
	refusal := &Refusal{By: by, Reason: reason, Verdicts: blamed, Running: running}
	refusal.Advice = advise(p.call.Policy, refusal)
	return refusal
}

// openAsks returns the asks to show now. Look first's asks wait for the command's first effect, unless another ask
// needs a question anyway.
func openAsks(verdicts policy.Verdicts) policy.Verdicts {
	var asks policy.Verdicts
	seen := map[string]bool{}
	for _, v := range verdicts.With(policy.Ask) {
		if key := string(v.Request.Permission) + v.Request.Resource + v.Rule.String(); !seen[key] && !atDoor(v) {
			seen[key] = true
			asks = append(asks, v)
		}
	}
	if !slices.ContainsFunc(asks, func(v policy.Verdict) bool { return !v.Deferred }) {
		return nil
	}
	return asks
}

func atDoor(v policy.Verdict) bool { return v.Deferred && v.Guard != "" }

// foreseeable returns the asks that would wait for the door, although their text is already complete. Adding them to
// the line's own question saves the person a second question.
func foreseeable(verdicts policy.Verdicts) policy.Verdicts {
	return slices.DeleteFunc(verdicts.With(policy.Ask), func(v policy.Verdict) bool {
		return !atDoor(v) || !v.Request.Command.Foreseeable()
	})
}

// answer gets the decision on q from whoever may give it. The argument all holds the verdicts that q's asks come from.
// It writes the pending entries before it waits for a person.
func (p *activeCall) answer(
	ctx context.Context, q Question, all policy.Verdicts, pending *[]audit.Entry,
) (*audit.Decision, error) {
	g := p.gate
	needsPerson := slices.ContainsFunc(q.Asks, func(v policy.Verdict) bool { return v.PersonOnly })
	// A person who types /diff has thereby said to read its files, root's too.
	needsQuestion := slices.ContainsFunc(q.Asks, func(v policy.Verdict) bool {
		return v.PersonOnly && (v.Request.Permission != effect.SudoRead || !v.BuiltIn())
	})
	decision := &audit.Decision{Allowed: true}
	switch {
	case p.call.Author != "" && !needsQuestion && !q.Running:
		decision.By, decision.Person, decision.Typed = audit.ByPerson, p.call.Author, true
	case g.opts.Auto && !needsPerson:
		decision.By = audit.ByAuto
	case g.opts.Asker == nil:
		decision = &audit.Decision{By: audit.ByNobody}
		p.noteUnanswered(q)
	default:
		if len(*pending) > 0 {
			if err := auditError(g.opts.Log.Note(*pending...)); err != nil {
				return nil, err
			}
			*pending = nil
		}
		q.Asks = append(q.Asks, foreseeable(all)...)
		return p.askPerson(ctx, q, all)
	}
	p.remember(q, priorAnswer{Covers: p.shownCovers(q.Asks, q.Running), Allowed: decision.Allowed, By: decision.By})
	return decision, nil
}

// remember makes an answer to q hold for the rest of the call.
func (p *activeCall) remember(q Question, a priorAnswer) {
	for _, v := range q.Asks {
		a.Unsaved = a.Unsaved || v.Guard == policy.Irreversible
		if v.Request.Permission == effect.Bash && !q.Running {
			a.Shown = append(a.Shown, v.Request.Command.Words)
		} else if atDoor(v) {
			a.leaving = append(a.leaving, v.Request)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state.Answers = append(p.state.Answers, a)
	switch {
	case a.Allowed && a.By == audit.ByAuto:
		p.state.TrustLevel = policy.FullyTrusted // --auto would say yes to each further place too.
	case a.Allowed && !q.Running && p.state.TrustLevel < policy.AllowedByAnswer:
		p.state.TrustLevel, p.startedBy = policy.AllowedByAnswer, a.grants
	}
}

func (g *Gate) takeTurn(ctx context.Context) (release func(), err error) {
	select {
	case g.turn <- struct{}{}:
		return func() { <-g.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *activeCall) askPerson(ctx context.Context, q Question, all policy.Verdicts) (*audit.Decision, error) {
	g := p.gate
	release, err := g.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	shown := p.shownCovers(q.Asks, q.Running)
	q.Covers = append(p.yesCovers(shown, q.Running), p.doorCovers(q)...)
	q.Grants = p.grantsFor(q.Asks, shown, q.Covers, q.Running)
	q.Choices = []Choice{Once, Always, Deny}
	if p.questions.Add(1) > 1 && p.command != nil {
		q.Choices = []Choice{Once, Always, Everything, Deny}
	}
	p.addFacts(&q, all)

	answer, err := g.opts.Asker.Approve(ctx, q)
	if errors.Is(err, ErrNoAnswer) {
		p.noteUnanswered(q)
		p.remember(q, priorAnswer{Covers: shown, By: audit.ByNobody})
		return &audit.Decision{By: audit.ByNobody, Reason: err.Error()}, nil
	}
	if err != nil {
		return nil, err
	}
	if !slices.Contains(q.Choices, answer.Choice) {
		return nil, errors.New("that answer was not on offer")
	}
	decision := &audit.Decision{
		Allowed: answer.Choice != Deny, By: audit.ByPerson, Person: cmp.Or(answer.Person, g.opts.Operator),
		Reason: answer.Reason, Approvers: answer.Approvers, Everything: answer.Choice == Everything,
	}
	a := priorAnswer{Covers: q.Covers, Allowed: decision.Allowed, By: audit.ByPerson}
	switch answer.Choice {
	case Deny:
		a.Covers = shown
	case Everything:
		a.Covers = append(slices.Clip(a.Covers), everything())
	case Always:
		a.grants = q.Grants
		for _, grant := range q.Grants {
			pattern := audit.Pattern{Permission: grant.Permission, Pattern: grant.Pattern(), Only: grant.Text}
			decision.Always = append(decision.Always, pattern)
		}
		err = g.changeGrants(func(all []policy.Grant) []policy.Grant {
			repeated := func(old policy.Grant) bool { return slices.ContainsFunc(q.Grants, old.Equal) }
			return append(slices.DeleteFunc(all, repeated), q.Grants...)
		})
	}
	p.remember(q, a)
	return decision, err
}
