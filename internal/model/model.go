// Package model holds the neutral types between the agent and the adapters for model servers.
//
// A [Client] takes a [Request], which is a whole conversation. It reports each [Delta] as it arrives, and returns a
// [Reply]. The caller must give every [Call] in a request its result.
//
// The packages anthropic, ollama, openai and responses each adapt one API. Package reliable adds retries and repairs to
// any of them. Package provider chooses the adapter and puts the two together, so most callers start there.
package model

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// A Client talks to one model.
type Client interface {
	// Stream makes one call. It reports progress to on, from the calling
	// goroutine, and on an error still returns the text that had arrived.
	Stream(ctx context.Context, req Request, on func(Delta)) (Reply, error)
}

// Options tell an adapter which model to use. Sizes are in tokens, and 0 if unknown.
type Options struct {
	Model          string
	Window, Output int
	Tuning         Tuning
	Routing        *Routing // nil if there is none. Only Chat Completions carries it.
}

// A Request is a whole conversation. Every call in it has its result.
type Request struct {
	System      string
	Messages    []Message
	Tools       []Tool
	Temperature *float64
	TopP        *float64
}

// A Role says who a message is from.
type Role string

// The roles.
const (
	User       Role = "user"
	Assistant  Role = "assistant"
	ToolResult Role = "tool"
)

// A Message is one entry of a conversation.
type Message struct {
	Role      Role
	Text      string
	Reasoning string    // Assistant only
	Calls     []Call    // Assistant only
	Thoughts  []Thought // Assistant only
	Images    []Image   // not for Assistant
	Answers   Call      // ToolResult only: the call whose result Text is
}

// A Call is the model's request to use a tool.
type Call struct {
	ID        string // never empty, and unique in the conversation
	Name      string
	Arguments string // as the model wrote it, which may not be valid JSON
}

// A Tool is offered to the model.
type Tool struct {
	Name        string
	Description string
	Schema      json.RawMessage
}

// A Delta is a piece of a reply on its way. Exactly one field is set.
type Delta struct {
	Text      string
	Reasoning string
	Retry     *Retry
	// WasReasoning takes back the text streamed so far, which follows again as reasoning.
	WasReasoning bool
}

// WasReasoningNote tells a person of Delta.WasReasoning, where text that was shown cannot be taken back.
const WasReasoningNote = "That was the model's reasoning, not its answer."

// A Retry announces another attempt. Text streamed before it is void.
type Retry struct {
	Attempt int
	Wait    time.Duration
	Cause   string
}

// A Finish says why a reply ended.
type Finish string

// The reasons, as opencode's events spell them.
const (
	Stop      Finish = "stop"
	ToolCalls Finish = "tool-calls"
	Length    Finish = "length"
)

// A Reply is the model's whole answer to a request.
type Reply struct {
	Text      string
	Reasoning string
	Thoughts  []Thought
	Calls     []Call // whole calls only
	Lost      *LostCall
	Finish    Finish
	Usage     Usage
}

// A LostCall is text that seems meant as a tool call, but not plainly enough to run.
type LostCall struct {
	Text string // what was taken out of the reply's text
	Why  string
	// Repeated says that the model copied it from something that it was shown, where anyone may have planted it.
	Repeated bool
}

// Usage counts the tokens of one call. The fields do not overlap.
type Usage struct {
	Input      int  `json:"input"`
	Output     int  `json:"output"`
	Reasoning  int  `json:"reasoning,omitempty"`
	CacheRead  int  `json:"cacheRead,omitempty"`
	CacheWrite int  `json:"cacheWrite,omitempty"`
	Estimated  bool `json:"estimated,omitempty"` // the server gave no counts

	Cost   float64 `json:"cost,omitempty"` // in US dollars, if Priced
	Priced bool    `json:"priced,omitempty"`
}

// Total is how much of the window the request and its reply fill.
func (u Usage) Total() int { return u.Input + u.Output + u.Reasoning + u.CacheRead + u.CacheWrite }

// EstimateTokens guesses the tokens in so many bytes. It leans high, because logs and paths tokenise badly.
func EstimateTokens(bytes int) int { return (bytes + 2) / 3 }

// An OverflowError says that the request does not fit the model's window.
type OverflowError struct {
	Window int // in tokens; 0 if the server did not say
}

func (e *OverflowError) Error() string {
	if e.Window == 0 {
		return "the conversation does not fit the model's context window"
	}
	return fmt.Sprintf("the conversation does not fit the model's context window of %d tokens", e.Window)
}

// Bytes is the size of the text in r, for EstimateTokens.
func (r Request) Bytes() int {
	n := len(r.System)
	for _, t := range r.Tools {
		n += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	for _, m := range r.Messages {
		n += len(m.Text) + len(m.Reasoning)
		for _, c := range m.Calls {
			n += len(c.Name) + len(c.Arguments)
		}
	}
	return n
}

// Object returns the arguments if they are a JSON object, else an empty one.
// Servers parse the calls in a conversation and reject all of it for one that is broken.
func (c Call) Object() json.RawMessage {
	if text := strings.TrimSpace(c.Arguments); strings.HasPrefix(text, "{") && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return json.RawMessage("{}")
}
