package search

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"sync"

	"ambit/internal/host/files/mounts"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/files/textfile"
)

const (
	maxWorkers = 8
	batchSize  = 32
	queueSize  = 32 // batches that the walk may be ahead of the report
)

func workers() int { return min(runtime.GOMAXPROCS(0), maxWorkers) }

// A Match is a line that matched.
type Match struct {
	File string // the path as typed
	Line int64
	Text string // cut to the part around the match, if it is long
}

// A batch is files of one folder for one worker, and what it found in them.
type batch struct {
	dir     string
	files   []Entry
	done    chan struct{}
	matches []Match
	skipped Skipped
	err     error // of the last file that was unreadable
}

// Grep returns the first limit matches, in order of file and line. When ctx
// ends, it returns those found so far along with the error.
func (t Tree) Grep(ctx context.Context, p *Pattern, limit int) ([]Match, Skipped, error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	work, ordered := make(chan *batch, queueSize), make(chan *batch, queueSize)
	var (
		wg      sync.WaitGroup
		walked  Skipped
		walkErr error
	)
	wg.Go(func() {
		defer close(work)
		defer close(ordered)
		walked, walkErr = t.batches(running, func(b *batch) { ordered <- b; work <- b })
	})
	from := namedFile
	if t.Start.Folder {
		from = foundFile
	}
	for range workers() {
		wg.Go(func() {
			s := newScanner(p)
			for b := range work {
				b.search(running, t, s, limit, from)
			}
		})
	}
	var (
		matches            []Match
		unreadable, binary int
		damaged            []string
		unresponsive       []mounts.UnresponsiveError
		fileErr            error
	)
	for b := range ordered {
		<-b.done
		damaged = append(damaged, b.skipped.Damaged...)
		unresponsive = append(unresponsive, b.skipped.Unresponsive...)
		unreadable, binary, fileErr = unreadable+b.skipped.Unreadable, binary+b.skipped.Binary, b.err
		if matches = append(matches, b.matches[:min(len(b.matches), limit-len(matches))]...); len(matches) == limit {
			stop()
		}
	}
	wg.Wait()
	walked.Unreadable, walked.Binary = walked.Unreadable+unreadable, binary
	walked.Damaged = damaged
	walked.addUnresponsive(unresponsive...)
	switch {
	case len(matches) == limit:
		return matches, walked, nil
	case t.Start.Folder:
		return matches, walked, cmp.Or(ctx.Err(), walkErr)
	default:
		return matches, walked, cmp.Or(ctx.Err(), walkErr, fileErr)
	}
}

func (t Tree) batches(ctx context.Context, send func(*batch)) (Skipped, error) {
	var b *batch
	skipped, err := t.Walk(ctx, func(e Entry) bool {
		if !e.regular && t.Start.Folder {
			return true
		}
		dir, _ := filepath.Split(e.Real)
		if b != nil && (b.dir != dir || len(b.files) == batchSize) {
			send(b)
			b = nil
		}
		if b == nil {
			b = &batch{dir: dir, done: make(chan struct{})}
		}
		b.files = append(b.files, e)
		return true
	})
	if b != nil {
		send(b)
	}
	return skipped, err
}

func (b *batch) search(ctx context.Context, t Tree, s *scanner, limit int, from origin) {
	defer close(b.done)
	dir, dirErr := safefile.OpenDir(filepath.Clean(b.dir))
	if dirErr == nil {
		defer dir.Close()
	}
	for _, e := range b.files {
		if len(b.matches) == limit || ctx.Err() != nil {
			return
		}
		var f *safefile.File
		err := dirErr
		if err == nil && from == namedFile {
			f, err = safefile.Open(e.Real)
		} else if err == nil {
			f, err = dir.OpenListed(e.Real[len(b.dir):])
		}
		if t.fallsBack(e.Path, err) {
			f, err = t.Fallback.Open(e.Real)
		}
		if err == nil {
			var matches []Match
			matches, err = s.file(ctx, f, e.Real, from, limit-len(b.matches))
			_ = f.Close()
			for _, m := range matches {
				m.File = e.Typed
				b.matches = append(b.matches, m)
			}
		}
		switch {
		case errors.Is(err, textfile.ErrBinary):
			b.skipped.Binary++
		case errors.Is(err, textfile.ErrDamaged):
			b.skipped.Damaged = append(b.skipped.Damaged, e.Typed)
		case err != nil && ctx.Err() == nil:
			b.skipped.unread(err)
			b.err = err
		}
	}
}

func (s *scanner) file(
	ctx context.Context, f *safefile.File, name string, from origin, limit int,
) (matches []Match, err error) {
	if !textfile.Zipped(name) && f.Size() >= minPart && !f.HasHole() {
		if starts := split(f, f.Size(), int(min(f.Size()/minPart, int64(workers())))); len(starts) > 1 {
			return scanParts(ctx, s.pattern, f, starts, limit)
		}
	}
	content, err := textfile.Content(name, f)
	if err != nil {
		return nil, err
	}
	err = s.scan(ctx, content, from, func(line int64, text string) bool {
		matches = append(matches, Match{Line: line, Text: text})
		return len(matches) < limit
	})
	return matches, err
}
