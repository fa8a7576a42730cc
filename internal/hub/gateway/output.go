package gateway

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"ambit/internal/model/openai"
	"ambit/internal/model/wire"
)

const (
	keepAlive    = 10 * time.Second // between signs of life while a call is held
	writeTimeout = time.Minute      // for a client that has stopped reading
)

type outbound struct {
	header
	Object  string           `json:"object"`
	Model   string           `json:"model"`
	Choices []outboundChoice `json:"choices"`
	Usage   json.RawMessage  `json:"usage,omitempty"`
}

type outboundChoice struct {
	Index        int     `json:"index"`
	Delta        *delta  `json:"delta,omitempty"`
	Message      *delta  `json:"message,omitempty"`
	FinishReason *string `json:"finish_reason"`
}

type delta struct {
	Role    string `json:"role,omitempty"`
	Content string `json:"content"`
	thoughts
	ToolCalls    []toolCall `json:"tool_calls,omitempty"`
	FunctionCall *function  `json:"function_call,omitempty"`
}

type toolCall struct {
	Index    int          `json:"index"`
	ID       string       `json:"id"`
	Type     string       `json:"type"`
	Function function     `json:"function"`
	Extra    openai.Extra `json:"extra_content,omitzero"`
}

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// An output writes a reply in the form that the client asked for, whichever the provider used.
type output struct {
	w       http.ResponseWriter
	stream  bool
	model   string
	header  header
	answers map[int]*answer
	wrote   time.Time // zero until the status is sent
}

// An answer gathers a choice for a client that does not stream.
type answer struct {
	text, reasoning, reasoningContent strings.Builder
	last                              delta
	finish                            string
}

func (o *output) say(index int, d delta, finish string) error {
	a := o.answers[index]
	if a == nil {
		a, d.Role = &answer{}, "assistant"
		o.answers[index] = a
	}
	hasCalls := len(d.ToolCalls) > 0 || d.FunctionCall != nil
	switch {
	case !o.stream:
		a.text.WriteString(d.Content)
		a.reasoning.WriteString(d.Reasoning)
		a.reasoningContent.WriteString(d.ReasoningContent)
		if d.ReasoningDetails != nil {
			a.last.ReasoningDetails = d.ReasoningDetails
		}
		if a.finish = finish; hasCalls {
			a.last.ToolCalls, a.last.FunctionCall = d.ToolCalls, d.FunctionCall
		}
	case finish != "":
		return o.chunk(nil, outboundChoice{Index: index, Delta: &d, FinishReason: &finish})
	case hasCalls || d.Role != "" || d.Content != "" || d.size() > 0:
		return o.chunk(nil, outboundChoice{Index: index, Delta: &d})
	case time.Since(o.wrote) > keepAlive:
		return o.write(wire.ProgressComment + "\n\n")
	}
	return nil
}

func (o *output) chunk(usage json.RawMessage, choices ...outboundChoice) error {
	return o.event(outbound{o.header, "chat.completion.chunk", o.model, append([]outboundChoice{}, choices...), usage})
}

func (o *output) event(value any) error { return o.write("data: " + encodeJSON(value) + "\n\n") }

func (o *output) write(text string) error {
	if o.wrote.IsZero() && o.stream {
		o.w.Header().Set("Content-Type", "text/event-stream")
		o.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the text back
	}
	o.wrote = time.Now()
	control := http.NewResponseController(o.w)
	_ = control.SetWriteDeadline(o.wrote.Add(writeTimeout)) // without one, the write still ends when the client leaves
	if _, err := io.WriteString(o.w, text); err != nil {
		return err
	}
	err := control.Flush()
	_ = control.SetWriteDeadline(time.Time{}) // under HTTP/2 it would end a stream that is only waiting for the model
	return err
}

func (o *output) end(usage json.RawMessage) error {
	if o.stream {
		if usage != nil {
			if err := o.chunk(usage); err != nil {
				return err
			}
		}
		return o.write("data: [DONE]\n\n")
	}
	whole := outbound{header: o.header, Object: "chat.completion", Model: o.model, Usage: usage}
	for _, index := range slices.Sorted(maps.Keys(o.answers)) {
		a := o.answers[index]
		m := a.last
		m.Role, m.Content = "assistant", a.text.String()
		m.Reasoning, m.ReasoningContent = a.reasoning.String(), a.reasoningContent.String()
		whole.Choices = append(whole.Choices, outboundChoice{Index: index, Message: &m, FinishReason: &a.finish})
	}
	o.w.Header().Set("Content-Type", "application/json")
	return o.write(encodeJSON(whole))
}
