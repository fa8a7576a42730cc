package redact

import (
	"strings"
)

// A value is what follows a name.
type value struct {
	start, end int
	quoted     bool
}

// quotedAt reads a string in quotes, which may themselves be escaped. One that is not closed ends with its line.
func (sc *scan) quotedAt(i int) (v value, ok bool) {
	s := sc.text
	open := forward(s[:min(len(s), i+7)], i, func(c byte) bool { return c == '\\' })
	if !oneOf(at(s, open), `"'`) {
		return v, false
	}
	mark, limit := s[i:open+1], sc.lineEnd(i)
	end := open + 1
	for ; end < limit; end++ {
		if strings.HasPrefix(s[end:], mark) {
			if mark != "'" || at(s, end+1) != '\'' || end == open+1 {
				break
			}
			end++ // YAML and SQL double a quote
		} else if s[end] == '\\' && (mark != "'" || at(s, end+1) == '\'' && isAlnum(at(s, end+2))) {
			end++
		}
	}
	return value{open + 1, min(end, limit), true}, true
}

// wordAt reads a value that stands among other things, up to a blank or one of stops.
func (sc *scan) wordAt(i int, stops string) value {
	if v, ok := sc.quotedAt(i); ok {
		return v
	}
	s, end := sc.text, i
	for ; end < len(s) && isVisible(s[end]); end++ {
		c := s[end]
		if oneOf(c, stops) || oneOf(c, "\"'`") && !isAlnum(at(s, end+1)) || c == '\\' && oneOf(at(s, end+1), `nr"\`) ||
			strings.HasPrefix(s[end:], "</") || strings.HasPrefix(s[end:], "␀") ||
			oneOf(c, ",;&") && namesNext(s, end+1) {
			break
		}
	}
	word := strings.TrimRight(s[i:end], ",;")
	for _, pair := range []string{"()", "[]", "{}"} {
		if !strings.Contains(word, pair[:1]) {
			word = strings.TrimRight(word, pair[1:])
		}
	}
	return value{start: i, end: i + len(word)}
}

// namesNext reports whether another name=value begins at i.
func namesNext(s string, i int) bool {
	s = s[i:min(len(s), i+30)]
	end := forward(s, 0, func(c byte) bool { return isLetter(c) || oneOf(c, "_- ") })
	return end > 1 && at(s, end) == '='
}

// restAt reads a value that has its line to itself, but for a comment.
func (sc *scan) restAt(i int) value {
	if v, ok := sc.quotedAt(i); ok {
		return v
	}
	line := sc.text[i:sc.lineEnd(i)]
	for _, mark := range []string{" #", "\t#", " ;", " //", "... [line cut"} {
		line, _, _ = strings.Cut(line, mark)
	}
	return value{start: i, end: i + len(strings.TrimRight(line, " \t"))}
}
