package host

import (
	"os"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/model"
	"ambit/internal/policy"
	"ambit/internal/record/audit"
)

// A guest is an agent whose conversation is held on another machine, or by another program. It works under the rules
// of this machine's default agent. Its name and what it brings along only add ceilings.

// A Guest describes such an agent. It is plain data.
type Guest struct {
	Role
	Ceilings []policy.Ceiling `json:",omitempty"`
	Small    bool             `json:",omitempty"` // as in an Offer
}

// AsGuest describes the agent to another machine. The ceilings are the rules of the agent, of those above it and of
// the session. The rest of the config is about this machine, and stays here.
func (a *Agent) AsGuest() Guest {
	cfg, rules := a.session.machine.Config(), a.session.rules
	def := cfg.Agents[a.role.Agent]
	rules.mu.Lock()
	defer rules.mu.Unlock()
	return Guest{Role: a.role, Small: a.offer.Small, Ceilings: slices.Concat(
		[]policy.Ceiling{append(slices.Clone(def.Layers), rules.session)},
		policy.SeparateCeilings(slices.Concat(def.Ceilings, rules.limits)...),
		readOnly(def), inheritedCeilings(cfg, a.role),
	)}
}

// Guest returns the agent for g, with the machine's own tools and none of a conversation's.
func (s *Session) Guest(g Guest) (*Agent, error) {
	if _, err := FindAgent(s.machine.Config(), ""); err != nil {
		return nil, err
	}
	a := &Agent{session: s, role: g.Role, offer: Offer{Small: g.Small}, guest: true}
	for _, ceiling := range g.Ceilings {
		a.brought = append(a.brought, withoutStanding(ceiling))
	}
	a.buildPolicy()
	a.tools = machineTools(a.view(), s.shell, a.bashOffer())
	return a, nil
}

// withoutStanding keeps only the rules of a ceiling that was sent. A layer that claimed to be built in or managed
// could get an ask waived, or open the perimeter. The asks of a managed one still need a person.
func withoutStanding(sent policy.Ceiling) (ceiling policy.Ceiling) {
	for _, layer := range sent {
		plain := policy.Layer{Name: "the operator's " + layer.Name, Untrusted: layer.Untrusted}
		plain.Managed, plain.Foreign = layer.Managed, true
		for _, r := range layer.Rules {
			r.When, r.Source.File = "", "the operator's "+r.Source.File
			if r.Action == 0 {
				r.Action = policy.Deny
			}
			plain.Rules = append(plain.Rules, r)
		}
		ceiling = append(ceiling, plain)
	}
	return ceiling
}

// definition returns the agent whose rules are among the layers of a's policy, and the ceilings that a has besides.
func (a *Agent) definition(cfg *config.Config) (config.Agent, []policy.Ceiling) {
	named, ceilings := cfg.Agents[a.role.Agent], inheritedCeilings(cfg, a.role)
	if !a.guest {
		return named, ceilings
	}
	if a.role.Agent != cfg.DefaultAgent {
		own := append(policy.SeparateCeilings(named.Ceilings...), named.Layers)
		ceilings = slices.Concat(ceilings, own, readOnly(named))
	}
	return cfg.Agents[cfg.DefaultAgent], slices.Concat(ceilings, a.brought)
}

func machineTools(w *tool.View, shell *tool.Shell, offer tool.BashOffer) []tool.Tool {
	return []tool.Tool{w.Bash(shell, offer), w.Read(), w.Edit(), w.Write(), w.Grep(), w.Glob(), shell.Job()}
}

// IsMachineTool reports whether a call of that tool works on a machine, and not in the conversation.
func IsMachineTool(name string) bool {
	names := []string{"bash", "read", "edit", "write", "grep", "glob", "job"}
	return slices.ContainsFunc(names, func(own string) bool { return strings.EqualFold(own, name) })
}

// A ToolSet says which of the machine's tools a guest is offered. It holds no text for a model.
type ToolSet struct {
	Names      []string
	Unconfined bool // bash may ask to leave the sandbox
}

// ToolSet is what the guest is offered now.
func (a *Agent) ToolSet() ToolSet {
	set := ToolSet{Unconfined: a.bashOffer().Unconfined}
	for _, t := range a.Tools() {
		if t.Name != "job" || !a.offer.Small || a.session.shell.HasJobs() {
			set.Names = append(set.Names, t.Name)
		}
	}
	return set
}

// Tools describes the set in the words of this binary. It leaves out a name that it does not know.
func (set ToolSet) Tools(small bool) (tools []model.Tool) {
	offer := tool.BashOffer{Options: !small, Unconfined: set.Unconfined}
	for _, t := range machineTools(new(tool.Workspace).View(""), new(tool.Shell), offer) {
		if slices.Contains(set.Names, t.Name) {
			tools = append(tools, t.Tool)
		}
	}
	return tools
}

// RunsPackageManager reports whether ending the session now could leave a package manager's work half done.
func (s *Session) RunsPackageManager() bool { return s.shell.Runner.RunsPackageManager() }

// DiscardOutput removes the long output that was saved for the session.
func (s *Session) DiscardOutput() error { return os.RemoveAll(s.workspace.OutputDir) }

// EnvironWithoutSecrets is the environment for a program that ambit starts for itself.
func (m *Machine) EnvironWithoutSecrets() []string { return m.withoutSecrets() }

// ResultSize is the most bytes of one result.
func (s *Session) ResultSize() int { return s.workspace.ResultSize() }

// AsGuest returns the session, and describes its agent to the hosts on which it has worked.
func (p *Past) AsGuest() (*Session, Guest) { return p.session, p.agent.AsGuest() }

// A watchedLog shows each entry to watch, once it is written.
type watchedLog struct {
	gate.Recorder
	watch func(audit.Entry)
}

func (l watchedLog) Append(entries ...audit.Entry) error {
	return l.show(entries, l.Recorder.Append(entries...))
}
func (l watchedLog) Note(entries ...audit.Entry) error {
	return l.show(entries, l.Recorder.Note(entries...))
}

func (l watchedLog) show(entries []audit.Entry, err error) error {
	if err == nil {
		for _, e := range entries {
			l.watch(e)
		}
	}
	return err
}

// logFor returns the log for a session's gate.
func (m *Machine) logFor(opts SessionOptions) gate.Recorder {
	if opts.OnRecord == nil {
		return m.Storage.Log
	}
	return watchedLog{m.Storage.Log, opts.OnRecord}
}
