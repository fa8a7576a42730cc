package bridge

import (
	"context"
	"errors"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/session/conversation"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

// customCommand serves them all, as Discord's commands are the bot's and custom ones are each project's.
func customCommand() command {
	return command{name: "command", about: "Run a custom command", run: invocation.custom, suggest: customChoices, options: []discord.CommandOption{
		{Type: discord.StringOption, Name: "name", Description: "The command", Required: true, Autocomplete: true},
		{Type: discord.StringOption, Name: "arguments", Description: "What follows its name"},
	}}
}

func customChoices(_ context.Context, p *project) (choices []discord.Choice) {
	for _, c := range p.Config().Commands {
		if len(c.Name) <= 100 { // Discord's limit
			choices = append(choices, discord.Choice{Name: strings.TrimSuffix(c.Name+": "+c.Summary(), ": "), Value: c.Name})
		}
	}
	return choices
}

func (in invocation) custom() (string, error) {
	given := map[string]string{}
	for _, option := range in.Options {
		given[option.Name] = strings.TrimSpace(option.Text())
	}
	name := strings.TrimPrefix(given["name"], "/")
	if name == "" {
		return "", hint.With(errors.New("the command has no name"), "Pick one from the list.")
	}
	line, t := strings.TrimSpace(name+" "+given["arguments"]), in.t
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
func customOf(s *conversation.Session, j *job) (c config.Command, arguments string, ok bool, err error) {
	if line, explicit := strings.CutPrefix(j.request.Prompt, "/command "); explicit {
		if c, arguments, ok = s.ParseCommand("/" + strings.TrimSpace(line)); !ok {
			name, _, _ := strings.Cut(strings.TrimSpace(line), " ")
			_, err = s.Command(name)
		}
		return c, arguments, ok, err
	}
	c, arguments, ok = s.ParseCommand(j.request.Prompt)
	return c, arguments, ok && !slices.ContainsFunc(commands(), func(own command) bool { return strings.EqualFold(own.name, c.Name) }), nil
}

// answer runs j as a custom command if it is one, and otherwise as a prompt.
func (t *thread) answer(ctx context.Context, s *conversation.Session, j *job) (string, error) {
	c, arguments, ok, err := customOf(s, j)
	if err != nil {
		return "", err
	}
	if !ok {
		return t.converse(ctx, s, j)
	}
	if err := t.attribute(ctx, s, j, "prompt"); err != nil {
		return "", err
	}
	prompt, err := t.compose(ctx, s, j)
	if err == nil {
		err = t.start(j)
	}
	if err != nil {
		return "", err
	}
	prompt.Text = arguments
	t.setJoined(j) // so that the thread counts as conversing
	defer t.setJoined()
	return s.RunCommand(ctx, c, prompt)
}

// joins reports whether j steers the turn that is running. A custom command needs a turn of its own.
func (t *thread) joins(j *job) bool {
	_, _, custom, err := customOf(t.session.Load(), j)
	return j.steers() && !custom && err == nil
}

func (t *thread) setJoined(jobs ...*job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.joined = jobs
}
