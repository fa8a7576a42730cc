package textfile

import (
	"bytes"
	"context"
	"errors"
	"io"
	"unicode/utf8"
)

const (
	keptNULs  = 4  // of a run inside a line
	longRun   = 16 // A shorter run of NULs is more likely a separator or padding than a hole.
	shortRuns = 2  // A text may have this many of those.
)

// A HoleReader leaves out the runs of NULs that a log gets when it is rotated by truncating, or in a
// crash. A run at the start of a line is dropped, and any other is shortened. Line numbers stay true.
type HoleReader struct {
	// RefuseBinary makes Read return ErrBinary as soon as the start of the input shows it not to be text.
	RefuseBinary bool

	ctx     context.Context
	source  io.Reader
	begun   bool
	wide    bool  // It is UTF-16, whose NULs are halves of characters.
	midLine bool  // The last byte other than a NUL did not end a line.
	run     int64 // NULs since that byte

	// These describe the first SniffSize bytes other than NULs.
	sniffed, short                         int
	hasNUL, innerNUL, hasControl, hasBreak bool
	hasInvalid                             bool
}

// NewHoleReader reads source. If that has a method SkipHole, a sparse file's holes take no time.
func NewHoleReader(ctx context.Context, source io.Reader) *HoleReader {
	return &HoleReader{ctx: ctx, source: source}
}

// Wide reports whether the input is UTF-16, which passes unchanged and unjudged.
func (h *HoleReader) Wide() bool { return h.wide }

func (h *HoleReader) Read(p []byte) (int, error) {
	for {
		if err := h.ctx.Err(); err != nil {
			return 0, err
		}
		n, err := h.source.Read(p)
		if !h.begun && n > 0 {
			mark := Mark(p[:n])
			h.begun, h.wide = true, mark == markUTF16LE || mark == markUTF16BE
		}
		if h.wide {
			return n, err
		}
		kept := h.squeeze(p[:n])
		if h.RefuseBinary && h.binary(errors.Is(err, io.EOF)) {
			return 0, ErrBinary
		}
		if kept > 0 || n == 0 || err != nil {
			return kept, err
		}
		if file, ok := h.source.(interface{ SkipHole() }); ok {
			file.SkipHole()
		}
	}
}

// squeeze moves what is kept of b to its start, and returns how much that is.
func (h *HoleReader) squeeze(b []byte) (kept int) {
	for at := 0; at < len(b); {
		size := leadingNULs(b[at:])
		keep := 0
		if size > 0 {
			if h.midLine {
				keep = int(min(int64(size), max(keptNULs-h.run, 0)))
			}
			h.run += int64(size)
			if h.sniffed < SniffSize {
				h.hasNUL, h.innerNUL = true, h.sniffed > 0
			}
		} else {
			if size = bytes.IndexByte(b[at:], 0); size < 0 {
				size = len(b) - at
			}
			keep = size
			h.sniff(b[at : at+size])
			h.run, h.midLine = 0, b[at+size-1] != '\n'
		}
		if kept != at {
			copy(b[kept:], b[at:at+keep])
		}
		kept, at = kept+keep, at+size
		if h.RefuseBinary && h.binary(false) {
			break
		}
	}
	return kept
}

func leadingNULs(b []byte) (n int) {
	if b[0] != 0 {
		return 0
	}
	var block [512]byte
	for bytes.HasPrefix(b[n:], block[:]) {
		n += len(block)
	}
	for n < len(b) && b[n] == 0 {
		n++
	}
	return n
}

func (h *HoleReader) sniff(text []byte) {
	text = text[:min(len(text), SniffSize-h.sniffed)]
	if len(text) == 0 {
		return
	}
	h.sniffed += len(text)
	if h.sniffed == SniffSize && !h.hasNUL {
		return
	}
	if 0 < h.run && h.run < longRun {
		h.short++
	}
	h.hasBreak = h.hasBreak || bytes.IndexByte(text, '\n') >= 0
	h.hasInvalid = h.hasInvalid || !utf8.Valid(WholeRunes(text))
	for _, c := range text {
		if c < ' ' && (c < '\a' || c > '\r') && c != '\x1b' {
			h.hasControl = true
			return
		}
	}
}

// binary reports whether the input so far has NULs that cannot be holes in a text. The argument says whether the input
// has ended.
func (h *HoleReader) binary(ended bool) bool {
	switch {
	case !h.hasNUL:
		return false
	case h.hasControl, h.short > shortRuns:
		return true
	case ended, h.sniffed == SniffSize:
		return h.sniffed == 0 || !h.hasBreak && (h.innerNUL || h.hasInvalid)
	}
	return false
}
