package session

import (
	"context"
	"slices"
	"strings"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/session/question"
)

const (
	recentMessages = 8
	recentTurns    = 16
	recentNotices  = 16
	maxMessages    = 200 // of one long turn, for a front end that joins it
)

// State is what the events so far add up to. The session keeps one for snapshots, and a front end may keep its own.
type State struct {
	Status    Status // has no ID until the session is open
	Agents    []Item
	Commands  []Command
	Turns     []Turn              // those that have not ended, oldest first
	Ended     []Ended             // the last few
	Questions []question.Question // the open ones, oldest first
	Jobs      []Job               // the background commands that live, and that would end with the session
	Notices   []string            // the last few
	Failure   *Error              // of the last turn that ran
	Quit      bool

	Messages []transcript.Message // the last few or the last turn's, with the finished parts of the running step
	Reply    []string             // the pieces of the text that is being streamed
	Calls    []transcript.Call    // those that have no result yet
}

// Current returns a session's state as it is now.
func Current(ctx context.Context, s Session) State {
	for e := range s.Watch(ctx, Now) {
		return *e.Snapshot
	}
	return State{}
}

// Running is the id of the turn that is running, or 0.
func (s *State) Running() TurnID {
	if i := slices.IndexFunc(s.Turns, func(t Turn) bool { return t.Stage == Working }); i >= 0 {
		return s.Turns[i].ID
	}
	return 0
}

// Question returns the open question with that id.
func (s *State) Question(id question.ID) (question.Question, bool) {
	if i := slices.IndexFunc(s.Questions, func(q question.Question) bool { return q.ID == id }); i >= 0 {
		return s.Questions[i], true
	}
	return question.Question{}, false
}

func (s *State) turn(id TurnID) int {
	return slices.IndexFunc(s.Turns, func(t Turn) bool { return t.ID == id })
}

// Apply brings s up to date with the next event.
func (s *State) Apply(e Event) {
	switch {
	case e.Snapshot != nil:
		*s = e.Snapshot.clone()
	case e.Agent != nil && e.Agent.Depth == 0:
		s.applyWork(e.Agent.What)
	case e.Opened != nil:
		s.Agents, s.Commands = e.Opened.Agents, e.Opened.Commands
		s.Messages = slices.Clone(last(e.Opened.Messages, recentMessages))
	case e.Status != nil:
		s.Status = *e.Status
	case e.Turn != nil:
		if i := s.turn(e.Turn.ID); i >= 0 {
			s.Turns[i] = *e.Turn
		} else {
			s.Turns = append(s.Turns, *e.Turn)
		}
	case e.Ended != nil:
		if e.Ended.ID == s.Running() {
			s.Reply, s.Calls, s.Failure = nil, nil, e.Ended.Err
		}
		s.Turns = slices.DeleteFunc(s.Turns, func(t Turn) bool { return t.ID == e.Ended.ID })
		s.Ended = last(append(s.Ended, *e.Ended), recentTurns)
	case e.Asked != nil:
		s.Questions = append(s.Questions, *e.Asked)
	case e.Closed != nil:
		s.Questions = slices.DeleteFunc(s.Questions, func(q question.Question) bool { return q.ID == e.Closed.ID })
	case e.Background != nil:
		s.Jobs = e.Background.Jobs
	case e.Quit:
		s.Quit = true
	}
}

func (s *State) applyWork(what agent.What) {
	switch what := what.(type) {
	case agent.Prompted:
		*s.message(what.Message.ID) = what.Message
		s.Messages = slices.Clone(last(s.Messages, recentMessages))
	case agent.Notice:
		if !slices.Contains(s.Notices, what.Text) {
			s.Notices = last(append(slices.Clip(s.Notices), what.Text), recentNotices)
		}
	case agent.StepStarted:
		s.Reply = nil
	case agent.Streamed:
		if what.Retry != nil || what.WasReasoning {
			s.Reply = nil
		} else if what.Text != "" {
			s.Reply = append(s.Reply, what.Text)
		}
	case agent.ToolStarted:
		s.Calls = append(s.Calls, what.Call)
	case agent.PartDone:
		m := s.message(what.MessageID)
		m.Parts = append(slices.Clip(m.Parts), what.Part) // A snapshot may share the old parts.
		s.Reply = nil
		if done := what.Part.Call; done != nil {
			s.Calls = slices.DeleteFunc(s.Calls, func(c transcript.Call) bool { return c.ID == done.ID })
		}
	case agent.StepFinished:
		*s.message(what.Message.ID) = what.Message
	}
}

// message returns the last message, which it adds unless that has this id.
func (s *State) message(id string) *transcript.Message {
	if n := len(s.Messages); n == 0 || s.Messages[n-1].ID != id {
		s.Messages = last(append(s.Messages, transcript.Message{ID: id, Role: model.Assistant}), maxMessages)
	}
	return &s.Messages[len(s.Messages)-1]
}

// clone returns a copy that later events do not change.
func (s *State) clone() State {
	c := *s
	c.Turns, c.Ended, c.Questions = slices.Clone(s.Turns), slices.Clone(s.Ended), slices.Clone(s.Questions)
	c.Messages, c.Calls = slices.Clone(s.Messages), slices.Clone(s.Calls)
	if len(s.Reply) > 0 {
		c.Reply = []string{strings.Join(s.Reply, "")}
	}
	return c
}

func last[T any](list []T, n int) []T { return list[max(len(list)-n, 0):] }
