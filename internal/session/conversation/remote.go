package conversation

import (
	"context"
	"net/url"
	"slices"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/text/hint"
)

// limit adds a ceiling for each list of --permission rules. Each stands by itself, so a later list lifts nothing.
func (r *Rules) limit(lists ...[]string) ([]policy.Layer, error) {
	layers := make([]policy.Layer, len(lists))
	for i, flags := range lists {
		layers[i].Name = "the rules sent with this session"
		for _, flag := range flags {
			rule, err := config.ParseRule(flag)
			if err != nil {
				return nil, &hint.UsageError{Err: err}
			}
			layers[i].Rules = append(layers[i].Rules, rule)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.limits = append(r.limits, layers...)
	return layers, nil
}

// Limit binds the session, its subagents and its forks for good to rules from a less trusted sender,
// which can only make a verdict stricter. No turn may be running.
func (s *Session) Limit(ctx context.Context, flags []string) error {
	if len(flags) == 0 || slices.ContainsFunc(s.Info().Limits, func(old []string) bool { return slices.Equal(old, flags) }) {
		return nil
	}
	layers, err := s.rules.limit(flags)
	if err != nil {
		return err
	}
	alone := policy.New(policy.Spec{Site: s.rules.site, Layers: layers}, fspath.Real)
	for _, w := range alone.Shadowed(policy.Rule.Urgent) {
		s.notice("warning: " + w.String())
	}
	if err := s.update(ctx, func(info *transcript.Session) { info.Limits = append(slices.Clone(info.Limits), flags) }); err != nil {
		return err
	}
	return s.become(ctx, s.Agent(), s.Model().Ref)
}

// Attribute puts on record that author, who is not the host's operator, did something in the session.
// A new session is stored first, and takes its title from text.
func (s *Session) Attribute(ctx context.Context, author, what, detail, text string) error {
	if s.Info().Title == "" {
		if err := s.update(ctx, func(info *transcript.Session) { info.Title = titleFrom(text) }); err != nil {
			return err
		}
	}
	if err := s.record(ctx); err != nil {
		return err
	}
	return s.note(author, what, detail)
}

// Keep saves a file that a person sent where the agent may read it, for as long as saved output lasts. It returns the path.
func (s *Session) Keep(name string, data []byte) (string, error) {
	return s.workspace.Keep(name, data)
}

// ApplyRetention is for a process that runs for days: any other applies storage.retention once, by itself.
func (a *App) ApplyRetention(ctx context.Context) error { return a.expire(ctx) }

// AdmitDiscord fails if the project's perimeter leaves out the API at address, where all that its sessions say would go.
func (a *App) AdmitDiscord(ctx context.Context, address string) error {
	if len(a.Config.Perimeter) == 0 {
		return nil
	}
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	return a.dialer.Admit(ctx, egress.Discord, u)
}
