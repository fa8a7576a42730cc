package db_test

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/chain"
	"ambit/internal/hub/db"
	"ambit/internal/hub/hubtest"
	"ambit/internal/record/audit"
	"ambit/internal/record/calls"
	"ambit/internal/testkit"
)

// listed describes the steps that f picks, oldest first.
func (s store) listed(f db.Filter) string {
	var lines []string
	for _, step := range slices.Backward(must(s.Steps(s.Context(), f, db.Cursor{}, 100))) {
		line := fmt.Sprintf("%s/%s %s", step.Operator, step.User, step.Outcome())
		if c := step.Call; c != nil {
			line += fmt.Sprintf(" %s [%s] %v %s", c.Subject(), c.Changes(), c.Approvers(), c.TypedBy())
		}
		if step.Subagent() {
			line += "subagent"
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return strings.Join(lines, "\n")
}

func incident() []audit.Entry {
	child := func(e audit.Entry) audit.Entry { e.Session = "ses_2"; return e }
	edited := &audit.Changes{Edited: audit.Files{Count: 1, Names: []string{"/etc/app.conf"}}}
	return []audit.Entry{
		{Session: "ses_1", Start: &audit.Start{User: "Ann as root", Enforcement: "full"}},
		hubtest.Command("rm -rf data"), hubtest.Denial("rm -rf data", "rm *"),
		{Session: "ses_1", Proposal: &audit.Proposal{
			Tool: "edit", Title: "app.conf", Diff: "@@\n kept\n+Workers = 16\n",
		}},
		child(audit.Entry{Start: &audit.Start{User: "Ann as root", Parent: "ses_1", Enforcement: "off"}}),
		child(hubtest.Command("make")),
		hubtest.Approval("app.conf", "Lee"), {Session: "ses_1", Result: &audit.Result{Changes: edited}},
		child(hubtest.Approval("make", "Sam")), child(audit.Entry{Result: &audit.Result{Exit: new(2)}}),
	}
}

func stepsDoNotDependOnBatches(s store) {
	const want = "Ann/root denied rm -rf data [] []\nAnn/root ran app.conf [1 edited] [Lee]\n" +
		"Ann/root failed make [not recorded] [Sam] subagent"
	lines := hubtest.Log(s, incident()...)
	for size := 1; size <= len(lines); size++ {
		host := s.host(fmt.Sprint("Web-", size))
		for some := range slices.Chunk(lines, size) {
			s.ship(host, some...)
			s.ship(host, some...)
		}
		equal(s, fmt.Sprint("in batches of ", size), s.listed(db.Filter{Host: host}), want)
		equal(s, "steps of the session", len(must(s.Session(s.Context(), host, "ses_1", 0, 100))), 5)
		equal(s, "found by its result", s.count(db.Filter{Host: host, Text: "/etc/app", Person: "lee"}), 1)
	}
}

func operatorsInDiscord(s store) {
	said := func(what, person string) audit.Entry {
		return audit.Entry{Session: "ses_1", Event: &audit.Event{What: what, Person: person}}
	}
	inChild, typed := hubtest.Command("c"), hubtest.Command("d")
	inChild.Session, typed.Proposal.Author = "ses_2", "Kim (discord:3)"
	lines := hubtest.Log(s,
		audit.Entry{Session: "ses_1", Start: &audit.Start{User: "bridge"}},
		said(audit.Prompted, "Ann (discord:1)"), said("share", "Kim (discord:3)"), hubtest.Command("a"),
		said(audit.Prompted, "lee as root (discord:2)"), hubtest.Command("b"),
		audit.Entry{Session: "ses_2", Start: &audit.Start{User: "bridge", Parent: "ses_1"}}, inChild, typed,
		audit.Entry{Session: "ses_1", Start: &audit.Start{User: "sam as root"}}, hubtest.Command("e"))
	for _, size := range []int{1, 3, len(lines)} {
		host := s.host(fmt.Sprint("chat-", size))
		for some := range slices.Chunk(lines, size) {
			s.ship(host, some...)
		}
		equal(s, "the calls", s.listed(db.Filter{Host: host, Outcome: calls.NoResult}),
			`Ann (discord:1)/bridge no result a [] []
lee as root (discord:2)/bridge no result b [] []
lee as root (discord:2)/bridge no result c [] [] subagent
Kim (discord:3)/bridge no result d [] [] Kim (discord:3)
sam/root no result e [] []`)
	}
}

func longCallIDs(s store) {
	on := func(host string, e audit.Entry) audit.Entry {
		e.Call, e.Host = strings.Repeat("x", 200)+"@"+host, host
		return e
	}
	s.ship(s.host("a"), hubtest.Log(s, on("a", hubtest.Command("x")), on("b", hubtest.Command("y")),
		on("a", hubtest.Denial("x", "*")))...)
	equal(s, "the calls", s.listed(db.Filter{}), "/ denied x [] []\n/ no result y [] []")
}

func (s store) count(f db.Filter) int { return len(must(s.Steps(s.Context(), f, db.Cursor{}, 1000))) }

func stepsAreFiltered(s store) {
	s.ship(s.host("Wéb-1"), hubtest.Log(s, incident()...)...)
	s.ship(s.host("db-1"), hubtest.Log(s, hubtest.Command("100% '; --"+strings.Repeat("é", 1<<17)+"needle"))...)
	clock := func(from, to time.Duration) db.Hours {
		at := time.Now().UTC()
		return must(db.ParseHours(at.Add(from).Format("15:04"), at.Add(to).Format("15:04")))
	}
	for f, want := range map[db.Filter]int{
		{}: 4, {Host: "WÉB"}: 3, {Host: "-1"}: 4, {Host: "%"}: 0, {Host: "\x00\xff", Person: "\x00", Text: "\xff"}: 0,
		{Person: "aNN"}: 3, {Person: "sam"}: 1, {Person: "root"}: 3, {Outcome: calls.Denied}: 1,
		{Outcome: calls.NoResult}: 1, {Text: "workers = 16"}: 1, {Text: "kept"}: 0, {Text: "rm *"}: 1, {Text: "%"}: 1,
		{Text: "NEEDLE"}: 1, {Text: "ses_2"}: 1, {Until: time.Now().Add(-time.Hour)}: 0,
		// One of each pair passes midnight.
		{Hours: clock(-time.Hour, time.Hour)}: 4, {Hours: clock(time.Hour, -time.Hour)}: 0,
		{Hours: clock(2*time.Hour, time.Hour)}: 4, {Hours: clock(time.Hour, 2*time.Hour)}: 0,
	} {
		equal(s, fmt.Sprintf("%+v", f), s.count(f), want)
	}
	var out bytes.Buffer
	s.ok(s.ExportSteps(s.Context(), db.Filter{Person: "lee"}, &out))
	equal(s, "records exported of one call", bytes.Count(out.Bytes(), []byte("\n")), 3)
}

func pruningReachesSteps(s store) {
	host, lines := s.host("a"), hubtest.Log(s, incident()...)
	s.ship(host, lines[:4]...) // It ends with the edit's proposal, whose header stays.
	then := time.Now()
	s.ship(host, lines[4:]...)
	must(s.Prune(s.Context(), "", then))
	equal(s, "what is left", s.listed(db.Filter{}), "Ann/root failed make [not recorded] [Sam] subagent")
	must(s.Prune(s.Context(), "", time.Now()))
	equal(s, "steps", s.count(db.Filter{})+len(must(s.Session(s.Context(), host, "ses_1", 0, 100))), 0)
}

func withheldSteps(s store) {
	lines := hubtest.Write(s, s.TempDir(), audit.Options{Ephemeral: true}, incident()...)
	host := s.host("a")
	s.ship(host, lines...)
	n := 0
	for _, step := range must(s.Session(s.Context(), host, "ses_1", 0, 100)) {
		equal(s, "the outcome", step.Outcome(), "ephemeral")
		n += len(step.Records)
	}
	equal(s, "records in the session, its subagent's too", n, len(lines))
}

func reportedDamage(s store) {
	host, lines := s.host("a"), hubtest.Log(s, hubtest.Commands(3)...)
	s.ship(host, lines...)
	edited := bytes.Replace(bytes.TrimSpace(lines[1]), []byte("app-1"), []byte("alibi"), 1)
	faults := []hubapi.Damage{
		{Seq: 2, Problem: "changed", Line: edited},
		{Seq: 1, Problem: "missing", Line: bytes.TrimSpace(lines[1])},
	}
	equal(s, "raised", len(must(s.FlagDamage(s.Context(), host, "", faults))), 2)
	flags := must(s.Flags(s.Context(), host, 10))
	exhibits := must(s.Exhibits(s.Context(), flags[1]))
	if len(exhibits) != 4 || !bytes.Equal(exhibits[3].Line, faults[0].Line) {
		s.Errorf("exhibits: %v", exhibits)
	}
	s.ok(s.ClearFlags(s.Context(), host, flags[0].ID, "kim"))
	equal(s, "raised again", len(must(s.FlagDamage(s.Context(), host, "", faults))), 0)
	equal(s, "open", fmt.Sprint(must(s.OpenFlags(s.Context()))[host]), "[{altered 1}]")
	equal(s, "on record", s.count(db.Filter{Person: "kim", Text: "flag cleared"}), 1)
	equal(s, "the head", must(s.Head(s.Context(), host, "")), headOf(lines[2]))
}

// The first release's ambit and ambit-hub wrote both databases, from one scripted session and one `ambit exec`. The
// host then began a new log. The second file is pg_dump's.
func TestAVersion2DatabaseUpgrades(t *testing.T) {
	unpacked := func(name string) []byte {
		return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile("testdata/" + name)))))))
	}
	for name, restore := range map[string]func(*testing.T) string{
		"SQLite": func(t *testing.T) string {
			path := t.TempDir() + "/hub.db"
			testkit.Must(t, os.WriteFile(path, unpacked("version2.db.gz"), 0o600))
			return path
		},
		"PostgreSQL": func(t *testing.T) string {
			server := testkit.Postgres(t)
			raw := must(sql.Open("pgx", server))
			defer raw.Close()
			must(raw.Exec(string(unpacked("version2.sql.gz"))))
			return server
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := store{T: t, location: restore(t)}.replica().replica()
			testkit.Contains(t, s.listed(db.Filter{}), `ann/root denied ls && rm -rf data [] []
ann/root ran sed -i s/debug/warn/ app.conf [1 changed] []
ann/root ran app.conf [] []
ann/root failed app.conf [] []
ann/root ran app.conf [1 edited] []`, "ran uname -s [] [] subagent", "ran touch typed.txt [1 changed] [] ann as root")
			equal(t, "found by changed text", s.count(db.Filter{Text: "workers = 16", Host: "WEB"}), 1)
			equal(t, "records found by text", s.found(db.Query{Text: "uname -s", Kind: chain.Command}), 1)
			flags := must(s.Flags(t.Context(), "", 10))
			restart := flags[slices.IndexFunc(flags, func(f db.Flag) bool { return f.Fault == chain.Restart })]
			if e := must(s.Exhibits(t.Context(), restart)); len(e) < 2 || e[0].Seq != 1 || e[1].Seq != 1 {
				t.Errorf("an old flag does not lead to both first records: %v", e)
			}
			s.ship(s.host("new"), hubtest.Log(t, incident()...)...)
			equal(t, "new calls", s.count(db.Filter{Host: "new"}), 3)
		})
	}
}
