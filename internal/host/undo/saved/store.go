package saved

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// DefaultBudget is how many bytes a store holds unless it is told otherwise.
	DefaultBudget = 1 << 30
	// SidePrefix and a uid name a folder at the top of a file system. It holds that user's links to files
	// removed there, and must be closed to the agent as the store is.
	SidePrefix = ".ambit-undo-"
)

// ErrBusy says that a part is still being written, or is being restored by another process.
var ErrBusy = errors.New("a running command or undo is still using the saved state")

// A Store is a folder of parts.
type Store struct {
	Dir    string
	Budget int64 // in bytes; zero means DefaultBudget
}

// A Ref names a part.
type Ref struct {
	Store   string `json:"store"`
	Session string `json:"session"`
	ID      string `json:"id"`
	UID     int    `json:"uid"` // the store's owner
	// Key, if there is one, encrypts the part, which then holds no links. Parts share the bases of differences only
	// if they have the same key, so use one key for a session.
	Key []byte `json:"key,omitempty"`
}

// NewKey returns a random key for Options.Key.
func NewKey() []byte {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret)
	return secret
}

func (s Store) budget() int64 { return cmp.Or(s.Budget, DefaultBudget) }

// Prepare makes the store if it is missing, and checks that it is this user's alone. Writers do that themselves;
// call it to choose between places, or before Landlock closes the folder above.
func (s Store) Prepare() error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	return cmp.Or(checkPrivate(s.Dir, os.Geteuid()), unix.Access(s.Dir, unix.W_OK))
}

func checkPrivate(dir string, uid int) error {
	var stat unix.Stat_t
	if err := unix.Lstat(dir, &stat); err != nil {
		return &fs.PathError{Op: "lstat", Path: dir, Err: err}
	}
	if s := StatOf(&stat); !s.IsDir() || int(s.UID) != uid || s.Mode&0o077 != 0 {
		return fmt.Errorf("%s must be a folder of user %d with mode 0700, and no link", dir, uid)
	}
	return nil
}

func checkNames(names ...string) error {
	for _, name := range names {
		if name == "" || name[0] == '.' || strings.ContainsRune(name, '/') {
			return fmt.Errorf("%q is not the name of a session or part", name)
		}
	}
	return nil
}

// lockFolder takes a flock, which lasts until the file is closed.
func lockFolder(dir string, how int) (*os.File, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX|how)
	}
	if err == nil {
		return f, nil
	}
	f.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrBusy
	}
	return nil, err
}

// Drop removes a part with all that it holds. A part that is gone already is no error.
func (s Store) Drop(session, id string) error {
	if err := cmp.Or(checkNames(session, id), checkPrivate(s.Dir, os.Geteuid())); err != nil {
		return unlessMissing(err)
	}
	dir := filepath.Join(s.Dir, session, id)
	lock, err := lockFolder(dir, unix.LOCK_NB)
	if err != nil {
		return unlessMissing(err)
	}
	defer lock.Close()
	// The log goes first, so that a part that is half removed counts as gone.
	if err := unlessMissing(os.Remove(filepath.Join(dir, "log"))); err != nil {
		return err
	}
	for _, side := range sidesOf(dir) {
		if checkPrivate(side, os.Geteuid()) == nil {
			if err := os.RemoveAll(filepath.Join(side, id)); err != nil {
				return err
			}
			_ = os.Remove(side) // if it is empty
		}
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	entries, _ := os.ReadDir(filepath.Dir(dir))
	if !slices.ContainsFunc(entries, fs.DirEntry.IsDir) {
		for _, pointer := range entries {
			_ = os.Remove(filepath.Join(s.Dir, session, pointer.Name()))
		}
		_ = os.Remove(filepath.Dir(dir))
	}
	return nil
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func sidesOf(dir string) []string {
	names, _ := os.ReadFile(filepath.Join(dir, "sides"))
	return strings.FieldsFunc(string(names), func(r rune) bool { return r == 0 })
}

// A PartInfo describes a part in a store.
type PartInfo struct {
	Session, ID string
	Bytes       int64
	Written     time.Time
}

// Parts lists the store's parts, oldest first.
func (s Store) Parts() ([]PartInfo, error) {
	if err := checkPrivate(s.Dir, os.Geteuid()); err != nil {
		return nil, unlessMissing(err)
	}
	sessions, err := os.ReadDir(s.Dir)
	var parts []PartInfo
	for _, session := range sessions {
		entries, _ := os.ReadDir(filepath.Join(s.Dir, session.Name()))
		for _, entry := range entries {
			if !entry.IsDir() {
				continue
			}
			dir := filepath.Join(s.Dir, session.Name(), entry.Name())
			p := PartInfo{Session: session.Name(), ID: entry.Name(), Bytes: readCount(filepath.Join(dir, "size"))}
			if info, err := os.Lstat(filepath.Join(dir, "log")); err == nil {
				p.Written = info.ModTime()
			}
			parts = append(parts, p)
		}
	}
	slices.SortFunc(parts, func(a, b PartInfo) int {
		return cmp.Or(a.Written.Compare(b.Written), cmp.Compare(a.ID, b.ID))
	})
	return parts, err
}

// Usage returns how many bytes the store holds, side folders included.
func (s Store) Usage() (bytes int64, err error) {
	parts, err := s.Parts()
	for _, p := range parts {
		bytes += p.Bytes
	}
	return bytes, err
}

// DropLater removes the parts of a session that were written after a time.
func (s Store) DropLater(session string, after time.Time) error {
	return s.dropIf(func(p PartInfo) bool { return p.Session == session && p.Written.After(after) })
}

func (s Store) dropIf(unwanted func(PartInfo) bool) error {
	parts, err := s.Parts()
	for _, p := range parts {
		if unwanted(p) {
			err = errors.Join(err, s.Drop(p.Session, p.ID))
		}
	}
	return err
}

// charge adds to the store's running total, and drops the oldest parts once that passes the budget. The total is
// never too low, and is corrected only then, so that most commands list nothing.
func (s Store) charge(bytes int64) {
	lock, err := lockFolder(s.Dir, 0)
	if err != nil {
		return
	}
	defer lock.Close()
	ledger := filepath.Join(s.Dir, ".used")
	used := readCount(ledger) + bytes
	if used > s.budget() {
		parts, _ := s.Parts()
		used = 0
		for _, p := range parts {
			used += p.Bytes
		}
		for _, p := range parts {
			if used > s.budget()/10*9 && s.Drop(p.Session, p.ID) == nil {
				used -= p.Bytes
			}
		}
	}
	writeCount(ledger, used)
}

func readCount(name string) int64 {
	if data, _ := os.ReadFile(name); len(data) == 8 {
		return int64(binary.LittleEndian.Uint64(data))
	}
	return 0
}

// writeCount writes in place, which needs no room on a full disk.
func writeCount(name string, n int64) {
	if f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = f.Write(binary.LittleEndian.AppendUint64(nil, uint64(max(n, 0))))
		f.Close()
	}
}
