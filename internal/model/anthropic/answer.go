package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

type event struct {
	Type    string
	Index   int
	Message struct{ Usage usage }
	Block   piece `json:"content_block"`
	Delta   piece
	Usage   usage
	Error   *wire.Problem

	// In an answer that is not streamed:
	Content    []piece
	StopReason string `json:"stop_reason"`
}

// A piece is the start of a block, or more of it.
type piece struct {
	Type, Text, Thinking, Signature, Data, ID, Name string
	Input                                           json.RawMessage
	JSON                                            string `json:"partial_json"`
	StopReason                                      string `json:"stop_reason"`
}

type usage struct {
	Input      *int `json:"input_tokens"`
	Output     *int `json:"output_tokens"`
	CacheRead  *int `json:"cache_read_input_tokens"`
	CacheWrite *int `json:"cache_creation_input_tokens"`
}

// A draft is a thought or a call that is still arriving.
type draft struct {
	start           piece
	body, signature strings.Builder
}

type answer struct {
	endpoint wire.Endpoint
	on       func(model.Delta)

	text, reasoning strings.Builder
	drafts          []*draft
	open            map[int]*draft
	size, calls     int
	stop            string
	usage           model.Usage
}

func (a *answer) read(body *wire.Body) error {
	if body.IsDocument() {
		return a.readWhole(body)
	}
	for data, err := range body.Events() {
		if err != nil {
			return err
		}
		var e event
		if err := body.Unmarshal(data, &e); err != nil {
			return err
		}
		if err := a.add(e); err != nil {
			return err
		}
		if strings.HasPrefix(e.Type, "content_block_") || strings.HasPrefix(e.Type, "message_") {
			body.Progress()
		}
		if e.Type == "message_stop" {
			return nil
		}
	}
	if a.stop == "" {
		return body.Incomplete()
	}
	return nil
}

func (a *answer) readWhole(body *wire.Body) error {
	var whole event
	if err := body.Decode(&whole); err != nil {
		return err
	}
	if whole.Error == nil && whole.Type != "message" {
		return a.endpoint.Explain(wire.Problem{Message: "an answer that is no message"})
	}
	for i, p := range whole.Content {
		if err := a.add(event{Type: "content_block_start", Index: i, Block: p}); err != nil {
			return err
		}
	}
	return a.add(whole)
}

func (a *answer) add(e event) error {
	if e.Error != nil {
		return a.endpoint.Explain(*e.Error)
	}
	switch e.Type {
	case "content_block_start":
		delete(a.open, e.Index)
		switch e.Block.Type {
		case "tool_use":
			a.calls++
			fallthrough
		case "thinking", "redacted_thinking":
			const overhead = 256 // so that empty blocks meet the limit too
			d := &draft{start: e.Block}
			a.open[e.Index], a.drafts, a.size = d, append(a.drafts, d), a.size+overhead
		}
		a.write(a.open[e.Index], e.Block)
	case "content_block_delta":
		a.write(a.open[e.Index], e.Delta)
	}
	a.count(e.Message.Usage)
	a.count(e.Usage)
	if a.stop = cmp.Or(e.Delta.StopReason, e.StopReason, a.stop); a.stop == "refusal" {
		return wire.Filtered()
	}
	return wire.CheckReply(a.size, a.calls)
}

func (a *answer) write(d *draft, p piece) {
	a.size += len(p.Text) + len(p.Thinking) + len(p.Signature) +
		len(p.Data) + len(p.ID) + len(p.Name) + len(p.Input) + len(p.JSON)
	if p.Text != "" {
		a.text.WriteString(p.Text)
		a.on(model.Delta{Text: p.Text})
	}
	if p.Thinking != "" {
		a.reasoning.WriteString(p.Thinking)
		a.on(model.Delta{Reasoning: p.Thinking})
	}
	if d != nil {
		d.body.WriteString(p.Thinking + p.JSON)
		d.signature.WriteString(p.Signature + p.Data)
	}
}

// count takes each figure that is given: they are totals, not increments.
func (a *answer) count(u usage) {
	set := func(total, given *int) {
		if given != nil && *given > 0 {
			*total = *given
		}
	}
	set(&a.usage.Input, u.Input)
	set(&a.usage.Output, u.Output)
	set(&a.usage.CacheRead, u.CacheRead)
	set(&a.usage.CacheWrite, u.CacheWrite)
}

func (a *answer) reply() model.Reply {
	reply := model.Reply{Text: a.text.String(), Reasoning: a.reasoning.String(), Finish: model.Stop, Usage: a.usage}
	if a.stop == "max_tokens" || a.stop == "model_context_window_exceeded" {
		reply.Finish = model.Length
	}
	for _, d := range a.drafts {
		switch body := d.body.String(); {
		case d.start.Type != "tool_use":
			reply.Thoughts = append(reply.Thoughts,
				model.Thought{Kind: d.start.Type, Text: body, Signature: d.signature.String(), After: len(reply.Calls)})
		case reply.Finish != model.Length || json.Valid([]byte(body)):
			reply.Calls = append(reply.Calls,
				model.Call{ID: d.start.ID, Name: d.start.Name, Arguments: cmp.Or(body, string(d.start.Input))})
		}
	}
	return reply
}
