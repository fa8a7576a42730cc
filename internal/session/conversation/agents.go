package conversation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/multi"
	"ambit/internal/model/provider"
	"ambit/internal/policy"
)

// agents keeps the session's current role, and makes the others.
type agents struct {
	app     *App
	host    *host.Session
	hosts   *multi.Group // nil if the tools work on this machine
	stored  *stored
	events  *events
	skills  *skills
	secrets *secrets

	current atomic.Pointer[role]
	chosen  atomic.Pointer[string] // the model that a person named, or ""
}

func (a *agents) role() *role { return a.current.Load() }

// Agent returns the current agent.
func (a *agents) Agent() config.Agent { return a.role().def }

// Model returns the current agent's model.
func (a *agents) Model() *provider.Model { return a.role().model }

// Policy returns the current agent's policy.
func (a *agents) Policy() *policy.Policy { return a.role().host.Policy() }

// ChosenModel is the model that a person named, or "".
func (a *agents) ChosenModel() string { return *a.chosen.Load() }

// Agents lists the agents that a person can switch to, sorted by name.
func (a *agents) Agents() []config.Agent {
	var list []config.Agent
	all := a.app.Config().Agents
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if def := all[name]; def.Mode != config.Subagent && !def.Hidden {
			list = append(list, def)
		}
	}
	return list
}

// SwitchAgent changes the agent from the next step on. It keeps the model unless the agent has its own.
func (a *agents) SwitchAgent(ctx context.Context, name string) error {
	def, err := host.FindAgent(a.app.Config(), name)
	if err != nil {
		return err
	}
	return a.switchTo(ctx, def, provider.Override(a.ChosenModel(), cmp.Or(def.Model, a.stored.Info().Model)))
}

// SwitchModel changes the model from the next step on, for every agent that the session then switches to.
func (a *agents) SwitchModel(ctx context.Context, author, ref string) error {
	m, err := a.app.open(ctx, ref)
	if err != nil {
		return err
	}
	if err := a.useModel(ctx, m); err != nil {
		return err
	}
	if a.stored.Stored() { // otherwise the session's first record will name it
		if err := a.host.Note(author, "switch model", m.Ref+" at "+m.Endpoint); err != nil {
			return err
		}
	}
	if err := a.switchTo(ctx, a.Agent(), ref); err != nil {
		return err
	}
	a.chosen.Store(new(m.Ref))
	return nil
}

// start makes the first role. Whatever opts leave unset comes from the stored session.
func (a *agents) start(ctx context.Context, opts SessionOptions) error {
	info := a.stored.Info()
	def, err := host.FindAgent(a.app.Config(), cmp.Or(opts.Agent, info.Agent))
	if err != nil {
		return err
	}
	ref := info.Model
	if def.Name != info.Agent {
		ref = cmp.Or(def.Model, ref)
	}
	return a.switchTo(ctx, def, provider.Override(opts.Model, ref))
}

// reload makes the current role anew, after a change of the rules.
func (a *agents) reload(ctx context.Context) error { return a.switchTo(ctx, a.Agent(), a.Model().Ref) }

// switchTo makes def, on the model ref, the session's agent.
func (a *agents) switchTo(ctx context.Context, def config.Agent, ref string) error {
	m, err := a.app.open(ctx, ref)
	if err != nil {
		return err
	}
	if err := a.useModel(ctx, m); err != nil {
		return err
	}
	before := a.stored.Info()
	r := &role{def: def, model: m, session: before.ID}
	if def.Name == host.PlanAgent {
		r.returnTo = before.Agent
		if before.Agent == host.PlanAgent {
			r.returnTo = before.ReturnTo
		}
	}
	if own := a.role(); own != nil {
		a.events.announce(m, own.model)
	}
	if err := a.prepare(r); err != nil {
		return err
	}
	a.current.Store(r)
	return a.stored.update(ctx, func(info *transcript.Session) {
		info.Agent, info.ReturnTo, info.Model = def.Name, r.returnTo, m.Ref
	})
}

// useUntil makes r the current role until restore is called, unless a person switches meanwhile.
func (a *agents) useUntil(r *role) (restore func()) {
	own := a.current.Swap(r)
	return func() { a.current.CompareAndSwap(r, own) }
}

// newLoop returns the loop of one conversation, which asks for its role before each step.
func (a *agents) newLoop(session string, depth int, current func() *role) *agent.Agent {
	return &agent.Agent{
		Session: session, Depth: depth, Store: a.app.Store, Emit: a.events.emit, OnSummary: a.summarised,
		Profile: func() *agent.Profile { return current().profile() },
	}
}
