package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"ambit/internal/host/files/private"
)

// purgedBody takes the place of a line's body field.
const purgedBody = `"rewritten":"purged"`

// A Filter says whose bodies to purge. The subagents of a session go with it.
type Filter struct {
	Sessions map[string]bool
	Before   time.Time       // also all records older than this,
	Keep     map[string]bool // except those of these sessions
	All      bool            // every body, those of earlier purges too, and the text of damaged lines
}

// A Selection is the bodies that a Filter matched.
type Selection struct {
	Bodies  int64
	Damaged int // faults in the log; without Filter.All, damaged lines stay as evidence
	records runs
	waiting map[string]bool // by the hash of the body
	all     bool
}

// InChain is s without the records that wait, which Purge empties first.
func (s Selection) InChain() Selection {
	s.waiting = nil
	return s
}

// Select finds the bodies that f matches. It needs no key, and changes nothing.
func Select(dataDir string, f Filter) (Selection, error) {
	s := Selection{all: f.All, waiting: map[string]bool{}}
	// These are read first, so that a merge meanwhile cannot hide them from both readings.
	waiting, err := readBacklog(dataDir)
	if err != nil {
		return s, err
	}
	subagents := map[string]bool{}
	var last int64
	err = newWalker(dataDir, func(l line, err error) bool {
		if err != nil {
			s.Damaged++
			return true
		}
		if l.Seq <= last {
			return true
		}
		last = l.Seq
		if l.rewritten {
			// The record of the earlier purge is purged too, so the new one must list this record.
			if f.All {
				s.records = s.records.add(l.Seq)
			}
			return true
		}
		if f.matches(l, subagents) {
			s.Bodies++
			s.records = s.records.add(l.Seq)
		}
		return true
	}).walk()
	for _, l := range waiting.lines {
		if f.matches(l, subagents) {
			s.Bodies++
			s.waiting[l.BodyHash] = true
		}
	}
	return s, err
}

// matches is called for each line in order, and notes the subagents that it meets.
func (f Filter) matches(l line, subagents map[string]bool) bool {
	var b struct {
		Lost, Session, Parent string
		Purges                *runs
		Purged                bool
		Start                 struct{ Parent string }
	}
	_ = json.Unmarshal(l.body, &b) // a body of no known shape belongs to no session
	if parent := b.Parent + b.Start.Parent; f.Sessions[parent] || subagents[parent] {
		subagents[b.Session] = true
	}
	// Verify needs the records of losses and purges.
	if b.Purged || b.Lost != "" || b.Purges != nil && !f.All {
		return false
	}
	return f.All || f.Sessions[b.Session] || subagents[b.Session] || l.Time.Before(f.Before) && !f.Keep[b.Session]
}

// Purge records e with the numbers of the selected records, and then removes their bodies. The log
// verifies wherever this is cut short. The entry is never sealed and outlasts other purges, so it must hold no content.
func (l *Log) Purge(s Selection, e Entry) error {
	if len(s.waiting) > 0 {
		if err := l.purgeWaiting(s, e); err != nil {
			// It is not wrapped, as making room in the data folder would not help.
			return errors.New("cannot purge the audit records that wait: " + err.Error())
		}
		if len(s.records) == 0 && s.Damaged == 0 {
			return nil
		}
	}
	numbers := append(runs{}, s.records...)
	record, err := body{Purges: &numbers, Entry: e}.encode()
	if err != nil {
		return err
	}
	// This record cannot wait, as the chain would not verify without it.
	if err := l.whileOpen(func() error { return l.write([]line{{body: record}}, true) }); err != nil {
		return err
	}
	segments, err := l.segments()
	for i, first := range segments {
		last := int64(math.MaxInt64)
		if i+1 < len(segments) {
			last = segments[i+1] - 1
		}
		if err == nil && (s.all || s.records.meets(first, last)) {
			err = l.purgeSegment(first, s)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot purge the audit log: %w", err)
	}
	return nil
}

// purgeSegment keeps writers out for one file at a time. They notice a replaced file by themselves.
func (l *Log) purgeSegment(first int64, s Selection) error {
	anchor, err := l.lock()
	if err != nil {
		return err
	}
	defer anchor.Unlock()
	f, err := private.Open(l.segment(first), 0)
	if err != nil {
		return err
	}
	defer f.Close()
	draft := filepath.Join(l.folder(), "purge.tmp")
	if err = s.copy(f, draft); err == nil {
		if err = os.Rename(draft, f.Name()); err == nil {
			return private.Sync(l.folder())
		}
	}
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if NoRoom(err) {
		return s.overwrite(f)
	}
	return err
}

// NoRoom reports whether err is that of a full disk or quota.
func NoRoom(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// replacement returns the purged form of a line, without its closing "}\n". It returns nil if the line stays as it is.
func (s Selection) replacement(text []byte) []byte {
	l, err := parseLine(text)
	switch {
	case torn(text) || err == nil && l.rewritten:
	case err != nil || digest(l.body) != l.BodyHash:
		if s.all && !errors.Is(err, errNewer) && len(text) > 2 {
			return []byte("{") // still a fault, so that a purge hides no tampering
		}
	case s.records.meets(l.Seq, l.Seq):
		header, _, _ := bytes.Cut(text, []byte(`"body":`))
		return append(bytes.Clone(header), purgedBody...)
	}
	return nil
}

func (s Selection) copy(f *os.File, draft string) error {
	to, err := private.Open(draft, os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	defer to.Close()
	out := bufio.NewWriterSize(to, 256<<10)
	lines := scanLines(f, 256<<10)
	for lines.Scan() {
		text := lines.Bytes()
		if short := s.replacement(text); short != nil {
			text = slices.Concat(short, []byte("}\n"))
		}
		if _, err := out.Write(text); err != nil {
			return err
		}
	}
	return errors.Join(lines.Err(), out.Flush(), to.Sync())
}

// overwrite needs no free space, as it pads each line to its old length. A power cut can tear one.
func (s Selection) overwrite(f *os.File) error {
	offset, err := f.Seek(0, 0)
	if err != nil {
		return err
	}
	lines := scanLines(f, 256<<10)
	for ; lines.Scan(); offset += int64(len(lines.Bytes())) {
		if short := s.replacement(lines.Bytes()); short != nil {
			padding := bytes.Repeat([]byte(" "), len(lines.Bytes())-len(short)-len("}\n"))
			if _, err := f.WriteAt(append(append(short, padding...), "}\n"...), offset); err != nil {
				return err
			}
		}
	}
	return errors.Join(lines.Err(), datasync(f))
}
