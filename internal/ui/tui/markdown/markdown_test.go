package markdown

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"ambit/internal/text/printable"
)

var update = flag.Bool("update", false, "rewrite the golden file")

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func bare(lines []string) string { return ansi.Strip(strings.Join(lines, "\n")) }

func TestGolden(t *testing.T) {
	source, err := os.ReadFile("testdata/answer.md")
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Join(Render(string(source), 80), "\n") + "\n"
	if *update {
		if err := os.WriteFile("testdata/answer.golden", []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile("testdata/answer.golden"); err != nil || got != string(want) {
		t.Errorf("differs from the golden file (%v):\n%s", err, got)
	}
}

func TestMarksThatAreText(t *testing.T) {
	for _, text := range []string{
		"snake_case_name and _private", "*.log and *.gz", "/var/*/a and /srv/*/b", "**/*.go and src/**/x",
		"2 * 3 * 4, 2**3 or 4**5",
		"__init__.py", "count(*) and sum(*)", "a[0](x) [y]", "~/a and ~/b", `C:\Users\x \.conf`, "#!/bin/sh", "a | b",
		">= 3",
		"**open `too", "https://example.com/_a_/b", "*-old and new-*", "*/5 * * * * job", "*_test.go and foo_*",
	} {
		if got := bare(Render(text, 80)); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestRender(t *testing.T) {
	for _, c := range []struct{ source, want string }{
		{"\n\na\r\n\r\n\r\nb\n\n", "a\n\nb"},
		{"**/etc/hosts** _a_ ``b`c``", "/etc/hosts a b`c"},
		{"\x1b[31mx", `\x1b[31mx`},
		{"- one two three four five\n  - six", "• one two three four\n  five\n  ◦ six"},
		{"````\n```\n\tone two three four five\n````\nx", "```\n    one two three four five\n\nx"},
		{"> ```\n> a\nb", "a\nb"},
		{"a | b\n-|-:\n1 | 2 | 3", "a       b\n──  ─────\n1   2 | 3"},
		{"|a|b|c|d|\n|-|-|-|-|\n|first|second|third|fourth|", "a: first\nb: second\nc: third\nd: fourth"},
	} {
		if got := bare(Render(c.source, 20)); got != c.want {
			t.Errorf("%q: got %q, want %q", c.source, got, c.want)
		}
	}
}

func TestPendingHidesOpenMarks(t *testing.T) {
	var s Stream
	s.Write("run **this `now")
	if got := bare(s.Pending()); got != "run this now" {
		t.Errorf("got %q", got)
	}
}

func TestAnySplitGivesTheSameSafeLines(t *testing.T) {
	pieces := []string{
		"Q", "someQwords go here ", " ", "\n", "\n\n", "\r\n", "\r", "\t", "*", "**", "_", "~~", "`", "\\", "[", "](",
		")", "|", "http://",
		"\n- ", "\n  1. ", "\n> ", "\n# ", "\n---\n", "\n|Q|b|\n|-|-:|\n", "日本", "e\u0301", "👍🏽", "\x1b[2J", "\xe6",
		"\u202e",
	}
	rapid.Check(t, func(t *rapid.T) {
		from, code := pieces, rapid.Bool().Draw(t, "code")
		if code {
			from = append(slices.Clone(pieces), "\n```sh\n", "\n```\n")
		}
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(from), 40, 200).Draw(t, "text"), "")
		s := Stream{Width: rapid.IntRange(4, 90).Draw(t, "width")}
		var got []string
		for piece := range slices.Chunk([]byte(text), rapid.IntRange(1, 20).Draw(t, "step")) {
			got = append(got, s.Write(string(piece))...)
			for _, line := range s.Pending() {
				if ansi.StringWidth(line) > s.Width {
					t.Fatalf("pending line %q is too wide", line)
				}
			}
		}
		got = append(got, s.Close()...)
		if want := Render(text, s.Width); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		fenced := strings.Contains(text, "~~~") || strings.Contains(text, "```")
		for _, line := range got {
			text := ansi.Strip(line)
			isCode := fenced || strings.HasPrefix(text, "    ")
			if !isCode && ansi.StringWidth(line) > s.Width || text != printable.Line(text) ||
				strings.Contains(line, "\x1b[2J") {
				t.Fatalf("bad line %q", line)
			}
		}
		// A fence's language and a link's repeated address are left out on purpose.
		mayDrop := fenced || strings.Contains(text, "[Q](Q)")
		if !mayDrop && strings.Count(bare(got), "Q") < strings.Count(text, "Q") {
			t.Fatalf("text was lost from %q", got)
		}
	})
}

var endless = []struct{ name, start, piece string }{
	{"paragraph", "", "some **bold** words "},
	{"word", "", "abcdefghij"},
	{"open marks", "", "*a [b "},
	{"code", "```go\n", "x := 1\n"},
	{"table", "|a|b|\n|-|-|\n", "|1|2|\n"},
}

func TestEndlessBlocksKeepFinishingLines(t *testing.T) {
	for _, c := range endless {
		var s Stream
		finished := len(s.Write(c.start + strings.Repeat(c.piece, 2000)))
		pending, rest := len(s.Pending()), len(s.Close())
		if finished < 100 || pending > maxPending || rest > maxPending {
			t.Errorf("%s: %d lines finished, %d pending, %d at the end", c.name, finished, pending, rest)
		}
	}
}

// The rate should be the same at both sizes.
func BenchmarkStream(b *testing.B) {
	for _, c := range endless {
		for _, pieces := range []int{1000, 10000} {
			b.Run(fmt.Sprint(c.name, "/", pieces), func(b *testing.B) {
				b.SetBytes(int64(pieces * len(c.piece)))
				for b.Loop() {
					var s Stream
					s.Write(c.start)
					for range pieces {
						s.Write(c.piece)
					}
					s.Close()
				}
			})
		}
	}
}
