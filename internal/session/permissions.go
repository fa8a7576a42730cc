package session

import (
	"context"
	"fmt"
	"slices"

	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/grantrule"
)

func (c *Console) permissions(ctx context.Context, _ string) error {
	s := c.session()
	c.listRules()
	grants, saved := s.Grants(), s.SavedRules()
	if len(grants)+len(saved) == 0 {
		c.ui.Say(Note{Text: "There are no grants. An Always answer makes one."})
		return nil
	}
	menu := Menu{Title: "Grants: pick one to revoke or save"}
	for _, g := range grants {
		menu.Items = append(menu.Items, Item{g.String(), "for this session"})
	}
	for _, r := range saved {
		menu.Items = append(menu.Items, Item{r.Permission + " " + r.Pattern, "saved at " + c.app.Tilde(r.Source.String())})
	}
	choice, err := c.ui.Choose(ctx, menu)
	if err != nil {
		return err
	}
	label, author := menu.Items[choice].Label, c.app.Operator()
	actions := []Item{{"Keep", "change nothing"}, {"Revoke", "remove it from " + c.userConfig()}}
	if choice < len(grants) {
		save := "no rule can say just this"
		if pattern, err := grantrule.Pattern(grants[choice]); err == nil {
			// A menu cuts its lines at the screen's edge, so this is a note.
			c.ui.Say(c.savedRuleNote(grants[choice].Permission, pattern))
			save = "as the wider rule shown above"
		}
		actions = []Item{actions[0], {"Revoke", "ask again from now on"}, {"Save", save}}
	}
	const keep, revoke = 0, 1
	action, err := c.ui.Choose(ctx, Menu{Title: label, Items: actions, Careful: true})
	done := "Revoked: " + label
	switch {
	case err != nil || action == keep:
		return err
	case choice >= len(grants):
		err = s.RemoveRule(ctx, c.opts.Config, author, saved[choice-len(grants)])
	case action == revoke:
		err = s.Revoke(author, grants[choice])
	default:
		done, err = fmt.Sprintf("Saved to %s: %s", c.userConfig(), label), s.SaveGrant(ctx, c.opts.Config, author, grants[choice])
	}
	if err == nil {
		c.ui.Say(Note{Tone: Good, Text: done})
	}
	return err
}

// savedRuleNote says all that an allow would let happen, which is more than the grant that it comes from.
func (c *Console) savedRuleNote(permission, pattern string) Note {
	note := Note{Tone: Warning, Title: "Saved as a rule, this allows more than your answer did", Rows: [][2]string{
		{"rule", fmt.Sprintf("%s %q: allow, in %s", permission, pattern, c.userConfig())},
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

func (c *Console) listRules() {
	s := c.session()
	spec := s.Policy().Spec()
	rules := Note{
		Title: "Rules for " + s.Agent().Name + ", of which the last match wins",
		Text:  "Beneath them are the built-in defaults, which `ambit policy show` lists.",
		Rows:  c.ruleRows(spec.Layers),
	}
	if len(rules.Rows) == 0 {
		rules = Note{Text: "Only the built-in defaults apply. `ambit policy show` lists them."}
	}
	c.ui.Say(rules)
	if limits := c.ruleRows(slices.Concat(spec.Ceilings...)); len(limits) > 0 {
		c.ui.Say(Note{Title: "Limits that no rule or answer lifts", Rows: limits})
	}
}

func (c *Console) ruleRows(layers []policy.Layer) [][2]string {
	var rows [][2]string
	for _, layer := range layers {
		for _, r := range layer.Rules {
			if !layer.Default {
				rows = append(rows, [2]string{r.String(), c.session().Short(r.Source.String())})
			}
		}
	}
	return rows
}
