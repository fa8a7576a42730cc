package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"ambit/internal/record/audit"
	"ambit/internal/record/calls"
	"ambit/internal/record/page"
)

const (
	maxCell = 200       // bytes of a command in the summary
	maxCode = 256 << 10 // bytes of a command or a diff in the timeline
)

// Page lays the report out. If redact is not nil, all that the session wrote passes through it.
func (rep *Report) Page(redact func(string) string) page.Doc {
	// A redactor remembers what it finds, so a secret that a later call marks as one is hidden in earlier ones too.
	for _, s := range rep.calls() {
		if redact != nil {
			redact(s.Call.Input)
			redact(s.Call.Diff)
		}
	}
	title := "Session " + rep.Session
	if len(rep.starts) > 0 {
		title = rep.starts[0].Start.Host + ", " + rep.first.Time.Local().Format("2 January 2006")
	}
	blocks := slices.Concat(rep.warnings(), []page.Block{rep.facts()},
		rep.summary(), rep.timeline(), rep.integrity(redact != nil))
	return page.Doc{Kind: "Intervention report", Title: cmp.Or(rep.Title, title), Blocks: blocks, Filter: redact}
}

func when(ok bool, text string) string {
	if !ok {
		return ""
	}
	return text
}

// warnings say why the rest cannot be taken as the whole story.
func (rep *Report) warnings() (blocks []page.Block) {
	warn := func(tone page.Tone, lead, text string) {
		blocks = append(blocks, page.Notice{Tone: tone, Line: page.Line{page.Strong(lead), page.Text(text)}})
	}
	if !rep.Intact() {
		warn(page.Bad, "The audit log does not verify.",
			"Changed records are left out, so this report may be incomplete. See Integrity.")
	}
	for _, kind := range []struct {
		withheld audit.Withheld
		text     string
	}{
		{audit.Sealed, "sealed (encrypted), and left out. Make the report with --identity to include what is sealed."},
		{audit.Purged, "purged: the content was removed on purpose."},
		{audit.Ephemeral, "ephemeral: the content was never written."},
	} {
		if n := rep.withheld[kind.withheld]; n > 0 {
			warn(page.Caution, "Incomplete.",
				fmt.Sprintf("Of this session's %s, %d: %s", english.Plural(rep.records, "record", ""), n, kind.text))
		}
	}
	if rep.partial() && len(rep.withheld) == 0 && rep.Intact() {
		warn(page.Caution, "Incomplete.", "The start of this session is not on record, and the content of "+
			english.Plural(rep.chain.purged, "record", "")+" in the log was purged.")
	}
	return blocks
}

func (rep *Report) partial() bool {
	return len(rep.withheld) > 0 || !rep.Intact() || len(rep.starts) == 0 && rep.chain.purged > 0
}

// operator names who ran the session. It is not redacted, because the report exists to say that.
func operator(s *audit.Start) page.Line {
	from := page.Faint("with no SSH address on record")
	if s.From != "" {
		from = page.Text("over SSH from " + s.From)
	}
	return page.Line{page.Strong(s.User).Unfiltered(), from.Unfiltered()}
}

func enforcement(level string) page.Line {
	meaning, tone := "", page.Caution
	switch level {
	case "full":
		meaning, tone = "The kernel held commands, and all that they started, to the policy.", page.Good
	case "partial":
		meaning = "Commands were supervised, but this host lacks part of the kernel's protection."
	case "floor", "text", "off":
		meaning = "Commands were judged mainly by their text. What they changed or reached is not on record."
	}
	return page.Line{page.Badge(tone, level), page.Text(meaning)}
}

func startFacts(s *audit.Start) page.Facts {
	var sources page.Line
	for _, name := range s.Sources {
		sources = append(sources, page.Mono(name))
	}
	return page.Facts{
		{Name: "Operator", Value: operator(s)},
		{Name: "Host", Value: page.Line{page.Strong(s.Host).Unfiltered(), page.Text("in"), page.Mono(s.Directory)}},
		modelFact(s),
		{Name: "Enforcement", Value: enforcement(s.Enforcement)},
		{
			Name: "Approvals",
			Value: page.Line{
				page.Text(when(s.Auto, "Run with --auto: ordinary questions were answered yes without a person.")),
			},
		},
		{Name: "Signed policy", Value: page.Line{page.Text(signedPolicy(s)).Unfiltered()}},
		{Name: "Policy", Value: page.Line{page.Faint("SHA-256"), page.Mono(s.Policy).Unfiltered()}},
		{Name: "Config", Value: sources},
		{Name: "Program", Value: page.Line{page.Text("ambit " + s.Version), page.Faint("(" + s.FrontEnd + ")")}},
	}
}

// signedPolicy is "" if none is on record. An older start has only the serial.
func signedPolicy(s *audit.Start) string {
	return cmp.Or(s.Signed, when(s.Serial > 0, fmt.Sprint("serial ", s.Serial)))
}

func modelFact(s *audit.Start) page.Fact {
	return page.Fact{
		Name: "Model", Value: page.Line{page.Mono(s.Model), page.Badge(page.Caution, when(s.OffHost, "off-host"))},
	}
}

// facts lists all the settings that the session ran with. A resumed session or a subagent may have had other settings
// than the first start.
func (rep *Report) facts() page.Facts {
	from, to := rep.first.Time.Truncate(time.Second), rep.last.Time.Truncate(time.Second)
	again := when(len(rep.starts) > 1, "(resumed "+english.Plural(len(rep.starts)-1, "time", "")+"; see the timeline)")
	all := page.Facts{
		{Name: "Session", Value: page.Line{page.Mono(rep.Session).Unfiltered(), page.Faint(again)}},
		{Name: "Time", Value: page.Line{
			page.Text(stamp(from) + " to " + stamp(to)), page.Faint("(" + to.Sub(from).String() + ")"),
		}},
	}
	for _, r := range rep.starts {
		all = append(all, startFacts(r.Start)...)
	}
	for _, s := range rep.steps {
		if s.Start != nil {
			all = append(all, modelFact(s.Start))
		} else if s.NamesOperator() {
			person := page.Strong(s.Event.Person).Unfiltered()
			all = append(all, page.Fact{Name: "Prompted by", Value: page.Line{person}})
		}
	}
	for _, s := range rep.policies {
		all = append(all, page.Fact{Name: "Signed policy", Value: page.Line{
			page.Text(s.Event.Detail).Unfiltered(), page.Faint("(from " + stamp(s.Time) + ")"),
		}})
	}
	var named tally[string, page.Facts]
	for _, fact := range all {
		seen := named.at(fact.Name)
		if !slices.ContainsFunc(*seen, func(f page.Fact) bool { return slices.Equal(f.Value, fact.Value) }) {
			*seen = append(*seen, fact)
		}
	}
	var facts page.Facts
	for _, name := range named.keys {
		facts = append(facts, *named.at(name)...)
	}
	return facts
}

func (s *step) label() page.Line { return page.Line{page.Text(strconv.Itoa(s.number))} }

func (s *step) subject() page.Line {
	return page.Line{
		page.Strong(s.Call.On).Unfiltered(),
		page.Faint(s.Call.Tool).Cut(maxCell), page.Mono(s.Call.Subject()).Cut(maxCell),
	}
}

// stepList is the numbers of the steps that something came up in.
type stepList []string

func (l *stepList) add(s *step) {
	if n := strconv.Itoa(s.number); len(*l) == 0 || (*l)[len(*l)-1] != n {
		*l = append(*l, n)
	}
}

func (l stepList) line() page.Line { return page.Line{page.Text(strings.Join(l, ", "))} }

func (rep *Report) reached() page.Table {
	var seen tally[string, stepList]
	for _, s := range rep.calls() {
		for _, name := range s.Call.Activity.Reached {
			if !onHost(name) {
				seen.at(name).add(s)
			}
		}
	}
	t := page.Table{Head: []string{"Commands connected to", "Steps"}}
	for _, name := range seen.keys {
		t.Rows = append(t.Rows, []page.Line{{page.Mono(name)}, seen.at(name).line()})
	}
	return t
}

// decided lists what was refused, and what was allowed to run unconfined.
func (rep *Report) decided() (refused, unconfined page.Table) {
	refused.Head, unconfined.Head = []string{"Step", "Call", "Why"}, []string{"Step", "Call", "Allowed"}
	for _, s := range rep.calls() {
		listed := false // A command is judged at its start and again at the door.
		for i, d := range s.Call.Decisions {
			switch {
			case calls.Refuses(d):
				why, v := decider(d), calls.Deciding(d)
				if len(v) > 0 && (i > 0 || v[0].Permission == "bash" && v[0].Resource != s.Call.Title) {
					why = slices.Concat(page.Line{page.Text("its")}, request(v[0]), why)
				}
				refused.Rows = append(refused.Rows, []page.Line{s.label(), s.subject(), why})
			case d.Allowed && d.Unconfined && !listed:
				listed, unconfined.Rows = true, append(unconfined.Rows, []page.Line{s.label(), s.subject(), decider(d)})
			}
		}
	}
	return refused, unconfined
}

func (rep *Report) summary() []page.Block {
	all := rep.calls()
	refused, unconfined := rep.decided()
	changed := changesOf(all)
	count := func(outcomes ...calls.Outcome) (n int) {
		for _, s := range all {
			if slices.Contains(outcomes, s.Call.Outcome()) {
				n++
			}
		}
		return n
	}
	blocks := []page.Block{page.Heading("Summary"), page.Figures{
		{N: len(all), Label: "Calls proposed"},
		{N: changed.count(), Text: changed.figure(), Label: "Files changed", Tone: page.Accent},
		{N: count(calls.Denied, calls.PartlyDenied), Label: "Refused", Tone: page.Bad},
		{N: count(calls.Failed, calls.CutShort), Label: "Failed or cut short", Tone: page.Caution},
		{N: len(unconfined.Rows), Label: "Ran unconfined", Tone: page.Caution},
		{N: rep.offHost(), Text: when(len(changed.unrecorded) > 0, atLeast(rep.offHost())),
			Label: "Outside destinations", Tone: page.Caution},
	}}
	blocks = append(blocks, rep.hosts()...)
	section := func(title, note string, tables ...page.Table) {
		blocks = append(blocks, page.Subheading(title))
		tables = slices.DeleteFunc(tables, func(t page.Table) bool { return len(t.Rows) == 0 })
		for _, t := range tables {
			blocks = append(blocks, folded(title, t)...)
		}
		if len(tables) == 0 && note == "" {
			note = "Nothing " + cmp.Or(when(rep.partial(), "in the records that can be read."), "on record.")
		}
		if note != "" {
			blocks = append(blocks, page.Line{page.Faint(note)})
		}
	}
	n := len(changed.unrecorded)
	unseen := when(n > 0, fmt.Sprintf("Not recorded for %s %s, which no supervisor is known to have seen in full.",
		english.PluralWord(n, "step", ""), strings.Join(changed.unrecorded, ", ")))
	short := when(changed.short, " Commands went past the recording limit, so the list may be short.")
	section("What changed", strings.TrimSpace(unseen+short), changed.table())
	section("What was refused", "", refused)
	const outside = "These ran outside the sandbox. Their text is on record, and their effects are not."
	section("What ran unconfined", when(len(unconfined.Rows) > 0, outside), unconfined)
	left, stayed := rep.outbound()
	section("What left the host", unseen, left, rep.reached())
	if len(stayed) > 0 {
		blocks = append(blocks, page.Subheading("Requests within the host"), stayed)
	}
	return blocks
}

// folded shows the first rows of a table, and folds the rest.
func folded(title string, t page.Table) []page.Block {
	if len(t.Rows) <= maxListed {
		return []page.Block{t}
	}
	rest := page.Table{Head: t.Head, Rows: t.Rows[maxListed:]}
	t.Rows = t.Rows[:maxListed]
	return []page.Block{t, page.Fold{Label: english.Plural(len(rest.Rows), "more row", ""), Of: title, Block: rest}}
}

// outbound sums the requests that left the host or were kept from it, and lists those to the host itself.
func (rep *Report) outbound() (t page.Table, stayed page.List) {
	t.Head = []string{"Destination", "Purpose", "Requests", "Bytes sent", "Secrets replaced"}
	for _, route := range rep.traffic.keys {
		v, place := rep.traffic.at(route), page.Badge(page.Bad, when(route.refused, "refused"))
		if !route.offHost && !route.refused {
			stayed = append(stayed, page.Line{
				page.Text(english.Plural(v.requests, route.purpose+" request", "") + " to"),
				page.Mono(route.destination).Unfiltered(),
			})
			continue
		}
		t.Rows = append(t.Rows, []page.Line{
			{page.Mono(route.destination).Unfiltered(), place}, {page.Text(route.purpose)},
			{page.Text(fmt.Sprint(v.requests))}, {page.Text(fmt.Sprint(v.bytes))},
			{page.Text(fmt.Sprint(v.redactions))},
		})
	}
	return t, stayed
}

func (rep *Report) integrity(redacted bool) []page.Block {
	state := page.Line{
		page.Badge(page.Good, "verified"),
		page.Text("The hash chain is intact from the log's first record to its head."),
	}
	var faults page.List
	if !rep.Intact() {
		state = page.Line{
			page.Badge(page.Bad, "does not verify"),
			page.Text(english.Plural(rep.chain.broken, "fault", "") + " found."),
		}
		for _, fault := range rep.chain.faults {
			faults = append(faults, page.Line{page.Mono(fault)})
		}
	}
	head := rep.chain.head
	purged := english.Plural(rep.chain.purged, "record", "") + " of the log, whose sessions can no longer be told"
	redaction := "None: this report may hold secrets."
	if redacted {
		redaction = "Recognised secrets are replaced by placeholders."
	}
	numbers := fmt.Sprintf("numbered from %d to %d", rep.first.Seq, rep.last.Seq)
	if rep.last.Seq == 0 {
		numbers = "not all in the chain yet, as the data folder cannot be written"
	}
	return []page.Block{page.Heading("Integrity"), page.Facts{
		{Name: "Audit log", Value: state},
		{Name: "Head", Value: page.Line{page.Mono(audit.Head{Seq: head.Seq, Hash: head.Hash}.String()).Unfiltered()}},
		{Name: "This session", Value: page.Line{page.Text(english.Plural(rep.records, "record", "") + ", " + numbers)}},
		{Name: "Purged", Value: page.Line{page.Text(when(rep.chain.purged > 0, purged))}},
		{Name: "Redaction", Value: page.Line{page.Text(redaction)}},
	}, faults, page.Line{
		page.Faint("Whoever controls the host can rewrite the whole log. Keep this head elsewhere, and"),
		page.Mono("ambit audit verify --against HEAD"), page.Faint("will show if that happens later."),
	}}
}
