package bridge

import (
	"context"
	"errors"
	"slices"
	"strings"

	"ambit/internal/session"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

// customCommand is one slash command for all custom commands, because Discord registers commands for the whole bot,
// while each project has its own custom ones.
func customCommand() command {
	return command{
		name:    "command",
		about:   "Run a custom command",
		run:     invocation.custom,
		suggest: customChoices,
		options: []discord.CommandOption{
			{Type: discord.StringOption, Name: "name", Description: "The command", Required: true, Autocomplete: true},
			{Type: discord.StringOption, Name: "arguments", Description: "What follows its name"},
		},
	}
}

func customChoices(_ context.Context, p *project) (choices []discord.Choice) {
	for _, c := range p.Config().Commands {
		if len(c.Name) <= 100 { // Discord's limit
			choices = append(choices, discord.Choice{
				Name: strings.TrimSuffix(c.Name+": "+c.Summary(), ": "), Value: c.Name,
			})
		}
	}
	return choices
}

func (in invocation) custom() (string, error) {
	name := strings.TrimPrefix(in.given["name"], "/")
	if name == "" {
		return "", hint.With(errors.New("the command has no name"), "Pick one from the list.")
	}
	line, t := strings.TrimSpace(name+" "+in.given["arguments"]), in.t
	if t == nil {
		var err error
		if t, err = in.newThread(state.Thread{}, "/"+line); err != nil {
			return "", err
		}
	}
	_, err := in.prompt(t, "/command "+line)
	return "Running /" + in.plain(line, maxTitle) + " in " + link(t), err
}

// customOf finds the custom command that j's text names, as "/NAME" or, for any name, "/command NAME".
func customOf(s *loadedSession, j *job) (name, arguments string, ok bool) {
	if line, explicit := strings.CutPrefix(j.request.Prompt, "/command "); explicit {
		return session.SplitCommand("/" + strings.TrimSpace(line))
	}
	name, arguments, ok = session.SplitCommand(j.request.Prompt)
	custom := func(c session.Command) bool { return c.Custom && strings.EqualFold(c.Name, name) }
	own := func(c command) bool { return strings.EqualFold(c.name, name) }
	ok = ok && slices.ContainsFunc(s.State().Commands, custom) && !slices.ContainsFunc(commands(), own)
	return name, arguments, ok
}
