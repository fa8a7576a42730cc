// Package fspath finds where a path really leads, and opens that very file.
//
// Resolve turns a name into a Path, which holds both the name as typed and the real name without links. The caller has
// the Path judged, and then passes its Real name to Open. Open follows no link, so a link that appears in between
// cannot lead to another file.
//
// No function here waits long for a mount whose server has gone. It returns an error for which IsUnresponsive is true.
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

const (
	maxLinks = 40 // as in the kernel
	maxPath  = 4096
)

// A Path is a file name as it was given and as it resolved.
type Path struct {
	Typed  string // absolute and clean, with its links in place
	Real   string // absolute, with no link in it unless it is Foreign
	Folder bool   // Real is a folder
}

// Resolve follows every link and ".." in name, which is relative to the absolute folder dir. The file need not exist;
// a dangling link leads to its target. If a mount does not answer, Resolve returns an error and also a Path, which is
// resolved as far as that mount and is as typed from there on.
func Resolve(dir, name string) (Path, error) {
	if !filepath.IsAbs(name) {
		name = dir + "/" + name
	}
	if len(name) > maxPath {
		return Path{}, &fs.PathError{Op: "resolve", Path: name[:80] + "...", Err: syscall.ENAMETOOLONG}
	}
	p := Path{Typed: filepath.Clean(name), Real: "/", Folder: true}
	remotes := mounts.CurrentRemotes()
	if plainNames(name) && remotes.Of(p.Typed) == nil {
		if folder, ok := hasNoLinks(p.Typed); ok {
			return Path{Typed: p.Typed, Real: p.Typed, Folder: folder}, nil
		}
	}
	for rest, links := name, 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(p.Real, part)
		remote := remotes.Of(next)
		info, err := lstatOn(remote, next)
		if IsUnresponsive(err) {
			return Path{Typed: p.Typed, Real: filepath.Join(next, rest)}, err
		}
		if err != nil && !unreachable(err) {
			return Path{}, err
		}
		if errors.Is(err, fs.ErrNotExist) && plainNames(rest) { // Nothing lies beneath what is not there.
			return Path{Typed: p.Typed, Real: filepath.Join(next, rest)}, nil
		}
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			p.Real, p.Folder = next, err == nil && info.IsDir()
			continue
		}
		if links++; links > maxLinks {
			return Path{}, &fs.PathError{Op: "resolve", Path: name, Err: syscall.ELOOP}
		}
		target, err := mounts.Call(remote, func() (string, error) { return os.Readlink(next) }, nil)
		if IsUnresponsive(err) {
			return Path{Typed: p.Typed, Real: filepath.Join(next, rest)}, err
		}
		if err != nil {
			return Path{}, err
		}
		if filepath.IsAbs(target) {
			p.Real = "/"
			if process := processOf(next); process != "" {
				view := processView{process: process, link: next, target: target}
				if err := remotes.Of(filepath.Join(target, rest)).Check(); err != nil {
					return Path{Typed: p.Typed, Real: filepath.Join(target, rest)}, err
				}
				var foreign bool
				if target, foreign, err = view.follow(rest); err != nil {
					return Path{}, &fs.PathError{Op: "resolve", Path: name, Err: err}
				}
				if foreign {
					return Path{Typed: p.Typed, Real: target}, nil
				}
				rest = ""
			}
		}
		rest = target + "/" + rest
	}
	return p, nil
}

// plainNames reports whether a relative path has no "..".
func plainNames(path string) bool { return !strings.Contains("/"+path+"/", "/../") }

// unreachable reports whether err means that a part of a name cannot be looked at. Resolve keeps such a part as it was
// typed, which is safe because Open follows no link.
func unreachable(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR)
}

// Real is where the absolute path name leads, or name itself if that cannot be told.
func Real(name string) string {
	p, err := Resolve("/", name)
	if err != nil && !IsUnresponsive(err) {
		return filepath.Clean(name)
	}
	return p.Real
}

// Open opens a Path's Real name. It fails if a link has appeared anywhere in
// the name since, so the file opened is the file that was judged.
func Open(name string, flag int, perm fs.FileMode) (*os.File, error) {
	call := func() (*os.File, error) { return open(name, flag, perm) }
	if flag&(os.O_CREATE|os.O_TRUNC) == 0 {
		return mounts.Call(mounts.Of(name), call, func(f *os.File) { _ = f.Close() })
	}
	// An open that creates or empties a file must not be abandoned, because it could then take effect later.
	if err := mounts.Of(name).Check(); err != nil {
		return nil, err
	}
	return call()
}

func open(name string, flag int, perm fs.FileMode) (*os.File, error) {
	for {
		fd, err := openNoLinks(name, flag|syscall.O_CLOEXEC|syscall.O_NOCTTY, uint32(perm.Perm()))
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if err != nil {
			return nil, &fs.PathError{Op: "open", Path: name, Err: err}
		}
		return os.NewFile(uintptr(fd), name), nil
	}
}

// ExpandHome replaces a leading "~" or "$HOME" in name.
func ExpandHome(name, home string) string {
	for _, prefix := range []string{"~", "$HOME", "${HOME}"} {
		if rest, ok := strings.CutPrefix(name, prefix); ok && (rest == "" || rest[0] == '/') {
			return home + rest
		}
	}
	return name
}

// Within reports whether the clean absolute path name is dir or lies beneath it.
func Within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}
