// Package textfile shows a file as UTF-8 with plain line ends, and carries
// changes to that text back without touching any other byte.
package textfile

import (
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// SniffSize is how much of a file's start Binary looks at.
const SniffSize = 8 << 10

const (
	markUTF8    = "\xef\xbb\xbf"
	markUTF16LE = "\xff\xfe"
	markUTF16BE = "\xfe\xff"
)

// Mark returns the byte-order mark that head begins with, or "".
func Mark(head []byte) string {
	for _, mark := range [...]string{markUTF8, markUTF16LE, markUTF16BE} {
		if bytes.HasPrefix(head, []byte(mark)) {
			return mark
		}
	}
	return ""
}

// NewReader drops a byte-order mark and converts UTF-16. Other bytes pass unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Binary reports whether a file that begins with head, as NewReader gives it, is not text.
func Binary(head []byte) bool { return bytes.IndexByte(head[:min(len(head), SniffSize)], 0) >= 0 }

// DecodeRune is utf8.DecodeRune, except that a byte that is not UTF-8 counts
// as Windows-1252, the usual superset of Latin-1.
func DecodeRune(b []byte) (r rune, size int) {
	if r, size = utf8.DecodeRune(b); r == utf8.RuneError && size == 1 {
		r = charmap.Windows1252.DecodeByte(b[0])
	}
	return r, size
}

// HasLegacyForm reports whether DecodeRune can also get r from a byte that is not UTF-8.
func HasLegacyForm(r rune) bool {
	_, ok := charmap.Windows1252.EncodeRune(r)
	return r >= utf8.RuneSelf && ok || r == utf8.RuneError
}

// String decodes all of b as DecodeRune does.
func String(b []byte) string {
	if utf8.Valid(b) {
		return string(b)
	}
	out := make([]byte, 0, len(b)+len(b)/4)
	for len(b) > 0 {
		r, size := DecodeRune(b)
		out, b = utf8.AppendRune(out, r), b[size:]
	}
	return string(out)
}

// WholeRunes returns b without a character that its end has cut short.
func WholeRunes(b []byte) []byte {
	for i := len(b) - 1; i >= max(0, len(b)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(b[i]) && !utf8.FullRune(b[i:]) {
			return b[:i]
		}
	}
	return b
}
