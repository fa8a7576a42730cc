package search

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const (
	sampleSize = 4 << 10
	lowBits    = 0x0101010101010101
	highBits   = 0x8080808080808080
)

// A needle finds a literal by the two of its bytes that are rarest in the text being searched. bytes.Index looks for
// the first byte, which in a log may be on every line.
type needle struct {
	literal
	first, second int  // indexes in text of the rarest bytes
	sparse        bool // the first is so rare that it is quickest to look for it alone
	next          int  // where it next occurs in the block, once that is known
}

// tune picks the rarest bytes by how often each occurs in a sample.
func (n *needle) tune(counts *[256]int) {
	frequency := func(i int) int {
		b := n.text[i]
		if n.folds(i) {
			return counts[b] + counts[b&^0x20]
		}
		return counts[b]
	}
	n.first, n.second = 0, len(n.text)-1
	for i := range len(n.text) {
		if frequency(i) < frequency(n.first) {
			n.first, n.second = i, n.first
		} else if i != n.first && frequency(i) < frequency(n.second) {
			n.second = i
		}
	}
	n.sparse = !n.folds(n.first) && frequency(n.first) < sampleSize/512
}

func (n *needle) folds(i int) bool { return n.fold && 'a' <= n.text[i] && n.text[i] <= 'z' }

func (n *needle) at(b []byte) bool {
	if len(b) < len(n.text) {
		return false
	}
	if !n.fold {
		return string(b[:len(n.text)]) == n.text
	}
	for i := range len(n.text) {
		if lower(b[i]) != n.text[i] {
			return false
		}
	}
	return true
}

// find returns the index of the first occurrence in b from i on, or len(b).
func (n *needle) find(b []byte, i int) int {
	last, first, second := len(b)-len(n.text), n.probe(n.first), n.probe(n.second)
	for ; i <= last; i++ {
		if n.sparse {
			skip := bytes.IndexByte(b[i+n.first:], n.text[n.first])
			if skip < 0 {
				break
			}
			i += skip
		} else {
			i += skipPairs(b[i+n.first:], b[i+n.second:], first, second)
		}
		if n.at(b[i:]) {
			return i
		}
	}
	return len(b)
}

// probe is the test for the byte at index i of the literal.
func (n *needle) probe(i int) probe {
	p := probe{want: uint64(n.text[i]) * lowBits}
	if n.folds(i) {
		p.fold = 0x20 * lowBits
	}
	return p
}

// A probe passes a byte that equals want once the bits of fold are set. Both hold eight copies.
type probe struct{ want, fold uint64 }

// skipPairs returns how many places can be passed before p's byte passes first and q's passes second. It may stop
// short within 8 bytes of the end.
func skipPairs(p, q []byte, first, second probe) (i int) {
	// hits looks at eight places. The lowest high bit that it sets is in the byte of the first one that passes.
	hits := func(p, q []byte) uint64 {
		x := first.differences(p) | second.differences(q)
		return (x - lowBits) &^ x
	}
	size := min(len(p), len(q))
	for ; i+32 <= size; i += 32 { // One branch for four words is what makes this quick.
		p, q := (*[32]byte)(p[i:i+32]), (*[32]byte)(q[i:i+32])
		if (hits(p[:], q[:])|hits(p[8:], q[8:])|hits(p[16:], q[16:])|hits(p[24:], q[24:]))&highBits != 0 {
			break
		}
	}
	for ; i+8 <= size; i += 8 {
		if found := hits(p[i:], q[i:]) & highBits; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	return i
}

// differences has a zero byte for each of the first eight bytes of b that passes.
func (p probe) differences(b []byte) uint64 { return (binary.LittleEndian.Uint64(b) | p.fold) ^ p.want }
