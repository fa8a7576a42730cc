package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"ambit/internal/text/hint"
)

// help lists the commands. The front end adds its own keys when the turn has ended.
func (t *turn) help(context.Context, string) error {
	note := Note{Title: "Commands"}
	var shadowed []string
	for _, cmd := range t.commands {
		if cmd.OfferedIn(Terminal) {
			note.Rows = append(note.Rows, [2]string{strings.TrimSpace("/" + cmd.Name + " " + cmd.Argument), cmd.line()})
		} else if cmd.Custom {
			shadowed = append(shadowed, cmd.Name)
		}
	}
	note.Rows = append(note.Rows,
		[2]string{"!command", "run it under the policy; the model sees the result"},
		[2]string{"@file", "attach a file to the prompt"})
	t.say(note)
	for _, name := range shadowed {
		text := "The custom command /" + name + " has a built-in command's name. Rename it to use it here."
		t.say(Note{Tone: Warning, Text: text})
	}
	return nil
}

func (t *turn) pickAgent(ctx context.Context, name string) error {
	s := t.conversation()
	menu := choices{Title: "Agents"}
	var names []string
	for i, def := range s.Agents() {
		if def.Name == s.Agent().Name {
			menu.Selected = i
		}
		names, menu.Items = append(names, def.Name), append(menu.Items, Item{def.Name, def.Description})
	}
	if name == "" && len(names) > 0 {
		choice, err := t.choose(ctx, menu)
		if err != nil {
			return err
		}
		name = names[choice]
	}
	if !slices.Contains(names, name) {
		return hint.Withf(fmt.Errorf("there is no primary agent %q", name), "The choices are: %s.",
			strings.Join(names, ", "))
	}
	if err := s.SwitchAgent(ctx, name); err != nil {
		return err
	}
	t.say(Note{Tone: Good, Text: "The agent is now " + name + "."})
	return nil
}

func (t *turn) compact(ctx context.Context, _ string) error {
	s := t.conversation()
	before := s.Used()
	if err := s.Compact(ctx); err != nil {
		return err
	}
	t.say(Note{
		Tone: Good,
		Text: fmt.Sprintf("Compacted from about %d tokens to %d. The saved session keeps every message.",
			before, s.Used()),
	})
	return nil
}

func (t *turn) cost(ctx context.Context, _ string) error {
	spent, err := t.conversation().Spent(ctx)
	if err == nil {
		t.say(Note{Text: spent.String()})
	}
	return err
}

func (t *turn) mcp(context.Context, string) error {
	note := Note{Title: "MCP servers"}
	for _, s := range t.conversation().MCPStatus() {
		if s.Status == "connected" {
			s.Status += ", " + english.Plural(len(s.Tools), "tool", "")
		}
		note.Rows = append(note.Rows, [2]string{s.Name, s.Status + " · " + s.Target})
		for _, text := range s.Notes {
			note.Rows = append(note.Rows, [2]string{"", text})
		}
	}
	if len(note.Rows) == 0 {
		note = Note{Text: `No MCP server is configured. Add one under "mcp" in opencode.json.`}
	}
	t.say(note)
	return nil
}

func (t *turn) copyAnswer(context.Context, string) error {
	text := t.conversation().LastAnswer()
	if text == "" {
		return hint.With(errors.New("there is no answer to copy yet"), "Send a prompt first.")
	}
	t.result.Copy = text
	return nil
}
