package shell

import (
	"fmt"
	"strconv"
	"strings"
)

// A word whose braces pass one of these bounds is Unknown from its first brace on.
const (
	maxBraces     = 32
	maxBraceWords = 1024
	maxBraceBytes = MaxSize
)

// expandBraces expands a marked word as bash does, and reports whether that stayed within bounds.
func expandBraces(marked string) ([]string, bool) {
	if indexUnquoted(marked, '{') < 0 {
		return []string{marked}, true
	}
	if strings.Count(marked, "{")-strings.Count(marked, `\{`) > maxBraces {
		return nil, false
	}
	for open := 0; ; open++ {
		next := indexUnquoted(marked[open:], '{')
		if next < 0 {
			return []string{marked}, true
		}
		open += next
		if open == 0 && strings.HasPrefix(marked, "{}") {
			continue
		}
		if choices, size := braceChoices(marked[open+1:]); size > 0 {
			return multiply(marked[:open], choices, marked[open+1+size:])
		}
	}
}

// braceChoices reads a list or sequence up to and with its closing brace. The size is 0 if s begins neither.
func braceChoices(s string) (choices []string, size int) {
	depth, start := 0, 0
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\', c == 0:
			i++
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		case c == ',' && depth == 0:
			choices, start = append(choices, s[start:i]), i+1
		case c == '}' && choices != nil:
			return append(choices, s[start:i]), i + 1
		case c == '}' && strings.Contains(s[:i], ".."):
			if choices = sequence(s[:i]); choices == nil {
				return nil, 0
			}
			return choices, i + 1
		}
	}
	return nil, 0
}

func multiply(before string, choices []string, after string) ([]string, bool) {
	tails, ok := expandBraces(after)
	if !ok {
		return nil, false
	}
	var words []string
	size := 0
	for _, choice := range choices {
		heads, ok := expandBraces(choice)
		if !ok {
			return nil, false
		}
		for _, head := range heads {
			for _, tail := range tails {
				word := before + head + tail
				if size += len(word); size > maxBraceBytes || len(words) == maxBraceWords {
					return nil, false
				}
				words = append(words, word)
			}
		}
	}
	return words, true
}

// sequence expands "1..9", "01..10..2" or "a..z". It is nil for anything else.
func sequence(s string) []string {
	ends := strings.SplitN(s, "..", 3)
	step := int64(1)
	if len(ends) == 3 {
		n, err := strconv.ParseInt(ends[2], 10, 64)
		if err != nil {
			return nil
		}
		step = max(n, -n, 1)
	}
	from, errFrom := strconv.ParseInt(ends[0], 10, 64)
	to, errTo := strconv.ParseInt(ends[1], 10, 64)
	letters := isLetter(ends[0]) && isLetter(ends[1])
	if letters {
		from, to = int64(ends[0][0]), int64(ends[1][0])
	} else if errFrom != nil || errTo != nil {
		return nil
	}
	steps := uint64(max(from, to)-min(from, to)) / uint64(step)
	// Between Z and a lie characters that bash goes on to read as syntax.
	if steps >= maxBraceWords || letters && (from < 'a') != (to < 'a') {
		return []string{markFields}
	}
	if from > to {
		step = -step
	}
	width := 0
	for _, end := range ends[:2] {
		if digits := strings.TrimPrefix(end, "-"); len(digits) > 1 && digits[0] == '0' {
			width = max(len(ends[0]), len(ends[1]))
		}
	}
	if width*int(steps) > maxBraceBytes {
		return []string{markFields}
	}
	words := make([]string, steps+1)
	for i := range words {
		if n := from + int64(i)*step; letters {
			words[i] = string(rune(n))
		} else {
			words[i] = fmt.Sprintf("%0*d", width, n)
		}
	}
	return words
}

func isLetter(s string) bool { return len(s) == 1 && 'a' <= s[0]|0x20 && s[0]|0x20 <= 'z' }
