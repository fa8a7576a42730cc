package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"ambit/internal/agent/transcript"
)

func BenchmarkFirstOpen(b *testing.B) {
	for b.Loop() {
		s := openAt(b, b.TempDir())
		addSession(b, s, "a", "", "/")
		check(b, s.Close())
	}
}

// BenchmarkStore repeats each operation with few sessions and with many.
func BenchmarkStore(b *testing.B) {
	for _, sessions := range []int{100, 10_000} {
		dir, ctx := b.TempDir(), b.Context()
		s := openAt(b, dir)
		check(b, s.write(ctx, func(ctx context.Context) (err error) {
			for i := 0; i < sessions && err == nil; i++ {
				err = s.putSession(ctx, transcript.Session{ID: fmt.Sprint("s", i), Directory: fmt.Sprint("/", i)})
			}
			return err
		}))
		check(b, s.Close())
		run := func(name string, op func() error) {
			b.Run(fmt.Sprint(name, "/", sessions), func(b *testing.B) {
				for b.Loop() {
					check(b, op())
				}
			})
		}
		text := strings.Repeat("x", 1000)
		save := func(s *Store) error { return s.SaveMessage(ctx, "s1", say(transcript.NewID("msg"), text)) }
		run("OpenSaveTwiceClose", func() error {
			s := openAt(b, dir)
			return errors.Join(save(s), save(s), s.Close())
		})
		s = openAt(b, dir)
		run("SaveMessage", func() error { return save(s) })
		run("AddUndoEntries", func() error { return s.AddUndoEntries(ctx, "s1", UndoEntry{Turn: "m"}) })
		run("List20", func() error { _, err := s.List(ctx, 20); return err })
		run("LatestOfOldestFolder", func() error { _, err := s.Latest(ctx, "/0"); return err })
	}
}
