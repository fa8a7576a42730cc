package agent

import (
	"ambit/internal/agent/transcript"
	"ambit/internal/model"
)

// An Event is something that has happened in a session, or in one of its
// subagents. What it tells of is already stored, streamed text aside.
type Event struct {
	Session string
	Agent   string
	Depth   int // 0 for the session itself, 1 for its subagents
	What    What
}

// What is one of the types below.
type What interface{ event() }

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
	// Notice is ambit's own word to the operator.
	Notice struct {
		Text   string
		Urgent bool // it is to be shown before the work goes on, even if it was shown before
	}
)

func (Prompted) event()     {}
func (StepStarted) event()  {}
func (Streamed) event()     {}
func (PartDone) event()     {}
func (ToolStarted) event()  {}
func (ToolOutput) event()   {}
func (StepFinished) event() {}
func (Notice) event()       {}
