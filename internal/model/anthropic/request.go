package anthropic

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

type request struct {
	Model       string   `json:"model"`
	MaxTokens   int      `json:"max_tokens"`
	System      []block  `json:"system,omitempty"`
	Tools       []tool   `json:"tools,omitempty"`
	Stream      bool     `json:"stream"`
	Temperature *float64 `json:"temperature,omitempty"`
	TopP        *float64 `json:"top_p,omitempty"`
	Thinking    thinking `json:"thinking,omitzero"`
	Output      struct {
		Effort string `json:"effort"`
	} `json:"output_config,omitzero"`
}

type thinking struct {
	Type    string `json:"type"`
	Budget  int    `json:"budget_tokens,omitempty"`
	Display string `json:"display,omitempty"`
}

type tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"input_schema"`
}

type message struct {
	Role    model.Role `json:"role"`
	Content []block    `json:"content"`
}

// A block is the union of the kinds of content.
type block struct {
	Type      string          `json:"type"`
	Text      string          `json:"text,omitempty"`
	Thinking  *string         `json:"thinking,omitempty"` // needed even when empty
	Signature *string         `json:"signature,omitempty"`
	Data      string          `json:"data,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	Answers   string          `json:"tool_use_id,omitempty"`
	Content   string          `json:"content,omitempty"`
	Source    *source         `json:"source,omitempty"`
	Cache     struct {
		Type string `json:"type"`
	} `json:"cache_control,omitzero"`
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

func (c *Client) encode(req model.Request, d dialect, t model.Tuning) wire.Payload {
	r := request{
		Model:     c.options.Model,
		MaxTokens: cmp.Or(d.output, c.options.Output, defaultOutput),
		Stream:    true,
		System:    text(req.System),
	}
	if window := c.options.Window; window > 0 {
		r.MaxTokens = min(r.MaxTokens, max(window-model.EstimateTokens(req.Bytes()), window/8, 1))
	}
	if !d.noEffort {
		r.Output.Effort = t.Effort
	}
	if t.Thinking == "adaptive" && d.budgetOnly {
		t.Thinking = "enabled"
	}
	switch {
	case t.Thinking == "disabled", t.Thinking == "between_tools":
		r.Thinking.Type = t.Thinking
	case t.Thinking == "adaptive", t.Thinking == "enabled" && d.adaptive:
		r.Thinking = thinking{Type: "adaptive", Display: t.Summary}
	case t.Thinking == "enabled" && r.MaxTokens >= 2*leastBudget:
		budget := min(max(cmp.Or(t.Budget, r.MaxTokens/2), leastBudget), r.MaxTokens-leastBudget)
		r.Thinking = thinking{Type: t.Thinking, Budget: budget, Display: t.Summary}
	}
	// The API refuses temperature and top_p while thinking. Newer models accept only one of the two.
	if !d.noSampling && cmp.Or(r.Thinking.Type, "disabled") == "disabled" {
		if r.Temperature = req.Temperature; r.Temperature == nil {
			r.TopP = req.TopP
		}
	}
	for _, offered := range req.Tools {
		r.Tools = append(r.Tools, tool{offered.Name, offered.Description, wire.Schema(offered)})
	}
	encodeStep := func(step []model.Message) any { return encodeMessages(step) }
	earlier, rest := c.history.Split(struct{}{}, req.Messages, encodeStep)
	latest := encodeMessages(rest)
	// A request with no tools ends its conversation, so nothing would read the cache.
	if !d.noCache && len(req.Tools) > 0 {
		markCache(r.System, latest)
	}
	return wire.Payload{Fields: r, List: "messages", Earlier: earlier, Latest: latest}
}

func encodeMessages(messages []model.Message) (all []message) {
	for _, m := range messages {
		role, blocks := encodeMessage(m)
		if last := len(all) - 1; last >= 0 && all[last].Role == role {
			all[last].Content = append(all[last].Content, blocks...)
		} else if len(blocks) > 0 {
			all = append(all, message{role, blocks})
		}
	}
	return all
}

// markCache sets breakpoints after the tools and system prompt, at the end, and at the end of the
// request before: the server looks back only 20 blocks for a hit, and one step can add more.
func markCache(system []block, messages []message) {
	ends := [][]block{system}
	for _, m := range slices.Backward(messages) {
		if m.Role == model.User && len(ends) < 3 {
			ends = append(ends, m.Content)
		}
	}
	for _, blocks := range ends {
		if len(blocks) > 0 {
			blocks[len(blocks)-1].Cache.Type = "ephemeral"
		}
	}
}

func encodeMessage(m model.Message) (model.Role, []block) {
	var blocks []block
	switch m.Role {
	case model.ToolResult:
		return model.User, []block{
			{Type: "tool_result", Answers: wire.SafeID(m.Answers.ID), Content: cmp.Or(m.Text, "(no output)")},
		}
	case model.User:
		for _, image := range m.Images {
			blocks = append(blocks, block{Type: "image", Source: &source{"base64", image.Type, image.Data}})
		}
		return model.User, append(blocks, text(m.Text)...)
	}
	blocks = append(thoughts(m, 0), text(m.Text)...)
	for i, call := range m.Calls {
		if i > 0 {
			blocks = append(blocks, thoughts(m, i)...)
		}
		blocks = append(blocks,
			block{Type: "tool_use", ID: wire.SafeID(call.ID), Name: call.Name, Input: call.Object()})
	}
	return model.Assistant, blocks
}

func thoughts(m model.Message, after int) (blocks []block) {
	for _, t := range m.ThoughtsAfter(after) {
		switch t.Kind {
		case "thinking":
			blocks = append(blocks, block{Type: t.Kind, Thinking: &t.Text, Signature: &t.Signature})
		case "redacted_thinking":
			blocks = append(blocks, block{Type: t.Kind, Data: t.Signature})
		}
	}
	return blocks
}

// text returns no block for blank text, which the API rejects.
func text(s string) []block {
	if strings.TrimSpace(s) == "" {
		return nil
	}
	return []block{{Type: "text", Text: s}}
}
