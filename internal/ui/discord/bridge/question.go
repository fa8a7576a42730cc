package bridge

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"ambit/internal/session/question"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

const (
	otherValue = "other"
	maxLabel   = 100
)

// interview posts a question as a menu, whose last entry opens a modal for free text.
func (t *thread) interview(ctx context.Context, q question.Question) (question.Answer, error) {
	t.say(q.Document)
	text := printable.Text(t.redact(q.Title))
	if discord.Length(text) > discord.MaxContent/2 {
		t.say(q.Title)
		text = "Answer the question above."
	}
	p := t.newPoll(q)
	p.post.Content = "❓ **" + t.plain(cmp.Or(q.Header, "Question"), maxLabel) + "**\n" + text
	p.post.Components = []discord.Component{discord.Row(t.menu(q, p.customID("pick")))}

	var answer question.Answer
	picked := map[string][]int{} // by person, beside the words that they are typing
	p.vote = func(who state.Person, action string, data discord.InteractionData) clickResult {
		if q.Document != "" && !who.Approver {
			return clickResult{refusal: "Only an approver can answer for a plan. Your choice changed nothing."}
		}
		if t.joined.Load() && !who.Approver { // An answer is a prompt that the session's own checks do not see.
			return clickResult{
				refusal: "Only an approver can answer in a terminal's session. Your choice changed nothing.",
			}
		}
		if q.Document == "" && !who.Prompter {
			return clickResult{
				refusal: "You are not allowed to answer questions: only those who may prompt are. " +
					"Your choice changed nothing.",
			}
		}
		chosen, other := picks(q, data.Values)
		if other {
			picked[who.ID] = chosen
			return clickResult{
				modal: &discord.Modal{
					CustomID: p.customID("text"), Title: "Your answer", Components: []discord.Component{discord.Row(
						discord.Component{
							Type:     discord.TextInput,
							CustomID: "answer",
							Style:    discord.Paragraph,
							Label:    "In your own words",
						},
					)},
				},
			}
		}
		given := question.Answer{Picked: chosen, By: who.String()}
		if typed := strings.TrimSpace(data.Input("answer")); action == "text" && typed != "" {
			given.Picked, given.Text = picked[who.ID], typed
		}
		if len(given.Picked) == 0 && given.Text == "" || q.Check(given) != nil {
			return clickResult{refusal: "That is no answer. Pick one from the menu."}
		}
		answer = given
		return clickResult{
			outcome: "✅ " + mention(who) + " answered: " + t.plain(strings.Join(q.Words(given), ", "), maxLabel),
		}
	}
	err := p.wait(ctx)
	if by, ok := errors.AsType[supersededError](err); ok {
		return question.Answer{Text: "(see my next message)", By: by.String()}, nil
	}
	if err != nil {
		return question.Answer{}, err
	}
	return answer, nil
}

func (t *thread) menu(q question.Question, id string) discord.Component {
	short := func(text string) string {
		return strings.TrimSpace(discord.Clip(printable.Line(t.redact(text)), maxLabel))
	}
	menu := discord.Component{
		Type: discord.Select, CustomID: id, Placeholder: "Choose an answer", MinValues: 1, MaxValues: 1,
	}
	for i, o := range q.Options {
		menu.Options = append(menu.Options, discord.MenuOption{
			Label: cmp.Or(short(o.Label), "(blank)"), Value: strconv.Itoa(i), Description: short(o.Detail),
		})
	}
	menu.Options = append(menu.Options, discord.MenuOption{
		Label: "Other", Value: otherValue, Description: "Answer in your own words",
	})
	if q.Multiple {
		menu.MaxValues = len(menu.Options)
	}
	return menu
}

func picks(q question.Question, values []string) (chosen []int, other bool) {
	for _, value := range values {
		if i, err := strconv.Atoi(value); err == nil && i >= 0 && i < len(q.Options) {
			chosen = append(chosen, i)
		}
		other = other || value == otherValue
	}
	return chosen, other
}
