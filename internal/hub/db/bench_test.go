package db_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ambit/internal/hub/db"
	"ambit/internal/hub/hubtest"
	"ambit/internal/record/audit"
	"ambit/internal/record/calls"
)

// workday is n records: commands of four records each, and after every fourth an edit with a diff of 12 lines.
func workday(n int) (entries []audit.Entry) {
	for i := 0; len(entries) < n; i++ {
		first, line := len(entries), fmt.Sprintf("journalctl -u app-%d --since today | grep -c timeout", i)
		if i%50 == 0 {
			entries = append(entries, audit.Entry{Start: &audit.Start{User: "ann as root", Enforcement: "full"}})
		}
		if i%5 < 4 {
			programs := []string{
				fmt.Sprintf("/usr/bin/journalctl -u app-%d --since today", i), "/usr/bin/grep -c timeout",
			}
			entries = append(entries, hubtest.Command(line), hubtest.Approval(line, "lee"),
				audit.Entry{Activity: &audit.Activity{Programs: programs}})
		} else {
			file := fmt.Sprintf("/etc/app/site-%d.conf", i)
			diff := "@@ -1,6 +1,6 @@\n" +
				strings.Repeat("-proxy_read_timeout 30s; # old\n+proxy_read_timeout 90s; # new\n", 6)
			entries = append(entries, audit.Entry{Proposal: &audit.Proposal{Tool: "edit", Title: file, Diff: diff}},
				hubtest.Approval(file, "lee"))
		}
		entries = append(entries, audit.Entry{Result: &audit.Result{Exit: new(0)}})
		for j := first; j < len(entries); j++ {
			entries[j].Session, entries[j].Call = fmt.Sprintf("ses_%026d", i/50), fmt.Sprint("call_", i)
		}
	}
	return entries[:n]
}

// BenchmarkSearch searches a million records. A search that finds nothing is the slowest, as it reads every call.
func BenchmarkSearch(b *testing.B) {
	for _, engine := range []string{"SQLite", "PostgreSQL"} {
		b.Run(engine, func(b *testing.B) {
			location, raw := filled(b, engine, 100, 10_000)
			ctx := b.Context()
			d := must(open(ctx, location))
			defer d.Close()
			if engine == "PostgreSQL" { // as autovacuum would have by now
				must(raw.Exec("ANALYZE steps, step_views"))
			}
			for _, c := range []struct {
				name string
				db.Filter
				want int
			}{
				{"newest", db.Filter{}, 50},
				{"rare-text", db.Filter{Text: "app-1000 "}, 50},
				{"absent-text", db.Filter{Text: "timeout 45s"}, 0},
				{"absent-person", db.Filter{Person: "nobody"}, 0},
				{"absent-outcome", db.Filter{Outcome: calls.Denied}, 0},
				{"all-filters", db.Filter{
					Text: "rm -rf", Person: "LEE", Host: "WEB", Hours: db.Hours{To: 1439 * time.Minute},
				}, 0},
			} {
				b.Run(c.name, func(b *testing.B) {
					for b.Loop() {
						equal(b, "calls found", len(must(d.Steps(ctx, c.Filter, db.Cursor{}, 50))), c.want)
					}
				})
			}
		})
	}
}
