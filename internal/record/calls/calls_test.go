package calls

import (
	"fmt"
	"testing"

	"ambit/internal/record/audit"
)

func fold(enforcement string, p audit.Proposal, entries ...audit.Entry) (s *Step) {
	var f Folder
	f.Add(audit.Record{Entry: audit.Entry{Start: &audit.Start{User: "ann@laptop as root", Enforcement: enforcement}}})
	for _, e := range append([]audit.Entry{{Proposal: &p}}, entries...) {
		s, _ = f.Add(audit.Record{Entry: e})
	}
	return s
}

func decision(allowed bool, permission, resource, action string) audit.Entry {
	return audit.Entry{Decision: &audit.Decision{
		By: audit.ByRule, Allowed: allowed,
		Verdicts: []audit.Verdict{{Permission: permission, Resource: resource, Action: action}},
	}}
}

func TestOutcomesAndChanges(t *testing.T) {
	type entries = []audit.Entry
	result := func(r audit.Result) audit.Entry { return audit.Entry{Result: &r} }
	did := func(program string, changed ...string) audit.Entry {
		return audit.Entry{Activity: &audit.Activity{Programs: []string{program}, Changed: changed}}
	}
	bash, edit := audit.Proposal{Tool: "bash"}, audit.Proposal{Tool: "edit", Diff: "--- a\n+++ a\n@@ -1 +1 @@\n"}
	allowed, denied := decision(true, "bash", "x", "allow"), decision(false, "bash", "x", "deny")
	mayEdit, done := decision(true, "edit", "/a", "allow"), result(audit.Result{})
	sed := did("/bin/sed -i", "/sedAb12Cd", "/a")
	sum := &audit.Changes{Edited: audit.Files{Count: 1, Names: []string{"/a"}}}
	unconfined := audit.Entry{Decision: &audit.Decision{Allowed: true, Unconfined: true}}
	for name, c := range map[string]struct {
		level    string
		proposal audit.Proposal
		entries  entries
		want     string
	}{
		"denied":        {"off", bash, entries{denied}, "denied: "},
		"partly denied": {"full", bash, entries{allowed, denied, done}, "partly denied: "},
		"exit code":     {"full", bash, entries{allowed, result(audit.Result{Exit: new(1)})}, "failed: "},
		"misfit edit":   {"full", edit, entries{{Decision: &audit.Decision{By: audit.ByError}}}, "failed: "},
		"unanswered":    {"full", bash, nil, "no result: "},
		"killed":        {"full", bash, entries{allowed, did("rm", "/a")}, "no result: 1 changed"},
		"old timeout": {
			"full", bash, entries{allowed, result(audit.Result{Error: "context canceled"})}, "cut short: ",
		},
		"summed up":     {"full", bash, entries{allowed, sed, result(audit.Result{Changes: sum})}, "ran: 1 edited"},
		"old sed":       {"full", bash, entries{allowed, sed, done}, "ran: 1 changed"},
		"not sed's":     {"full", bash, entries{allowed, did("touch", "/sediments"), done}, "ran: 1 changed"},
		"old edit":      {"off", edit, entries{mayEdit, done}, "ran: 1 edited"},
		"old bad edit":  {"full", edit, entries{mayEdit, result(audit.Result{Error: "full"})}, "failed: "},
		"no supervisor": {"off", bash, entries{allowed, done}, "ran: not recorded"},
		"unknown start": {"", bash, entries{allowed, done}, "ran: not recorded"},
		"second result": {"full", bash, entries{allowed, done, result(audit.Result{Error: "no"})}, "ran: "},
		"unconfined": {
			"full", bash, entries{allowed, sed, unconfined, done}, "ran: 1 changed, the rest not recorded",
		},
		"background job": {
			"full", bash, entries{allowed, result(audit.Result{Changes: sum}), did("x", "/a", "/b")},
			"ran: 1 edited, 1 changed",
		},
		"lost host": {"full", bash, entries{result(audit.Result{Summary: audit.OutcomeUnknown})}, "no result: "},
		"MCP": {
			"full", audit.Proposal{Tool: "db_drop"}, entries{decision(true, "db_drop", "*", "allow"), done},
			"ran: not recorded",
		},
	} {
		s := fold(c.level, c.proposal, c.entries...)
		if got := fmt.Sprint(s.Call.Outcome(), ": ", s.Call.Changes()); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if s.Operator != "ann@laptop" || s.User != "root" {
			t.Errorf("%s: %+v", name, s.Who)
		}
	}
}

func TestOnlyTheDeniedPartIsMarked(t *testing.T) {
	s := fold("full", audit.Proposal{Tool: "bash", Title: "form a; rm a && rm ab"},
		decision(false, "bash", "rm a", "deny"))
	if got := fmt.Sprint(s.Call.Pieces()); got != "[{form a;  false} {rm a true} { && rm ab false}]" {
		t.Error(got)
	}
}
