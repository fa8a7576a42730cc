// Package responses speaks OpenAI's Responses API. It has the server store nothing, and carries the reasoning itself.
package responses

import (
	"context"
	"encoding/json"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

// A Client is the bare adapter; reliable.Wrap completes it.
type Client struct {
	caller  wire.Caller[dialect]
	options model.Options
	history wire.History[struct{}]
}

// New returns a client for the server at e.
func New(e wire.Endpoint, o model.Options) *Client {
	return &Client{caller: wire.Caller[dialect]{Endpoint: e, Path: "responses"}, options: o}
}

// A dialect is what has been learnt of a model from its refusals.
type dialect struct{ noSampling, noSummary, noInclude bool }

type request struct {
	Model        string   `json:"model"`
	Instructions string   `json:"instructions,omitempty"`
	Tools        []tool   `json:"tools,omitempty"`
	Stream       bool     `json:"stream"`
	Store        bool     `json:"store"`
	Include      []string `json:"include,omitempty"`
	MaxTokens    int      `json:"max_output_tokens,omitempty"`
	Temperature  *float64 `json:"temperature,omitempty"`
	TopP         *float64 `json:"top_p,omitempty"`
	Reasoning    struct {
		Effort  string `json:"effort,omitempty"`
		Summary string `json:"summary,omitempty"`
	} `json:"reasoning,omitzero"`
	Text struct {
		Verbosity string `json:"verbosity"`
	} `json:"text,omitzero"`
}

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	Strict      bool            `json:"strict"` // left out, it makes every optional argument required
}

// An item is the union of the kinds of input and output.
type item struct {
	Type      string         `json:"type"`
	ID        string         `json:"id,omitempty"`
	Role      model.Role     `json:"role,omitempty"`
	Phase     string         `json:"phase,omitempty"`
	Content   []part         `json:"content,omitempty"`
	Summary   []part         `json:"summary,omitzero"` // a reasoning item needs it even when empty
	Encrypted string         `json:"encrypted_content,omitempty"`
	CallID    string         `json:"call_id,omitempty"`
	Name      string         `json:"name,omitempty"`
	Arguments wire.Arguments `json:"arguments,omitempty"`
	Output    *string        `json:"output,omitempty"`
	Status    string         `json:"status,omitempty"`
}

type part struct {
	Type    string `json:"type"`
	Text    string `json:"text,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	Image   string `json:"image_url,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

// Stream implements model.Client.
func (c *Client) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	body, err := c.post(ctx, req)
	if err != nil {
		return model.Reply{}, err
	}
	defer body.Close()
	a := answer{endpoint: c.caller.Endpoint, on: on}
	if err := a.read(body); err != nil {
		return model.Reply{Text: a.text.String(), Reasoning: a.reasoning.String()}, err
	}
	a.reply.Text, a.reply.Reasoning = a.text.String(), a.reasoning.String()
	return a.reply, nil
}

func (c *Client) post(ctx context.Context, req model.Request) (*wire.Body, error) {
	encode := func(req model.Request, d dialect) any { return c.encode(req, d) }
	return c.caller.Post(ctx, req, encode, func(d *dialect, err error) bool {
		objection := wire.RejectionText(err)
		aboutThoughts := strings.Contains(objection, "encrypted") || strings.Contains(objection, "'reasoning'")
		return aboutThoughts && c.caller.DropThoughts(req) ||
			wire.EnableQuirk(objection, &d.noInclude, "encrypted content is not supported", "'include'") ||
			wire.EnableQuirk(objection, &d.noSampling, "temperature", "top_p") ||
			wire.EnableQuirk(objection, &d.noSummary, "reasoning.summary", "reasoning summaries")
	})
}

func (c *Client) encode(req model.Request, d dialect) wire.Payload {
	o := c.options
	r := request{Model: o.Model, Instructions: req.System, Stream: true}
	r.Reasoning.Effort, r.Text.Verbosity = o.Tuning.Effort, o.Tuning.Verbosity
	if !d.noSummary {
		r.Reasoning.Summary = o.Tuning.Summary
	}
	if !d.noInclude {
		r.Include = []string{"reasoning.encrypted_content"}
	}
	if !d.noSampling {
		r.Temperature, r.TopP = req.Temperature, req.TopP
	}
	if o.Window == 0 || model.EstimateTokens(req.Bytes())+o.Output <= o.Window {
		r.MaxTokens = o.Output
	}
	for _, t := range req.Tools {
		r.Tools = append(r.Tools,
			tool{Type: "function", Name: t.Name, Description: t.Description, Parameters: wire.Schema(t)})
	}
	earlier, latest := c.history.Split(struct{}{}, req.Messages, encodeMessages)
	return wire.Payload{Fields: r, List: "input", Earlier: earlier, Latest: encodeMessages(latest)}
}

func encodeMessages(messages []model.Message) any {
	var items []item
	for _, m := range messages {
		items = append(items, encodeMessage(m)...)
	}
	return items
}

func encodeMessage(m model.Message) []item {
	switch m.Role {
	case model.ToolResult:
		return []item{{Type: "function_call_output", CallID: wire.SafeID(m.Answers.ID), Output: &m.Text}}
	case model.User:
		parts := []part{{Type: "input_text", Text: m.Text}}
		for _, image := range m.Images {
			parts = append(parts, part{Type: "input_image", Image: image.URL(), Detail: "auto"})
		}
		return []item{{Type: "message", Role: m.Role, Content: parts}}
	}
	items := thoughts(m, 0)
	if m.Text != "" {
		said := item{Type: "message", Role: m.Role, Content: []part{{Type: "output_text", Text: m.Text}}}
		for _, t := range m.Thoughts {
			if t.Kind == phaseThought {
				said.Phase = t.Format
			}
		}
		items = append(items, said)
	}
	for i, call := range m.Calls {
		if i > 0 {
			items = append(items, thoughts(m, i)...)
		}
		items = append(items, item{
			Type:      "function_call",
			CallID:    wire.SafeID(call.ID),
			Name:      call.Name,
			Arguments: wire.Arguments(call.Object()),
		})
	}
	return items
}

func thoughts(m model.Message, after int) (items []item) {
	for _, t := range m.ThoughtsAfter(after) {
		it := item{Type: "reasoning", ID: t.ID, Encrypted: t.Signature, Summary: []part{}}
		switch {
		case t.Text != "" && t.Kind == plainThought:
			it.Content = []part{{Type: "reasoning_text", Text: t.Text}}
		case t.Text != "":
			it.Summary = []part{{Type: "summary_text", Text: t.Text}}
		}
		if t.Kind == plainThought || t.Kind == sealedThought {
			items = append(items, it)
		}
	}
	return items
}
