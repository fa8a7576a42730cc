package conversation

import (
	"context"
	"fmt"
	"sync/atomic"

	"ambit/internal/agent/transcript"
	"ambit/internal/egress"
	"ambit/internal/model"
	"ambit/internal/model/provider"
	"ambit/internal/redact"
)

// secrets sees to it that the session's redactor knows what the models have seen.
type secrets struct {
	app      *App
	session  string
	redactor *redact.Redactor
	// summarised says that the session was resumed from a summary, and the redactor has not seen what came before.
	summarised atomic.Bool
}

// client is the only way from a session to a model. It also returns catchUp, which shows the redactor whatever
// went to the model unredacted.
func (s *secrets) client(m *provider.Model) (client model.Client, catchUp func()) {
	cfg := s.app.Config()
	if m.OffHost || cfg.Redact.Local {
		redacting := &redact.Client{Redactor: s.redactor, Next: m.Client, Counted: egress.WithRedactions}
		client, catchUp = recallingClient{s, redacting}, func() {}
	} else {
		local := &redact.LocalClient{Redactor: s.redactor, Next: m.Client}
		client, catchUp = local, local.CatchUp
	}
	if cfg.Hub != nil { // The log goes to the hub, and a later call may hold a secret with nothing to mark it.
		client = &redact.TeachingClient{Learner: s.app.Storage.Log.Secrets(), Next: client}
	}
	return allowedClient{s.app.models, m, client}, catchUp
}

// resume takes in the history of a session that goes on.
func (s *secrets) resume(history []transcript.Message) {
	s.learnAnswers(history)
	s.summarised.Store(len(history) > 0 && history[0].Summary)
}

func (s *secrets) learnAnswers(messages []transcript.Message) {
	for _, m := range messages {
		for _, part := range m.Parts {
			if part.Call != nil {
				s.redactor.LearnAnswer(part.Call.Input, part.Call.Output)
			}
		}
	}
}

func (s *secrets) learn(messages []transcript.Message) {
	for _, m := range messages {
		for _, part := range m.Parts {
			s.redactor.Learn(part.Text)
			if part.Call != nil {
				s.redactor.LearnJSON(part.Call.Input)
				s.redactor.Learn(part.Call.Output)
			}
		}
	}
	s.learnAnswers(messages)
}

// recall shows the redactor all of the session's stored messages.
func (s *secrets) recall(ctx context.Context) error {
	messages, err := s.app.Store.Messages(ctx, s.session)
	if err != nil {
		return fmt.Errorf("looking for secrets in the session's earlier messages: %w", err)
	}
	s.learn(messages)
	return nil
}

// A recallingClient shows the redactor, once, the part of a resumed session that a summary has replaced.
type recallingClient struct {
	secrets *secrets
	next    model.Client
}

func (c recallingClient) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	if s := c.secrets; s.summarised.Load() {
		if err := s.recall(ctx); err != nil {
			return model.Reply{}, err
		}
		s.summarised.Store(false)
	}
	return c.next.Stream(ctx, req, on)
}
