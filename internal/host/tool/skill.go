package tool

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/policy/effect"
)

// The bounds on the list of skills, which every request carries.
const (
	maxSkillDescription = 500
	maxSkillListing     = 12 << 10
)

// A Skill is instructions that the model can load.
type Skill struct {
	Name, Description string
	// Load returns its text and its folder.
	Load func() (text, folder string, err error)
}

// Skills loads skills by name.
func Skills(skills []Skill) Tool {
	const (
		intro  = "Load a skill's instructions before a task that its description fits. The skills:"
		schema = `{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}`
	)
	listing := listSkills(skills)
	return Tool{
		Tool: function("skill", intro+listing, schema), Permission: effect.Skill,
		Plan: func(arguments json.RawMessage) (*Plan, error) {
			var args struct{ Name, ID string }
			if err := Decode(arguments, &args); err != nil {
				return nil, err
			}
			name := strings.TrimSpace(args.Name)
			if name == "" {
				name = strings.TrimSpace(args.ID)
			}
			if name == "" {
				return nil, missing("name")
			}
			return &Plan{
				Title: name, Effects: []effect.Effect{{Permission: effect.Skill, Resource: name}},
				Run: func(context.Context, Pass) (Result, error) {
					i := slices.IndexFunc(skills, func(s Skill) bool { return s.Name == name })
					if i < 0 {
						return Result{}, fmt.Errorf("there is no skill %q; this tool's description lists them",
							clip(name, 100))
					}
					text, folder, err := skills[i].Load()
					if err != nil {
						return Result{}, err
					}
					return Result{
						Output: fmt.Sprintf("%s\n\n(Relative paths in this skill start from %s.)", text, folder),
					}, nil
				},
			}, nil
		},
	}
}

// listSkills shortens all descriptions to the same limit, so that one long description cannot push out another skill's
// name.
func listSkills(skills []Skill) string {
	room := maxSkillListing
	for _, s := range skills {
		room -= len(s.Name) + len("\n- : ...")
	}
	each := min(maxSkillDescription, room/max(len(skills), 1))
	var listing strings.Builder
	for i, s := range skills {
		if listing.Len() > maxSkillListing {
			fmt.Fprintf(&listing, "\n(and %d more)", len(skills)-i)
			break
		}
		listing.WriteString("\n- " + s.Name)
		if each >= 20 && s.Description != "" {
			listing.WriteString(": " + clip(s.Description, each))
		}
	}
	return listing.String()
}
