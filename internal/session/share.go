package session

import (
	"context"
	"errors"
	"strings"

	"ambit/internal/fleet/share"
	"ambit/internal/session/question"
)

func (t *turn) share(ctx context.Context, expires string) error {
	lifetime, err := share.ParseLifetime(expires)
	if err != nil {
		return err
	}
	offer, err := t.conversation().Offer(ctx, lifetime)
	if err != nil {
		return err
	}
	t.say(Note{Title: "What will be shared", Rows: offer.Facts})
	person, err := t.confirmShare(ctx, offer)
	if errors.Is(err, errBackedOut) {
		t.say(Note{Text: "Nothing was sent."})
	}
	if err != nil {
		return err
	}
	done, err := offer.Accept(ctx, person)
	if err != nil {
		return err
	}
	t.showLink("Shared until "+share.When(done.Expires)+":", done.Link.URL())
	return nil
}

// confirmShare returns who said yes, or errBackedOut.
func (t *turn) confirmShare(ctx context.Context, offer *share.Offer) (person string, err error) {
	var document strings.Builder
	if err := offer.Markdown(&document); err != nil {
		return "", err
	}
	q := question.Question{
		Kind: question.Share, Title: "Share this session?", Careful: true,
		Session: offer.Session, Document: document.String(),
		Options: []question.Option{
			{Choice: question.ReadFirst, Label: "Read it first", Detail: "show all that will be sent"},
			{Choice: question.Once, Label: "Share", Detail: offer.Counts()},
			{Choice: question.Deny, Label: "Cancel", Detail: "send nothing"},
		},
	}
	for _, fact := range offer.Facts {
		q.Rows = append(q.Rows, question.Row{Label: fact[0], Text: fact[1]})
	}
	for {
		a, err := t.askAuthor(ctx, q)
		switch {
		case err != nil:
			return "", err
		case q.Chosen(a) == question.Once:
			return a.By, nil
		case q.Chosen(a) != question.ReadFirst:
			return "", errBackedOut
		}
		t.say(Note{Text: q.Document})
		q.Selected = len(q.Options) - 1
	}
}

// Revoked is what people are told after /unshare.
const Revoked = "The link is revoked, and the hub has deleted its copy."

func (t *turn) unshare(ctx context.Context, _ string) error {
	err := t.conversation().Unshare(ctx, t.author())
	if err == nil {
		t.say(Note{Tone: Good, Text: Revoked})
	}
	return err
}
