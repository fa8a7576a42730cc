package safefile

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
)

func TestWhatAnotherProgramAddsDuringAWriteIsKept(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := fspath.Real(t.TempDir())
	check(os.WriteFile(dir+"/aside", []byte("old\n"), 0o600))
	check(os.WriteFile(dir+"/file", []byte("new\n"), 0o600))
	var twin unix.Stat_t
	check(unix.Stat(dir+"/file", &twin))
	d, err := OpenDir(dir)
	check(err)
	defer d.Close()
	old, err := d.openUnchanged("aside", []byte("old\n"))
	check(err)
	defer old.Close()

	check(os.WriteFile(dir+"/file", []byte("new\nadded\n"), 0o600))
	check(d.overwriteAside("file", "aside", &twin, old, []byte("old\n"), []byte("new\n")))
	if got, _ := os.ReadFile(dir + "/file"); string(got) != "new\nadded\n" {
		t.Errorf("the file holds %q", got)
	}
}
