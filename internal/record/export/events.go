package export

import (
	"io"
	"sync"
	"time"

	"ambit/internal/agent/transcript"
)

// Events writes the events of `run --format json`, one object a line. It is safe for concurrent use.
type Events struct {
	mu sync.Mutex
	w  io.Writer
}

type event struct {
	Type      string   `json:"type"`
	Timestamp int64    `json:"timestamp"`
	SessionID string   `json:"sessionID"`
	Part      *part    `json:"part,omitempty"`
	Error     *failure `json:"error,omitempty"`
}

// NewEvents returns an Events that writes to w.
func NewEvents(w io.Writer) *Events { return &Events{w: w} }

// StepStart announces a model call.
func (e *Events) StepStart(sessionID string, m transcript.Message) error {
	return e.write(event{Type: "step_start", SessionID: sessionID, Part: new(stepStart(sessionID, m))})
}

// Part reports a finished part. A tool call that is still pending is passed over.
func (e *Events) Part(sessionID, messageID string, p transcript.Part) error {
	kind := string(p.Kind)
	if p.Call != nil {
		if p.Call.Status == transcript.Pending {
			return nil
		}
		kind = "tool_use"
	}
	return e.write(event{Type: kind, SessionID: sessionID, Part: new(newPart(sessionID, messageID, p))})
}

// StepFinish reports the end of a model call and of its tool calls.
func (e *Events) StepFinish(sessionID string, m transcript.Message) error {
	return e.write(event{Type: "step_finish", SessionID: sessionID, Part: new(stepFinish(sessionID, m))})
}

// Error reports a failure of the run.
func (e *Events) Error(sessionID, name, message string) error {
	return e.write(event{Type: "error", SessionID: sessionID, Error: newFailure(name, message)})
}

func (e *Events) write(ev event) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	ev.Timestamp = time.Now().UnixMilli()
	return JSON(e.w, ev, false)
}
