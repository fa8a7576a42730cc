package bridge

import (
	"context"
	"errors"

	"ambit/internal/fleet/share"
	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

func (in invocation) share() (string, error) {
	if _, err := share.ParseLifetime(in.argument()); err != nil {
		return "", err
	}
	return in.whenIdle("Preparing the share", in.withSession(in.runOnly))
}

// confirmShare takes a yes only from an approver. A share leaves the host.
func (t *thread) confirmShare(ctx context.Context, q question.Question) (question.Answer, error) {
	answer := question.Answer{Declined: true}
	p := t.newPoll(q)
	p.post.Content = "🔗 **Share this session?** The link will be posted in this thread."
	for _, row := range q.Rows {
		p.post.Content += "\n**" + row.Label + "** " + t.plain(row.Text, 200)
	}
	p.post.Components = []discord.Component{discord.Row(
		discord.Component{Type: discord.Button, Style: discord.Success, Label: "Share", CustomID: p.customID("share")},
		discord.Component{
			Type: discord.Button, Style: discord.Primary, Label: "Read it first", CustomID: p.customID("read"),
		},
		discord.Component{Type: discord.Button, Style: discord.Danger, Label: "Cancel", CustomID: p.customID("cancel")},
	)}
	attached := false
	p.vote = func(who state.Person, action string, _ discord.InteractionData) clickResult {
		switch {
		case action == "cancel":
			return clickResult{outcome: "❌ Cancelled by " + mention(who) + ". Nothing was sent."}
		case !who.Approver:
			return clickResult{
				refusal: "Only those under discord.approvers can read or share the whole session. " +
					"Your click changed nothing.",
			}
		case action == "share":
			answer = q.Choose(question.Once)
			answer.By = who.String()
			return clickResult{outcome: "✅ Accepted by " + mention(who)}
		case len(q.Document) > discord.MaxFileBytes:
			return clickResult{
				refusal: "It is too large for Discord. Read it on the host: `ambit share --show " + q.Session + "`",
			}
		case !attached: // only on request, as Discord keeps it, unencrypted, when the link is gone
			attached = true
			t.out.add(discord.Post{
				Content: "All that would be shared:",
				Files:   []discord.File{{Name: "share.md", Data: []byte(q.Document)}},
			}, false)
		}
		return clickResult{progress: "It is attached below."}
	}
	switch err := p.wait(ctx); {
	case err == nil:
		return answer, nil
	case errors.Is(err, question.ErrNoAnswer), errors.As(err, new(supersededError)):
		return question.Answer{Declined: true}, nil // the poll says so itself
	default:
		return question.Answer{}, err
	}
}

// showLink posts a link of ambit's own making whole, where redaction or escaping would break its key.
func (t *thread) showLink(text, url string) {
	t.out.line(t.plain(text, maxTitle) + " <" + url + ">")
}

// unshare waits for no turn, and opens no session, which may be encrypted or in use elsewhere.
func (in invocation) unshare() (string, error) {
	row := in.t.record()
	p, err := in.projectOf(in.ctx, row)
	if err != nil {
		return "", err
	}
	defer in.projects.release(p)
	if s := in.t.session.Load(); s != nil {
		if err := in.runOnly(in.ctx, s); session.KindOf(err) != session.Late { // It may have just been unloaded.
			return session.Revoked, err
		}
	}
	return session.Revoked, p.Unshare(in.ctx, row.Session, in.who.String())
}
