package tool_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

func TestGlob(t *testing.T) {
	d := newDesk(t, map[string]string{
		"a.go": "", ".hidden.go": "", "src/b.go": "", "src/c.txt": "", "src/deep/d.go": "", ".git/e.go": "",
		"out/f.go": "", ".gitignore": "\ufeffout/\r\n", "home/g.txt": "",
	})
	for pattern, want := range map[string]string{
		"*.go":             ".hidden.go a.go src/b.go src/deep/d.go",
		"**/*.go":          ".hidden.go a.go src/b.go src/deep/d.go",
		"./*.go":           ".hidden.go a.go",
		"src/*.{go,txt}":   "src/b.go src/c.txt",
		"{src,home}/*.txt": "home/g.txt src/c.txt",
		"*/*/d.go":         "src/deep/d.go",
		"src/deep/":        "src/deep/d.go",
		"out/*":            "out/f.go",
		"~/*":              "home/g.txt",
		d.Dir + "/src/b.*": "src/b.go",
	} {
		names, _, _ := strings.Cut(d.call(d.Glob(), fields{"pattern": pattern}), "\n(Left out: 1 path that git ignores")
		d.is(strings.ReplaceAll(names, "\n", " "), want)
	}
	d.says(d.call(d.Glob(), fields{"pattern": "f.go"}), "0 files", "1 path that git ignores")
	d.says(d.call(d.Glob(), fields{"pattern": "[a"}), "error:", "not a valid glob")
	d.says(d.call(d.Glob(), fields{"pattern": "*", "path": "none"}), "error:", "no such file")
	d.is(d.plan(d.Glob(), fields{"pattern": "../home/*", "path": "src"}).Effects[0].Path.Real, d.Home)
}

func TestSearchKeepsToTheRules(t *testing.T) {
	d := newDesk(t, map[string]string{
		"dir/open": "x", "dir/secret": "x", "dir/secrets/f": "x", "secret": "x", "other/f": "x",
	})
	for link, target := range map[string]string{"fine": "../other/f", "sly": "../secret", "up": ".."} {
		d.must(os.Symlink(target, d.path("dir/"+link)))
	}
	const note = "(Left out: 3 paths that the permission rules do not allow to be read.)\n" +
		"(Left out: 1 link to a folder; give one as path to search it.)"
	d.is(d.call(d.Grep(), fields{"pattern": "x", "path": "dir"}), "dir/fine:1: x\ndir/open:1: x\n"+note)
	d.is(d.call(d.Glob(), fields{"pattern": "*", "path": "dir"}), "dir/fine\ndir/open\n"+note)
	d.says(d.call(d.Grep(), fields{"pattern": "x", "path": "dir/sly"}), "0 matches", "1 path that the permission")
}

func TestSomeMatchesDoNotPassForAll(t *testing.T) {
	d := newDesk(t, map[string]string{
		"app/notes": "failed\n", "app/.gitignore": "log/\n", "app/log/today": "failed\n",
		"app/old.xz": "\xfd7zXZ\x00\x00\x04", "release/log": "failed\n",
	})
	d.must(os.Symlink("../release", d.path("app/current")))
	d.says(d.call(d.Grep(), fields{"pattern": "failed", "path": "app"}),
		"app/notes:1: failed", "1 path that git ignores", "1 file with binary or compressed", "1 link to a folder")
}

func TestGrep(t *testing.T) {
	d := newDesk(t, map[string]string{"rotated": "\x00\x00\x01late 404\n"})
	var want []string
	for i := range 300 {
		name := fmt.Sprintf("d%d/%03d.log", i/100, i)
		d.put(name, "ok\nGET 404\n")
		want = append(want, name+":2: GET 404")
	}
	const binary = "\n(Left out: 1 file with binary or compressed content.)"
	d.is(d.call(d.Grep(), fields{"pattern": 404}), strings.Join(want, "\n")+binary)
	d.is(d.call(d.Grep(), fields{"pattern": "(?i)get", "include": "d1/107.*"}), want[107])
	d.says(d.call(d.Grep(), fields{"pattern": "404", "path": "rotated"}), "late 404")
	d.says(d.call(d.Grep(), fields{"pattern": "f("}), "error:", `put \ before`)
	d.MaxLines = 2
	d.is(d.call(d.Grep(), fields{"pattern": "404", "include": "*.log"}),
		want[0]+"\n"+want[1]+"\n(These are only the first 2 matches. Narrow the pattern or the path.)")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := d.plan(d.Grep(), fields{"pattern": "404"}).Run(ctx, d); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancelling: %v", err)
	}
}

func TestRotatedLogsAreReadAndSearched(t *testing.T) {
	var zipped strings.Builder
	w := gzip.NewWriter(&zipped)
	_, err := io.WriteString(w, strings.Repeat("ok\n", 1000)+"disk full\n")
	d := newDesk(t, map[string]string{"log/app.log": "disk full\n", "log/broken.gz": "disk full, and no gzip\n"})
	d.must(errors.Join(err, w.Close()))
	d.put("log/app.log.2.gz", zipped.String())

	d.says(d.call(d.Grep(), fields{"pattern": "full", "path": "log"}),
		"log/app.log:1: disk full\nlog/app.log.2.gz:1001: disk full\n(Left out: 1 ")
	d.is(d.call(d.Read(), fields{"filePath": "log/app.log.2.gz", "offset": -1}),
		"1001: disk full\n(Shown: 1001-1001, the end.)")
	d.says(d.call(d.Read(), fields{"filePath": "log/broken.gz"}), "error:", "cannot be unpacked")
	d.says(d.call(d.Grep(), fields{"pattern": "full", "path": "log/broken.gz"}), "error:", "gzip")
}
