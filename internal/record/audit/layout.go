package audit

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"ambit/internal/text/hint"
)

// A layout names the log's files in a data folder.
type layout string

func (l layout) folder() string { return filepath.Join(string(l), "audit") }

// anchor is the file that names the last durable record, and whose lock orders the writers.
// It lies outside the log's folder so that it outlives the folder's removal.
func (l layout) anchor() string { return filepath.Join(string(l), "audit.head") }

// segment is the file that begins with record first.
func (l layout) segment(first int64) string { return filepath.Join(l.folder(), segmentName(first)) }

func segmentName(first int64) string { return fmt.Sprintf("%012d.jsonl", first) }

// segments lists the files of the log, oldest first.
func (l layout) segments() ([]int64, error) {
	entries, err := os.ReadDir(l.folder())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []int64
	for _, e := range entries {
		first, err := strconv.ParseInt(strings.TrimSuffix(e.Name(), ".jsonl"), 10, 64)
		if err == nil && first > 0 && e.Name() == segmentName(first) {
			all = append(all, first)
		}
	}
	return all, nil
}

// A mark names a record and says where it was written. The zero mark names nothing.
type mark struct {
	seq     int64
	hash    string
	segment int64
	offset  int64 // only a shortcut: rewriting earlier bodies moves the record
}

// beginning is the mark of a log with no records.
func beginning() mark { return mark{hash: origin, segment: 1} }

// encode gives the anchor's content. Its length is fixed, so that one write within a sector replaces it.
func (m mark) encode() string {
	return checksummed(fmt.Sprintf("ambit-audit %d %019d %s %019d %019d", version, m.seq, m.hash, m.segment, m.offset))
}

func checksummed(text string) string {
	return fmt.Sprintf("%s %08x\n", text, crc32.ChecksumIEEE([]byte(text)))
}

// readAnchor returns the zero mark for an anchor that is empty or damaged.
func readAnchor(f *os.File) (mark, error) {
	var buf [512]byte
	n, err := f.ReadAt(buf[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return mark{}, err
	}
	content := string(buf[:n])
	text := content[:max(strings.LastIndexByte(content, ' '), 0)]
	if content != checksummed(text) {
		return mark{}, nil
	}
	var v int
	var m mark
	fields, _ := fmt.Sscanf(text, "ambit-audit %d %d %s %d %d", &v, &m.seq, &m.hash, &m.segment, &m.offset)
	if v > version {
		err := fmt.Errorf("%s was written by a newer ambit: its format is version %d, and this ambit reads up to %d",
			f.Name(), v, version)
		return mark{}, hint.With(err, "Upgrade ambit, or set AMBIT_DATA_DIR to another folder.")
	}
	if fields != 5 {
		return mark{}, nil
	}
	return m, nil
}
