package fspath

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
)

func linkedTree(t *testing.T) string {
	dir := Real(t.TempDir())
	err := errors.Join(os.MkdirAll(dir+"/a/b", 0o755), os.WriteFile(dir+"/a/f", nil, 0o644),
		os.Symlink("a/b", dir+"/deep"), os.Symlink(dir+"/a/f", dir+"/file"), os.Symlink("a/new", dir+"/dangling"),
		os.Symlink("loop", dir+"/loop"))
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestResolve(t *testing.T) {
	dir := linkedTree(t)
	for name, want := range map[string]Path{
		"":             {dir, dir, true},
		"deep/":        {dir + "/deep", dir + "/a/b", true},
		"deep/../f":    {dir + "/f", dir + "/a/f", false},
		"dangling":     {dir + "/dangling", dir + "/a/new", false},
		"none/../file": {dir + "/file", dir + "/a/f", false},
		"file/x":       {dir + "/file/x", dir + "/a/f/x", false},
		"/..":          {"/", "/", true},
	} {
		if got, err := Resolve(dir, name); err != nil || got != want {
			t.Errorf("%q: got %v (%v), want %v", name, got, err, want)
		}
	}
	for name, want := range map[string]error{"loop": syscall.ELOOP, strings.Repeat("a/", 3000): syscall.ENAMETOOLONG} {
		if _, err := Resolve(dir, name); !errors.Is(err, want) {
			t.Errorf("%.20q: got %v, want %v", name, err, want)
		}
	}
}

func followsNoLink(t *testing.T, open func(name string, flag int, perm uint32) (int, error)) {
	dir := linkedTree(t)
	for name, opens := range map[string]bool{
		"/": true, dir + "/a/f": true, dir + "/file": false, dir + "/deep": false, dir + "/deep/x": false,
		dir + "/dangling": false,
	} {
		flag := os.O_RDONLY
		if !opens {
			flag |= os.O_CREATE
		}
		fd, err := open(name, flag, 0o600)
		if err == nil {
			_ = syscall.Close(fd)
		}
		if (err == nil) != opens {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOpenFollowsNoLink(t *testing.T) { followsNoLink(t, openNoLinks) }

func TestNames(t *testing.T) {
	for name, want := range map[string]string{
		"~": "/h", "~/a": "/h/a", "$HOME/a": "/h/a", "${HOME}": "/h", "~bob": "~bob", "$HOMES": "$HOMES",
	} {
		if got := ExpandHome(name, "/h"); got != want {
			t.Errorf("ExpandHome(%q) = %q", name, got)
		}
	}
	for dir, want := range map[string]bool{
		"/": true, "/ab": true, "/ab/c": true, "/a": false, "/ab/c/d": false, "": false,
	} {
		if Within("/ab/c", dir) != want {
			t.Errorf("Within(/ab/c, %q) is not %v", dir, want)
		}
	}
}
