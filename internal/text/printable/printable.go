// Package printable makes untrusted text safe to show on a terminal.
package printable

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text spells out control and direction-changing characters and invalid bytes.
// Line feeds and tabs stay, and CRLF becomes a line feed.
func Text(s string) string {
	return escape(strings.ReplaceAll(s, "\r\n", "\n"), func(r rune) bool {
		return r != '\n' && r != '\t' && controlsTerminal(r)
	})
}

// Exact is Text for what a person is asked to approve: carriage returns and
// invisible characters are spelt out too.
func Exact(s string) string {
	return escape(s, func(r rune) bool { return r != '\n' && r != '\t' && hidden(r) })
}

// Line is Exact for text that must stay on one line.
func Line(s string) string { return escape(s, hidden) }

// Bytes spells out only the bytes that are not UTF-8. It is for text that goes into JSON, which makes them all alike.
func Bytes(s string) string { return escape(s, func(rune) bool { return false }) }

func controlsTerminal(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func hidden(r rune) bool {
	return controlsTerminal(r) ||
		r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Zs, unicode.Other_Default_Ignorable_Code_Point)
}

func escape(s string, unsafe func(rune) bool) string {
	var b strings.Builder
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		invalid := r == utf8.RuneError && size == 1
		if invalid || unsafe(r) {
			b.WriteString(s[copied:i])
			switch {
			case r == '\n':
				b.WriteString(`\n`)
			case r == '\r':
				b.WriteString(`\r`)
			case r == '\t':
				b.WriteString(`\t`)
			case size == 1:
				fmt.Fprintf(&b, `\x%02x`, s[i])
			default:
				fmt.Fprintf(&b, `\u%04x`, r)
			}
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return s
	}
	return b.String() + s[copied:]
}
