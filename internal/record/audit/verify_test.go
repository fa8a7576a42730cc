package audit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// damage returns the first fault of a log that must have one.
func damage(t *testing.T, dir string) DamageError {
	t.Helper()
	_, err := Verify(dir)
	first, ok := errors.AsType[*DamageError](err)
	if !ok {
		t.Fatalf("Verify found no damage: %v", err)
	}
	return *first
}

func TestNoLogIsSound(t *testing.T) {
	dir := t.TempDir() + "/none"
	wantEvents(t, dir)
	if _, err := os.Stat(dir); err == nil {
		t.Error("reading created the folder")
	}
}

func TestEveryChangedByteIsFound(t *testing.T) {
	dir, l := logOf(t, 4)
	for path, first := range map[string]int64{l.segment(1): 1, l.segment(4): 4, l.anchor(): 0} {
		content, err := os.ReadFile(path)
		check(t, err)
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		check(t, err)
		defer f.Close()
		for i, was := range content {
			for _, b := range []byte{was ^ 1, was ^ 0x20, was} {
				_, err := f.WriteAt([]byte{b}, int64(i))
				check(t, err)
				if b == was {
					break
				}
				want := first + int64(bytes.Count(content[:i], []byte("\n")))
				if got := damage(t, dir); got.File != path || got.Seq != want {
					t.Fatalf("byte %d of %s is in record %d, got %v", i, path, want, got)
				}
			}
		}
	}
	wantEvents(t, dir, "e1", "e2", "e3", "e4")
}

func TestLossAndDisorderStayVisible(t *testing.T) {
	other, _ := logOf(t, 9)
	lines := func(first int64, edit func([]string) []string) func(*testing.T, layout) {
		return func(t *testing.T, l layout) { editLines(t, l.segment(first), edit) }
	}
	remove := func(path func(layout) string) func(*testing.T, layout) {
		return func(t *testing.T, l layout) { check(t, os.RemoveAll(path(l))) }
	}
	file := func(first int64) func(layout) string { return func(l layout) string { return l.segment(first) } }
	for _, c := range []struct {
		name   string
		tamper func(*testing.T, layout)
		want   string
	}{
		{"first record", lines(1, func(l []string) []string { return l[1:] }), "001.jsonl:1: record 1 is missing"},
		{"middle record", lines(4, func(l []string) []string { return slices.Delete(l, 1, 2) }),
			"004.jsonl:2: record 5 is missing"},
		{"last record", lines(7, func(l []string) []string { return l[:1] }), "007.jsonl: record 8 is missing"},
		{"half the last record", lines(7, func(l []string) []string { return []string{l[0], l[1][:50]} }),
			"007.jsonl:2: record 8 was changed"},
		{"swapped", lines(4, func(l []string) []string { return []string{l[0], l[2], l[1]} }),
			"record 5 is missing or out of order"},
		{"last two swapped", lines(7, func(l []string) []string { return []string{l[1], l[0]} }),
			"record 7 is missing or out of order"},
		{"repeated", lines(7, func(l []string) []string { return append(l, l[1]) }),
			"record 8 is out of order or repeated"},
		{"junk added", lines(7, func(l []string) []string { return append(l, "{}\n") }),
			"007.jsonl:3: record 9 was changed"},
		{
			"body emptied",
			lines(1, func(l []string) []string { l[1] = withBody(l[1], `"body":null`); return l }),
			"record 2 was changed",
		},
		{
			"body said to be purged",
			lines(1, func(l []string) []string { l[1] = withBody(l[1], purgedBody); return l }),
			"body of record 2",
		},
		{"first file", remove(file(1)), "records 1 to 3 are missing"},
		{"middle file", remove(file(4)), "records 4 to 6 are missing"},
		{"last file", remove(file(7)), "records 7 to 8 are missing"},
		{"whole log", remove(layout.folder), "records 1 to 8 are missing"},
		{"anchor", remove(layout.anchor), "audit.head: the anchor is missing"},
		{"renamed", func(t *testing.T, l layout) { check(t, os.Rename(l.segment(4), l.segment(5))) }, "renamed"},
		{"a file of another log", func(t *testing.T, l layout) {
			check(t, os.Remove(l.segment(4)))
			check(t, os.Link(layout(other).segment(4), l.segment(4)))
		}, "record 4 does not follow"},
		{"another log", func(t *testing.T, l layout) {
			check(t, os.RemoveAll(l.folder()))
			check(t, os.CopyFS(l.folder(), os.DirFS(layout(other).folder())))
		}, "record 8 is not the one that the anchor names"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir, l := logOf(t, 8)
			check(t, l.Close())
			c.tamper(t, l.layout)
			if got := damage(t, dir); !strings.Contains(got.Error(), c.want) {
				t.Errorf("got %q, want %q", &got, c.want)
			}
			for range 2 {
				check(t, openSmall(t, dir).Append(event("later")))
				damage(t, dir)
			}
		})
	}
}

func withBody(line, body string) string {
	header, _, _ := strings.Cut(line, `"body":`)
	return header + body + "}\n"
}

func TestRecordsGoOnPastDamage(t *testing.T) {
	dir, l := logOf(t, 3)
	editLines(t, l.segment(1), func(lines []string) []string { return []string{lines[0], "junk\n", lines[2]} })
	var got []string
	for r, err := range Records(dir, nil) {
		got = append(got, fmt.Sprint(r.Seq, err == nil))
	}
	if want := []string{"1 true", "0 false", "3 true"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	dir, l := logOf(t, 1)
	check(t, os.WriteFile(l.anchor(), []byte(checksummed("ambit-audit 2 anything")), 0o600))
	_, err := Verify(dir)
	for _, err := range []error{err, l.Append(event("x"))} {
		if err == nil || !strings.Contains(err.Error(), "newer ambit") {
			t.Errorf("got %v", err)
		}
	}
}

func TestRecentReadsBackOnlyAsFarAsItMust(t *testing.T) {
	dir, _ := logOf(t, 30)
	for n, wantFirst := range map[uint]int64{1: 25, 2: 22, 3: 16, 100: 1} {
		var seqs []int64
		for r, err := range Recent(dir, nil, n, func(r Record) bool { return r.Seq%3 == 0 }) {
			check(t, err)
			seqs = append(seqs, r.Seq)
		}
		if seqs[0] != wantFirst || int64(len(seqs)) != 31-wantFirst {
			t.Errorf("for %d records it read %v, want %d to 30", n, seqs, wantFirst)
		}
	}
}
