package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"ambit/internal/policy"
)

func builtInAgents() map[string]agentSpec {
	agent := func(mode Mode, description string) agentSpec {
		return agentSpec{
			fields: agentFields{Mode: mode, Description: description},
			source: policy.Source{File: "built-in"}, builtIn: true, trusted: true,
		}
	}
	return map[string]agentSpec{
		"build":   agent(Primary, "Investigates and makes changes, with every tool"),
		"plan":    agent(Primary, "Investigates and proposes a plan, and changes no file"),
		"general": agent(Subagent, "Carries out a task of several steps"),
		"explore": agent(Subagent, "Searches and reads, and changes no file"),
	}
}

// An agentSpec is the merged settings of one agent from all files.
type agentSpec struct {
	fields  agentFields
	source  policy.Source
	builtIn bool
	trusted bool // built in, or named by a trusted file
	partial bool // Some of its settings are withheld until the project is trusted.
}

func (a *agentSpec) read(d *decoder, n *node) {
	if a.source.File == "" || a.source.File == "built-in" {
		a.source = d.source(n.keyLine)
	}
	if d.path[0] == "mode" && d.origin.trusted { // opencode's old name for primary agents
		a.fields.Mode = Primary
	}
	before := len(d.grants)
	d.fields(n, reflect.ValueOf(&a.fields).Elem())
	a.trusted = a.trusted || d.origin.trusted
	a.partial = a.partial || len(d.grants) > before
}

func (l *loader) agents() map[string]Agent {
	agents, builtIn := map[string]Agent{}, slices.Sorted(maps.Keys(builtInAgents()))
	for _, name := range slices.Sorted(maps.Keys(l.doc.AgentMap)) {
		spec := l.doc.AgentMap[name]
		f := spec.fields
		if f.Disabled || spec.partial && !spec.trusted {
			continue
		}
		if f.Mode == "" && (name == "title" || name == "summary" || name == "compaction") {
			message := fmt.Sprintf("ambit ignores opencode's internal agent %q", name)
			l.doc.Notices = append(l.doc.Notices, Notice{spec.source, message})
			continue
		}
		// Settings with no mode, description or prompt were probably meant for an agent that exists.
		guess := nearestWord(name, builtIn)
		if guess != "" && !spec.builtIn && f.Mode == "" && f.Description+f.Prompt == "" {
			const problem = "unknown agent %s; did you mean %q? A new agent with this name needs a description"
			l.report(&Error{spec.source, fmt.Sprintf(problem, quote(name), guess)})
		}
		agent := Agent{
			Name: name, Description: f.Description, Mode: cmp.Or(f.Mode, Either),
			Model: string(f.Model), Prompt: f.Prompt,
			Temperature: f.Temperature, TopP: f.TopP, Steps: f.Steps,
			Hidden: f.Hidden, BuiltIn: spec.builtIn, Source: spec.source,
		}
		agent.Layers, agent.Ceilings = l.layers(", agent "+name, f.Tools, f.Rules)
		agents[name] = agent
	}
	return agents
}

// defaultAgent never falls back to another agent if the configured one is unusable, because that one's rules may be
// stricter.
func (l *loader) defaultAgent(agents map[string]Agent) string {
	names := slices.Sorted(maps.Keys(agents))
	wanted := l.doc.FirstAgent
	if wanted.text == "" {
		for _, name := range append([]string{"build", "plan"}, names...) {
			if a, ok := agents[name]; ok && a.Mode != Subagent && !a.Hidden && l.doc.AgentMap[name].trusted {
				return name
			}
		}
		return ""
	}
	agent, ok := agents[wanted.text]
	if ok && agent.Mode != Subagent {
		return wanted.text
	}
	if guess := nearestWord(wanted.text, names); !ok && guess != "" {
		message := fmt.Sprintf("default_agent %s is not an agent; did you mean %q?", quote(wanted.text), guess)
		l.report(&Error{wanted.source, message})
	}
	l.doc.Notices = append(l.doc.Notices, Notice{wanted.source,
		fmt.Sprintf("default_agent %s is not an enabled primary agent, so a run needs --agent", quote(wanted.text))})
	return ""
}
