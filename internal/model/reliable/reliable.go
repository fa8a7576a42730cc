// Package reliable turns a bare adapter into a client that the agent can rely on, whatever the server.
//
// [Wrap] retries transient errors, repairs conversations that a server would reject, reads tool calls that were written
// as text, separates reasoning from the answer, and simplifies tool schemas that a server refuses.
//
// [WithImages] and [WithToolsAsText] make up for what a model lacks. Apply them to the adapter before Wrap.
package reliable

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/textcall"
	"ambit/internal/model/wire"
)

// Wrap stacks the wrappers, the outermost first.
func Wrap(adapter model.Client) model.Client {
	return retrying{completing{recovering{&thinking{next: &simplifying{next: adapter}}}}}
}

// completing fills in what model.Reply promises and servers leave out, such as call ids and token counts.
type completing struct{ next model.Client }

func (c completing) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	req.Messages = repair(req.Messages)
	reply, err := c.next.Stream(ctx, req, on)
	if err != nil {
		return reply, err
	}
	completeCalls(reply.Calls, req.Messages)
	if serverDroppedCall(req, reply) {
		reply.Lost = &model.LostCall{
			Why: "the server could not read it, so it may be bad JSON or name no real tool (" +
				toolNames(req.Tools) + ")",
		}
	}
	if len(reply.Calls) > 0 && reply.Finish != model.Length {
		reply.Finish = model.ToolCalls
	}
	if u := &reply.Usage; u.Input+u.CacheRead+u.CacheWrite <= 0 {
		u.Input, u.Estimated = model.EstimateTokens(req.Bytes()), true
		if u.Output+u.Reasoning <= 0 {
			said := model.Request{Messages: []model.Message{{Text: reply.Text, Calls: reply.Calls}}}
			u.Output, u.Reasoning = model.EstimateTokens(said.Bytes()), model.EstimateTokens(len(reply.Reasoning))
		}
	}
	return reply, nil
}

// shortestCall is fewer tokens than any tool call takes, and more than a model spends on saying nothing.
const shortestCall = 12

// serverDroppedCall reports a reply of which nothing arrived, though the model wrote a good deal.
// Ollama drops a call that it cannot parse, or whose tool does not exist.
func serverDroppedCall(req model.Request, r model.Reply) bool {
	empty := r.Text == "" && r.Reasoning == "" && len(r.Calls)+len(r.Thoughts) == 0 && r.Lost == nil
	return empty && len(req.Tools) > 0 && r.Usage.Output >= shortestCall && r.Finish != model.Length
}

func toolNames(tools []model.Tool) string {
	names := make([]string, len(tools))
	for i, t := range tools {
		names[i] = t.Name
	}
	return "they are " + strings.Join(names, ", ")
}

// repair mends what an interrupted turn or a confused model leaves in a conversation, and servers reject.
func repair(messages []model.Message) []model.Message {
	if slices.ContainsFunc(messages, saysNothing) {
		messages = slices.DeleteFunc(slices.Clone(messages), saysNothing)
	}
	if hasUnsafeName(messages) {
		messages = slices.Clone(messages)
		for i := range messages {
			m := &messages[i]
			m.Answers.Name, m.Calls = wire.SafeName(m.Answers.Name), slices.Clone(m.Calls)
			for j := range m.Calls {
				m.Calls[j].Name = wire.SafeName(m.Calls[j].Name)
			}
		}
	}
	if n := len(messages); n > 0 && messages[n-1].Role == model.Assistant {
		messages = append(slices.Clip(messages), model.Message{
			Role: model.User, Text: "Your answer was interrupted. Go on with the task, and give the answer in full.",
		})
	}
	return messages
}

func saysNothing(m model.Message) bool {
	return m.Role == model.Assistant && m.Text == "" && len(m.Calls) == 0
}

// hasUnsafeName reports whether a tool's name in messages is one that servers reject.
func hasUnsafeName(messages []model.Message) bool {
	last := "" // Most calls are to the tool before.
	unsafe := func(c model.Call) bool {
		if c.Name == last || c.Name == "" {
			return false
		}
		last = c.Name
		return c.Name != wire.SafeName(c.Name)
	}
	for i := range messages {
		if unsafe(messages[i].Answers) || slices.ContainsFunc(messages[i].Calls, unsafe) {
			return true
		}
	}
	return false
}

func completeCalls(calls []model.Call, history []model.Message) {
	for i := range calls {
		call := &calls[i]
		for call.ID == "" || hasID(calls[:i], call.ID) || usedIn(history, call.ID) {
			call.ID = rand.Text()[:9] // Mistral's templates accept only nine letters and digits
		}
		call.Name = cmp.Or(textcall.Name(call.Name), "unnamed") // an empty name in the history is rejected
		if strings.TrimSpace(call.Arguments) == "" {
			call.Arguments = "{}"
		}
	}
}

func hasID(calls []model.Call, id string) bool {
	return slices.ContainsFunc(calls, func(c model.Call) bool { return c.ID == id })
}

func usedIn(history []model.Message, id string) bool {
	for i := range history {
		if hasID(history[i].Calls, id) {
			return true
		}
	}
	return false
}
