package acp

import (
	"context"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"ambit/internal/record/page"
	"ambit/internal/session"
)

func (s *link) available() (list []sdk.AvailableCommand) {
	for _, c := range s.client.State().Commands {
		if !c.OfferedIn(session.Editor) {
			continue
		}
		command := sdk.AvailableCommand{Name: c.Name, Description: c.Description()}
		if c.Argument != "" {
			command.Input = &sdk.AvailableCommandInput{Unstructured: &sdk.UnstructuredCommandInput{Hint: "arguments"}}
		}
		list = append(list, command)
	}
	return list
}

// submit runs a prompt or a command. The outcome of a built-in command is told as Markdown.
func (s *link) submit(ctx context.Context, in session.Input) error {
	ended := s.client.Do(ctx, in)
	switch {
	case ended.Err != nil:
		return ended.Err
	case ended.Changes != nil:
		s.update(sdk.UpdateAgentMessageText(describeChanges(ended.Command, *ended.Changes)))
	case ended.Command == "compact":
		s.update(sdk.UpdateAgentMessageText("Compacted. The saved session keeps every message."))
	}
	return nil
}

func describeChanges(command string, c session.Changes) (text string) {
	if list := c.List(); list != "" {
		text = page.Fenced("", strings.TrimSuffix(list, "\n"))
	}
	if c.Diff != "" {
		text += "\n" + page.Fenced("diff", c.Diff)
	}
	if text == "" {
		return "No file has changed."
	} else if command != "diff" {
		return "Restored:\n" + text
	}
	return text
}
