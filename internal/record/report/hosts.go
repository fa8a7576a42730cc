package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"ambit/internal/record/calls"
	"ambit/internal/record/page"
)

// hosts sums up, host by host, the calls that went to other hosts.
func (rep *Report) hosts() []page.Block {
	var all tally[string, []*step]
	for _, s := range rep.calls() {
		if host := s.Call.On; host != "" {
			*all.at(host) = append(*all.at(host), s)
		}
	}
	if len(all.keys) == 0 {
		return nil
	}
	t := page.Table{Head: []string{"Host", "Steps", "Refused", "Failed or unknown", "Files changed"}}
	for _, name := range slices.Sorted(maps.Keys(all.values)) {
		var steps, refused, failed stepList
		for _, s := range *all.at(name) {
			switch steps.add(s); s.Call.Outcome() {
			case calls.Ran:
			case calls.Denied, calls.PartlyDenied:
				refused.add(s)
			default:
				failed.add(s)
			}
		}
		changed := changesOf(*all.at(name))
		t.Rows = append(t.Rows, []page.Line{
			{page.Strong(name).Unfiltered()}, steps.line(), refused.line(), failed.line(),
			{page.Text(cmp.Or(changed.figure(), strconv.Itoa(changed.count())))},
		})
	}
	return []page.Block{page.Subheading("Hosts"), t, page.Line{
		page.Faint("The policy and enforcement above are the operator's. Decisions and effects are as each host"),
		page.Faint("reported them when a call ended. On a host, this gives its own account:"),
		page.Mono("ambit audit report " + rep.Session).Unfiltered(),
	}}
}
