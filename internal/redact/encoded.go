package redact

import (
	"encoding/base64"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	shortestRun = 24 // of base64 that is looked into
	deepest     = 2  // a Secret holds a Docker config, which holds a login
)

// decodeText returns the text that s stands for, or "" if s is not the base64 of a text.
func decodeText(s string) string {
	s = strings.TrimRight(s, "=")
	data, err := base64.RawStdEncoding.DecodeString(s)
	if err != nil || len(data) < shortest || !utf8.Valid(data) {
		return ""
	}
	for _, c := range data {
		if c < ' ' && !oneOf(c, "\t\r\n") {
			return ""
		}
	}
	return string(data)
}

// encodings returns what value looks like inside base64, at each of the three places where it can begin.
func encodings(value string) (forms []string) {
	for lead := range 3 {
		text := base64.RawStdEncoding.EncodeToString([]byte("\x00\x00"[:lead] + value))
		forms = append(forms, text[(lead*8+5)/6:(lead+len(value))*8/6])
	}
	return forms
}

// encoded takes base64 that stands for a text with a secret in it, on one line or wrapped.
func (sc *scan) encoded() {
	s := sc.text
	for i := shortestRun - 1; i < len(s) && sc.depth < deepest; i += shortestRun {
		start, end := back(s, i, shortestRun, isBase64), forward(s, i, isBase64)
		i = end
		if at(s, start) == '+' || at(s, start-1) == '\\' { // a diff's mark, or an escape; text begins with neither
			start++
		}
		if end-start < shortestRun || !beginsText(s[start:end]) {
			continue
		}
		rows := wrapped(s, start, forward(s, end, func(c byte) bool { return c == '=' }))
		var joined strings.Builder
		for _, row := range rows {
			joined.WriteString(s[row[0]:row[1]])
		}
		i = rows[len(rows)-1][1]
		// Text that was cut off still decodes up to the cut.
		data, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(joined.String(), "="))
		inner := &scan{text: string(data), depth: sc.depth + 1}
		if inner.builtIn(); len(inner.spans) > 0 {
			for _, row := range rows {
				sc.add(inner.spans[0].kind, start, row[0], row[1])
			}
		}
	}
}

func beginsText(run string) bool {
	return decodeText(run[:16]) != "" || decodeText(run[:20]) != "" // either may end inside a character
}

// wrapped returns the rows of the base64 whose first is s[start:end].
func wrapped(s string, start, end int) [][2]int {
	rows, width := [][2]int{{start, end}}, end-start
	for (width == 64 || width == 76) && end-start == width && endsRow(s, end) {
		_, next := row(s[:min(len(s), end+8)], end)
		stop, _ := row(s[:min(len(s), next+reach)], next)
		start, end = body(s, next, stop)
		if start == end || (end-start)%4 != 0 || !all(s[start:end], isPadded) || !startsRow(s, start) {
			break
		}
		rows = append(rows, [2]int{start, end})
	}
	return rows
}

var (
	member     = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[{,]? ?"?([\w.-]+)"?: *`) })
	secretKind = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`kind"?: ?"?Secret\b`) })
)

// isDescriptiveName reports whether a name in a Secret only says where a login is used. Hiding its value would hide a
// host or a namespace everywhere.
func isDescriptiveName(name string) bool {
	lastWord := strings.ToLower(name[strings.LastIndexAny(name, "-_.")+1:])
	return listed(lastWord, " namespace host hostname port user username database dbname type ")
}

// manifest takes the values under the data or stringData of a Kubernetes Secret.
func (sc *scan) manifest(kind string, match []int) int {
	s, lead := sc.text, match[0]
	if isName(at(s, lead-1)) {
		return match[1]
	}
	line, oneLine := back(s, lead, reach, inLine), at(s, match[1]) == '"' // JSON
	take := func(i int) int {
		name := member().FindStringSubmatch(s[i:min(len(s), i+reach)])
		if name == nil {
			return i
		}
		i += len(name[0])
		sc.expect(i)
		v := sc.wordAt(i, "")
		switch text := s[v.start:v.end]; {
		case isDescriptiveName(name[1]):
		case s[lead] == 's' && !neverSecret(text):
			if !oneLine {
				v = sc.restAt(i)
			}
			sc.add(kind, line, v.start, v.end)
		case len(text)%4 == 0 && all(text, isPadded) &&
			(decodeText(text) != "" || random(text, 16) && mixOf(text).upper && sc.hasSecretKind()):
			sc.add(kind, line, v.start, v.end)
		}
		return min(len(s), v.end+1)
	}
	i := match[1]
	if oneLine {
		for next := take(i); next > i; next = take(i) {
			i = next
		}
		return i
	}
	for start, end := range sc.under(lead) {
		take(start)
		i = end
	}
	return i
}

func (sc *scan) hasSecretKind() bool {
	if sc.secretKind == nil {
		sc.secretKind = new(secretKind().MatchString(sc.text))
	}
	return *sc.secretKind
}
