package restore_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
)

// randomChange makes one change to a tree of few names, so that changes often meet.
func randomChange(t *rapid.T, w *world, r restore.Recorder) {
	names := rapid.SampledFrom([]string{"a", "b", "d", "e", "big", "d/a", "d/b", "d/e", "e/a", "d/e/a", "a/d"})
	name, n := names.Draw(t, "name"), rapid.IntRange(0, 3).Draw(t, "n")
	text := strings.Repeat("x", n) + name
	op, to := saved.Alter, ""
	var change func(name, to string) error
	kind := rapid.SampledFrom(strings.Fields(`rm rm mv mv mv swap link write patch append truncate hole mkdir mkdir
		symlink fifo chmod chown touch attr edit`)).Draw(t, "op")
	w.onlyMode = false
	switch kind {
	case "rm":
		op, change = saved.Remove, remove
	case "mv":
		op, to, change = saved.Move, names.Draw(t, "to"), unix.Rename
	case "swap":
		op, to = saved.Exchange, names.Draw(t, "to")
		change = func(a, b string) error { return unix.Renameat2(0, a, 0, b, unix.RENAME_EXCHANGE) }
	case "link":
		op, to, change = saved.Link, names.Draw(t, "to"), os.Link
	case "write":
		op, change = saved.Write, put(text, os.O_TRUNC, 0)
	case "patch":
		op, change = saved.Write, put(text, 0, int64(n))
	case "hole":
		op, change = saved.Write, put(text, 0, 300_000)
	case "append":
		op, change = saved.Append, put(text, os.O_APPEND, 0)
	case "truncate":
		op, change = saved.Write, func(name, _ string) error { return os.Truncate(name, int64(n)) }
	case "mkdir":
		op, change = saved.Create, func(name, _ string) error { return os.Mkdir(name, 0o755) }
	case "symlink":
		op, change = saved.Create, func(name, _ string) error { return os.Symlink("none"+text, name) }
	case "fifo":
		op, change = saved.Create, func(name, _ string) error { return unix.Mkfifo(name, 0o640) }
	case "chmod":
		change = func(name, _ string) error { return unix.Chmod(name, []uint32{0o700, 0o555, 0o2750, 0o4711}[n]) }
	case "chown":
		change = func(name, _ string) error { return os.Lchown(name, n, n) }
	case "touch":
		change = func(name, _ string) error {
			return unix.Lutimes(name, []unix.Timeval{{Sec: 1}, {Sec: int64(n) * 1e9}})
		}
	case "attr":
		change = func(name, _ string) error { return unix.Lsetxattr(name, "user.a", []byte(text), 0) }
	case "edit":
		if w.do(r, saved.Write, "new", "", put(w.read("big")+text, os.O_TRUNC, 0)) != nil {
			return
		}
		op, name, to, change = saved.Move, "new", name, unix.Rename
	}
	if w.onlyMode = kind == "chmod" || kind == "touch"; name != to {
		if w.do(r, op, name, to, change) == nil {
			t.Logf("did %s %s %s %d", kind, name, to, n)
		}
	}
}

func TestUndoAndRedoRestoreTheTreeExactlyWhereverTheyAreKilled(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "1"))
	}
	disk := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		store := folderIn(t, disk)
		root := folderIn(t, rapid.SampledFrom([]string{store, "/dev/shm"}).Draw(t, "disk"))
		defer os.RemoveAll(root)
		w := newWorld(t, root, store)
		w.write("a", "one")
		w.write("d/a", "two")
		w.write("d/e/a", "three")
		w.write("big", strings.Repeat("a line of a long file\n", 4000))
		if rapid.Bool().Draw(t, "encrypted") {
			w.options.Key = saved.NewKey()
		}
		must(t, os.Link(w.path("a"), w.path("d/b")))
		defer func() { _ = w.options.Store.Erase(map[string]bool{"s": true}) }()
		kill := rapid.OneOf(rapid.Just(0), rapid.IntRange(1, 24))
		kills := rapid.SliceOfN(rapid.IntRange(1, 24), 0, 2)
		states := []map[string]string{w.manifest()}
		var turns []*turn
		for range rapid.IntRange(1, 3).Draw(t, "turns") {
			in := &turn{}
			for range rapid.IntRange(1, 3).Draw(t, "parts") {
				w.live(in, kill.Draw(t, "kill"), func(m *mortal) {
					for range rapid.IntRange(1, 14).Draw(t, "changes") {
						randomChange(t, w, m)
					}
				})
				h, err := saved.Load(in.parts, nil) // which settles what was in flight
				must(t, err)
				h.Close()
			}
			turns, states = append(turns, in), append(states, w.manifest())
		}
		for range 2 {
			for k, in := range slices.Backward(turns) {
				t.Logf("undo %d", k)
				w.mustReverse(in, states[k], kills.Draw(t, "kills")...)
			}
			for k, in := range turns {
				t.Logf("redo %d", k)
				w.mustReverse(in, states[k+1], kills.Draw(t, "kills")...)
			}
		}
	})
}
