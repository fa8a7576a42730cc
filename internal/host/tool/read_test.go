package tool_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func TestReadShowsAnyTextAlike(t *testing.T) {
	d := newDesk(t, nil)
	for _, content := range []string{
		"é\nb\n", "é\nb", "é\r\nb\r\n", "\ufeffé\r\nb\n", "\xe9\nb\n",
		"\xff\xfe\xe9\x00\r\x00\n\x00b\x00", "\xfe\xff\x00\xe9\x00\n\x00b",
	} {
		d.put("home/f", content)
		d.is(d.call(d.Read(), fields{"filePath": "~/f"}), "1: é\n2: b")
		d.is(d.call(d.Read(), fields{"path": "home/f", "offset": "-1"}), "2: b\n(Shown: 2-2, the end.)")
		d.is(d.call(d.Grep(), fields{"pattern": "^é$"}), "home/f:1: é")
	}
}

func TestReadPages(t *testing.T) {
	var log strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&log, "line %d\n", i+1)
	}
	d := newDesk(t, map[string]string{"log": log.String(), "empty": "", "dir/b": "", "dir/a/x": "", "dir/c\nd": ""})
	read := func(name string, offset, limit int) string {
		return d.call(d.Read(), fields{"filePath": name, "offset": offset, "limit": limit})
	}
	d.is(read("log", 70_000, 1), "70000: line 70000\n(Shown: 70000-70000 of 100000 lines. Go on with offset=70001.)")
	d.says(read("log", 0, 0), "offset=501")
	d.says(read("log", -1000, 1), "99001: line 99001\n(")
	d.says(read("log", 100_001, 0), "error:", "100000 lines")
	d.is(read("empty", 0, 0), "(empty)")
	d.is(read("dir", 0, 0), "\"c\\nd\"\na/\nb")
	d.is(read("dir", 2, 1), "a/\n(Shown: 2-2 of 3 entries. Go on with offset=3.)")
	d.MaxBytes = 45
	d.is(read("log", -200_000, 0), "99999: line 99999\n100000: line 100000\n(Shown: 99999-100000, the end.)")
}

func TestGiantLineTakesLittleMemory(t *testing.T) {
	d := newDesk(t, map[string]string{"f": "a" + strings.Repeat("世", 8<<20) + "needle\nend"})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	d.says(d.call(d.Read(), fields{"filePath": "f"}), "世... [line cut: it has 24 MiB]\n2: end")
	d.says(d.call(d.Grep(), fields{"pattern": "世needle$|^end"}), "f:1: ...世", "世needle\nf:2: end")
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func TestSpecialFilesNeverHang(t *testing.T) {
	d := newDesk(t, map[string]string{"bin": "\x7fELF\x00\x01"})
	d.must(syscall.Mkfifo(d.path("pipe"), 0o644))
	for name, want := range map[string]string{"pipe": "named pipe", "/dev/zero": "device"} {
		d.says(d.call(d.Read(), fields{"filePath": name}), "error:", want)
		d.says(d.call(d.Grep(), fields{"pattern": "x", "path": name}), "error:", want)
		d.says(d.call(d.Edit(), fields{"filePath": name, "oldString": "a", "newString": "b"}), "error:", want)
	}
	d.says(d.call(d.Write(), fields{"filePath": "pipe", "content": "x"}), "error:", "named pipe")
	d.says(d.call(d.Read(), fields{"filePath": "bin"}), "error:", "binary", "strings")
	d.says(d.call(d.Grep(), fields{"pattern": "ELF"}), "0 matches", "1 file with binary")
	if runtime.GOOS == "linux" {
		d.says(d.call(d.Read(), fields{"filePath": "/proc/meminfo"}), "1: MemTotal:")
		d.says(d.call(d.Read(), fields{"filePath": "/proc/version", "offset": -5}), "1: Linux")
		d.says(d.call(d.Read(), fields{"filePath": "/proc/self/cmdline"}), "1: "+os.Args[0]+"␀")
		d.says(d.call(d.Grep(), fields{"pattern": "^MemTotal", "path": "/proc/meminfo"}), ":1: MemTotal")
	}
}

func TestReadSuggestsOnlyReadableNames(t *testing.T) {
	d := newDesk(t, map[string]string{"app.yaml": "", "secret.txt": ""})
	d.says(d.call(d.Read(), fields{"filePath": "app.yml"}), "Did you mean app.yaml?")
	d.is(d.call(d.Read(), fields{"filePath": "secrt.txt"}),
		"error: cannot read secrt.txt: no such file or directory. Look for it with glob, or read its folder")
}

func TestLinkSwappedInAfterThePlan(t *testing.T) {
	for _, swap := range [][2]string{{"dir", "other"}, {"dir/f", "other/f"}} {
		d := newDesk(t, map[string]string{"dir/f": "open", "other/f": "canary"})
		args := fields{"filePath": "dir/f", "content": "x", "pattern": "."}
		read, write, grep := d.plan(d.Read(), args), d.plan(d.Write(), args), d.plan(d.Grep(), args)
		d.must(os.RemoveAll(d.path(swap[0])))
		d.must(os.Symlink(d.path(swap[1]), d.path(swap[0])))
		d.says(d.finish(read), "error:")
		d.says(d.finish(write), "error:")
		d.says(d.finish(grep), "error:")
		d.holds("other/f", "canary")
	}
}
