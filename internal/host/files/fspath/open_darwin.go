package fspath

import "golang.org/x/sys/unix"

func openNoLinks(name string, flag int, perm uint32) (int, error) {
	return unix.Open(name, flag|unix.O_NOFOLLOW_ANY, perm)
}

func onProc(string) bool { return false }

// hasNoLinks leaves every name to be walked.
func hasNoLinks(string) (folder, ok bool) { return false, false }
