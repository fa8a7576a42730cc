package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/toolcall"
	"ambit/internal/model"
	"ambit/internal/text/hint"
)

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
			return hint.With(fmt.Errorf("the model made the same failing %s call %d times",
				part.Call.Tool, maxFailedRepeats),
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
	m := newMessage(model.Assistant, a.Profile())
	call := model.Call{ID: transcript.NewID("call"), Name: toolName, Arguments: string(input)}
	fill(&m, model.Reply{Calls: []model.Call{call}}, nil)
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
	result, fatal := a.send(ctx, &call, author)
	call.Status, call.Output = transcript.Completed, result.Output
	call.Advice, call.Display = result.Advice, result.Display
	if result.Failure != nil {
		call.Status, call.Output = transcript.Failed, strings.TrimSpace(result.Output+"\n"+failure(ctx, result))
		call.Display.CutShort = result.Display.CutShort || ctx.Err() != nil && !result.Failure.NotStarted
	}
	switch stale := a.repeats.stale(&call); {
	case call.Advice != "" || author != "":
	case stale:
		call.Advice = sameAgain
	case a.Profile().Small && failedWithLittleOutput(call) && ctx.Err() == nil:
		call.Advice = tryAnother + a.userRequest()
	}
	part.Call, part.Images, part.End = &call, result.Images, time.Now()
	saved := a.save(ctx, *m)
	if saved == nil {
		a.emit(PartDone{m.ID, *part})
	}
	if fatal != nil {
		return fatal
	}
	return errors.Join(saved, ctx.Err())
}

// send has the host run c, and turns its progress into events. It sets c's title.
func (a *Agent) send(ctx context.Context, c *transcript.Call, author string) (toolcall.Result, error) {
	call := toolcall.Call{ID: c.ID, Tool: c.Tool, Input: c.Input, Author: author}
	call.Repeated = a.repeats.see(c) >= doomLoop
	return a.Profile().Host.Call(ctx, call, func(p toolcall.Progress) {
		if !p.Started {
			a.emit(ToolOutput{call.ID, p.Output})
			return
		}
		c.Title, c.Display.Hosts = p.Title, p.Hosts
		a.emit(ToolStarted{*c})
	})
}

// failure is what the model is told of a call that did not work.
func failure(ctx context.Context, result toolcall.Result) string {
	switch {
	case result.Failure.NotStarted:
		return "This call was interrupted before it ran."
	case ctx.Err() != nil:
		return cutShort
	case result.Display.Refused:
		return result.Failure.Message
	}
	return strings.TrimSpace("Error: " + result.Failure.Message + "\n" + result.Failure.Hint)
}
