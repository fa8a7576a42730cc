package search

import (
	"bytes"
	"context"
	"io"
	"math"
	"sync"

	"ambit/internal/host/files/textfile"
)

// minPart is the least that is worth a core of its own.
const minPart = 16 << 20

// split returns the offsets of up to n lines that share a text file out evenly, the first being 0.
// It returns nil for a file that must be taken from its start.
func split(r io.ReaderAt, size int64, n int) []int64 {
	if n < 2 {
		return nil
	}
	buf := make([]byte, textfile.SniffSize)
	if _, err := r.ReadAt(buf, 0); err != nil || textfile.Mark(buf) != "" || textfile.Binary(buf) {
		return nil
	}
	starts := []int64{0}
	for i := 1; i < n; i++ {
		at := size / int64(n) * int64(i)
		got, _ := r.ReadAt(buf, at) // the part before takes over, and meets any error again
		if end := bytes.IndexByte(buf[:got], '\n'); end >= 0 {
			starts = append(starts, at+int64(end)+1)
		}
	}
	return starts
}

// scanParts searches the parts of a file side by side, and returns the first limit matches.
func scanParts(ctx context.Context, p *Pattern, r io.ReaderAt, starts []int64, limit int) ([]Match, error) {
	type part struct {
		matches []Match
		lines   int64
		err     error
		done    chan struct{}
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	parts := make([]part, len(starts))
	for i, start := range starts {
		end, pt := int64(math.MaxInt64), &parts[i]
		if i+1 < len(starts) {
			end = starts[i+1]
		}
		pt.done = make(chan struct{})
		wg.Go(func() {
			defer close(pt.done)
			s := newScanner(p)
			section := io.NewSectionReader(r, start, end-start)
			pt.err = s.scan(ctx, section, partOfText, func(line int64, text string) bool {
				pt.matches = append(pt.matches, Match{Line: line, Text: text})
				return len(pt.matches) < limit
			})
			pt.lines = s.line - 1
		})
	}
	var (
		matches []Match
		lines   int64
	)
	for i := range parts {
		pt := &parts[i]
		<-pt.done
		for _, m := range pt.matches[:min(len(pt.matches), limit-len(matches))] {
			m.Line += lines
			matches = append(matches, m)
		}
		if lines += pt.lines; pt.err != nil || len(matches) == limit {
			return matches, pt.err
		}
	}
	return matches, nil
}
