package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"ambit/internal/host/tool"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

const (
	otherValue = "other"
	maxLabel   = 100
)

// Interview posts a question as a menu, whose last entry opens a modal for free text.
func (t *thread) Interview(ctx context.Context, q tool.Query) ([]string, error) {
	t.say(q.Plan)
	text := printable.Text(t.redact(q.Question))
	if discord.Length(text) > discord.MaxContent/2 {
		t.say(q.Question)
		text = "Answer the question above."
	}
	p := t.newPoll()
	p.post.Content = "❓ **" + t.plain(cmp.Or(q.Header, "Question"), maxLabel) + "**\n" + text
	p.post.Components = []discord.Component{discord.Row(t.menu(q, p.customID("pick")))}

	var answers []string
	picked := map[string][]string{} // by person, beside the words that they are typing
	p.vote = func(who state.Person, action string, data discord.InteractionData) ballot {
		if q.Plan != "" && !who.Approver {
			return ballot{refusal: "Only an approver can answer for a plan. Your choice changed nothing."}
		}
		if q.Plan == "" && !who.Prompter {
			return ballot{refusal: "You are not allowed to answer questions: only those who may prompt are. Your choice changed nothing."}
		}
		chosen, other := labels(q, data.Values)
		if other {
			picked[who.ID] = chosen
			return ballot{modal: &discord.Modal{CustomID: p.customID("text"), Title: "Your answer", Components: []discord.Component{discord.Row(
				discord.Component{Type: discord.TextInput, CustomID: "answer", Style: discord.Paragraph, Label: "In your own words"},
			)}}}
		}
		if typed := strings.TrimSpace(data.Input("answer")); action == "text" && typed != "" {
			chosen = slices.Concat(picked[who.ID], []string{typed})
		}
		if len(chosen) == 0 {
			return ballot{refusal: "That is no answer. Pick one from the menu."}
		}
		answers = chosen
		return ballot{outcome: "✅ " + mention(who) + " answered: " + t.plain(strings.Join(chosen, ", "), maxLabel)}
	}
	if err := p.wait(ctx); errors.As(err, new(supersededError)) {
		return []string{"(see my next message)"}, nil
	} else if err != nil {
		return nil, err
	}
	return answers, nil
}

func (t *thread) menu(q tool.Query, id string) discord.Component {
	short := func(text string) string {
		return strings.TrimSpace(discord.Clip(printable.Line(t.redact(text)), maxLabel))
	}
	menu := discord.Component{Type: discord.Select, CustomID: id, Placeholder: "Choose an answer", MinValues: 1, MaxValues: 1}
	for i, o := range q.Options {
		menu.Options = append(menu.Options, discord.MenuOption{Label: cmp.Or(short(o.Label), "(blank)"), Value: strconv.Itoa(i), Description: short(o.Description)})
	}
	menu.Options = append(menu.Options, discord.MenuOption{Label: "Other", Value: otherValue, Description: "Answer in your own words"})
	if q.Multiple {
		menu.MaxValues = len(menu.Options)
	}
	return menu
}

func labels(q tool.Query, values []string) (chosen []string, other bool) {
	for _, value := range values {
		if i, err := strconv.Atoi(value); err == nil && i >= 0 && i < len(q.Options) {
			chosen = append(chosen, q.Options[i].Label)
		}
		other = other || value == otherValue
	}
	return chosen, other
}
