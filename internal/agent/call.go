package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/mounts"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/model"
	"ambit/internal/policy/effect"
	"ambit/internal/text/hint"
)

var errNotStarted = errors.New("the call did not start")

// runCalls runs a reply's tool calls in order. An error ends the turn.
func (a *Agent) runCalls(ctx context.Context, m *transcript.Message) error {
	for i := range m.Parts {
		part := &m.Parts[i]
		if part.Kind != transcript.Tool {
			continue
		}
		if err := a.runCall(ctx, m, part, ""); err != nil {
			return err
		}
		if a.repeats.stuck(part.Call.Status == transcript.Failed) {
			return hint.With(fmt.Errorf("the model made the same failing %s call %d times", part.Call.Tool, hopeless),
				"Tell it another way to go on, or choose a stronger model.")
		}
	}
	return nil
}

// Do runs a call that a person wrote, and adds it with its result to the conversation.
func (a *Agent) Do(ctx context.Context, person, toolName string, input json.RawMessage) (transcript.Call, error) {
	a.repeats = repeats{}
	if err := a.Admit(ctx); err != nil {
		return transcript.Call{}, err
	}
	if err := a.Tell(ctx, "The user made the next tool call."); err != nil {
		return transcript.Call{}, err
	}
	m := transcript.Message{ID: transcript.NewID("msg"), Role: model.Assistant, Agent: a.Profile().Name, Created: time.Now()}
	fill(&m, model.Reply{Calls: []model.Call{{ID: transcript.NewID("call"), Name: toolName, Arguments: string(input)}}}, nil)
	if err := a.add(ctx, m); err != nil {
		return transcript.Call{}, err
	}
	err := a.runCall(ctx, &m, &m.Parts[0], person)
	return *m.Parts[0].Call, err
}

func (a *Agent) runCall(ctx context.Context, m *transcript.Message, part *transcript.Part, author string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// The call is copied, so that a front end may keep the events that hold the old one.
	call := *part.Call
	part.Start = time.Now()
	result, err := a.attempt(ctx, m.ID, &call, author)
	call.Status, call.Output, call.Advice, call.Display = transcript.Completed, result.Output, result.Advice, result.Display
	if err != nil {
		call.Status, call.Output = transcript.Failed, strings.TrimSpace(result.Output+"\n"+failure(ctx, err))
		if refusal, refused := errors.AsType[*gate.Refusal](err); refused {
			call.Display.Refused, call.Advice = true, refusal.Advice
		}
	}
	switch stale := a.repeats.stale(&call); {
	case call.Advice != "" || author != "":
	case stale:
		call.Advice = sameAgain
	case a.Profile().Small && fruitless(call) && ctx.Err() == nil:
		call.Advice = tryAnother + a.restated()
	}
	part.Call, part.Images, part.End = &call, result.Images, time.Now()
	saved := a.save(ctx, *m)
	if saved == nil {
		a.emit(PartDone{m.ID, *part})
	}
	if _, broken := errors.AsType[*gate.AuditError](err); broken {
		return err
	}
	return errors.Join(saved, ctx.Err())
}

func failure(ctx context.Context, err error) string {
	if errors.Is(err, errNotStarted) {
		return "This call was interrupted before it ran."
	}
	if ctx.Err() != nil {
		return cutShort
	}
	if _, refused := errors.AsType[*gate.Refusal](err); refused {
		return err.Error()
	}
	return strings.TrimSpace("Error: " + err.Error() + "\n" + hint.Of(err))
}

func (a *Agent) attempt(ctx context.Context, messageID string, c *transcript.Call, author string) (tool.Result, error) {
	p := a.Profile()
	call := gate.Call{
		Session: a.Session, Agent: p.Name, ID: c.ID, Tool: c.Tool, Input: c.Input, Policy: p.Policy, Author: author,
		Progress: func(text string) { a.emit(ToolOutput{c.ID, text}) },
		SaveUndo: func(ctx context.Context, change transcript.Change) error {
			return a.Store.SaveUndo(ctx, a.Session, messageID, change)
		},
	}
	repeated := a.repeats.see(c)
	tools, asked := slices.Concat(p.Tools, a.more), *c
	plan, err := mounts.Interruptible(ctx, func() (*tool.Plan, error) { return planCall(p, tools, &asked) })
	if err != nil && ctx.Err() != nil {
		err = errors.Join(errNotStarted, err)
	}
	if err != nil {
		return tool.Result{}, a.Gate.Reject(call, err)
	}
	if repeated >= doomLoop {
		plan.Effects = append(plan.Effects, effect.Effect{Permission: effect.DoomLoop, Resource: c.Tool})
	}
	c.Title = plan.Title
	a.emit(ToolStarted{*c})
	started, run := false, plan.Run
	plan.Run = func(ctx context.Context, pass tool.Pass) (tool.Result, error) {
		started = true
		return run(ctx, pass)
	}
	result, err := a.Gate.Run(ctx, call, plan)
	if !started && ctx.Err() != nil {
		err = errors.Join(errNotStarted, err)
	}
	return result, err
}

func planCall(p *Profile, tools []tool.Tool, c *transcript.Call) (*tool.Plan, error) {
	i := slices.IndexFunc(tools, func(t tool.Tool) bool { return strings.EqualFold(t.Name, c.Tool) })
	if i >= 0 {
		return tools[i].Plan(json.RawMessage(c.Input))
	}
	var names []string
	for _, t := range tools {
		if !p.Policy.DeniesAll(t.Permission) {
			names = append(names, t.Name)
		}
	}
	return nil, fmt.Errorf("there is no tool %q; the tools are %s", c.Tool, strings.Join(names, ", "))
}
