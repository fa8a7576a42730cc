package conversation

import (
	"cmp"
	_ "embed"
	"fmt"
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
	cfg, notice := r.agents.app.Config(), r.agents.events.notice
	sections := []string{cmp.Or(r.def.Prompt, basePrompt)}
	if r.def.BuiltIn && r.def.Name == host.PlanAgent {
		sections = append(sections, planPrompt)
	}
	if r.depth > 0 {
		sections = append(sections, subagentPrompt)
	}
	sections = append(sections, r.place().Briefing())

	for _, left := range cfg.InstructionsLeftOut {
		notice(fmt.Sprintf("%s: %s", left.Source, left.Message))
	}
	for _, file := range cfg.Instructions {
		text, err := r.host.ReadInstructions(file)
		if err != nil {
			notice(fmt.Sprintf("The instructions in %s were left out: %v", file.Path, err))
		} else if strings.TrimSpace(text) != "" {
			sections = append(sections, "Instructions from "+file.Path+":\n"+text)
		}
	}
	for i, section := range sections {
		sections[i] = strings.TrimSpace(section)
	}
	return strings.Join(sections, "\n\n")
}
