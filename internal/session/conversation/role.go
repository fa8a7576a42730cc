package conversation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host/tool"
	"ambit/internal/model"
	"ambit/internal/model/provider"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

type profile struct {
	agent.Profile
	Policy *policy.Policy
}

// A role is an agent made ready for work: its policy, prompt, tools and model.
type role struct {
	profile
	tools   []tool.Tool
	def     config.Agent
	model   *provider.Model
	session string
	depth   int
	parent  *role                         // of a subagent, or of a custom command's agent
	lent    bool                          // it serves one custom command, and cannot switch agents
	entered string                        // of the plan agent: the one that it returns to
	renewed atomic.Pointer[profile]       // see Session.profile
	unread  atomic.Pointer[model.Request] // the last one, if it went to its model unredacted
}

// prepare fills in the Profile of a role whose other fields are set.
func (s *Session) prepare(r *role) *role {
	p := s.rolePolicy(r)
	compaction := s.app.Config.Compaction
	r.Policy = p
	r.Profile = agent.Profile{
		Name: r.def.Name, System: s.systemPrompt(r.def, p, r.depth), Host: roleHost{s, r},
		Client: permitted{s.app, r.model, s.client(r)}, Secrets: s.Redactor(), Model: r.model.Ref, Window: r.model.Window,
		Reserve: compaction.Reserved, AutoCompact: compaction.Auto,
		Temperature: r.def.Temperature, TopP: r.def.TopP, Steps: r.def.Steps, Small: r.small(),
	}
	r.tools = s.tools(r)
	for _, t := range r.tools {
		r.ToolBytes += len(t.Description) + len(t.Schema)
	}
	return r
}

func isOwnSubagent(def config.Agent) bool { return !def.BuiltIn && def.Mode != config.Primary }

// subagents lists those that r can start. A built-in subagent starts none.
func (s *Session) subagents(r *role) []tool.Subagent {
	if r.depth >= s.app.ruleConfig().SubagentDepth() || r.depth > 0 && r.def.BuiltIn {
		return nil
	}
	var list []tool.Subagent
	agents := s.app.Config.Agents
	for _, name := range slices.Sorted(maps.Keys(agents)) {
		if def := agents[name]; def.Mode != config.Primary {
			denied := r.Policy.Decide(policy.Request{Permission: effect.Task, Resource: name}).Action() == policy.Deny
			list = append(list, tool.Subagent{Name: name, Description: def.Description, Hidden: def.Hidden || denied})
		}
	}
	return list
}

// become makes def, on the model ref, the session's agent.
func (s *Session) become(ctx context.Context, def config.Agent, ref string) error {
	m, err := s.app.model(ctx, ref)
	if err != nil {
		return err
	}
	r, before := &role{def: def, model: m, session: s.loop.Session}, s.Info()
	returnTo := ""
	if def.Name == planAgent {
		if returnTo = before.Agent; returnTo == planAgent {
			returnTo = before.ReturnTo
		}
		r.entered = returnTo
	}
	if own := s.current.Load(); own != nil {
		s.announce(m, own.model)
	}
	s.current.Store(s.prepare(r))
	return s.update(ctx, func(info *transcript.Session) { info.Agent, info.ReturnTo, info.Model = def.Name, returnTo, m.Ref })
}

// SwitchAgent changes the agent from the next step on. It keeps the model unless the agent has its own.
func (s *Session) SwitchAgent(ctx context.Context, name string) error {
	def, err := s.rules.Agent(name)
	if err != nil {
		return err
	}
	return s.become(ctx, def, cmp.Or(s.ChosenModel(), def.Model, s.Info().Model))
}

func (s *Session) leavePlan(ctx context.Context) error {
	back := cmp.Or(s.Info().ReturnTo, s.app.Config.DefaultAgent)
	if back == planAgent {
		back = buildAgent
	}
	return s.SwitchAgent(ctx, back)
}

// delegate runs a subagent under the session's gate, rules and grants.
func (s *Session) delegate(ctx context.Context, parent *role, name, title, prompt string) (answer, id string, err error) {
	def, err := s.rules.Agent(name)
	if err != nil {
		return "", "", err
	}
	m, err := s.app.model(ctx, cmp.Or(def.Model, parent.model.Ref))
	if err != nil {
		return "", "", err
	}
	return s.runChild(ctx, &role{def: def, model: m, depth: parent.depth + 1, parent: parent}, title, func(*role) ([]transcript.Part, error) {
		return []transcript.Part{textPart(prompt, false)}, nil
	})
}

func (s *Session) checkDepth(r *role) error {
	if most := s.app.ruleConfig().SubagentDepth(); r.depth > most {
		return fmt.Errorf("the subagent %s cannot start, as subagent_depth is %d", r.def.Name, most)
	}
	return nil
}

// runChild gives r a session of its own, and runs it on the prompt that compose makes.
func (s *Session) runChild(ctx context.Context, r *role, title string, compose func(*role) ([]transcript.Part, error)) (answer, id string, err error) {
	if err := s.checkDepth(r); err != nil {
		return "", "", err
	}
	s.announce(r.model, r.parent.model)
	id, now, parent := transcript.NewID("ses"), time.Now(), r.parent
	r.session = id
	defer s.workspace.DropView(id)
	defer s.passing.Delete(id)
	s.prepare(r)
	info := transcript.Session{
		ID: id, Parent: parent.session, Title: title, Directory: s.workspace.Dir, Agent: r.Name, Model: r.model.Ref, Created: now, Updated: now,
	}
	if err := s.app.Store.SaveSession(ctx, info); err != nil {
		return "", "", err
	}
	if err := s.noteStart(r, parent.session); err != nil {
		return "", "", err
	}
	loop := &agent.Agent{
		Session: id, Depth: r.depth, Store: s.journal, Emit: s.emit, OnSummary: s.viewSummarised,
		Profile: func() *agent.Profile { return &s.profile(r).Profile },
	}
	parts, err := compose(r)
	if err != nil {
		return "", id, err
	}
	loop.Steer(parts...)
	answer, err = loop.Run(egress.WithSession(ctx, id))
	s.catchUp(r) // its answer may repeat a secret without what shows it for one
	return s.Redactor().Mark(answer), id, err
}
