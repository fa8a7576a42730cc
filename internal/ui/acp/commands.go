package acp

import (
	"context"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"ambit/internal/host/undo"
	"ambit/internal/record/page"
	"ambit/internal/session/conversation"
)

type command struct {
	name, summary string
	run           func(s *session, ctx context.Context) (string, error)
}

func commands() []command {
	return []command{
		{"compact", "Summarise the conversation to make room", func(s *session, ctx context.Context) (string, error) {
			return "Compacted. The saved session keeps every message.", s.Compact(ctx)
		}},
		{"undo", "Restore the files that the last turn edited", func(s *session, ctx context.Context) (string, error) {
			return reversal(s.Undo(ctx, s.app.Operator()))
		}},
		{"redo", "Reverse the last /undo", func(s *session, ctx context.Context) (string, error) {
			return reversal(s.Redo(ctx, s.app.Operator()))
		}},
	}
}

func reversal(r undo.Reversal, err error) (string, error) {
	var restored []string
	for _, file := range r.Files {
		restored = append(restored, file.Name)
	}
	text := "Restored:\n" + page.Fenced("", strings.Join(restored, "\n"))
	if len(r.Beyond) > 0 {
		text += "\nCommands changed these too, and there is no copy of them:\n" + page.Fenced("", strings.Join(r.Beyond, "\n"))
	}
	return text, err
}

func (s *session) available() []sdk.AvailableCommand {
	var list []sdk.AvailableCommand
	for _, c := range commands() {
		list = append(list, sdk.AvailableCommand{Name: c.name, Description: c.summary})
	}
	for _, c := range s.Commands() {
		if !builtIn(c.Name) {
			list = append(list, sdk.AvailableCommand{Name: c.Name, Description: c.Summary(), Input: &sdk.AvailableCommandInput{
				Unstructured: &sdk.UnstructuredCommandInput{Hint: "arguments"},
			}})
		}
	}
	return list
}

func builtIn(name string) bool {
	return slices.ContainsFunc(commands(), func(c command) bool { return strings.EqualFold(c.name, name) })
}

func (s *session) submit(ctx context.Context, p conversation.Prompt) error {
	words := strings.Fields(p.Text)
	for _, c := range commands() {
		if len(words) > 0 && strings.EqualFold(words[0], "/"+c.name) {
			said, err := c.run(s, ctx)
			if err == nil {
				s.update(sdk.UpdateAgentMessageText(said))
			}
			return err
		}
	}
	if c, arguments, ok := s.ParseCommand(p.Text); ok && !builtIn(c.Name) {
		p.Text = arguments
		_, err := s.RunCommand(ctx, c, p)
		return err
	}
	_, err := s.Send(ctx, p)
	return err
}
