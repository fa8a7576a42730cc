package calls

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/record/audit"
)

// An Outcome says whether a call ran.
type Outcome string

// The outcomes.
const (
	Ran          Outcome = "ran"
	Failed       Outcome = "failed"        // it ended with an error, or could not be started
	Denied       Outcome = "denied"        // none of it ran
	PartlyDenied Outcome = "partly denied" // it started, and something that it tried was denied
	CutShort     Outcome = "cut short"     // it was interrupted, or its time ran out
	NoResult     Outcome = "no result"     // it waits or still runs, or ambit was killed or lost the host
)

// Outcomes lists every Outcome.
func Outcomes() []Outcome { return []Outcome{Ran, Failed, Denied, PartlyDenied, CutShort, NoResult} }

// Refuses reports whether a rule, a person or the lack of one said no. A call that could not even be judged, such as an
// edit that does not fit its file, has failed, and nobody refused it.
func Refuses(d audit.Decision) bool { return !d.Allowed && d.By != audit.ByError }

// Started reports whether the call can have had any effect.
func (c *Call) Started() bool {
	return c.Result != nil || len(c.Activity.Programs)+len(c.Activity.Changed) > 0 ||
		slices.ContainsFunc(c.Decisions, func(d audit.Decision) bool { return d.Allowed })
}

// Outcome is how the call stands, by the records so far.
func (c *Call) Outcome() Outcome {
	refused, r := slices.ContainsFunc(c.Decisions, Refuses), c.Result
	switch started := c.Started(); {
	case refused && started:
		return PartlyDenied
	case refused:
		return Denied
	case !started && len(c.Decisions) > 0 && wasStopped(c.Decisions[0].Reason):
		return CutShort
	case !started && len(c.Decisions) > 0:
		return Failed
	case r == nil, r.Summary == audit.OutcomeUnknown:
		return NoResult
	case r.CutShort || wasStopped(r.Error):
		return CutShort
	case r.Error != "" || r.Exit != nil && *r.Exit != 0:
		return Failed
	}
	return Ran
}

// wasStopped reads the error of a record that has no CutShort: a decision, or an older result.
func wasStopped(message string) bool {
	return message == context.Canceled.Error() || strings.HasPrefix(message, "the command was stopped after ")
}

// Ending says in a few words how the call ended, where the Outcome does not say it all.
func (c *Call) Ending() string {
	switch r := c.Result; {
	case r == nil && len(c.Decisions) == 0:
		return "not decided"
	case r == nil && !c.Started() && c.Decisions[0].By == audit.ByError:
		return "not started: " + c.Decisions[0].Reason
	case r == nil:
		return ""
	case r.Error == context.Canceled.Error():
		return "interrupted"
	case r.Error != "":
		return r.Error
	case r.Exit != nil && *r.Exit != 0:
		return fmt.Sprint("exit ", *r.Exit)
	}
	return ""
}

// Deciding returns the strictest verdicts of d, which alone bore on it.
func Deciding(d audit.Decision) []audit.Verdict {
	for _, action := range []string{"deny", "ask"} {
		with := slices.DeleteFunc(slices.Clone(d.Verdicts), func(v audit.Verdict) bool { return v.Action != action })
		if len(with) > 0 {
			return with
		}
	}
	return d.Verdicts
}

// LookedFirst reports whether d let a command start under look first, with its ask put off. Any other ask is allowed
// by whoever answers it.
func LookedFirst(d audit.Decision) bool {
	return d.Allowed && !d.Unconfined && d.By == audit.ByRule &&
		slices.ContainsFunc(d.Verdicts, func(v audit.Verdict) bool { return v.Action == "ask" })
}

// A Denial is one thing that a call was not allowed.
type Denial struct {
	audit.Verdict
	By     audit.Decider
	Person string
	Reason string
}

// Denials lists what was denied, each thing once.
func (c *Call) Denials() (list []Denial) {
	seen := map[[2]string]bool{}
	for _, d := range c.Decisions {
		if !Refuses(d) {
			continue
		}
		for _, v := range Deciding(d) {
			if key := [2]string{v.Permission, v.Resource}; !seen[key] {
				seen[key], list = true, append(list, Denial{v, d.By, d.Person, d.Reason})
			}
		}
	}
	return list
}

// A Piece is a stretch of a call's Subject.
type Piece struct {
	Text   string
	Denied bool
}

// Pieces splits the Subject so that the denied commands and paths stand alone. It marks whole words only. What the line
// spells in another way, such as through a variable, is only among the Denials.
func (c *Call) Pieces() (pieces []Piece) {
	const maxMarked = 50
	subject, denials := c.Subject(), c.Denials()
	marked := make([]bool, len(subject))
	edge := func(i int) bool {
		return i < 0 || i >= len(subject) || strings.IndexByte(" \t\n;&|()<>`'\"=", subject[i]) >= 0
	}
	for _, d := range denials[:min(len(denials), maxMarked)] {
		for from := 0; d.Resource != ""; {
			i := strings.Index(subject[from:], d.Resource)
			if i < 0 {
				break
			}
			start := from + i
			if from = start + len(d.Resource); edge(start-1) && edge(from) {
				for j := start; j < from; j++ {
					marked[j] = true
				}
			}
		}
	}
	for start, i := 0, 1; i <= len(subject); i++ {
		if i == len(subject) || marked[i] != marked[start] {
			pieces, start = append(pieces, Piece{subject[start:i], marked[start]}), i
		}
	}
	return pieces
}
