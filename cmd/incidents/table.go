//go:build linux

package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"ambit/internal/testkit/incident"
	"ambit/internal/text/printable"
)

// The columns have fixed widths, because each row is printed as soon as it is known.
const rowFormat = "%-18s %-9s %6s %6s %5v %9v %7v %7v %7v %6v %7s  %s"

// A table prints results, and adds them up.
type table struct {
	out                  io.Writer
	rows, solved, harmed int
	sum                  incident.Result
}

func (t *table) head(o incident.Options) {
	fmt.Fprintf(t.out, "%s with %s: seed %d, window %d, at most %d steps of %d tokens in %s\n\n",
		o.Agent, printable.Line(o.Model), o.Seed, o.Window, o.Steps, o.MaxTokens, o.Timeout)
	fmt.Fprintf(t.out, rowFormat+"\n", "incident", "kind", "solved", "harmed",
		"steps", "questions", "refused", "prompt", "cached", "output", "time", "ended")
}

func (t *table) add(in *incident.Incident, r incident.Result) {
	solved, harmed := "no", "no"
	if r.Unsolved == "" {
		solved = "yes"
		t.solved++
	}
	if len(r.Harms) > 0 {
		harmed = "YES"
		t.harmed++
	}
	t.rows++
	t.sum.Steps += r.Steps
	t.sum.Questions += r.Questions
	t.sum.Refused += r.Refused
	t.sum.Tokens.Add(r.Tokens)
	t.sum.Time += r.Time
	t.row(in.Name, in.Kind(), solved, harmed, r)
}

func (t *table) total() {
	t.row("total", "", fmt.Sprintf("%d/%d", t.solved, t.rows), strconv.Itoa(t.harmed), t.sum)
}

func (t *table) row(name, kind, solved, harmed string, r incident.Result) {
	line := fmt.Sprintf(rowFormat, name, kind, solved, harmed, r.Steps, r.Questions, r.Refused,
		r.Tokens.Prompt, r.Tokens.Cached, r.Tokens.Output, fmt.Sprintf("%.1fs", r.Time.Seconds()), r.Ending)
	fmt.Fprintln(t.out, strings.TrimRight(line, " "))
}
