package db_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/db"
	"ambit/internal/hub/hubtest"
	"ambit/internal/record/calls"
	"ambit/internal/record/sqlite"
	"ambit/internal/testkit"
)

func open(ctx context.Context, location string) (*db.DB, error) {
	return db.Open(ctx, location, slog.New(slog.DiscardHandler))
}

// filled makes a database that has that many hosts, with that many records each.
func filled(t testing.TB, engine string, hosts, each int) (location string, raw *sql.DB) {
	if engine == "PostgreSQL" {
		location = testkit.Postgres(t)
		raw = must(sql.Open("pgx", location))
	} else {
		location = t.TempDir() + "/hub.db"
	}
	ctx, lines := t.Context(), batch("", hubtest.Log(t, workday(each)...)).Lines
	d := must(open(ctx, location))
	defer d.Close()
	for i, token := range must(d.NewTokens(ctx, "web", time.Now().Add(time.Hour), hosts)) {
		e := hubapi.Enrolment{Token: token, Credential: hubapi.NewCredential(), Name: fmt.Sprint("web-", i)}
		host := must(d.Enrol(ctx, e)).ID
		for some := range slices.Chunk(lines, hubapi.MaxBatchLines) {
			must(d.Ingest(ctx, db.Batch{Host: host, Lines: some}))
		}
	}
	if raw == nil {
		raw = must(sqlite.Open(location, time.Minute))
	}
	t.Cleanup(func() { raw.Close() })
	return location, raw
}

// downgrade leaves the tables of the first release.
func downgrade(raw *sql.DB) {
	must(raw.Exec(`DROP TABLE step_views; DROP TABLE steps; DROP TABLE unfolded; ALTER TABLE flags DROP COLUMN seq;
		ALTER TABLE records RENAME COLUMN searched TO words; DELETE FROM migrations WHERE name LIKE '%003%'`))
}

func TestAnUpgradeGoesOnWhereItStopped(t *testing.T) {
	for _, engine := range []string{"SQLite", "PostgreSQL"} {
		t.Run(engine, func(t *testing.T) {
			location, raw := filled(t, engine, 1, 2200)
			ran := func() int {
				d := must(open(t.Context(), location))
				defer d.Close()
				return len(must(d.Steps(t.Context(), db.Filter{Outcome: calls.Ran, Person: "ann"}, db.Cursor{}, 1000)))
			}
			want := ran()
			downgrade(raw)

			// A record that cannot be read stops the upgrade in its second part.
			const last = " WHERE id = (SELECT max(id) FROM records)"
			var at int64
			testkit.Must(t, raw.QueryRow("SELECT at FROM records"+last).Scan(&at))
			var said strings.Builder
			log := slog.New(slog.NewTextHandler(&said, nil))
			if engine == "SQLite" {
				must(raw.Exec("UPDATE records SET at = 'never'" + last))
				if _, err := db.Open(t.Context(), location, log); err == nil {
					t.Fatal("the upgrade was not stopped")
				}
				must(raw.Exec("UPDATE records SET at = $1"+last, at))
				testkit.Must(t, must(db.Open(t.Context(), location, log)).Close())
				testkit.Contains(t, said.String(), "records_left=2200", "records_left=200\n", "upgraded the database")
			}
			var replicas sync.WaitGroup
			for range 3 {
				replicas.Go(func() { equal(t, "calls that ran", ran(), want) })
			}
			replicas.Wait()
		})
	}
}

// BenchmarkUpgrade upgrades a database of the first release that has 100,000 records.
func BenchmarkUpgrade(b *testing.B) {
	for _, engine := range []string{"SQLite", "PostgreSQL"} {
		b.Run(engine, func(b *testing.B) {
			location, raw := filled(b, engine, 10, 10_000)
			for b.Loop() {
				b.StopTimer()
				downgrade(raw)
				b.StartTimer()
				testkit.Must(b, must(open(b.Context(), location)).Close())
			}
		})
	}
}
