package audit

import (
	"bytes"
	"os"
	"slices"
	"testing"
	"time"
)

// FuzzDamage puts any bytes in place of a part of a log.
func FuzzDamage(f *testing.F) {
	f.Add(uint16(0), uint16(0), []byte("\n"))
	f.Add(uint16(300), uint16(1), []byte(`,"hash":"`))
	f.Add(uint16(500), uint16(9999), []byte{})
	f.Add(uint16(9999), uint16(0), []byte(`{"v":1,"seq":4`))
	f.Add(uint16(281), uint16(95), []byte(purgedBody))
	var log []byte
	last := beginning()
	for range 3 {
		last.seq, last.offset = last.seq+1, int64(len(log))
		log, last.hash = appendLine(log, last.seq, time.Unix(0, 0), last.hash,
			[]byte(`{"salt":"s","session":"ses_a","event":{"what":"e"}}`))
	}
	f.Fuzz(func(t *testing.T, at, cut uint16, with []byte) {
		from := min(int(at), len(log))
		changed := slices.Concat(log[:from], with, log[min(from+int(cut), len(log)):])
		dir := t.TempDir()
		l, err := Open(dir, Options{})
		check(t, err)
		defer l.Close()
		check(t, os.WriteFile(l.segment(1), changed, 0o600))
		check(t, os.WriteFile(l.anchor(), []byte(last.encode()), 0o600))
		added, kept := bytes.CutPrefix(changed, log)
		sound := kept && !bytes.Contains(added, []byte("\n")) // half a line more is what a crash leaves
		for _, when := range []string{"before", "after"} {
			if _, err := Verify(dir); (err == nil) != sound {
				t.Fatalf("%s the next write, Verify says %v of:\n%s", when, err, changed)
			}
			check(t, l.Note(event(when)))
		}
	})
}

// FuzzBody has a sound header over any body, as someone who can write the files could make.
func FuzzBody(f *testing.F) {
	for _, body := range []string{
		`{"salt":"s","start":{"parent":"ses_a"}}`, `{"lost":"x"}`, `{"purges":[[1,1],[3,9]],"salt":""}`,
		`{"salt":"","sealed":"AAAA"}`, `{"ephemeral":true}`, "null",
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		text, hash := appendLine(nil, 2, time.Unix(0, 0), origin, body)
		l, err := parseLine(text)
		if err != nil || l.Hash != hash || l.rewritten || !bytes.Equal(l.body, body) {
			t.Fatalf("read back as %+v, %v", l, err)
		}
		visits := 0
		w := newWalker("", func(l line, err error) bool {
			if visits++; err == nil {
				_, _ = l.record(nil)
			}
			return true
		})
		w.unclaimed = w.unclaimed.add(1)
		if w.checkBody(l); visits == 0 {
			t.Error("it was neither a record nor a fault")
		}
	})
}
