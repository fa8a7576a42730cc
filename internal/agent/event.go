package agent

import (
	"encoding/json"
	"fmt"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
)

// An Event is something that has happened in a session, or in one of its subagents. Except for streamed text, it is
// already stored when it is emitted.
type Event struct {
	Session string
	Agent   string
	Depth   int // 0 for the session itself, 1 for its subagents
	What    What
}

// What is one of the types below.
type What interface{ kind() string }

type (
	// Prompted says that a person's message has joined the conversation.
	Prompted struct{ Message transcript.Message }
	// StepStarted says that a request is on its way to the model.
	StepStarted struct{ Message transcript.Message }
	// Streamed is a piece of the model's reply.
	Streamed struct{ model.Delta }
	// PartDone is whole text or reasoning, or a tool call with its result.
	PartDone struct {
		MessageID string
		Part      transcript.Part
	}
	// ToolStarted says that a call has gone to the gate.
	ToolStarted struct{ Call transcript.Call }
	// ToolOutput is live output of a running call.
	ToolOutput struct{ CallID, Text string }
	// StepFinished says that a reply's tool calls, if any, are all done.
	StepFinished struct{ Message transcript.Message }
	// Notice is a message from ambit itself to the operator.
	Notice struct {
		Text   string
		Urgent bool // it is to be shown before the work goes on, even if it was shown before
	}
)

func (Prompted) kind() string     { return "Prompted" }
func (StepStarted) kind() string  { return "StepStarted" }
func (Streamed) kind() string     { return "Streamed" }
func (PartDone) kind() string     { return "PartDone" }
func (ToolStarted) kind() string  { return "ToolStarted" }
func (ToolOutput) kind() string   { return "ToolOutput" }
func (StepFinished) kind() string { return "StepFinished" }
func (Notice) kind() string       { return "Notice" }

// eventJSON is an Event with the name of its What.
type eventJSON[W any] struct {
	Session, Agent string
	Depth          int
	Kind           string
	What           W
}

// MarshalJSON implements json.Marshaler.
func (e Event) MarshalJSON() ([]byte, error) {
	return json.Marshal(eventJSON[What]{e.Session, e.Agent, e.Depth, e.What.kind(), e.What})
}

// UnmarshalJSON implements json.Unmarshaler.
func (e *Event) UnmarshalJSON(data []byte) error {
	var raw eventJSON[json.RawMessage]
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	decode, known := map[string]func([]byte) (What, error){
		"Prompted":     decodeAs[Prompted],
		"StepStarted":  decodeAs[StepStarted],
		"Streamed":     decodeAs[Streamed],
		"PartDone":     decodeAs[PartDone],
		"ToolStarted":  decodeAs[ToolStarted],
		"ToolOutput":   decodeAs[ToolOutput],
		"StepFinished": decodeAs[StepFinished],
		"Notice":       decodeAs[Notice],
	}[raw.Kind]
	if !known {
		return fmt.Errorf("there is no kind of event %q", raw.Kind)
	}
	what, err := decode(raw.What)
	*e = Event{Session: raw.Session, Agent: raw.Agent, Depth: raw.Depth, What: what}
	return err
}

func decodeAs[W What](data []byte) (What, error) {
	var what W
	err := json.Unmarshal(data, &what)
	return what, err
}
