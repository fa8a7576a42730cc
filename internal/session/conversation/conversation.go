package conversation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/model"
	"ambit/internal/text/hint"
)

// Of the methods in this file, only Waiting, Used, Stored and Agents may be called while a turn runs.

// Continue runs a turn on the queued prompts, or goes on with one that was cut off.
func (s *Session) Continue(ctx context.Context) (string, error) {
	defer s.measure()
	if err := s.loop.Admit(ctx); err != nil {
		return "", err
	}
	if len(s.loop.History) == 0 {
		return "", hint.With(errors.New("there is nothing to go on with"), "Send a prompt first.")
	}
	if err := s.journal.begin(ctx, s.loop.History); err != nil {
		return "", err
	}
	defer s.shareSoon()
	defer s.journal.end()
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
			return m.Error != "" || m.Finish == model.ToolCalls
		case m.Summary:
			before, err := s.app.Store.LastBefore(context.Background(), s.loop.Session, m.ID)
			return err == nil && (before.Role == model.User && typed(before) != "" || before.Model != "" && (before.Error != "" || before.Finish == model.ToolCalls))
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

// Stored reports whether the session is in the store yet.
func (s *Session) Stored() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recorded
}

// Compact replaces the conversation, for the model, with a summary.
func (s *Session) Compact(ctx context.Context) error {
	defer s.measure()
	return s.loop.Compact(egress.WithSession(ctx, s.loop.Session))
}

// Shell runs a command line that author typed. Its events show it, and the model sees it on the next turn.
func (s *Session) Shell(ctx context.Context, author, line string) (transcript.Call, error) {
	input, err := json.Marshal(struct {
		Command string `json:"command"`
		Timeout int    `json:"timeout"`
	}{line, typedTimeout})
	if err != nil {
		return transcript.Call{}, err
	}
	if err := s.update(ctx, func(info *transcript.Session) { info.Title = cmp.Or(info.Title, titleFrom("!"+line)) }); err != nil {
		return transcript.Call{}, err
	}
	if err := s.record(ctx); err != nil {
		return transcript.Call{}, err
	}
	defer s.measure()
	defer s.shareSoon()
	return s.loop.Do(ctx, author, "bash", input)
}

// typedTimeout, in milliseconds, is long because the person who typed a command can stop it.
const typedTimeout = 60 * 60 * 1000

// SwitchModel changes the model from the next step on, for every agent that the session then switches to.
func (s *Session) SwitchModel(ctx context.Context, author, ref string) error {
	m, err := s.app.model(ctx, ref)
	if err != nil {
		return err
	}
	if s.Stored() { // otherwise the session's first record will name it
		if err := s.note(author, "switch model", m.Ref+" at "+m.Endpoint); err != nil {
			return err
		}
	}
	if err := s.become(ctx, s.Agent(), ref); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chosen = s.info.Model
	return nil
}

// ChosenModel is the model that a person named, or "".
func (s *Session) ChosenModel() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.chosen, s.opts.Model)
}

// Agents lists, by name, those that a person can switch to.
func (s *Session) Agents() []config.Agent {
	var list []config.Agent
	for _, name := range slices.Sorted(maps.Keys(s.app.Config.Agents)) {
		if def := s.app.Config.Agents[name]; def.Mode != config.Subagent && !def.Hidden {
			list = append(list, def)
		}
	}
	return list
}
