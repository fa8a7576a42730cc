package conversation

import (
	"fmt"
	"sync"

	"ambit/internal/config"
	"ambit/internal/host"
)

// skills finds the skills' files, once for a session.
type skills struct {
	app    *App
	notice func(text string)

	find  sync.Once
	files []config.Instruction
	told  sync.Map // the paths of those that a notice has named
}

// offered lists the skills that an agent may load, and the file of each. Of two with one name, the first counts.
func (s *skills) offered(to *host.Agent) (list []host.Skill, files map[string]config.Instruction) {
	if !to.MayLoadSkills() {
		return nil, nil
	}
	s.find.Do(func() {
		var problems []error
		s.files, problems = s.app.Config().SkillFiles()
		for _, err := range problems {
			s.notice(fmt.Sprintf("Some skills were left out: %v", err))
		}
	})
	files = map[string]config.Instruction{}
	taken := map[string]bool{}
	for _, file := range s.files {
		skill, err := readSkill(to, file)
		if err != nil {
			if _, told := s.told.LoadOrStore(file.Path, true); !told {
				s.notice(fmt.Sprintf("A skill was left out: %v", err))
			}
			continue
		}
		if !taken[skill.Name] && !skill.Manual && to.MayLoadSkill(skill.Name, file) {
			list = append(list, host.Skill{Name: skill.Name, Description: skill.Description})
			files[skill.Name] = file
		}
		taken[skill.Name] = true
	}
	return list, files
}

func readSkill(as *host.Agent, file config.Instruction) (config.Skill, error) {
	text, err := as.ReadInstructions(file)
	if err != nil {
		return config.Skill{}, fmt.Errorf("%s: %w", file.Path, err)
	}
	return config.ParseSkill(file.Path, text)
}

// LoadSkill implements host.Conversation.
func (r *role) LoadSkill(name string) (text, folder string, err error) {
	file := r.skills[name]
	skill, err := readSkill(r.host, file)
	if err != nil {
		return "", "", err
	}
	return skill.Body, r.host.OpenSkill(name, file), nil
}
