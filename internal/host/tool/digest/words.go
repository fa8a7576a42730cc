package digest

import (
	"bytes"
	"net/http"
	"strings"
)

// A level says how alarming a line is.
type level uint8

const (
	calm level = iota
	warning
	failure
	disaster
)

// A role is what a well-known word says about its line. The first roles are the levels.
type role uint8

const (
	date     = role(disaster) + 1 + iota // It varies as a number does.
	codeName                             // The number after it is no mere variable.
)

// The kinds of byte. A word is a run of letters and digits, or a path.
const (
	letter = 1 << iota
	digit
	slash
	gap // ends even a path
)

const (
	gaps     = " \t\r\n\",\x00"
	maxTerms = 40 // Later words count only if they are alarming.
	spread   = 0x9E3779B97F4A7C15
)

// A splitter finds the shape of one line after another.
type splitter struct {
	terms []uint64 // the hashes of the words that make the shape
	key   uint64
	level level
	focus int // where the first word of that level begins

	kinds [256]uint8
	roles [1 << 10]knownWord
	// counts marks the places where a number other than an HTTP status has been seen. A place is a word and a distance
	// from it.
	counts [1 << 12]uint32
}

type knownWord struct {
	hash uint64
	role role
}

func newSplitter() splitter {
	var s splitter
	for c := range s.kinds {
		switch {
		case 'a' <= c|0x20 && c|0x20 <= 'z', c >= 0x80:
			s.kinds[c] = letter
		case '0' <= c && c <= '9':
			s.kinds[c] = digit
		case c == '/':
			s.kinds[c] = slash
		case strings.IndexByte(gaps, byte(c)) >= 0:
			s.kinds[c] = gap
		}
	}
	for r, words := range [...]string{
		warning: "warn warning cannot unable invalid timeout timed missing unreachable unavailable unhealthy " +
			"expired rejected reset exceeded deprecated forbidden unauthorized not space",
		failure: "error errors err fail failed failure failing exception traceback denied refused abort aborted " +
			"caused severe",
		disaster: "fatal panic crit critical emerg alert oom killed segfault segmentation corrupt corrupted " +
			"corruption deadlock crash crashed dumped",
		date:     "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun am pm",
		codeName: "status code exit rc errno signal level priority",
	} {
		for word := range strings.FieldsSeq(words) {
			h := hash([]byte(word))
			*s.find(h) = knownWord{h, role(r)}
		}
	}
	return s
}

// hash is the same for upper and lower case.
func hash(word []byte) uint64 {
	var h uint64
	for _, c := range word {
		h = h*33 + uint64(c|0x20)
	}
	return h * spread
}

// placed returns what a term at position i adds to a key. A key is the sum of these, so one term can be subtracted
// again.
func placed(term uint64, i int) uint64 {
	h := (term + uint64(i)) * spread
	return (h ^ h>>29) * spread
}

// find returns the cell of a known word, or the empty one that it would take.
func (s *splitter) find(h uint64) *knownWord {
	for i := int(h >> 54); ; i++ {
		if cell := &s.roles[i%len(s.roles)]; cell.hash == h || cell.hash == 0 {
			return cell
		}
	}
}

func lastGap(b []byte) int { return bytes.LastIndexAny(b, gaps) }

// split finds the shape of line.
func (s *splitter) split(line []byte) {
	s.terms, s.key, s.level, s.focus = s.terms[:0], 0, calm, 0
	var (
		place  uint64 // the last term, plus the number of variables since
		named  bool   // that term is a codeName
		quoted bool
		muted  bool // What follows a slash in quotes is a request or a browser's name.
	)
	for i := 0; i < len(line); {
		start, kind := i, s.kinds[line[i]]
		if kind&(letter|digit|slash) == 0 {
			switch line[i] {
			case '"':
				quoted, muted = !quoted, false
			case '\x1b': // A colour's code would stick to the next word.
				i += bytes.IndexByte(line[i:min(len(line), i+16)], 'm') + 1
			}
			i = max(i, start+1)
			continue
		}
		i, kind = s.wordEnd(line, i)
		word := line[start:i]
		switch {
		case kind == letter:
			h := hash(word)
			r := s.roleOf(word, h)
			alarming := r != 0 && r < date
			if alarming {
				s.raise(level(r), start)
			}
			if r == date || !alarming && muted {
				continue
			}
			if alarming || len(s.terms) < maxTerms {
				s.add(h)
			}
			place, named = h, r == codeName
			continue
		case kind&slash != 0:
			muted = quoted
		case kind == digit && !muted:
			s.number(word, place, named, start)
		}
		place, named = place+1, false
	}
	s.key += uint64(s.level) * spread
}

// wordEnd returns where the word that begins at i ends, and the kinds of byte in it.
func (s *splitter) wordEnd(line []byte, i int) (int, uint8) {
	var kinds uint8
	for ; i < len(line); i++ {
		c := line[i]
		kind := s.kinds[c]
		if kind&(letter|digit) != 0 {
			kinds |= kind
			continue
		}
		if kind == slash {
			for i < len(line) && s.kinds[line[i]] != gap {
				i++
			}
			return i, slash
		}
		// Times, addresses and identifiers are one variable each.
		if kinds&digit == 0 || c != '.' && c != ':' && c != '-' || i+1 == len(line) || s.kinds[line[i+1]] == gap {
			break
		}
		kinds |= letter
	}
	return i, kinds
}

func (s *splitter) roleOf(word []byte, h uint64) role {
	if len(word) > len("Error") {
		switch word[len(word)-1] {
		case 'r', 'n':
			if bytes.HasSuffix(word, []byte("Error")) || bytes.HasSuffix(word, []byte("Exception")) {
				return role(failure)
			}
		}
	}
	return s.find(h).role
}

// number makes a number a part of the shape if it is a code: by its name, or because its place has
// held nothing but HTTP statuses.
func (s *splitter) number(word []byte, place uint64, named bool, at int) {
	place *= spread
	cell := &s.counts[place>>52]
	if *cell == uint32(place)|1 && !named {
		return
	}
	n := 0
	if len(word) == 3 {
		n = int(word[0]-'0')*100 + int(word[1]-'0')*10 + int(word[2]-'0')
	}
	status := n == 499 || http.StatusText(n) != "" // 499 is nginx's own.
	switch {
	case !status && !named:
		*cell = uint32(place) | 1
		return
	case status && n >= 500:
		s.raise(failure, at)
	case status && n >= 400:
		s.raise(warning, at)
	}
	// A code is not added to the terms, so shapes that differ in a code are never joined.
	s.key += placed(hash(word), -1)
}

func (s *splitter) add(term uint64) {
	if len(s.terms) < 2*maxTerms {
		s.key += placed(term, len(s.terms))
		s.terms = append(s.terms, term)
	}
}

func (s *splitter) raise(to level, at int) {
	if to > s.level {
		s.level, s.focus = to, at
	}
}
