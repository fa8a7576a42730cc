package editor

import (
	"flag"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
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

// press sends keys, written as C-a, M-b or up, and types anything else with _ for a space.
func press(e *Editor, keys string) (handled bool) {
	named := map[string]rune{
		"up": tea.KeyUp, "down": tea.KeyDown, "left": tea.KeyLeft, "enter": tea.KeyEnter,
		"esc": tea.KeyEscape, "tab": tea.KeyTab, "bs": tea.KeyBackspace,
	}
	for word := range strings.FieldsSeq(keys) {
		var key tea.KeyPressMsg
		if rest, ok := strings.CutPrefix(word, "C-"); ok {
			key.Mod, word = tea.ModCtrl, rest
		} else if rest, ok := strings.CutPrefix(word, "M-"); ok {
			key.Mod, word = tea.ModAlt, rest
		}
		if key.Code = named[word]; key.Code == 0 && key.Mod != 0 {
			key.Code = rune(word[0])
		}
		if key.Code != 0 {
			handled = e.Update(key)
			continue
		}
		for _, r := range strings.ReplaceAll(word, "_", " ") {
			handled = e.Update(tea.KeyPressMsg{Code: r, Text: string(r)})
		}
	}
	return handled
}

func TestKeys(t *testing.T) {
	for keys, want := range map[string]string{
		"ab left X C-a Y C-e Z":          "YaXbZ",
		"ls_/a/b M-bs":                   "ls /a/",
		"ls_/a/b C-w":                    "ls ",
		"a_b_c C-w C-w C-a C-y":          "b ca ",
		"one_two M-b C-k C-a M-d X":      "X ",
		"one_two C-_":                    "one",
		"one C-u C-_":                    "one",
		"ae\u0301 bs":                    "a",
		"a👍🏽b left left C-d":             "ab",
		"abc M-enter d C-j efg up up X":  "abcX\nd\nefg",
		"draft up":                       "df -h",
		"draft up up up up":              "Uptime",
		"draft up X down":                "draft",
		"up X up down":                   "df -hX",
		"C-r upt enter X":                "UptimeX",
		"C-r d C-r enter":                "du -s",
		"C-r dux bs bs":                  "df -h",
		"draft C-r du esc":               "draft",
		"draft C-r df enter down":        "draft",
		"draft C-r nothing C-r C-r left": "draft",
	} {
		e := New([]string{"Uptime", "du -s", "df -h"})
		if handled := press(e, keys); !handled || e.Value() != want {
			t.Errorf("%s: got %q (handled: %v), want %q", keys, e.Value(), handled, want)
		}
	}
}

func TestKeysLeftToTheCaller(t *testing.T) {
	for _, keys := range []string{"a enter", "a tab", "a esc", "a C-c", "C-d", "M-x"} {
		if press(New(nil), keys) {
			t.Errorf("%s was handled", keys)
		}
	}
}

func TestLongPasteIsOneUnit(t *testing.T) {
	e := New(nil)
	press(e, "see_")
	e.Paste(strings.Repeat("123456789\r\n", 100000))
	if lines, x, _ := e.View(80, 5); ansi.Strip(strings.Join(lines, "\n")) != "see [pasted 100000 lines]" || x != 25 {
		t.Errorf("view is %q with the cursor at %d", lines, x)
	}
	if press(e, "bs"); e.Value() != "see " {
		t.Error("backspace left part of the paste")
	}
	want := "see " + strings.Repeat("123456789\n", 100000)
	if press(e, "C-_"); e.Submit() != want || e.Value() != "" {
		t.Error("the paste was not submitted whole")
	}
	if press(e, "up"); e.Value() != want {
		t.Error("the paste was not recalled whole")
	}
}

func TestCompletion(t *testing.T) {
	e := New(nil)
	press(e, "see_@ma_x left left")
	word := e.Word()
	if e.ReplaceWord("@main.go"); word != "@ma" || e.Value() != "see @main.go x" {
		t.Errorf("word %q, value %q", word, e.Value())
	}
}

func TestMaskedLeavesNoTrace(t *testing.T) {
	e := New(nil)
	e.Masked = true
	press(e, "wrong C-u secret")
	if lines, x, y := e.View(4, 5); len(lines) != 1 || lines[0] != "" || x != 0 || y != 0 {
		t.Errorf("view is %q at %d,%d", lines, x, y)
	}
	if got := e.Submit(); got != "secret" {
		t.Errorf("submitted %q", got)
	}
	e.Masked = false
	if press(e, "C-_ up C-y"); e.Value() != "" {
		t.Errorf("%q came back", e.Value())
	}
}

func TestView(t *testing.T) {
	for _, c := range []struct {
		text, keys, want string
		x, y             int
	}{
		{"one two three", "", "one two \nthree", 5, 1},
		{"one two three", "up", "one two \nthree", 5, 0},
		{"12345678", "", "12345678\n", 0, 1},
		{"a日本語語", "left", "a日本語\n語", 0, 1},
		{"\x1be\u0301", "", `\x1b` + "e\u0301", 5, 0},
		{"a\nb\nc", "", "b\nc", 1, 1},
		{"a\nb\nc", "up up", "a\nb", 1, 0},
	} {
		e := New(nil)
		e.SetValue(c.text)
		e.View(8, 2)
		press(e, c.keys)
		if lines, x, y := e.View(8, 2); ansi.Strip(strings.Join(lines, "\n")) != c.want || x != c.x || y != c.y {
			t.Errorf("%q %s: got %q at %d,%d", c.text, c.keys, lines, x, y)
		}
	}
}

func TestViewAlwaysFits(t *testing.T) {
	keys := strings.Fields(
		"word _ 日本 \u0301 👍🏽 up down left bs enter esc C-a C-e C-k C-u C-w C-y C-d C-_ C-r C-j M-b M-f M-d M-bs")
	pastes := []string{"\x1b[2J\t", "\xff\u202e\r", strings.Repeat("x\n", 20)}
	rapid.Check(t, func(t *rapid.T) {
		e := New([]string{"word\none", "日本"})
		for range 60 {
			if rapid.IntRange(0, 5).Draw(t, "kind") == 5 {
				e.Paste(rapid.SampledFrom(pastes).Draw(t, "paste"))
			}
			press(e, rapid.SampledFrom(keys).Draw(t, "key"))
			width, height := rapid.IntRange(2, 30).Draw(t, "width"), rapid.IntRange(1, 4).Draw(t, "height")
			lines, x, y := e.View(width, height)
			if len(lines) > height || x < 0 || x >= width || y < 0 || y >= len(lines) {
				t.Fatalf("%q with the cursor at %d,%d", lines, x, y)
			}
			for _, line := range lines {
				text := ansi.Strip(line)
				if ansi.StringWidth(line) > width || text != printable.Line(text) || strings.Contains(line, "\x1b[2J") {
					t.Fatalf("bad line %q", line)
				}
			}
		}
	})
}

func BenchmarkPasteMegabyte(b *testing.B) {
	text := strings.Repeat("123456789\r\n", 100000)
	for b.Loop() {
		e := New(nil)
		e.Paste(text)
		e.View(80, 5)
	}
}
