package export

import (
	"strings"

	"ambit/internal/agent/transcript"
)

// Sanitized keeps the shape, times and counts of s, and withholds every text, path, tool input and tool output.
func (s Session) Sanitized() Session {
	out := Session{Info: sanitizeSession(s.Info)}
	for _, m := range s.Messages {
		out.Messages = append(out.Messages, sanitizeMessage(m))
	}
	for _, child := range s.Subagents {
		out.Subagents = append(out.Subagents, child.Sanitized())
	}
	return out
}

// These functions copy the fields that may stay, so a field that is added later is withheld until it is listed.

func withhold(kind, text string) string {
	if text == "" {
		return ""
	}
	return "[redacted:" + kind + "]"
}

// bareName withholds all but a name. A model that garbles a call can put its arguments where the name belongs.
func bareName(kind, text string) string {
	if len(text) > 64 || strings.Trim(text, idCharacters+".:") != "" {
		return withhold(kind, text)
	}
	return text
}

func sanitizeSession(s transcript.Session) transcript.Session {
	return transcript.Session{
		ID: s.ID, Parent: s.Parent, Agent: s.Agent, Created: s.Created, Updated: s.Updated,
		Title: withhold("title", s.Title), Directory: withhold("directory", s.Directory),
	}
}

func sanitizeMessage(m transcript.Message) transcript.Message {
	out := transcript.Message{
		ID: m.ID, Role: m.Role, Agent: m.Agent, Model: m.Model, Finish: m.Finish, Usage: m.Usage,
		Summary: m.Summary, Created: m.Created, Completed: m.Completed, Error: withhold("error", m.Error),
	}
	for _, p := range m.Parts {
		out.Parts = append(out.Parts, transcript.Part{
			ID: p.ID, Kind: p.Kind, Synthetic: p.Synthetic, Start: p.Start, End: p.End,
			Text: withhold(string(p.Kind), p.Text), Call: sanitizeCall(p.Call),
		})
	}
	return out
}

func sanitizeCall(c *transcript.Call) *transcript.Call {
	if c == nil {
		return nil
	}
	return &transcript.Call{
		ID: bareName("call-id", c.ID), Tool: bareName("tool", c.Tool), Status: c.Status,
		Input: `{"redacted":"tool-input"}`, Title: withhold("tool-title", c.Title),
		Output:  withhold("tool-output", c.Output),
		Display: transcript.Display{Exit: c.Display.Exit, Session: c.Display.Session, Refused: c.Display.Refused},
	}
}
