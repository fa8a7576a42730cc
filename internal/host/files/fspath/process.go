package fspath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"ambit/internal/host/files/mounts"
)

// The links /proc/PID/root, cwd, exe and fd/N lead straight to a file that a process holds. Their text is only that
// process's name for it. Here the same name may be another file: the process may be in a container, or its file
// may have been deleted or replaced.

var errTwoMeanings = errors.New(`a link or ".." in it leads to one file for that process, ` +
	"and to another on this host; name the file without it")

// Foreign reports whether a Path's Real name is that of a process's file which has no name on this host.
// Such a name is judged as it stands, beneath /proc, and Open refuses it.
func Foreign(name string) bool {
	for ; filepath.IsAbs(name) && name != "/"; name = filepath.Dir(name) {
		if mounts.Of(name) != nil || processOf(name) == "" {
			continue
		}
		if info, err := os.Lstat(name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return true
		}
	}
	return false
}

// processOf returns /proc/PID if link is that process's root, cwd, exe, fd/N or map_files/N. Otherwise it returns "".
func processOf(link string) string {
	dir, base := filepath.Dir(link), filepath.Base(link)
	switch folder := filepath.Base(dir); {
	case folder == "fd" || folder == "map_files":
		dir = filepath.Dir(dir)
	case base != "root" && base != "cwd" && base != "exe":
		return ""
	}
	if !onProc(dir) {
		return ""
	}
	return dir
}

// A processView resolves names through one of a process's links in /proc, such as /proc/PID/root.
type processView struct {
	process string // /proc/PID
	link    string
	target  string // the link's text
}

// follow returns this host's name for the file that rest leads to from the link. If there is none, the file is
// foreign, and its name begins with the link.
func (v processView) follow(rest string) (name string, foreign bool, err error) {
	inner, restarted := ".", false
	for links := 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(inner, part)
		text, err := os.Readlink(v.link + "/" + next)
		if err != nil { // It is not a link.
			inner = next
			continue
		}
		if links++; links > maxLinks {
			return "", false, syscall.ELOOP
		}
		if rest = text + "/" + rest; !filepath.IsAbs(text) {
			continue
		}
		// The process would resolve this absolute link from its own root, but the kernel resolves it from ours. Both
		// must lead to the same file.
		root, _ := os.Readlink(v.process + "/root")
		if root != "/" || onProc(v.link+"/"+inner) {
			return "", false, errTwoMeanings
		}
		v.link, v.target, inner, restarted = v.process+"/root", root, ".", true
	}
	switch {
	case v.shared(inner):
		return filepath.Join(v.target, inner), false, nil
	case restarted || !filepath.IsLocal(inner):
		return "", false, errTwoMeanings
	}
	return filepath.Join(v.link, inner), true, nil
}

// shared reports whether inner is the same file for the process as for this host, or would be once it is made.
func (v processView) shared(inner string) bool {
	for asked := inner; ; inner = filepath.Dir(inner) {
		theirs, theirErr := os.Stat(strings.TrimSuffix(v.link+"/"+inner, "/."))
		ours, ourErr := os.Stat(filepath.Join(v.target, inner))
		if theirErr != nil && ourErr != nil && inner != "." {
			continue
		}
		if theirErr != nil || ourErr != nil || !os.SameFile(theirs, ours) {
			return false
		}
		// The same folder can show different files to the process and to us, if something is mounted beneath it.
		return inner != asked || !ours.IsDir() || v.sameMounts()
	}
}

func (v processView) sameMounts() bool {
	theirs, err := os.Readlink(v.process + "/ns/mnt")
	ours, _ := os.Readlink("/proc/self/ns/mnt")
	return err == nil && theirs == ours
}
