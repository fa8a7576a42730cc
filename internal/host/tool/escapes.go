package tool

import (
	"errors"
	"strings"
)

// mendEscapes returns r with one level of escapes taken out, if only that makes its old text occur in text.
// Small models escape their JSON twice, so that a line break arrives as a backslash and an n.
func (r replacement) mendEscapes(text string) (mended replacement, changed bool, err error) {
	if !strings.Contains(r.from, `\n`) || strings.Contains(r.from, "\n") || occurs(text, r.from) {
		return r, false, nil
	}
	from, _ := unescape(r.from)
	if !occurs(text, from) {
		return r, false, nil
	}
	to, sure := r.to, true
	if !strings.Contains(to, "\n") { // With real line breaks, it was escaped only once.
		to, sure = unescape(to)
	}
	if !sure {
		return r, false, errors.New(`oldString has \n where the file has line breaks, and it is unclear which ` +
			`backslashes in newString are meant. Send both with real line breaks`)
	}
	return replacement{from, to, r.all}, true, nil
}

// occurs reports whether part is in text, perhaps with other spacing.
func occurs(text, part string) bool {
	return strings.Contains(text, part) || strings.Contains(bare(text), bare(part))
}

// unescape removes one level of JSON escapes. The result is not sure if an escape may belong to the text itself: one
// that JSON does not have, or a line break or tab between quotes.
func unescape(s string) (text string, sure bool) {
	var out strings.Builder
	var quote byte
	sure = true
	for i := 0; i < len(s); i++ {
		b := s[i]
		if b == '\\' {
			const letters, meanings = `nrt"\/`, "\n\r\t\"\\/"
			known := -1
			if i+1 < len(s) {
				known = strings.IndexByte(letters, s[i+1])
			}
			if known >= 0 {
				b = meanings[known]
				i++
			}
			sure = sure && known >= 0 && (quote == 0 || b >= ' ')
		}
		apostrophe := b == '\'' && i > 0 && 'a' <= s[i-1] && s[i-1] <= 'z'
		switch {
		case b == quote:
			quote = 0
		case quote == 0 && (b == '"' || b == '\'' && !apostrophe):
			quote = b
		}
		out.WriteByte(b)
	}
	return strings.ReplaceAll(out.String(), "\r\n", "\n"), sure
}
