package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"ambit/internal/host/files/private"
)

// A walker reads the chain once, in constant memory, and hands on each sound line and each fault.
type walker struct {
	layout
	visit   func(line, error) bool
	files   int // if not 0, only that many of the last are read
	partial bool
	stopped bool
	summary Summary

	anchored mark
	file     string
	number   int    // of the line in file
	text     []byte // of that line
	last     Header
	skipped  int64 // unreadable lines since last, each of which may have been a record

	opened    map[int64]*os.File // the segments, as they were at the snapshot
	unclaimed runs               // purged records that no later record has accounted for
}

func newWalker(dataDir string, visit func(line, error) bool) *walker {
	return &walker{layout: layout(dataDir), visit: visit, last: Header{Hash: origin}, opened: map[int64]*os.File{}}
}

func (w *walker) emit(l line, err error) { w.stopped = w.stopped || !w.visit(l, err) }

func (w *walker) here(seq int64, problem string) *DamageError {
	return &DamageError{File: w.file, Line: w.number, Seq: seq, Problem: problem}
}

func (w *walker) fault(seq int64, format string, args ...any) {
	w.emit(line{}, w.here(seq, fmt.Sprintf(format, args...)))
}

func (w *walker) walk() error {
	defer func() {
		for _, f := range w.opened {
			f.Close()
		}
	}()
	segments, lastSize, err := w.snapshot()
	if err != nil {
		return err
	}
	if w.partial = 0 < w.files && w.files < len(segments); w.partial {
		segments = segments[len(segments)-w.files:]
		w.last = Header{Seq: segments[0] - 1}
	}
	for i, first := range segments {
		size, final := int64(math.MaxInt64), i == len(segments)-1
		if final {
			size = lastSize
		}
		if err := w.read(first, size, final); err != nil || w.stopped {
			return err
		}
	}
	w.number = 0
	if len(w.unclaimed) > 0 {
		w.file = w.folder()
		w.fault(w.unclaimed[0][0],
			"the body of record %d was removed, and no record accounts for it", w.unclaimed[0][0])
	}
	switch next := w.last.Seq + w.skipped + 1; {
	case w.anchored == mark{} && len(segments) > 0:
		w.file = w.anchor()
		w.fault(0, "the anchor is missing or damaged, so records may have been cut from the end")
	case next <= w.anchored.seq:
		w.file = w.segment(w.anchored.segment)
		w.fault(next, "%s missing from the end of the log", span(next, w.anchored.seq))
	}
	return nil
}

// snapshot notes where the log ends between two writes, so that writers need not wait for the walk. It opens the files
// now, because a later purge may replace them, and the walk would not see the record that explains that purge.
func (w *walker) snapshot() (segments []int64, lastSize int64, err error) {
	lock, err := private.Shared(w.anchor(), private.LockTimeout)
	if errors.Is(err, fs.ErrNotExist) {
		if segments, err := w.segments(); err != nil || len(segments) == 0 {
			return nil, 0, err
		}
		lock, err = private.Shared(w.anchor(), private.LockTimeout) // the first writer may have just begun
	}
	if err == nil {
		defer lock.Unlock()
		w.anchored, err = readAnchor(lock.File)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, 0, err
	}
	if segments, err = w.segments(); err != nil || len(segments) == 0 {
		return nil, 0, err
	}
	for _, first := range segments {
		f, err := os.Open(w.segment(first))
		if err != nil {
			return nil, 0, err
		}
		w.opened[first] = f
	}
	info, err := w.opened[segments[len(segments)-1]].Stat()
	if err != nil {
		return nil, 0, err
	}
	return segments, info.Size(), nil
}

func (w *walker) read(first, size int64, final bool) error {
	w.file, w.number = w.segment(first), 0
	w.summary.Files++
	lines := scanLines(io.LimitReader(w.opened[first], size), 256<<10)
	for !w.stopped && lines.Scan() {
		w.number++
		text, expected := lines.Bytes(), w.last.Seq+w.skipped+1
		w.text = text
		if final && torn(text) && expected > w.anchored.seq {
			w.summary.Torn = len(text)
			break
		}
		l, err := parseLine(text)
		if err != nil {
			w.fault(expected, "record %d %v", expected, err)
			w.skipped++
			continue
		}
		if w.number == 1 && l.Seq == expected && l.Seq != first {
			w.fault(l.Seq, "the file was renamed: it begins with record %d", l.Seq)
		}
		w.checkPlace(l.Header)
		w.checkBody(l)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		w.number, w.text = w.number+1, nil
		w.fault(w.last.Seq+1, "the line is longer than any record, and the rest of the file was not read")
		return nil
	}
	return lines.Err()
}

func (w *walker) checkPlace(h Header) {
	switch expected := w.last.Seq + w.skipped + 1; {
	case h.Seq <= w.last.Seq:
		w.fault(h.Seq, "record %d is out of order or repeated: it comes after record %d", h.Seq, w.last.Seq)
		return
	case h.Seq > expected:
		w.fault(expected, "%s missing or out of order: record %d comes next", span(expected, h.Seq-1), h.Seq)
	case h.Seq == w.last.Seq+1 && h.Prev != w.last.Hash && w.last.Hash != "":
		w.fault(h.Seq, "record %d does not follow from the one before: one of the two was replaced", h.Seq)
	case h.Seq == w.anchored.seq && h.Hash != w.anchored.hash:
		w.fault(h.Seq, "record %d is not the one that the anchor names: the log was replaced", h.Seq)
	}
	if w.summary.Records == 0 {
		w.summary.First = h.Time
	}
	w.summary.Records++
	w.summary.Last, w.summary.Head = h.Time, h.Hash
	w.last, w.skipped = h, 0
}

func (w *walker) checkBody(l line) {
	switch {
	case l.rewritten:
		w.summary.Purged++
		w.unclaimed = w.unclaimed.add(l.Seq)
	case digest(l.body) != l.BodyHash:
		w.fault(l.Seq, "record %d was changed: its body does not match its hash", l.Seq)
		return
	case !bytes.HasPrefix(l.body, []byte(`{"salt":`)):
		var b body
		if err := json.Unmarshal(l.body, &b); err != nil {
			w.fault(l.Seq, "record %d cannot be read: %v", l.Seq, err)
			return
		}
		if b.Lost != "" {
			w.fault(l.Seq, "when record %d was written, %s", l.Seq, b.Lost)
		}
		if b.Purges != nil {
			w.unclaimed = w.unclaimed.without(*b.Purges)
		}
	}
	w.emit(l, nil)
}

func span(from, to int64) string {
	if from == to {
		return fmt.Sprintf("record %d is", from)
	}
	return fmt.Sprintf("records %d to %d are", from, to)
}
