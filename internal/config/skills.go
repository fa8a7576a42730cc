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
	maxSkills     = 500
	maxSkillName  = 64
	maxSkillPaths = 100
)

// A Skill is instructions that the model loads when it needs them.
type Skill struct {
	Name, Description, Body string
	Manual                  bool // its author does not want a model to load it
}

// skillPaths are more folders of skills, which accumulate from file to file. Version 1 writes {"paths": [...]}, and
// version 2 the bare list. A project needs no trust to name one, because read rules decide on its skills.
type skillPaths []Instruction

func (p *skillPaths) read(d *decoder, n *node) {
	if n.kind == object {
		for _, c := range n.children {
			d.within(c.key, func() {
				if c.kind == list && (c.key == "paths" || c.key == "urls") || c.kind == scalar && c.key == "paths" {
					p.read(d, c)
				} else {
					d.ignore(c)
				}
			})
		}
		return
	}
	for _, item := range items(n) {
		path := fspath.ExpandHome(strings.TrimSpace(d.text(item)), d.places.Home)
		switch {
		case path == "":
		case strings.Contains(path, "://"):
			d.notice(item.line, "ambit does not fetch skills; save them in a folder, and name that")
		case len(*p) == maxSkillPaths:
			d.fail(item.line, "there are more folders of skills than the limit of %d", maxSkillPaths)
			return
		case filepath.IsAbs(path):
			*p = append(*p, Instruction{filepath.Clean(path), d.origin.tier == projectTier})
		default:
			*p = append(*p, Instruction{filepath.Join(d.places.Dir, path), true})
		}
	}
}

// skillFolders are searched for skills. Of two skills with one name, the earlier wins.
func (l *loader) skillFolders() (folders []Instruction) {
	add := func(home Instruction) {
		folders = append(folders,
			Instruction{home.Path + "/skills", home.Project}, Instruction{home.Path + "/skill", home.Project})
	}
	for _, f := range l.layout.machine {
		add(Instruction{Path: f.path})
	}
	for _, named := range slices.Backward(l.doc.SkillPaths) {
		folders = append(folders, named)
	}
	for _, home := range l.skillHomes() {
		add(home)
	}
	return folders
}

// skillHomes are the project's and the user's folders that may hold skill/ or skills/.
func (l *loader) skillHomes() (homes []Instruction) {
	var own []Instruction
	for _, f := range slices.Concat(l.layout.user, l.layout.late) {
		own = append(own, Instruction{Path: f.path})
	}
	slices.Reverse(own)
	own = append(own, Instruction{Path: l.places.Home + "/.agents"}, Instruction{Path: l.places.Home + "/.claude"})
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
	for _, folder := range c.skillFolders {
		dir := folder.Path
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
			if id := fmt.Sprint(folder.Project, fspath.Real(path)); !seen[id] {
				seen[id], files = true, append(files, Instruction{path, folder.Project})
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
