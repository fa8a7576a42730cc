package mounts

import (
	"slices"
	"testing"
)

func TestOtherNames(t *testing.T) {
	plain := []mount{
		{2, 1, folder{"disk", "/@"}, "/"}, {3, 2, folder{"disk", "/@home"}, "/home"},
		{4, 2, folder{"dev", "/"}, "/dev"}, {5, 2, folder{"disk", "/@/usr"}, "/usr"},
	}
	if newTable(plain) != nil {
		t.Error("subvolumes, and a folder mounted on itself, show no file twice")
	}
	shown := newTable(append(plain,
		mount{6, 2, folder{"disk", "/"}, "/mnt"}, mount{7, 2, folder{"disk", "/@home/a"}, "/srv/hidden/a"},
		mount{8, 2, folder{"tmp", "/"}, "/srv/hidden"}, mount{9, 3, folder{"dev", "/null"}, "/home/a/.env"},
	))
	for name, want := range map[string][]string{
		"/home/a/key": {"/mnt/@home/a/key"}, "/mnt/@home": {"/home"}, "/": {"/mnt/@"}, "/mnt/@/usr/x": {"/usr/x"},
		"/srv/hidden/a/key": nil, "/mnt/@/home/x": nil, "/dev/null": nil, "/mnt/@homely": nil,
	} {
		if have := shown.otherNames(name); !slices.Equal(have, want) {
			t.Errorf("%s: have %q, want %q", name, have, want)
		}
	}
}
