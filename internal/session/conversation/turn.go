package conversation

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/gate"
	"ambit/internal/text"
	"ambit/internal/text/hint"
)

// A Prompt is what a person sends.
type Prompt struct {
	Text  string
	Words []string // a custom command's arguments, if they are already split
	Files []string // to attach
	// Mentions are attached where that is allowed. A refusal is a notice, and the prompt goes on.
	Mentions []string
	Images   []Image
	Piped    string // what came on standard input
	Author   string
	// Stands, if set, is asked before a queued prompt joins the conversation.
	// If it reports false, the prompt is dropped.
	Stands func() bool
}

// Send runs a turn to its end, and returns the model's answer.
func (s *Session) Send(ctx context.Context, p Prompt) (string, error) {
	if err := s.Steer(ctx, p); err != nil {
		return "", err
	}
	return s.Continue(ctx)
}

// Steer queues a prompt for the next step of the turn that is running, or of the next one.
func (s *Session) Steer(ctx context.Context, p Prompt) error {
	if s.Info().Title == "" {
		if err := s.update(ctx, func(info *transcript.Session) { info.Title = titleFrom(p.Text + "\n" + p.Piped) }); err != nil {
			return err
		}
	}
	if err := s.record(ctx); err != nil {
		return err
	}
	parts, err := s.parts(ctx, p)
	if err == nil {
		s.loop.SteerIf(p.Stands, parts...)
	}
	return err
}

func (s *Session) parts(ctx context.Context, p Prompt) ([]transcript.Part, error) {
	var parts []transcript.Part
	if p.Text != "" {
		parts = append(parts, textPart(p.Text, false))
	}
	if p.Piped != "" {
		parts = append(parts, textPart(s.fit(p.Piped), p.Text != ""))
	}
	for _, name := range p.Files {
		part, err := s.attach(ctx, name, p.Author)
		if err != nil {
			return nil, &hint.UsageError{Err: fmt.Errorf("cannot attach %s: %w", name, err)}
		}
		parts = append(parts, part)
	}
	for _, name := range p.Mentions {
		part, err := s.attach(ctx, name, p.Author)
		if err != nil {
			s.notice(fmt.Sprintf("%s is not attached: %v", name, err))
			parts = append(parts, textPart(fmt.Sprintf("%s could not be attached: %v", name, err), true))
			continue
		}
		parts = append(parts, part)
	}
	for _, image := range p.Images {
		part, err := s.imagePart(image)
		if err != nil {
			return nil, &hint.UsageError{Err: fmt.Errorf("cannot attach %s: %w", cmp.Or(image.Name, "the image"), err)}
		}
		parts = append(parts, part)
	}
	return parts, checkImages(parts)
}

func textPart(text string, synthetic bool) transcript.Part {
	return transcript.Part{ID: transcript.NewID("prt"), Kind: transcript.Text, Text: text, Synthetic: synthetic}
}

// titleFrom takes a prompt's first words, so that no model is asked for a title.
func titleFrom(prompt string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(prompt), "\n")
	if title := text.Clip(line, 70); title != line {
		return title
	}
	return strings.TrimSpace(line)
}

// fit keeps piped input whole if it takes at most about half the window. Of a
// longer one the model gets both ends, a digest, and a file with all of it to search.
func (s *Session) fit(input string) string {
	room := 256 << 10
	if window := s.Model().Window; window > 0 {
		room = window * 3 / 2
	}
	if len(input) <= room {
		return input
	}
	text, file := s.workspace.Cut(input, room)
	s.notice(fmt.Sprintf("The input (%d KB) is too long for the model's window. The model gets its start, its end and a digest, and can search all of it in %s.", len(input)>>10, file))
	return text
}

// attach reads a file through the gate. Naming it answers an ask, but lifts no deny.
func (s *Session) attach(ctx context.Context, name, author string) (transcript.Part, error) {
	return s.attachAs(ctx, s.current.Load(), name, author)
}

func (s *Session) attachAs(ctx context.Context, r *role, name, author string) (transcript.Part, error) {
	input, err := json.Marshal(struct {
		Path string `json:"filePath"`
	}{name})
	if err != nil {
		return transcript.Part{}, err
	}
	plan, err := s.view(r).Read().Plan(input)
	if err != nil {
		return transcript.Part{}, err
	}
	result, err := s.gate.Run(ctx, gate.Call{
		Session: r.session, Agent: r.Name, ID: transcript.NewID("call"), Tool: "read", Input: string(input), Policy: s.profile(r).Policy, Author: author,
	}, plan)
	if err != nil {
		return transcript.Part{}, err
	}
	return s.attachment(name, result.Output, result.Images)
}
