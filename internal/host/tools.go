package host

import (
	"context"
	"net/url"
	"os"
	"slices"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/model"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// A Conversation does the work of the tools that are its own. The host calls it once the gate has allowed the call.
type Conversation interface {
	// Delegate runs a subagent to its answer, and also returns the id of the subagent's conversation.
	Delegate(ctx context.Context, agent, title, prompt string) (answer, id string, err error)
	EnterPlan(ctx context.Context) error
	LeavePlan(ctx context.Context) error
	LoadSkill(name string) (text, folder string, err error)
	// LearnSecrets has the session's redactor see all that the model has. It is called before the model's words are
	// checked for secrets on their way off the host.
	LearnSecrets()
	// AdmitFetch and AdmitServer fail if the model's words may not go to that page or MCP server, for a reason that
	// this machine's own rules do not know. A local server has no URL.
	AdmitFetch(page *url.URL) error
	AdmitServer(address string) error
}

// An Offer says which of the conversation's own tools an agent has. The rules can still take them away.
type Offer struct {
	// Small is for a model with a small window. It gets only the tools that work on a server needs, and those
	// that the operator has shown to be wanted.
	Small bool
	// Subagent is set for an agent that works in a conversation of its own.
	Subagent  bool
	Subagents []tool.Subagent // those that it can start
	WantsTask bool            // the operator has defined subagents, so a small model gets the task tool too
	CanPlan   bool            // it can enter plan mode, or leave it
	Skills    []Skill
}

// A Skill is one that the model can load.
type Skill struct{ Name, Description string }

// Equip gives the agent its tools. Call it once, before the agent is used by another goroutine.
func (a *Agent) Equip(offer Offer, conversation Conversation) {
	a.offer, a.conversation = offer, conversation
	s, w := a.session, a.view()
	w.Brief = a.offer.Small
	a.tools = []tool.Tool{w.Bash(s.shell, a.bashOffer()), w.Read(), w.Edit(), w.Write(), w.Grep(), w.Glob()}
	if !offer.Small {
		a.tools = append(a.tools, s.shell.Job())
	}
	for _, t := range a.optionalTools() {
		if !offer.Small || a.wanted(t.Permission) {
			a.tools = append(a.tools, t)
		}
	}
	if len(offer.Skills) > 0 {
		a.tools = append(a.tools, a.skillTool())
	}
}

// EquipForTask is Equip for an agent that makes one call: that of a task for subagent.
func (a *Agent) EquipForTask(subagent string, conversation Conversation) {
	a.conversation = conversation
	a.tools = []tool.Tool{a.session.workspace.Task([]tool.Subagent{{Name: subagent}}, conversation.Delegate)}
}

// Refresh brings up to date the tools that come and go: those of MCP servers, and a small model's tool for jobs.
// They belong to the conversation, so they outlast a switch of agent within a step.
func (a *Agent) Refresh(ctx context.Context) {
	s, tools := a.session, a.mcpTools(ctx)
	if a.offer.Small && s.shell.HasJobs() {
		tools = append(tools, s.shell.Job())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.transient[a.role.Conversation] = tools
}

// Tools lists what the model is offered: all that the policy does not deny outright.
func (a *Agent) Tools() (offered []model.Tool) {
	p := a.Policy()
	for _, t := range a.allTools() {
		if !p.DeniesAll(t.Permission) {
			offered = append(offered, t.Tool)
		}
	}
	return offered
}

// ToolBytes is the size of the descriptions of the tools that the agent has at every step.
func (a *Agent) ToolBytes() (n int) {
	for _, t := range a.tools {
		n += len(t.Description) + len(t.Schema)
	}
	return n
}

func (a *Agent) allTools() []tool.Tool {
	a.session.mu.Lock()
	defer a.session.mu.Unlock()
	return slices.Concat(a.tools, a.session.transient[a.role.Conversation])
}

// bashOffer tells the model only of the ways out of the sandbox that the policy leaves open.
func (a *Agent) bashOffer() tool.BashOffer {
	s, p := a.session, a.Policy()
	named := p.Configures(effect.Unconfined) && !p.DeniesAll(effect.Unconfined)
	anyCommand := p.Decide(policy.Request{Permission: effect.Unconfined, Resource: "any command"})
	open := named || s.canBeAllowed(anyCommand.Action())
	offer := tool.BashOffer{Options: !a.offer.Small, Unconfined: named || open && !a.offer.Small}
	if os.Geteuid() != 0 && sudoInstalled() {
		offer.MaySudo = func(words []string) bool {
			return s.canBeAllowed(p.OnCommand(append([]string{"sudo"}, words...)...))
		}
	}
	switch {
	case offer.MaySudo != nil && offer.MaySudo([]string{"any command"}):
		offer.WayOut = tool.WithSudo
	case open:
		offer.Unconfined = true
		offer.WayOut = tool.RunUnconfined
	}
	return offer
}

// canBeAllowed reports whether a guarded request could go ahead in this session.
func (s *Session) canBeAllowed(action policy.Action) bool {
	return action == policy.Allow || action == policy.Ask && s.opts.Person != nil
}

// wanted reports whether the operator has shown that a tool is needed, so that a small model gets it too.
func (a *Agent) wanted(permission effect.Permission) bool {
	return permission == effect.PlanExit || a.Policy().Configures(permission) ||
		permission == effect.Task && a.offer.WantsTask
}

// optionalTools are those that work on a server can do without.
func (a *Agent) optionalTools() []tool.Tool {
	tools := []tool.Tool{a.webFetch(), a.session.workspace.TodoWrite()}
	if len(a.offer.Subagents) > 0 {
		tools = append(tools, a.taskTool())
	}
	person := a.session.opts.Person
	if person == nil {
		return tools
	}
	tools = append(tools, tool.Question(person.Interview))
	switch {
	case !a.offer.CanPlan:
		return tools
	case a.role.Agent == PlanAgent:
		return append(tools, tool.PlanExit(person.Interview, a.conversation.LeavePlan))
	}
	return append(tools, tool.PlanEnter(a.conversation.EnterPlan))
}

// taskTool does not tell the model of the subagents that the rules deny.
func (a *Agent) taskTool() tool.Tool {
	subagents := slices.Clone(a.offer.Subagents)
	for i, sub := range subagents {
		subagents[i].Hidden = sub.Hidden || denies(a.Policy(), effect.Task, sub.Name)
	}
	return a.session.workspace.Task(subagents, a.conversation.Delegate)
}

func (a *Agent) skillTool() tool.Tool {
	var skills []tool.Skill
	for _, skill := range a.offer.Skills {
		load := func() (string, string, error) { return a.conversation.LoadSkill(skill.Name) }
		skills = append(skills, tool.Skill{Name: skill.Name, Description: skill.Description, Load: load})
	}
	return tool.Skills(skills)
}

func denies(p *policy.Policy, permission effect.Permission, resource string) bool {
	return p.Decide(policy.Request{Permission: permission, Resource: resource}).Action() == policy.Deny
}

// view is the workspace as the agent's conversation knows it, under the agent's rules.
func (a *Agent) view() *tool.View {
	v := a.session.workspace.View(a.role.Conversation)
	v.Secrecy = func(path fspath.Path) tool.Secrecy {
		return secrecy(a.Policy().WithGrants(a.session.gate.Grants()), path)
	}
	return v
}

func secrecy(p *policy.Policy, path fspath.Path) tool.Secrecy {
	verdicts, err := gate.Judge(p, effect.Effect{Permission: effect.Read, Path: path})
	if err != nil || verdicts.Action() == policy.Deny {
		return tool.Denied
	}
	found := tool.Open
	for _, v := range verdicts.With(policy.Ask) {
		if v.Secret() || v.Request.Permission == effect.Read && !v.Rule.CatchAll() {
			return tool.Secret
		}
		found = tool.Asked
	}
	return found
}
