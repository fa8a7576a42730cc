package openai

import (
	"cmp"
	"slices"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

type request struct {
	Model               string         `json:"model"`
	Tools               []wire.Tool    `json:"tools,omitempty"`
	Stream              bool           `json:"stream"`
	StreamOptions       *streamOptions `json:"stream_options,omitempty"`
	Temperature         *float64       `json:"temperature,omitempty"`
	TopP                *float64       `json:"top_p,omitempty"`
	MaxTokens           int            `json:"max_tokens,omitempty"`
	MaxCompletionTokens int            `json:"max_completion_tokens,omitempty"`
	Routing             *model.Routing `json:"provider,omitempty"`
	tuning
}

type streamOptions struct {
	IncludeUsage bool `json:"include_usage"`
}

type message struct {
	Role             string     `json:"role"`
	Content          any        `json:"content"` // a string or []part
	Reasoning        string     `json:"reasoning,omitempty"`
	ReasoningContent *string    `json:"reasoning_content,omitempty"`
	Details          []detail   `json:"reasoning_details,omitempty"`
	ToolCalls        []toolCall `json:"tool_calls,omitempty"`
	ToolCallID       string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function function `json:"function"`
	Extra    extra    `json:"extra_content,omitzero"`
}

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

func (c *Client) encode(req model.Request, d dialect) wire.Payload {
	r := request{Model: c.options.Model, Tools: wire.Tools(req.Tools), Stream: true, Routing: c.options.Routing}
	if !d.noSampling {
		r.Temperature, r.TopP = req.Temperature, req.TopP
	}
	if !d.noTuning {
		r.tuning = c.vendor.tuning(c.options)
	}
	if !d.noStreamOptions {
		r.StreamOptions = &streamOptions{IncludeUsage: true}
	}
	// vLLM rejects a limit that the rest of the window cannot hold; the window is then the limit.
	switch o := c.options; {
	case o.Window > 0 && model.EstimateTokens(req.Bytes())+o.Output > o.Window:
	case d.completionTokens:
		r.MaxCompletionTokens = o.Output
	default:
		r.MaxTokens = o.Output
	}
	payload := wire.Payload{Fields: r, List: "messages"}
	if req.System != "" {
		payload.Before = []message{{Role: "system", Content: req.System}}
	}
	encode := func(messages []model.Message) any { return c.encodeMessages(messages, d) }
	earlier, latest := c.history.Split(d, req.Messages, encode)
	payload.Earlier, payload.Latest = earlier, encode(latest)
	return payload
}

func (c *Client) encodeMessages(messages []model.Message, d dialect) (all []message) {
	for _, m := range d.order(messages) {
		out := encodeMessage(m, d)
		c.vendor.carry(m, &out)
		all = append(all, out)
	}
	return all
}

// order makes the roles follow each other as the server insists.
func (d dialect) order(messages []model.Message) []model.Message {
	out := make([]model.Message, 0, len(messages))
	for _, m := range messages {
		if n := len(out); n > 0 && m.Role == model.User {
			switch last := &out[n-1]; {
			case d.alternateRoles && last.Role == model.User:
				last.Text, last.Images = last.Text+"\n\n"+m.Text, slices.Concat(last.Images, m.Images)
				continue
			case d.noUserAfterTool && last.Role == model.ToolResult:
				out = append(out, model.Message{Role: model.Assistant, Text: "I have the results."})
			}
		}
		out = append(out, m)
	}
	return out
}

func encodeMessage(m model.Message, d dialect) message {
	out := message{Role: string(m.Role), Content: encodeContent(m), ToolCallID: d.id(m.Answers.ID)}
	switch {
	case d.alwaysReasoning && m.Role == model.Assistant:
		out.ReasoningContent = new(cmp.Or(m.Reasoning, " ")) // some take an empty one for none
	case d.noReasoning, m.Reasoning == "":
	case d.bothReasonings:
		out.Reasoning, out.ReasoningContent = m.Reasoning, &m.Reasoning
	case d.plainReasoning:
		out.Reasoning = m.Reasoning
	default:
		out.ReasoningContent = &m.Reasoning
	}
	for _, call := range m.Calls {
		out.ToolCalls = append(out.ToolCalls,
			toolCall{ID: d.id(call.ID), Type: "function", Function: function{call.Name, string(call.Object())}})
	}
	return out
}

type part struct {
	Type  string `json:"type"`
	Text  string `json:"text,omitempty"`
	Image struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
}

// encodeContent returns a string where it can, which every server takes, and else a list of parts.
func encodeContent(m model.Message) any {
	if len(m.Images) == 0 {
		return m.Text
	}
	parts := []part{{Type: "text", Text: m.Text}}
	for _, image := range m.Images {
		p := part{Type: "image_url"}
		p.Image.URL = image.URL()
		parts = append(parts, p)
	}
	return parts
}
