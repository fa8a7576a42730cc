package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"ambit/internal/record/audit"
	"ambit/internal/record/calls"
	"ambit/internal/record/page"
)

const maxListed = 12 // entries of a list, before the rest is folded

func (rep *Report) timeline() []page.Block {
	blocks := []page.Block{page.Heading("Timeline")}
	day := rep.first.Time.Local().Format(time.DateOnly)
	for _, s := range rep.steps {
		var card page.Card
		switch {
		case s.Call != nil:
			card = s.card()
		case s.Event != nil:
			e := s.Event
			card = page.Card{
				Tone:  page.Accent,
				Title: page.Line{page.Text(e.What), page.Faint(when(e.Person != "", "by "+e.Person))},
			}
			card.Blocks = []page.Block{page.Code{Text: e.Detail, Limit: maxCode}}
		case s.Session == rep.Session:
			card = page.Card{
				Tone: page.Accent, Title: page.Line{page.Text("Resumed")}, Blocks: []page.Block{startFacts(s.Start)},
			}
		default:
			card = page.Card{Tone: page.Accent, Title: page.Line{page.Text("Subagent " + s.Agent + " started")}}
			card.Blocks = []page.Block{page.Facts{
				{Name: "Session", Value: page.Line{page.Mono(s.Session)}},
				modelFact(s.Start),
			}}
		}
		at := s.Time.Local()
		card.Nested, card.Aside = s.Session != rep.Session, at.Format(time.TimeOnly)
		if today := at.Format(time.DateOnly); today != day {
			day, card.Aside = today, at.Format(time.DateTime)
		}
		if card.Nested && s.Call != nil {
			card.Title = append(card.Title, page.Faint("by subagent "+s.Agent))
		}
		blocks = append(blocks, card)
	}
	if len(rep.steps) == 0 {
		blocks = append(blocks, page.Line{page.Faint("No calls to show.")})
	}
	return blocks
}

func (s *step) card() page.Card {
	c, outcome := s.Call, s.Call.Outcome()
	tone, name := page.ToneOf(outcome), fmt.Sprint("Step ", s.number)
	card := page.Card{Tone: tone, Title: page.Line{
		page.Text(name + ": " + c.Tool + when(c.On != "", " on "+c.On)).Cut(maxCell), page.Badge(tone, string(outcome)),
		page.Badge(page.Caution, when(c.Unconfined(), "unconfined")),
		page.Faint(when(c.TypedBy() != "", "typed by "+c.TypedBy())).Unfiltered(),
	}}
	card.Blocks = []page.Block{page.Code{Text: c.Subject(), Limit: maxCode}}
	changes := c.Changes()
	if c.Diff != "" && !c.Applied() {
		caption := cmp.Or(when(!c.Started(), "Proposed, and not applied:"),
			when(changes.TakenBack, "Applied, and then taken back:"), "Proposed; it may not have been applied:")
		card.Blocks = append(card.Blocks, page.Line{page.Faint(caption)})
	}
	var facts, rest page.Facts
	list := func(name string, entries []string) {
		for i, entry := range entries {
			fact := page.Fact{Name: name, Value: page.Line{page.Mono(entry).Cut(2 * maxCell)}}
			if i < maxListed {
				facts = append(facts, fact)
			} else {
				rest = append(rest, fact)
			}
		}
	}
	for _, d := range c.Decisions {
		facts = append(facts, decisionFacts(d)...)
	}
	list("Ran", c.Activity.Programs)
	for _, g := range changes.Groups {
		verb := strings.ToUpper(string(g.Verb[:1])) + string(g.Verb[1:])
		list(verb, g.Names)
		if g.Unnamed() > 0 {
			facts = append(facts, page.Fact{Name: verb, Value: page.Line{page.Faint(fmt.Sprint(g.Count, " in all"))}})
		}
	}
	if changes.Unrecorded {
		facts = append(facts, page.Fact{Name: "Changes", Value: page.Line{page.Text("not recorded")}})
	}
	list("Also touched", changes.Touched)
	list("Reached", c.Activity.Reached)
	list("Signalled", c.Activity.Signalled)
	card.Blocks = append(card.Blocks, page.Code{Text: c.Diff, Diff: true, Limit: maxCode}, append(facts, resultFact(c)))
	if len(rest) > 0 {
		card.Blocks = append(card.Blocks, page.Fold{Label: fmt.Sprint(len(rest), " more"), Of: name, Block: rest})
	}
	return card
}

func resultFact(c *calls.Call) page.Fact {
	r := c.Result
	if r == nil {
		return page.Fact{Name: "Result", Value: page.Line{page.Text(c.Ending()).Cut(4 * maxCell)}}
	}
	summary := r.Summary
	if summary == "" && r.Exit != nil {
		summary = fmt.Sprint("exit ", *r.Exit)
	}
	return page.Fact{Name: "Result", Value: page.Line{
		page.Text(cmp.Or(summary, when(r.Error == "", "done"))), page.Text(r.Error).Cut(4 * maxCell),
		page.Faint(when(r.Milliseconds > 0, fmt.Sprintf("(%v)", time.Duration(r.Milliseconds)*time.Millisecond))),
	}}
}

func decider(d audit.Decision) page.Line {
	reason := page.Text(when(d.Reason != "", "("+d.Reason+")")).Cut(4 * maxCell)
	switch d.By {
	case audit.ByPerson:
		return page.Line{
			page.Text("by"),
			page.Strong(cmp.Or(d.Person, "a person")).Unfiltered(),
			page.Text(when(d.Typed, "who typed it")),
			reason,
		}
	case audit.ByAuto:
		return page.Line{page.Text("by --auto, with no person asked")}
	case audit.ByNobody:
		return page.Line{page.Text("nobody was there to approve it")}
	}
	if verdicts := calls.Deciding(d); len(verdicts) > 0 {
		return page.Line{page.Text("by rule"), page.Mono(verdicts[0].Rule).Cut(maxCell)}
	}
	return page.Line{page.Text("by the policy")}
}

func request(v audit.Verdict) page.Line {
	return page.Line{page.Text(v.Permission), page.Mono(cmp.Or(v.Host, v.Resource)).Cut(maxCell)}
}

func decisionFacts(d audit.Decision) page.Facts {
	verdicts := calls.Deciding(d)
	byRule := d.By == audit.ByRule && len(verdicts) > 0
	if d.By == audit.ByError { // Nobody refused it, and the result says what went wrong.
		return nil
	}
	if calls.LookedFirst(d) {
		return page.Facts{{
			Name:  "Started",
			Value: page.Line{page.Text("under look first: it must ask before it changes, connects or signals")},
		}}
	}
	facts := page.Facts{{Name: "Refused", Value: decider(d)}}
	switch {
	case d.Allowed && d.By == audit.ByPerson:
		facts[0].Name = "Approved"
	case d.Allowed:
		facts[0].Name = "Allowed"
	}
	if byRule {
		facts[0].Value = append(facts[0].Value, page.Faint("("+verdicts[0].Source+")"))
	}
	if !byRule || !d.Allowed {
		for _, v := range verdicts[:min(len(verdicts), maxListed)] {
			facts = append(facts, page.Fact{
				Name:  "Request",
				Value: append(request(v), page.Faint(when(v.Guard != "", "(guarded: it "+v.Guard+")"))),
			})
		}
	}
	for _, p := range d.Always {
		granted := page.Line{page.Text(p.Permission), page.Mono(cmp.Or(p.Only, p.Pattern)).Cut(maxCell)}
		facts = append(facts, page.Fact{Name: "Always", Value: granted})
	}
	if d.Everything {
		facts = append(facts,
			page.Fact{Name: "Covers", Value: page.Line{page.Text("everything that this command does")}})
	}
	return facts
}
