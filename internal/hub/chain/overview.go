package chain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/record/audit"
)

// A Kind is what a record is about.
type Kind string

// The kinds that can be searched for. Other records have the name of their entry, or of why it is withheld.
const (
	Command  Kind = "command" // a command line that was proposed
	Denial   Kind = "denied"
	Approval Kind = "approved" // allowed by a person
	Pruned   Kind = "pruned"   // the hub has removed its body, and the records before it
)

// Kinds lists every Kind.
func Kinds() []Kind {
	return []Kind{
		Command, Denial, Approval, "allowed", "call", "session", "activity", "result", "event", "egress", "other",
		Kind(audit.Sealed), Kind(audit.Ephemeral), Kind(audit.Purged), Pruned, Kind(Damaged),
	}
}

// An Overview is what a list shows of a record, and what a search looks in.
type Overview struct {
	Kind    Kind
	Session string
	Summary string
	Detail  string
	People  string   // who answered or acted
	More    []string // searched, but not shown
}

// OverviewOf summarises e.
func OverviewOf(e audit.Entry) Overview {
	g := entryOverview(e)
	g.Session = e.Session
	return g
}

func entryOverview(e audit.Entry) Overview {
	switch {
	case e.Proposal != nil:
		return proposalOverview(e.Proposal)
	case e.Decision != nil:
		return decisionOverview(e.Decision)
	case e.Start != nil:
		s := e.Start
		return Overview{
			Kind: "session", Summary: s.User + " in " + s.Directory, Detail: join(" · ", s.FrontEnd, s.Model, s.From),
		}
	case e.Activity != nil:
		a := e.Activity
		return Overview{
			Kind:    "activity",
			Summary: join("\n", slices.Concat(a.Programs, a.Changing, a.Changed, a.Reached, a.Signalled)...),
		}
	case e.Result != nil:
		g := Overview{
			Kind:    "result",
			Summary: cmp.Or(e.Result.Error, e.Result.Summary),
			Detail:  fmt.Sprintf("%d ms", e.Result.Milliseconds),
		}
		if e.Result.Exit != nil {
			g.Detail = fmt.Sprintf("exit %d · %s", *e.Result.Exit, g.Detail)
		}
		return g
	case e.Event != nil:
		return Overview{Kind: "event", Summary: e.Event.What, Detail: e.Event.Detail, People: e.Event.Person}
	case e.Egress != nil && e.Egress.Refused:
		return Overview{
			Kind: Denial, Summary: e.Egress.Destination, Detail: "outside the perimeter · " + e.Egress.Purpose,
		}
	case e.Egress != nil:
		return Overview{
			Kind:    "egress",
			Summary: e.Egress.Destination,
			Detail:  fmt.Sprintf("%s · %d bytes", e.Egress.Purpose, e.Egress.Bytes),
		}
	}
	return Overview{Kind: "other"}
}

func proposalOverview(p *audit.Proposal) Overview {
	var input struct {
		Command string `json:"command"`
	}
	if p.Tool == "bash" && json.Unmarshal([]byte(p.Input), &input) == nil && input.Command != "" {
		return Overview{Kind: Command, Summary: input.Command, More: []string{p.Title}}
	}
	if p.Tool == "bash" || p.Tool == "exec" {
		return Overview{Kind: Command, Summary: cmp.Or(p.Title, p.Input), More: []string{p.Input}}
	}
	return Overview{Kind: "call", Summary: cmp.Or(p.Title, p.Input), Detail: p.Tool}
}

func decisionOverview(d *audit.Decision) Overview {
	g := Overview{Kind: "allowed", People: cmp.Or(join(", ", d.Approvers...), d.Person), More: []string{d.Person}}
	if !d.Allowed {
		g.Kind = Denial
	} else if d.By == audit.ByPerson {
		g.Kind = Approval
	}
	var resources []string
	var decisive audit.Verdict
	strictness := map[string]int{"allow": 1, "ask": 2, "deny": 3}
	for _, v := range d.Verdicts {
		resources = append(resources, v.Resource)
		if strictness[v.Action] > strictness[decisive.Action] {
			decisive = v
		}
	}
	g.Summary = join("\n", resources...)
	g.Detail = join(" · ", "by "+string(d.By), decisive.Rule, decisive.Source, d.Reason)
	return g
}

func join(sep string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(s string) bool { return s == "" }), sep)
}
