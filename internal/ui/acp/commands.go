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
		s.update(sdk.UpdateAgentMessageText(reversal(*ended.Changes)))
	case ended.Command == "compact":
		s.update(sdk.UpdateAgentMessageText("Compacted. The saved session keeps every message."))
	}
	return nil
}

func reversal(r session.Changes) string {
	var restored []string
	for _, file := range r.Files {
		restored = append(restored, file.Name)
	}
	text := "Restored:\n" + page.Fenced("", strings.Join(restored, "\n"))
	if len(r.Beyond) > 0 {
		text += "\nCommands changed these too, and there is no copy of them:\n" +
			page.Fenced("", strings.Join(r.Beyond, "\n"))
	}
	return text
}
