package bridge

import (
	"bytes"
	"context"
	"errors"

	"ambit/internal/fleet/share"
	"ambit/internal/host/gate"
	"ambit/internal/session/conversation"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

func (in invocation) share() (string, error) {
	lifetime, err := share.ParseLifetime(in.argument())
	if err != nil {
		return "", err
	}
	return in.atRest("Preparing the share", in.withSession(func(ctx context.Context, s *conversation.Session) error {
		offer, err := s.Offer(ctx, lifetime)
		if err != nil {
			return err
		}
		person, err := in.t.confirmShare(ctx, offer)
		if person == "" {
			return err
		}
		done, err := offer.Accept(ctx, person)
		if err == nil {
			in.t.showLink("Shared until "+share.When(done.Expires)+":", done.Link.URL())
		}
		return err
	}))
}

// confirmShare returns the approver who said yes, or "". A share leaves the host, so not everyone who may prompt may accept.
func (t *thread) confirmShare(ctx context.Context, offer *share.Offer) (person string, err error) {
	p := t.newPoll()
	p.post.Content = "🔗 **Share this session?** The link will be posted in this thread."
	for _, fact := range offer.Facts {
		p.post.Content += "\n**" + fact[0] + "** " + t.plain(fact[1], 200)
	}
	var text bytes.Buffer
	if err := offer.Markdown(&text); err != nil {
		return "", err
	}
	p.post.Components = []discord.Component{discord.Row(
		discord.Component{Type: discord.Button, Style: discord.Success, Label: "Share", CustomID: p.customID("share")},
		discord.Component{Type: discord.Button, Style: discord.Primary, Label: "Read it first", CustomID: p.customID("read")},
		discord.Component{Type: discord.Button, Style: discord.Danger, Label: "Cancel", CustomID: p.customID("cancel")},
	)}
	attached := false
	p.vote = func(who state.Person, action string, _ discord.InteractionData) ballot {
		switch {
		case action == "cancel":
			return ballot{outcome: "❌ Cancelled by " + mention(who) + ". Nothing was sent."}
		case !who.Approver:
			return ballot{refusal: "Only those under discord.approvers can read or share the whole session. Your click changed nothing."}
		case action == "share":
			person = who.String()
			return ballot{outcome: "✅ Accepted by " + mention(who)}
		case text.Len() > discord.MaxFileBytes:
			return ballot{refusal: "It is too large for Discord. Read it on the host: `ambit share --show " + offer.Session + "`"}
		case !attached: // only on request, as Discord keeps it, unencrypted, when the link is gone
			attached = true
			t.out.add(discord.Post{Content: "All that would be shared:", Files: []discord.File{{Name: "share.md", Data: text.Bytes()}}}, false)
		}
		return ballot{progress: "It is attached below."}
	}
	if err = p.wait(ctx); errors.Is(err, gate.ErrNoAnswer) || errors.As(err, new(supersededError)) {
		return "", nil // the poll says so itself
	} else if err != nil {
		return "", err
	}
	return person, nil
}

// showLink posts a link of ambit's own making whole, where redaction or escaping would break its key.
func (t *thread) showLink(text, url string) {
	t.out.line(t.plain(text, maxTitle) + " <" + url + ">")
}

// unshare waits for no turn, and opens no session, which may be encrypted or in use elsewhere.
func (in invocation) unshare() (string, error) {
	const revoked = "The link is revoked, and the hub has deleted its copy."
	row := in.t.record()
	p, err := in.acquire(in.ctx, row.Channel, row.Worktree)
	if err != nil {
		return "", err
	}
	defer in.projects.release(p)
	if s := in.t.session.Load(); s != nil {
		return revoked, s.Unshare(in.ctx, in.who.String())
	}
	return revoked, p.Unshare(in.ctx, row.Session, in.who.String())
}
