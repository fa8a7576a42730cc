package paint

import (
	"slices"
	"strings"
)

const (
	commentStyle  = Faint
	stringStyle   = Green
	numberStyle   = Cyan
	keywordStyle  = Magenta
	keyStyle      = Blue
	variableStyle = Cyan
)

// A Highlighter colours the lines of one piece of code, in order. A copy goes
// on independently of the original.
type Highlighter struct {
	syntax  *syntax
	open    *region // the string or comment that the last line left open
	heredoc string  // the word that ends the open here-document
}

// Code returns a highlighter for a language, named as in a Markdown fence.
// Code in an unknown language stays plain.
func Code(language string) *Highlighter {
	return &Highlighter{syntax: syntaxOf(strings.ToLower(language))}
}

// Line styles the next line, which must be printable already. It changes no
// character, so tabs stay.
func (h *Highlighter) Line(text string) string {
	switch {
	case h.syntax == nil:
		return text
	case h.syntax.diff:
		return diffStyle(text).On(text)
	case h.heredoc != "":
		if strings.TrimSpace(text) == h.heredoc {
			h.heredoc = ""
		}
		return stringStyle.On(text)
	}
	var b strings.Builder
	i := 0
	if h.open != nil {
		style := h.open.style
		i = h.through(h.open, text)
		b.WriteString(style.On(text[:i]))
	}
	first := len(text) - len(strings.TrimLeft(text, " \t-"))
	for i < len(text) {
		n, style := h.token(text, i, i == first)
		b.WriteString(style.On(text[i : i+n]))
		i += n
	}
	return b.String()
}

func diffStyle(line string) Style {
	switch {
	case strings.HasPrefix(line, "+++ "), strings.HasPrefix(line, "--- "):
		return Bold
	case strings.HasPrefix(line, "+"):
		return Green
	case strings.HasPrefix(line, "-"):
		return Red
	case strings.HasPrefix(line, "@@"):
		return Cyan
	}
	return Plain
}

// through measures s up to the end of region r, and notes whether r stays open.
func (h *Highlighter) through(r *region, s string) int {
	h.open = nil
	for i := 0; i < len(s); i++ {
		if r.escapes && s[i] == '\\' {
			i++
		} else if strings.HasPrefix(s[i:], r.end) {
			return i + len(r.end)
		}
	}
	if r.multiline {
		h.open = r
	}
	return len(s)
}

// token measures and styles what starts at line[i]; first says that only
// indentation comes before it.
func (h *Highlighter) token(line string, i int, first bool) (int, Style) {
	x, s := h.syntax, line[i:]
	afterSpace := i == 0 || line[i-1] == ' ' || line[i-1] == '\t'
	for _, mark := range x.comments {
		if strings.HasPrefix(s, mark) && (afterSpace || !x.bareWords) {
			return len(s), commentStyle
		}
	}
	for n := range x.regions {
		r := &x.regions[n]
		if !strings.HasPrefix(s, r.start) || x.prose && !afterSpace && !strings.ContainsAny(line[i-1:i], "=[{,:") {
			continue
		}
		end := len(r.start) + h.through(r, s[len(r.start):])
		if x.assign == ":" && x.isKey(s[end:], false) {
			return end, keyStyle
		}
		return end, r.style
	}
	switch {
	case s[0] == '\\' && len(s) > 1:
		escaped, _ := Cluster(s[1:])
		return 1 + len(escaped), Plain
	case x.variables && s[0] == '$':
		if n := variableLength(s); n > 1 {
			return n, variableStyle
		}
	case x.heredocs && strings.HasPrefix(s, "<<"):
		return h.redirection(s), Plain
	case x.sections && first && s[0] == '[' && strings.Contains(s, "]"):
		return strings.LastIndexByte(s, ']') + 1, Bold.With(keywordStyle)
	case len(s) > 2 && s[0] == '\'' && s[2] == '\'':
		return 3, stringStyle
	}
	return x.word(s, first)
}

// redirection measures the operator that starts s and notes a here-document.
func (h *Highlighter) redirection(s string) int {
	n := len(s) - len(strings.TrimLeft(s, "<"))
	word := strings.TrimLeft(s[n:], `- '"\`)
	if word = word[:wordLength(word, "-")]; n == 2 && word != "" && word[0] > '9' {
		h.heredoc = word
	}
	return n
}

func variableLength(s string) int {
	if strings.HasPrefix(s, "${") {
		n := 2 + wordLength(s[2:], ":-=?+#%/.,@*[]!")
		if strings.HasPrefix(s[n:], "}") {
			n++
		}
		return n
	}
	if len(s) > 1 && strings.ContainsAny(s[1:2], "?@#*!$") {
		return 2
	}
	return 1 + wordLength(s[1:], "")
}

func (x *syntax) word(s string, first bool) (int, Style) {
	extra := ""
	if x.bareWords {
		extra = "-./"
	} else if s[0] >= '0' && s[0] <= '9' {
		extra = "."
	}
	n := wordLength(s, extra)
	if n == 0 {
		cluster, _ := Cluster(s)
		return len(cluster), Plain
	}
	word := s[:n]
	if x.anyCase {
		word = strings.ToLower(word)
	}
	switch {
	case first && (x.directives || x.isKey(s[n:], true)):
		return n, keyStyle
	case slices.Contains(x.keywords, word):
		return n, keywordStyle
	case s[0] >= '0' && s[0] <= '9' && (!x.bareWords || strings.Trim(word, "0123456789.") == ""):
		return n, numberStyle
	}
	return n, Plain
}

// isKey reports whether rest, the text after a word, assigns to it.
func (x *syntax) isKey(rest string, bare bool) bool {
	value, ok := strings.CutPrefix(strings.TrimLeft(rest, " "), x.assign)
	return x.assign != "" && ok && (x.assign != ":" || !bare || value == "" || value[0] == ' ')
}
