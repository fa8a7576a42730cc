package shell

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// An arg is one word after expansion.
type arg struct {
	text string // as in Command.Words
	path string // as in Redirect.Target
	glob bool
	many bool // it may turn out to be no word, or several
}

func literal(s string) arg { return arg{text: s, path: s} }

func anyArgs() arg { return arg{text: Unknown, path: Unknown, many: true} }

func texts(args []arg) []string {
	if len(args) == 0 {
		return nil
	}
	words := make([]string, len(args))
	for i, a := range args {
		words[i] = a.text
	}
	return words
}

// Between the parser and an arg, a word is held in marked form: every quoted
// byte follows a backslash, and each of these pairs stands for what is not text.
const (
	markValue  = "\x00v" // an expansion that stays one word
	markFields = "\x00f" // an expansion that is split into words
	markHome   = "\x00h"
	markQuotes = "\x00q" // quotes, which keep even an empty word
)

// expand returns the arguments that a word gives.
func (w *walker) expand(word *syntax.Word, sc scope) []arg {
	if w.err != nil {
		return nil
	}
	marked := markWord(word)
	words, ok := expandBraces(marked)
	if !ok {
		w.spend(8 * maxBraceWords) // the work of finding that out
		words = []string{marked[:indexUnquoted(marked, '{')] + markFields}
	}
	args := make([]arg, 0, len(words))
	for _, word := range words {
		if w.spend(len(word)+8) && word != "" {
			args = append(args, finish(word, sc.home))
		}
	}
	return args
}

// flatten returns the text of a word that is not split, globbed or brace-expanded.
func flatten(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	return finish(markWord(word), Unknown).text
}

func markWord(word *syntax.Word) string {
	var b strings.Builder
	markParts(&b, word.Parts, false)
	return b.String()
}

func markParts(b *strings.Builder, parts []syntax.WordPart, quoted bool) {
	expansion := markFields
	if quoted {
		expansion = markValue
	}
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if quoted {
				markQuoted(b, unescape(unmask(part.Value), "$`\"\\"))
			} else {
				markBare(b, unmask(part.Value))
			}
		case *syntax.SglQuoted:
			b.WriteString(markQuotes)
			markQuoted(b, singleQuoted(part))
		case *syntax.DblQuoted:
			b.WriteString(markQuotes)
			markParts(b, part.Parts, true)
		case *syntax.ParamExp:
			switch {
			case isHome(part):
				b.WriteString(markHome)
			case part.Excl, part.Index != nil, part.Param != nil && part.Param.Value == "@":
				b.WriteString(markFields)
			default:
				b.WriteString(expansion)
			}
		case *syntax.ProcSubst, *syntax.ArithmExp:
			b.WriteString(markValue)
		case *syntax.ExtGlob:
			b.WriteString(markFields)
		default:
			b.WriteString(expansion)
		}
	}
}

func isHome(p *syntax.ParamExp) bool {
	return p.Param != nil && p.Param.Value == "HOME" && !p.Excl && !p.Length &&
		p.Index == nil && p.Slice == nil && p.Repl == nil && p.Exp == nil
}

func markQuoted(b *strings.Builder, s string) {
	for i := range len(s) {
		if s[i] == 0 {
			b.WriteString(markFields)
		} else {
			b.WriteByte('\\')
			b.WriteByte(s[i])
		}
	}
}

func markBare(b *strings.Builder, s string) {
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '\\' && i+1 < len(s):
			i++
			fallthrough
		case s[i] == '\\', s[i] == 0:
			markQuoted(b, s[i:i+1])
		default:
			b.WriteByte(s[i])
		}
	}
}

// indexUnquoted finds c in a marked word.
func indexUnquoted(marked string, c byte) int {
	for i := 0; i < len(marked); i++ {
		switch marked[i] {
		case c:
			return i
		case '\\', 0:
			i++
		}
	}
	return -1
}

// finish turns a marked word into an argument.
func finish(marked, home string) arg {
	var a arg
	var text, path []byte
	if strings.HasPrefix(marked, "~") {
		if user, _, _ := strings.Cut(marked, "/"); !strings.ContainsAny(user, "\\\x00") {
			text, path, marked = []byte(user), []byte(Unknown), marked[len(user):]
			if user == "~" {
				path = []byte(home)
			}
		}
	}
	lastBracket := strings.LastIndexByte(marked, ']')
	for i := 0; i < len(marked); i++ {
		c := marked[i]
		switch {
		case c == 0:
			mark := marked[i : i+2]
			i++
			if mark == markQuotes {
				continue
			}
			a.many = a.many || mark == markFields || mark == markHome && !known(home)
			if mark == markHome {
				text, path = append(text, 0), append(path, home...)
				continue
			}
		case c == '\\':
			i++
			c = marked[i]
		case c == '*', c == '?', c == '[' && i < lastBracket:
			a.glob = true
		}
		text, path = append(text, c), append(path, c)
	}
	a.text, a.path = string(text), string(path)
	if a.glob {
		a.path = Unknown
	}
	return a
}

// unescape drops the backslash before each of the special bytes.
func unescape(s, special string) string {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) && strings.IndexByte(special, s[i+1]) >= 0 {
			i++
		}
		b.WriteByte(s[i])
	}
	return b.String()
}

// singleQuoted returns the value of '...' or $'...'. The library's decoder is
// in a package that imports os, and lacks \c.
func singleQuoted(q *syntax.SglQuoted) string {
	s := unmask(q.Value)
	if !q.Dollar {
		return s
	}
	var b strings.Builder
	for {
		before, after, _ := strings.Cut(s, `\`)
		b.WriteString(before)
		if after == "" {
			return b.String()
		}
		value, size := ansiEscape(after)
		if value == "\x00" { // A C string ends there.
			return b.String()
		}
		b.WriteString(value)
		s = after[size:]
	}
}

// ansiEscape decodes the escape that s begins with, its backslash already taken.
func ansiEscape(s string) (value string, size int) {
	number := func(from, most, base int) (n uint64, end int) {
		for end = from; end < min(len(s), from+most); end++ {
			digit, err := strconv.ParseUint(s[end:end+1], base, 8)
			if err != nil {
				break
			}
			n = n*uint64(base) + digit
		}
		return n, end
	}
	if i := strings.IndexByte(`abeEfnrtv\'"?`, s[0]); i >= 0 {
		return "\a\b\x1b\x1b\f\n\r\t\v\\'\"?"[i : i+1], 1
	}
	switch c := s[0]; {
	case '0' <= c && c <= '7':
		n, end := number(0, 3, 8)
		return string([]byte{byte(n)}), end
	case strings.HasPrefix(s, "x{"):
		n, end := number(2, len(s), 16)
		if strings.HasPrefix(s[end:], "}") {
			end++
		}
		return string([]byte{byte(n)}), end
	case c == 'x':
		if n, end := number(1, 2, 16); end > 1 {
			return string([]byte{byte(n)}), end
		}
	case c == 'u', c == 'U':
		most := 4
		if c == 'U' {
			most = 8
		}
		if n, end := number(1, most, 16); end > 1 {
			return string(rune(n)), end
		}
	case strings.HasPrefix(s, `c\\`):
		return "\x1c", 3
	case strings.HasPrefix(s, "c?"):
		return "\x7f", 2
	case c == 'c' && len(s) > 1:
		return string([]byte{s[1] & 0x1f}), 2
	}
	return `\`, 0
}
