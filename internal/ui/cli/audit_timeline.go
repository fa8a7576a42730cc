package cli

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"ambit/internal/record/audit"
	"ambit/internal/record/calls"
	"ambit/internal/text"
	"ambit/internal/text/printable"
)

// A timeline prints audit records for people, under a heading for each run of one day and session.
type timeline struct {
	w       io.Writer
	heading string
	call    string // of the record before
}

// A foldedRecord is a record with its call as that stood then, if it is of one.
type foldedRecord struct {
	audit.Record
	call *calls.Call
}

func foldRecords(records iter.Seq[audit.Record]) iter.Seq[foldedRecord] {
	return func(yield func(foldedRecord) bool) {
		var folder calls.Folder
		for r := range records {
			folded := foldedRecord{Record: r}
			if step, _ := folder.Add(r); step != nil && step.Call != nil {
				// A log can be long, so a call is kept only until it has ended.
				if c := step.Call; c.Result != nil || !c.Started() && len(c.Decisions) > 0 {
					folder.Forget(step)
				}
				folded.call = new(*step.Call)
			}
			if !yield(folded) {
				return
			}
		}
	}
}

func (t *timeline) add(r foldedRecord) error {
	var b strings.Builder
	at := r.Time.Local()
	if heading := phrases("  ", at.Format("2006-01-02 MST"), r.Session); heading != t.heading {
		if t.heading != "" {
			b.WriteByte('\n')
		}
		t.heading = heading
		fmt.Fprintln(&b, printable.Line(heading))
	}
	kind, lines := describeRecord(r.Record, r.call)
	if r.Proposal == nil && r.Call != "" && r.Call != t.call {
		lines[0] += " (call " + r.Call + ")"
	}
	t.call = r.Call
	number := fmt.Sprint(r.Seq)
	if r.Seq == 0 { // it is in a spare folder
		number = "waits"
	}
	margin := fmt.Sprintf("%s %5s  %-8s ", at.Format(time.TimeOnly), number, kind)
	for _, line := range lines {
		fmt.Fprintf(&b, "%s%s\n", margin, excerpt(line, 400))
		margin = strings.Repeat(" ", len(margin))
	}
	_, err := io.WriteString(t.w, b.String())
	return err
}

// describeRecord returns a word for r and at least one line about it. If r is of a call, call is all of that so far.
func describeRecord(r audit.Record, call *calls.Call) (kind string, lines []string) {
	switch {
	case r.Withheld != "":
		return "record", []string{"(" + string(r.Withheld) + ")"}
	case r.Start != nil:
		s := r.Start
		return "start", []string{
			phrases(" ", s.User+"@"+s.Host, labelled("from ", s.From), labelled("in ", s.Directory)),
			phrases(", ", s.FrontEnd, labelled("agent ", r.Agent), labelled("subagent of ", s.Parent),
				labelled("model ", s.Model), wordIf(s.OffHost, "off-host"),
				wordIf(s.Auto, "--auto"), labelled("enforcement: ", s.Enforcement),
				labelled("signed policy: ", s.Signed)),
		}
	case r.Proposal != nil:
		return "proposed", []string{
			call.Tool + labelled(" on ", r.Host) + ": " + call.Subject() +
				wordIf(call.Author != "", "  (typed by "+call.Author+")"),
		}
	case r.Activity != nil:
		return "activity", describeActivity(r.Activity, call)
	case r.Decision != nil && calls.LookedFirst(*r.Decision):
		return "started", []string{"under look first: it pauses at its first change, connection or signal"}
	case r.Decision != nil && r.Decision.Allowed:
		return "allowed", describeDecision(r.Decision)
	case r.Decision != nil && calls.Refuses(*r.Decision):
		return "DENIED", describeDecision(r.Decision)
	case r.Decision != nil:
		return "failed", []string{wordIf(!call.Started(), "not started: ") + r.Decision.Reason}
	case r.Result != nil:
		return describeResult(r.Result, call)
	case r.Egress != nil:
		return describeEgress(r.Egress)
	case r.Event != nil:
		return "event", []string{phrases(": ", phrases(" by ", r.Event.What, r.Event.Person), r.Event.Detail)}
	}
	return "record", []string{"its content is not available"}
}

func describeResult(r *audit.Result, call *calls.Call) (kind string, lines []string) {
	outcome, exit := call.Outcome(), ""
	switch outcome {
	case calls.Ran:
		kind, outcome = "done", ""
	case calls.Failed:
		kind, outcome = "failed", ""
	default:
		kind = "ended"
	}
	if r.Exit != nil {
		exit = fmt.Sprint("exit ", *r.Exit)
	}
	took := time.Duration(r.Milliseconds) * time.Millisecond
	lines = []string{phrases(", ", string(outcome), exit, wordIf(r.Summary != exit, r.Summary),
		wordIf(r.OutputBytes > 0, fmt.Sprint(r.OutputBytes, " bytes")), took.String(), r.Error)}
	changes := call.Changes()
	for _, g := range changes.Groups {
		if g.Verb == calls.Changed && r.Changes == nil && len(call.Activity.Changed) > 0 {
			continue // Its activity has said as much.
		}
		lines = append(lines, firstFew(string(g.Verb), g.Names, g.Count)...)
	}
	if changes.Unrecorded {
		lines = append(lines, "changes not recorded: no supervisor is known to have seen it all")
	}
	return kind, lines
}

// firstFew gives a line for each of the first entries of a list that has count in all.
func firstFew(verb string, entries []string, count int) (lines []string) {
	const shown = 4
	for _, entry := range entries[:min(len(entries), shown)] {
		lines = append(lines, verb+" "+excerpt(entry, 160))
	}
	if more := count - len(lines); more > 0 && len(lines) > 0 {
		lines[len(lines)-1] += fmt.Sprintf(", and %d more (see --json)", more)
	}
	return lines
}

func describeActivity(a *audit.Activity, call *calls.Call) (lines []string) {
	list := func(verb string, entries []string) { lines = append(lines, firstFew(verb, entries, len(entries))...) }
	list("ran", a.Programs)
	list("about to change files in", a.Changing)
	temporary := func(name string) bool { return calls.Temporary(name, call.Activity.Programs) }
	list("changed", slices.DeleteFunc(slices.Clone(a.Changed), temporary))
	if slices.ContainsFunc(a.Changed, temporary) {
		lines = append(lines, "used a temporary file")
	}
	list("reached", a.Reached)
	list("signalled", a.Signalled)
	if a.Omitted > 0 || len(lines) == 0 {
		lines = append(lines, fmt.Sprintf("%d more were past the limit, and not recorded", a.Omitted))
	}
	return lines
}

func describeDecision(d *audit.Decision) []string {
	const maxVerdicts = 5
	who := "by " + string(d.By)
	switch d.By {
	case audit.ByPerson:
		who = "by " + cmp.Or(d.Person, "a person")
	case audit.ByAuto:
		who = "by --auto"
	case audit.ByNobody:
		who = "with nobody to ask"
	}
	mark := wordIf(d.Unconfined, "UNCONFINED, ")
	lines := []string{mark + phrases(": ", who, d.Reason)}
	for _, p := range d.Always {
		lines = append(lines, fmt.Sprintf("always %s %s", p.Permission, cmp.Or(p.Only, p.Pattern)))
	}
	if d.Everything {
		lines = append(lines, "for everything that this command does")
	}
	deciding := calls.Deciding(*d)
	for _, v := range deciding[:min(len(deciding), maxVerdicts)] {
		rule := phrases(" ", v.Rule, wordIf(v.Source != "", "("+v.Source+")"), labelled("guarded: ", v.Guard))
		if len(d.Verdicts) == 1 && len(lines) == 1 && d.By == audit.ByRule && d.Allowed {
			return []string{mark + "by rule " + rule}
		}
		resource := phrases(" at ", wordIf(v.Host != v.Resource, v.Host), v.Resource)
		lines = append(lines, fmt.Sprintf("%s %s <- %s", v.Permission, excerpt(resource, 160), rule))
	}
	if more := len(deciding) - maxVerdicts; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more (see --json)", more))
	}
	return lines
}

// phrases joins those of parts that are not empty.
func phrases(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

func labelled(label, value string) string { return wordIf(value != "", label+value) }

func wordIf(ok bool, word string) string {
	if !ok {
		return ""
	}
	return word
}

// excerpt returns s as one printable line, and says how much it left out past limit characters.
func excerpt(s string, limit int) string {
	if head := text.FirstChars(s, limit); head != s {
		return fmt.Sprintf("%s… (+%d bytes)", printable.Line(head), len(s)-len(head))
	}
	return printable.Line(s)
}
