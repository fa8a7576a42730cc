package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/route"
	"ambit/internal/model"
	"ambit/internal/model/wire"
	"ambit/internal/policy"
	"ambit/internal/policy/shell"
	"ambit/internal/record/audit"
	"ambit/internal/redact"
	"ambit/internal/text"
	"ambit/internal/text/printable"
)

const (
	maxNotice   = 2 << 10
	maxRecorded = 16 << 10 // of a call's subjects
)

// An exchange is one request and its reply.
type exchange struct {
	gateway      *Gateway
	from         *route.Request
	request      *request
	out          *output
	redactor     *redact.Redactor
	placeholders map[string]int // above 0 for those that the gateway made
	judge        *judge
	decisions    []audit.Entry
}

func (x *exchange) relay(ctx context.Context, endpoint wire.Endpoint) error {
	body, err := endpoint.Post(ctx, "chat/completions", x.request.fields)
	if err != nil {
		return err
	}
	defer body.Close()
	r := reply{exchange: x, endpoint: endpoint, choices: map[int]*choice{}}
	if err := r.read(body); err != nil {
		return err
	}
	// An answer can take minutes, so the policy is read again in case it has changed.
	c, err := x.gateway.policy(ctx, x.from.Caller.Group)
	if err != nil {
		return err
	}
	x.judge = c.judge
	return r.release()
}

// decide returns a call in the canonical form that was judged, or else the notice that takes its place.
func (x *exchange) decide(call model.Call) (canonical model.Call, notice string) {
	call.Name = offeredName(call.Name, x.request.tools)
	r := review{judge: x.judge}
	args, err := asObject(call.Arguments)
	if err == nil {
		err = r.call(call.Name, args, 0)
	}
	if err == nil {
		call.Arguments = encodeJSON(args)
		err = x.checkPlaceholders(call.Arguments)
	}
	if len(r.subjects) == 0 {
		r.subjects = []string{call.Name + " " + call.Arguments}
	}
	x.note(call, strings.Join(r.subjects, "\n"), err)
	if err == nil {
		return call, ""
	}
	text := fmt.Sprintf("The hub withheld a call to %.128q, so it did not run: ", call.Name) +
		shorten(err.Error(), maxNotice)
	return model.Call{}, "\n\n[" + escapeCallTags(printable.Line(text)) + ".]\n"
}

// checkPlaceholders keeps a client from writing a placeholder of the gateway's over the secret that it stands for.
func (x *exchange) checkPlaceholders(arguments string) error {
	for p := range placeholders(arguments) {
		if x.placeholders[p] > 0 {
			return fmt.Errorf("it holds %s, which nothing on the host can turn back into the secret; edit around it", p)
		}
	}
	return nil
}

// shorten keeps both ends, as a denial names its rule last.
func shorten(s string, most int) string {
	if len(s) <= most {
		return s
	}
	return text.Head(s, most/2) + " … " + text.Tail(s, most/2)
}

func (x *exchange) note(call model.Call, subjects string, refusal error) {
	clean := func(text string, most int) string {
		text, _ = x.redactor.Text(shell.Display(text))
		return shorten(text, most)
	}
	v := audit.Verdict{
		Permission: clean(call.Name, 128), Resource: clean(subjects, maxRecorded), Action: policy.Allow.String(),
	}
	d := &audit.Decision{Allowed: refusal == nil, By: audit.ByRule, Reason: "relayed by the gateway"}
	counter := &x.gateway.Counts.Relayed
	if refusal != nil {
		v.Action, d.Reason = policy.Deny.String(), "withheld by the gateway"
		if denied, ok := errors.AsType[denial](refusal); ok {
			counter = &x.gateway.Counts.Denied
			v.Rule, v.Source = denied.Rule.String(), denied.Rule.Source.String()
		} else {
			counter = &x.gateway.Counts.Unjudged
			d.By = audit.ByError
			d.Reason += ": " + clean(refusal.Error(), maxNotice)
		}
	}
	counter.Add(1)
	d.Verdicts = []audit.Verdict{v}
	x.decisions = append(x.decisions, audit.Entry{Call: clean(call.ID, 128), Decision: d})
}

// record stores the decisions, even if the client has left.
func (x *exchange) record() error {
	if len(x.decisions) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(x.from.Context()), writeTimeout)
	defer cancel()
	if err := x.gateway.db.Note(ctx, x.from.Caller.ID, x.decisions...); err != nil {
		return fmt.Errorf("%w: %w", route.Refuse(hubapi.Unavailable,
			"the hub could not record its decisions, so it relayed no call; try again"), err)
	}
	return nil
}
