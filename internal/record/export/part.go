package export

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
)

// A part is the union of opencode's kinds of part.
type part struct {
	ID        string `json:"id"`
	MessageID string `json:"messageID"`
	SessionID string `json:"sessionID"`
	Type      string `json:"type"`

	Text      *string `json:"text,omitempty"`
	Synthetic bool    `json:"synthetic,omitempty"`
	Time      span    `json:"time,omitzero"`

	Tool   string     `json:"tool,omitempty"`
	CallID string     `json:"callID,omitempty"`
	State  *toolState `json:"state,omitempty"`

	Reason model.Finish `json:"reason,omitempty"`
	*spending
}

type span struct {
	Start int64 `json:"start"`
	End   int64 `json:"end,omitempty"`
}

type toolState struct {
	Status   transcript.Status  `json:"status"`
	Input    json.RawMessage    `json:"input"`
	Output   *string            `json:"output,omitempty"`
	Error    *string            `json:"error,omitempty"`
	Title    string             `json:"title"`
	Metadata transcript.Display `json:"metadata"`
	Time     span               `json:"time"`
}

type spending struct {
	Cost    float64 `json:"cost"` // always a number, as opencode's readers expect
	Unknown bool    `json:"costUnknown,omitempty"`
	Tokens  struct {
		Total     int `json:"total"`
		Input     int `json:"input"`
		Output    int `json:"output"`
		Reasoning int `json:"reasoning"`
		Cache     struct {
			Read  int `json:"read"`
			Write int `json:"write"`
		} `json:"cache"`
	} `json:"tokens"`
}

type failure struct {
	Name string `json:"name"`
	Data struct {
		Message string `json:"message"`
	} `json:"data"`
}

func newFailure(name, message string) *failure {
	f := &failure{Name: name}
	f.Data.Message = message
	return f
}

func newSpending(u model.Usage) *spending {
	s := &spending{Cost: u.Cost, Unknown: !u.Priced}
	t := &s.Tokens
	t.Total, t.Input, t.Output, t.Reasoning = u.Total(), u.Input, u.Output, u.Reasoning
	t.Cache.Read, t.Cache.Write = u.CacheRead, u.CacheWrite
	return s
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func newPart(sessionID, messageID string, p transcript.Part) part {
	out := part{ID: p.ID, MessageID: messageID, SessionID: sessionID, Type: string(p.Kind)}
	when := span{Start: millis(p.Start), End: millis(p.End)}
	c := p.Call
	if c == nil {
		out.Text, out.Synthetic, out.Time = &p.Text, p.Synthetic, when
		return out
	}
	out.Tool, out.CallID = c.Tool, c.ID
	out.State = &toolState{
		Status: c.Status, Input: inputObject(c.Input), Title: c.Title, Metadata: c.Display, Time: when,
	}
	switch c.Status {
	case transcript.Completed:
		out.State.Output = &c.Output
	case transcript.Failed:
		out.State.Error = &c.Output
	}
	return out
}

// inputObject gives readers the object that they expect, even where the model wrote something else.
func inputObject(input string) json.RawMessage {
	trimmed := cmp.Or(strings.TrimSpace(input), "{}")
	if trimmed[0] == '{' && json.Valid([]byte(trimmed)) && shallow(trimmed) {
		return json.RawMessage(trimmed)
	}
	quoted, _ := json.Marshal(input) // a string always encodes
	return json.RawMessage(`{"raw":` + string(quoted) + "}")
}

// shallow reports whether valid JSON is nested little enough to embed: indenting
// takes space by the square of the depth, and readers such as jq have a limit.
func shallow(text string) bool {
	const maxDepth = 64
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber()
	for depth := 0; depth <= maxDepth; {
		token, err := dec.Token()
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if err != nil {
			return true
		}
	}
	return false
}

// step makes a part that is not stored. Its id derives from the message's, so events and exports agree on it.
func step(sessionID, messageID, edge string) part {
	return part{
		ID:        "prt_" + strings.TrimPrefix(messageID, "msg_") + edge,
		MessageID: messageID,
		SessionID: sessionID,
		Type:      "step-" + edge,
	}
}

func stepStart(sessionID string, m transcript.Message) part { return step(sessionID, m.ID, "start") }

func stepFinish(sessionID string, m transcript.Message) part {
	p := step(sessionID, m.ID, "finish")
	p.Reason, p.spending = cmp.Or(m.Finish, "unknown"), newSpending(m.Usage)
	return p
}
