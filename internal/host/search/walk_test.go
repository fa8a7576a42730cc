package search

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ambit/internal/host/files/fspath"
	"ambit/internal/testkit"
)

func allowAll(fspath.Path) bool { return true }

func TestIgnoresAgreeWithGit(t *testing.T) {
	program, root := testkit.Need(t, "git"), fspath.Real(t.TempDir())
	git := func(dir string, args ...string) string {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + root, "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	git(root, "init", "-q")
	files := map[string]string{
		".gitignore": "\ufeff*.log\r\n!keep.log\r\n# note\n/top\nbuild/\ndoc/*.tmp\n**/x/y\n" +
			"in/**\n!in/kept\n\\#hash\n\\!bang\nspace\\ \npad  \n{a,b}\nv[[:digit:]]\nw[!0]\nm/**/n\n[bad\n",
		"sub/.gitignore":    "!again.log\n/local\n",
		".git/info/exclude": "mine\n",
	}
	for _, name := range []string{
		"a.log", "keep.log", "again.log", "top", "build/f", "f/build", "doc/a.tmp", "doc/d/a.tmp", "x/y", "q/x/y/z",
		"in/f", "in/kept", "#hash", "!bang",
		"space ", "space", "pad", "{a,b}", "a", "v1", "vx", "w0", "w1", "m/n", "m/o/p/n", "local", "mine", ".dot",
		"# note", "[bad",
	} {
		files[name], files["sub/"+name] = "", ""
	}
	for name, content := range files {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, dir := range []string{root, root + "/sub", root + "/doc"} {
		var got []string
		tree := Tree{Start: fspath.Path{Typed: dir, Real: dir, Folder: true}, Root: root, Allows: allowAll}
		_, err := tree.Walk(t.Context(), func(e Entry) bool {
			got = append(got, strings.TrimPrefix(e.Real, dir+"/"))
			return true
		})
		want := strings.Split(strings.TrimSuffix(git(dir, "ls-files", "-zo", "--exclude-standard"), "\x00"), "\x00")
		if slices.Sort(got); err != nil || !slices.Equal(got, want) {
			t.Errorf("in %s (%v):\n got %q\nwant %q", dir, err, got, want)
		}
	}
}

func TestKernelTreesAreNotEnteredFromAbove(t *testing.T) {
	var asked []string
	tree := Tree{Start: fspath.Path{Typed: "/", Real: "/", Folder: true}, Allows: func(p fspath.Path) bool {
		asked = append(asked, p.Real)
		return p.Real == "/"
	}}
	_, err := tree.Walk(t.Context(), func(Entry) bool { return true })
	if err != nil || !slices.Contains(asked, "/usr") {
		t.Fatal(asked, err)
	}
	for _, name := range []string{"/proc", "/sys", "/dev"} {
		if slices.Contains(asked, name) {
			t.Errorf("the walk tried %s", name)
		}
	}
}
