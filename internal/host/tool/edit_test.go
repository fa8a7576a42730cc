package tool_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"ambit/internal/policy/effect"
)

func TestEdit(t *testing.T) {
	for name, c := range map[string]struct {
		before, from, to string
		all              bool
		after, refusal   string
	}{
		"plain":      {before: "a\nb\n", from: "b", to: "c", after: "a\nc\n"},
		"all":        {before: "a a\na", from: "a", to: "aa", all: true, after: "aa aa\naa"},
		"CRLF":       {before: "a\r\nb", from: "a\nb", to: "a\nx\nb\ny", after: "a\r\nx\r\nb\r\ny"},
		"mixed ends": {before: "a\r\nb\nc\r\nd\n", from: "a\nb\nc\nd", to: "A\nB\nc\nD", after: "A\r\nB\nc\r\nD\n"},
		"mark":       {before: "\ufeffa\n", from: "a", to: "b", after: "\ufeffb\n"},
		"UTF-16": {
			before: "\xff\xfea\x00\r\x00\n\x00",
			from:   "a",
			to:     "é\nb",
			after:  "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\r\x00\n\x00",
		},
		"Latin-1":        {before: "caf\xe9=1 \x81\n", from: "café=1", to: "thé=2", after: "th\xe9=2 \x81\n"},
		"stray byte":     {before: "éé\xff=1\n", from: "ÿ=1", to: "ÿ=世", after: "éé\xff=世\n"},
		"trailing blank": {before: "a  \nb\n", from: "a\nb\n", to: "a\nc\n", after: "a  \nc\n"},
		"shifted": {
			before: "x:\n  a:\n    b: 1\n",
			from:   "a:\n  b: 1",
			to:     "a:\n  b: 1\n  c: 2",
			after:  "x:\n  a:\n    b: 1\n    c: 2\n",
		},
		"tabs": {
			before: "f {\n\ta\n}\n",
			from:   "f {\n    a\n}",
			to:     "f {\n    if {\n        a\n}",
			after:  "f {\n\tif {\n\t\ta\n}\n",
		},
		"into empty": {from: "", to: "a", after: "a"},

		"escaped twice":       {before: "a\nb\n", from: `a\nb`, to: `a\n\tc \"x\\n\"`, after: "a\n\tc \"x\\n\"\n"},
		"only old escaped":    {before: "a\nb\n", from: `a\nb`, to: "a\n'\\n'", after: "a\n'\\n'\n"},
		"a real backslash":    {before: "a\nb a\\nb", from: `a\nb`, to: `c\nd`, after: "a\nb c\\nd"},
		"only new has one":    {before: "a\n", from: "a", to: `b\nc`, after: "b\\nc\n"},
		"escaped in a string": {before: "a\nb\n", from: `a\nb`, to: `a\nprintf "x\n"`, refusal: "real line breaks"},
		"escaped unevenly":    {before: "a\nb\n", from: `a\nb`, to: `a\n\d+`, refusal: "real line breaks"},

		"no such letter":    {before: "\xe9=1\n", from: "1", to: "世", refusal: "iconv"},
		"several":           {before: "a\nb\na\n", from: "a", to: "c", refusal: "lines 1, 3"},
		"overlapping":       {before: "a\na\na\n", from: "a\na", to: "c", refusal: "lines 1, 2"},
		"several, respaced": {before: " a\nb\n  a\n", from: "a ", to: "c", refusal: "lines 1, 3"},
		"other structure": {
			before: "a:\n  b: 1\n", from: "a:\nb: 1", to: "a:\nb: 2", refusal: "other indentation at line 1",
		},
		"absent":          {before: "x\na\nb\n", from: "a\nc", to: "d", refusal: "first line is at line 2"},
		"only blanks":     {before: "a\n\nb\n", from: "  ", to: "d", refusal: "not found"},
		"empty oldString": {before: "a", from: "", to: "d", refusal: "is empty"},
		"same":            {before: "a", from: "a", to: "a", refusal: "the same"},
		"binary":          {before: "a\x00", from: "a", to: "b", refusal: "binary"},
		"grows too far": {
			before: strings.Repeat("a", 9000), from: "a", to: strings.Repeat("b", 9000), all: true,
			refusal: "16 MiB",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, map[string]string{"f": c.before})
			got := d.call(d.Edit(), fields{
				"filePath": "f", "oldString": c.from, "newString": c.to, "replaceAll": c.all,
			})
			if c.refusal != "" {
				d.says(got, "error:", c.refusal)
				d.holds("f", c.before)
				return
			}
			d.holds("f", c.after)
			d.restore()
			d.holds("f", c.before)
		})
	}
}

func TestWrite(t *testing.T) {
	d := newDesk(t, map[string]string{"dos": "\ufeffa\r\nb\r\n", "bin": "\x00\x01"})
	d.must(os.Symlink("dos", d.path("link")))
	d.call(d.Read(), fields{"filePath": "dos"})
	d.says(d.call(d.Write(), fields{"filePath": "link", "content": "x\nb\ny\n"}), "3 lines", "CRLF")
	d.holds("dos", "\ufeffx\r\nb\r\ny\r\n")
	d.says(d.call(d.Write(), fields{"filePath": "bin", "content": ""}), "error:", "would be lost")
	d.put("bin", "")
	for _, name := range []string{"new/deep/f", "bin"} {
		d.call(d.Write(), fields{"filePath": name, "content": "a\r\nb\n"})
		d.holds(name, "a\r\nb\n")
	}
	d.says(d.call(d.Write(), fields{"filePath": "dos"}), `"content" is missing`)
	d.says(d.call(d.Write(), fields{"filePath": "new", "content": ""}), "error:", "folder")
}

func TestALossThatWasNotForeseenGoesToTheGate(t *testing.T) {
	d := newDesk(t, map[string]string{"plain": "old\n", "secret": "old\n"})
	d.undoErr = errors.New("store is full")
	edit := func(name string) string {
		return d.call(d.Edit(), fields{"filePath": name, "oldString": "old", "newString": "new"})
	}
	d.says(edit("plain"), "Cannot be undone: plain")
	d.holds("plain", "new\n")
	d.says(edit("secret"), "error:")
	d.holds("secret", "old\n")
	d.says(d.call(d.Write(), fields{"filePath": "sub/made", "content": "x"}), "Wrote", "Cannot be undone")
	if len(d.asked) != 2 {
		t.Errorf("the gate was asked %d times", len(d.asked))
	}
}

func TestChangedFileIsRefused(t *testing.T) {
	d := newDesk(t, map[string]string{"f": "a\n1\n"})
	args := fields{"filePath": "f", "oldString": "a", "newString": "aa", "content": "x", "limit": 1}
	d.call(d.Read(), args)
	d.put("f", "a\n2\n")
	d.says(d.call(d.Edit(), args), "error:", "Read it again")
	d.says(d.call(d.Write(), args), "error:", "Read it again")
	d.call(d.Read(), args)
	d.put("f", "a\n2\n") // saved again as it was
	d.call(d.Edit(), args)
	d.holds("f", "aa\n2\n")
	d.call(d.Read(), fields{"filePath": "f"})
	d.call(d.Write(), args)
	d.holds("f", "x")
}

func TestPreviewIsWhatRuns(t *testing.T) {
	d := newDesk(t, map[string]string{"f": "a\nb\n"})
	args := fields{"filePath": "f", "oldString": "b", "newString": "c"}
	plan := d.plan(d.Edit(), args)
	if len(plan.Effects) != 2 || plan.Effects[0].Permission != effect.Edit ||
		plan.Effects[1].Permission != effect.Read {
		t.Errorf("effects: %v", plan.Effects)
	}
	diff, err := plan.Preview()
	d.must(err)
	d.is(diff, "--- f\n+++ f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n")
	d.put("f", "z\nb\n")
	d.says(d.finish(plan), "error:", "changed")
	d.holds("f", "z\nb\n")

	plan = d.plan(d.Write(), fields{"filePath": "new", "content": "mine"})
	_, err = plan.Preview()
	d.must(err)
	d.put("new", "theirs")
	d.says(d.finish(plan), "error:", "changed")
	d.holds("new", "theirs")
	if len(d.undo) != 0 {
		t.Errorf("refused changes are in the undo log: %v", d.undo)
	}
}
