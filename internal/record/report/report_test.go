package report

import (
	"strings"
	"testing"

	"ambit/internal/record/audit"
	"ambit/internal/testkit"
)

func TestWhatLeftTheHost(t *testing.T) {
	entries := []audit.Entry{
		{Session: "a", Start: &audit.Start{Model: "near/m", Enforcement: "full"}},
		{Session: "a", Start: &audit.Start{Model: "far/m", OffHost: true, Enforcement: "full"}},
		{Session: "a", Egress: &audit.Egress{
			Destination: "model.example:443", Purpose: "model", Bytes: 10, Redactions: 1, OffHost: true,
		}},
		{Session: "a", Egress: &audit.Egress{
			Destination: "model.example:443", Purpose: "model", Bytes: 20, Redactions: 2, OffHost: true,
		}},
		{Session: "a", Egress: &audit.Egress{Destination: "127.0.0.1:11434", Purpose: "model"}},
		{Session: "a", Egress: &audit.Egress{Destination: "barred.example:443", OffHost: true, Refused: true}},
		{Session: "b", Egress: &audit.Egress{Destination: "other.example:443", OffHost: true}},
		{Session: "a", Proposal: &audit.Proposal{Tool: "bash"}},
		{
			Session: "a",
			Activity: &audit.Activity{
				Reached: []string{"192.0.2.9:22", "model.example:443 at 192.0.2.1:443", "127.0.0.1:80", "unix:/run/x"},
			},
		},
	}
	out := markdown(t, entries)
	top, rest, _ := strings.Cut(out, "## Summary")
	if !strings.Contains(top,
		"- Model: `near/m`\n- Model: `far/m` **off-host**\n- Enforcement: **full** · The kernel") ||
		strings.Count(top, "Enforcement") != 1 {
		t.Errorf("the top is to give each term once:\n%s", top)
	}
	left, _, _ := strings.Cut(rest, "### Requests within")
	if strings.Contains(left, "127.0.0.1") || strings.Contains(left, "unix:") {
		t.Errorf("this host is listed as outside:\n%s", left)
	}
	for _, want := range []string{
		"1 model request to `127.0.0.1:11434`",
		"| 1 | 0 | 0 | 0 | 0 | 2 |",
		"`model.example:443` | model | 2 | 30 | 3 |",
		"`barred.example:443` **refused**",
		"| `192.0.2.9:22` | 1 |",
	} {
		if got := out; !strings.Contains(got, want) || strings.Contains(got, "other.example") {
			t.Errorf("want %q, and nothing of another session, in\n%s", want, got)
		}
	}
}

func markdown(t *testing.T, entries []audit.Entry) string {
	rep, err := Read(func(yield func(audit.Record, error) bool) {
		for _, e := range entries {
			yield(audit.Record{Entry: e}, nil)
		}
	}, "a")
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := rep.Page(nil).Markdown(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestPoliciesAndPeopleThatCameDuringTheSession(t *testing.T) {
	policy := func(name string) audit.Entry {
		return audit.Entry{Event: &audit.Event{What: audit.PolicyChanged, Detail: name}}
	}
	start := audit.Entry{Session: "a", Start: &audit.Start{User: "bridge", Signed: "serial 2", Enforcement: "full"}}
	call := audit.Entry{Session: "a", Proposal: &audit.Proposal{Tool: "bash"}}
	out := markdown(t, []audit.Entry{
		policy("too early"), start, policy("serial 3"), policy("serial 3"),
		{Session: "a", Event: &audit.Event{What: audit.Prompted, Person: "Ann (discord:1)"}}, call,
		{Session: "a", Activity: &audit.Activity{Changed: []string{"/a"}, Omitted: 9}},
		policy("too soon"), start, call, policy("too late"),
	})
	top, rest, _ := strings.Cut(out, "## Summary")
	testkit.Contains(t, top, "Signed policy: serial 2\n- Signed policy: serial 3 (from ", "by: **Ann (discord:1)**")
	testkit.Contains(t, rest, "| at least 1 |")
	if strings.Count(rest, "serial 3") != 1 || strings.Contains(out, "too ") {
		t.Errorf("want the one policy that came while the session ran:\n%s", out)
	}
}
