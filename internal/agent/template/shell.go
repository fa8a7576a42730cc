package template

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A quoting is the place in which a placeholder stands.
type quoting uint8

const (
	inProse quoting = iota
	asWords
	asOneWord // of an assignment or a redirection
	inDoubleQuotes
	inSingleQuotes
	unquotable // arithmetic, a here-document and the like, where quotes do not keep text from running
)

func (q quoting) quote(text string, words []string) string {
	single := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	switch q {
	case asWords:
		quoted := make([]string, len(words))
		for i, w := range words {
			quoted[i] = single(w)
		}
		return strings.Join(quoted, " ")
	case asOneWord:
		return single(text)
	case inDoubleQuotes:
		return `"` + single(text) + `"`
	case inSingleQuotes:
		return "'" + single(text) + "'"
	}
	return text
}

// shellSlots finds a command line's placeholders. Each has the quoting that stops an argument from running as code.
func shellSlots(line string) ([]slot, error) {
	all, inBraces := slotsIn(line), braced().FindAllStringSubmatchIndex(line, -1)
	if len(all)+len(inBraces) == 0 {
		return nil, nil
	}
	const longest = 16 << 10 // the parser recurses
	if len(line) > longest {
		return nil, fmt.Errorf("a shell command with arguments is over the limit of %d KB", longest>>10)
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return nil, fmt.Errorf("the shell command `%s` does not parse: %w", line, err)
	}
	found := places{}
	syntax.Walk(file, found.visit)
	for _, m := range inBraces {
		n, plain := numberOf(line[m[2]:m[3]])
		if !plain && found[m[0]] != inProse { // The shell has no such parameter, and would treat it as empty.
			return nil, fmt.Errorf("in the shell command `%s`, %s cannot be filled in; "+
				"assign the argument first, as in X=$1; echo ${X:-default}", line, line[m[0]:m[1]])
		}
		all = append(all, slot{start: m[0], end: m[1], number: n})
	}
	slices.SortFunc(all, func(a, b slot) int { return a.start - b.start })
	var slots []slot
	for _, s := range all {
		switch s.quoting = found[s.start]; s.quoting {
		case inProse: // It is escaped, or it is a field of awk's.
		case unquotable:
			return nil, fmt.Errorf(
				"in the shell command `%s`, %s stands where it cannot be quoted; pass it as a word of a command",
				line, line[s.start:s.end])
		default:
			slots = append(slots, s)
		}
	}
	return slots, nil
}

// places has the quoting at the offset of each dollar sign that could begin a placeholder.
type places map[int]quoting

func (p places) visit(node syntax.Node) bool {
	switch n := node.(type) {
	case *syntax.CallExpr:
		awk := len(n.Args) > 0 && strings.HasSuffix(n.Args[0].Lit(), "awk")
		for _, w := range n.Args {
			p.word(w, asWords, awk)
		}
	case *syntax.WordIter:
		for _, w := range n.Items {
			p.word(w, asWords, false)
		}
	case *syntax.Assign:
		p.word(n.Value, asOneWord, false)
	case *syntax.Redirect:
		if n.Op != syntax.Hdoc && n.Op != syntax.DashHdoc {
			p.word(n.Word, asOneWord, false)
		}
		if n.Hdoc != nil {
			p.refuse(n.Hdoc)
		}
	case *syntax.ParamExp, *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause:
		p.refuse(n)
		return false
	}
	return true
}

// refuse marks as unquotable each offset in n that has no quoting yet.
func (p places) refuse(n syntax.Node) {
	for at := int(n.Pos().Offset()); at < int(n.End().Offset()); at++ {
		if p[at] == inProse {
			p[at] = unquotable
		}
	}
}

func (p places) mark(n syntax.Node, offset int, q quoting) {
	if at := int(n.Pos().Offset()) + offset; p[at] == inProse {
		p[at] = q
	}
}

func (p places) word(w *syntax.Word, bare quoting, awk bool) {
	if w == nil {
		return
	}
	for _, part := range w.Parts {
		switch part := part.(type) {
		case *syntax.ParamExp:
			p.mark(part, 0, bare)
		case *syntax.DblQuoted:
			for _, inner := range part.Parts {
				if _, ok := inner.(*syntax.ParamExp); ok {
					p.mark(inner, 0, inDoubleQuotes)
				}
			}
		case *syntax.SglQuoted:
			if part.Dollar {
				p.refuse(part)
				continue
			}
			for _, s := range slotsIn(part.Value) {
				if !awk || s.number == 0 {
					p.mark(part, len("'")+s.start, inSingleQuotes)
				}
			}
		}
	}
}
