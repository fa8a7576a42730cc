package discord

import (
	"strings"
	"unicode"
	"unicode/utf16"
)

const fence = "```"

// Length counts UTF-16 units. Discord's apps count those and its API code points, so this is within both.
func Length(text string) int {
	n := 0
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}

// fitting is the size in bytes of the longest start of text within limit.
func fitting(text string, limit int) int {
	for i, r := range text {
		if limit -= utf16.RuneLen(r); limit < 0 {
			return i
		}
	}
	return len(text)
}

// Clip shortens text to limit, with an ellipsis.
func Clip(text string, limit int) string {
	if fitting(text, limit) == len(text) {
		return text
	}
	return text[:fitting(text, limit-1)] + "…"
}

// Escape makes a name or a path read as itself, on one line: no markup, mention or link.
func Escape(text string) string {
	var out strings.Builder
	for i, r := range text {
		switch {
		case unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			r = ' '
		case strings.ContainsRune("\\*_~`|<>[]#", r), r == '-' && i == 0,
			r == ':' && strings.HasPrefix(text[i:], "://"):
			out.WriteByte('\\')
		}
		out.WriteRune(r)
		if r == '@' {
			out.WriteRune('\u200b')
		}
	}
	return out.String()
}

// CodeBlock fences text so that nothing in it can end the block: a zero-width space parts adjacent backticks.
func CodeBlock(language, text string) string {
	var out strings.Builder
	out.WriteString(fence + languageOf(language) + "\n")
	last := rune(0)
	for _, r := range strings.TrimSuffix(text, "\n") {
		if r == '`' && last == '`' {
			out.WriteRune('\u200b')
		}
		out.WriteRune(r)
		last = r
	}
	out.WriteString("\n" + fence)
	return out.String()
}

// languageOf is the word that follows a fence, if Discord would take it for a language.
func languageOf(word string) string {
	const longest = 20
	word = strings.TrimSpace(word)
	if len(word) > longest || strings.ContainsFunc(word, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("+-_.#", r)
	}) {
		return ""
	}
	return word
}
