package search

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"

	"ambit/internal/host/files/textfile"
)

// A state is an offset in an automaton's table. Zero stands for a step that has not been computed yet.
type state int32

const (
	row       = 256
	lineStart = state(row)
	matched   = state(-1)
	endOfLine = rune(-1)

	maxCache = 2 << 20 // bytes, after which an automaton starts afresh
)

// An automaton is a DFA whose states are built when the text first needs them. Package regexp has no DFA: it is ten
// times slower, and cannot take a line in pieces.
type automaton struct {
	prog   *syntax.Prog
	table  []state // by state and ASCII byte
	ends   []state // by state, the step at the end of a line
	wide   map[wideStep]state
	sets   []threads
	states map[threads]state
	size   int
	seen   []bool
}

type wideStep struct {
	from state
	r    rune
}

// threads is the set of positions in the program that one state stands for.
type threads struct {
	waiting  string // instruction numbers, two bytes each
	previous rune   // of the same kind as the last character, for ^ and \b
}

func newAutomaton(prog *syntax.Prog) *automaton {
	a := &automaton{prog: prog, seen: make([]bool, len(prog.Inst))}
	a.reset()
	return a
}

func (a *automaton) reset() {
	a.table, a.ends, a.sets, a.size = make([]state, row), make([]state, 1), make([]threads, 1), 0
	a.wide, a.states = map[wideStep]state{}, map[threads]state{}
	a.intern(threads{previous: endOfLine})
}

func (a *automaton) intern(t threads) state {
	s, ok := a.states[t]
	if !ok {
		s = state(len(a.table))
		a.table = append(a.table, make([]state, row)...)
		a.ends, a.sets, a.states[t] = append(a.ends, 0), append(a.sets, t), s
		a.size += 4*row + len(t.waiting)
	}
	return s
}

// feed runs a piece of a line from s. If that gives matched, a match ends at the index returned.
func (a *automaton) feed(s state, text []byte) (state, int) {
	table := a.table
	for i := 0; i < len(text); {
		if next := table[int(s)+int(text[i])]; next > 0 {
			s = next
			i++
			continue
		}
		r, size := textfile.DecodeRune(text[i:])
		if s = a.step(s, r); s == matched {
			return s, i
		}
		table = a.table
		i += size
	}
	return s, len(text)
}

func (a *automaton) step(s state, r rune) state {
	var next state
	switch {
	case r == endOfLine:
		next = a.ends[s/row]
	case r < utf8.RuneSelf:
		next = a.table[s+state(r)]
	default:
		next = a.wide[wideStep{s, r}]
	}
	if next != 0 {
		return next
	}
	if a.size > maxCache {
		t := a.sets[s/row]
		a.reset()
		s = a.intern(t)
	}
	next = a.derive(a.sets[s/row], r)
	switch {
	case r == endOfLine:
		a.ends[s/row] = next
	case r < utf8.RuneSelf:
		a.table[s+state(r)] = next
	default:
		a.wide[wideStep{s, r}] = next
		a.size += 24
	}
	return next
}

// derive computes the state that follows t on the character r. It also starts a new thread, because a match may begin
// anywhere.
func (a *automaton) derive(t threads, r rune) state {
	clear(a.seen)
	around := syntax.EmptyOpContext(t.previous, r)
	stack := []uint32{uint32(a.prog.Start)}
	for i := 0; i < len(t.waiting); i += 2 {
		stack = append(stack, uint32(t.waiting[i])<<8|uint32(t.waiting[i+1]))
	}
	var next []uint32
	for len(stack) > 0 {
		pc := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; a.seen[pc] {
			continue
		}
		a.seen[pc] = true
		switch inst := &a.prog.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return matched
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			stack = append(stack, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			stack = append(stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^around == 0 {
				stack = append(stack, inst.Out)
			}
		default:
			if inst.MatchRune(r) {
				next = append(next, inst.Out)
			}
		}
	}
	if r == endOfLine {
		return lineStart
	}
	slices.Sort(next)
	var waiting []byte
	for _, pc := range slices.Compact(next) {
		waiting = binary.BigEndian.AppendUint16(waiting, uint16(pc))
	}
	if syntax.IsWordChar(r) {
		return a.intern(threads{string(waiting), 'a'})
	}
	return a.intern(threads{string(waiting), ' '})
}
