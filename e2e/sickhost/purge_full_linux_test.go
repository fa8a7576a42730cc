package sickhost

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
)

func TestPurgeOnAFullDisk(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	h := newFaultHost(t)
	testkit.Must(t, os.MkdirAll(h.data, 0o700))
	testkit.Must(t, unix.Mount("tmpfs", h.data, "tmpfs", 0, "size=4m,mode=700"))
	defer func() { _ = unix.Unmount(h.data, unix.MNT_DETACH) }()
	for _, purge := range [][]string{{"purge", "--yes", "--all"}, {"purge", "--yes"}} {
		for range 2 {
			h.Succeed("run", h.newChore(nil).name)
		}
		h.fill(h.data, 0)
		h.Run("purge", "--yes", "--older-than", "1d")
		if list := h.Succeed("session", "list").Stdout; strings.Count(list, "chore-") != 2 {
			t.Fatalf("a purge of older sessions left only:\n%s", list)
		}
		testkit.Must(t, os.Remove(h.data+"/filler"))
		h.Succeed("run", h.newChore(nil).name) // leaves pages in the write-ahead log
		h.fill(h.data, 0)
		testkit.Contains(t, h.Succeed(purge...).Stdout, "Removed 3 sessions")
		if left := h.Shell("grep -rla chore- " + h.data + " || true"); left != "" {
			t.Errorf("%s left content in %s", purge, left)
		}
		h.Succeed("audit", "verify")
		testkit.Must(t, os.Remove(h.data+"/filler"))
	}
	h.recovers()
	if header, err := os.ReadFile(h.data + "/sessions.db"); err != nil || string(header[16:19]) != "\x04\x00\x02" {
		t.Errorf("the new database lacks its small pages or its write-ahead log: %v", err)
	}
}
