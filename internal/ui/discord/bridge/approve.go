package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/redact"
	"ambit/internal/session/question"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

// ask is a question.Asker.
func (t *thread) ask(ctx context.Context, q question.Question) (question.Answer, error) {
	switch q.Kind {
	case question.Approval:
		return t.approve(ctx, q)
	case question.Interview:
		return t.interview(ctx, q)
	case question.Share:
		return t.confirmShare(ctx, q)
	case question.Recheck:
		return t.recheck(q)
	case question.Password: // Discord would keep it.
		next := "Run it in a terminal, or give it a NOPASSWD line in sudoers."
		if t.hasTerminal() {
			next = "Type it at the terminal."
		}
		t.out.line("⨯ The command wants a password, and ambit never takes one through Discord. " + next)
		return question.Answer{}, question.ErrNoAnswer
	default:
		return question.Answer{Declined: true}, nil
	}
}

// approve posts an ask with its three buttons, and a fourth from a command's second question on.
func (t *thread) approve(ctx context.Context, q question.Question) (question.Answer, error) {
	count := tally{needed: 1, asked: q}
	if q.Guard != "" {
		count.needed = max(t.b.access().Quorum, 1)
	}
	p := t.newPoll(q)
	var err error
	if p.post, err = t.askPost(q, count.needed); err != nil {
		return question.Answer{}, err
	}
	buttons := []discord.Component{
		{Type: discord.Button, Style: discord.Success, Label: "Accept", CustomID: p.customID("once")},
		{Type: discord.Button, Style: discord.Primary, Label: "Accept Always", CustomID: p.customID("always")},
		{Type: discord.Button, Style: discord.Danger, Label: "Deny", CustomID: p.customID("deny")},
	}
	if q.Offers(question.Everything) { // It comes last, so that the others keep their places.
		buttons = append(buttons, discord.Component{
			Type:     discord.Button,
			Style:    discord.Primary,
			Label:    "Accept Everything",
			CustomID: p.customID("everything"),
		})
	}
	p.post.Components = []discord.Component{discord.Row(buttons...)}
	p.vote = func(who state.Person, action string, _ discord.InteractionData) clickResult {
		return count.vote(who, action)
	}
	err = p.wait(ctx)
	if by, ok := errors.AsType[supersededError](err); ok {
		return question.Answer{Text: "see my next message", By: by.String()}, nil
	}
	if err != nil {
		return question.Answer{}, err
	}
	return count.answer, nil
}

// A tally counts the clicks on one ask. One Deny refuses, and a wider answer needs everyone to have given it.
type tally struct {
	needed    int
	asked     question.Question
	approvers []state.Person
	choice    question.Choice // what the approvers agree on
	answer    question.Answer
}

func (c *tally) vote(who state.Person, action string) clickResult {
	choice := question.Choice(action)
	switch {
	case !who.Approver:
		return clickResult{
			refusal: "You are not allowed to approve or deny: only those under discord.approvers are. " +
				"Your click changed nothing.",
		}
	case action == "deny":
		c.answer = c.asked.Choose(question.Deny)
		c.answer.By = who.String()
		return clickResult{outcome: "❌ Denied by " + mention(who)}
	case !c.asked.Offers(choice):
		return clickResult{refusal: "That answer is not on offer here."}
	case slices.ContainsFunc(c.approvers, func(p state.Person) bool { return p.ID == who.ID }):
		return clickResult{refusal: "You have already accepted. This needs another approver."}
	}
	if len(c.approvers) > 0 && choice != c.choice {
		choice = question.Once
	}
	c.approvers, c.choice = append(c.approvers, who), choice
	var names, mentions []string
	for _, p := range c.approvers {
		names, mentions = append(names, p.String()), append(mentions, mention(p))
	}
	by := " by " + strings.Join(mentions, " and ")
	if len(c.approvers) < c.needed {
		return clickResult{progress: fmt.Sprintf("%d of %d approvals so far,%s", len(c.approvers), c.needed, by)}
	}
	c.answer = c.asked.Choose(c.choice)
	c.answer.By = strings.Join(names, " and ")
	if c.needed > 1 {
		c.answer.Approvers = names
	}
	return clickResult{outcome: accepted(c.choice) + by}
}

func accepted(choice question.Choice) string {
	how := map[question.Choice]string{question.Always: " always", question.Everything: " everything"}
	return "✅ Accepted" + how[choice]
}

// askPost shows the whole request. What a message cannot hold exactly goes in a file.
func (t *thread) askPost(q question.Question, needed int) (discord.Post, error) {
	var post discord.Post
	head := "⚠️ **" + t.plain(q.Heading(), maxTitle) + "**"
	if who := t.prompter.Load(); who != nil && who.ID != "" {
		head += " <@" + who.ID + ">"
		post.Ping = []discord.ID{discord.ID(who.ID)}
	}
	if needed > 1 {
		head += fmt.Sprintf("\nIt needs %d different approvers.", needed)
	}
	maskedThere := t.joined.Load() && redact.Placeholder(q.Subject+q.Diff) != ""
	if maskedThere || t.redact(q.Subject) != q.Subject || t.redact(q.Diff) != q.Diff {
		head += "\nSecrets are masked here, so this is not the whole request."
	}
	exact := func(text string) string { return strings.TrimRight(printable.Exact(t.redact(text)), "\n") }
	title, diff, why := exact(q.Subject), exact(q.Diff), exact(reasons(q))
	post.Content = head
	for _, block := range [][2]string{{"sh", title}, {"diff", diff}, {"", why}} {
		if block[1] != "" {
			post.Content += "\n" + discord.CodeBlock(block[0], block[1])
		}
	}
	fits := discord.Length(post.Content) <= discord.MaxContent-outcomeRoom
	sections := slices.DeleteFunc([]string{title, diff, why}, func(s string) bool { return s == "" })
	whole := strings.Join(sections, "\n\n") + "\n"
	if fits && !strings.Contains(whole, "``") {
		return post, nil
	}
	if len(whole) > discord.MaxFileBytes {
		return post, errors.New(
			"the request is too large to show in Discord, so nobody can approve it; make it in smaller steps")
	}
	post.Files = []discord.File{{Name: "request.txt", Data: []byte(whole)}}
	if !fits {
		post.Content = head + "\n**Only the start is shown. Read the attached request.txt before you answer.**\n" +
			discord.CodeBlock("sh", discord.Clip(title, 150)) + "\n" + discord.CodeBlock("", discord.Clip(why, 250))
	}
	return post, nil
}

// reasons says what is asked, what each answer covers, and which rule asks.
func reasons(q question.Question) string {
	var b strings.Builder
	for _, row := range q.Rows {
		b.WriteString(q.Padded(row) + printable.Line(row.Text) + "\n")
	}
	return b.String()
}
