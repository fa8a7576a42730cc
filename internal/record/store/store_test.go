package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/policy/effect"
	"ambit/internal/text/hint"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

func openAt(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir)
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func addSession(t testing.TB, s *Store, id, parent, directory string) {
	t.Helper()
	check(t, s.SaveSession(t.Context(), transcript.Session{ID: id, Parent: parent, Directory: directory}))
}

func say(id, text string) transcript.Message {
	return transcript.Message{
		ID: id, Role: model.User, Parts: []transcript.Part{{ID: "prt_" + id, Kind: transcript.Text, Text: text}},
	}
}

func texts(messages []transcript.Message, err error) string {
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, m := range messages {
		all = append(all, m.Parts[0].Text)
	}
	return strings.Join(all, " ")
}

func eachFile(t *testing.T, dir string, visit func(path string, info fs.FileInfo)) {
	t.Helper()
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			visit(path, info)
		}
		return err
	}))
}

func TestSessionOutlivesTheStore(t *testing.T) {
	dir, ctx := filepath.Join(t.TempDir(), "odd ?#%41 name"), t.Context()
	want := transcript.Session{
		ID: "ses_a", Title: "disk ☃", Directory: "/srv", Rules: []string{"bash:*:deny"},
		Grants: []effect.Grant{{Permission: "bash", Prefix: "df"}}, Created: time.Unix(1, 2), Updated: time.Unix(3, 4),
	}
	s := openAt(t, dir)
	check(t, s.SaveSession(ctx, want))
	check(t, s.Close())

	s = openAt(t, dir)
	got, err := s.Session(ctx, "ses_a")
	check(t, err)
	equal(t, got, want)
	if _, err := s.Session(ctx, "ses_b"); !errors.Is(err, ErrNotFound) {
		t.Errorf("unknown session: %v", err)
	}
	if err := s.SaveMessage(ctx, "ses_b", say("m", "x")); !errors.Is(err, ErrNotFound) {
		t.Errorf("message of an unknown session: %v", err)
	}
}

func TestOrderAndWindow(t *testing.T) {
	s, ctx := openAt(t, t.TempDir()), t.Context()
	addSession(t, s, "a", "", "/")
	save := func(id, text string, summary bool) {
		m := say(id, text)
		m.Summary = summary
		check(t, s.SaveMessage(ctx, "a", m))
	}
	save("z", "one", false)
	save("y", "two", false)
	save("z", "ONE\xff", false)
	equal(t, texts(s.Window(ctx, "a")), "ONE\ufffd two")
	save("x", "first", true)
	save("w", "second", false)
	save("v", "three", false)
	save("w", "second", true)
	equal(t, texts(s.Window(ctx, "a")), "second three")
	equal(t, texts(s.Messages(ctx, "a")), "ONE\ufffd two first second three")
}

func TestAnInterruptedTurnIsStillSaved(t *testing.T) {
	s := openAt(t, t.TempDir())
	addSession(t, s, "a", "", "/")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	check(t, s.SaveMessage(ctx, "a", say("m", "half")))
	equal(t, texts(s.Messages(ctx, "a")), context.Canceled.Error())
	equal(t, texts(s.Messages(t.Context(), "a")), "half")
}

func TestLatestAndList(t *testing.T) {
	s, ctx := openAt(t, t.TempDir()), t.Context()
	stale := transcript.Session{ID: "old", Directory: "/a", Updated: time.Unix(1, 0)}
	check(t, s.SaveSession(ctx, stale))
	addSession(t, s, "new", "", "/a")
	check(t, s.SaveMessage(ctx, "old", say("m", "x")))
	check(t, s.SaveSession(ctx, stale))
	addSession(t, s, "elsewhere", "", "/b")
	addSession(t, s, "child", "new", "/a")

	latest, err := s.Latest(ctx, "/a")
	check(t, err)
	equal(t, latest.ID, "old")
	if _, err := s.Latest(ctx, "/c"); !errors.Is(err, ErrNotFound) {
		t.Errorf("a folder with no session: %v", err)
	}
	for limit, want := range map[int][]string{0: {"elsewhere", "old", "new"}, 2: {"elsewhere", "old"}} {
		list, err := s.List(ctx, limit)
		check(t, err)
		var got []string
		for _, session := range list {
			got = append(got, session.ID)
		}
		equal(t, got, want)
	}
}

func TestForkStandsAlone(t *testing.T) {
	s, ctx := openAt(t, t.TempDir()), t.Context()
	check(t, s.SaveSession(ctx,
		transcript.Session{ID: "a", Rules: []string{"edit:*:deny"}, Grants: []effect.Grant{{Prefix: "rm"}}}))
	check(t, s.AddUndoEntries(ctx, "a", UndoEntry{Turn: "m", Event: Lasted, Text: "a signal"}))
	check(t, s.SaveMessage(ctx, "a", say("m", "shared")))
	fork, err := s.Fork(ctx, "a")
	check(t, err)
	equal(t, fork.Rules, []string{"edit:*:deny"})
	equal(t, fork.Grants, nil)
	check(t, s.SaveMessage(ctx, fork.ID, say("n", "own")))
	equal(t, texts(s.Messages(ctx, "a")), "shared")
	check(t, s.Delete(ctx, "a"))

	messages, err := s.Messages(ctx, fork.ID)
	equal(t, texts(messages, err), "shared own")
	got, err := s.UndoEntries(ctx, fork.ID)
	check(t, err)
	equal(t, got, []UndoEntry{{Turn: messages[0].ID, Event: Lasted, Text: "a signal"}})
}

func TestDeleteLeavesNoContent(t *testing.T) {
	const marker = "s3cr3t-marker"
	dir, ctx := t.TempDir(), t.Context()
	s := openAt(t, dir)
	openAt(t, dir) // keeps the write-ahead log in being
	addSession(t, s, "kept", "", "/")
	for _, ids := range [][2]string{{"a", ""}, {"child", "a"}, {"grandchild", "child"}} {
		id := ids[0]
		addSession(t, s, id, ids[1], marker)
		for i := range 120 {
			check(t, s.SaveMessage(ctx, id, say(fmt.Sprint(i/3), strings.Repeat(marker, 1+i*i%400))))
			check(t, s.SaveMessage(ctx, "kept", say(fmt.Sprint(id, i/2), strings.Repeat("x", 7*i))))
		}
		check(t, s.AddUndoEntries(ctx, id, UndoEntry{Turn: "0", Text: marker}))
		check(t, os.MkdirAll(filepath.Join(dir, "output", id), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, "output", id, "out"), []byte(marker), 0o600))
	}
	check(t, s.Delete(ctx, "a"))
	eachFile(t, dir, func(path string, _ fs.FileInfo) {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(marker)) {
			t.Errorf("%s still holds deleted content", path)
		}
	})
	kept, err := s.Messages(ctx, "kept")
	check(t, err)
	equal(t, len(kept), 180)
	if err := s.Delete(ctx, "grandchild"); !errors.Is(err, ErrNotFound) {
		t.Errorf("second delete: %v", err)
	}
}

// Sessions that grow side by side share pages, whose rebalancing leaves stale copies of rows.
func TestDeleteLeavesNoContentAmongOtherSessions(t *testing.T) {
	for seed := range uint64(6) {
		dir, ctx, random := t.TempDir(), t.Context(), rand.New(rand.NewPCG(seed, 0))
		s, ids := openAt(t, dir), []string{"gone1", "gone2", "kept"}
		for _, id := range ids {
			addSession(t, s, id, "", "/")
		}
		for i := range 600 {
			id := ids[random.IntN(len(ids))]
			text := strings.Repeat("~"+id, random.IntN(1+random.IntN(40)))
			check(t, s.SaveMessage(ctx, id, say(fmt.Sprint(i/6-random.IntN(2)), text)))
		}
		check(t, errors.Join(s.Delete(ctx, "gone2"), s.Delete(ctx, "gone1"), s.Close()))
		content, err := os.ReadFile(s.path())
		check(t, err)
		if bytes.Contains(content, []byte("~gone")) || !bytes.Contains(content, []byte("~kept")) {
			t.Errorf("seed %d: deleted content remains, or the rest does not", seed)
		}
	}
}

func TestDeleteSparesALiveFamily(t *testing.T) {
	s, ctx := openAt(t, t.TempDir()), t.Context()
	addSession(t, s, "a", "", "/")
	addSession(t, s, "child", "a", "/")
	for _, live := range []string{"a", "child"} {
		release, err := s.Claim(live)
		check(t, err)
		for _, id := range []string{"a", "child"} {
			if err := s.Delete(ctx, id); !errors.As(err, new(*BusyError)) {
				t.Errorf("deleting %s while %s is live: %v", id, live, err)
			}
		}
		release()
	}
	check(t, s.Delete(ctx, "a"))
}

func TestIDsCannotNamePaths(t *testing.T) {
	s := openAt(t, t.TempDir())
	for _, id := range []string{"", "..", "../sessions.db", "a/b"} {
		if _, err := s.Claim(id); !errors.Is(err, ErrNotFound) {
			t.Errorf("Claim(%q): %v", id, err)
		}
		if s.SaveSession(t.Context(), transcript.Session{ID: id}) == nil {
			t.Errorf("saved a session named %q", id)
		}
	}
}

func TestModesIgnoreTheUmask(t *testing.T) {
	for _, umask := range []int{0, 0o277} {
		top := filepath.Join(t.TempDir(), "share")
		old := syscall.Umask(umask)
		defer syscall.Umask(old)
		s := openAt(t, filepath.Join(top, "ambit"))
		addSession(t, s, "a", "", "/")
		release, err := s.Claim("a")
		check(t, err)
		eachFile(t, top, func(path string, info fs.FileInfo) {
			if mode := info.Mode(); mode != 0o600 && mode != fs.ModeDir|0o700 {
				t.Errorf("umask %o: %s is %v", umask, path, mode)
			}
		})
		release()
	}
}

func TestNoWALOnANetwork(t *testing.T) {
	moved := t.TempDir()
	local := openAt(t, moved)
	addSession(t, local, "a", "", "/")
	check(t, local.Close())

	for dir, want := range map[string]int{t.TempDir(): 1, moved: 2} {
		s, err := open(t.Context(), dir, func(string) bool { return true })
		check(t, err)
		addSession(t, s, "b", "", "/")
		list, err := openAt(t, dir).List(t.Context(), 0) // as the file server would
		check(t, err)
		equal(t, len(list), want)
		shared, err := filepath.Glob(filepath.Join(dir, fileName+"-*"))
		check(t, err)
		equal(t, shared, nil)
		check(t, s.Delete(t.Context(), "b"))
		check(t, s.Close())
	}
}

func TestCloseLeavesAShortLog(t *testing.T) {
	dir := t.TempDir()
	size := func() int64 {
		info, err := os.Stat(filepath.Join(dir, fileName+"-wal"))
		if err != nil {
			return 0
		}
		return info.Size()
	}
	for i := range 150 {
		s := openAt(t, dir)
		addSession(t, s, fmt.Sprint("s", i), "", "/")
		check(t, s.Close())
		if n := size(); n > walBytes || i == 0 && n == 0 {
			t.Fatalf("after run %d the write-ahead log has %d bytes", i, n)
		}
	}
	s := openAt(t, dir)
	check(t, s.AddUndoEntries(t.Context(), "s0", UndoEntry{Text: strings.Repeat("x", 4*walBytes)}))
	check(t, s.Close())
	equal(t, size(), 0)
}

func TestMigration(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	s := openAt(t, dir)
	addSession(t, s, "a", "", "/")
	next := append(migrations(), "ALTER TABLE sessions ADD COLUMN extra")
	if s.migrate(ctx, append(next, "not SQL")) == nil {
		t.Fatal("a bad step succeeded")
	}
	openAt(t, dir) // the failed upgrade changed nothing
	check(t, s.migrate(ctx, next))
	check(t, s.migrate(ctx, next))
	check(t, s.script(ctx, "SELECT extra FROM sessions"))
	if _, err := Open(ctx, dir); err == nil || !strings.Contains(err.Error(), "newer ambit") || hint.Of(err) == "" {
		t.Errorf("opening a newer format: %v", err)
	}
}

func TestDamagedFileIsKept(t *testing.T) {
	dir, junk := t.TempDir(), bytes.Repeat([]byte("junk"), 2000)
	check(t, os.WriteFile(filepath.Join(dir, fileName), junk, 0o600))
	if _, err := Open(t.Context(), dir); !strings.Contains(hint.Of(err), "damaged") {
		t.Errorf("got %v", err)
	}
	after, err := os.ReadFile(filepath.Join(dir, fileName))
	check(t, err)
	equal(t, after, junk)
}
