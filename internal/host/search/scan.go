package search

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"ambit/internal/host/files/textfile"
)

const (
	blockSize   = 128 << 10
	excerptSize = 400     // of a matching line
	above       = 512     // bytes before a matching line that Secrets sees
	around      = 4 << 10 // and on both sides of an excerpt
	tuneEvery   = 4 << 20 // bytes
)

// A scanner searches one file at a time, in constant memory.
type scanner struct {
	pattern *Pattern
	dfa     *automaton
	needles []needle
	buf     []byte
	untuned int // bytes left until the needles are tuned again

	line  int64  // the number of the line that comes next
	long  state  // unless zero, how far a line longer than buf has got
	lead  []byte // what comes before the piece in hand
	found func(line int64, text string) (more bool)
}

func newScanner(p *Pattern) *scanner {
	s := &scanner{pattern: p, dfa: newAutomaton(p.prog), buf: make([]byte, blockSize)}
	for _, l := range p.literals {
		s.needles = append(s.needles, needle{literal: l})
	}
	return s
}

// An origin says how much is known about a scanner's input.
type origin int

const (
	foundFile  origin = iota // passed over if it is binary
	namedFile                // searched even so
	partOfText               // has no byte-order mark
)

// scan calls found for each matching line of r.
func (s *scanner) scan(ctx context.Context, r io.Reader, from origin, found func(int64, string) bool) error {
	s.line, s.long, s.lead, s.found = 1, 0, nil, found
	holes := textfile.NewHoleReader(ctx, r)
	holes.RefuseBinary = from == foundFile
	r = holes
	n, err := io.ReadFull(r, s.buf)
	if from != partOfText && textfile.Mark(s.buf[:n]) != "" {
		r = textfile.NewReader(io.MultiReader(bytes.NewReader(bytes.Clone(s.buf[:n])), r))
		n, err = io.ReadFull(r, s.buf)
		if from == foundFile && holes.Wide() && textfile.Binary(s.buf[:n]) {
			return textfile.ErrBinary
		}
	}
	for {
		damaged := errors.Is(err, textfile.ErrDamaged)
		last := damaged || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return err
		}
		used, more := s.block(s.buf[:n], last)
		if damaged {
			return err
		}
		if last || !more || ctx.Err() != nil {
			return ctx.Err()
		}
		kept := copy(s.buf, s.buf[used:n])
		n, err = io.ReadFull(r, s.buf[kept:])
		n += kept
	}
}

// block searches as much of b as it can without what follows, and returns how much that was.
func (s *scanner) block(b []byte, last bool) (used int, more bool) {
	end := bytes.IndexByte(b, '\n')
	if end < 0 && !last {
		piece := bytes.TrimSuffix(textfile.WholeRunes(b), []byte("\r"))
		if s.long == 0 {
			s.lead = nil
		}
		more = s.piece(piece, false)
		s.lead = bytes.Clone(piece[max(0, len(piece)-around):])
		return len(piece), more
	}
	if s.long != 0 {
		if end < 0 {
			end = len(b)
		}
		if !s.piece(b[:end], true) {
			return 0, false
		}
		s.line++
		used = min(end+1, len(b))
	}
	if !last {
		b = b[:bytes.LastIndexByte(b, '\n')+1]
	}
	return len(b), s.lines(b[used:])
}

// piece searches a line, or the next part of one.
func (s *scanner) piece(text []byte, ends bool) (more bool) {
	if ends {
		text = bytes.TrimSuffix(text, []byte("\r"))
	}
	from := s.long
	if from == 0 {
		from = lineStart
	}
	now, at, continued := from, 0, s.long != 0
	if from != matched {
		if now, at = s.dfa.feed(from, text); ends && now != matched {
			now = s.dfa.step(now, endOfLine)
		}
	}
	if s.long = now; ends {
		s.long = 0
	}
	return now != matched || from == matched || s.found(s.line, s.excerpt(text, at, continued, !ends))
}

// lines searches whole lines, running the automaton only on those that hold a needle.
func (s *scanner) lines(b []byte) (more bool) {
	s.prepare(b)
	counted := 0
	for start := 0; start < len(b); {
		hit := s.candidate(b, start)
		if hit == len(b) {
			break
		}
		start += bytes.LastIndexByte(b[start:hit], '\n') + 1
		end := len(b)
		if i := bytes.IndexByte(b[hit:], '\n'); i >= 0 {
			end = hit + i
		}
		if start > counted {
			s.line += int64(bytes.Count(b[counted:start], []byte("\n")))
		}
		s.lead = b[max(0, start-above):start]
		if !s.piece(b[start:end], true) {
			return false
		}
		s.line++
		start, counted = end+1, min(end+1, len(b))
	}
	s.line += int64(bytes.Count(b[counted:], []byte("\n")))
	return true
}

func (s *scanner) prepare(b []byte) {
	if s.untuned <= 0 {
		var counts [256]int
		for _, c := range b[:min(len(b), sampleSize)] {
			counts[c]++
		}
		for i := range s.needles {
			s.needles[i].tune(&counts)
		}
		if len(b) >= sampleSize {
			s.untuned = tuneEvery
		}
	}
	s.untuned -= len(b)
	for i := range s.needles {
		s.needles[i].next = -1
	}
}

// candidate returns an index in the first line from start on that could match, or len(b).
func (s *scanner) candidate(b []byte, start int) int {
	if len(s.needles) == 0 {
		return start
	}
	first := len(b)
	for i := range s.needles {
		n := &s.needles[i]
		if n.next < start {
			n.next = n.find(b, start)
		}
		first = min(first, n.next)
	}
	return first
}

// excerpt returns the part of a line around the index at, with dots where more is left out.
func (s *scanner) excerpt(line []byte, at int, before, after bool) string {
	start := max(0, min(at-excerptSize/2, len(line)-excerptSize))
	for i := 1; start > 0 && i < utf8.UTFMax && !utf8.RuneStart(line[start]); i++ {
		start++
	}
	end := min(len(line), start+excerptSize)
	if secrets := s.pattern.Secrets; secrets != nil {
		start, end = s.whole(secrets, line, start, end, before, after)
	}
	before, after = before || start > 0, after || end < len(line)
	if line = line[start:end]; after {
		line = textfile.WholeRunes(line)
	}
	text := strings.ReplaceAll(textfile.String(line), "\x00", " ")
	if before {
		text = "..." + text
	}
	if after {
		text += "..."
	}
	return text
}

// whole narrows line[start:end] so that it cuts no secret, in a line that may go on before and after.
func (s *scanner) whole(secrets Secrets, line []byte, start, end int, before, after bool) (int, int) {
	if after && end > len(line)-excerptSize { // the rest of its last word has not been read yet
		end = max(start, min(end, bytes.LastIndexAny(line, " \t\",")+1))
	}
	base := max(0, start-around)
	text := string(line[base:min(len(line), end+around)])
	if base == 0 && before {
		text, base = string(s.lead)+text, -len(s.lead)
	} else if base == 0 {
		secrets.Learn(string(s.lead) + text)
	}
	if len(text) == end-start {
		return start, end
	}
	from, to := secrets.Whole(text, start-base, end-base)
	return max(from+base, start), max(to+base, start)
}
