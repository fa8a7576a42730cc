package acp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	sdk "github.com/coder/acp-go-sdk"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/session"
	"ambit/internal/text/hint"
)

// A link joins one session to the editor.
type link struct {
	workspace *session.Workspace
	client    *session.Client
	end       func() error // closes the session
	conn      *sdk.AgentSideConnection
	id        sdk.SessionId

	turn sync.Mutex // held while a prompt runs

	mu        sync.Mutex
	greeted   bool
	status    session.Status
	resumed   []transcript.Message // until the editor has been greeted
	held      []string             // notices from before the editor knew the session
	mode      string               // the agent that the editor was last told of
	finish    model.Finish
	live      map[string]*liveCall // by the model's id for the call
	interrupt context.CancelFunc
	closed    bool
}

func (s *link) close() error {
	s.mu.Lock()
	if s.closed = true; s.interrupt != nil {
		s.interrupt()
	}
	s.mu.Unlock()
	s.turn.Lock()
	defer s.turn.Unlock()
	err := s.end()
	s.client.Wait()
	return errors.Join(err, s.workspace.Close())
}

func (s *link) start(ctx context.Context, settings session.Settings) error {
	local, err := s.workspace.Start(ctx, settings)
	if err != nil {
		return err
	}
	status := session.Current(ctx, local).Status
	s.id, s.mode, s.end = sdk.SessionId(status.ID), status.Agent, local.Close
	s.client = session.Follow(local, session.Actor{Via: session.Editor}, s.show, s.ask)
	s.client.Ready(ctx)
	return nil
}

// unused reports whether nothing has been said in the session.
func (s *link) unused() bool {
	if !s.turn.TryLock() {
		return false
	}
	defer s.turn.Unlock()
	return len(s.client.State().Messages) == 0
}

func (s *link) modes() *sdk.SessionModeState {
	now := s.client.State()
	state := &sdk.SessionModeState{CurrentModeId: sdk.SessionModeId(now.Status.Agent)}
	for _, agent := range now.Agents {
		mode := sdk.SessionMode{Id: sdk.SessionModeId(agent.Label), Name: agent.Label, Description: &agent.Detail}
		state.AvailableModes = append(state.AvailableModes, mode)
	}
	return state
}

func (s *link) setMode(ctx context.Context, name string) error {
	if !slices.ContainsFunc(s.modes().AvailableModes, func(m sdk.SessionMode) bool { return string(m.Id) == name }) {
		return &hint.UsageError{Err: fmt.Errorf("there is no primary agent %q", name)}
	}
	if err := s.client.Do(ctx, session.Input{Kind: session.UseAgent, Name: name}).Failure(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mode = name
	return nil
}

func (s *link) prompt(ctx context.Context, blocks []sdk.ContentBlock) (sdk.StopReason, error) {
	// A new prompt cancels the one before it, which needs a moment to store its partial turn.
	s.turn.Lock()
	defer s.turn.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.mu.Lock()
	closed := s.closed
	s.interrupt, s.finish = cancel, ""
	s.mu.Unlock()
	if closed {
		return sdk.StopReasonCancelled, nil
	}
	s.greet()

	p, err := s.read(blocks)
	if err == nil {
		err = s.submit(ctx, p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tellMode(s.status.Agent) // a custom command's agent lasts for one turn
	switch {
	case ctx.Err() != nil:
		return sdk.StopReasonCancelled, nil // the protocol wants a cancelled turn to end without an error
	case err == nil && s.finish == model.Length:
		return sdk.StopReasonMaxTokens, nil
	}
	return sdk.StopReasonEndTurn, err
}

// read turns an editor's blocks into a prompt. A linked file is this host's, and is attached through the gate.
func (s *link) read(blocks []sdk.ContentBlock) (session.Input, error) {
	var p session.Input
	var text, typedText, embedded []string
	image := func(name, encoded string) error {
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return &hint.UsageError{
				Err: hint.With(fmt.Errorf("an attachment is not in base64: %w", err),
					"Attach it again, or name a file on this host."),
			}
		}
		p.Images = append(p.Images, session.Image{Name: name, Data: data})
		return nil
	}
	typed := false
	for _, b := range blocks {
		var err error
		switch {
		case b.Text != nil:
			words := strings.Trim(b.Text.Text, " ")
			if !typed && strings.HasPrefix(words, "/") { // files that the editor put first must not hide a command
				text = nil
			}
			text, typedText, typed = append(text, words), append(typedText, words), typed || words != ""
		case b.ResourceLink != nil:
			name, path := locate(b.ResourceLink.Uri)
			if text = append(text, name); path != "" {
				p.Mentions = append(p.Mentions, path)
			}
		case b.Resource != nil && b.Resource.Resource.TextResourceContents != nil:
			content := b.Resource.Resource.TextResourceContents
			name, _ := locate(content.Uri)
			text = append(text, name)
			embedded = append(embedded, "The user attached "+name+" from their editor:\n"+content.Text)
		case b.Resource != nil && b.Resource.Resource.BlobResourceContents != nil:
			content := b.Resource.Resource.BlobResourceContents
			err = image(content.Uri, content.Blob)
		case b.Image != nil:
			err = image("", b.Image.Data)
		default:
			err = &hint.UsageError{
				Err: hint.With(errors.New("the prompt holds something that is neither text nor an image"),
					"Send text, or name a file on this host."),
			}
		}
		if err != nil {
			return p, err
		}
	}
	if s.isBuiltIn(strings.Join(typedText, " ")) { // The files that an editor adds are not its argument.
		text = typedText
	}
	p.Text, p.Piped = strings.TrimSpace(strings.Join(text, " ")), strings.Join(embedded, "\n\n")
	if p.Text+p.Piped == "" && len(p.Images) == 0 {
		return p, &hint.UsageError{Err: errors.New("the prompt is empty")}
	}
	return p, nil
}

func (s *link) isBuiltIn(line string) bool {
	word, _, _ := strings.Cut(strings.TrimSpace(line), " ")
	return slices.ContainsFunc(s.client.State().Commands, func(c session.Command) bool {
		return !c.Custom && strings.EqualFold("/"+c.Name, word)
	})
}

// locate returns what to call a resource in the place where the person mentioned it, and its path if it is a file.
func locate(uri string) (name, path string) {
	link, err := url.Parse(uri)
	if err != nil || link.Scheme != "file" {
		return uri, ""
	}
	return strings.TrimSuffix(link.Path+"#"+link.Fragment, "#"), link.Path
}
