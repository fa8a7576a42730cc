package conversation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host"
	"ambit/internal/host/tool"
)

// A firstPrompt makes the prompt of a role that has just been prepared.
type firstPrompt func(*role) ([]transcript.Part, error)

// subagents lists those that r can start, and reports whether the operator has defined any.
// A built-in subagent starts none.
func (r *role) subagents(cfg *config.Config) (list []tool.Subagent, defined bool) {
	if r.depth >= cfg.SubagentDepth() || r.depth > 0 && r.def.BuiltIn {
		return nil, false
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Agents)) {
		if def := cfg.Agents[name]; def.Mode != config.Primary {
			list = append(list, tool.Subagent{Name: name, Description: def.Description, Hidden: def.Hidden})
			defined = defined || !def.BuiltIn
		}
	}
	return list, defined
}

// Delegate implements host.Conversation. The subagent runs under the session's gate, rules and grants.
func (r *role) Delegate(ctx context.Context, name, title, prompt string) (answer, id string, err error) {
	app := r.agents.app
	def, err := host.FindAgent(app.Config(), name)
	if err != nil {
		return "", "", err
	}
	m, err := app.open(ctx, cmp.Or(def.Model, r.model.Ref))
	if err != nil {
		return "", "", err
	}
	child := &role{def: def, model: m, depth: r.depth + 1, parent: r}
	return r.agents.runChild(ctx, child, title, func(*role) ([]transcript.Part, error) {
		return []transcript.Part{textPart(prompt, false)}, nil
	})
}

func (a *agents) checkDepth(r *role) error {
	if most := a.app.Config().SubagentDepth(); r.depth > most {
		return fmt.Errorf("the subagent %s cannot start, as subagent_depth is %d", r.def.Name, most)
	}
	return nil
}

// runChild gives r a conversation of its own, and runs it to its answer.
func (a *agents) runChild(
	ctx context.Context, r *role, title string, prompt firstPrompt,
) (answer, id string, err error) {
	if err := a.checkDepth(r); err != nil {
		return "", "", err
	}
	a.events.announce(r.model, r.parent.model)
	id, now := transcript.NewID("ses"), time.Now()
	r.session = id
	defer a.forget(id)
	if err := a.prepare(r); err != nil {
		return "", "", err
	}
	info := transcript.Session{
		ID: id, Parent: r.parent.session, Title: title, Directory: a.app.Config().Places.Dir,
		Agent: r.def.Name, Model: r.model.Ref, Created: now, Updated: now,
	}
	if err := a.app.Store.SaveSession(ctx, info); err != nil {
		return "", "", err
	}
	if err := r.noteStart(); err != nil {
		return "", "", err
	}
	parts, err := prompt(r)
	if err != nil {
		return "", id, err
	}
	loop := a.newLoop(id, r.depth, func() *role { return r })
	loop.Steer(parts...)
	answer, err = loop.Run(egress.WithSession(ctx, id))
	r.catchUp() // The answer may repeat a secret without the context that marks it as one.
	return a.host.Redactor().Mark(answer), id, err
}
