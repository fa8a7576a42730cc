package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"ambit/internal/text/hint"
)

type fataler interface {
	Helper()
	Fatal(...any)
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func event(what string) Entry { return Entry{Session: "ses_a", Event: &Event{What: what}} }

// openSmall opens a log whose segments hold three of the tests' records.
func openSmall(t testing.TB, dir string) *Log {
	t.Helper()
	l, err := Open(dir, Options{})
	check(t, err)
	l.segmentBytes = 1000
	t.Cleanup(func() { l.Close() })
	return l
}

func logOf(t *testing.T, records int) (string, *Log) {
	t.Helper()
	dir := t.TempDir()
	l := openSmall(t, dir)
	for i := range records {
		check(t, l.Append(event(fmt.Sprint("e", i+1))))
	}
	return dir, l
}

// whats lists the events of a log that must be sound.
func whats(t fataler, dir string) []string {
	t.Helper()
	_, err := Verify(dir)
	check(t, err)
	var all []string
	for r, err := range Records(dir, nil) {
		check(t, err)
		all = append(all, r.Event.What)
	}
	return all
}

func wantEvents(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got := whats(t, dir); !slices.Equal(got, want) {
		t.Fatalf("the log holds %q, want %q", got, want)
	}
}

func editLines(t *testing.T, path string, edit func([]string) []string) {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	lines := edit(slices.Collect(strings.Lines(string(content))))
	check(t, os.WriteFile(path, []byte(strings.Join(lines, "")), 0o600))
}

func TestWritersShareOneChain(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		dir := t.TempDir()
		logs := []*Log{openSmall(t, dir), openSmall(t, dir), openSmall(t, dir)}
		var want []string
		for range rapid.IntRange(1, 12).Draw(rt, "steps") {
			i, what := rapid.IntRange(0, 2).Draw(rt, "writer"), rapid.String().Draw(rt, "what")+`,"hash":"`
			switch rapid.IntRange(0, 5).Draw(rt, "action") {
			case 0:
				check(rt, logs[i].Close())
				logs[i] = openSmall(t, dir)
			case 1:
				check(rt, logs[i].Append(event(what), event(what)))
				want = append(want, what, what)
			default:
				check(rt, logs[i].Note(event(what)))
				want = append(want, what)
			}
		}
		if got := whats(rt, dir); !slices.Equal(got, want) {
			rt.Fatalf("the log holds %q, want %q", got, want)
		}
		for _, l := range logs {
			check(rt, l.Close())
		}
	})
}

func TestGoroutinesShareALog(t *testing.T) {
	dir, l := logOf(t, 0)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if err := errors.Join(l.Note(event("n")), l.Append(event("a"))); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if n := len(whats(t, dir)); n != 40 {
		t.Errorf("%d records", n)
	}
	check(t, l.Close())
	if l.Append(event("late")) == nil {
		t.Error("a closed log took a record")
	}
}

func TestTornLineIsRepairedOnRecord(t *testing.T) {
	for _, records := range []int{2, 3} { // in the middle of a segment, and at its end
		dir, l := logOf(t, records)
		before := whats(t, dir)
		editLines(t, l.segment(1), func(lines []string) []string { return append(lines, lines[0][:90]) })
		if summary, err := Verify(dir); err != nil || summary.Torn != 90 {
			t.Fatalf("%+v, %v", summary, err)
		}
		check(t, openSmall(t, dir).Append(event("next")))
		check(t, l.Append(event("last")))
		wantEvents(t, dir, append(before, "audit.repair", "next", "last")...)
	}
}

func TestRemovalUnderARunningProcess(t *testing.T) {
	other, _ := logOf(t, 5)
	for name, remove := range map[string]func(l *Log) error{
		"file":        func(l *Log) error { return os.Remove(l.segment(1)) },
		"content":     func(l *Log) error { return os.Truncate(l.segment(1), 0) },
		"folder":      func(l *Log) error { return os.RemoveAll(l.folder()) },
		"anchor":      func(l *Log) error { return os.Remove(l.anchor()) },
		"data folder": func(l *Log) error { return os.RemoveAll(string(l.layout)) },
		"swapped": func(l *Log) error {
			return errors.Join(os.RemoveAll(string(l.layout)), os.CopyFS(string(l.layout), os.DirFS(other)))
		},
		"a note": func(l *Log) error {
			size := l.tail.size
			return errors.Join(l.Note(event("note")), os.Truncate(l.segment(1), size))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, l := logOf(t, 1)
			check(t, remove(l))
			check(t, l.Append(event("after")))
			var got []string
			for r, err := range Records(dir, nil) {
				if err == nil {
					got = append(got, r.Event.What)
				}
			}
			if !strings.HasSuffix(strings.Join(got, " "), "audit.loss after") {
				t.Errorf("the log holds %q", got)
			}
			damage(t, dir)
		})
	}
}

func TestRestoredCopyIsWrittenTo(t *testing.T) {
	dir, l := logOf(t, 1)
	check(t, os.Rename(l.folder(), dir+"/aside"))
	check(t, os.CopyFS(l.folder(), os.DirFS(dir+"/aside")))
	check(t, l.Append(event("after")))
	wantEvents(t, dir, "e1", "after")
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	_, l := logOf(t, 1)
	check(t, os.Remove(l.segment(1)))
	check(t, os.Symlink(os.DevNull, l.segment(1)))
	if err := l.Append(event("void")); hint.Of(err) == "" {
		t.Errorf("got %v", err)
	}
}

func TestFailedWriteLeavesTheChainGood(t *testing.T) {
	dir, l := logOf(t, 1)
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max}))
	err := l.Append(event("fits"), event(strings.Repeat("x", 2<<20)))
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if !errors.Is(err, syscall.EFBIG) {
		t.Fatalf("got %v", err)
	}
	if err := l.Append(event(strings.Repeat("x", MaxRecord))); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Fatalf("an oversized record: %v", err)
	}
	check(t, l.Append(event("after")))
	wantEvents(t, dir, "e1", "after")
}

func TestBodiesAreSaltedAndPrivate(t *testing.T) {
	dir := t.TempDir() + "/data"
	defer syscall.Umask(syscall.Umask(0o277))
	check(t, openSmall(t, dir).Append(event("a > b"), event("a > b")))
	hashes := map[string]bool{}
	for r, err := range Records(dir, nil) {
		check(t, err)
		hashes[r.BodyHash] = true
	}
	content, _ := os.ReadFile(layout(dir).segment(1))
	if len(hashes) != 2 || bytes.Count(content, []byte("a > b")) != 2 {
		t.Errorf("%d hashes in %s", len(hashes), content)
	}
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode() != 0o600 && info.Mode() != fs.ModeDir|0o700 {
			t.Errorf("%s is %v", path, info.Mode())
		}
		return err
	}))
}

func TestMain(m *testing.M) {
	if dir := os.Getenv("AUDIT_WRITER"); dir != "" {
		l, err := Open(dir, Options{})
		for i := 0; err == nil; i++ {
			l.segmentBytes = 20_000
			what := fmt.Sprint(os.Getpid(), "-", i)
			if err = errors.Join(l.Note(event("note")), l.Append(event(what))); err == nil {
				fmt.Println(what)
			}
		}
		fmt.Println(err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func TestRacingProcessesKilledMidWrite(t *testing.T) {
	dir := t.TempDir() + "/new"
	writers := map[*exec.Cmd]*bufio.Scanner{}
	for range 20 {
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env = append(os.Environ(), "AUDIT_WRITER="+dir)
		out, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		writers[cmd] = bufio.NewScanner(out)
	}
	var acknowledged []string
	for cmd, out := range writers {
		out.Scan()
		_, err := Verify(dir) // while others write
		check(t, errors.Join(err, cmd.Process.Kill()))
		for more := true; more; more = out.Scan() {
			acknowledged = append(acknowledged, out.Text())
		}
		_ = cmd.Wait() // killed
	}
	recorded := whats(t, dir)
	slices.Sort(recorded)
	for _, what := range acknowledged {
		if _, ok := slices.BinarySearch(recorded, what); !ok {
			t.Errorf("%q is not on record", what)
		}
	}
}

func TestNamesThatAreNotUTF8StayApart(t *testing.T) {
	dir, l := logOf(t, 0)
	changed := []string{"/srv/caf\xe9", "/srv/caf\xe8", "/srv/café"}
	check(t, l.Append(Entry{Activity: &Activity{Changed: changed}}))
	var got []string
	for r, err := range Records(dir, nil) {
		check(t, err)
		got = append(got, r.Activity.Changed...)
	}
	if want := []string{`/srv/caf\xe9`, `/srv/caf\xe8`, "/srv/café"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if changed[0] != "/srv/caf\xe9" {
		t.Errorf("the caller's entry was changed: %q", changed)
	}
}
