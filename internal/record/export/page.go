package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/record/page"
)

// Page lays s out for people to read, as Markdown or HTML.
func (s Session) Page() page.Doc {
	blocks := []page.Block{page.Facts{
		{Name: "Session", Value: page.Line{page.Mono(s.Info.ID)}},
		{Name: "Folder", Value: page.Line{page.Mono(s.Info.Directory)}},
		{Name: "Started", Value: page.Line{page.Text(stamp(s.Info.Created, "2006-01-02 15:04:05 MST"))}},
	}, page.Heading("Conversation")}
	blocks = appendMessages(blocks, s, "User")
	for _, child := range s.Subagents {
		blocks = append(blocks, page.Heading("Subagent: "+cmp.Or(child.Info.Title, child.Info.Agent)),
			page.Facts{{Name: "Session", Value: page.Line{page.Mono(child.Info.ID)}}})
		blocks = appendMessages(blocks, child, "Task")
	}
	return page.Doc{Kind: "Session", Title: cmp.Or(s.Info.Title, s.Info.ID), Blocks: blocks}
}

func stamp(t time.Time, layout string) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(layout)
}

// appendMessages adds a card for what each message says, and one for each of its calls.
func appendMessages(blocks []page.Block, s Session, prompter string) []page.Block {
	day := stamp(s.Info.Created, time.DateOnly)
	for _, m := range s.Messages {
		card := page.Card{
			Title: page.Line{page.Text(cmp.Or(m.Agent, "Assistant")), page.Faint(m.Model)},
			Aside: stamp(m.Created, time.TimeOnly),
		}
		if today := stamp(m.Created, time.DateOnly); today != day {
			day, card.Aside = today, stamp(m.Created, time.DateTime)
		}
		switch {
		case m.Summary:
			card.Title = page.Line{page.Text("Summary"), page.Faint("of the conversation so far")}
		case m.Role == model.User && slices.ContainsFunc(m.Parts, func(p transcript.Part) bool { return !p.Synthetic }):
			card.Title, card.Tone = page.Line{page.Text(prompter)}, page.Accent
		case m.Role == model.User:
			card.Title = page.Line{page.Text("ambit")}
		}
		var calls []page.Block
		for _, p := range m.Parts {
			switch {
			case p.Call != nil:
				calls = append(calls, callCard(p.Call, cmp.Or(stamp(p.Start, time.TimeOnly), card.Aside)))
			case p.Kind == transcript.Reasoning:
				card.Blocks = append(card.Blocks, page.Code{Text: p.Text, Fold: "Reasoning"})
			case p.Synthetic:
				card.Blocks = append(card.Blocks, page.Code{Text: p.Text, Fold: "Added for the model"})
			case m.Role == model.User:
				card.Blocks = append(card.Blocks, page.Verbatim(p.Text))
			default:
				card.Blocks = append(card.Blocks, page.Prose(p.Text))
			}
		}
		if m.Error != "" {
			card.Blocks = append(card.Blocks,
				page.Notice{Tone: page.Bad, Line: page.Line{page.Strong("Failed:"), page.Text(m.Error)}})
		}
		if len(card.Blocks) > 0 {
			blocks = append(blocks, card)
		}
		blocks = append(blocks, calls...)
	}
	return blocks
}

func callCard(c *transcript.Call, when string) page.Card {
	const unfoldedLines = 12
	tone, status := page.Good, "done"
	switch exit := c.Display.Exit; {
	case c.Display.Refused:
		tone, status = page.Bad, "refused"
	case c.Status == transcript.Pending:
		tone, status = page.Caution, "unfinished"
	case exit != nil && *exit != 0:
		tone, status = page.Caution, fmt.Sprint("exit ", *exit)
	case c.Status == transcript.Failed:
		tone, status = page.Caution, "failed"
	}
	output := page.Code{Text: strings.TrimRight(c.Output, "\n")}
	if lines := strings.Count(output.Text, "\n") + 1; lines > unfoldedLines {
		output.Fold = fmt.Sprintf("Output, %d lines", lines)
	}
	diff := page.Code{Text: c.Display.Diff, Diff: true}
	if lines := strings.Count(diff.Text, "\n"); lines > unfoldedLines {
		diff.Fold = fmt.Sprintf("Diff, %d lines", lines)
	}
	return page.Card{
		Nested: true, Title: page.Line{page.Text(c.Tool), page.Badge(tone, status)}, Aside: when,
		Blocks: []page.Block{
			page.Code{Text: cmp.Or(c.Title, c.Input)}, diff, output,
		},
	}
}
