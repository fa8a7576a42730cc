package undo

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
)

// The database in testdata was written by the first release, and is never regenerated. In /srv/app, its turn "first"
// changed a.txt from "original" to "one". Its turn "second" changed that to "two" and made b.txt, and was undone.
func TestCopiesOfTheFirstReleaseStillRestore(t *testing.T) {
	if !testkit.InMountns(t) {
		return
	}
	testkit.Must(t, unix.Mount("none", "/srv", "tmpfs", 0, ""))
	d := desk{testkit.NewHost(t, openPolicy), t}
	testkit.Must(t, os.CopyFS(d.Root+"/data", os.DirFS("testdata/first-release")))
	d.Env = append(d.Env, "AMBIT_DATA_DIR="+d.Root+"/data")
	d.Shell("mkdir /srv/app; echo mine > /srv/app/a.txt")
	d.says(1, words("undo -y --dir /srv/app"), "changed later")
	d.Shell("echo one > /srv/app/a.txt")
	d.says(0, words("diff --dir /srv/app"), "-original", "+one")
	for _, step := range [][2]string{
		{"redo", "two\nb\n"}, {"undo", "one\n"}, {"undo", "original\n"}, {"redo", "one\n"}, {"redo", "two\nb\n"},
	} {
		d.says(0, words(step[0]+" -y --dir /srv/app"))
		if got := d.Shell("cat /srv/app/*"); got != step[1] {
			t.Fatalf("after %s the files hold %q, want %q", step[0], got, step[1])
		}
	}
}
