package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/text/printable"
	"ambit/internal/ui/tui/markdown"
	"ambit/internal/ui/tui/paint"
)

func questionColour(q question.Question) paint.Style {
	if q.Guard != "" {
		return paint.Red
	}
	return paint.Yellow
}

// questionLines is all of a question: nothing in it is cut.
func questionLines(q question.Question, width int) []string {
	width -= 2
	colour := questionColour(q)
	heading := paint.Bold.On(printable.Line(q.Title)) + paint.Faint.On(" · "+printable.Line(q.Agent)+" agent")
	lines := paint.Wrap(heading, width)
	if q.Guard != "" {
		alarm := colour.With(paint.Bold)
		lines = append(lines,
			hang(alarm.With(paint.Reverse).On(" GUARDED ")+" ", styled(alarm, wrapped("It "+q.Guard+".", width-10)))...)
	}
	lines = append(lines, "")
	if q.Diff != "" { // it names the file
		lines = append(lines, paint.Diff(q.Diff, width, true)...)
	} else {
		lines = append(lines, prefixed("  ", styled(paint.Bold, exact(q.Subject, width-2)))...)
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

var approvalKeys = map[byte]question.Choice{
	'y': question.Once, 'a': question.Always, 'e': question.Everything, 'n': question.Deny, 'r': question.Deny,
}

func approvalPanel(q question.Question) *panel {
	p := &panel{
		intro: func(width int) []string { return questionLines(q, width) }, colour: questionColour(q),
		careful: true, interrupts: true, inParts: true, selected: -1,
		hotkeys: "yanr", ownWords: "What should it do instead?",
		items: []session.Item{
			{Label: "once"}, {Label: "always, this session"}, {Label: "deny"}, {Label: "deny with a reason"},
		},
	}
	if q.Offers(question.Everything) {
		p.hotkeys, p.items = "yaenr", slices.Insert(p.items, 2, session.Item{Label: "everything"})
	}
	return p
}

func passwordPanel(q question.Question) *panel {
	q.Title, q.Example = strings.TrimSpace(q.Title), "hidden; it goes only to this command"
	p := fieldPanel(q)
	p.colour, p.careful, p.interrupts = paint.Red, true, true
	p.intro = func(width int) []string {
		heading := []string{paint.Bold.On("This command asks for a password")}
		return prefixed(paint.Red.On("┃ "), append(heading, prefixed("  ", exact(q.Subject, width-4))...))
	}
	return p
}

func interviewPanel(q question.Question) *panel {
	p := fieldPanel(question.Question{Title: "Your answer"})
	if len(q.Options) > 0 {
		p = &panel{colour: paint.Cyan, selected: -1, ownWords: "Your answer"}
		p.items = append(itemsOf(q), session.Item{Label: "Other", Detail: "answer in your own words"})
		if q.Multiple {
			p.marked = make([]bool, len(p.items))
		}
	}
	p.careful, p.intro = true, func(width int) []string { return queryLines(q, p, width) }
	return p
}

// answered puts beneath a question the answer that counted, and says whose it was if it was given elsewhere.
func (m *model) answered(q question.Question, a question.Answer, elsewhere bool) {
	if elsewhere && q.Kind != question.Recheck {
		defer m.scrollback.add(styled(paint.Faint, wrapped("  Answered by "+printable.Line(a.By), m.feed.width))...)
	}
	if q.Kind == question.Interview {
		said := cmp.Or(strings.Join(q.Words(a), ", "), "No answer")
		m.scrollback.add(hang(paint.Cyan.On("┗ "), wrapped(said, m.feed.width-2))...)
	}
	if q.Kind != question.Approval {
		return
	}
	takeBack := paint.Faint.On(" · /permissions takes it back")
	said := map[question.Choice]string{
		question.Once:       paint.Green.On("Allowed once"),
		question.Always:     paint.Green.On("Allowed for this session") + takeBack,
		question.Everything: paint.Green.On("Allowed everything that this command does"),
		question.Deny:       paint.Red.On("Denied"),
	}[q.Chosen(a)]
	m.scrollback.add(questionColour(q).On("┗ ") + said)
	m.feed.asked = q.Call
}

// queryLines is the model's question, with every option that is too long for its line in the menu.
func queryLines(q question.Question, menu *panel, width int) []string {
	lines := styled(paint.Bold, wrapped(q.Title, width-2))
	for i, option := range q.Options {
		if paint.Width(menu.itemLine(i, width)) > width-2 {
			text := append(wrapped(option.Label, width-8), styled(paint.Faint, wrapped(option.Detail, width-8))...)
			lines = append(lines, hang(fmt.Sprintf("%3d  ", i+1), text)...)
		}
	}
	if lines = prefixed(paint.Cyan.On("┃ "), lines); q.Document == "" {
		return lines
	}
	return slices.Concat(markdown.Render(q.Document, min(width, maxProse)-2), []string{""}, lines)
}
