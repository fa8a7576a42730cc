package conversation

import (
	"cmp"
	_ "embed"
	"strings"

	"ambit/internal/host"
)

var (
	//go:embed prompts/base.md
	basePrompt string
	//go:embed prompts/plan.md
	planPrompt string
	//go:embed prompts/subagent.md
	subagentPrompt string
)

// systemPrompt is made once for each agent of a session and holds no clock, so that prefix caches hit.
func (r *role) systemPrompt() string {
	sections := []string{cmp.Or(r.def.Prompt, basePrompt)}
	if r.def.BuiltIn && r.def.Name == host.PlanAgent {
		sections = append(sections, planPrompt)
	}
	if r.depth > 0 {
		sections = append(sections, subagentPrompt)
	}
	sections = append(sections, r.place().Briefing())
	sections = append(sections, r.host.Instructions(r.agents.events.notice)...)
	for i, section := range sections {
		sections[i] = strings.TrimSpace(section)
	}
	return strings.Join(sections, "\n\n")
}
