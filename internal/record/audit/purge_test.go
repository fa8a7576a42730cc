package audit

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestRunsAreASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var a, b runs
		inA, inB := rapid.Uint16().Draw(t, "a"), rapid.Uint16().Draw(t, "b")
		for i := range int64(16) {
			if inA>>i&1 == 1 {
				a = a.add(i)
			}
			if inB>>i&1 == 1 {
				b = b.add(i)
			}
		}
		for i := range int64(16) {
			if got := a.without(b).meets(i, i); got != (inA&^inB>>i&1 == 1) {
				t.Fatalf("%v without %v: %d is %v", a, b, i, got)
			}
		}
	})
}

// mixedLog has records of ses_a and ses_b by turns, over several files.
func mixedLog(t *testing.T) (string, *Log, Selection) {
	dir := t.TempDir()
	l := openSmall(t, dir)
	for i := range 8 {
		check(t, l.Note(Entry{Session: "ses_" + "ab"[i%2:][:1], Event: &Event{What: fmt.Sprint("e", i)}}))
	}
	s, err := Select(dir, Filter{Sessions: map[string]bool{"ses_a": true}})
	check(t, err)
	return dir, l, s
}

func TestAPurgeCutShortVerifiesAndCanBeRepeated(t *testing.T) {
	for files := range 4 {
		for _, inPlace := range []bool{false, true} {
			dir, writer, s := mixedLog(t)
			l := openSmall(t, dir)
			record, err := body{Purges: &s.records}.encode()
			check(t, err)
			check(t, l.record([][]byte{record}, true))
			segments, err := l.segments()
			check(t, err)
			for _, first := range segments[:min(files, len(segments))] {
				f, err := os.OpenFile(l.segment(first), os.O_RDWR, 0)
				check(t, err)
				if inPlace {
					check(t, s.overwrite(f))
				} else {
					check(t, l.purgeSegment(first, s))
				}
				f.Close()
			}
			check(t, writer.Append(Entry{Event: &Event{What: "later"}}))
			_, err = Verify(dir)
			check(t, err)
			s, err = Select(dir, Filter{Sessions: map[string]bool{"ses_a": true}})
			check(t, err)
			check(t, l.Purge(s, event("purge")))
			var left []string
			for r, err := range Records(dir, nil) {
				if check(t, err); r.Event != nil {
					left = append(left, r.Event.What)
				}
			}
			if want := []string{"e1", "e3", "e5", "e7", "later", "purge"}; !slices.Equal(left, want) {
				t.Errorf("after %d files: %q", files, left)
			}
		}
	}
}

func TestAReaderIsNotDisturbedByAPurge(t *testing.T) {
	dir, l, s := mixedLog(t)
	for r, err := range Records(dir, nil) {
		if check(t, err); r.Seq == 1 {
			check(t, l.Purge(s, event("purge")))
		}
	}
}

func TestAPurgeCoversNoOtherChange(t *testing.T) {
	dir, l, s := mixedLog(t)
	check(t, l.Purge(s, event("purge")))
	editLines(t, l.segment(1),
		func(lines []string) []string { lines[1] = withBody(lines[1], purgedBody); return lines })
	if got := damage(t, dir); got.Seq != 2 {
		t.Errorf("got %v", &got)
	}

	dir, l, _ = mixedLog(t)
	editLines(t, l.segment(1), func(lines []string) []string {
		lines[0] = strings.Replace(lines[0], `"e0"`, `"forged"`, 1)
		return lines
	})
	s, err := Select(dir, Filter{All: true})
	check(t, err)
	check(t, l.Purge(s, event("purge")))
	if text, _ := os.ReadFile(l.segment(1)); strings.Contains(string(text), "forged") || damage(t, dir).Seq != 1 {
		t.Errorf("the text should be gone and the fault stay:\n%s", text)
	}
}
