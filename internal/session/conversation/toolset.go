package conversation

import (
	"context"
	"maps"
	"os"
	"slices"

	"ambit/internal/egress"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// smallWindow is the largest window whose model gets the short list of tools. The long list would fill a good
// part of it, and such a model tends to fill in every parameter and try every tool that it is shown.
const smallWindow = 16384

func (r *role) small() bool { return r.model.Window > 0 && r.model.Window <= smallWindow }

// tools lists what r may call at every step.
func (s *Session) tools(r *role) []tool.Tool {
	w := s.view(r)
	tools := []tool.Tool{w.Bash(s.shell, s.bashOffer(r)), w.Read(), w.Edit(), w.Write(), w.Grep(), w.Glob()}
	if !r.small() {
		tools = append(tools, s.shell.Job())
	}
	for _, t := range s.furtherTools(r) {
		if !r.small() || s.wanted(r, t.Permission) {
			tools = append(tools, t)
		}
	}
	return append(tools, s.skillTool(r)...)
}

// bashOffer tells the model only of the ways out of the sandbox that the policy leaves open.
func (s *Session) bashOffer(r *role) tool.BashOffer {
	p := r.Policy
	named := p.Configures(effect.Unconfined) && !p.DeniesAll(effect.Unconfined)
	open := named || s.canBeAllowed(p.Decide(policy.Request{Permission: effect.Unconfined, Resource: "any command"}).Action())
	offer := tool.BashOffer{Options: !r.small(), Unconfined: named || open && !r.small()}
	switch {
	case os.Geteuid() != 0 && sudoInstalled() && s.canBeAllowed(p.OnCommand("sudo", "any command")):
		offer.WayOut = tool.WithSudo
		offer.MaySudo = func(words []string) bool {
			return s.canBeAllowed(p.OnCommand(append([]string{"sudo"}, words...)...))
		}
	case open:
		offer.Unconfined = true
		offer.WayOut = tool.RunUnconfined
	}
	return offer
}

// passingTools lists those that come and go.
func (s *Session) passingTools(ctx context.Context, r *role) []tool.Tool {
	tools := s.mcpTools(ctx, r)
	if r.small() && s.shell.HasJobs() {
		tools = append(tools, s.shell.Job())
	}
	return tools
}

// canBeAllowed reports whether a guarded request could go ahead in this session.
func (s *Session) canBeAllowed(action policy.Action) bool {
	return action == policy.Allow || action == policy.Ask && s.opts.Person != nil
}

// wanted reports whether the operator has shown that a tool is needed, so that a small model gets it too.
func (s *Session) wanted(r *role, permission effect.Permission) bool {
	if permission == effect.PlanExit || r.Policy.Configures(permission) {
		return true
	}
	return permission == effect.Task && slices.ContainsFunc(slices.Collect(maps.Values(s.app.Config.Agents)), isOwnSubagent)
}

// furtherTools are those that work on a server can do without.
func (s *Session) furtherTools(r *role) []tool.Tool {
	w := s.workspace
	tools := []tool.Tool{s.webFetch(r, s.app.dialer.Client(egress.WebFetch)), w.TodoWrite()}
	if agents := s.subagents(r); len(agents) > 0 {
		tools = append(tools, w.Task(agents, func(ctx context.Context, name, title, prompt string) (string, string, error) {
			return s.delegate(ctx, r, name, title, prompt)
		}))
	}
	person := s.opts.Person
	if person == nil {
		return tools
	}
	tools = append(tools, tool.Question(person.Interview))
	_, canPlan := s.app.Config.Agents[planAgent]
	switch {
	case r.depth > 0 || r.lent || !canPlan:
	case r.def.Name == planAgent:
		tools = append(tools, tool.PlanExit(person.Interview, s.leavePlan))
	default:
		tools = append(tools, tool.PlanEnter(func(ctx context.Context) error { return s.SwitchAgent(ctx, planAgent) }))
	}
	return tools
}
