package text_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"ambit/internal/text"
)

func TestCutsKeepWholeCharactersAndAllThatFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, size := rapid.String().Draw(t, "text"), rapid.IntRange(0, 40).Draw(t, "size")
		head, tail := text.Head(s, size), text.Tail(s, size)
		if !strings.HasPrefix(s, head) || !strings.HasSuffix(s, tail) {
			t.Fatalf("%q and %q are not the ends", head, tail)
		}
		for _, end := range []string{head, tail} {
			if !utf8.ValidString(end) || len(end) > size || len(end) <= min(size, len(s))-utf8.UTFMax {
				t.Fatalf("%q is cut wrongly", end)
			}
		}
	})
}

func TestOnlyWhatIsCutGetsAMark(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{text.Shorten("日本", 6, "..."), "日本"},
		{text.Shorten("日本", 5, "..."), "日..."},
		{text.Shorten(strings.Repeat("\x80", 9), 5, "..."), "\x80\x80..."},
		{text.ShortenChars("日本", 2, "..."), "日本"},
		{text.ShortenChars("日本語", 2, "..."), "日本..."},
		{text.Clip("日本", 2), "日本"},
		{text.Clip("日本語", 2), "日…"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestNearest(t *testing.T) {
	known := []string{"model", "permission", "quit"}
	for _, c := range []struct{ word, strict, loose string }{
		{"mdoel", "model", "model"},
		{"MODEL", "model", ""},
		{"pernissio", "permission", "permission"},
		{"perm", "", "permission"},
		{"exit", "", "quit"},
		{"data", "", ""},
	} {
		strict, loose := text.Nearest(c.word, known, text.Strict), text.Nearest(c.word, known, text.Loose)
		if strict != c.strict || loose != c.loose {
			t.Errorf("%s: got %q and %q", c.word, strict, loose)
		}
	}
}

func TestFence(t *testing.T) {
	// Each letter is a line: prose, opening, code or the end.
	for source, want := range map[string]string{
		"a\n```sh\nb\n```\nc":           "pocep",
		"````\n```\n~~~~\n`````\na":     "occep",
		"- a\n     ~~~\n  b\n  ~~~ \nc": "pocep",
		"```a```\n``\n```\n```sh":       "ppoc",
	} {
		var fence text.Fence
		var got []byte
		for line := range strings.Lines(source) {
			got = append(got, "poce"[fence.Next(line)])
		}
		if string(got) != want {
			t.Errorf("%q: got %s, want %s", source, got, want)
		}
	}
}
