package conversation

import (
	"cmp"
	"context"
	"sync/atomic"

	"ambit/internal/agent"
	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/multi"
	"ambit/internal/model/provider"
)

// smallWindow is the largest window whose model gets the short list of tools. The long list would fill a good
// part of it, and such a model tends to fill in every parameter and try every tool that it is shown.
const smallWindow = 16384

// A role is an agent made ready for work: its model, its system prompt and its place on the host.
type role struct {
	def      config.Agent
	model    *provider.Model
	session  string // the conversation that it works in
	depth    int    // 0 in the session's own conversation
	parent   *role  // of a subagent, or of a custom command's agent
	returnTo string // of the plan agent: the one that entered plan mode
	// temporary is set if it serves one custom command, and so cannot switch agents.
	temporary bool

	// agents.prepare sets the rest.
	agents  *agents
	host    *host.Agent
	remote  *multi.Agent                  // nil if the session has no hosts
	skills  map[string]config.Instruction // the file of each that it is offered
	catchUp func()                        // see secrets.client
	latest  atomic.Pointer[datedProfile]
}

// A datedProfile is a profile together with the edition of the signed policy that its system prompt describes.
type datedProfile struct {
	agent.Profile
	edition string
	hosts   string // their briefing, as the system prompt has it
}

func (r *role) small() bool { return r.model.Window > 0 && r.model.Window <= smallWindow }

// onHost describes the role to package host.
func (r *role) onHost() host.Role {
	named := host.Role{Agent: r.def.Name, Conversation: r.session, ReturnTo: r.returnTo}
	if r.parent != nil {
		named.Parent = new(r.parent.onHost())
	}
	return named
}

// prepare makes r ready for work, once the fields that say who it is are set.
func (a *agents) prepare(r *role) (err error) {
	r.agents = a
	if r.host, err = a.host.Agent(r.onHost()); err != nil {
		return err
	}
	if a.hosts != nil {
		r.remote = a.hosts.Agent(r.host)
	}
	cfg := a.app.Config()
	p := &datedProfile{edition: r.host.Policy().Spec().Edition, Profile: agent.Profile{
		Name: r.def.Name, Host: r.place(), Secrets: a.host.Redactor(),
		Model: r.model.Ref, Window: r.model.Window, Small: r.small(),
		Reserve: cfg.Compaction.Reserved.Tokens, ReservePercent: cfg.Compaction.Reserved.Percent,
		AutoCompact: cfg.Compaction.Auto,
		Temperature: r.def.Temperature, TopP: r.def.TopP, Steps: r.def.Steps,
	}}
	if r.remote != nil {
		p.hosts = r.remote.Briefing()
	}
	p.System = r.systemPrompt()
	p.Client, r.catchUp = a.secrets.client(r.model)
	if a.hosts != nil {
		p.Client = admittedClient{a.hosts, a.app.termsOf(r.model), p.Client}
	}

	_, hasPlan := cfg.Agents[host.PlanAgent]
	offer := host.Offer{Small: r.small(), Subagent: r.depth > 0, CanPlan: hasPlan && r.depth == 0 && !r.temporary}
	offer.Subagents, offer.WantsTask = r.subagents(cfg)
	offer.Skills, r.skills = a.skills.offered(r.host)
	r.host.Equip(offer, r)
	p.ToolBytes = r.host.ToolBytes()
	r.latest.Store(p)
	return nil
}

// profile is what the loop works with, under the signed policy that is in force now.
func (r *role) profile() *agent.Profile {
	p := r.latest.Load()
	edition, hosts := r.agents.app.Config().Edition(), ""
	if r.remote != nil {
		hosts = r.remote.Briefing()
	}
	if p.edition != edition || p.hosts != hosts {
		p = &datedProfile{p.Profile, edition, hosts}
		p.System = r.systemPrompt()
		r.latest.Store(p)
	}
	return &p.Profile
}

func (r *role) noteStart() error { return r.host.NoteStart(r.model.Ref, r.model.OffHost) }

// EnterPlan implements host.Conversation.
func (r *role) EnterPlan(ctx context.Context) error { return r.agents.SwitchAgent(ctx, host.PlanAgent) }

// LeavePlan implements host.Conversation.
func (r *role) LeavePlan(ctx context.Context) error {
	back := cmp.Or(r.agents.stored.Info().ReturnTo, r.agents.app.Config().DefaultAgent)
	if back == host.PlanAgent {
		back = host.BuildAgent
	}
	return r.agents.SwitchAgent(ctx, back)
}

// LearnSecrets implements host.Conversation. A subagent may have been told what the session's own agent saw.
func (r *role) LearnSecrets() {
	r.catchUp()
	r.agents.role().catchUp()
}
