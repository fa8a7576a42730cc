package bridge

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"ambit/internal/session"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/envelope"
	"ambit/internal/ui/discord/state"
)

// maxAttached bounds the attachments of one message, together.
const maxAttached = 25 << 20

// A job is work for a thread. A job with a Seq is stored, and survives a restart.
type job struct {
	state.Job
	message *discord.Message
	request envelope.Request // a person's message has only the Prompt
	files   []discord.Attachment
	refusal error // why it cannot run
	// do, if set, is a slash command's work.
	do func(context.Context) error
}

// command returns the line of a message that begins with "!".
func (j *job) command() (string, bool) {
	line, ok := strings.CutPrefix(j.request.Prompt, "!")
	return strings.TrimSpace(line), ok && !j.Envelope
}

// steers reports whether j joins a turn that is running, in place of waiting for its end.
func (j *job) steers() bool {
	_, shell := j.command()
	return j.message != nil && !j.Envelope && !j.Started && j.refusal == nil && !shell
}

// promptText is m's text without its mentions of the bot.
func promptText(m discord.Message, mentions []string) string {
	text := m.Content
	for _, mention := range mentions {
		text = strings.ReplaceAll(text, mention, "")
	}
	return strings.TrimSpace(text)
}

// read fills in what j asks for. After a restart, that means fetching its message.
func (b *Bridge) read(j *job) (err error) {
	if j.Message == "" {
		j.request.Prompt = j.Text
		return nil
	}
	if j.message == nil {
		m, err := b.api.Message(b.ctx, discord.ID(j.Channel), discord.ID(j.Message))
		if err != nil {
			return fmt.Errorf("a queued message cannot be fetched: %w", err)
		}
		j.message = &m
	}
	if j.Envelope {
		j.request, j.files, err = envelope.ReadRequest(b.ctx, b.api, *j.message)
		return err
	}
	mentions, err := b.mentions(*j.message)
	j.request.Prompt, j.files = promptText(*j.message, mentions), j.message.Attachments
	return err
}

// compose adds to a job's text what it quotes and attaches.
func (t *thread) compose(ctx context.Context, j *job) (session.Input, error) {
	room := int64(maxAttached)
	in := session.Input{Kind: session.Prompt, Text: j.request.Prompt}
	for _, file := range j.files {
		data, err := t.b.api.Download(ctx, file, room)
		if errors.Is(err, discord.ErrTooLarge) {
			err = hint.Withf(err,
				"A message's attachments may take %d MiB together. Put the file on the host, and name its path.",
				maxAttached>>20)
		}
		if err != nil {
			return in, fmt.Errorf("the message was not sent to the agent, as %s cannot be fetched: %w",
				file.Filename, err)
		}
		room -= int64(len(data))
		in.Uploads = append(in.Uploads, session.Upload{ID: string(file.ID), Name: file.Filename, Data: data})
	}
	q := quoter{b: t.b, secrets: t.secrets(), job: j, room: room}
	q.opening(ctx, t)
	if j.message != nil && !j.Envelope {
		q.referenced(ctx, *j.message)
	}
	in.Piped, in.Uploads = strings.Join(q.quotes, "\n\n"), append(in.Uploads, q.uploads...)
	return in, nil
}
