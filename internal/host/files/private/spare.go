package private

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ambit/internal/host/files/fspath"
)

// A spare folder stands in for a data folder that cannot be written. Its name follows from the user and the data
// folder, so that any later ambit finds it, whatever its variables. It exists only while it holds something.
const sparePrefix = "ambit-spare-"

// sharedMemory is the one place where a spare folder takes a random name if another user has taken the usual one.
// That means listing the place, which would be slow in a crowded /tmp.
const sharedMemory = "/dev/shm"

// sparePlaces lists where a spare folder may be. Places that survive a restart come first, and those that a logout may
// clear come last.
func sparePlaces() []string {
	return []string{"/var/tmp", "/run", "/tmp", sharedMemory, fmt.Sprint("/run/user/", os.Geteuid())}
}

// SparePatterns returns patterns that match every spare folder. They must be protected, because whoever could make
// such a folder could add to the audit log.
func SparePatterns() (patterns []string) {
	for _, place := range sparePlaces() {
		patterns = append(patterns, fspath.Real(place)+"/"+sparePrefix+"*")
	}
	return patterns
}

// SharedMemory lists /dev/shm, unless it is missing or holds a spare folder of this user's.
func SharedMemory() []string {
	found, _ := filepath.Glob(sharedMemory + "/" + sparePrefix + "*")
	if _, err := os.Stat(sharedMemory); err != nil || slices.ContainsFunc(found, isSpare) {
		return nil
	}
	return []string{sharedMemory}
}

func spareName(data string) string {
	sum := sha256.Sum256([]byte(data))
	return fmt.Sprintf("%s%d-%x", sparePrefix, os.Geteuid(), sum[:8])
}

// trusted reports whether only this user can have filled the folder, and no other user can replace it.
func trusted(dir string, info fs.FileInfo) bool {
	if !info.IsDir() || info.Mode().Perm()&0o077 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return false
	}
	place, err := os.Stat(filepath.Dir(dir))
	return err == nil && (place.Mode().Perm()&0o022 == 0 || place.Mode()&fs.ModeSticky != 0)
}

func isSpare(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && trusted(dir, info)
}

// Spares lists the spare folders of a data folder. What they hold may be used only within WithSpares or Spill.
func Spares(data string) (dirs []string) {
	name := spareName(data)
	var candidates []string
	for _, place := range sparePlaces() {
		candidates = append(candidates, place+"/"+name)
	}
	entries, _ := os.ReadDir(sharedMemory) // not every host has it
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), name+"-") {
			candidates = append(candidates, sharedMemory+"/"+entry.Name())
		}
	}
	var seen []fs.FileInfo // /var/tmp may be another name for /tmp
	for _, dir := range candidates {
		info, err := os.Lstat(dir)
		same := func(other fs.FileInfo) bool { return os.SameFile(info, other) }
		if err == nil && trusted(dir, info) && !slices.ContainsFunc(seen, same) {
			dirs, seen = append(dirs, dir), append(seen, info)
		}
	}
	return dirs
}

// WithSpares runs use with the spare folders of data locked, and then removes those that are empty.
func WithSpares(data string, use func(dirs []string) error) error {
	var dirs []string
	for _, dir := range Spares(data) {
		open := func() (*os.File, error) {
			if !isSpare(dir) {
				return nil, fs.ErrNotExist
			}
			return os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
		}
		held, err := lock(open, syscall.LOCK_EX, LockTimeout)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		defer held.Unlock()
		if isSpare(dir) { // it cannot go while it is locked, but may have been replaced just before
			defer os.Remove(dir)
			dirs = append(dirs, dir)
		}
	}
	return use(dirs)
}

// ErrNoSpare means that no place for a spare folder can be written.
var ErrNoSpare = errors.New("there is no room in /var/tmp, /run, /tmp or /dev/shm either")

// Spill is WithSpares for a writer. It offers one folder after another as target, making them as need be, until
// write succeeds, and returns that one.
func Spill(data string, write func(dirs []string, target string) error) (string, error) {
	var failure error
	errGone := errors.New("the spare folder has gone")
	try := func(target string) error {
		return WithSpares(data, func(dirs []string) error {
			if !slices.Contains(dirs, target) {
				return errGone
			}
			err := write(dirs, target)
			failure = cmp.Or(failure, err)
			return err
		})
	}
	for _, target := range Spares(data) {
		if err := try(target); err == nil || errors.Is(err, ErrLocked) {
			return target, err
		}
	}
	for _, place := range sparePlaces() {
		err := errGone
		// Another process may remove the folder, as an empty one, before it is locked.
		for tries := 0; tries < 20 && errors.Is(err, errGone) && !LacksSpace(place); tries++ {
			target := makeSpare(place, data)
			if err = try(target); err == nil || errors.Is(err, ErrLocked) {
				return target, err
			}
		}
	}
	return "", errors.Join(ErrNoSpare, failure)
}

// makeSpare tries to make a spare folder and returns its name. WithSpares finds out later whether that worked.
func makeSpare(place, data string) string {
	dir := place + "/" + spareName(data)
	if place == sharedMemory && taken(dir) {
		dir, _ = os.MkdirTemp(place, spareName(data)+"-")
	} else {
		_ = create(dir)
	}
	return dir
}

func taken(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && !trusted(dir, info)
}

// SparePlace is where the next records would go if data could not be written, or "". It leaves nothing there.
func SparePlace(data string) string {
	for _, place := range slices.Concat(Spares(data), sparePlaces()) {
		if !LacksSpace(place) && (place == sharedMemory || !taken(place+"/"+spareName(data))) {
			return place
		}
	}
	return ""
}

// DescribeSpare names a spare folder or its place, and says if what it holds is at risk.
func DescribeSpare(dir string) string {
	if inMemory(dir) {
		return dir + " (in memory, so a restart loses them)"
	}
	return dir
}

// SpillNotice tells the user why the data folder cannot be written, and which spare folder is used instead.
func SpillNotice(data, spare string, cause error) string {
	if errno, ok := errors.AsType[syscall.Errno](cause); ok {
		cause = errno
	}
	if plainer := CheckSpace(data); Unwritable(plainer) {
		cause = plainer
	}
	return fmt.Sprintf("%s cannot be written: %v. Sessions and audit records wait in %s, and move back when it can.",
		data, cause, DescribeSpare(spare))
}
