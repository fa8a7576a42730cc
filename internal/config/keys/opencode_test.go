package keys_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ambit/internal/config"
	"ambit/internal/config/keys"
	"ambit/internal/record/sqlite"
)

func TestKeysInOpencodesDatabase(t *testing.T) {
	dir := t.TempDir()
	own, old, database := t.TempDir()+"/auth.json", t.TempDir()+"/auth.json", dir+"/opencode.db"
	places := config.Places{Data: filepath.Dir(own), KeyFiles: []string{own, old}, KeyDatabase: database}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.WriteFile(old, []byte(`{"a": {"type": "api", "key": "stale"}, "c": {"type": "api", "key": "v1"}}`), 0o600))
	must(keys.Save(places, "b", "mine"))
	db, err := sqlite.Open(database, time.Second, sqlite.Pragma("journal_mode", "WAL"))
	must(err)
	_, err = db.Exec(`CREATE TABLE session (id text)`)
	must(err)
	_, err = keys.Stored(places) // as opencode 1 leaves it
	must(err)
	_, err = db.Exec(`CREATE TABLE credential (id text, integration_id text, value text, active int, time_created int);
		INSERT INTO credential VALUES
		('1', 'a', '{"type":"key","key":"active"}', 1, 1), ('2', 'a', '{"type":"key","key":"spare"}', 0, 2),
		('3', 'b', '{"type":"key","key":"theirs"}', NULL, 3), ('4', NULL, '{}', NULL, 4),
		('5', 'o', '{"type":"key","key":"unused"}', 0, 5), ('6', 'o', '{"type":"oauth","access":"token"}', 1, 6)`)
	must(err)
	check := func() {
		t.Helper()
		stored, err := keys.Stored(places)
		must(err)
		want := map[string]keys.Key{
			"a": {Value: "active", File: database},
			"b": {Value: "mine", File: own}, "c": {Value: "v1", File: old},
		}
		if diff := cmp.Diff(want, stored); diff != "" {
			t.Error(diff)
		}
	}
	check() // while opencode runs, and the rows are only in its log
	must(db.Close())
	check()
	if secrets := keys.Secrets(places); !slices.Contains(secrets, "spare") || !slices.Contains(secrets, "token") {
		t.Errorf("the secrets are %q", secrets)
	}
	if file := keys.OAuthLogin(places, "o"); file != database {
		t.Errorf("the login is in %q", file)
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("opencode's folder now holds %v", left)
	}

	must(os.WriteFile(database, []byte(strings.Repeat("damaged ", 100)), 0o600))
	if stored, err := keys.Stored(places); err == nil || stored["b"].Value != "mine" {
		t.Errorf("with a damaged database: %v, %v", stored, err)
	}
}
