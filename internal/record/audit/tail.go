package audit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"ambit/internal/host/files/private"
)

// A segment is a file of the log that is open for writing.
type segment struct {
	*os.File
	first int64
	info  fs.FileInfo
	size  int64 // as this process left it
}

// untouched reports whether the segment's name still leads to this file, with nothing added or cut.
func (s *segment) untouched() bool {
	info, err := os.Lstat(s.Name())
	return err == nil && os.SameFile(info, s.info) && info.Size() == s.size
}

func (l *Log) setTail(s *segment) {
	if l.tail != nil {
		l.tail.Close()
	}
	l.tail = s
}

func (l *Log) openTail(first int64, flag int) error {
	f, err := private.Open(l.segment(first), os.O_APPEND|flag)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return err
	}
	l.setTail(&segment{File: f, first: first, info: info, size: info.Size()})
	return nil
}

// catchUp finds the end of the chain, where others may have written, crashed or
// removed records since the last write. The caller holds the anchor's lock.
func (l *Log) catchUp(anchor *os.File) error {
	anchored, err := readAnchor(anchor)
	if err != nil {
		return err
	}
	if l.tail != nil && anchored == l.anchored && l.tail.size < l.segmentBytes && l.tail.untouched() {
		return nil
	}
	if err := private.Mkdir(l.folder()); err != nil {
		return err
	}
	// This process may know of more than the anchor does: of notes, or of a log that was swapped along with its anchor.
	if l.last != anchored {
		if _, _, err := l.confirm(l.last); err != nil {
			return err
		}
	}
	l.anchored = anchored
	from, offset, err := l.resume(anchor)
	if err != nil {
		return err
	}
	return l.follow(from, offset)
}

// resume returns a record at or near the end of the chain, with the segment and offset from which to read on.
func (l *Log) resume(anchor *os.File) (from mark, offset int64, err error) {
	if l.anchored == (mark{}) {
		segments, err := l.segments()
		if err != nil {
			return mark{}, 0, err
		}
		if len(segments) == 0 {
			return beginning(), 0, l.setAnchor(anchor, beginning())
		}
		l.noteLoss("the anchor was missing or damaged, so records may have been cut from the end")
		first := segments[len(segments)-1]
		return mark{seq: first - 1, hash: origin, segment: first}, 0, nil
	}
	from = l.anchored
	end, found, err := l.confirm(from)
	if !found {
		// Leave what remains as it is, and keep the numbering, so that the gap shows.
		from.segment = from.seq + 1
	}
	return from, end, err
}

// confirm looks for the record that m names, and returns where it ends. Its absence goes on record.
func (l *Log) confirm(m mark) (end int64, found bool, err error) {
	if m.seq == 0 {
		return 0, true, nil
	}
	f, err := private.Open(l.segment(m.segment), os.O_APPEND)
	if err == nil {
		defer f.Close()
		for _, end := range []int64{m.offset, 0} {
			lines := scanLines(io.NewSectionReader(f, end, math.MaxInt64), 4<<10)
			for lines.Scan() {
				end += int64(len(lines.Bytes()))
				if r, err := parseLine(lines.Bytes()); err == nil && r.Hash == m.hash {
					return end, true, nil
				}
			}
			if err := lines.Err(); err != nil {
				return 0, false, err
			}
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return 0, false, err
	}
	l.noteLoss(fmt.Sprintf("record %d was missing from %s or changed", m.seq, segmentName(m.segment)))
	return 0, false, nil
}

func (l *Log) noteLoss(what string) {
	if !slices.ContainsFunc(l.findings, func(b body) bool { return b.Lost == what }) {
		l.findings = append(l.findings, body{Lost: what, Entry: Entry{Event: &Event{What: "audit.loss", Detail: what}}})
	}
}

// follow reads from offset in from's segment to the end of the chain, and leaves a segment with room open.
func (l *Log) follow(from mark, offset int64) error {
	if err := l.openTail(from.segment, os.O_CREATE); err != nil {
		return err
	}
	last := from
	if offset == 0 {
		last = mark{seq: from.seq, hash: from.hash, segment: l.anchored.segment, offset: l.anchored.offset}
	}
	for ; ; offset = 0 {
		var err error
		if last, err = l.readTail(last, offset); err != nil {
			return err
		}
		if last.seq < l.tail.first {
			break
		}
		flag := 0
		if l.tail.size >= l.segmentBytes {
			flag = os.O_CREATE
			if err := datasync(l.tail.File); err != nil { // a later sync will not reach notes in this file
				return err
			}
		}
		if err := l.openTail(last.seq+1, flag); flag == 0 && errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
	}
	l.last = last
	return nil
}

// readTail returns the last record from offset on, or else last. It cuts
// off a torn line, which was never acknowledged. Other damage stays for Verify.
func (l *Log) readTail(last mark, offset int64) (mark, error) {
	lines := scanLines(io.NewSectionReader(l.tail, offset, l.tail.size-offset), 4<<10)
	for ; lines.Scan(); offset += int64(len(lines.Bytes())) {
		text := lines.Bytes()
		if torn(text) && lines.Err() == nil {
			if err := l.tail.Truncate(offset); err != nil {
				return mark{}, err
			}
			l.tail.size = offset
			detail := fmt.Sprintf("dropped %d bytes of an unfinished record after record %d", len(text), last.seq)
			l.findings = append(l.findings, body{Entry: Entry{Event: &Event{What: "audit.repair", Detail: detail}}})
		} else if r, err := parseLine(text); err == nil && r.Seq > last.seq {
			last = mark{seq: r.Seq, hash: r.Hash, segment: l.tail.first, offset: offset}
		}
	}
	return last, lines.Err()
}
