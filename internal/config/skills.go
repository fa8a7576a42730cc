package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"ambit/internal/host/files/fspath"
)

const (
	maxSkills    = 500
	maxSkillName = 64
)

// A Skill is instructions that the model loads when it needs them.
type Skill struct {
	Name, Description, Body string
	Manual                  bool // its author does not want a model to load it
}

// skillHomes are the folders that may hold skill/ or skills/. Of two skills with one name, the earlier wins.
func (l *loader) skillHomes() (homes []Instruction) {
	var own []Instruction
	for _, f := range slices.Concat(l.layout.user, l.layout.late) {
		own = append(own, Instruction{Path: f.path})
	}
	slices.Reverse(own)
	own = append(own, Instruction{Path: l.places.Home + "/.agents"}, Instruction{Path: l.places.Home + "/.claude"})
	for _, f := range l.layout.machine {
		homes = append(homes, Instruction{Path: f.path})
	}
	for _, dir := range slices.Backward(l.layout.project) {
		for _, name := range []string{".opencode", ".agents", ".claude"} {
			if dir != l.places.Home {
				homes = append(homes, Instruction{filepath.Join(dir, name), true})
			}
		}
	}
	return append(homes, own...)
}

// SkillFiles finds each SKILL.md, and reads none. Of two skills with one name, the earlier wins.
func (c *Config) SkillFiles() (files []Instruction, problems []error) {
	seen := map[string]bool{}
	for _, home := range c.skillHomes {
		for _, dir := range []string{home.Path + "/skills", home.Path + "/skill"} {
			paths, err := findFiles(dir, func(name string) bool { return strings.EqualFold(name, "SKILL.md") })
			if err != nil {
				problems = append(problems, fmt.Errorf("%s: %w", dir, err))
			}
			for _, path := range paths {
				if len(files) == maxSkills {
					return files, append(problems,
						fmt.Errorf("%s: there are more skills than the limit of %d", dir, maxSkills))
				}
				// A project's link to a skill of the user's must not stand in for it.
				if id := fmt.Sprint(home.Project, fspath.Real(path)); !seen[id] {
					seen[id], files = true, append(files, Instruction{path, home.Project})
				}
			}
		}
	}
	return files, problems
}

// ParseSkill reads the text of a SKILL.md. One with no name has its folder's.
func ParseSkill(path, text string) (Skill, error) {
	front, body, err := parseMarkdown(path, []byte(text))
	if err != nil {
		return Skill{}, err
	}
	s := Skill{Name: filepath.Base(filepath.Dir(path)), Body: body}
	for _, n := range front.children {
		switch value := strings.Join(strings.Fields(n.text), " "); {
		case value == "":
		case n.key == "name":
			s.Name = value
		case n.key == "description":
			s.Description = value
		case n.key == "disable-model-invocation":
			s.Manual = strings.EqualFold(value, "true")
		}
	}
	switch {
	case len(s.Name) > maxSkillName || strings.ContainsFunc(s.Name, unicode.IsControl):
		return Skill{}, errorAt(path, 1, "a skill's name is one line of at most %d bytes", maxSkillName)
	case s.Body == "" && s.Description == "":
		return Skill{}, errorAt(path, 1, "it is empty")
	}
	return s, nil
}
