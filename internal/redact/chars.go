package redact

import "strings"

func isLower(c byte) bool   { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool   { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool   { return '0' <= c && c <= '9' }
func isLetter(c byte) bool  { return isLower(c | 0x20) }
func isAlnum(c byte) bool   { return isLetter(c) || isDigit(c) }
func isWord(c byte) bool    { return isAlnum(c) || c == '_' || c == '-' }
func isName(c byte) bool    { return isWord(c) || c == '.' }
func isBase64(c byte) bool  { return isAlnum(c) || c == '+' || c == '/' }
func isBlank(c byte) bool   { return c == ' ' || c == '\t' }
func isVisible(c byte) bool { return c > ' ' }
func inLine(c byte) bool    { return c != '\n' && c != '\r' && c != 0 }

// forward returns the end of the run of such bytes that begins at i.
func forward(s string, i int, such func(byte) bool) int {
	for i < len(s) && such(s[i]) {
		i++
	}
	return i
}

// back returns the start of the run of such bytes that ends at i, going no further than limit bytes.
func back(s string, i, limit int, such func(byte) bool) int {
	for stop := max(0, i-limit); i > stop && such(s[i-1]); {
		i--
	}
	return i
}

func all(s string, such func(byte) bool) bool { return forward(s, 0, such) == len(s) }

// at is s[i], or 0 beyond either end.
func at(s string, i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i]
}

func oneOf(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }

// listed reports whether word is in list, in which each word has a space on both sides.
func listed(word, list string) bool {
	return word != "" && len(word) < 30 && !strings.Contains(word, " ") && strings.Contains(list, " "+word+" ")
}

// startsWord reports whether no letter or digit precedes i, other than that of an escape: \n, %3D, a colour.
func startsWord(s string, i int) bool {
	c := at(s, i-1)
	return !isAlnum(c) || at(s, i-2) == '\\' || at(s, i-3) == '%' || at(s, i-4) == '#' || at(s, i-6) == '\\' ||
		(c == 'm' || c == 'K') && strings.Contains(s[max(0, i-12):i], "\x1b[")
}

// A mix says which sorts of character a text has. Spaces, "-", "_" and "." count as none.
type mix struct{ lower, upper, digit, symbol bool }

func mixOf(s string) (m mix) {
	for i := range len(s) {
		switch c := s[i]; {
		case isLower(c):
			m.lower = true
		case isUpper(c):
			m.upper = true
		case isDigit(c):
			m.digit = true
		case !oneOf(c, " -_."):
			m.symbol = true
		}
	}
	return m
}

// random reports whether s looks generated, and has at least size bytes.
func random(s string, size int) bool {
	if len(s) < size || !all(s, isVisible) {
		return false
	}
	capitals := 0
	for i := range len(s) {
		if isUpper(s[i]) {
			capitals++
		}
	}
	m := mixOf(s)
	return m.digit && (m.lower || m.upper) || m.lower && capitals*4 > len(s)
}
