package session

import (
	"context"
	"fmt"
	"slices"

	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/grantrule"
)

func (t *turn) permissions(ctx context.Context, _ string) error {
	s := t.conversation()
	if len(s.Info().Hosts) > 0 {
		if more, err := t.hostPermissions(ctx); !more {
			return err
		}
	}
	t.listRules()
	grants, saved := s.Grants(), s.SavedRules()
	if len(grants)+len(saved) == 0 {
		t.say(Note{Text: "There are no grants. An Always answer makes one."})
		return nil
	}
	menu := choices{Title: "Grants: pick one to revoke or save"}
	for _, g := range grants {
		menu.Items = append(menu.Items, Item{g.String(), "for this session"})
	}
	for _, r := range saved {
		menu.Items = append(menu.Items, Item{
			r.Permission + " " + r.Pattern, "saved at " + t.app.Tilde(r.Source.String()),
		})
	}
	choice, err := t.choose(ctx, menu)
	if err != nil {
		return err
	}
	label, author := menu.Items[choice].Label, t.author()
	actions := []Item{{"Keep", "change nothing"}, {"Revoke", "remove it from " + t.userConfig()}}
	if choice < len(grants) {
		save := "no rule can say just this"
		if pattern, err := grantrule.Pattern(grants[choice]); err == nil {
			// A menu cuts its lines at the screen's edge, so this is a note.
			t.say(t.savedRuleNote(grants[choice].Permission, pattern))
			save = "as the wider rule shown above"
		}
		actions = []Item{actions[0], {"Revoke", "ask again from now on"}, {"Save", save}}
	}
	const keep, revoke = 0, 1
	action, err := t.choose(ctx, choices{Title: label, Items: actions, Careful: true})
	done := "Revoked: " + label
	switch {
	case err != nil || action == keep:
		return err
	case choice >= len(grants):
		err = s.RemoveRule(ctx, t.opts.Config, author, saved[choice-len(grants)])
	case action == revoke:
		err = s.Revoke(author, grants[choice])
	default:
		done = fmt.Sprintf("Saved to %s: %s", t.userConfig(), label)
		err = s.SaveGrant(ctx, t.opts.Config, author, grants[choice])
	}
	if err == nil {
		t.say(Note{Tone: Good, Text: done})
	}
	return err
}

// savedRuleNote says all that an allow would let happen, which is more than the grant that it comes from.
func (t *turn) savedRuleNote(permission, pattern string) Note {
	note := Note{Tone: Warning, Title: "Saved as a rule, this allows more than your answer did", Rows: [][2]string{
		{"rule", fmt.Sprintf("%s %q: allow, in %s", permission, pattern, t.userConfig())},
		{"holds", "in every session and project"},
	}}
	switch kind := effect.Permission(permission); {
	case kind == effect.Bash:
		note.Rows = append(note.Rows,
			[2]string{"allows", "such a command, with any input, to read outside the project, connect to any host, " +
				"listen, signal any of your processes, and change the whole folder that a session starts in"},
			[2]string{"asks", "for other changes, secrets, guarded requests, and where a rule of yours says so"})
	case kind == effect.Unconfined:
		note.Rows = append(note.Rows, [2]string{"allows", "such a command, with any input, to act beyond the rules"})
	case kind.OnPath() || kind == effect.Network:
		note.Rows = append(note.Rows, [2]string{"allows", "this for commands as well as for the agent's own tools"})
	}
	return note
}

func (t *turn) listRules() {
	s := t.conversation()
	spec := s.Policy().Spec()
	rules := Note{
		Title: "Rules for " + s.Agent().Name + ", of which the last match wins",
		Text:  "Beneath them are the built-in defaults, which `ambit policy show` lists.",
		Rows:  t.ruleRows(spec.Layers),
	}
	if len(rules.Rows) == 0 {
		rules = Note{Text: "Only the built-in defaults apply. `ambit policy show` lists them."}
	}
	t.say(rules)
	if limits := t.ruleRows(slices.Concat(spec.Ceilings...)); len(limits) > 0 {
		t.say(Note{Title: "Limits that no rule or answer lifts", Rows: limits})
	}
}

func (t *turn) ruleRows(layers []policy.Layer) [][2]string {
	var rows [][2]string
	for _, layer := range layers {
		for _, r := range layer.Rules {
			if !layer.Default {
				rows = append(rows, [2]string{r.String(), t.conversation().Short(r.Source.String())})
			}
		}
	}
	return rows
}
