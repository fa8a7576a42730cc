package gateway

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ambit/internal/model"
	"ambit/internal/model/openai"
	"ambit/internal/model/textcall"
	"ambit/internal/model/wire"
)

const (
	maxChoices = 16
	usageWait  = 2 * time.Second // how long the counts may lag behind the end of an answer
)

// A header is what a reply says of itself.
type header struct {
	ID          json.RawMessage `json:"id,omitempty"`
	Created     json.RawMessage `json:"created,omitempty"`
	Fingerprint json.RawMessage `json:"system_fingerprint,omitempty"`
}

// An inbound is a chunk or a whole reply from a provider. Only these fields reach the client, so a call cannot hide in
// a field that the gateway does not check.
type inbound struct {
	header
	Choices []struct {
		Index          int
		Delta, Message *inboundDelta
		FinishReason   string `json:"finish_reason"`
	}
	Usage json.RawMessage
	Error *wire.Problem
}

type inboundDelta struct {
	Content openai.Content
	Refusal string
	thoughts
	ToolCalls    []openai.Fragment `json:"tool_calls"`
	FunctionCall *struct {
		Name      string
		Arguments wire.Arguments
	} `json:"function_call"`
}

type thoughts struct {
	Reasoning        string          `json:"reasoning,omitempty"`
	ReasoningContent string          `json:"reasoning_content,omitempty"`
	ReasoningDetails json.RawMessage `json:"reasoning_details,omitempty"`
}

func (t thoughts) size() int {
	return len(t.Reasoning) + len(t.ReasoningContent) + len(t.ReasoningDetails)
}

// A choice is one answer on its way.
type choice struct {
	text              textcall.StreamFilter
	calls, legacyCall *openai.Assembly
	finish            string
}

// A reply relays one provider's reply.
type reply struct {
	*exchange
	endpoint wire.Endpoint
	choices  map[int]*choice
	size     int
	pieces   int // deltas that were not empty
	usage    json.RawMessage
}

// read passes on text as it comes, and gathers the calls.
func (r *reply) read(body *wire.Body) error {
	if body.IsDocument() {
		var whole inbound
		if err := body.Decode(&whole); err != nil {
			return err
		}
		return r.add(whole)
	}
	for data, err := range body.Events() {
		if _, tooMuch := errors.AsType[*wire.LimitError](err); err != nil && (tooMuch || !r.finished()) {
			return err
		}
		if err != nil || string(data) == "[DONE]" {
			return nil // once every choice has finished, only the counts can be lost
		}
		var chunk inbound
		if err := body.Unmarshal(data, &chunk); err != nil {
			return err
		}
		before := r.pieces
		if err := r.add(chunk); err != nil {
			return err
		}
		if r.pieces > before {
			body.Progress()
		}
		if r.finished() {
			body.ShortenTimeout(usageWait)
		}
	}
	if !r.finished() {
		return body.Incomplete()
	}
	return nil
}

func (r *reply) finished() bool {
	for _, c := range r.choices {
		if c.finish == "" {
			return false
		}
	}
	return len(r.choices) > 0
}

func (r *reply) add(chunk inbound) error {
	if chunk.Error != nil {
		return r.endpoint.Explain(*chunk.Error)
	}
	if r.out.header.ID == nil {
		r.out.header = chunk.header
	}
	if len(chunk.Usage) > 0 && string(chunk.Usage) != "null" {
		r.usage = chunk.Usage
	}
	for _, in := range chunk.Choices {
		if in.Index < 0 || in.Index >= maxChoices {
			return &wire.LimitError{What: "choices", Limit: fmt.Sprint(maxChoices)}
		}
		c := r.choices[in.Index]
		if c == nil {
			c = &choice{calls: openai.NewAssembly(r.request.tools), legacyCall: openai.NewAssembly(r.request.tools)}
			c.text = textcall.StreamFilter{Tools: r.request.tools, QuotedToo: true}
			r.choices[in.Index] = c
		}
		if c.finish = cmp.Or(in.FinishReason, c.finish); c.finish == "error" || c.finish == "abort" {
			return r.endpoint.Explain(wire.Problem{Message: "the answer ended with " + c.finish})
		}
		if d := cmp.Or(in.Delta, in.Message); d != nil {
			if err := r.addDelta(in.Index, c, d); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reply) addDelta(index int, c *choice, d *inboundDelta) error {
	if err := c.calls.Add(d.ToolCalls...); err != nil {
		return err
	}
	if d.FunctionCall != nil {
		if err := c.legacyCall.Add(openai.Fragment{Function: *d.FunctionCall}); err != nil {
			return err
		}
	}
	if string(d.ReasoningDetails) == "null" {
		d.ReasoningDetails = nil
	}
	text := string(d.Content) + d.Refusal
	if len(text)+d.size()+len(d.ToolCalls) > 0 || d.FunctionCall != nil {
		r.pieces++
	}
	r.size += len(text) + d.size()
	if err := wire.CheckReply(r.size, 0); err != nil {
		return err
	}
	return r.out.say(index, delta{Content: c.text.Add(text), thoughts: d.thoughts}, "")
}

// release judges the calls, puts the decisions on record, and only then ends each answer.
func (r *reply) release() error {
	if len(r.choices) == 0 {
		return r.endpoint.Explain(wire.Problem{Message: "an answer with no choices"})
	}
	indexes := slices.Sorted(maps.Keys(r.choices))
	ends := make([]delta, len(indexes))
	for i, index := range indexes {
		ends[i] = r.finishChoice(r.choices[index])
	}
	if err := r.record(); err != nil {
		return err
	}
	for i, index := range indexes {
		end, finish := ends[i], r.choices[index].finish
		switch {
		case finish == "length" || finish == "content_filter":
		case len(end.ToolCalls) > 0:
			finish = "tool_calls"
		case end.FunctionCall != nil:
			finish = "function_call"
		case finish == "max_tokens" || finish == "model_length":
			finish = "length"
		default:
			finish = "stop" // a client that is told of calls and given none may ask again without end
		}
		if err := errors.Join(r.out.say(index, end, ""), r.out.say(index, delta{}, finish)); err != nil {
			return err
		}
	}
	return r.out.end(r.usage)
}

// finishChoice returns what is left to say in an answer: its held text, the calls that pass, and a
// notice for each that does not.
func (r *reply) finishChoice(c *choice) delta {
	var end delta
	end.Content = judgeText(c.text.Rest(), r.request.tools, r.decide)
	ids := map[string]bool{"": true}
	calls, extras := c.calls.Calls()
	legacy, _ := c.legacyCall.Calls()
	for i, call := range append(calls, legacy...) {
		for ids[call.ID] { // a client may join calls that share an id
			call.ID = rand.Text()[:9] // Mistral's templates accept only nine letters and digits
		}
		ids[call.ID] = true
		call, notice := r.decide(call)
		_, legacyClient := r.request.fields["functions"]
		switch f := (function{call.Name, call.Arguments}); {
		case notice != "":
			end.Content += notice
		case i >= len(calls) && legacyClient && end.FunctionCall == nil:
			end.FunctionCall = &f
		default:
			end.ToolCalls = append(end.ToolCalls,
				toolCall{Index: len(end.ToolCalls), ID: call.ID, Type: "function", Function: f, Extra: extras[i]})
		}
	}
	if len(end.ToolCalls) > 0 { // Gemini signs only the first call, and wants that back even if the call was withheld
		end.ToolCalls[0].Extra = cmp.Or(end.ToolCalls[0].Extra, extras[0])
	}
	return end
}

// offeredName gives a tool's name as the request spelled it, which is what a lenient client makes of it.
func offeredName(name string, tools []model.Tool) string {
	name = strings.TrimSpace(name)
	if slices.ContainsFunc(tools, func(t model.Tool) bool { return t.Name == name }) {
		return name
	}
	name = textcall.Name(name)
	for _, t := range tools {
		if fold(t.Name) == fold(name) {
			return t.Name
		}
	}
	return name
}
