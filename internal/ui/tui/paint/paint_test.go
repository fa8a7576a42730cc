package paint

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"ambit/internal/text/printable"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// tagged spells sequences as <1;31> and </>.
func tagged(lines ...string) string {
	parts := strings.Split(strings.ReplaceAll(strings.Join(lines, "\n"), reset, "</>"), csi)
	for i := 1; i < len(parts); i++ {
		parts[i] = "<" + strings.Replace(parts[i], "m", ">", 1)
	}
	return strings.Join(parts, "")
}

func TestText(t *testing.T) {
	for _, c := range []struct{ name, got, want string }{
		{"nested", tagged(Red.On("a" + Bold.On("b") + "c")), "<31>a<1>b</><31>c</>"},
		{"lines close", tagged(Red.On("a\nb")), "<31>a</>\n<31>b</>"},
		{"no colour", tagged(NoColor(Red.With(Bold).On("a") + Green.On("é"))), "<1>a</>é"},
		{"cut", Cut("abcdef", 4), "abc…"},
		{"cut fits", Cut("abcd", 4), "abcd"},
		{"cut wide", Cut("日本語", 4), "日…"},
		{"cut lines", Cut("a\nb", 9), "a…"},
		{"wrap carries style", tagged(Wrap(Red.On("one two three"), 7)...), "<31>one two</>\n<31>three</>"},
		{"wrap long word", tagged(Wrap("a bcdefgh\n\n  i", 4)...), "a\nbcde\nfgh\n\n  i"},
		{"wrap wide", tagged(Wrap("a 日本語。", 6)...), "a 日本\n語。"},
		{"break keeps spaces", tagged(Break("rm  -r  /", 3)...), "rm \n -r\n  /"},
		{"tabs", ExpandTabs("a\tb"), "a   b"},
		{"concealing is spelt out", Break("\x1b[8ma\x1b[2J\r", 80)[0], `\x1b[8ma\x1b[2J\r`},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, c.got, c.want)
		}
	}
}

func messy(pieces ...string) *rapid.Generator[string] {
	pieces = append(pieces, "word", " ", "  ", "\n", "日本", "e\u0301", "👍🏽", "\x1b[2J", "\r", "\xff", "\u202e", "\x00")
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 60), func(s []string) string {
		return strings.Join(s, "")
	})
}

func checkLines(t *rapid.T, lines []string, width int) {
	for _, line := range lines {
		text := ansi.Strip(line)
		open := strings.LastIndex(line, csi) != strings.LastIndex(line, reset)
		if ansi.StringWidth(line) > width || open || text != printable.Line(text) || strings.Contains(line, "\x1b[2J") {
			t.Fatalf("bad line %q for width %d", line, width)
		}
	}
}

func TestWrappingLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, width := messy().Draw(t, "text"), rapid.IntRange(2, 30).Draw(t, "width")
		broken, wrapped := Break(Red.On(printable.Text(text)), width), Wrap(text, width)
		checkLines(t, slices.Concat(broken, wrapped, []string{Cut(text, width)}), width)
		want := strings.ReplaceAll(printable.Text(text), "\n", "")
		if got := ansi.Strip(strings.Join(broken, "")); got != want {
			t.Fatalf("Break gave %q, want %q", got, want)
		}
		if got := strings.Join(wrapped, ""); strings.ReplaceAll(got, " ", "") != strings.ReplaceAll(want, " ", "") {
			t.Fatalf("Wrap gave %q, want %q", got, want)
		}
	})
}

func TestDiff(t *testing.T) {
	const diff = "diff --git a/q.sql b/q.sql\nindex 1..2 100644\n--- a/q.sql\n+++ b/q.sql\n" +
		"@@ -9,2 +9,2 @@\n keep\n-port 80 on\n+port 81 on\r\n@@ -20 +20 @@\n--- x\n+++ yyyyyyyyyyyyyyyy\n" +
		"--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+new\n\\ No newline\n"
	const want = `<1>q.sql</>
<2> 9 </>  keep
<2>10 </><31>- port <1>80</><31> on</>
<2>10 </><32>+ port <1>81</><32> on<1>\r</>
<2> ⋮</>
<2>20 </><31>- -- x</>
<2>20 </><32>+ ++ yyyyyyyyyyyy</>
<2> ↪ </><32>+ yyyy</>

<1>n (new)</>
<2> 1 </><32>+ new</>
<2>\ No newline</>`
	if got := tagged(Diff(diff, 20, true)...); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestMalformedDiffHidesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		diff := messy("\n@@ -1,2 +1,3 @@\n", "\n+", "\n-", "\n--- a/x\n+++ b/x\n", "\n@@ -x", "Q", "\t").Draw(t, "diff")
		width := rapid.IntRange(4, 40).Draw(t, "width")
		lines := Diff(diff, width, true)
		checkLines(t, lines, width)
		if got, want := strings.Count(strings.Join(lines, ""), "Q"), strings.Count(diff, "Q"); got != want {
			t.Fatalf("%d of %d marks shown in %q", got, want, lines)
		}
	})
}

func TestCode(t *testing.T) {
	for _, c := range []struct{ language, code, want string }{
		{"sh", `if a#b $X "y" # z`, `<35>if</> a#b <36>$X</> <32>"y"</> <2># z</>`},
		{"sh", `echo ${#a} \" x`, `echo <36>${#a}</> \" x`},
		{"bash", "cat <<'E'\nit's\nE\nfi", "cat <<<32>'E'</>\n<32>it's</>\n<32>E</>\n<35>fi</>"},
		{"Go", "/* a\nb */ return 1.5", "<2>/* a</>\n<2>b */</> <35>return</> <36>1.5</>"},
		{"rust", `&'a str, '"'`, `&'a str, <32>'"'</>`},
		{"json", `{"a": "b"}`, `{<34>"a"</>: <32>"b"</>}`},
		{"yaml", "- name: it's 80", "- <34>name</>: it's <36>80</>"},
		{"ini", "[Unit]\nA=b", "<1;35>[Unit]</>\n<34>A</>=b"},
		{"nginx", "  listen 80;", "  <34>listen</> <36>80</>;"},
		{"sql", "Select 1 -- x", "<35>Select</> <36>1</> <2>-- x</>"},
		{"diff", "+a", "<32>+a</>"},
		{"unknown", "if 1", "if 1"},
	} {
		h, lines := Code(c.language), strings.Split(c.code, "\n")
		for i, line := range lines {
			lines[i] = h.Line(line)
		}
		if got := tagged(lines...); got != c.want {
			t.Errorf("%s: got %q, want %q", c.language, got, c.want)
		}
	}
}

func TestCodeChangesNoCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		code := messy(strings.Fields("\" ' ` \\ $ ${ } # // /* */ << [ ] : = - if 1 \"\"\"")...).Draw(t, "code")
		for language := range strings.FieldsSeq("sh go py ts rust c sql json yaml toml nginx dockerfile diff") {
			h := Code(language)
			for line := range strings.SplitSeq(printable.Exact(code), "\n") {
				if got := ansi.Strip(h.Line(line)); got != line {
					t.Fatalf("%s turned %q into %q", language, line, got)
				}
			}
		}
	})
}
