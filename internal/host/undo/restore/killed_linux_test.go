package restore_test

import (
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
	"ambit/internal/testkit"
)

// In these tests a writer dies with a change on record, and only the disk can tell whether that was made.

func TestAFileThatGotItsFirstNameJustBeforeAKillIsRemoved(t *testing.T) {
	w := newWorld(t, t.TempDir(), t.TempDir())
	before, in := w.manifest(), &turn{}
	fd, err := unix.Open(w.root, unix.O_WRONLY|unix.O_TMPFILE, 0o644)
	must(t, err)
	var stat unix.Stat_t
	must(t, unix.Fstat(fd, &stat))
	var finder saved.Finder
	defer finder.Close()
	name, err := finder.Find(w.path("new"))
	must(t, err)
	writer := w.writer(in)
	_, err = writer.Before(saved.Change{Op: saved.Link, File: saved.File{Dir: -1, FD: fd, Stat: &stat}, To: name})
	must(t, err)
	must(t, unix.Linkat(0, "/proc/self/fd/"+strconv.Itoa(fd), name.Dir, name.Name, unix.AT_SYMLINK_FOLLOW))
	must(t, unix.Close(fd))
	writer.Abandon()
	w.mustReverse(in, before)
}

func TestAnExchangeThatAKillPreventedLeavesTheFiles(t *testing.T) {
	w, scratch := newWorld(t, t.TempDir(), t.TempDir()), t.TempDir()
	w.write("d/a", "the only copy")
	must(t, os.WriteFile(scratch+"/a", nil, 0o644))
	before, in := w.manifest(), &turn{}
	writer := w.writer(in)
	_, err := writer.BeforeCrossing(false,
		saved.Crossing{Path: w.path("d"), Scratch: scratch, Leaves: true, Arrives: true})
	must(t, err)
	writer.Abandon()
	w.mustReverse(in, before)
}

// An overlay gives a file with several names a new inode when it copies that up.
func TestAMoveOnAnOverlayJustBeforeAKillIsTakenBack(t *testing.T) {
	if !testkit.InMountns(t) {
		return
	}
	layers := t.TempDir()
	must(t, unix.Mount("layers", layers, "tmpfs", 0, ""))
	defer func() { _ = unix.Unmount(layers, unix.MNT_DETACH) }()
	for _, name := range []string{"lower", "upper", "work", "top"} {
		must(t, os.Mkdir(layers+"/"+name, 0o755))
	}
	must(t, os.WriteFile(layers+"/lower/a", []byte("moved"), 0o644))
	must(t, os.Link(layers+"/lower/a", layers+"/lower/twin"))
	must(t, os.WriteFile(layers+"/lower/b", []byte("replaced"), 0o644))
	options := "index=off,lowerdir=" + layers + "/lower,upperdir=" + layers + "/upper,workdir=" + layers + "/work"
	if err := unix.Mount("overlay", layers+"/top", "overlay", 0, options); err != nil {
		testkit.Lacks(t, "cannot mount an overlay: "+err.Error())
	}
	w, in := newWorld(t, layers+"/top", t.TempDir()), &turn{}
	w.live(in, 3, func(m *mortal) { must(t, w.do(m, saved.Move, "a", "b", unix.Rename)) })
	plan, err := w.reverse(in, restore.Options{})
	if a, b := w.read("a"), w.read("b"); err != nil || a != "moved" || b != "replaced" {
		t.Errorf("a holds %q and b holds %q after %+v: %v", a, b, plan, err)
	}
}
