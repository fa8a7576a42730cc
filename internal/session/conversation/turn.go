package conversation

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"ambit/internal/agent/transcript"
	"ambit/internal/egress"
	"ambit/internal/host/undo"
	"ambit/internal/model"
	"ambit/internal/text/hint"
)

// Of the methods in this file, only Steer, Waiting and Used may be called while a turn runs.

// Steer queues a prompt for the next step of the turn that is running, or of the next one.
func (s *Session) Steer(ctx context.Context, p Prompt) error {
	if err := s.begin(ctx, p.Text+"\n"+p.Piped); err != nil {
		return err
	}
	parts, err := s.prompts.parts(ctx, p)
	if err == nil {
		if p.PartID != "" && len(parts) > 0 {
			parts[0].ID = p.PartID
		}
		s.loop.SteerIf(p.StillValid, parts...)
	}
	return err
}

// Continue runs a turn on the queued prompts, or goes on with one that was cut off.
func (s *Session) Continue(ctx context.Context) (string, error) {
	defer s.measure()
	if err := s.loop.Admit(ctx); err != nil {
		return "", err
	}
	if len(s.loop.History) == 0 {
		return "", hint.With(errors.New("there is nothing to go on with"), "Send a prompt first.")
	}
	if err := s.JoinHosts(ctx); err != nil {
		return "", err
	}
	defer s.share.UpdateSoon()
	defer s.beginTurn(turnAtEnd(s.loop.History))()
	return s.loop.Run(egress.WithSession(ctx, s.loop.Session))
}

// Waiting reports whether a prompt is queued.
func (s *Session) Waiting() bool { return s.loop.Waiting() }

// Flush stores the queued prompts without running a turn, so that they outlast the process.
func (s *Session) Flush(ctx context.Context) error { return s.loop.Admit(ctx) }

// Unfinished reports whether the last prompt still lacks its answer.
func (s *Session) Unfinished() bool {
	for _, m := range slices.Backward(s.loop.History) {
		switch {
		case m.Role == model.User && typed(m) != "":
			return true
		case m.Role == model.Assistant && m.Model != "" && !m.Summary:
			return cutOff(m)
		case m.Summary:
			before, err := s.app.Store.LastBefore(context.Background(), s.loop.Session, m.ID)
			asked := before.Role == model.User && typed(before) != ""
			return err == nil && (asked || before.Model != "" && cutOff(before))
		}
	}
	return false
}

// Recent returns the last n messages, or fewer if a summary stands for the rest.
func (s *Session) Recent(n int) []transcript.Message {
	history := s.loop.History
	return slices.Clone(history[max(len(history)-n, 0):])
}

// LastAnswer is what the model last said, or "".
func (s *Session) LastAnswer() string {
	for _, m := range slices.Backward(s.loop.History) {
		if text := typed(m); m.Role == model.Assistant && text != "" {
			return text
		}
	}
	return ""
}

// Used is about how many tokens of the model's window are taken.
func (s *Session) Used() int { return int(s.used.Load()) }

func (s *Session) measure() { s.used.Store(int64(s.loop.Used())) }

// Compact replaces the conversation, for the model, with a summary.
func (s *Session) Compact(ctx context.Context) error {
	defer s.measure()
	return s.loop.Compact(egress.WithSession(ctx, s.loop.Session))
}

// Shell runs a command line that author typed. Its events show it, and the model sees it on the next turn.
func (s *Session) Shell(ctx context.Context, author, line string) (transcript.Call, error) {
	hosts, command := "", line
	if s.hosts != nil {
		var err error
		if hosts, command, err = s.hosts.SplitLine(line); err != nil {
			return transcript.Call{}, err
		}
		if err := s.hosts.Join(ctx); err != nil {
			return transcript.Call{}, err
		}
		defer s.beginTurn(undo.Turn{Message: transcript.NewID("msg")})() // It is one turn on all of its hosts.
	}
	input, err := json.Marshal(struct {
		Host    string `json:"host,omitempty"`
		Command string `json:"command"`
		Timeout int    `json:"timeout"`
	}{hosts, command, typedTimeout})
	if err != nil {
		return transcript.Call{}, err
	}
	if err := s.begin(ctx, "!"+line); err != nil {
		return transcript.Call{}, err
	}
	defer s.measure()
	defer s.share.UpdateSoon()
	return s.loop.Do(ctx, author, "bash", input)
}

// typedTimeout, in milliseconds, is long because the person who typed a command can stop it.
const typedTimeout = 60 * 60 * 1000

// Reverse undoes the last turn that changed files, or redoes the last undo, and tells the model.
func (s *Session) Reverse(ctx context.Context, author string, redo bool, scope undo.Scope) (undo.Reversal, error) {
	history := s.role().history(author)
	plan, err := history.Look(ctx, redo)
	if err != nil {
		return undo.Reversal{}, err
	}
	done, err := history.Apply(ctx, plan, scope)
	if done.Count == 0 {
		return done, err
	}
	defer s.measure()
	return done, errors.Join(err, s.loop.Tell(ctx, done.ForModel()))
}

// turnAtEnd names the turn that answers the end of history. One that was cut off goes on as the same turn.
func turnAtEnd(history []transcript.Message) undo.Turn {
	turn := undo.Turn{Message: history[0].ID}
	for _, m := range slices.Backward(history) {
		if m.Role == model.User {
			if turn.Message == history[0].ID {
				turn.Message = m.ID
			}
			if turn.Prompt = titleFrom(typed(m)); turn.Prompt != "" {
				break
			}
		}
	}
	return turn
}

// cutOff reports whether a reply of the model is no answer yet.
func cutOff(m transcript.Message) bool { return m.Error != "" || m.Finish == model.ToolCalls }

// typed is the text of m that is not ambit's own.
func typed(m transcript.Message) string {
	for _, part := range m.Parts {
		if part.Kind == transcript.Text && !part.Synthetic {
			return part.Text
		}
	}
	return ""
}
