// Package digest picks the lines that best stand for a text too long to show: the rare ones, those that
// report a failure, and one example of each shape that repeats. It makes one pass, in bounded memory.
//
// A line's shape is its words, without those that hold a digit or a slash. As in the Drain algorithm,
// shapes that differ in one word are joined. A Drain library would not do here: its templates mask
// both the status of a request and the words by which a secret is known, and keep no line or number.
package digest

import (
	"bytes"
	"cmp"
	"slices"
)

const (
	maxShapes = 1024
	protected = 128     // So many of the commonest shapes never lose their place.
	maxPiece  = 2 << 10 // A longer line is taken in pieces.
	before    = 6 << 10 // An example is kept with this much text before it,
	after     = 2 << 10 // and this much after it.
	step      = 64 << 10

	siblings = 8  // With this many shapes that differ in one word, that word is a variable.
	frequent = 32 // A shape that found no place gets one when it has come this often, and is among the commonest.
	maxNovel = 6  // More new words than this make a line no more remarkable.
	frames   = 6  // This many indented lines after a failure count as its stack trace.
)

// A Digest takes a text through Write. It is not safe for concurrent use.
type Digest struct {
	buf    []byte // the text from offset on
	offset int64
	next   int   // where in buf the next piece begins
	line   int64 // its number
	inLine bool  // it goes on with a long line
	inWord bool  // and with a long word
	pieces int64 // taken so far
	trace  int   // how many more lines may belong to a stack trace

	words  splitter
	shapes map[uint64]*shape
	floor  int // the highest rank that has lost its place
	misses tally
	known  [1 << 16]bool // by the hash of a word
}

// A shape is the lines that have the same words.
type shape struct {
	example
	count int64
	end   int64 // the offset at which its last line ends
	level level
	rank  int
	key   uint64
	terms []uint64
}

// An example is the first line of a shape, or a piece of a long one.
type example struct {
	text     string // with its surroundings
	from, to int
	focus    int   // the place in text of its most alarming word
	offset   int64 // of text[from]
	line     int64
}

// New returns an empty Digest.
func New() *Digest {
	return &Digest{line: 1, shapes: map[uint64]*shape{}, floor: -1, words: newSplitter()}
}

// Overflowed reports whether the text had too many shapes to track, so that counts may be too low.
// Like Rows, it is for after the last Write.
func (d *Digest) Overflowed() bool {
	d.advance(len(d.buf))
	return d.floor >= 0
}

// Write never fails.
func (d *Digest) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, step) {
		if drop := d.next - before; drop > step {
			d.buf = append(d.buf[:0], d.buf[drop:]...)
			d.offset += int64(drop)
			d.next = before
		}
		d.buf = append(d.buf, part...)
		d.advance(len(d.buf) - maxPiece - after)
	}
	return len(p), nil
}

// advance takes the pieces that begin before limit.
func (d *Digest) advance(limit int) {
	for d.next < limit {
		piece := d.buf[d.next:min(len(d.buf), d.next+maxPiece)]
		ends, inWord := true, false
		if i := bytes.IndexByte(piece, '\n'); i >= 0 {
			piece = piece[:i+1]
		} else if len(piece) == maxPiece {
			i := lastGap(piece[maxPiece/2:])
			ends, inWord = false, i < 0
			if !inWord {
				piece = piece[:maxPiece/2+i+1]
			}
		}
		times := 1
		if ends != d.inLine && inWord == d.inWord {
			times = repeats(d.buf[d.next:max(limit, d.next+len(piece))], len(piece))
		}
		d.take(piece, times)
		d.next += times * len(piece)
		d.inLine, d.inWord = !ends, inWord
		if ends {
			d.line += int64(times)
		}
	}
}

// repeats returns how often the first size bytes of b come in a row, or a little less.
func repeats(b []byte, size int) int {
	n := size
	for 2*n <= len(b) && b[n-1] == b[2*n-1] && bytes.Equal(b[:n], b[n:2*n]) {
		n *= 2
	}
	return n / size
}

// take counts a piece that begins at next and comes so many times in a row.
func (d *Digest) take(piece []byte, times int) {
	start, end := d.next, d.offset+int64(d.next+times*len(piece))
	if d.inWord {
		// The rest of a long word could be the rest of a secret whose start is out of sight.
		i := bytes.IndexAny(piece, gaps)
		if i < 0 {
			return
		}
		start, piece = start+i, piece[i:]
	}
	d.pieces++
	w := &d.words
	w.split(piece)
	if d.inLine && w.level == calm {
		return
	}
	inTrace := d.trace > 0 && (piece[0] == ' ' || piece[0] == '\t')
	d.trace--
	if w.level >= failure {
		d.trace = frames
	}
	key := w.key
	s := d.shapes[key]
	if s == nil {
		key = d.family(key, w.terms, 1)
		s = d.shapes[key]
	}
	if s == nil {
		rank := d.rank(inTrace)
		earlier := d.misses.add(key, 1) - 1
		if rank <= d.floor && int64(earlier) < max(frequent, d.pieces/protected) || len(bytes.TrimSpace(piece)) == 0 {
			return
		}
		s = &shape{example: d.example(start, len(piece)), level: w.level, rank: rank, key: key}
		s.terms = slices.Clone(w.terms)
		if rank <= d.floor {
			s.count = int64(earlier)
		}
		d.makeRoom()
		d.shapes[key] = s
	}
	s.count += int64(times)
	s.end = end
}

// family returns the key that a shape shares with those that differ from it in one word, if there are many of them.
// Otherwise it returns the shape's own key. It first adds n to their count.
func (d *Digest) family(key uint64, terms []uint64, n uint32) uint64 {
	if len(terms) < 3 {
		return key
	}
	for i, term := range terms {
		if without := familyKey(key, term, i); d.shapes[without] != nil || d.misses.add(without, n) >= siblings {
			return without
		}
	}
	return key
}

// familyKey is key with a variable in place of its term number i.
func familyKey(key, term uint64, i int) uint64 { return key - placed(term, i) + placed(1, i) }

// rank says how much the line in hand deserves to be shown.
func (d *Digest) rank(inTrace bool) int {
	novel := 0
	for _, term := range d.words.terms {
		if known := &d.known[term>>48]; !*known {
			*known = true
			novel++
		}
	}
	level := d.words.level
	if inTrace {
		level = max(level, warning)
	}
	return int(level)*(maxNovel+1) + min(novel, maxNovel)
}

func (d *Digest) example(start, size int) example {
	base := max(0, start-before)
	size = len(bytes.TrimRight(d.buf[start:start+size], "\r\n"))
	return example{
		text:   string(d.buf[base:min(len(d.buf), start+size+after)]),
		from:   start - base,
		to:     start - base + size,
		focus:  start - base + d.words.focus,
		offset: d.offset + int64(start),
		line:   d.line,
	}
}

// makeRoom forgets the least remarkable quarter of a full table. The most frequent shapes are always kept.
func (d *Digest) makeRoom() {
	if len(d.shapes) < maxShapes {
		return
	}
	all := d.sorted(byCount)[protected:]
	slices.SortFunc(all, byRank)
	for _, s := range all[len(all)-maxShapes/4:] {
		d.floor = max(d.floor, s.rank)
		delete(d.shapes, s.key)
	}
}

func (d *Digest) sorted(order func(a, b *shape) int) []*shape {
	all := make([]*shape, 0, len(d.shapes))
	for _, s := range d.shapes {
		all = append(all, s)
	}
	slices.SortFunc(all, order)
	return all
}

func byCount(a, b *shape) int { return cmp.Or(cmp.Compare(b.count, a.count), byPlace(a, b)) }
func byRank(a, b *shape) int  { return cmp.Or(b.rank-a.rank, byPlace(a, b)) }
func byPlace(a, b *shape) int { return cmp.Compare(a.offset, b.offset) }

// A tally counts keys in fixed memory. A key that takes another's cell starts again from zero.
type tally [1 << 14]struct{ check, count uint32 }

func (t *tally) add(key uint64, n uint32) uint32 {
	cell := &t[key>>50]
	if cell.check != uint32(key) {
		if n == 0 {
			return 0
		}
		cell.check, cell.count = uint32(key), 0
	}
	cell.count += n
	return cell.count
}
