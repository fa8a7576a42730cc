package audit

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

func step() Entry {
	return Entry{Session: "ses_a", Call: "call_1", Proposal: &Proposal{Tool: "bash", Input: strings.Repeat("x", 200)}}
}

// BenchmarkAppend sets the log beside a bare write and sync of as many bytes.
func BenchmarkAppend(b *testing.B) {
	l, err := Open(b.TempDir(), Options{})
	check(b, err)
	defer l.Close()
	f, err := os.Create(b.TempDir() + "/bare")
	check(b, err)
	defer f.Close()
	run := func(name string, op func() error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				check(b, op())
			}
		})
	}
	run("bare", func() error { _, err := f.Write(make([]byte, 1200)); return errors.Join(err, datasync(f)) })
	run("Append", func() error { return l.Append(step(), step()) })
	run("Note", func() error { return l.Note(step()) })
}

func BenchmarkVerifyMillion(b *testing.B) {
	dir := b.TempDir()
	l, err := Open(dir, Options{})
	check(b, err)
	for range 1000 {
		check(b, l.Note(slices.Repeat([]Entry{step()}, 1000)...))
	}
	check(b, l.Close())
	for b.Loop() {
		_, err := Verify(dir)
		check(b, err)
	}
}
