package tool

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"ambit/internal/host/files/textfile"
)

const (
	maxLineWidth = 2000
	allLines     = math.MaxInt64
	lineBuffer   = 128 << 10
)

// A lineReader moves through text in constant memory, however long its lines.
type lineReader struct {
	r      *bufio.Reader
	passed int64 // lines
}

// openLines starts on a file that claims the size given, and refuses a binary one.
func openLines(ctx context.Context, name string, source io.Reader, size int64) (*lineReader, error) {
	source, err := textfile.Content(name, source)
	if err != nil {
		return nil, fmt.Errorf("it cannot be unpacked (%w). Look at it with bash: file", err)
	}
	holes := textfile.NewHoleReader(ctx, source)
	holes.RefuseBinary = size > 0
	r := bufio.NewReaderSize(holes, lineBuffer)
	head, err := r.Peek(2 * textfile.SniffSize)
	if textfile.Mark(head) != "" && !errors.Is(err, textfile.ErrBinary) {
		r = bufio.NewReaderSize(textfile.NewReader(r), lineBuffer)
		head, err = r.Peek(textfile.SniffSize)
	}
	binary := errors.Is(err, textfile.ErrBinary) || holes.Wide() && textfile.Binary(head)
	if size == 0 && textfile.Binary(head) {
		// The kernel's files claim no size, and some put NULs between words: /proc/1/cmdline.
		binary = bytes.ContainsFunc(head, func(r rune) bool { return 0 < r && r < '\t' })
	}
	if binary {
		return nil, fmt.Errorf("%w (%s). Look at it with bash: file, strings, xzcat or xxd",
			textfile.ErrBinary, byteSize(size))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return &lineReader{r: r}, nil
}

// skip passes n lines, and reports whether the text ended first.
func (l *lineReader) skip(n int64) (ended bool, err error) {
	for unfinished := false; n > 0; {
		if _, err := l.r.Peek(1); errors.Is(err, io.EOF) {
			if unfinished {
				l.passed++
			}
			return true, nil
		} else if err != nil {
			return false, err
		}
		b, _ := l.r.Peek(l.r.Buffered())
		found, size := int64(bytes.Count(b, []byte("\n"))), len(b)
		if found >= n {
			found, size = n, 0
			for range n {
				size += bytes.IndexByte(b[size:], '\n') + 1
			}
		}
		unfinished = b[size-1] != '\n'
		l.passed, n = l.passed+found, n-found
		_, _ = l.r.Discard(size) // they are in the buffer
	}
	return false, nil
}

// next returns up to width bytes of a line, and the length of all of it, without its end.
func (l *lineReader) next(width int) (start []byte, size int64, err error) {
	for {
		var piece []byte
		piece, err = l.r.ReadSlice('\n')
		full := errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !full && (!errors.Is(err, io.EOF) || size+int64(len(piece)) == 0) {
			return nil, 0, err
		}
		if !full {
			piece = bytes.TrimSuffix(bytes.TrimSuffix(piece, []byte("\n")), []byte("\r"))
		}
		start = append(start, piece[:min(len(piece), width-len(start))]...)
		if size += int64(len(piece)); !full {
			l.passed++
			return start, size, nil
		}
	}
}
