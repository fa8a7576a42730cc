package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ambit/internal/host/files/private"
	"ambit/internal/record/seal"
)

// While the data folder cannot be written, records wait in a file of a spare folder. Each is a line like those of
// the chain, but its seq and prev name the record that the anchor named then. A body is salted, so its hash tells
// whether a merge that was cut short has already put it in the chain, somewhere after that record.
const waitingFile = "waiting.jsonl"

// mergePause follows a merge that failed though there seemed to be room.
const mergePause = 2 * time.Second

// A backlog is what the spare folders hold.
type backlog struct {
	files   []string
	lines   []line   // those that the chain lacks, oldest first
	damaged []string // a description of each line that is not a record
}

func waitingFiles(dirs []string) (files []string) {
	for _, dir := range dirs {
		if _, err := os.Lstat(filepath.Join(dir, waitingFile)); err == nil {
			files = append(files, filepath.Join(dir, waitingFile))
		}
	}
	return files
}

// backlog reads the records that wait in dirs. The caller holds the lock of dirs.
func (l layout) backlog(dirs []string) (b backlog, err error) {
	b.files = waitingFiles(dirs)
	for _, file := range b.files {
		content, err := os.ReadFile(file)
		if err != nil {
			return b, err
		}
		number := 0
		for text := range bytes.Lines(content) {
			number++
			if r, err := parseLine(text); err == nil && digest(r.body) == r.BodyHash {
				b.lines = append(b.lines, r)
			} else if !torn(text) { // a torn line was never acknowledged
				b.damaged = append(b.damaged, fmt.Sprintf("line %d of %s was changed while it waited", number, file))
			}
		}
	}
	if len(b.files) > 1 {
		slices.SortStableFunc(b.lines, func(x, y line) int { return x.Time.Compare(y.Time) })
	}
	b.lines, err = l.notInChain(b.lines)
	return b, err
}

// notInChain returns those of lines that are not in the chain, each once.
func (l layout) notInChain(lines []line) ([]line, error) {
	if len(lines) == 0 {
		return nil, nil
	}
	lacks, since := map[string]bool{}, lines[0].Seq
	for _, r := range lines {
		lacks[r.BodyHash], since = true, min(since, r.Seq)
	}
	segments, err := l.segments()
	if err != nil {
		return nil, err
	}
	w := newWalker(string(l), func(r line, _ error) bool {
		delete(lacks, r.BodyHash)
		return true
	})
	older, _ := slices.BinarySearch(segments, since)
	w.files = len(segments) - older + 2 // the one that holds since, and one that a writer may begin meanwhile
	if err := w.walk(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(lines, func(r line) bool {
		defer delete(lacks, r.BodyHash)
		return !lacks[r.BodyHash]
	}), nil
}

func readBacklog(dataDir string) (b backlog, err error) {
	err = private.WithSpares(dataDir, func(dirs []string) (err error) {
		b, err = layout(dataDir).backlog(dirs)
		return err
	})
	return b, err
}

// Waiting yields the records that are not in the chain yet, as Records does. Of a header they have only the time.
func Waiting(dataDir string, keys *seal.Keyring) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		b, err := readBacklog(dataDir)
		if err != nil {
			yield(Record{}, err)
			return
		}
		for _, problem := range b.damaged {
			if !yield(Record{}, &DamageError{File: layout(dataDir).folder(), Problem: problem}) {
				return
			}
		}
		for _, l := range b.lines {
			l.Header = Header{Version: version, Time: l.Time}
			if !yield(l.record(keys)) {
				return
			}
		}
	}
}

// record writes to the chain, after any records that wait. If the disk is full or read-only, the new records wait too.
func (l *Log) record(bodies [][]byte, durable bool) error {
	var err error
	// A note skips the check for waiting records, so that it stays cheap.
	if durable || !l.caughtUp {
		err = l.merge()
	}
	if err == nil {
		err = l.write(undated(bodies), durable)
	}
	if !private.Unwritable(err) {
		return err
	}
	if failure := l.spill(bodies, err); failure != nil {
		return fmt.Errorf("%w, and %w", err, failure)
	}
	return nil
}

// merge moves the records that wait into the chain.
func (l *Log) merge() error {
	data := string(l.layout)
	if l.caughtUp = len(waitingFiles(private.Spares(data))) == 0; l.caughtUp {
		return nil
	}
	if time.Now().Before(l.mergeAt) {
		return l.unmerged
	}
	if err := private.CheckSpace(data); err != nil {
		return err
	}
	err := private.WithSpares(data, func(dirs []string) error {
		b, err := l.backlog(dirs)
		if err != nil {
			return err
		}
		for _, problem := range b.damaged {
			l.noteLoss(problem)
		}
		// Even with no lines this syncs what an earlier merge left.
		if err := l.write(b.lines, true); err != nil {
			return err
		}
		return removeAll(b.files)
	})
	if l.caughtUp = err == nil; err != nil {
		l.unmerged, l.mergeAt = err, time.Now().Add(mergePause)
	}
	return err
}

func removeAll(files []string) (err error) {
	for _, file := range files {
		err = errors.Join(err, os.Remove(file))
	}
	return err
}

// spill puts bodies in a spare folder, durably. The first in a file is a record of the cause.
func (l *Log) spill(bodies [][]byte, cause error) error {
	data, after := string(l.layout), l.lastAnchored()
	var written []byte
	dir, err := private.Spill(data, func(_ []string, dir string) error {
		all := bodies
		if len(waitingFiles([]string{dir})) == 0 {
			event := &Event{What: "audit.spare", Detail: private.SpillNotice(data, dir, cause)}
			why, err := l.opts.encode([]Entry{{Event: event}})
			if err != nil {
				return err
			}
			all = slices.Concat(why, bodies)
		}
		written = nil
		for _, b := range all {
			written, _ = appendLine(written, after.seq, time.Now(), after.hash, b)
		}
		return appendWhole(filepath.Join(dir, waitingFile), written)
	})
	if err != nil {
		return err
	}
	l.opts.Forward.send(written, true)
	if l.caughtUp = false; dir != l.spare {
		l.spare = dir
		l.opts.warn(private.SpillNotice(data, dir, cause))
	}
	return nil
}

// lastAnchored returns the record that the anchor names. It takes no lock, because falling back to the beginning of the
// log is safe.
func (l layout) lastAnchored() mark {
	f, err := os.Open(l.anchor())
	if err != nil {
		return beginning()
	}
	defer f.Close()
	if m, _ := readAnchor(f); m.seq > 0 {
		return m
	}
	return beginning()
}

// appendWhole adds all of lines to a file or none, in place of any line that a crash tore.
func appendWhole(path string, lines []byte) error {
	f, err := private.Open(path, os.O_CREATE|os.O_APPEND)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := wholeLines(f)
	if err != nil {
		return err
	}
	if err = f.Truncate(size); err == nil {
		_, err = f.Write(lines)
	}
	if err == nil {
		err = datasync(f)
	}
	if err == nil && size == 0 {
		err = errors.Join(private.Sync(filepath.Dir(path)), private.Sync(filepath.Dir(filepath.Dir(path))))
	}
	switch {
	case err != nil && size == 0:
		_ = os.Remove(path)
	case err != nil:
		_ = f.Truncate(size)
	}
	return err
}

// wholeLines is the length of f up to its last line feed.
func wholeLines(f *os.File) (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	buf := make([]byte, 4<<10)
	for end := info.Size(); end > 0; end -= int64(len(buf)) {
		start := max(end-int64(len(buf)), 0)
		if _, err := f.ReadAt(buf[:end-start], start); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(buf[:end-start], '\n'); i >= 0 {
			return start + int64(i) + 1, nil
		}
	}
	return 0, nil
}

// purgeWaiting empties the selected bodies that wait, and puts e after them.
func (l *Log) purgeWaiting(s Selection, e Entry) error {
	return private.WithSpares(string(l.layout), func(dirs []string) error {
		b, err := l.backlog(dirs)
		if err != nil {
			return err
		}
		var content []byte
		found := 0
		for _, r := range b.lines {
			if s.waiting[r.BodyHash] {
				if r.body, err = (body{Purged: true}).encode(); err != nil {
					return err
				}
				found++
			}
			content, _ = appendLine(content, r.Seq, r.Time, r.Prev, r.body)
		}
		if found < len(s.waiting) {
			return errors.New("another ambit has just moved records into the log; run this again")
		}
		record, err := body{Purges: &runs{}, Entry: e}.encode()
		if err != nil {
			return err
		}
		after := l.lastAnchored()
		content, _ = appendLine(content, after.seq, time.Now(), after.hash, record)
		content = append(content, bytes.Repeat([]byte("{}\n"), len(b.damaged))...) // still faults
		return replaceFirst(b.files, content)
	})
}

// replaceFirst leaves the first of files with content, and removes the others.
func replaceFirst(files []string, content []byte) error {
	draft := files[0] + ".new"
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := appendWhole(draft, content); err != nil {
		return err
	}
	if err := os.Rename(draft, files[0]); err != nil {
		return err
	}
	return errors.Join(removeAll(files[1:]), private.Sync(filepath.Dir(draft)))
}
