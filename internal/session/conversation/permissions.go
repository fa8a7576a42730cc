package conversation

import (
	"context"
	"errors"
	"slices"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/gate"
	"ambit/internal/policy"
)

// permissions is what a person can change about the rules while a session is open.
type permissions struct {
	app    *App
	host   *host.Session
	stored *stored
	agents *agents
}

// Unanswered returns the first question that nobody could answer, or nil.
func (p permissions) Unanswered() *gate.Unanswered { return p.host.Unanswered() }

// Grants lists the session's Always answers.
func (p permissions) Grants() []policy.Grant { return p.host.Grants() }

// Revoke takes back an Always answer.
func (p permissions) Revoke(author string, g policy.Grant) error { return p.host.Revoke(author, g) }

// SavedRules lists the specific allows in the user's ambit.json(c), which is where grants are saved.
func (p permissions) SavedRules() []policy.Rule { return p.host.SavedRules() }

// RemoveRule takes one of SavedRules out of the file, and out of force.
func (p permissions) RemoveRule(ctx context.Context, o config.Options, author string, r policy.Rule) error {
	before := p.app.Config()
	err := p.host.RemoveRule(o, author, r)
	return errors.Join(err, p.reloadIfChanged(ctx, before))
}

// SaveGrant turns an Always answer into a rule in the user's ambit.json(c), if a rule can say just that.
func (p permissions) SaveGrant(ctx context.Context, o config.Options, author string, g policy.Grant) error {
	before := p.app.Config()
	err := p.agents.role().host.SaveGrant(o, author, g)
	return errors.Join(err, p.reloadIfChanged(ctx, before))
}

// reloadIfChanged brings the agent under the config in force. An edit that reports an error may still have changed it.
func (p permissions) reloadIfChanged(ctx context.Context, before *config.Config) error {
	if p.app.Config() == before {
		return nil
	}
	return p.agents.reload(context.WithoutCancel(ctx))
}

// Limit binds the session, its subagents and its forks for good to rules from a less trusted sender,
// which can only make a verdict stricter. No turn may be running.
func (p permissions) Limit(ctx context.Context, flags []string) error {
	same := func(old []string) bool { return slices.Equal(old, flags) }
	if len(flags) == 0 || slices.ContainsFunc(p.stored.Info().Limits, same) {
		return nil
	}
	if err := p.host.Limit(flags); err != nil {
		return err
	}
	add := func(info *transcript.Session) { info.Limits = append(slices.Clone(info.Limits), flags) }
	if err := p.stored.update(ctx, add); err != nil {
		return err
	}
	return p.agents.reload(ctx)
}
