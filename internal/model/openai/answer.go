package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

// usageWait is how long the counts may lag behind the end of an answer.
const usageWait = 2 * time.Second

type chunk struct {
	Choices []struct {
		Delta        *delta
		Message      *delta // in an answer that is not streamed
		FinishReason string `json:"finish_reason"`
	}
	Usage       *usage
	Error       *wire.Problem
	Fingerprint string `json:"system_fingerprint"`
}

type delta struct {
	Content          content
	Refusal          string
	Reasoning        string
	ReasoningContent string     `json:"reasoning_content"`
	Details          []detail   `json:"reasoning_details"`
	ToolCalls        []fragment `json:"tool_calls"`
}

// content is a string, or a list of parts.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(c))
	}
	var parts []struct{ Text string }
	err := json.Unmarshal(data, &parts)
	var text strings.Builder
	for _, part := range parts {
		text.WriteString(part.Text)
	}
	*c = content(text.String())
	return err
}

type usage struct {
	Prompt        int             `json:"prompt_tokens"`
	Completion    int             `json:"completion_tokens"`
	Total         int             `json:"total_tokens"`
	CacheHit      int             `json:"prompt_cache_hit_tokens"` // DeepSeek's
	Cost          json.RawMessage // a number from OpenRouter, an object from others
	PromptDetails struct {
		Cached  int `json:"cached_tokens"`
		Written int `json:"cache_write_tokens"`
	} `json:"prompt_tokens_details"`
	CompletionDetails struct {
		Reasoning int `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

// An answer gathers the chunks of one reply.
type answer struct {
	endpoint wire.Endpoint
	on       func(model.Delta)

	text, reasoning strings.Builder
	calls           assembly
	details         details
	finish          string
	usage           usage
	plainReasoning  bool
	fromOllama      bool
}

func (a *answer) read(body *wire.Body) error {
	if body.IsDocument() {
		var whole chunk
		if err := body.Decode(&whole); err != nil {
			return err
		}
		if whole.Error == nil && len(whole.Choices) == 0 {
			return a.endpoint.Explain(wire.Problem{Message: "an answer with no choices"})
		}
		return a.add(whole)
	}
	for data, err := range body.Events() {
		if _, tooMuch := errors.AsType[*wire.LimitError](err); err != nil && (tooMuch || a.finish == "") {
			return err
		}
		if err != nil || string(data) == "[DONE]" {
			return nil // after finish_reason only the counts can be lost
		}
		var c chunk
		if err := body.Unmarshal(data, &c); err != nil {
			return err
		}
		before := a.size()
		if err := a.add(c); err != nil {
			return err
		}
		if a.size() > before {
			body.Progress()
		}
		if a.finish != "" {
			body.ShortenTimeout(usageWait)
		}
	}
	if a.finish == "" {
		return body.Incomplete()
	}
	return nil
}

func (a *answer) add(c chunk) error {
	if c.Error != nil {
		return a.endpoint.Explain(*c.Error)
	}
	if c.Usage != nil && c.Usage.Prompt+c.Usage.Completion > 0 {
		a.usage = *c.Usage
	}
	a.fromOllama = a.fromOllama || c.Fingerprint == "fp_ollama"
	if len(c.Choices) == 0 {
		return nil
	}
	choice := c.Choices[0]
	if d := cmp.Or(choice.Delta, choice.Message); d != nil {
		// A server that fills both fields puts the same words in each.
		if thought := cmp.Or(d.ReasoningContent, d.Reasoning); thought != "" {
			a.plainReasoning = d.ReasoningContent == ""
			a.reasoning.WriteString(thought)
			a.on(model.Delta{Reasoning: thought})
		}
		if text := string(d.Content) + d.Refusal; text != "" {
			a.text.WriteString(text)
			a.on(model.Delta{Text: text})
		}
		a.details.add(d.Details)
		if err := a.calls.addAll(d.ToolCalls); err != nil {
			return err
		}
	}
	a.finish = cmp.Or(choice.FinishReason, a.finish)
	switch reason, _, _ := strings.Cut(a.finish, ":"); reason { // Google adds a detail
	case "error", "abort", "network_error", "insufficient_system_resource", "function_call_filter":
		return a.endpoint.Explain(wire.Problem{Message: "the answer ended with " + a.finish})
	case "content_filter", "sensitive":
		return wire.Filtered()
	}
	return wire.CheckReply(a.size(), 0)
}

func (a *answer) size() int { return a.text.Len() + a.reasoning.Len() + a.calls.size + a.details.size }

// checkUncut catches an Ollama behind a gateway that hides its native API. It cuts a
// prompt to its window and answers as usual, but then counts just that round number.
func (a *answer) checkUncut(req model.Request) error {
	const round, mostBytesPerToken = 1024, 5
	if n := a.usage.Prompt; a.fromOllama && n > 0 && n%round == 0 && req.Bytes() > n*mostBytesPerToken {
		return &model.OverflowError{Window: n}
	}
	return nil
}

func (a *answer) reply() model.Reply {
	cut := slices.Contains([]string{"length", "max_tokens", "model_length", "model_context_window_exceeded"}, a.finish)
	u := a.usage
	counts := wire.Counts{
		Prompt: u.Prompt, Cached: max(u.PromptDetails.Cached, u.CacheHit), Written: u.PromptDetails.Written,
		Completion: u.Completion, Reasoning: u.CompletionDetails.Reasoning,
	}
	if unlisted := u.Total - u.Prompt - u.Completion; unlisted > 0 { // Google and xAI count thinking only in the total
		counts.Completion, counts.Reasoning = u.Completion+unlisted, unlisted
	}
	if json.Unmarshal(u.Cost, &counts.Cost) != nil {
		counts.Cost = nil
	}
	calls, signed := a.calls.whole(cut)
	reply := model.Reply{
		Text: a.text.String(), Reasoning: a.reasoning.String(), Calls: calls, Finish: model.Stop,
		Thoughts: append(a.details.thoughts(), signed...), Usage: counts.Usage(),
	}
	if cut {
		reply.Finish = model.Length
	}
	return reply
}

// Content is a message's text, to be decoded from either of its forms in JSON.
type Content = content
