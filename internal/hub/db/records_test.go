package db_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"filippo.io/age"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/chain"
	"ambit/internal/hub/db"
	"ambit/internal/hub/hubtest"
	"ambit/internal/record/audit"
	"ambit/internal/record/seal"
)

func batch(host string, lines [][]byte) db.Batch {
	b := db.Batch{Host: host}
	for _, l := range lines {
		b.Lines = append(b.Lines, chain.Parse(l[:len(l)-1]))
	}
	return b
}

func (s store) ship(host string, lines ...[]byte) hubapi.Receipt {
	return must(s.Ingest(s.Context(), batch(host, lines)))
}

func headOf(line []byte) hubapi.Head {
	var h hubapi.Head
	if err := json.Unmarshal(line, &h); err != nil {
		panic(err)
	}
	return h
}

// holds checks that the export has these very lines of a host, and no others.
func (s store) holds(host string, want ...[]byte) {
	s.Helper()
	var out bytes.Buffer
	s.ok(s.Export(s.Context(), db.Query{Host: host}, &out))
	var got [][]byte
	for line := range bytes.Lines(out.Bytes()) {
		var e struct {
			Record json.RawMessage
			Base64 []byte
		}
		s.ok(json.Unmarshal(line, &e))
		got = append(got, slices.Concat(e.Record, e.Base64, []byte("\n")))
	}
	if !slices.EqualFunc(got, want, bytes.Equal) {
		s.Errorf("the export has %d lines, which are not the %d wanted", len(got), len(want))
	}
}

func (s store) flagged(host string, want ...chain.Fault) {
	s.Helper()
	flags := must(s.Flags(s.Context(), host, 100))
	var got []chain.Fault
	for _, f := range slices.Backward(flags) {
		got = append(got, f.Fault)
	}
	if !slices.Equal(got, want) {
		s.Errorf("flags: got %v, want %v", flags, want)
	}
}

func retriesStoreOnce(s store) {
	replicas, host := []store{s, s.replica()}, s.host("a")
	lines := hubtest.Log(s, hubtest.Commands(120)...)
	var stored atomic.Int64
	race(6, func(i int) {
		for some := range slices.Chunk(lines, 7+11*i) {
			stored.Add(int64(replicas[i%2].ship(host, some...).Stored))
		}
	})
	equal(s, "lines reported as stored", stored.Load(), 120)
	late := s.ship(host, lines[3], lines[3], lines[90])
	equal(s, "lines known", late.Known, 3)
	equal(s, "the head after a late copy", late.Head, headOf(lines[119]))
	s.holds(host, lines...)

	other := batch(host, hubtest.Log(s, hubtest.Commands(2)...))
	other.Log = "another user"
	equal(s, "another log's head", must(s.Ingest(s.Context(), other)).Head.Seq, 2)
	equal(s, "the first log's head", must(s.Head(s.Context(), host, "")), late.Head)
	s.flagged(host)
}

// forked returns two logs that share their first n lines.
func (s store) forked(n, first, second int) (a, b [][]byte) {
	dir, backup := s.TempDir(), s.TempDir()
	hubtest.Write(s, dir, audit.Options{}, hubtest.Commands(n)...)
	s.ok(os.CopyFS(backup, os.DirFS(dir)))
	return hubtest.Write(s, dir, audit.Options{}, hubtest.Commands(first-n)...),
		hubtest.Write(s, backup, audit.Options{}, hubtest.Commands(second-n)...)
}

func faultsAreFlagged(s store) {
	a, b := s.forked(3, 8, 10)
	anew := hubtest.Log(s, hubtest.Commands(4)...)
	edit := func(old, with string) [][]byte { return [][]byte{bytes.Replace(a[2], []byte(old), []byte(with), 1)} }
	for name, c := range map[string]struct {
		lines [][]byte
		head  []byte
		want  []chain.Fault
	}{
		"a gap":             {slices.Concat(a[:2], a[5:]), a[7], []chain.Fault{chain.Gap}},
		"no beginning":      {a[1:], a[7], []chain.Fault{chain.Gap}},
		"a gap filled late": {slices.Concat(a[:2], a[5:], a[2:5]), a[7], []chain.Fault{chain.Gap}},
		"a gap filled with others": {
			slices.Concat(a[:3], a[5:], b[3:5]), a[7], []chain.Fault{chain.Gap, chain.Rewrite},
		},
		"a longer rewrite":   {slices.Concat(a, b[3:]), b[9], []chain.Fault{chain.Rewrite}},
		"a shorter rewrite":  {slices.Concat(a, b[3:5]), b[4], []chain.Fault{chain.Rewrite}},
		"a rewrite not sent": {slices.Concat(a, b[8:]), b[9], []chain.Fault{chain.Rewrite}},
		"a new log":          {slices.Concat(a, anew), anew[3], []chain.Fault{chain.Restart}},
		"a changed body": {
			slices.Concat(a[:2], edit("app-2", "app-9"), a[3:]), a[7], []chain.Fault{chain.Damaged, chain.Gap},
		},
		"a changed header": {slices.Concat(a, edit(`"seq":3`, `"seq":9`)), a[7], []chain.Fault{chain.Damaged}},
		"junk": {
			slices.Concat(a[:4], [][]byte{[]byte("\x00\xff{\n"), []byte("\n")}, a[4:]),
			a[7],
			[]chain.Fault{chain.Damaged, chain.Damaged},
		},
	} {
		s.Log(name)
		for _, size := range []int{1, 100} {
			host := s.host(name)
			for some := range slices.Chunk(c.lines, size) {
				s.ship(host, some...)
				equal(s, "stored by a retry", s.ship(host, some...).Stored, 0)
			}
			s.flagged(host, c.want...)
			s.holds(host, c.lines...)
			if size == 1 { // a retry of both branches at once leaves the head on the longer
				equal(s, "the head", must(s.Head(s.Context(), host, "")), headOf(c.head))
			}
			s.ok(s.ClearFlags(s.Context(), host, 0, "admin"))
			s.flagged(host, c.want...)
		}
	}
	equal(s, "hosts with open flags", len(must(s.OpenFlags(s.Context()))), 0)
}

func restoredBackup(s store) {
	host := s.host("a")
	before, after := s.forked(3, 8, 5)
	again := batch(host, after[:3])
	again.Missing = s.ship(host, before...).Head.String()
	for range 2 {
		equal(s, "the head", must(s.Ingest(s.Context(), again)).Head, headOf(after[2]))
	}
	s.flagged(host, chain.Rollback)
	equal(s, "the head", s.ship(host, after[3:]...).Head, headOf(after[4]))
	s.flagged(host, chain.Rollback, chain.Rewrite)
	s.holds(host, slices.Concat(before, after[3:])...)
}

func withheldBodies(s store) {
	dir, early, late := s.TempDir(), s.host("early"), s.host("late")
	plain := hubtest.Write(s, dir, audit.Options{}, hubtest.Command("cat secret"))
	s.ship(early, plain...)
	log := must(audit.Open(dir, audit.Options{}))
	s.ok(log.Purge(must(audit.Select(dir, audit.Filter{All: true})), audit.Entry{Event: &audit.Event{What: "purge"}}))
	s.ok(log.Close())
	hubtest.Write(s, dir, audit.Options{Ephemeral: true}, hubtest.Command("cat secret"))
	keys := must(seal.New([]string{must(age.GenerateX25519Identity()).Recipient().String()}, nil))
	lines := hubtest.Write(s, dir, audit.Options{Keys: keys}, hubtest.Command("cat secret"))
	s.ship(early, lines...)
	s.ship(late, lines...)
	s.holds(early, slices.Concat(plain, lines[1:])...) // a purge on the host does not reach the hub
	s.holds(late, lines...)
	s.flagged("")
	var kinds []chain.Kind
	for _, r := range must(s.Search(s.Context(), db.Query{Host: late}, db.Cursor{}, 10)) {
		kinds = append(kinds, r.Kind)
	}
	equal(s, "kinds", fmt.Sprint(kinds), "[encrypted ephemeral event purged]")
	equal(s, "steps", s.listed(db.Filter{Host: late}), "/ purged\n/ event\n/ ephemeral\n/ encrypted")
}

func pruningKeepsChains(s store) {
	host, idle := s.host("a"), s.host("b")
	lines, forged := s.forked(600, 605, 604)
	bare := func(line []byte) []byte {
		header, _, _ := bytes.Cut(line, []byte(`"body":`))
		return slices.Concat(header, []byte(`"rewritten":"purged"}`+"\n"))
	}
	s.ship(host, lines[:603]...)
	s.ship(idle, lines[:3]...)
	s.ok(s.Note(s.Context(), host, hubtest.Denial("mkfs", "mkfs *")))
	then := time.Now()
	s.ship(host, lines[603]) // it was written before then, but arrived later
	equal(s, "pruned of one host", must(s.Prune(s.Context(), idle, then)), 3)
	replicas := []store{s, s.replica()}
	race(2, func(i int) { must(replicas[i].Prune(s.Context(), "", then)) })
	equal(s, "pruned again", must(s.Prune(s.Context(), "", then)), 0)
	equal(s, "records with text", s.found(db.Query{Text: "journalctl"}), 1)
	s.holds(host, bare(lines[602]), lines[603])
	s.holds(idle, bare(lines[2]))
	equal(s, "the kept header's hash", chain.Parse(bytes.TrimSpace(bare(lines[602]))).Hash,
		chain.Parse(bytes.TrimSpace(lines[603])).Prev)

	equal(s, "the head", must(s.Head(s.Context(), idle, "")), headOf(lines[2]))
	equal(s, "stored of a retry and the next",
		s.ship(idle, lines[2:4]...).Stored+s.ship(host, lines[603:]...).Stored, 2)
	s.flagged("")
	s.ship(host, forged[603])
	s.ship(host, hubtest.Log(s, hubtest.Command("an alibi"))...)
	s.flagged(host, chain.Rewrite, chain.Rewrite)

	must(s.Prune(s.Context(), idle, time.Now()))
	s.holds(idle, bare(lines[3]))
	restored := batch(idle, lines[:2])
	restored.Missing = headOf(lines[3]).String()
	equal(s, "the head of a restored backup", must(s.Ingest(s.Context(), restored)).Head, headOf(lines[1]))
	s.flagged(idle, chain.Rollback)
}

func (s store) found(q db.Query) int { return len(must(s.Search(s.Context(), q, db.Cursor{}, 1000))) }

func hostileText(s store) {
	host := s.host("a")
	texts := []string{
		"nul\x00byte", "100%", "a_b", `back\slash`, "'; DROP TABLE records; --",
		"$1 ?", "ÉCOLE", "> <&", strings.Repeat("é", 1<<17) + " needle",
	}
	entries := []audit.Entry{hubtest.Command("1000 axb backslash")}
	for _, text := range texts {
		e := hubtest.Command(text)
		e.Session = text
		entries = append(entries, e)
	}
	lines := append(hubtest.Log(s, entries...), []byte("bad \xff\xfe bytes\x00\r\n"))
	s.ship(host, lines...)
	s.holds(host, lines...)
	for _, text := range append(texts[:len(texts)-1], "%", `\`, "école", "NEEDLE", "\xff\xfe") {
		equal(s, "records with "+text, s.found(db.Query{Text: text}), 1)
	}
	equal(s, "records of a hostile name", s.found(db.Query{Host: "\x00\xff", Person: "\x00", Kind: "\xff"}), 0)
}

func searchAndPaging(s store) {
	web, other := s.host("web-1"), s.host("db-1")
	s.ship(web,
		hubtest.Log(s, append(hubtest.Commands(30), hubtest.Denial("rm -rf /srv", "rm *"),
			hubtest.Approval("systemctl stop kim", "Lee", "Sam"))...)...)
	s.ship(other, hubtest.Log(s, hubtest.Command("rm -rf /srv"), hubtest.Approval("reboot", "kim"))...)
	s.ok(s.Note(s.Context(), other, hubtest.Denial("mkfs", "mkfs *")))
	soon := time.Now().Add(time.Minute)
	for q, want := range map[db.Query]int{
		{}: 35, {Host: "db-1"}: 3, {Host: web}: 32, {Text: "rm -rf"}: 2,
		{Kind: chain.Command}: 31, {Kind: chain.Denial}: 2,
		{Kind: chain.Denial, Text: "rm *"}: 1, {Kind: chain.Approval}: 2,
		{Person: "KIM"}: 1, {Person: "sam"}: 1, {Since: soon}: 0, {Until: soon}: 35,
	} {
		equal(s, fmt.Sprintf("%+v", q), s.found(q), want)
	}
	var paged []db.Record
	for after := (db.Cursor{}); ; {
		page := must(s.Search(s.Context(), db.Query{}, after, 4))
		if len(page) == 0 {
			break
		}
		paged, after = append(paged, page...), page[len(page)-1].Cursor()
	}
	if !slices.Equal(paged, must(s.Search(s.Context(), db.Query{}, db.Cursor{}, 100))) || paged[0].Summary != "mkfs" {
		s.Errorf("the pages are not the whole list, newest first: %v", paged)
	}
}
