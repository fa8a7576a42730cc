package acp

import (
	"context"
	"fmt"
	"slices"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/record/page"
	"ambit/internal/session"
	"ambit/internal/text/printable"
)

const (
	liveOutput = 4 << 10
	liveEvery  = 250 * time.Millisecond
)

// A liveCall is a tool call that has no result yet.
type liveCall struct {
	id     sdk.ToolCallId
	output string
	sent   time.Time
}

// update drops its error: if the editor has gone, the connection ends and so does the turn.
func (s *link) update(u sdk.SessionUpdate) {
	_ = s.conn.SessionUpdate(context.Background(), sdk.SessionNotification{SessionId: s.id, Update: u})
}

// greet sends the updates that were held back until the editor knew the session's id.
func (s *link) greet() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.greeted || s.closed {
		return
	}
	s.greeted, s.resumed = true, nil
	s.update(sdk.SessionUpdate{
		AvailableCommandsUpdate: &sdk.SessionAvailableCommandsUpdate{AvailableCommands: s.available()},
	})
	for _, text := range s.held {
		s.notice(text)
	}
}

func (s *link) notice(text string) {
	s.update(sdk.UpdateAgentMessageText("\n" + page.Fenced("", "ambit: "+printable.Text(text)) + "\n\n"))
}

// callID keeps a subagent's calls apart from the session's own.
func (s *link) callID(owner, id string) sdk.ToolCallId {
	if owner != string(s.id) {
		id = owner + "/" + id
	}
	return sdk.ToolCallId(id)
}

func (s *link) show(e session.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case e.Agent != nil:
		s.showWork(*e.Agent)
	case e.Shared != nil:
		s.showWork(e.Shared.Notice())
	case e.Status != nil:
		s.status = *e.Status
	case e.Snapshot != nil:
		s.status = e.Snapshot.Status
	case e.Opened != nil:
		s.resumed = e.Opened.Messages
	}
}

func (s *link) showWork(e agent.Event) {
	switch what := e.What.(type) {
	case agent.Notice:
		if s.greeted {
			s.notice(what.Text)
		} else {
			s.held = append(s.held, what.Text)
		}
	case agent.Streamed:
		s.streamed(e.Depth, what.Delta)
	case agent.ToolStarted:
		if s.live == nil {
			s.live = map[string]*liveCall{}
		}
		id := s.callID(e.Session, what.Call.ID)
		s.live[string(id)] = &liveCall{id: id}
		s.update(s.begun(id, what.Call))
	case agent.ToolOutput:
		if c := s.live[string(s.callID(e.Session, what.CallID))]; c != nil {
			c.output += what.Text
			if c.output = c.output[max(0, len(c.output)-liveOutput):]; time.Since(c.sent) >= liveEvery {
				c.sent = time.Now()
				s.update(sdk.UpdateToolCall(c.id, sdk.WithUpdateStatus(sdk.ToolCallStatusInProgress),
					sdk.WithUpdateContent(block(c.output))))
			}
		}
	case agent.PartDone:
		if c := what.Part.Call; c != nil {
			s.ended(e.Session, *c)
		}
	case agent.StepFinished:
		if e.Depth == 0 {
			s.stepFinished(e.Agent, what.Message)
		}
	}
}

func (s *link) streamed(depth int, d model.Delta) {
	switch {
	case d.Retry != nil:
		s.notice(fmt.Sprintf("%v; trying again", d.Retry.Cause))
	case depth > 0:
	case d.WasReasoning:
		s.notice(model.WasReasoningNote)
	case d.Reasoning != "":
		s.update(sdk.UpdateAgentThoughtText(printable.Text(d.Reasoning)))
	default:
		s.update(sdk.UpdateAgentMessageText(printable.Text(d.Text)))
	}
}

// tellMode tells the editor if the agent has changed. The caller holds s.mu.
func (s *link) tellMode(agentName string) {
	if agentName != s.mode {
		s.mode = agentName
		s.update(sdk.SessionUpdate{
			CurrentModeUpdate: &sdk.SessionCurrentModeUpdate{CurrentModeId: sdk.SessionModeId(agentName)},
		})
	}
}

func (s *link) stepFinished(agentName string, m transcript.Message) {
	s.finish = m.Finish
	s.tellMode(agentName)
	if window := s.status.Window; window > 0 {
		s.update(sdk.SessionUpdate{
			UsageUpdate: &sdk.SessionUsageUpdate{Size: int64(window), Used: int64(m.Usage.Total())},
		})
	}
}

func (s *link) ended(owner string, c transcript.Call) {
	id := s.callID(owner, c.ID)
	if s.live[string(id)] == nil { // it could not be planned, or is being replayed
		s.update(s.begun(id, c))
	}
	delete(s.live, string(id))
	status := sdk.ToolCallStatusFailed
	if c.Status == transcript.Completed {
		status = sdk.ToolCallStatusCompleted
	}
	content := s.diffs(c.Display.Diff, printable.Text)
	if c.Display.Diff != "" && c.Display.Hosts != "" { // An editor would take the file for one of its own.
		content = block(c.Display.Diff)
	}
	if len(content) == 0 && c.Output != "" {
		content = block(c.Output)
	}
	s.update(sdk.UpdateToolCall(id, sdk.WithUpdateStatus(status),
		sdk.WithUpdateContent(append([]sdk.ToolCallContent{}, content...))))
	if len(c.Display.Todos) > 0 && owner == string(s.id) {
		s.update(sdk.UpdatePlan(planEntries(c.Display.Todos)...))
	}
}

func planEntries(todos []transcript.Todo) []sdk.PlanEntry {
	entries := []sdk.PlanEntry{}
	for _, todo := range todos {
		entry := sdk.PlanEntry{
			Content:  printable.Line(todo.Content),
			Priority: sdk.PlanEntryPriorityMedium,
			Status:   sdk.PlanEntryStatus(todo.Status),
		}
		if todo.Priority == "high" || todo.Priority == "low" {
			entry.Priority = sdk.PlanEntryPriority(todo.Priority)
		}
		if slices.Contains([]string{"pending", "in_progress", "completed"}, todo.Status) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// replay sends the conversation that the model still has.
func (s *link) replay() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.resumed {
		for _, part := range m.Parts {
			switch text := printable.Text(part.Text); {
			case part.Call != nil:
				s.ended(string(s.id), *part.Call)
			case part.Synthetic || text == "":
			case m.Role == model.User:
				s.update(sdk.UpdateUserMessageText(text))
			case part.Kind == transcript.Reasoning:
				s.update(sdk.UpdateAgentThoughtText(text))
			default:
				s.update(sdk.UpdateAgentMessageText(text))
			}
		}
	}
}
