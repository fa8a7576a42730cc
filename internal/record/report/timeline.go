package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"ambit/internal/record/audit"
	"ambit/internal/record/page"
)

const maxListed = 12 // programs or requests of one step

func (rep *Report) timeline() []page.Block {
	blocks := []page.Block{page.Heading("Timeline")}
	day := rep.first.Time.Local().Format(time.DateOnly)
	for _, s := range rep.steps {
		var card page.Card
		switch {
		case s.Proposal != nil:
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
		if card.Nested && s.Proposal != nil {
			card.Title = append(card.Title, page.Faint("by subagent "+s.Agent))
		}
		blocks = append(blocks, card)
	}
	if len(rep.steps) == 0 {
		blocks = append(blocks, page.Line{page.Faint("No calls to show.")})
	}
	return blocks
}

func (s *step) status() (page.Tone, string) {
	switch r := s.result; {
	case s.refused():
		return page.Bad, "refused"
	case r == nil && len(s.decisions) == 0:
		return page.Caution, "never decided"
	case r == nil:
		return page.Caution, "no result on record"
	case slices.ContainsFunc(s.decisions, func(r audit.Record) bool { return !r.Decision.Allowed }):
		return page.Bad, "ran, with refusals"
	case r.Exit != nil && *r.Exit != 0:
		return page.Caution, fmt.Sprint("exit ", *r.Exit)
	case r.Error != "":
		return page.Caution, "failed"
	}
	return page.Good, "done"
}

func (s *step) card() page.Card {
	tone, status := s.status()
	p := s.Proposal
	card := page.Card{Tone: tone, Title: page.Line{
		page.Text(fmt.Sprintf("Step %d: %s", s.number, p.Tool+when(s.Host != "", " on "+s.Host))).Cut(maxCell),
		page.Badge(tone, status),
		page.Badge(page.Caution, when(s.unconfined(), "unconfined")),
	}}
	card.Blocks = []page.Block{page.Code{Text: cmp.Or(p.Title, p.Input), Limit: maxCode}}
	if p.Diff != "" && (s.result == nil || s.result.Error != "") {
		caption := cmp.Or(when(s.refused(), "Proposed, and not applied:"), "Proposed; it may not have been applied:")
		card.Blocks = append(card.Blocks, page.Line{page.Faint(caption)})
	}
	var facts page.Facts
	for _, r := range s.decisions {
		facts = append(facts, decisionFacts(r.Decision)...)
	}
	a := s.activity
	facts = slices.Concat(facts, listed("Ran", a.Programs), listed("Changed", a.Changed),
		listed("Reached", a.Reached), listed("Signalled", a.Signalled))
	if r := s.result; r != nil {
		summary := r.Summary
		if summary == "" && r.Exit != nil {
			summary = fmt.Sprint("exit ", *r.Exit)
		}
		facts = append(facts, page.Fact{Name: "Result", Value: page.Line{
			page.Text(cmp.Or(summary, when(r.Error == "", "done"))), page.Text(r.Error).Cut(4 * maxCell),
			page.Faint(when(r.Milliseconds > 0, fmt.Sprintf("(%v)", time.Duration(r.Milliseconds)*time.Millisecond))),
		}})
	}
	diff := p.Diff
	if s.result != nil {
		diff = cmp.Or(diff, s.result.Diff)
	}
	card.Blocks = append(card.Blocks, page.Code{Text: diff, Diff: true, Limit: maxCode}, facts)
	return card
}

func listed(name string, entries []string) (facts page.Facts) {
	for _, entry := range entries[:min(len(entries), maxListed)] {
		facts = append(facts, page.Fact{Name: name, Value: page.Line{page.Mono(entry).Cut(2 * maxCell)}})
	}
	if more := len(entries) - maxListed; more > 0 {
		facts = append(facts, page.Fact{Name: name, Value: page.Line{page.Faint(fmt.Sprintf("and %d more", more))}})
	}
	return facts
}

// deciding returns the strictest verdicts, which alone bore on the outcome.
func deciding(d *audit.Decision) []audit.Verdict {
	for _, action := range []string{"deny", "ask"} {
		with := slices.DeleteFunc(slices.Clone(d.Verdicts), func(v audit.Verdict) bool { return v.Action != action })
		if len(with) > 0 {
			return with
		}
	}
	return d.Verdicts[:min(1, len(d.Verdicts))]
}

func decider(d *audit.Decision) page.Line {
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
	case audit.ByError:
		return page.Line{page.Text("after an error"), reason}
	}
	if verdicts := deciding(d); len(verdicts) > 0 {
		return page.Line{page.Text("by rule"), page.Mono(verdicts[0].Rule).Cut(maxCell)}
	}
	return page.Line{page.Text("by the policy")}
}

func request(v audit.Verdict) page.Line {
	return page.Line{page.Text(v.Permission), page.Mono(cmp.Or(v.Host, v.Resource)).Cut(maxCell)}
}

// stoppedAt names the effect of a running command that d is about.
func stoppedAt(d *audit.Decision) page.Line {
	if verdicts := deciding(d); len(verdicts) > 0 {
		return append(page.Line{page.Text("its")}, request(verdicts[0])...)
	}
	return nil
}

func decisionFacts(d *audit.Decision) page.Facts {
	verdicts := deciding(d)
	byRule := d.By == audit.ByRule && len(verdicts) > 0
	if byRule && d.Allowed && !d.Unconfined && verdicts[0].Action == "ask" {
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
