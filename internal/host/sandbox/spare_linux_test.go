package sandbox_test

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
)

// With no supervisor, /dev/shm stays open under a catch-all deny, which shuts the data folder.
func TestLandlockAloneKeepsCommandsFromASpareFolder(t *testing.T) {
	fullHost(t)
	if !testkit.InMountns(t) {
		return
	}
	must(unix.Mount("shm", "/dev/shm", "tmpfs", 0, ""))
	const spare = "/dev/shm/ambit-spare-0"
	r := newRig(t, rungs(t, "Landlock alone")[0].host, allowAll+";edit|*|deny")
	r.works("echo held >/dev/shm/m; cat /dev/shm/m", "held")
	if o := r.run("mkdir " + spare); o.code == 0 {
		t.Errorf("a command made a spare folder: %s", o)
	}
	must(os.MkdirAll(spare, 0o700))
	if o := r.run("echo forged >" + spare + "/waiting.jsonl"); o.code == 0 {
		t.Errorf("a command wrote in a spare folder: %s", o)
	}
}
