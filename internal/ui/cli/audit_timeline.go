package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"ambit/internal/record/audit"
	"ambit/internal/text"
	"ambit/internal/text/printable"
)

// A timeline prints audit records for people, under a heading for each run of one day and session.
type timeline struct {
	w       io.Writer
	heading string
	call    string // of the record before
}

func (t *timeline) add(r audit.Record) error {
	var b strings.Builder
	at := r.Time.Local()
	if heading := phrases("  ", at.Format("2006-01-02 MST"), r.Session); heading != t.heading {
		if t.heading != "" {
			b.WriteByte('\n')
		}
		t.heading = heading
		fmt.Fprintln(&b, printable.Line(heading))
	}
	kind, lines := describeRecord(r)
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

// describeRecord returns a word for r and at least one line about it.
func describeRecord(r audit.Record) (kind string, lines []string) {
	switch {
	case r.Withheld != "":
		return "record", []string{"(" + string(r.Withheld) + ")"}
	case r.Start != nil:
		s := r.Start
		return "start", []string{
			phrases(" ", s.User+"@"+s.Host, labelled("from ", s.From), labelled("in ", s.Directory)),
			phrases(", ", s.FrontEnd, labelled("agent ", r.Agent), labelled("subagent of ", s.Parent),
				labelled("model ", s.Model), wordIf(s.OffHost, "off-host"),
				wordIf(s.Auto, "--auto"), labelled("enforcement: ", s.Enforcement)),
		}
	case r.Proposal != nil:
		return "proposed", []string{r.Proposal.Tool + labelled(" on ", r.Host) + ": " +
			cmp.Or(r.Proposal.Title, r.Proposal.Input)}
	case r.Activity != nil:
		return "activity", describeActivity(r.Activity)
	case r.Decision != nil && lookedFirst(r.Decision):
		return "started", []string{"under look first: it pauses at its first change, connection or signal"}
	case r.Decision != nil && r.Decision.Allowed:
		return "allowed", describeDecision(r.Decision)
	case r.Decision != nil:
		return "DENIED", describeDecision(r.Decision)
	case r.Result != nil:
		kind, exit := "done", ""
		if r.Result.Exit != nil {
			exit = fmt.Sprint("exit ", *r.Result.Exit)
		}
		if r.Result.Error != "" || r.Result.Exit != nil && *r.Result.Exit != 0 {
			kind = "failed"
		}
		took := time.Duration(r.Result.Milliseconds) * time.Millisecond
		return kind, []string{phrases(", ", exit, wordIf(r.Result.Summary != exit, r.Result.Summary),
			wordIf(r.Result.OutputBytes > 0, fmt.Sprint(r.Result.OutputBytes, " bytes")), took.String(),
			r.Result.Error)}
	case r.Egress != nil:
		return describeEgress(r.Egress)
	case r.Event != nil:
		return "event", []string{phrases(": ", phrases(" by ", r.Event.What, r.Event.Person), r.Event.Detail)}
	}
	return "record", []string{"its content is not available"}
}

// lookedFirst reports whether a command started under look first, with its ask deferred. Any other ask is allowed by
// whoever answers it.
func lookedFirst(d *audit.Decision) bool {
	return d.Allowed && !d.Unconfined && d.By == audit.ByRule &&
		slices.ContainsFunc(d.Verdicts, func(v audit.Verdict) bool { return v.Action == "ask" })
}

func describeActivity(a *audit.Activity) (lines []string) {
	const shown = 4
	list := func(verb string, entries []string) {
		for _, entry := range entries[:min(len(entries), shown)] {
			lines = append(lines, verb+" "+excerpt(entry, 160))
		}
		if more := len(entries) - shown; more > 0 {
			lines[len(lines)-1] += fmt.Sprintf(", and %d more (see --json)", more)
		}
	}
	list("ran", a.Programs)
	list("about to change files in", a.Changing)
	list("changed", a.Changed)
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
	case audit.ByError:
		who = "after an error"
	}
	mark := wordIf(d.Unconfined, "UNCONFINED, ")
	lines := []string{mark + phrases(": ", who, d.Reason)}
	for _, p := range d.Always {
		lines = append(lines, fmt.Sprintf("always %s %s", p.Permission, cmp.Or(p.Only, p.Pattern)))
	}
	if d.Everything {
		lines = append(lines, "for everything that this command does")
	}
	// Only the strictest verdicts decided the outcome.
	deciding := d.Verdicts
	for _, action := range []string{"ask", "deny"} {
		with := slices.DeleteFunc(slices.Clone(d.Verdicts), func(v audit.Verdict) bool { return v.Action != action })
		if len(with) > 0 {
			deciding = with
		}
	}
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
