package printable

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestEscapes(t *testing.T) {
	const in = "a\x1b[2J\u202eb\r\n\tc\u200b\x9b\u009bé"
	for _, c := range []struct{ name, got, want string }{
		{"Text", Text(in), `a\x1b[2J\u202eb` + "\n\tc\u200b" + `\x9b\u009bé`},
		{"Exact", Exact(in), `a\x1b[2J\u202eb\r` + "\n\t" + `c\u200b\x9b\u009bé`},
		{"Line", Line(in), `a\x1b[2J\u202eb\r\n\tc\u200b\x9b\u009bé`},
	} {
		if c.got != c.want {
			t.Errorf("%s = %q, want %q", c.name, c.got, c.want)
		}
	}
}

func TestNoControlSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		got := Line(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) {
			t.Fatalf("%q", got)
		}
	})
}
