package discord

import (
	"context"
	"net/http"
)

type callbackType int

const (
	reply callbackType = iota + 4
	deferReply
	_ // acknowledges a click and changes nothing
	update
	suggest
	showModal
)

func (c *Client) callback(ctx context.Context, i Interaction, kind callbackType, data any, files []File) error {
	body := struct {
		Type callbackType `json:"type"`
		Data any          `json:"data,omitempty"`
	}{kind, data}
	return c.run(ctx, request{
		method: http.MethodPost, route: "/interactions/{}/{}/callback", args: []string{string(i.ID), i.Token},
		body: body, files: files, interaction: true,
	})
}

// Reply answers an interaction with a message.
func (c *Client) Reply(ctx context.Context, i Interaction, p Post) error {
	return c.callback(ctx, i, reply, p.fresh(), p.Files)
}

// DeferReply promises a message, which EditReply delivers.
func (c *Client) DeferReply(ctx context.Context, i Interaction) error {
	return c.callback(ctx, i, deferReply, struct{}{}, nil)
}

// Update answers a click by replacing the message that was clicked.
func (c *Client) Update(ctx context.Context, i Interaction, p Post) error {
	return c.callback(ctx, i, update, p.edit(), p.Files)
}

// ShowModal answers with a form.
func (c *Client) ShowModal(ctx context.Context, i Interaction, m Modal) error {
	return c.callback(ctx, i, showModal, m, nil)
}

// Suggest answers an Autocomplete with as many of choices as Discord takes.
func (c *Client) Suggest(ctx context.Context, i Interaction, choices []Choice) error {
	const most, longest = 25, 100
	kept := []Choice{}
	for _, choice := range choices {
		if len(kept) < most && choice.Name != "" && Length(choice.Value) <= longest {
			kept = append(kept, Choice{Clip(choice.Name, longest), choice.Value})
		}
	}
	return c.callback(ctx, i, suggest, struct {
		Choices []Choice `json:"choices"`
	}{kept}, nil)
}

// EditReply replaces the first response or, after Update, the message that was clicked.
func (c *Client) EditReply(ctx context.Context, i Interaction, p Post) (Message, error) {
	return call[Message](ctx, c, request{
		method:      http.MethodPatch,
		route:       "/webhooks/{}/{}/messages/@original",
		args:        []string{string(i.ApplicationID), i.Token},
		body:        p.edit(),
		files:       p.Files,
		interaction: true,
	})
}
