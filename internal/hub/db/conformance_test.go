package db_test

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/chain"
	"ambit/internal/hub/db"
	"ambit/internal/testkit"
)

// A store is an empty database of one kind, as one replica has it open.
type store struct {
	*db.DB
	*testing.T
	location string
}

// conformance is what must hold on every kind of database.
func conformance() map[string]func(store) {
	return map[string]func(store){
		"a token enrols one host":         tokenEnrolsOneHost,
		"bad tokens":                      badTokens,
		"hosts are found, moved, revoked": hostsAreManaged,
		"serials only rise":               serialsOnlyRise,
		"logins":                          logins,
		"silent hosts":                    silentHosts,
		"retries and races store once":    retriesStoreOnce,
		"faults are flagged and kept":     faultsAreFlagged,
		"a restored backup":               restoredBackup,
		"withheld bodies":                 withheldBodies,
		"pruning keeps the chains":        pruningKeepsChains,
		"hostile text":                    hostileText,
		"search and paging":               searchAndPaging,
		"steps do not depend on batches":  stepsDoNotDependOnBatches,
		"steps are filtered":              stepsAreFiltered,
		"pruning reaches steps":           pruningReachesSteps,
		"operators in Discord":            operatorsInDiscord,
		"long call ids":                   longCallIDs,
		"withheld steps":                  withheldSteps,
		"reported damage":                 reportedDamage,
		"shares end for good":             sharesEndForGood,
		"shares are limited":              sharesAreLimited,
	}
}

func TestSQLite(t *testing.T) {
	conform(t, "sqlite", func(t *testing.T) string { return t.TempDir() + "/a folder?#%/hub.db" })
}

func TestPostgres(t *testing.T) {
	server := testkit.Postgres(t)
	admin := must(sql.Open("pgx", server))
	defer admin.Close()
	n := 0
	conform(t, "pgx", func(*testing.T) string {
		n++
		must(admin.Exec(fmt.Sprint("CREATE SCHEMA s", n)))
		return fmt.Sprint(server, "&search_path=s", n)
	})
	must(admin.Exec("CREATE DATABASE old ENCODING 'LATIN1' TEMPLATE template0"))
	_, err := open(t.Context(), strings.Replace(server, "/postgres?", "/old?", 1))
	if err == nil || !strings.Contains(err.Error(), "LATIN1") {
		t.Errorf("a database that cannot hold every record: %v", err)
	}
}

func conform(t *testing.T, driver string, empty func(*testing.T) string) {
	for name, check := range conformance() {
		t.Run(name, func(t *testing.T) { check(store{T: t, location: empty(t)}.replica()) })
	}
	t.Run("replicas start at once", func(t *testing.T) {
		location := empty(t)
		var passwords atomic.Int32
		race(4, func(int) {
			d, err := open(t.Context(), location)
			if err != nil {
				t.Error(err)
				return
			}
			defer d.Close()
			if must(d.FirstUser(t.Context(), "admin")) != "" {
				passwords.Add(1)
			}
		})
		equal(t, "first passwords", passwords.Load(), 1)
		source := location
		if driver == "sqlite" {
			equal(t, "the file's mode", must(os.Stat(location)).Mode(), 0o600)
			source = "file:" + strings.NewReplacer("%", "%25", "?", "%3f", "#", "%23").Replace(location)
		}
		raw := must(sql.Open(driver, source))
		defer raw.Close()
		must(raw.Exec("INSERT INTO migrations VALUES ('schema/999-future.sql')"))
		if _, err := open(t.Context(), location); err == nil || !strings.Contains(err.Error(), "newer") {
			t.Errorf("opening a newer hub's database: %v", err)
		}
	})
}

func (s store) replica() store {
	s.DB = must(open(s.Context(), s.location))
	s.Cleanup(func() { s.Close() })
	return s
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (s store) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func race(n int, do func(int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}

func (s store) enrolment(name string, lasts time.Duration) hubapi.Enrolment {
	token := must(s.NewTokens(s.Context(), "web", time.Now().Add(lasts), 1))[0]
	return hubapi.Enrolment{Token: token, Credential: hubapi.NewCredential(), Name: name}
}

func (s store) host(name string) string {
	return must(s.Enrol(s.Context(), s.enrolment(name, time.Hour))).ID
}

func (s store) refused(e hubapi.Enrolment, why string) {
	s.Helper()
	if _, err := s.Enrol(s.Context(), e); !errors.As(err, new(hubapi.Problem)) || !strings.Contains(err.Error(), why) {
		s.Errorf("got %v, want a refusal with %q", err, why)
	}
}

func tokenEnrolsOneHost(s store) {
	replicas := []store{s, s.replica()}
	e := s.enrolment("web-1", time.Hour)
	won := make(chan hubapi.Enrolment, 8)
	race(cap(won), func(i int) {
		mine := e
		mine.Credential = hubapi.NewCredential()
		if _, err := replicas[i%2].Enrol(s.Context(), mine); err == nil {
			won <- mine
		} else if !errors.As(err, new(hubapi.Problem)) {
			s.Error(err)
		}
	})
	if len(won) != 1 {
		s.Fatalf("%d hosts enrolled with one token", len(won))
	}
	e = <-won
	h := must(s.HostByCredential(s.Context(), e.Credential))
	equal(s, "the group", h.Group, "web")
	equal(s, "a retry after a lost reply", must(s.Enrol(s.Context(), e)), h)
	equal(s, "hosts", len(must(s.Hosts(s.Context()))), 1)
	s.ok(s.RevokeHost(s.Context(), h.ID, "admin"))
	s.refused(e, "has been used")
	e.Token = s.enrolment("", time.Hour).Token
	s.refused(e, "make a new credential")
}

func badTokens(s store) {
	e := s.enrolment("a", time.Hour)
	s.ok(s.RevokeToken(s.Context(), must(s.Tokens(s.Context()))[0].ID))
	s.refused(e, "does not know")
	s.refused(s.enrolment("a", -time.Second), "expired")
	equal(s, "hosts", len(must(s.Hosts(s.Context()))), 0)
}

func hostsAreManaged(s store) {
	first, second := s.host("twin"), s.host("twin")
	s.host(first) // named after another's ID
	equal(s, "by ID", must(s.FindHost(s.Context(), first)).Name, "twin")
	if _, err := s.FindHost(s.Context(), "twin"); err == nil {
		s.Error("a shared name picked a host")
	}
	s.ok(s.RevokeHost(s.Context(), first, "admin"))
	s.ok(s.MoveHost(s.Context(), second, "db"))
	s.ok(s.Report(s.Context(), second, hubapi.Status{Serial: 1 << 40, Enforcement: "full", Version: "1\x00\xff"}))
	h := must(s.FindHost(s.Context(), "twin"))
	equal(s, "the twin in service", h.Host, hubapi.Host{ID: second, Name: "twin", Group: "db"})
	equal(s, "its status", h.Status, hubapi.Status{Serial: 1 << 40, Enforcement: "full", Version: "1␀\uFFFD"})
}

func serialsOnlyRise(s store) {
	push := func(group string, serial int64, file, signature string) error {
		return s.PushPolicy(s.Context(), db.Policy{
			Serial: serial, Policy: hubapi.Policy{Group: group, File: []byte(file), Signature: []byte(signature)},
		})
	}
	race(8, func(i int) { _ = push("web", int64(i+1), fmt.Sprint("\xff\x00", i+1), "sig") })
	p := must(s.Policy(s.Context(), "web"))
	equal(s, "the file", string(p.File), "\xff\x008")
	if push("web", 7, "older", "sig") == nil || push("web", 8, "other", "sig") == nil {
		s.Error("a lower or reused serial was taken")
	}
	s.ok(push("db", 1, "another group", "sig"))
	s.ok(push("web", 8, string(p.File), "by a new key"))
	if must(s.PolicyTag(s.Context(), "web")) == p.Tag {
		s.Error("a new signature kept the old tag")
	}
}

func logins(s store) {
	ctx, later := s.Context(), time.Now().Add(time.Hour)
	s.ok(s.SetUser(ctx, "ops", "correct horse"))
	for name, password := range map[string]string{"ops": "wrong", "nobody\x00": ""} {
		_, err := s.LogIn(ctx, name, password, later)
		equal(s, "a wrong login", err, db.ErrNotFound)
	}
	secret := must(s.LogIn(ctx, "ops", "correct horse", later))
	equal(s, "on another replica", must(s.replica().LoggedIn(ctx, secret)), "ops")
	ended := func(why, secret string) {
		_, err := s.LoggedIn(ctx, secret)
		equal(s, why, err, db.ErrNotFound)
	}
	s.ok(s.SetUser(ctx, "ops", "battery staple"))
	ended("after a new password", secret)
	ended("after its time", must(s.LogIn(ctx, "ops", "battery staple", time.Now())))
	secret = must(s.LogIn(ctx, "ops", "battery staple", later))
	s.ok(s.RemoveUser(ctx, "ops"))
	ended("after the user is removed", secret)
}

func silentHosts(s store) {
	quiet, gone := s.host("quiet"), s.host("gone")
	s.ok(s.RevokeHost(s.Context(), gone, "admin"))
	s.ok(s.Sweep(s.Context(), time.Hour))
	s.flagged(quiet)
	race(4, func(int) { equal(s, "a sweep", s.Sweep(s.Context(), 0), nil) })
	s.flagged(quiet, chain.Silent)
	s.flagged(gone)
	equal(s, "clearing a host that is still silent", s.ClearFlags(s.Context(), quiet, 0, "admin"), db.ErrNotFound)
	equal(s, "hosts with open flags", len(must(s.OpenFlags(s.Context()))), 1)
	s.ok(s.Seen(s.Context(), quiet))
	s.ok(s.Sweep(s.Context(), time.Hour))
	equal(s, "hosts with open flags", len(must(s.OpenFlags(s.Context()))), 0)
	s.flagged(quiet, chain.Silent) // kept
}
