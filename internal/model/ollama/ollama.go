// Package ollama speaks Ollama's native API. Its OpenAI-compatible one cannot
// set the window, and cuts a prompt that does not fit without saying so.
package ollama

import (
	"bytes"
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

type request struct {
	Model    string          `json:"model"`
	Tools    []wire.Tool     `json:"tools,omitempty"`
	Think    json.RawMessage `json:"think,omitempty"`
	Stream   bool            `json:"stream"`
	Truncate bool            `json:"truncate"` // false: refuse a prompt that does not fit
	Shift    bool            `json:"shift"`    // false: stop at a full window, and forget nothing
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
		if c.options.Window > 0 && next.Input == c.options.Window {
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
