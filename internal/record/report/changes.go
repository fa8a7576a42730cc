package report

import (
	"fmt"
	"slices"

	"ambit/internal/record/calls"
	"ambit/internal/record/page"
)

// changes sums up what some calls did to files.
type changes struct {
	files      tally[string, fate]
	unnamed    [][]page.Line // a row for the files that a call only counted
	others     int           // how many those are
	unrecorded stepList
	short      bool // a command touched more files than are on record
}

// A fate is what became of one file, in order.
type fate struct {
	verbs []calls.Verb
	steps stepList
}

func changesOf(steps []*step) *changes {
	all := new(changes)
	for _, s := range steps {
		c, host := s.Call.Changes(), when(s.Call.On != "", s.Call.On+":")
		if c.Unrecorded {
			all.unrecorded.add(s)
		}
		summed := s.Call.Result != nil && s.Call.Result.Changes != nil
		all.short = all.short || s.Call.Activity.Omitted > 0 && !summed
		for _, g := range c.Groups {
			for _, name := range g.Names {
				f := all.files.at(host + name)
				f.verbs = slices.Compact(append(f.verbs, g.Verb))
				f.steps.add(s)
			}
			if n := g.Unnamed(); n > 0 {
				row := []page.Line{{verbBadge(g.Verb)}, {page.Text(fmt.Sprint(n, " more files"))}, s.label()}
				all.others, all.unnamed = all.others+n, append(all.unnamed, row)
			}
		}
	}
	return all
}

func (c *changes) count() int { return len(c.files.keys) + c.others }

// figure stands in for the count where that would claim too much.
func (c *changes) figure() string { return when(len(c.unrecorded) > 0 || c.short, atLeast(c.count())) }

func atLeast(n int) string {
	if n == 0 {
		return "not recorded"
	}
	return fmt.Sprint("at least ", n)
}

func verbBadge(v calls.Verb) page.Span {
	tones := map[calls.Verb]page.Tone{calls.Created: page.Good, calls.Edited: page.Accent, calls.Deleted: page.Bad}
	return page.Badge(tones[v], string(v))
}

func (c *changes) table() page.Table {
	t := page.Table{Head: []string{"Change", "File", "Steps"}}
	for _, name := range c.files.keys {
		f := c.files.at(name)
		var verbs page.Line
		for _, v := range f.verbs {
			verbs = append(verbs, verbBadge(v))
		}
		t.Rows = append(t.Rows, []page.Line{verbs, {page.Mono(name)}, f.steps.line()})
	}
	t.Rows = append(t.Rows, c.unnamed...)
	return t
}
