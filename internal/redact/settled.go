package redact

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Settled returns how much of s, which is still growing, holds no unfinished secret.
func (r *Redactor) Settled(s string) int {
	sc := r.look(s) // Learning here would remember half a secret as a whole one.
	line := strings.LastIndexByte(s, '\n') + 1
	end := min(sc.open, r.memory().begun(s))
	word := back(s, len(s), len(s), func(c byte) bool { return isVisible(c) && c < utf8.RuneSelf })
	if link := back(s, len(s), len(s), isVisible); strings.Contains(s[link:], ":/") {
		word = link
	}
	switch {
	case len(r.patterns) > 0:
		end = min(end, line)
	case r.personal:
		groups := back(s, back(s, len(s), len(s), isVisible), 48, func(c byte) bool {
			return isDigit(c) || isUpper(c) || c == ' '
		})
		end = min(end, back(s, groups, reach, isVisible))
	case !plain(s[word:]) || builtIn().begins(strings.TrimRight(s[word:], ":")):
		end = min(end, word)
	}
	spans := r.complete(s, sc.spans)
	for _, p := range slices.Backward(spans) {
		if p.start < end && (end < p.tail || p.end == len(s)) {
			end = p.start
		}
	}
	for end > 0 && end < len(s) && !utf8.RuneStart(s[end]) {
		end--
	}
	return end
}

// plain reports whether word reads as a word or a number, with its punctuation.
func plain(word string) bool {
	word = strings.TrimRight(word, ".,!?%):")
	return len(word) < 16 && (all(word, isDigit) || all(word, isLetter) && all(word[1:], isLower))
}

// begins reports whether word could grow into the start of a token.
func (m *matcher) begins(word string) bool {
	word = strings.ToLower(word)
	for _, keywords := range m.keywords {
		for _, k := range keywords {
			if k.rule.kind != "secret" && k.rule.kind != "password" &&
				strings.HasPrefix(strings.ToLower(k.text), word) {
				return true
			}
		}
	}
	return false
}
