package tool_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
)

func oddNames(t *testing.T) []string {
	if runtime.GOOS != "linux" {
		t.Skip("other systems refuse names that are not UTF-8")
	}
	return []string{
		"caf\xe9", "caf\xe8", "caf\uFFFD", `caf\xe9`, `"caf\xe9"`, `"caf\\xe9"`, "a\nb", `a\nb`, `"a\nb"`,
		"a\tb", "\x1b[1m",
		"a", " a", "a ", `"a"`, `"a "`, `"`, "'a'", "~", "~a", "$HOME", `a\`, `dev\x2da`,
		"[a]", "[a", "{a,b}", "a*", "!a",
		"a\u202eb", "a\u00a0b", "-a",
	}
}

func TestEveryPrintedNameLeadsToItsFile(t *testing.T) {
	for _, suffix := range []string{"", "/f"} {
		d, names := newDesk(t, nil), oddNames(t)
		for i, name := range names {
			d.put(name+suffix, fmt.Sprintf("<%d>", i))
		}
		globbed := d.call(d.Glob(), fields{"pattern": "*"}) + "\n"
		listed := d.call(d.Read(), fields{"filePath": "."}) + "\n"
		listed = strings.ReplaceAll(listed, "/\n", "/f\n")
		for _, printed := range []string{globbed, listed} {
			found := map[string]bool{}
			for line := range strings.Lines(printed) {
				found[d.call(d.Read(), fields{"filePath": strings.TrimSpace(line)})] = true
			}
			for i, name := range names {
				if !found[fmt.Sprintf("1: <%d>", i)] {
					t.Errorf("no printed name leads to %q", name+suffix)
				}
			}
		}
		for i, name := range names {
			row := d.call(d.Grep(), fields{"pattern": fmt.Sprintf("<%d>", i)})
			printed, _, _ := strings.Cut(row, ":1: ")
			d.is(d.call(d.Grep(), fields{"pattern": "<", "path": printed}), row)
			d.says(d.call(d.Grep(), fields{"pattern": "<", "include": printed}), row)
			d.says("\n"+d.call(d.Glob(), fields{"pattern": printed})+"\n", "\n"+printed+"\n")
			d.says(d.call(d.Write(), fields{"filePath": printed, "content": "old"}), printed)
			d.says(d.call(d.Edit(), fields{"filePath": printed, "oldString": "old", "newString": "new"}), printed)
			d.holds(name+suffix, "new")
			d.says(d.call(d.Read(), fields{"filePath": printed, "offset": 9}), "cannot read "+printed+":")
		}
	}
}

func TestANameFromACommandsOutput(t *testing.T) {
	oddNames(t)
	d := newDesk(t, map[string]string{"caf\xe9": "byte", "caf\xe8": "other", `t\xe9`: "backslash"})
	read := func(name string) string { return d.call(d.Read(), fields{"filePath": d.collect(name)}) }
	d.is(read("./caf\xe9"), "1: byte")
	d.is(read("caf\xe8"), "1: other")
	d.is(read(`t\xe9`), "1: backslash")
	d.put("t\xe9", "twin")
	d.says(read("t\xe9"), "error:", `"t\xe9" or "t\\xe9"`)
	d.says(d.call(d.Read(), fields{"filePath": `"a\x00"`}), "error:", "NUL")
}

func TestALogWithHolesIsText(t *testing.T) {
	for _, start := range []string{"", "early\n", strings.Repeat("early\n", 4000)} {
		for _, size := range []int64{1, 3000, 300_000, 200 << 30} {
			d := newDesk(t, map[string]string{"log": start + strings.Repeat("\x00", int(min(size, 300_000)))})
			f, err := os.OpenFile(d.path("log"), os.O_WRONLY, 0)
			d.must(err)
			_, err = f.WriteAt([]byte("disk full\n"), int64(len(start))+size)
			d.must(err)
			d.must(f.Close())
			want := fmt.Sprintf("%d: disk full", strings.Count(start, "\n")+1)
			d.is(d.call(d.Grep(), fields{"pattern": "^disk"}), "log:"+want)
			d.says(d.call(d.Read(), fields{"filePath": "log", "offset": -1}), want)
		}
	}
}

func TestBinariesWithZerosAreLeftOut(t *testing.T) {
	zeros := strings.Repeat("\x00", 40_000)
	for _, content := range []string{
		zeros, zeros + "\x01CD001\x01word\n", "word\x00list\x00", "\x00\x01word\n", "w\x00o\x00r\x00d\x00\n\x00",
		"word" + zeros[:96] + "0000644\x000000000\x000000000\x0000000000005\x00" + zeros[:380] + "text\n",
		"\xff\xfew\x00\x00\x00",
	} {
		d := newDesk(t, map[string]string{"f": content})
		d.says(d.call(d.Grep(), fields{"pattern": "w"}), "0 matches", "1 file with binary")
		d.says(d.call(d.Read(), fields{"filePath": "f"}), "error:", "binary", "strings")
	}
}

func TestASecretWithAStrayByteIsStillHidden(t *testing.T) {
	d := newDesk(t, nil)
	for _, line := range []string{
		"password=Zq8v\xe9Lm2Xw9Rt\n", "password: \"Zq8v\xe9Lm2Xw9Rt\"\n", "a://u:Zq8v\xe9Lm2Xw9Rt@h\n",
	} {
		text := d.collect(line)
		if sent, _ := d.Secrets.Text(text); strings.Contains(sent, "Zq8v") || strings.Contains(sent, "Xw9Rt") {
			t.Error(sent)
		}
	}
}
