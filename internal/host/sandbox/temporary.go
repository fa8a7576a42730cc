package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/private"
	"ambit/internal/host/sandbox/shim"
)

const claimMark = "ambit-session"

// A temporary is a session's private folder. It is the zero value on a host that has nowhere to make one.
type temporary struct {
	root    string
	scratch string // the commands' TMPDIR
	shims   string // first in their PATH
	lock    *os.File
}

func temporaryPlaces(preferred, home string) []string {
	places := []string{preferred, "/tmp", "/var/tmp", "/dev/shm", home + "/.cache", home}
	places = append(places, "/run", fmt.Sprint("/run/user/", os.Geteuid()))
	return slices.DeleteFunc(places, func(dir string) bool {
		return !filepath.IsAbs(dir) || fspath.CheckMounts(dir) != nil
	})
}

// Sweep removes the temporary folders that this user's killed sessions left anywhere, and tells of files that it keeps.
func Sweep(getenv func(string) string, tell func(notice string)) {
	private.SweepMemory(getenv, tell)
	for _, dir := range temporaryPlaces(getenv("TMPDIR"), getenv("HOME")) {
		sweep(dir, tell)
	}
}

// bestFirst yields places with room before the others, and among them those from which programs can run, as
// `go run` and many installers need. It looks at no more places than it must, as one may be a dead mount.
func bestFirst(places []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		unfit := func(dir string) bool { return private.LacksSpace(dir) || noExec(dir) }
		for _, skip := range []func(string) bool{unfit, private.LacksSpace, func(string) bool { return false }} {
			for _, dir := range places {
				if !skip(dir) && !yield(dir) {
					return
				}
			}
		}
	}
}

// TemporaryPlace is the best place for temporary files.
func TemporaryPlace(getenv func(string) string) (place string) {
	for place = range bestFirst(temporaryPlaces(getenv("TMPDIR"), getenv("HOME"))) {
		break
	}
	return place
}

// temporary returns the session's folder. It makes one for the first command, and another if that one's disk has
// filled since. The old one stays until Close, for what is still running.
func (r *Runner) temporary() (temporary, error) {
	r.making.Lock()
	defer r.making.Unlock()
	getenv := func(name string) string { return lookup(r.opts.Env, name) }
	var old temporary
	if len(r.made) > 0 {
		old = r.made[len(r.made)-1]
		if !private.LacksSpace(old.root) || r.opts.TempRoot != "" {
			return old, nil
		}
		if private.LacksSpace(TemporaryPlace(getenv)) || !old.light() {
			return old, nil
		}
	}
	t, err := makeTemporary(r.opts.TempRoot, getenv("TMPDIR"), getenv("HOME"))
	if t.root == "" {
		return old, err
	}
	if old.root != "" && os.CopyFS(t.scratch, os.DirFS(old.scratch)) != nil {
		private.RemoveTree(t.root)
		_ = t.lock.Close()
		return old, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.made = append(r.made, t); !r.closed {
		r.background.Go(func() { sweep(filepath.Dir(t.root), r.opts.Warn) })
	}
	return t, nil
}

// light reports whether the commands' files are small enough to copy to a new folder. If not, they may be what filled
// the disk, so they must stay where a command can find and remove them.
func (t temporary) light() bool {
	const perFile = 4 << 10
	left := int64(4 << 20)
	_ = filepath.WalkDir(t.scratch, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // the copy will fail
		}
		if info, err := entry.Info(); err == nil {
			left -= info.Size() + perFile
		}
		if left < 0 {
			return fs.SkipAll
		}
		return nil
	})
	return left >= 0
}

// temporaryPrefix begins the name of a session's folder. No command may make a folder of such a name, so the zeros
// set it apart from names that people choose, such as ambit-2 or ambit-20260301.
const temporaryPrefix = private.ScratchPrefix + "0000"

func makeTemporary(only, preferred, home string) (temporary, error) {
	places := temporaryPlaces(preferred, home)
	if only != "" {
		places = []string{only}
	}
	for dir := range bestFirst(places) {
		root, err := os.MkdirTemp(dir, temporaryPrefix)
		if err != nil {
			continue
		}
		root = fspath.Real(root)
		t := temporary{root: root, scratch: private.Scratch(root).Temp(), shims: private.Scratch(root).Bin()}
		if errors.Join(os.Mkdir(t.scratch, 0o700), os.Mkdir(t.shims, 0o700)) != nil {
			private.RemoveTree(root)
			continue
		}
		if err := t.linkShims(); err != nil {
			private.RemoveTree(root)
			if private.Unwritable(err) {
				continue
			}
			return temporary{}, err
		}
		t.claim()
		return t, nil
	}
	return temporary{}, nil
}

// linkShims makes links to ambit's binary under the names of sudo and similar programs. Unlike a copy, a link works
// even if the folder is mounted noexec.
func (t temporary) linkShims() error {
	binary, err := os.Executable()
	for _, name := range shim.Doors() {
		if err == nil && systemProgram(name) != "" {
			err = os.Symlink(binary, t.shims+"/"+name)
		}
	}
	return err
}

// systemProgram finds name where only root can have put it, or returns "".
func systemProgram(name string) string {
	for _, dir := range []string{"/run/wrappers/bin", "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"} {
		if info, err := os.Stat(dir + "/" + name); err == nil && info.Mode().IsRegular() {
			return dir + "/" + name
		}
	}
	return ""
}

// claim locks the folder for as long as this process lives, and only then marks it as one to sweep.
// The lock keeps systemd-tmpfiles away too. Where there are no locks, the folder is never swept.
func (t *temporary) claim() {
	if t.lock = lockFolder(t.root); t.lock != nil {
		_ = os.WriteFile(t.root+"/"+claimMark, []byte(claimant()), 0o600)
	}
}

// claimant returns the content of the mark, which is this host's name. Over NFS, other hosts do not see a folder's
// lock, so each host sweeps only its own folders.
func claimant() string {
	host, _ := os.Hostname()
	return host + "\n"
}

// lockFolder returns nil if another holds the lock, or name is not a folder that is this user's alone.
func lockFolder(name string) *os.File {
	f, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	var stat unix.Stat_t
	fd := int(f.Fd())
	if unix.Fstat(fd, &stat) != nil || int(stat.Uid) != os.Geteuid() || stat.Mode&0o077 != 0 ||
		unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil {
		_ = f.Close()
		return nil
	}
	return f
}

// sweep removes from dir the folders that this user's killed sessions left, and tells of files that it keeps.
func sweep(dir string, tell func(notice string)) {
	for _, name := range namesIn(dir) {
		if strings.TrimRight(name, "0123456789") != private.ScratchPrefix {
			continue
		}
		root := filepath.Join(dir, name)
		if info, err := os.Lstat(root + "/" + claimMark); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if lock := lockFolder(root); lock != nil {
			if mark, _ := os.ReadFile(root + "/" + claimMark); string(mark) == claimant() {
				private.Scratch(root).Release(tell)
			}
			_ = lock.Close()
		}
	}
}

// namesIn lists a folder, as far as it can be read.
func namesIn(dir string) []string {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0)
	return names
}
