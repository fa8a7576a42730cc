package policy

import (
	"strings"
	"unicode/utf8"

	"ambit/internal/policy/shell"
)

// Match reports whether pattern matches all of s. A "*" is any run of
// characters and a "?" is one; a trailing " *" also matches the bare command.
// Only a "*" matches text that is unknown until run time.
func Match(pattern, s string) bool {
	if bare, ok := strings.CutSuffix(pattern, " *"); ok && glob(bare, s) {
		return true
	}
	return glob(pattern, s)
}

// glob matches the pieces between stars from the left. Taking the earliest
// place for each is always right, so it never backtracks.
func glob(pattern, s string) bool {
	first, pattern, starred := strings.Cut(pattern, "*")
	s, ok := cutPiece(first, s)
	if !ok || !starred {
		return ok && s == ""
	}
	for {
		piece, rest, more := strings.Cut(pattern, "*")
		if !more {
			return endsWith(piece, s)
		}
		if s, ok = skipPast(piece, s); !ok {
			return false
		}
		pattern = rest
	}
}

// cutPiece removes a match of piece, which has no star, from the start of s.
func cutPiece(piece, s string) (rest string, ok bool) {
	for {
		literal, after, wild := strings.Cut(piece, "?")
		if s, ok = strings.CutPrefix(s, literal); !ok || !wild {
			return s, ok
		}
		if s == "" || strings.HasPrefix(s, shell.Unknown) {
			return "", false
		}
		_, size := utf8.DecodeRuneInString(s)
		piece, s = after, s[size:]
	}
}

func skipPast(piece, s string) (rest string, ok bool) {
	if !strings.Contains(piece, "?") {
		_, rest, ok = strings.Cut(s, piece)
		return rest, ok
	}
	for i := range s {
		if rest, ok := cutPiece(piece, s[i:]); ok {
			return rest, true
		}
	}
	return "", false
}

func endsWith(piece, s string) bool {
	if !strings.Contains(piece, "?") {
		return strings.HasSuffix(s, piece)
	}
	start := len(s)
	for range piece {
		_, size := utf8.DecodeLastRuneInString(s[:start])
		start -= size
	}
	rest, ok := cutPiece(piece, s[start:])
	return ok && rest == ""
}

// mayMatch reports whether pattern could match s once its unknown parts are known.
func mayMatch(pattern, s string) bool {
	if bare, ok := strings.CutSuffix(pattern, " *"); ok && mayMatch(bare, s) {
		return true
	}
	// Both sides hold wildcards, so they can meet exactly when the text before
	// the first one agrees and the text after the last one does.
	head, _, unknown := strings.Cut(s, shell.Unknown)
	if !unknown {
		return glob(pattern, s)
	}
	tail := s[strings.LastIndex(s, shell.Unknown)+1:]
	front, _, _ := strings.Cut(pattern, "*")
	back := pattern[strings.LastIndex(pattern, "*")+1:]
	p, h := []rune(front), []rune(head)
	for i := range min(len(p), len(h)) {
		if p[i] != '?' && p[i] != h[i] {
			return false
		}
	}
	p, h = []rune(back), []rune(tail)
	for i := range min(len(p), len(h)) {
		if r := p[len(p)-1-i]; r != '?' && r != h[len(h)-1-i] {
			return false
		}
	}
	return true
}
