package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/session"
	"ambit/internal/text/printable"
	"ambit/internal/ui/tui/markdown"
	"ambit/internal/ui/tui/paint"
)

func questionColour(q gate.Question) paint.Style {
	if q.Guard() != "" {
		return paint.Red
	}
	return paint.Yellow
}

// questionLines is all of a question: nothing in it is cut.
func questionLines(q gate.Question, width int) []string {
	width -= 2
	colour := questionColour(q)
	heading := paint.Bold.On(printable.Line(q.Ask())) + paint.Faint.On(" · "+printable.Line(q.Agent)+" agent")
	lines := paint.Wrap(heading, width)
	if guard := q.Guard(); guard != "" {
		alarm := colour.With(paint.Bold)
		lines = append(lines, hang(alarm.With(paint.Reverse).On(" GUARDED ")+" ", styled(alarm, wrapped("It "+string(guard)+".", width-10)))...)
	}
	lines = append(lines, "")
	if q.Diff != "" { // it names the file
		lines = append(lines, paint.Diff(q.Diff, width, true)...)
	} else {
		lines = append(lines, prefixed("  ", styled(paint.Bold, exact(q.Title, width-2)))...)
	}
	lines = append(lines, "")
	for _, row := range q.Rows {
		label := q.Padded(row)
		text := paint.Wrap(printable.Line(row.Text), width-len(label))
		if row.Label == "rule" {
			text = styled(paint.Faint, text)
		}
		lines = append(lines, hang(paint.Faint.On(label), text)...)
	}
	return prefixed(colour.On("┃ "), lines)
}

// Approve implements gate.Asker.
func (u *ui) Approve(ctx context.Context, q gate.Question) (gate.Answer, error) {
	p := &panel{
		intro: func(width int) []string { return questionLines(q, width) }, colour: questionColour(q),
		careful: true, interrupts: true, selected: -1, hotkeys: "yanr", ownWords: "What should it do instead?",
		items: []session.Item{{Label: "once"}, {Label: "always, this session"}, {Label: "deny"}, {Label: "deny with a reason"}},
	}
	if slices.Contains(q.Choices, gate.Everything) {
		p.hotkeys, p.items = "yaenr", slices.Insert(p.items, 2, session.Item{Label: "everything"})
	}
	o, err := u.ask(ctx, p)
	key := byte('n')
	if err == nil {
		key = p.hotkeys[o.picked[0]]
	} else if !errors.Is(err, session.ErrCancelled) {
		return gate.Answer{}, err
	}
	var answer gate.Answer
	said := paint.Red.On("Denied")
	switch key {
	case 'y':
		answer.Choice, said = gate.Once, paint.Green.On("Allowed once")
	case 'a':
		answer.Choice, said = gate.Always, paint.Green.On("Allowed for this session")+paint.Faint.On(" · /permissions takes it back")
	case 'e':
		answer.Choice, said = gate.Everything, paint.Green.On("Allowed everything that this command does")
	case 'r':
		answer.Reason = strings.TrimSpace(o.text)
	}
	u.apply(func(m *model) {
		m.scrollback.add(p.colour.On("┗ ") + said)
		m.feed.asked = q.Call
	})
	return answer, nil
}

// Password implements gate.Asker.
func (u *ui) Password(ctx context.Context, title, prompt string) (string, error) {
	p := fieldPanel(session.Field{Title: strings.TrimSpace(prompt), Example: "hidden; it goes only to this command", Secret: true})
	p.colour, p.careful, p.interrupts = paint.Red, true, true
	p.intro = func(width int) []string {
		lines := append([]string{paint.Bold.On("This command asks for a password")}, prefixed("  ", exact(title, width-4))...)
		return prefixed(paint.Red.On("┃ "), lines)
	}
	o, err := u.ask(ctx, p)
	if errors.Is(err, session.ErrCancelled) {
		err = gate.ErrNoAnswer
	}
	return o.text, err
}

// Interview implements tool.Interviewer.
func (u *ui) Interview(ctx context.Context, q tool.Query) ([]string, error) {
	p := fieldPanel(session.Field{Title: "Your answer"})
	if len(q.Options) > 0 {
		p = &panel{colour: paint.Cyan, selected: -1, ownWords: "Your answer"}
		for _, option := range q.Options {
			p.items = append(p.items, session.Item{Label: option.Label, Detail: option.Description})
		}
		p.items = append(p.items, session.Item{Label: "Other", Detail: "answer in your own words"})
		if q.Multiple {
			p.marked = make([]bool, len(p.items))
		}
	}
	p.careful, p.intro = true, func(width int) []string { return queryLines(q, p, width) }
	o, err := u.ask(ctx, p)
	if err != nil && !errors.Is(err, session.ErrCancelled) {
		return nil, err
	}
	var answers []string
	for _, i := range o.picked {
		if i < len(q.Options) {
			answers = append(answers, q.Options[i].Label)
		}
	}
	if own := strings.TrimSpace(o.text); own != "" {
		answers = append(answers, own)
	}
	u.apply(func(m *model) {
		said := cmp.Or(strings.Join(answers, ", "), "No answer")
		m.scrollback.add(hang(paint.Cyan.On("┗ "), wrapped(said, m.feed.width-2))...)
	})
	return answers, nil
}

// queryLines is the model's question, with every option that is too long for its line in the menu.
func queryLines(q tool.Query, menu *panel, width int) []string {
	lines := styled(paint.Bold, wrapped(q.Question, width-2))
	for i, option := range q.Options {
		if paint.Width(menu.itemLine(i, width)) > width-2 {
			text := append(wrapped(option.Label, width-8), styled(paint.Faint, wrapped(option.Description, width-8))...)
			lines = append(lines, hang(fmt.Sprintf("%3d  ", i+1), text)...)
		}
	}
	if lines = prefixed(paint.Cyan.On("┃ "), lines); q.Plan == "" {
		return lines
	}
	return slices.Concat(markdown.Render(q.Plan, min(width, maxProse)-2), []string{""}, lines)
}
