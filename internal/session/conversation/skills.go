package conversation

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// skills is what a session knows of them.
type skills struct {
	find  sync.Once
	files []config.Instruction
	told  sync.Map // the paths of those that a notice has named

	mu     sync.Mutex
	opened map[string]string // the folder of each of the user's skills that was loaded
}

// skillTool is the skill tool, or nothing if r may load none.
func (s *Session) skillTool(r *role) []tool.Tool {
	if r.Policy.DeniesAll(effect.Skill) {
		return nil
	}
	s.skills.find.Do(func() {
		var problems []error
		s.skills.files, problems = s.app.Config.SkillFiles()
		for _, err := range problems {
			s.notice(fmt.Sprintf("Some skills were left out: %v", err))
		}
	})
	var list []tool.Skill
	taken := map[string]bool{}
	for _, file := range s.skills.files {
		skill, err := readSkill(r.Policy, file)
		if err != nil {
			if _, told := s.skills.told.LoadOrStore(file.Path, true); !told {
				s.notice(fmt.Sprintf("A skill was left out: %v", err))
			}
			continue
		}
		name := skill.Name
		if !taken[name] && !skill.Manual && !deniesSkill(r.Policy, name) && !deniesFolder(r.Policy, file) {
			list = append(list, tool.Skill{Name: name, Description: skill.Description, Load: func() (string, string, error) {
				return s.loadSkill(r, name, file)
			}})
		}
		taken[name] = true
	}
	if len(list) == 0 {
		return nil
	}
	return []tool.Tool{tool.Skills(list)}
}

func deniesSkill(p *policy.Policy, name string) bool {
	return p.Decide(policy.Request{Permission: effect.Skill, Resource: name}).Action() == policy.Deny
}

// deniesFolder reports a deny that names the skill's folder, which is its id in opencode 2.
// A catch-all does not count, since an exception to it may use the skill's own name.
func deniesFolder(p *policy.Policy, file config.Instruction) bool {
	v := p.Decide(policy.Request{Permission: effect.Skill, Resource: filepath.Base(filepath.Dir(file.Path))})
	return slices.ContainsFunc(v, func(v policy.Verdict) bool {
		return v.Action == policy.Deny && v.Rule.Pattern != "*"
	})
}

func readSkill(p *policy.Policy, file config.Instruction) (config.Skill, error) {
	text, err := readInstructions(p, file)
	if err != nil {
		return config.Skill{}, fmt.Errorf("%s: %w", file.Path, err)
	}
	return config.ParseSkill(file.Path, text)
}

// loadSkill opens the folder of a skill of the user's. A project's could be a link to anywhere, and opens nothing.
func (s *Session) loadSkill(r *role, name string, file config.Instruction) (text, folder string, err error) {
	profile := *s.profile(r)
	skill, err := readSkill(profile.Policy, file)
	if err != nil {
		return "", "", err
	}
	folder = fspath.Real(filepath.Dir(file.Path))
	if !file.Project && !fspath.Within(s.workspace.Home, folder) {
		s.skills.mu.Lock()
		if s.skills.opened == nil {
			s.skills.opened = map[string]string{}
		}
		s.skills.opened[name] = folder
		s.skills.mu.Unlock()
		profile.Policy = s.rolePolicy(r)
		r.renewed.Store(&profile)
	}
	return skill.Body, folder, nil
}

// widen adds to p the folders of the loaded skills that it does not deny.
func (k *skills) widen(p *policy.Policy) *policy.Policy {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.opened) == 0 {
		return p
	}
	spec := p.Spec()
	for _, name := range slices.Sorted(maps.Keys(k.opened)) {
		if !deniesSkill(p, name) {
			spec.Site.Skills = append(spec.Site.Skills, k.opened[name])
		}
	}
	return policy.New(spec, nil)
}
