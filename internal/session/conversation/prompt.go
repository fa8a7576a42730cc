package conversation

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/textfile"
	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

var (
	//go:embed prompts/base.md
	basePrompt string
	//go:embed prompts/plan.md
	planPrompt string
	//go:embed prompts/subagent.md
	subagentPrompt string
)

const maxInstructions = 256 << 10

// systemPrompt is made once for each agent of a session and holds no clock, so that prefix caches hit.
func (s *Session) systemPrompt(def config.Agent, p *policy.Policy, depth int) string {
	sections := []string{cmp.Or(def.Prompt, basePrompt)}
	if def.BuiltIn && def.Name == planAgent {
		sections = append(sections, planPrompt)
	}
	if depth > 0 {
		sections = append(sections, subagentPrompt)
	}
	sections = append(sections, s.briefing(p))

	for _, left := range s.app.Config.InstructionsLeftOut {
		s.notice(fmt.Sprintf("%s: %s", left.Source, left.Message))
	}
	for _, file := range s.app.Config.Instructions {
		text, err := readInstructions(p, file)
		if err != nil {
			s.notice(fmt.Sprintf("The instructions in %s were left out: %v", file.Path, err))
		} else if strings.TrimSpace(text) != "" {
			sections = append(sections, "Instructions from "+file.Path+":\n"+text)
		}
	}
	for i, section := range sections {
		sections[i] = strings.TrimSpace(section)
	}
	return strings.Join(sections, "\n\n")
}

// readInstructions holds a project's file to the read rules, as it could be a link to anything.
func readInstructions(p *policy.Policy, file config.Instruction) (string, error) {
	path, err := fspath.Resolve("/", file.Path)
	if err != nil {
		return "", err
	}
	if file.Project {
		verdicts, err := gate.Judge(p, effect.Effect{Permission: effect.Read, Path: path})
		if err != nil {
			return "", err
		}
		for _, v := range verdicts {
			// A catch-all on reading is about what the model may fetch, not about its standing orders.
			if v.Action != policy.Allow && (v.Request.Permission != effect.Read || !v.Rule.CatchAll()) {
				return "", fmt.Errorf("%s by rule %s", v.Request, v.Because())
			}
		}
	}
	f, err := fspath.Open(path.Real, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxInstructions {
		return "", cmp.Or(err, fmt.Errorf("it is not a regular file of at most %d KB", maxInstructions>>10))
	}
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(f), maxInstructions))
	return textfile.Normalize(textfile.String(data)), err
}
