package host

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/textfile"
	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

const maxInstructions = 256 << 10

// Instructions returns a section of a system prompt for each file of instructions. It tells of those left out.
func (a *Agent) Instructions(notice func(text string)) (sections []string) {
	cfg := a.session.machine.Config()
	for _, left := range cfg.InstructionsLeftOut {
		notice(fmt.Sprintf("%s: %s", left.Source, left.Message))
	}
	for _, file := range cfg.Instructions {
		text, err := a.ReadInstructions(file)
		if err != nil {
			notice(fmt.Sprintf("The instructions in %s were left out: %v", file.Path, err))
		} else if strings.TrimSpace(text) != "" {
			sections = append(sections, strings.TrimSpace("Instructions from "+file.Path+":\n"+text))
		}
	}
	return sections
}

// ReadInstructions reads a file of instructions, or a skill.
// It holds a project's file to the read rules, as that could be a link to anything.
func (a *Agent) ReadInstructions(file config.Instruction) (string, error) {
	path, err := fspath.Resolve("/", file.Path)
	if err != nil {
		return "", err
	}
	if file.Project {
		verdicts, err := gate.Judge(a.Policy(), effect.Effect{Permission: effect.Read, Path: path})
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

// MayLoadSkills is false if the rules deny every skill.
func (a *Agent) MayLoadSkills() bool { return !a.Policy().DeniesAll(effect.Skill) }

// MayLoadSkill is false if a deny names the skill, or its folder, which is its id in opencode 2.
func (a *Agent) MayLoadSkill(name string, file config.Instruction) bool {
	p := a.Policy()
	if denies(p, effect.Skill, name) {
		return false
	}
	// A catch-all does not count for the folder, since an exception to it may use the skill's own name.
	byFolder := p.Decide(policy.Request{Permission: effect.Skill, Resource: filepath.Base(filepath.Dir(file.Path))})
	return !slices.ContainsFunc(byFolder, func(v policy.Verdict) bool {
		return v.Action == policy.Deny && v.Rule.Pattern != "*"
	})
}

// OpenSkill returns the folder of a skill that was loaded. If the skill is the user's, the session may then read that
// folder. A project's could be a link to anywhere, and opens nothing.
func (a *Agent) OpenSkill(name string, file config.Instruction) (folder string) {
	s := a.session
	folder = fspath.Real(filepath.Dir(file.Path))
	if file.Project || fspath.Within(s.workspace.Home, folder) {
		return folder
	}
	s.mu.Lock()
	s.skillFolders[name] = folder
	s.mu.Unlock()
	a.buildPolicy()
	return folder
}

// withSkillFolders adds to p the folders of the loaded skills that it does not deny.
func (s *Session) withSkillFolders(p *policy.Policy) *policy.Policy {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.skillFolders) == 0 {
		return p
	}
	spec := p.Spec()
	for _, name := range slices.Sorted(maps.Keys(s.skillFolders)) {
		if !denies(p, effect.Skill, name) {
			spec.Site.Skills = append(spec.Site.Skills, s.skillFolders[name])
		}
	}
	return policy.New(spec, nil)
}
