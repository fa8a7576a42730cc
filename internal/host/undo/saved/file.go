package saved

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A File is a name as its caller has resolved it. The descriptors stay the caller's, and must be open until Done.
type File struct {
	Path string       // absolute and clean, with no symbolic link before the last part
	Dir  int          // the folder that holds it, or -1 if it was reached by FD alone
	Name string       // in Dir
	FD   int          // the file itself (O_PATH will do), or -1
	Stat *unix.Stat_t // nil if there is no such file
}

// An ID tells an inode from the others that exist at the same time.
type ID struct{ Dev, Ino uint64 }

// A Stat is an inode's state. Times are nanoseconds since 1970.
type Stat struct {
	ID
	Mode, UID, GID     uint32
	Links, Device      uint64
	Size, Mtime, Ctime int64
}

// An Attr is an extended attribute.
type Attr struct{ Name, Value string }

// StatOf converts the kernel's form.
//
//nolint:unconvert // The fields' types differ between systems.
func StatOf(s *unix.Stat_t) Stat {
	return Stat{
		ID: ID{uint64(s.Dev), s.Ino}, Mode: uint32(s.Mode), UID: s.Uid, GID: s.Gid,
		Links: uint64(s.Nlink), Device: uint64(s.Rdev), Size: s.Size, Mtime: s.Mtim.Nano(), Ctime: s.Ctim.Nano(),
	}
}

// Kind returns the file's type, as one of unix.S_IFREG and its like.
func (s Stat) Kind() uint32 { return s.Mode & unix.S_IFMT }

// IsDir reports a folder.
func (s Stat) IsDir() bool { return s.Kind() == unix.S_IFDIR }

// IsRegular reports an ordinary file.
func (s Stat) IsRegular() bool { return s.Kind() == unix.S_IFREG }

// SameAccess reports the same type, mode and owner.
func (s Stat) SameAccess(o Stat) bool { return s.Mode == o.Mode && s.UID == o.UID && s.GID == o.GID }

// Alike reports the same type, mode, owner, size and time of modification.
func (s Stat) Alike(o Stat) bool { return s.SameAccess(o) && s.Size == o.Size && s.Mtime == o.Mtime }

// A Finder resolves paths without following any symbolic link. It keeps the last folder open, so a File that it
// returns is good until the next call. The zero value is ready for use.
type Finder struct {
	path string
	dir  int
	stat *unix.Stat_t // of dir, once Owner has looked
}

// Find looks at a name. A missing file is no error, but a missing folder is.
func (f *Finder) Find(name string) (File, error) {
	file, err := f.Free(name)
	if err != nil {
		return file, err
	}
	return file.Again()
}

// Free is Find for a name that is known to be free.
func (f *Finder) Free(name string) (File, error) {
	parent, base := split(name)
	if parent != f.path {
		f.Close()
		dir, err := openFolder(parent)
		if err != nil {
			return File{}, &fs.PathError{Op: "open", Path: parent, Err: err}
		}
		f.path, f.dir, f.stat = parent, dir, nil
	}
	return File{Path: name, Dir: f.dir, Name: base, FD: -1}, nil
}

// split is path.Dir and path.Base for a clean absolute path, which need not be cleaned again.
func split(name string) (folder, base string) {
	end := strings.LastIndexByte(name, '/')
	return cmp.Or(name[:max(end, 0)], "/"), cmp.Or(name[end+1:], "/")
}

// OwnedBy reports whether the open folder belongs to a user.
func (f *Finder) OwnedBy(uid uint32) bool {
	if f.stat == nil {
		stat := new(unix.Stat_t)
		if unix.Fstat(f.dir, stat) != nil {
			return false
		}
		f.stat = stat
	}
	return f.stat.Uid == uid
}

// Close lets go of the open folder. Call it too after moving or removing a folder.
func (f *Finder) Close() {
	if f.path != "" {
		_ = unix.Close(f.dir)
		f.path = ""
	}
}

// walkTo opens a folder one name at a time, which works on every system and for paths of any length.
func walkTo(folder string) (int, error) {
	dir, err := unix.Open("/", folderFlags, 0)
	for name := range strings.FieldsFuncSeq(folder, func(r rune) bool { return r == '/' }) {
		if err != nil {
			break
		}
		parent := dir
		dir, err = unix.Openat(parent, name, folderFlags|unix.O_NOFOLLOW, 0)
		_ = unix.Close(parent)
	}
	return dir, err
}

// Again returns the name with what is there now.
func (f File) Again() (File, error) {
	f.Stat = new(unix.Stat_t)
	var err error
	if f.Dir == -1 {
		err = unix.Fstat(f.FD, f.Stat)
	} else {
		err = unix.Fstatat(f.Dir, f.Name, f.Stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		f.Stat = nil
	}
	if errors.Is(err, unix.ENOENT) {
		err = nil
	}
	return f, err
}

// Open opens the very inode that Stat describes, and never waits for it.
func (f File) Open(flags int) (*os.File, error) {
	dir, name := f.Dir, f.Name
	if dir == -1 {
		dir, name = unix.AT_FDCWD, descriptorPath(f.FD)
	} else {
		flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	var now unix.Stat_t
	if err := unix.Fstat(fd, &now); err != nil || now.Ino != f.Stat.Ino {
		_ = unix.Close(fd)
		return nil, errors.New("it was replaced meanwhile")
	}
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0) // or package os would try to poll it
	return os.NewFile(uintptr(fd), f.Path), nil
}

// Target returns a symbolic link's text.
func (f File) Target() (string, error) {
	text := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(f.Dir, f.Name, text)
	return string(text[:max(n, 0)]), err
}

// Attrs returns the extended attributes, sorted by name.
func (f File) Attrs() ([]Attr, error) {
	if hasNoAttrs(f) {
		return nil, nil
	}
	name, list, get := f.Path, unix.Llistxattr, unix.Lgetxattr
	if f.Dir == -1 {
		name, list, get = descriptorPath(f.FD), unix.Listxattr, unix.Getxattr
	} else if len(name) >= unix.PathMax {
		name = f.Pinned()
	}
	size, err := list(name, nil)
	if errors.Is(err, unix.ENOTSUP) || err == nil && size == 0 {
		return nil, nil
	}
	const most = 64 << 10
	names, value := make([]byte, most), make([]byte, most)
	if size, err = list(name, names); err != nil {
		return nil, err
	}
	var attrs []Attr
	for key := range bytes.FieldsFuncSeq(names[:size], func(r rune) bool { return r == 0 }) {
		n, err := get(name, string(key), value)
		if err != nil {
			return nil, err
		}
		attrs = append(attrs, Attr{string(key), string(value[:n])})
	}
	slices.SortFunc(attrs, func(a, b Attr) int { return strings.Compare(a.Name, b.Name) })
	return attrs, nil
}
