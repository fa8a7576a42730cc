package redact

import (
	"slices"
	"sort"
	"strings"
)

// A private key is replaced line by line. That keeps line numbers true, and
// lets any one line be recognised later, or be put back by an edit.

const privateKey = "private-key"

func isPadded(c byte) bool { return isBase64(c) || c == '=' }

// standardWidth is that of the lines of PEM and OpenSSH keys.
func standardWidth(n int) bool { return n == 64 || n == 70 }

// breakAt returns the length of the line break at i: a real one, or one escaped by JSON, syslog or XML.
func breakAt(s string, i int) int {
	switch at(s, i) {
	case '\n':
		return 1
	case '\\':
		if j := forward(s[:min(len(s), i+8)], i, func(c byte) bool { return c == '\\' }); at(s, j) == 'n' {
			return j + 1 - i
		}
	case '#', '&':
		for _, escape := range []string{"#012", "&#10;", "&#xA;"} {
			if strings.HasPrefix(s[i:], escape) {
				return len(escape)
			}
		}
	}
	return 0
}

// row returns the end of the line that holds i, and the start of the next.
func row(s string, i int) (end, next int) {
	for ; i < len(s); i++ {
		if n := breakAt(s, i); n > 0 {
			return i, i + n
		}
	}
	return i, i
}

// body returns the last word of the line s[from:to], without the marks of read, grep, diff or source code.
func body(s string, from, to int) (start, end int) {
	line := s[from:to]
	if i := strings.Index(line, "... [line cut"); i >= 0 {
		line = line[:i]
	}
	line = strings.TrimRight(strings.TrimSuffix(strings.TrimSuffix(line, `\r`), " +"), " \t\r\"',;\\.$")
	end = len(line)
	start = back(line, end, end, isPadded)
	if n := end - start; !standardWidth(n) && n != 76 {
		start = back(line, end, end, func(c byte) bool { return isPadded(c) || oneOf(c, `-_\`) })
		i := strings.LastIndexByte(line[start:], '-')
		if i >= 0 &&
			(i == 0 || at(line, start-1) == '.' || all(line[back(line, start+i, i, isAlnum):start+i], isDigit)) {
			start += i + 1
		}
		if at(line, start) == '+' && (end-start)%2 != 0 { // a diff's
			start++
		}
	}
	return from + start, from + end
}

// armour follows a block from its BEGIN line for as long as its lines are base64.
func (sc *scan) armour(_ string, match []int) int {
	s, lead := sc.text, match[0]
	label := s[lead:match[1]]
	private := strings.Contains(label, "PRIVATE") || strings.Contains(label, "Private") ||
		strings.Contains(label, "SECRET")
	lines, i := 0, match[1]
	take := func(start, end int) {
		if private {
			sc.add(privateKey, lead, start, end)
		}
		lines++
	}
	for { // a key that has lost its line breaks
		start := forward(s, i, isBlank)
		end := forward(s, start, isPadded)
		if start == end || lines == 0 && end-start < 16 ||
			end-start < 16 && !strings.HasPrefix(s[forward(s, end, isBlank):], "-") {
			break
		}
		take(start, end)
		i = end
	}
	end, next := row(s[:min(len(s), i+reach)], i)
	ended := strings.Contains(s[i:end], "--END") || end == i+reach
	for skipped, full := 0, true; !ended && next < len(s) && skipped < 8; {
		from := next
		end, next = row(s, from)
		line := s[from:end]
		if before, _, found := strings.Cut(line, "--END"); found {
			ended, end = true, from+len(strings.TrimRight(before, "-"))
		}
		start, stop := body(s, from, end)
		word := s[start:stop]
		m := mixOf(word)
		alone := !isLetter(at(s, start-2)) || !isBlank(at(s, start-1))
		switch {
		case ended && (len(word) < 16 || !all(word, isPadded)):
		case strings.Contains(line, "BEGIN ") || strings.Contains(line, "Private-MAC"):
			ended = true
		case word == "" || lines == 0 && isHeader(line):
			skipped++
		case len(word) >= 16 && (alone || random(word, 40)) && (m.upper || m.digit || len(word) >= 40),
			alone && (lines > 0 && full || closes(s, next)):
			take(start, stop)
			full, skipped = len(word) >= 16, 0
		default:
			ended = true
			continue
		}
		if lines > 0 {
			i = max(i, stop)
		}
	}
	if private && (!ended || end == len(s) && !strings.Contains(s[max(lead, end-reach):], "--END")) && next >= len(s) {
		sc.open = min(sc.open, max(lead, strings.LastIndexByte(s, '\n')+1))
	}
	if !private && !strings.Contains(label, "DATA") {
		sc.public = append(sc.public, [2]int{lead, i})
	}
	return i
}

func closes(s string, i int) bool {
	end, _ := row(s[:min(len(s), i+reach)], i)
	return strings.Contains(s[i:end], "--END")
}

func isHeader(line string) bool {
	for _, name := range []string{"Proc-Type:", "DEK-Info:", "Version:", "Comment:"} {
		if strings.Contains(line, name) {
			return true
		}
	}
	return false
}

// armourEnd goes up from the END line of a key whose beginning is missing.
func (sc *scan) armourEnd(_ string, match []int) int {
	s := sc.text
	floor := max(sc.keyEnd, match[0]-8<<10)
	sc.keyEnd = match[0]
	if i := strings.LastIndex(s[floor:match[0]], "BEGIN "); i >= 0 {
		floor += i
	}
	var rows [][2]int
	for from := floor; ; {
		end, next := row(s[:match[0]], from)
		if end == match[0] {
			break
		}
		rows, from = append(rows, [2]int{from, end}), next
	}
	for i, line := range slices.Backward(rows) {
		start, end := body(s, line[0], line[1])
		word := s[start:end]
		alone := !isLetter(at(s, start-2)) || !isBlank(at(s, start-1))
		last := i == len(rows)-1 && alone && word != "" && len(word)%2 == 0 && all(word, isPadded) &&
			(mixOf(word).upper || strings.HasSuffix(word, "="))
		if !last && (!random(word, 16) || strings.Contains(word, "--")) {
			break
		}
		sc.add(privateKey, start, start, end)
	}
	return match[1]
}

// bareKeyLines takes base64 lines of a key's width that no BEGIN line shows to be public:
// what grep, tail or a read from an offset leaves of a key. It looks at one byte in 32 or so.
func (sc *scan) bareKeyLines() {
	s, previous := sc.text, -reach
	for i := 31; i < len(s); i += 32 {
		if !isBase64(s[i]) {
			continue
		}
		start, end := back(s, i, 80, isBase64), forward(s, i, isPadded)
		i = end
		switch {
		case at(s, start-1) == '\\' && s[start] == 'n', s[start] == '+' && standardWidth(end-start-1):
			start++
		case at(s, start-1) == '#' && strings.HasPrefix(s[start:], "012"):
			start += 3
		}
		if !standardWidth(end-start) || !endsRow(s, end) || !startsRow(s, start) ||
			!dense(s[start:end]) && start-previous > 16 {
			continue
		}
		n := sort.Search(len(sc.public), func(n int) bool { return sc.public[n][1] > start })
		if n < len(sc.public) && sc.public[n][0] < start {
			continue
		}
		sc.add(privateKey, start, start, end)
		previous = end
		if _, next := row(s[:min(len(s), end+8)], end); next > end { // the short line at its end
			stop, _ := row(s[:min(len(s), next+reach)], next)
			from, to := body(s, next, stop)
			if to-from < 64 && (to-from)%2 == 0 && all(s[from:to], isPadded) && startsRow(s, from) &&
				(random(s[from:to], 8) || at(s, to-1) == '=') && from < to {
				sc.add(privateKey, start, from, to)
			}
		}
	}
}

func endsRow(s string, i int) bool {
	return i == len(s) || s[i] == '\r' || breakAt(s, i) > 0 || strings.HasPrefix(s[i:], `\r`) ||
		strings.HasPrefix(s[i:], "...")
}

func startsRow(s string, i int) bool {
	j := back(s, i, 80, isBlank)
	c := at(s, j-1)
	return j == 0 || oneOf(c, "\n:+-<>#|") || isDigit(c) && (at(s, j) == '\t' || at(s, j-4) == '#') ||
		c == 'n' && at(s, j-2) == '\\' || strings.HasSuffix(s[:j], "...")
}

// dense tells base64 from hexadecimal, paths and long names.
func dense(s string) bool {
	upper, lower := 0, 0
	for i := range len(s) {
		if isUpper(s[i]) {
			upper++
		} else if isLower(s[i]) {
			lower++
		}
	}
	return upper >= 9 && lower >= 4
}
