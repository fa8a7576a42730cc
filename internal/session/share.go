package session

import (
	"context"
	"errors"
	"strings"

	"ambit/internal/fleet/share"
)

func (c *Console) share(ctx context.Context, expires string) error {
	lifetime, err := share.ParseLifetime(expires)
	if err != nil {
		return err
	}
	offer, err := c.session().Offer(ctx, lifetime)
	if err != nil {
		return err
	}
	c.ui.Say(Note{Title: "What will be shared", Rows: offer.Facts})
	const read, yes, no = 0, 1, 2
	menu := Menu{Title: "Share this session?", Careful: true, Items: []Item{
		read: {"Read it first", "show all that will be sent"}, yes: {"Share", offer.Counts()}, no: {"Cancel", "send nothing"},
	}}
	for choice := read; choice != yes; menu.Selected = no {
		choice, err = c.ui.Choose(ctx, menu)
		switch {
		case errors.Is(err, ErrCancelled), err == nil && choice == no:
			c.ui.Say(Note{Text: "Nothing was sent."})
			return nil
		case err != nil:
			return err
		case choice == read:
			var text strings.Builder
			if err := offer.Markdown(&text); err != nil {
				return err
			}
			c.ui.Say(Note{Text: text.String()})
		}
	}
	done, err := offer.Accept(ctx, c.app.Operator())
	if err != nil {
		return err
	}
	c.showLink("Shared until "+share.When(done.Expires)+":", done.Link.URL())
	return nil
}

func (c *Console) showLink(text, link string) {
	c.ui.Say(Note{Tone: Good, Title: strings.TrimSuffix(text, ":") + "; /unshare revokes it", Link: link})
}

func (c *Console) unshare(ctx context.Context, _ string) error {
	err := c.session().Unshare(ctx, c.app.Operator())
	if err == nil {
		c.ui.Say(Note{Tone: Good, Text: "The link is revoked, and the hub has deleted its copy."})
	}
	return err
}
