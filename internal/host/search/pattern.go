package search

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"ambit/internal/host/files/textfile"
)

const (
	maxPattern = 4 << 10
	maxProgram = 20_000
	maxNeedles = 12 // past this, one pass of the automaton is cheaper
)

// Secrets is shown the text around a match, because an excerpt alone may not show that a value in it is a secret.
type Secrets interface {
	Learn(text string)
	// Whole narrows text[from:to] so that it cuts no secret.
	Whole(text string, from, to int) (int, int)
}

// A Pattern is a regular expression that is matched against single lines.
type Pattern struct {
	Secrets Secrets // may be nil

	prog     *syntax.Prog
	literals []literal // each match contains one of these, if there are any
}

type literal struct {
	text string
	fold bool // text is lower-case ASCII, and matches in either case
}

// Compile parses an expression in RE2's syntax.
func Compile(expr string) (*Pattern, error) {
	if len(expr) > maxPattern {
		return nil, fmt.Errorf("the pattern is longer than %d bytes; search for a part of it", maxPattern)
	}
	re, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf(`%w; put \ before a character to match it as it is, `+
			`and use no look-around or back-reference`, err)
	}
	re = re.Simplify()
	prog, err := syntax.Compile(re)
	if err != nil || len(prog.Inst) > maxProgram {
		return nil, fmt.Errorf("the pattern needs more than %d states; use smaller repeat counts", maxProgram)
	}
	literals := required(re)
	hasBreak := func(l literal) bool { return strings.Contains(l.text, "\n") }
	if slices.ContainsFunc(literals, hasBreak) && len(literals) == 1 {
		return nil, fmt.Errorf("%q has a line break, and lines are matched one at a time; search for one line", expr)
	}
	// Two ASCII letters have a third case: the Kelvin sign and the long s.
	for _, odd := range [...][2]string{{"k", "\u212a"}, {"s", "\u017f"}} {
		if slices.ContainsFunc(literals, func(l literal) bool { return l.fold && strings.Contains(l.text, odd[0]) }) {
			literals = append(literals, literal{text: odd[1]})
		}
	}
	return &Pattern{prog: prog, literals: literals}, nil
}

// required returns literals of which every match of re contains one, or nil.
func required(re *syntax.Regexp) []literal {
	var set []literal
	switch re.Op {
	case syntax.OpLiteral:
		set = longestRun(re.Rune, re.Flags&syntax.FoldCase != 0)
	case syntax.OpCapture, syntax.OpPlus:
		set = required(re.Sub[0])
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if other := required(sub); worth(other) > worth(set) {
				set = other
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			other := required(sub)
			if set = append(set, other...); other == nil || len(set) > maxNeedles {
				return nil
			}
		}
	}
	return set
}

// worth ranks sets of literals: long ones rule out more lines, and few take fewer passes.
func worth(set []literal) int {
	if len(set) == 0 {
		return 0
	}
	shortest := slices.MinFunc(set, func(a, b literal) int { return len(a.text) - len(b.text) })
	return len(shortest.text)*(maxNeedles+1) - len(set)
}

// longestRun returns the longest part of a literal whose bytes are the same in every file.
func longestRun(runes []rune, fold bool) []literal {
	parts := strings.FieldsFunc(string(runes), func(r rune) bool {
		return textfile.HasLegacyForm(r) || fold && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r
	})
	if len(parts) == 0 {
		return nil
	}
	text := slices.MaxFunc(parts, func(a, b string) int { return len(a) - len(b) })
	if fold {
		folded := []byte(text)
		for i, b := range folded {
			folded[i] = lower(b)
		}
		text = string(folded)
	}
	return []literal{{text, fold}}
}

func lower(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b | 0x20
	}
	return b
}
