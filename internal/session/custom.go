package session

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/session/conversation"
	"ambit/internal/text/printable"
)

// withCustom adds to the built-in commands those of the config, and returns apart the ones whose names are taken.
func withCustom(builtIn []command, custom []config.Command) (all []command, shadowed []string) {
	all = slices.Clone(builtIn)
	for _, def := range custom {
		if slices.ContainsFunc(builtIn, func(c command) bool { return c.answersTo(def.Name) }) {
			shadowed = append(shadowed, def.Name)
			continue
		}
		all = append(all, command{
			name: def.Name, argument: "[text]", summary: printable.Line(cmp.Or(def.Summary(), "custom command")),
			run: func(c *Console, ctx context.Context, argument string) error {
				return c.answered(c.session().RunCommand(ctx, def, conversation.Prompt{Text: argument, Author: c.app.Operator()}))
			},
		})
	}
	return all, shadowed
}

func (c command) answersTo(name string) bool {
	return strings.EqualFold(c.name, name) || slices.Contains(c.aliases, strings.ToLower(name))
}
