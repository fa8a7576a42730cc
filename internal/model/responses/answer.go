package responses

import (
	"cmp"
	"encoding/json"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

// The kinds of model.Thought.
const (
	sealedThought = "reasoning"      // encrypted, with a summary
	plainThought  = "reasoning_text" // an open model's
	// phaseThought says if the text was commentary or the answer. Newer models work worse without it.
	phaseThought = "phase"
)

type event struct {
	Type     string
	Delta    wire.Arguments // text, or anything in an event that is not ours
	Item     item
	Response response
	Error    *wire.Problem
}

type response struct {
	Status     string
	Output     []item
	Error      *wire.Problem
	Incomplete struct{ Reason string } `json:"incomplete_details"`
	Usage      struct {
		Input        int `json:"input_tokens"`
		Output       int `json:"output_tokens"`
		Cost         *float64
		InputDetails struct {
			Cached  int `json:"cached_tokens"`
			Written int `json:"cache_write_tokens"`
		} `json:"input_tokens_details"`
		OutputDetails struct {
			Reasoning int `json:"reasoning_tokens"`
		} `json:"output_tokens_details"`
	}
}

type answer struct {
	endpoint wire.Endpoint
	on       func(model.Delta)

	text, reasoning strings.Builder
	items           []item // those that are done
	size, calls     int
	phase           string // of the last message
	reply           model.Reply
}

func (a *answer) read(body *wire.Body) error {
	if body.IsDocument() {
		var whole response
		if err := body.Decode(&whole); err != nil {
			return err
		}
		whole.Status = cmp.Or(whole.Status, "failed")
		return a.finish(whole)
	}
	for data, err := range body.Events() {
		if err != nil {
			return err
		}
		if string(data) == "[DONE]" {
			break
		}
		var e event
		if err := body.Unmarshal(data, &e); err != nil {
			return err
		}
		if e.Type == "error" && e.Error == nil {
			e.Error = &wire.Problem{}
			_ = e.Error.UnmarshalJSON(data) // it takes what it can
		}
		if e.Error != nil {
			return a.endpoint.Explain(*e.Error)
		}
		kind := strings.TrimPrefix(e.Type, "response.")
		if strings.Contains(kind, ".") { // It is about a part of the output, unlike "in_progress" or "keepalive".
			body.Progress()
		}
		switch kind {
		case "output_text.delta", "refusal.delta":
			a.say(string(e.Delta))
		case "reasoning_summary_text.delta", "reasoning_text.delta":
			a.think(string(e.Delta))
		case "reasoning_summary_part.added":
			if a.reasoning.Len() > 0 {
				a.think("\n\n")
			}
		case "function_call_arguments.delta":
			a.size += len(e.Delta) / 2 // its item counts too
		case "output_item.added":
			if e.Item.Type == "message" && a.text.Len() > 0 {
				a.say("\n\n")
			}
		case "output_item.done":
			if e.Item.Type == "message" {
				a.phase = e.Item.Phase
			} else {
				a.size += len(data)
				a.items = append(a.items, e.Item)
			}
			if e.Item.Type == "function_call" {
				a.calls++
			}
		case "completed", "incomplete", "failed":
			e.Response.Status = cmp.Or(e.Response.Status, kind)
			return a.finish(e.Response)
		}
		if err := wire.CheckReply(a.size, a.calls); err != nil {
			return err
		}
	}
	return body.Incomplete()
}

func (a *answer) say(text string) {
	if a.size += len(text); text != "" {
		a.text.WriteString(text)
		a.on(model.Delta{Text: text})
	}
}

func (a *answer) think(text string) {
	if a.size += len(text); text != "" {
		a.reasoning.WriteString(text)
		a.on(model.Delta{Reasoning: text})
	}
}

func (a *answer) finish(r response) error {
	switch {
	case r.Error != nil:
		return a.endpoint.Explain(*r.Error)
	case r.Incomplete.Reason == "content_filter":
		return wire.Filtered()
	case r.Status == "incomplete":
		a.reply.Finish = model.Length
	case r.Status == "completed":
		a.reply.Finish = model.Stop
	default:
		return a.endpoint.Explain(wire.Problem{Message: "the answer ended as " + r.Status})
	}
	// The end repeats all the output, for a server that did not stream it.
	said, thought := a.text.Len() > 0, a.reasoning.Len() > 0
	for _, it := range r.Output {
		a.phase = cmp.Or(it.Phase, a.phase)
		if it.Type == "message" && !said {
			a.say(join(it.Content, ""))
		} else if it.Type == "reasoning" && !thought {
			a.think(cmp.Or(join(it.Content, ""), join(it.Summary, "\n\n")))
		}
	}
	if len(a.items) == 0 {
		a.items = r.Output
	}
	for _, it := range a.items {
		a.keep(it)
	}
	if a.phase != "" {
		a.reply.Thoughts = append(a.reply.Thoughts, model.Thought{Kind: phaseThought, Format: a.phase})
	}
	u := r.Usage
	a.reply.Usage = wire.Counts{
		Prompt: u.Input, Cached: u.InputDetails.Cached, Written: u.InputDetails.Written,
		Completion: u.Output, Reasoning: u.OutputDetails.Reasoning, Cost: u.Cost,
	}.Usage()
	return wire.CheckReply(a.size, len(a.reply.Calls))
}

func (a *answer) keep(it item) {
	r := &a.reply
	switch it.Type {
	case "function_call":
		if it.Status != "incomplete" && (r.Finish != model.Length || json.Valid([]byte(it.Arguments))) {
			r.Calls = append(r.Calls, model.Call{ID: it.CallID, Name: it.Name, Arguments: string(it.Arguments)})
		}
	case "reasoning":
		t := model.Thought{
			Kind:      sealedThought,
			ID:        it.ID,
			Signature: it.Encrypted,
			Text:      join(it.Summary, "\n\n"),
			After:     len(r.Calls),
		}
		if plain := join(it.Content, ""); plain != "" {
			t.Kind, t.Text = plainThought, plain
		}
		if t.Signature != "" || t.Kind == plainThought { // an id alone names something that was not stored
			r.Thoughts = append(r.Thoughts, t)
		}
	}
}

func join(parts []part, between string) string {
	texts := make([]string, len(parts))
	for i, p := range parts {
		texts[i] = p.Text + p.Refusal
	}
	return strings.Join(texts, between)
}
