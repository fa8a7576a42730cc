package host

import (
	"sync/atomic"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/record/audit"
)

// A Role says which agent works, and for whom. The host works out the policy from it.
type Role struct {
	Agent        string // its name in the config
	Conversation string // the id under which its calls go on record: the session's, or a subagent's own
	// Parent is the agent that started this one, or whose custom command it runs. Its rules bind this one too.
	Parent *Role
	// ReturnTo is, for the plan agent, the one that entered plan mode. Its rules bind this one too.
	ReturnTo string
}

// An Agent is one agent of a session, with its policy and its tools.
type Agent struct {
	session *Session
	role    Role
	policy  atomic.Pointer[policy.Policy]
	guest   bool             // see Guest
	brought []policy.Ceiling // by a guest

	// Equip sets these.
	offer        Offer
	conversation Conversation
	tools        []tool.Tool // those that it has at every step
}

// Agent returns the agent in that role. It has no tools until Equip is called.
func (s *Session) Agent(role Role) (*Agent, error) {
	if _, err := FindAgent(s.machine.Config(), role.Agent); err != nil {
		return nil, err
	}
	a := &Agent{session: s, role: role}
	a.buildPolicy()
	return a, nil
}

// Policy is the agent's, under the signed policy that is in force now.
func (a *Agent) Policy() *policy.Policy {
	if p := a.policy.Load(); p.Spec().Edition == a.session.machine.Config().Edition() {
		return p
	}
	return a.buildPolicy()
}

// buildPolicy works from one config, even if another comes meanwhile.
func (a *Agent) buildPolicy() *policy.Policy {
	s, m := a.session, a.session.machine
	cfg := m.Config()
	def, ceilings := a.definition(cfg)
	p := s.rules.policy(cfg, def, ceilings)
	p = s.withSkillFolders(p).Sharing(m.lastPolicy.Load())
	m.lastPolicy.Store(p)
	a.policy.Store(p)
	return p
}

// NoteStart puts on record that the agent's conversation begins, and on which model.
func (a *Agent) NoteStart(model string, offHost bool) error {
	start := audit.Start{Auto: a.session.opts.Auto, Model: model, OffHost: offHost}
	if parent := a.role.Parent; parent != nil && parent.Conversation != a.role.Conversation {
		start.Parent = parent.Conversation
	}
	return a.session.machine.noteStart(a.caller(), start)
}

// caller is the part of a gate.Call that says who makes it.
func (a *Agent) caller() gate.Call {
	return gate.Call{Session: a.role.Conversation, Agent: a.role.Agent, Policy: a.Policy()}
}

// newCall is for a call that no model made.
func (a *Agent) newCall(author, toolName, input string) gate.Call {
	call := a.caller()
	call.ID, call.Tool, call.Input, call.Author = transcript.NewID("call"), toolName, input, author
	return call
}
