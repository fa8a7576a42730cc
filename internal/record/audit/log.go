package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"ambit/internal/host/files/private"
	"ambit/internal/record/seal"
	"ambit/internal/text/hint"
)

const segmentBytes = 16 << 20

// A Log writes to a data folder's chain, which other processes
// may be writing to as well. It is safe for concurrent use.
type Log struct {
	layout
	opts         Options
	segmentBytes int64 // a segment this long takes no more records

	mu       sync.Mutex
	closed   bool
	unsynced bool
	anchored mark     // the anchor, as last seen
	last     mark     // the last record, as last seen
	tail     *segment // where the next record goes
	findings []body   // faults found in the log, to go on record with the next write

	caughtUp bool      // no records were waiting, as last seen
	unmerged error     // why the last merge failed
	mergeAt  time.Time // when to try the next
	spare    string    // the spare folder that Options.Warn was last told of
}

// Options say in which form bodies are written, and where else records go.
type Options struct {
	Keys      *seal.Keyring
	Ephemeral bool // write no body, only the session's id
	Forward   *Forwarder
	Secrets   Redactor
	Redact    bool // plain bodies go through Secrets, as they will leave the host
	// Warn, if set, is told when records begin to wait in a spare folder. It must not block.
	Warn func(text string)
}

func (o Options) warn(text string) {
	if o.Warn != nil {
		o.Warn(text)
	}
}

// Open prepares to write to the log in dataDir, and reads none of its records. Commands use record.OpenLog, which obeys
// the config.
func Open(dataDir string, opts Options) (*Log, error) {
	dir, err := filepath.Abs(dataDir)
	if err != nil {
		return nil, err
	}
	l := &Log{layout: layout(dir), opts: opts, segmentBytes: segmentBytes}
	if err = private.Mkdir(dir); err == nil {
		err = private.Mkdir(l.folder())
	}
	if err != nil && !private.Unwritable(err) {
		return nil, l.explain(err)
	}
	return l, nil
}

// Append adds entries, and returns once they and all before them are on disk, or in a spare folder.
// After an error none of them is in the log, and what they describe must not be done.
func (l *Log) Append(entries ...Entry) error { return l.add(entries, true) }

// Note adds entries without waiting for the disk. They survive a crash of the process at once. They survive a power cut
// only after the next Append or Close.
func (l *Log) Note(entries ...Entry) error { return l.add(entries, false) }

// Close makes the notes durable, moves the records that wait into the chain if it can, and closes the log.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	if !l.closed {
		l.mergeAt = time.Time{}
		_ = l.merge() // they go on waiting
		if l.unsynced {
			err = l.write(nil, true)
		}
	}
	if private.Unwritable(err) {
		l.opts.warn("the last audit records may not have reached the disk: " + err.Error())
		err = nil
	}
	l.closed = true
	l.opts.Forward.close()
	l.setTail(nil)
	return l.explain(err)
}

func (l *Log) add(entries []Entry, durable bool) error {
	encoded, err := l.opts.encode(entries)
	if err != nil {
		return fmt.Errorf("cannot write the audit log: %w", err)
	}
	return l.whileOpen(func() error { return l.record(encoded, durable) })
}

func (l *Log) whileOpen(write func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return fmt.Errorf("cannot write the audit log: %w", fs.ErrClosed)
	}
	return l.explain(write())
}

func (o Options) encode(entries []Entry) (encoded [][]byte, err error) {
	bodies := make([]body, len(entries))
	for i, e := range entries {
		if bodies[i], err = o.bodyOf(e); err != nil {
			return nil, err
		}
	}
	return encodeAll(bodies)
}

func encodeAll(bodies []body) (encoded [][]byte, err error) {
	encoded = make([][]byte, len(bodies))
	for i, b := range bodies {
		if encoded[i], err = b.encode(); err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

// undated makes lines that get the time at which they are written.
func undated(bodies [][]byte) []line {
	lines := make([]line, len(bodies))
	for i, b := range bodies {
		lines[i].body = b
	}
	return lines
}

// write adds lines to the chain. It takes only their bodies and times.
func (l *Log) write(lines []line, durable bool) error {
	var written []byte
	defer func() { l.opts.Forward.send(written, false) }() // once other writers need not wait for it
	anchor, err := l.lock()
	if err != nil {
		return err
	}
	defer anchor.Unlock()
	if err := l.catchUp(anchor.File); err != nil {
		l.setTail(nil)
		return err
	}
	findings, err := encodeAll(l.findings)
	if err != nil {
		return err
	}
	durable = durable || len(findings) > 0

	var buf []byte
	last, now := l.last, time.Now()
	for _, r := range slices.Concat(undated(findings), lines) {
		last.seq, last.segment, last.offset = last.seq+1, l.tail.first, l.tail.size+int64(len(buf))
		buf, last.hash = appendLine(buf, last.seq, cmp.Or(r.Time, now), last.hash, r.body)
	}
	if _, err = l.tail.Write(buf); err == nil && durable {
		err = l.commit(anchor.File, last)
	}
	if err != nil {
		_ = l.tail.Truncate(l.tail.size) // failing that, the next writer finds a torn line
		l.setTail(nil)
		return err
	}
	written = buf
	l.tail.size += int64(len(buf))
	l.last, l.unsynced, l.findings = last, !durable, nil
	return nil
}

func (l *Log) lock() (private.Lock, error) {
	lock, err := private.Exclusive(l.anchor(), private.LockTimeout)
	if errors.Is(err, fs.ErrNotExist) { // the data folder was removed under this process
		if err = private.Mkdir(l.folder()); err == nil {
			return private.Exclusive(l.anchor(), private.LockTimeout)
		}
	}
	return lock, err
}

// commit syncs the records up to last, and only then moves the anchor. The anchor
// needs no sync of its own: a power cut may leave it behind the log, but never ahead.
func (l *Log) commit(anchor *os.File, last mark) error {
	if err := datasync(l.tail.File); err != nil {
		return err
	}
	var err error
	if l.anchored.seq == 0 {
		err = errors.Join(anchor.Sync(), private.Sync(string(l.layout)))
	}
	if l.anchored.seq == 0 || l.anchored.segment != last.segment {
		err = errors.Join(err, private.Sync(l.folder()))
	}
	if err != nil {
		return err
	}
	return l.setAnchor(anchor, last)
}

func (l *Log) setAnchor(anchor *os.File, m mark) error {
	content := m.encode()
	if _, err := anchor.WriteAt([]byte(content), 0); err != nil {
		return err
	}
	if l.anchored == (mark{}) { // a damaged one may have been longer
		if err := anchor.Truncate(int64(len(content))); err != nil {
			return err
		}
	}
	l.anchored = m
	return nil
}

func (l *Log) explain(err error) error {
	if err == nil || hint.Of(err) != "" {
		return err
	}
	err = fmt.Errorf("cannot write the audit log: %w", err)
	if errors.Is(err, private.ErrLocked) {
		return hint.With(err, "Another process is holding it, perhaps a suspended ambit. Resume or end that process.")
	}
	return hint.Withf(err, "Nothing runs without a record. Check that %s has free space and that you may write there, "+
		"or set AMBIT_DATA_DIR to another folder.", string(l.layout))
}
