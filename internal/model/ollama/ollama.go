// Package ollama speaks Ollama's native API. Its OpenAI-compatible one cannot
// set the window, and cuts a prompt that does not fit without saying so.
package ollama

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

// A Client is the bare adapter; reliable.Wrap completes it.
type Client struct {
	endpoint wire.Endpoint
	options  model.Options
	history  wire.History[struct{}]
}

// New returns a client for the server whose root, with no /v1 or /api, is e.
func New(e wire.Endpoint, o model.Options) *Client { return &Client{endpoint: e, options: o} }

// A request does not set "shift". Ollama loads the model again whenever that differs from the request before, which
// may be another client's. So the reply is limited to the room in the window, and one that overran it is refused.
type request struct {
	Model    string          `json:"model"`
	Tools    []wire.Tool     `json:"tools,omitempty"`
	Think    json.RawMessage `json:"think,omitempty"`
	Stream   bool            `json:"stream"`
	Truncate bool            `json:"truncate"` // false: refuse a prompt that does not fit
	Options  struct {
		Window      int      `json:"num_ctx,omitempty"`
		Output      int      `json:"num_predict,omitempty"`
		Temperature *float64 `json:"temperature,omitempty"`
		TopP        *float64 `json:"top_p,omitempty"`
	} `json:"options"`
}

type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	Thinking   string     `json:"thinking,omitempty"`
	Images     [][]byte   `json:"images,omitempty"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolName   string     `json:"tool_name,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string   `json:"id,omitempty"`
	Function function `json:"function"`
}

type function struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

type chunk struct {
	Message struct {
		Content, Thinking string
		ToolCalls         []struct {
			ID       string
			Function struct {
				Name      string
				Arguments wire.Arguments
			}
		} `json:"tool_calls"`
	}
	Done       bool
	DoneReason string `json:"done_reason"`
	Input      int    `json:"prompt_eval_count"`
	Output     int    `json:"eval_count"`
	Error      *wire.Problem
}

func (c *Client) encode(req model.Request) wire.Payload {
	r := request{Model: c.options.Model, Tools: wire.Tools(req.Tools), Stream: true, Think: think(c.options.Tuning)}
	r.Options.Window, r.Options.Output = c.options.Window, c.options.Output
	if window := c.options.Window; window > 0 {
		room := max(window-model.EstimateTokens(req.Bytes()), window/8, 1)
		r.Options.Output = min(cmp.Or(c.options.Output, room), room)
	}
	r.Options.Temperature, r.Options.TopP = req.Temperature, req.TopP
	earlier, latest := c.history.Split(struct{}{}, req.Messages, encodeMessages)
	payload := wire.Payload{Fields: r, List: "messages", Earlier: earlier, Latest: encodeMessages(latest)}
	if req.System != "" {
		payload.Before = []message{{Role: "system", Content: req.System}}
	}
	return payload
}

func encodeMessages(messages []model.Message) any {
	var all []message
	for _, m := range messages {
		out := message{
			Role:       string(m.Role),
			Content:    m.Text,
			Thinking:   m.Reasoning,
			ToolName:   m.Answers.Name,
			ToolCallID: m.Answers.ID,
		}
		for _, image := range m.Images {
			out.Images = append(out.Images, image.Data)
		}
		for _, call := range m.Calls {
			out.ToolCalls = append(out.ToolCalls, toolCall{call.ID, function{call.Name, call.Object()}})
		}
		all = append(all, out)
	}
	return all
}

func think(t model.Tuning) json.RawMessage {
	switch {
	case t.Thinking == "disabled", t.Effort == "none":
		return json.RawMessage("false")
	case t.Effort == "low", t.Effort == "medium", t.Effort == "high":
		return json.RawMessage(`"` + t.Effort + `"`)
	case t.Effort == "minimal":
		return json.RawMessage(`"low"`)
	case t.Effort == "xhigh", t.Effort == "max":
		return json.RawMessage(`"high"`)
	}
	return nil // a model that can think does so unasked
}

// Stream implements model.Client.
func (c *Client) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	var a answer
	body, err := c.endpoint.Post(ctx, "api/chat", c.encode(req))
	if err == nil {
		defer body.Close()
		err = c.read(body, &a, on)
	}
	reply := model.Reply{Text: a.text.String(), Reasoning: a.reasoning.String()}
	if overflow, ok := errors.AsType[*model.OverflowError](err); ok && overflow.Window == 0 {
		overflow.Window = c.options.Window
	}
	if err != nil {
		return reply, err
	}
	reply.Calls, reply.Finish = a.calls, model.Stop
	reply.Usage = wire.Counts{Prompt: a.last.Input, Completion: a.last.Output}.Usage()
	if a.last.DoneReason == "length" {
		reply.Finish = model.Length
	}
	return reply, nil
}

type answer struct {
	text, reasoning strings.Builder
	calls           []model.Call
	callBytes       int
	last            chunk
}

func (c *Client) read(body *wire.Body, a *answer, on func(model.Delta)) error {
	for line, err := range body.Lines() {
		if err != nil {
			return err
		}
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var next chunk
		if err := body.Unmarshal(line, &next); err != nil {
			return err
		}
		if next.Error != nil {
			return c.endpoint.Explain(*next.Error)
		}
		if err := a.add(next, on); err != nil {
			return err
		}
		if m := next.Message; m.Content != "" || m.Thinking != "" || len(m.ToolCalls) > 0 {
			body.Progress()
		}
		if !next.Done {
			continue
		}
		// A version that ignores "truncate" cuts the prompt to the window.
		// Past the window, the model has forgotten part of the prompt while it wrote.
		if window := c.options.Window; window > 0 && (next.Input == window || next.Input+next.Output > window) {
			return &model.OverflowError{}
		}
		return nil
	}
	return body.Incomplete()
}

func (a *answer) add(next chunk, on func(model.Delta)) error {
	a.last = next
	if thought := next.Message.Thinking; thought != "" {
		a.reasoning.WriteString(thought)
		on(model.Delta{Reasoning: thought})
	}
	if text := next.Message.Content; text != "" {
		a.text.WriteString(text)
		on(model.Delta{Text: text})
	}
	for _, call := range next.Message.ToolCalls {
		a.calls = append(a.calls,
			model.Call{ID: call.ID, Name: call.Function.Name, Arguments: string(call.Function.Arguments)})
		a.callBytes += len(call.ID) + len(call.Function.Name) + len(call.Function.Arguments)
	}
	return wire.CheckReply(a.text.Len()+a.reasoning.Len()+a.callBytes, len(a.calls))
}
