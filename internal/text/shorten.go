// Package text holds the small string helpers that several packages need, each written once.
//
// Head, Tail and Shorten count bytes, which suits a limit on storage or on a request. FirstChars and Clip count
// characters, which suits a line that a person reads. None of them cuts a character in two. Nearest finds the word
// that a person probably meant, and Fence tells code from prose in Markdown.
//
// Nothing here makes text safe to show: that is the job of package printable.
package text

import "unicode/utf8"

// Head returns the longest start of s that has at most size bytes and ends between characters.
func Head(s string, size int) string {
	if len(s) <= size {
		return s
	}
	end := size
	for end > 0 && size-end < utf8.UTFMax-1 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end]
}

// Tail is Head from the other end.
func Tail(s string, size int) string {
	if len(s) <= size {
		return s
	}
	s = s[len(s)-size:]
	for skipped := 0; s != "" && skipped < utf8.UTFMax-1 && !utf8.RuneStart(s[0]); skipped++ {
		s = s[1:]
	}
	return s
}

// Shorten returns s if it has at most size bytes, and otherwise its Head followed by mark.
func Shorten(s string, size int, mark string) string {
	if len(s) <= size {
		return s
	}
	return Head(s, size) + mark
}

// FirstChars returns the first count characters of s.
func FirstChars(s string, count int) string {
	for i := range s {
		if count <= 0 {
			return s[:i]
		}
		count--
	}
	return s
}

// ShortenChars is Shorten with a limit in characters.
func ShortenChars(s string, count int, mark string) string {
	return Shorten(s, len(FirstChars(s, count)), mark)
}

// Clip returns at most count characters. If s has more, the last one is an ellipsis.
func Clip(s string, count int) string {
	if FirstChars(s, count) == s {
		return s
	}
	return FirstChars(s, count-1) + "…"
}
