package shell

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit"
)

const stubs = "aa bb cc no"

// stubPath makes a folder of real wrappers, and of stubs that record their folder and arguments.
func stubPath(t *testing.T) string {
	bin := t.TempDir()
	for program := range strings.FieldsSeq("bash sh env timeout nice nohup xargs find") {
		must(t, os.Symlink(testkit.Need(t, program), filepath.Join(bin, program)))
	}
	for name := range strings.FieldsSeq(stubs) {
		script := fmt.Sprintf(
			"#!/bin/sh\ncd -P .\nprintf '%%s\\0' \"$PWD\" %s \"$@\" >\"$RECORDS/$$\"\n[ %[1]s != no ]\n", name)
		must(t, os.WriteFile(filepath.Join(bin, name), []byte(script), 0o755))
	}
	return bin
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// replay runs text in bash, and checks that the analysis covers what it ran and wrote.
// It returns how many programs ran.
func replay(t *testing.T, bin, text string, exact bool) int {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	dir, home, records := root+"/w", root+"/h", t.TempDir()
	must(t, os.MkdirAll(dir+"/sub/sub/sub", 0o755))
	must(t, os.Mkdir(home, 0o755))
	must(t, os.Symlink("sub/sub", dir+"/link"))
	bash := exec.CommandContext(t.Context(), bin+"/bash", "-c", text)
	bash.Dir, bash.Env = dir, []string{"PATH=" + bin, "HOME=" + home, "RECORDS=" + records}
	_, _ = bash.CombinedOutput() // A line may fail. Reading its output waits for its children too.

	line, err := Parse(text, dir, home)
	if err != nil {
		if exec.CommandContext(t.Context(), bin+"/bash", "-nc", text).Run() == nil && exact {
			t.Errorf("%q: %v", text, err)
		}
		return 0
	}
	ran := recorded(t, records)
	for _, run := range ran {
		if !slices.ContainsFunc(line.Commands, func(c Command) bool { return covers(c, run[0], run[1:], home) }) {
			t.Errorf("%q ran %q, which is not in %q", text, run, describe(line.Commands))
		}
	}
	if exact {
		checkExact(t, text, line, ran)
	}
	must(t, filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() &&
			!slices.ContainsFunc(line.Redirects, func(r Redirect) bool { return writes(r, file) }) {
			t.Errorf("%q wrote %s, which is not in %+v", text, file, line.Redirects)
		}
		return err
	}))
	return len(ran)
}

func recorded(t *testing.T, records string) (ran [][]string) {
	entries, err := os.ReadDir(records)
	must(t, err)
	for _, entry := range entries {
		record, err := os.ReadFile(filepath.Join(records, entry.Name()))
		must(t, err)
		if fields := strings.Split(string(record), "\x00"); len(fields) > 2 {
			ran = append(ran, fields[:len(fields)-1])
		}
	}
	return ran
}

func checkExact(t *testing.T, text string, line Line, ran [][]string) {
	var got, want [][]string
	for _, c := range line.Commands {
		if len(c.Words) > 0 && (listed(stubs, c.Words[0]) || !known(c.Text())) {
			got = append(got, c.Words)
		}
	}
	for _, run := range ran {
		want = append(want, run[1:])
	}
	slices.SortFunc(got, slices.Compare)
	slices.SortFunc(want, slices.Compare)
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("%q:\nlisted %q\n   ran %q", text, got, want)
	}
}

func wildcard(pattern, s string) bool {
	expr := strings.NewReplacer(" "+Unknown, ".*", Unknown, ".*").Replace(regexp.QuoteMeta(pattern))
	return regexp.MustCompile("(?s)^" + expr + "$").MatchString(s)
}

func leadsTo(path, file string) bool {
	resolved, _ := filepath.EvalSymlinks(path)
	return resolved == file
}

func covers(c Command, dir string, argv []string, home string) bool {
	return wildcard(strings.ReplaceAll(strings.Join(c.Words, " "), "~", home), strings.Join(argv, " ")) &&
		slices.ContainsFunc(c.Dirs, func(d string) bool { return d == Unknown || leadsTo(d, dir) })
}

func writes(r Redirect, file string) bool {
	return r.Write && slices.ContainsFunc(r.Dirs, func(dir string) bool {
		path := r.Target
		if !filepath.IsAbs(path) && !strings.HasPrefix(path, Unknown) {
			path = dir + "/" + path
		}
		return wildcard(path, file) || leadsTo(path, file)
	})
}

func TestTablesAgainstBash(t *testing.T) {
	bin := stubPath(t)
	for _, c := range literalCases() {
		replay(t, bin, c.line, true)
	}
	for _, c := range slices.Concat(openCases(), redirectCases()) {
		replay(t, bin, backticks(c.line), false)
	}
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// A generator makes lines in which each command and file has a number of its own, so that none covers for another.
type generator struct {
	*rand.Rand
	serial int
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) line(depth int) string {
	g.serial++
	if depth == 0 {
		return strings.ReplaceAll(g.pick("aa N", "no N", "bb N >fN",
			`"c"c N $X >>~/fN`, "cd sub", "cd link", "cd -P link", "cd gone",
			"cd", "cd sub/..", "cd link/..", "pushd sub", "popd",
			">fN", "exit", "timeout 9 aa N", "echo 1 | xargs aa N",
			"env -C sub bb N"), "N", fmt.Sprint(g.serial))
	}
	form := g.pick("A; B", "A; B", "A && B", "A || B", "A | B",
		"( A ); B", "{ A; } >fN", "! { A; }", "if A; then B; fi",
		"if A; then :; else B; fi", "for i in 1 2; do A; B; done", "until A; do B; break; done", "aa N \"$( A )\"",
		"case x in x) A;& y) B;; esac", "fN() { A; }; B; fN", "eval Q", "bash -c Q", "bash <<< Q", "trap Q EXIT; B")
	serial, a, b := fmt.Sprint(g.serial), g.line(g.IntN(depth)), g.line(depth-1)
	return strings.NewReplacer("A", a, "B", b, "Q", quote(a), "N", serial).Replace(form)
}

func (g *generator) word() string {
	var word strings.Builder
	for range 1 + g.IntN(6) {
		word.WriteString(g.pick("a", "1", "{", "}", ",", "{a,b}", "{,x}",
			"{1..3}", `""`, `' '`, `"\a\\"`, `\ `, `\{`, `','`, `$'\x41\n'`,
			"\\\n", "=", "-", "é", "\r", `"'"`, `\#`, `\$`, "x#"))
	}
	return word.String()
}

func TestGeneratedLinesAgainstBash(t *testing.T) {
	const lines = 250
	bin, ran := stubPath(t), 0
	g := generator{Rand: rand.New(rand.NewPCG(1, 2))}
	for range lines {
		ran += replay(t, bin, g.line(4)+"; aa last >last", false)
		replay(t, bin, "aa "+g.word()+" "+g.word()+" "+g.word(), true)
	}
	if ran < lines {
		t.Errorf("%d lines ran only %d programs", lines, ran)
	}
}
