package audit

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// Extent names how far the log in dataDir has been written. It changes with every record, and reads none.
func Extent(dataDir string) string {
	l := layout(dataDir)
	segments, _ := l.segments() // Follow reports it
	if len(segments) == 0 {
		return ""
	}
	info, err := os.Stat(l.segment(segments[len(segments)-1]))
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(info.Name(), " ", info.Size(), " ", info.ModTime().UnixNano())
}

// A Continuation is the lines that follow a record, as the log held them at one moment.
type Continuation struct {
	HeadMissing bool // the log has no such record, so these are all of its lines

	w     *walker
	parts []*io.SectionReader
}

// Follow finds what follows head, which is zero for the whole log. The caller closes the result.
// The lines are on disk first, so that no power cut takes back what was passed on.
func Follow(dataDir string, head Head) (*Continuation, error) {
	s := &Continuation{w: newWalker(dataDir, nil)}
	if err := s.locate(head); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Continuation) locate(head Head) error {
	segments, lastSize, err := s.w.snapshot()
	if err != nil {
		return err
	}
	holder := -1
	for i, first := range segments {
		f, size := s.w.opened[first], lastSize
		if i < len(segments)-1 {
			size, err = f.Seek(0, io.SeekEnd)
		} else {
			err = datasync(f)
		}
		if err != nil {
			return err
		}
		if s.parts = append(s.parts, io.NewSectionReader(f, 0, size)); first <= head.Seq {
			holder = i
		}
	}
	if s.HeadMissing = head.Seq > 0; holder < 0 {
		return nil
	}
	part, prefix := s.parts[holder], fmt.Appendf(nil, `{"v":%d,"seq":%d,`, version, head.Seq)
	lines, offset := scanLines(io.NewSectionReader(part, 0, part.Size()), 256<<10), int64(0)
	for lines.Scan() {
		if offset += int64(len(lines.Bytes())); !bytes.HasPrefix(lines.Bytes(), prefix) {
			continue
		}
		if l, err := parseLine(lines.Bytes()); err == nil && head.names(l.Header) {
			s.HeadMissing, s.parts = false, s.parts[holder:]
			s.parts[0] = io.NewSectionReader(part, offset, part.Size()-offset)
			return nil
		}
	}
	return lines.Err()
}

// Each hands on every whole line, damaged or not. A line is valid only during the call.
func (s *Continuation) Each(use func(line []byte) error) error {
	for _, part := range s.parts {
		lines := scanLines(part, 256<<10)
		for lines.Scan() {
			if torn(lines.Bytes()) { // a crash left it, and the next writer removes it
				break
			}
			if err := use(lines.Bytes()); err != nil {
				return err
			}
		}
		if err := lines.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Close releases the log's files.
func (s *Continuation) Close() {
	for _, f := range s.w.opened {
		f.Close()
	}
}

// After counts the selected records whose number is above seq.
func (s Selection) After(seq int64) (n int64) {
	for _, run := range s.records {
		n += max(run[1]-max(run[0]-1, seq), 0)
	}
	return min(n, s.Bodies)
}
