package export

import (
	"context"
	"errors"
	"io"
	"iter"
	"strings"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/model/spend"
	"ambit/internal/record/store"
)

type document struct {
	Info      sessionInfo `json:"info"`
	Messages  []message   `json:"messages"`
	Usage     spend.Total `json:"usage"`               // with the subagents'; ambit's own addition
	Subagents []document  `json:"subagents,omitempty"` // ambit's own addition
}

type sessionInfo struct {
	ID        string     `json:"id"`
	ParentID  string     `json:"parentID,omitempty"`
	Title     string     `json:"title"`
	Directory string     `json:"directory"`
	Agent     string     `json:"agent,omitempty"`
	Rules     []string   `json:"rules,omitempty"`
	Limits    [][]string `json:"limits,omitempty"`
	Hosts     []string   `json:"hosts,omitempty"`
	Time      struct {
		Created int64 `json:"created"`
		Updated int64 `json:"updated"`
	} `json:"time"`
}

type message struct {
	Info  messageInfo `json:"info"`
	Parts []part      `json:"parts"`
}

type modelName struct {
	ProviderID string `json:"providerID"`
	ModelID    string `json:"modelID"`
}

type messageInfo struct {
	ID        string     `json:"id"`
	SessionID string     `json:"sessionID"`
	Role      model.Role `json:"role"`
	Agent     string     `json:"agent,omitempty"`
	Time      struct {
		Created   int64 `json:"created"`
		Completed int64 `json:"completed,omitempty"`
	} `json:"time"`
	Summary bool     `json:"summary,omitempty"`
	Error   *failure `json:"error,omitempty"`

	Model modelName `json:"model,omitzero"` // of a user's message

	// Of an assistant's message:
	ParentID string       `json:"parentID,omitempty"` // the prompt that it answers
	Finish   model.Finish `json:"finish,omitempty"`
	*modelName
	*spending
}

// A Session is a conversation, with those of its subagents.
type Session struct {
	Info      transcript.Session
	Messages  []transcript.Message
	Subagents []Session // at any depth, each after the one that started it
}

// A Source holds saved sessions.
type Source interface {
	Session(ctx context.Context, id string) (transcript.Session, error)
	Messages(ctx context.Context, sessionID string) ([]transcript.Message, error)
}

// Load reads the messages of a session and of its subagents. A subagent whose session is gone is left out.
func Load(ctx context.Context, from Source, info transcript.Session) (Session, error) {
	family, seen := []Session{{Info: info}}, map[string]bool{"": true, info.ID: true}
	for i := 0; i < len(family); i++ {
		var err error
		if family[i].Messages, err = from.Messages(ctx, family[i].Info.ID); err != nil {
			return Session{}, err
		}
		for call := range family[i].calls() {
			if id := call.Display.Session; !seen[id] {
				seen[id] = true
				if child, err := from.Session(ctx, id); err == nil {
					family = append(family, Session{Info: child})
				} else if !errors.Is(err, store.ErrNotFound) {
					return Session{}, err
				}
			}
		}
	}
	return Session{Info: info, Messages: family[0].Messages, Subagents: family[1:]}, nil
}

func (s Session) calls() iter.Seq[*transcript.Call] {
	return func(yield func(*transcript.Call) bool) {
		for _, m := range s.Messages {
			for _, p := range m.Parts {
				if p.Call != nil && !yield(p.Call) {
					return
				}
			}
		}
	}
}

// Spent adds up the model calls of s and its subagents.
func (s Session) Spent() (total spend.Total) {
	for _, member := range append([]Session{s}, s.Subagents...) {
		for _, m := range member.Messages {
			total.Add(m)
		}
	}
	return total
}

// JSON writes s as one document.
func (s Session) JSON(w io.Writer) error { return JSON(w, s.document(), true) }

func (s Session) document() document {
	info := s.Info
	doc := document{
		Info: sessionInfo{
			ID:        info.ID,
			ParentID:  info.Parent,
			Title:     info.Title,
			Directory: info.Directory,
			Agent:     info.Agent,
			Rules:     info.Rules,
			Limits:    info.Limits,
			Hosts:     info.Joined,
		},
		Messages: make([]message, 0, len(s.Messages)), Usage: s.Spent(),
	}
	doc.Info.Time.Created, doc.Info.Time.Updated = millis(info.Created), millis(info.Updated)
	prompt := ""
	for _, m := range s.Messages {
		if m.Role == model.User {
			prompt = m.ID
		}
		doc.Messages = append(doc.Messages, newMessage(info.ID, prompt, m))
	}
	for _, child := range s.Subagents {
		doc.Subagents = append(doc.Subagents, child.document())
	}
	return doc
}

func newMessage(sessionID, prompt string, m transcript.Message) message {
	info := messageInfo{ID: m.ID, SessionID: sessionID, Role: m.Role, Agent: m.Agent, Summary: m.Summary}
	info.Time.Created, info.Time.Completed = millis(m.Created), millis(m.Completed)
	if m.Error != "" {
		info.Error = newFailure("UnknownError", m.Error)
	}
	var name modelName
	name.ProviderID, name.ModelID, _ = strings.Cut(m.Model, "/")
	name.ModelID, _, _ = strings.Cut(name.ModelID, "#") // A variant is no part of the id.

	parts := make([]part, 0, len(m.Parts)+2)
	if m.Role == model.Assistant {
		info.ParentID, info.Finish, info.modelName, info.spending = prompt, m.Finish, &name, newSpending(m.Usage)
		parts = append(parts, stepStart(sessionID, m))
	} else {
		info.Model = name
	}
	for _, p := range m.Parts {
		parts = append(parts, newPart(sessionID, m.ID, p))
	}
	if m.Role == model.Assistant && m.Finish != "" {
		parts = append(parts, stepFinish(sessionID, m))
	}
	return message{Info: info, Parts: parts}
}

// List writes sessions as one array, in the shape of opencode's `session list`.
func List(w io.Writer, sessions []transcript.Session, live map[string]string) error {
	type row struct {
		ID        string `json:"id"`
		Title     string `json:"title"`
		Updated   int64  `json:"updated"`
		Created   int64  `json:"created"`
		Directory string `json:"directory"`
		State     string `json:"state,omitempty"` // of a live session
	}
	rows := make([]row, len(sessions))
	for i, s := range sessions {
		rows[i] = row{
			ID: s.ID, Title: s.Title, Updated: millis(s.Updated), Created: millis(s.Created), Directory: s.Directory,
			State: live[s.ID],
		}
	}
	return JSON(w, rows, true)
}
