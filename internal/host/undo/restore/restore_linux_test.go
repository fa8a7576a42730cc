package restore_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
)

func plainWorld(t testing.TB) *world { return newWorld(t, t.TempDir(), t.TempDir()) }

// smallDisk mounts a file system of its own, or skips the test.
func smallDisk(t testing.TB, size string) string {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755,size="+size); err != nil {
		t.Skip("cannot mount a tmpfs:", err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

func (w *world) overwrite(r restore.Recorder, name, text string) {
	must(w.t, w.do(r, saved.Write, name, "", put(text, os.O_TRUNC, 0)))
}

func (w *world) remove(r restore.Recorder, names ...string) {
	for _, name := range names {
		must(w.t, w.do(r, saved.Remove, name, "", remove))
	}
}

// refuses checks that an undo changes nothing, because of an obstacle at a name.
func (w *world) refuses(in *turn, name string, why restore.Obstacle) {
	w.t.Helper()
	before := fmt.Sprint(w.manifest())
	plan, err := w.reverse(in, restore.Options{})
	if !errors.Is(err, restore.ErrBlocked) || fmt.Sprint(w.manifest()) != before {
		w.t.Fatalf("the undo went ahead: %v, %+v", err, plan)
	}
	for _, step := range plan.Blocked() {
		if string(step.Path) == w.path(name) && step.Obstacle == why {
			return
		}
	}
	w.t.Fatalf("want %s %s, got %+v", name, why, plan.Blocked())
}

func TestALaterChangeStaysWhileTheRestIsRestored(t *testing.T) {
	w := plainWorld(t)
	w.write("a", "one")
	w.write("b", "one")
	w.write("gone", "one")
	in, _ := w.command(func(r *saved.Writer) {
		w.overwrite(r, "a", "two")
		w.overwrite(r, "b", "two")
		w.remove(r, "gone")
		done, err := r.BeforeEdit(w.path("x/y/made"), false)
		must(t, err)
		defer done()
		w.write("x/y/made", "new")
	})
	left, err := os.Stat(w.path("a"))
	must(t, err)
	w.write("a", "six") // of the same size, and with the same time
	must(t, os.Chtimes(w.path("a"), left.ModTime(), left.ModTime()))
	w.write("gone", "mine")
	w.write("x/mine", "mine")
	w.refuses(in, "a", restore.ChangedLater)
	w.refuses(in, "gone", restore.ChangedLater)
	w.refuses(in, "x", restore.NotEmpty)
	_, err = w.reverse(in, restore.Options{Partial: true})
	got := w.read("a") + w.read("b") + w.read("gone") + w.read("x/mine") + w.read("x/y/made")
	if !errors.Is(err, restore.ErrIncomplete) || got != "sixoneminemine" {
		t.Fatal(err, got)
	}
}

func TestAChangeBetweenTwoPartsIsNotLost(t *testing.T) {
	w := plainWorld(t)
	w.write("a", "one")
	sed := func(r *saved.Writer) {
		w.overwrite(r, "tmp", w.read("a")+"+")
		must(t, w.do(r, saved.Move, "tmp", "a", os.Rename))
	}
	first, _ := w.command(sed)
	w.write("a", "someone else's")
	second, _ := w.command(sed)
	w.refuses(&turn{append(first.parts, second.parts...)}, "a", restore.ChangedLater)
}

func TestALinkSwappedIntoThePathIsNotFollowed(t *testing.T) {
	w := plainWorld(t)
	w.write("d/e/a", "one")
	w.write("elsewhere/e/b", "")
	in, _ := w.command(func(r *saved.Writer) { w.remove(r, "d/e/a") })
	must(t, errors.Join(os.RemoveAll(w.path("d")), os.Symlink("elsewhere", w.path("d"))))
	w.refuses(in, "d/e/a", restore.LinkInPath)
}

func TestAnOpenFileKeepsItsBytes(t *testing.T) {
	w := plainWorld(t)
	w.write("db", "one")
	before := w.manifest()
	in, _ := w.command(func(r *saved.Writer) { w.overwrite(r, "db", "two") })
	f, err := os.Open(w.path("db"))
	must(t, err)
	w.refuses(in, "db", restore.InUse)
	f.Close()
	w.mustReverse(in, before)
}

func TestTheCopyOfAFileThatCannotComeBackStays(t *testing.T) {
	w := plainWorld(t)
	w.write("app.log", "one")
	in, _ := w.command(func(r *saved.Writer) {
		w.overwrite(r, "app.log.1", "one")
		w.overwrite(r, "app.log", "")
	})
	f, err := os.Open(w.path("app.log"))
	must(t, err)
	defer f.Close()
	w.refuses(in, "app.log.1", restore.Depends)
}

func TestAChangeWithNoRecordIsNamed(t *testing.T) {
	w := plainWorld(t)
	in, _ := w.command(func(r *saved.Writer) { r.Note(w.path("a"), saved.OtherName) })
	w.refuses(in, "a", restore.NotSaved)
}

// A meddler acts before each change of a restore, as another user who can write in its folders might.
type meddler struct {
	*saved.Writer
	act func(saved.Change)
}

func (m meddler) Before(c saved.Change) (saved.Pending, error) {
	defer m.act(c)
	return m.Writer.Before(c)
}

func TestNothingIsRestoredIntoAFolderThatAnotherUserSwappedIn(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a folder away")
	}
	w := plainWorld(t)
	w.write("private/key", "quince")
	in, _ := w.command(func(r *saved.Writer) { w.remove(r, "private/key") })
	dir := w.path("private")
	must(t, errors.Join(os.Remove(dir), os.Mkdir(dir, 0o755), os.Chown(dir, 4242, 4242)))
	w.refuses(in, "private/key", restore.ChangedLater)
}

func TestAFileSwappedInDuringARestoreGetsNoMode(t *testing.T) {
	w := plainWorld(t)
	w.write("tool", "one")
	w.write("planted", "two")
	must(t, unix.Chmod(w.path("tool"), 0o4755))
	in, _ := w.command(func(r *saved.Writer) {
		must(t, w.do(r, saved.Alter, "tool", "", func(name, _ string) error { return os.Chmod(name, 0o755) }))
	})
	h, err := saved.Load(in.parts, nil)
	must(t, err)
	defer h.Close()
	w.command(func(r *saved.Writer) {
		swap := func(saved.Change) { _ = os.Rename(w.path("planted"), w.path("tool")) }
		_, err = restore.Apply(context.Background(), h, meddler{r, swap}, restore.Options{})
	})
	if info, _ := os.Stat(w.path("tool")); err == nil || info.Mode() != 0o644 {
		t.Fatal(err, info.Mode())
	}
}

func TestARemovalThatFailedIsNoLaterChange(t *testing.T) {
	w := plainWorld(t)
	w.write("a", "one")
	before := w.manifest()
	in, _ := w.command(func(r *saved.Writer) { w.overwrite(r, "a", "two") })
	w.command(func(r *saved.Writer) {
		_ = w.do(r, saved.Remove, "a", "", func(string, string) error { return unix.EPERM })
	})
	w.mustReverse(in, before)
}

func TestAWriteUnderTheOtherNameOfARemovedFileIsUndone(t *testing.T) {
	w := plainWorld(t)
	w.options.Key = saved.NewKey()
	w.write("a", "one")
	must(t, os.Link(w.path("a"), w.path("b")))
	before := w.manifest()
	in, _ := w.command(func(r *saved.Writer) {
		w.remove(r, "a")
		w.overwrite(r, "b", "two")
	})
	w.mustReverse(in, before)
}

func TestAFolderThatWasChangedInAScratchFolderComesBack(t *testing.T) {
	w, scratch := plainWorld(t), t.TempDir()+"/d"
	w.write("d/e/a", "one")
	before := w.manifest()
	in, _ := w.command(func(r *saved.Writer) {
		out, err := r.BeforeCrossing(false, saved.Crossing{Path: w.path("d"), Scratch: scratch, Leaves: true})
		must(t, err)
		out.Done(os.Rename(w.path("d"), scratch))
		must(t, os.WriteFile(scratch+"/e/a", []byte("two"), 0o644))
		in, err := r.BeforeCrossing(false, saved.Crossing{Path: w.path("new"), Scratch: scratch, Arrives: true})
		must(t, err)
		in.Done(os.Rename(scratch, w.path("new")))
	})
	after := w.manifest()
	w.mustReverse(in, before)
	w.mustReverse(in, after)
}

func TestPartsThatOverlapMergeByTime(t *testing.T) {
	w := plainWorld(t)
	w.write("precious", "one")
	before, in := w.manifest(), &turn{}
	shell, sudo := w.writer(in), w.writer(in)
	must(t, w.do(shell, saved.Create, "d", "", func(name, _ string) error { return os.Mkdir(name, 0o755) }))
	w.overwrite(shell, "d/f", "the shell's")
	must(t, w.do(sudo, saved.Move, "precious", "d/f", os.Rename))
	_, err := sudo.Close()
	must(t, err)
	if _, err := w.reverse(in, restore.Options{}); !errors.Is(err, saved.ErrBusy) {
		t.Fatal("a part that is being written was restored:", err)
	}
	must(t, w.do(shell, saved.Move, "d", "e", os.Rename))
	w.remove(shell, "e/f")
	_, err = shell.Close()
	must(t, err)
	w.mustReverse(in, before)
}

func TestWhatMayBeTheOnlyCopyOfAnUnsavedFileStays(t *testing.T) {
	w := plainWorld(t)
	w.options.Store.Budget = 1 << 20
	w.write("huge.log", strings.Repeat("x", 2<<20))
	in, summary := w.command(func(r *saved.Writer) {
		w.overwrite(r, "huge.log.gz", "packed")
		_, err := r.BeforeEdit(w.path("huge.log"), false)
		if unsaved, ok := errors.AsType[*saved.UnsavedError](err); !ok || unsaved.Reason != saved.TooBig {
			t.Fatal(err)
		}
		w.remove(r, "huge.log")
	})
	if summary.UnsavedCount != 1 || summary.Deleted.Count != 1 || summary.Created.Count != 1 {
		t.Fatalf("%+v", summary)
	}
	w.refuses(in, "huge.log", restore.NotSaved)
	w.refuses(in, "huge.log.gz", restore.OnlyCopy)
}

func TestDeletingOnAFullDiskFreesIt(t *testing.T) {
	disk := smallDisk(t, "8m")
	w := newWorld(t, disk+"/files", disk)
	w.write("a.conf", "one")
	_ = os.WriteFile(w.path("big.log"), make([]byte, 9<<20), 0o644)
	in, _ := w.command(func(r *saved.Writer) {
		var finder saved.Finder
		defer finder.Close()
		log, err := finder.Find(w.path("big.log"))
		must(t, err)
		if why := r.Check(saved.Change{Op: saved.Write, File: log}); why != saved.DiskFull {
			t.Errorf("the warning is %q", why)
		}
		w.remove(r, "big.log")
		w.overwrite(r, "a.conf", "two")
	})
	var space unix.Statfs_t
	if must(t, unix.Statfs(disk, &space)); space.Bavail < space.Blocks*9/10 {
		t.Errorf("%d of %d blocks are free", space.Bavail, space.Blocks)
	}
	w.refuses(in, "big.log", restore.NotSaved)
	if _, err := w.reverse(in, restore.Options{Partial: true}); w.read("a.conf") != "one" {
		t.Fatal(err)
	}
}

func TestACleanUpOfManySmallFilesFreesAllTheirRoom(t *testing.T) {
	for _, limit := range []string{"8m", "64m,nr_inodes=1000"} {
		for _, storeIsThere := range []bool{true, false} {
			disk, store := smallDisk(t, limit), t.TempDir()
			if storeIsThere {
				store = disk
			}
			w, count := newWorld(t, disk+"/files", store), 0
			w.write("0", "")
			for os.WriteFile(w.path(strconv.Itoa(count)), make([]byte, 8<<10), 0o644) == nil {
				count++
			}
			if count < 900 {
				t.Fatalf("%s: the disk took only %d files", limit, count)
			}
			w.command(func(r *saved.Writer) {
				for k := range count {
					w.remove(r, strconv.Itoa(k))
				}
			})
			var space unix.Statfs_t
			must(t, unix.Statfs(disk, &space))
			if space.Bavail < space.Blocks*8/10 || space.Ffree < space.Files*8/10 {
				t.Errorf("%s, with the store there %t: %d of %d blocks and %d of %d inodes are free",
					limit, storeIsThere, space.Bavail, space.Blocks, space.Ffree, space.Files)
			}
		}
	}
}

func TestManyDeletionsOnAnotherDiskGoToASideFolder(t *testing.T) {
	disk := smallDisk(t, "64m")
	w := newWorld(t, disk+"/files", t.TempDir())
	for k := range 400 {
		w.write(strconv.Itoa(k), "text")
	}
	before, side := w.manifest(), disk+"/"+saved.SidePrefix+strconv.Itoa(os.Geteuid())
	in, _ := w.command(func(r *saved.Writer) {
		var all sync.WaitGroup
		for k := range 400 {
			all.Go(func() { w.remove(r, strconv.Itoa(k)) })
		}
		all.Wait()
	})
	_, err := os.Stat(side)
	must(t, err)
	w.mustReverse(in, before)
	if _, err := os.Stat(side); err == nil {
		t.Error("the empty side folder is still there")
	}
}

func TestTheOldestPartsMakeRoom(t *testing.T) {
	w := plainWorld(t)
	w.options.Store.Budget = 1 << 20
	var last *turn
	for range 10 {
		w.write("a", strings.Repeat("x", 300<<10))
		last, _ = w.command(func(r *saved.Writer) { w.remove(r, "a") })
	}
	if used, err := w.options.Store.Usage(); err != nil || used > 1<<20 || used < 600<<10 {
		t.Fatal(used, err)
	}
	if _, err := saved.Load(w.all[:1], nil); !errors.Is(err, saved.ErrGone) {
		t.Fatal(err)
	}
	if _, err := w.reverse(last, restore.Options{}); err != nil || len(w.read("a")) != 300<<10 {
		t.Fatal(err)
	}
	must(t, w.options.Store.Erase(map[string]bool{"s": true}))
	if parts, err := w.options.Store.Parts(); len(parts) > 0 || err != nil {
		t.Fatal(parts, err)
	}
}

func TestSmallEditsTakeLittleRoomAndShowNothingWhenEncrypted(t *testing.T) {
	w := plainWorld(t)
	w.options.Key = saved.NewKey()
	lines := make([]string, 10_000)
	for k := range lines {
		lines[k] = "marker " + rand.Text()
	}
	w.write("marker", strings.Join(lines, "\n"))
	var last *turn
	var before map[string]string
	for k := range 40 {
		before, lines[k*241] = w.manifest(), "edited"
		last, _ = w.command(func(r *saved.Writer) {
			done, err := r.BeforeEdit(w.path("marker"), false)
			must(t, err)
			defer done()
			w.write("tmp", strings.Join(lines, "\n"))
			must(t, os.Rename(w.path("tmp"), w.path("marker")))
		})
	}
	sizes, total := map[string]int{}, 0
	must(t, filepath.WalkDir(w.options.Store.Dir, func(name string, d fs.DirEntry, err error) error {
		data, _ := os.ReadFile(name)
		if bytes.Contains(data, []byte("marker")) {
			t.Errorf("%s is in clear", name)
		}
		if _, counted := sizes[d.Name()]; d.Type().IsRegular() && !counted {
			sizes[d.Name()], total = len(data), total+len(data)
		}
		return err
	}))
	if total > 4*len(w.read("marker")) {
		t.Errorf("40 edits take %d bytes", total)
	}
	for _, ref := range w.all[:39] {
		must(t, w.options.Store.Drop(ref.Session, ref.ID))
	}
	w.mustReverse(last, before)
}

func TestADamagedCopyIsNotPutBack(t *testing.T) {
	w := plainWorld(t)
	w.write("a", "one")
	in, _ := w.command(func(r *saved.Writer) { w.overwrite(r, "a", "two") })
	ref := in.parts[0]
	must(t, os.WriteFile(filepath.Join(ref.Store, ref.Session, ref.ID, "pack-"+ref.ID), []byte("bad"), 0o600))
	if _, err := w.reverse(in, restore.Options{}); err == nil || w.read("a") != "two" {
		t.Fatal(err, w.read("a"))
	}
}

func TestATornLastRecordIsIgnored(t *testing.T) {
	w := plainWorld(t)
	w.write("a", "one")
	before := w.manifest()
	in, _ := w.command(func(r *saved.Writer) { w.remove(r, "a") })
	log := filepath.Join(in.parts[0].Store, "s", in.parts[0].ID, "log")
	info, err := os.Stat(log)
	must(t, err)
	must(t, os.Truncate(log, info.Size()-3))
	w.mustReverse(in, before)
}

func TestEditsOfTheOldFormatRestoreAndShowInADiff(t *testing.T) {
	w := plainWorld(t)
	w.write("a", "three")
	w.write("made", "new")
	edits := []saved.OldEdit{
		{Path: w.path("a"), Existed: true, Old: []byte("one"), NewHash: sha256.Sum256([]byte("two"))},
		{Path: w.path("made"), NewHash: sha256.Sum256([]byte("new"))},
		{Path: w.path("a"), Existed: true, Old: []byte("two"), NewHash: sha256.Sum256([]byte("three"))},
	}
	in, _ := w.command(func(r *saved.Writer) { must(t, r.Import(edits[:2])) })
	w.refuses(in, "a", restore.ChangedLater)
	in, _ = w.command(func(r *saved.Writer) { must(t, r.Import(edits)) })
	h, err := saved.Load(in.parts, nil)
	must(t, err)
	mayRead := func(name string) bool { return name != w.path("made") }
	diff := restore.Diff(h, restore.DiffOptions{MaxFile: 99, MaxTotal: 99, MayRead: mayRead})
	h.Close()
	if len(diff) != 2 || string(diff[0].Old.Data)+string(diff[0].New.Data) != "onethree" || diff[1].New.Data != nil {
		t.Fatalf("%+v", diff)
	}
	if _, err := w.reverse(in, restore.Options{}); err != nil || w.read("a")+w.read("made") != "one" {
		t.Fatal(err)
	}
}

func TestWhatCameAndWentOrWasOnlyOpenedIsNoChange(t *testing.T) {
	w := plainWorld(t)
	w.write("a", "one")
	in, _ := w.command(func(r *saved.Writer) {
		must(t, w.do(r, saved.Write, "a", "", func(string, string) error { return nil }))
	})
	if plan, err := w.reverse(in, restore.Options{}); err != nil || len(plan.Steps) > 0 {
		t.Fatal(plan, err)
	}
	_, summary := w.command(func(r *saved.Writer) {
		w.overwrite(r, "tmp", "x")
		w.remove(r, "tmp")
	})
	if !summary.Empty() {
		t.Fatalf("%+v", summary)
	}
}

func TestAnOrdinaryUserRestoresFoldersThatTheirModesClose(t *testing.T) {
	dir := folderIn(t, "/dev/shm")
	defer os.RemoveAll(dir)
	if os.Geteuid() == 0 {
		must(t, errors.Join(os.Chown(dir, 4242, 4242), syscall.Seteuid(4242)))
		defer func() { must(t, syscall.Seteuid(0)) }()
	}
	w := newWorld(t, dir+"/files", dir)
	w.write("d/e/a", "one")
	w.write("d/e/b", "one")
	before := w.manifest()
	in, _ := w.command(func(r *saved.Writer) {
		w.remove(r, "d/e/a")
		w.overwrite(r, "d/e/b", "two")
		for _, name := range []string{"d/e/b", "d/e", "d"} {
			must(t, w.do(r, saved.Alter, name, "", func(name, _ string) error { return os.Chmod(name, 0) }))
		}
	})
	w.mustReverse(in, before, 7)
}

// tenThousand makes 100 folders of 100 files, and lists them as rm -r would remove them.
func tenThousand(w *world) (names []string) {
	for d := range 100 {
		for f := range 100 {
			names = append(names, fmt.Sprintf("t/%d/%d", d, f))
			w.write(names[len(names)-1], strings.Repeat("x", 8000))
		}
		names = append(names, fmt.Sprintf("t/%d", d))
	}
	return append(names, "t")
}

// BenchmarkTenThousandFiles reports what recording adds to each change, and the undo's time against that of copying.
func BenchmarkTenThousandFiles(b *testing.B) {
	for _, where := range []string{"one disk", "two disks"} {
		b.Run(where, func(b *testing.B) {
			for b.Loop() {
				w := plainWorld(b)
				if w.options.NoSync = false; where == "two disks" {
					w.root = smallDisk(b, "1g")
				}
				names := tenThousand(w)
				copying := timeCopy(b, w.path("t"), w.path("copy"))
				cost(b, w, names, saved.Alter, "ns/chmod", func(f saved.File) error { return os.Chmod(f.Path, 0o750) })
				in := cost(b, w, names, saved.Remove, "ns/remove", func(f saved.File) error {
					return os.Remove(f.Path)
				})
				start := time.Now()
				h, err := saved.Load(in.parts, nil)
				must(b, err)
				w.command(func(r *saved.Writer) {
					_, err = restore.Apply(context.Background(), h, r, restore.Options{})
				})
				h.Close()
				must(b, err)
				b.ReportMetric(float64(time.Since(start))/float64(copying), "undo/cp")
				for k := range names {
					names[k] = "t/new" + strconv.Itoa(k)
				}
				cost(b, w, names, saved.Create, "ns/create", func(f saved.File) error {
					return unix.Mkfifo(f.Path, 0o600)
				})
			}
		})
	}
}

func timeCopy(b *testing.B, from, to string) time.Duration {
	start := time.Now()
	cp, err := os.StartProcess("/bin/cp", []string{"cp", "-a", from, to}, &os.ProcAttr{})
	must(b, err)
	if state, err := cp.Wait(); err != nil || !state.Success() {
		b.Fatal(state, err)
	}
	return time.Since(start)
}

// cost reports the time spent in the writer for each change, Close included.
func cost(b *testing.B, w *world, names []string, op saved.Op, unit string, change func(saved.File) error) *turn {
	var finder saved.Finder
	defer finder.Close()
	var outside time.Duration
	start := time.Now()
	in, _ := w.command(func(r *saved.Writer) {
		for _, name := range names {
			mark := time.Now()
			f, _ := finder.Find(w.path(name))
			outside += time.Since(mark)
			pending, err := r.Before(saved.Change{Op: op, File: f})
			mark = time.Now()
			must(b, errors.Join(err, change(f)))
			outside += time.Since(mark)
			pending.Done(nil)
		}
	})
	b.ReportMetric(float64(time.Since(start)-outside)/float64(len(names)), unit)
	return in
}
