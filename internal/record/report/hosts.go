package report

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"ambit/internal/record/page"
)

// hosts sums up, host by host, the calls that went to other hosts.
func (rep *Report) hosts() []page.Block {
	type counts struct {
		steps, refused, failed []string
		changed                map[string]bool
	}
	var all tally[string, counts]
	for _, s := range rep.steps {
		if s.Host == "" {
			continue
		}
		c, n := all.at(s.Host), strconv.Itoa(s.number)
		c.steps = append(c.steps, n)
		if s.refused() {
			c.refused = append(c.refused, n)
		} else if s.result == nil || s.result.Error != "" {
			c.failed = append(c.failed, n)
		}
		if c.changed == nil {
			c.changed = map[string]bool{}
		}
		for _, name := range s.changed() {
			c.changed[name] = true
		}
	}
	if len(all.keys) == 0 {
		return nil
	}
	t := page.Table{Head: []string{"Host", "Steps", "Refused", "Failed or unknown", "Files changed"}}
	for _, name := range slices.Sorted(maps.Keys(all.values)) {
		c := all.at(name)
		list := func(steps []string) page.Line { return page.Line{page.Text(strings.Join(steps, ", "))} }
		t.Rows = append(t.Rows, []page.Line{
			{page.Strong(name).Unfiltered()}, list(c.steps), list(c.refused), list(c.failed),
			{page.Text(strconv.Itoa(len(c.changed)))},
		})
	}
	return []page.Block{page.Subheading("Hosts"), t, page.Line{
		page.Faint("The policy and enforcement above are the operator's. Decisions and effects are as each host"),
		page.Faint("reported them when a call ended. On a host, this gives its own account:"),
		page.Mono("ambit audit report " + rep.Session).Unfiltered(),
	}}
}

// onItsHost puts the step's host, if it has one, before each name.
func (s *step) onItsHost(names []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = when(s.Host != "", s.Host+":") + name
	}
	return names
}
