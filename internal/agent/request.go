package agent

import (
	"slices"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
)

const (
	cutShort   = "This call was interrupted. It may or may not have had its effect: check before you repeat it."
	lastStep   = "You have reached your limit of steps. Use no more tools. Say what you found and what is left to do."
	emptyReply = "Your reply was empty. Go on: call a tool, or give your answer."
	resumed    = "The conversation so far was replaced by this summary. Go on from here.\n\n"
)

func (a *Agent) request(p *Profile, last bool) model.Request {
	req := model.Request{
		System: p.System, Messages: a.converted.of(a.History, p), Temperature: p.Temperature, TopP: p.TopP,
	}
	if last && p.Small {
		return a.finalAnswerRequest(p)
	}
	if last {
		req.Messages = addUser(slices.Clone(req.Messages), lastStep)
		return req
	}
	req.Tools = p.Host.Tools()
	return req
}

// conversation turns the transcript into what the model sees.
// Every call gets a result, even one that a crash cut short.
// Only the thoughts of the model that ref names are kept.
func conversation(history []transcript.Message, ref string, small bool) []model.Message {
	return appendMessages(make([]model.Message, 0, 2*len(history)), history, ref, small)
}

// A messageCache caches the model's messages for one turn. The history only grows during a turn, so each step converts
// only what is new.
type messageCache struct {
	model    string
	small    bool
	covered  int // How many entries of the history are converted.
	messages []model.Message
}

// of returns conversation(history).
func (r *messageCache) of(history []transcript.Message, p *Profile) []model.Message {
	if r.model != p.Model || r.small != p.Small {
		*r = messageCache{model: p.Model, small: p.Small}
	}
	// The last prompt's images are marked as required only in this request, so it is not cached.
	if len(history) == 0 || history[len(history)-1].Role == model.User {
		return conversation(history, p.Model, p.Small)
	}
	if n := len(r.messages); n > 0 && r.messages[n-1].Role == model.User {
		if r.covered < len(history) && history[r.covered].Role == model.User {
			// The new text is joined to a message that an earlier request still holds, so copy first.
			r.messages = slices.Clone(r.messages)
		}
	}
	r.messages, r.covered = appendMessages(r.messages, history[r.covered:], p.Model, p.Small), len(history)
	return slices.Clip(r.messages)
}

// appendMessages converts the rest of a history, and appends it to the messages made from its start.
func appendMessages(messages []model.Message, history []transcript.Message, ref string, small bool) []model.Message {
	for i, m := range history {
		if m.Model != ref {
			m.Thoughts = nil
		}
		switch {
		case m.Summary:
			messages = addUser(messages, resumed+textOf(m), imagesOf(m, false)...)
		case m.Role == model.User:
			messages = addUser(messages, textOf(m), imagesOf(m, i == len(history)-1)...)
		default:
			messages = addAssistant(messages, m, small)
		}
	}
	return messages
}

// addUser joins messages in a row, because some chat templates insist that the roles alternate.
func addUser(messages []model.Message, text string, images ...model.Image) []model.Message {
	if n := len(messages); n > 0 && messages[n-1].Role == model.User {
		messages[n-1].Text += "\n\n" + text
		messages[n-1].Images = append(slices.Clip(messages[n-1].Images), images...)
		return messages
	}
	return append(messages, model.Message{Role: model.User, Text: text, Images: images})
}

// addAssistant adds a reply with its results. A small model gets the advice on them as a user message.
func addAssistant(messages []model.Message, m transcript.Message, small bool) []model.Message {
	var advice []string
	said := model.Message{Role: model.Assistant, Text: textOf(m), Thoughts: m.Thoughts}
	var results []model.Message
	for _, part := range m.Parts {
		switch part.Kind {
		case transcript.Reasoning:
			said.Reasoning = part.Text
		case transcript.Tool:
			call := model.Call{ID: part.Call.ID, Name: part.Call.Tool, Arguments: part.Call.Input}
			result := model.Message{Role: model.ToolResult, Answers: call, Text: part.Call.Told(), Images: part.Images}
			if small && part.Call.Advice != "" {
				result.Text, advice = part.Call.Output, append(advice, part.Call.Advice)
			}
			if part.Call.Status == transcript.Pending {
				result.Text = cutShort
			}
			said.Calls, results = append(said.Calls, call), append(results, result)
		}
	}
	if said.Text == "" && len(results) == 0 {
		return messages
	}
	messages = append(append(messages, said), results...)
	if len(advice) > 0 {
		messages = addUser(messages, strings.Join(slices.Compact(advice), "\n"))
	}
	return messages
}

func imagesOf(m transcript.Message, required bool) (images []model.Image) {
	for _, part := range m.Parts {
		for _, image := range part.Images {
			image.Required = required
			images = append(images, image)
		}
	}
	return images
}

func textOf(m transcript.Message) string {
	var texts []string
	for _, part := range m.Parts {
		if part.Kind == transcript.Text {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, "\n\n")
}

// fill puts a reply into its message. The calls of a reply that failed are dropped.
func fill(m *transcript.Message, reply model.Reply, err error) {
	m.Completed, m.Usage, m.Finish = time.Now(), reply.Usage, reply.Finish
	add := func(part transcript.Part) {
		part.ID, part.Start, part.End = transcript.NewID("prt"), m.Created, m.Completed
		m.Parts = append(m.Parts, part)
	}
	if reply.Reasoning != "" {
		add(transcript.Part{Kind: transcript.Reasoning, Text: reply.Reasoning})
	}
	if strings.TrimSpace(reply.Text) != "" {
		add(transcript.Part{Kind: transcript.Text, Text: reply.Text})
	}
	if reply.Lost != nil && reply.Lost.Text != "" { // The model must see the call that it is asked to correct.
		add(transcript.Part{Kind: transcript.Text, Synthetic: true, Text: reply.Lost.Text})
	}
	if err != nil {
		m.Error = err.Error()
		return
	}
	m.Thoughts = reply.Thoughts
	for _, c := range reply.Calls {
		call := &transcript.Call{ID: c.ID, Tool: c.Name, Input: c.Arguments, Status: transcript.Pending}
		add(transcript.Part{Kind: transcript.Tool, Call: call})
	}
	if len(reply.Calls) > 0 {
		m.Finish = model.ToolCalls
	} else if m.Finish != model.Length {
		m.Finish = model.Stop
	}
}
