package question

import (
	"context"

	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
)

// An Asker puts a question of any kind, and waits for its answer or for the end of ctx.
// Its methods are what the gate and the tools call.
type Asker func(ctx context.Context, q Question) (Answer, error)

// Approve implements gate.Asker.
func (ask Asker) Approve(ctx context.Context, facts gate.Question) (gate.Answer, error) {
	q := ForApproval(facts)
	a, err := ask(ctx, q)
	if err == nil {
		err = q.Check(a)
	}
	if err != nil {
		return gate.Answer{}, err
	}
	answer := gate.Answer{Choice: gate.Deny, Person: a.By, Approvers: a.Approvers}
	if len(a.Picked) > 0 {
		answer.Choice = facts.Choices[a.Picked[0]]
	}
	if answer.Choice == gate.Deny {
		answer.Reason = a.Text
	}
	return answer, nil
}

// Password implements gate.Asker.
func (ask Asker) Password(ctx context.Context, title, prompt string) (string, error) {
	a, err := ask(ctx, Question{Kind: Password, Title: prompt, Subject: title, Secret: true})
	if err == nil && a.Declined {
		return "", ErrNoAnswer
	}
	return a.Text, err
}

// Interview is a tool.Interviewer.
func (ask Asker) Interview(ctx context.Context, query tool.Query) ([]string, error) {
	q := Question{
		Kind: Interview, Title: query.Question, Header: query.Header,
		Document: query.Plan, Multiple: bool(query.Multiple),
	}
	for _, o := range query.Options {
		q.Options = append(q.Options, Option{Label: o.Label, Detail: o.Description})
	}
	a, err := ask(ctx, q)
	if err == nil {
		err = q.Check(a)
	}
	if err != nil {
		return nil, err
	}
	return q.Words(a), nil
}
