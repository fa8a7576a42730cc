package state

import (
	"os"
	"reflect"
	"testing"
	"time"
)

// The file in testdata was written by the first release, and must never be made again.
func TestTheFirstReleasesFileOpensWhole(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/first-release")); err != nil {
		t.Fatal(err)
	}
	d, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	same := func(got, want any, err error) {
		t.Helper()
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	thread, _, err := d.ThreadOf("ses_a")
	same(thread, Thread{
		ID: "11", Channel: "10", Session: "ses_a", Worktree: "fix",
		Limits: [][]string{{"bash:deny"}}, Opening: [2]string{"10", "11"},
	}, err)
	settings, err := d.Settings("10")
	same(settings, Settings{Verbosity: "all", Mention: "on", Agent: "plan", Model: "p/m"}, err)
	asks, err := d.Asks()
	same(asks, []Ask{{Message: "13", Thread: "11"}}, err)
	jobs, err := d.Jobs()
	ann := Person{ID: "1", Name: "ann", Approver: true, Roles: []string{"2"}}
	same(jobs, []Job{{Seq: 1, Thread: "11", Channel: "11", Message: "14", Text: "go on", Author: ann}}, err)
	tasks, err := d.Tasks()
	same(tasks, []Task{{
		ID: 1, Due: time.Unix(1900000000, 0).UTC(),
		Channel: "10", Message: "15", Thread: "11", Cron: "0 9 * * *", Summary: "backups",
	}}, err)
	identifies, err := d.Identifies()
	same(identifies, []time.Time{time.Unix(1800000000, 0).UTC()}, err)
	cursor, _, err := d.Cursor("11")
	same(cursor, "14", err)
	fresh, err := d.Take(&Job{Channel: "11", Message: "14"})
	same(fresh, false, err)
}
