// Package safefile reads and replaces regular files by their real names, as package fspath resolves them. It follows
// no link, never waits on a pipe or device, and leaves no file half written.
//
// Load returns a file's Content. Write takes that Content back together with the new data, and fails with ErrChanged
// if the file has changed in between. A Rescue is a folder that keeps both versions during a write that a crash could
// damage. A program that uses one should call its Check method when it starts.
package safefile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/mounts"
)

// remoteBlock is the most bytes that one read asks of a remote mount. A larger read over a slow link could time out,
// and look like a dead mount.
const remoteBlock = 128 << 10

// ErrTooLarge is Load's error for a file past the limit.
var ErrTooLarge = errors.New("the file is too large")

// A KindError says what a file is, when it is not a regular one.
type KindError string

func (k KindError) Error() string { return "it is a " + string(k) + ", not a regular file" }

func regular(st *unix.Stat_t) error {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return nil
	case unix.S_IFDIR:
		return KindError("folder")
	case unix.S_IFIFO:
		return KindError("named pipe")
	case unix.S_IFSOCK:
		return KindError("socket")
	case unix.S_IFLNK:
		return KindError("link")
	default:
		return KindError("device")
	}
}

// A Dir is an open folder.
type Dir struct {
	file    *os.File
	fd      int
	remotes mounts.Remotes
}

// OpenDir opens the folder with the real name given.
func OpenDir(name string) (*Dir, error) {
	f, err := fspath.Open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err == nil {
		return &Dir{f, int(f.Fd()), mounts.CurrentRemotes()}, nil
	}
	if !errors.Is(err, fs.ErrPermission) || name == filepath.Dir(name) {
		return nil, err
	}
	parent, err := OpenDir(filepath.Dir(name)) // it may still be one that can be entered
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	fd, err := parent.openat(filepath.Base(name), searchOnly|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return &Dir{os.NewFile(uintptr(fd), name), fd, parent.remotes}, nil
}

// Close releases the folder.
func (d *Dir) Close() error { return d.file.Close() }

// OpenListed opens for reading a file that a listing of d showed to be regular.
func (d *Dir) OpenListed(name string) (*File, error) { return d.openListed(name, unix.O_RDONLY) }

// remote returns the remote mount that holds the entry, or nil.
func (d *Dir) remote(name string) *mounts.Remote {
	if len(d.remotes) == 0 {
		return nil
	}
	return d.remotes.Of(filepath.Join(d.file.Name(), name))
}

func (d *Dir) openListed(name string, flag int) (*File, error) {
	remote := d.remote(name)
	open := func() (*File, error) { return d.openRegular(name, flag) }
	f, err := mounts.Call(remote, open, func(f *File) { _ = f.Close() })
	if err == nil {
		f.remote = remote
	}
	return f, err
}

func (d *Dir) openRegular(name string, flag int) (*File, error) {
	fd, err := d.openat(name, flag|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	f := &File{fd: fd}
	if err = unix.Fstat(fd, &f.stat); err == nil {
		err = regular(&f.stat)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// open checks the file's type before it opens it, because just opening some devices has an effect.
func (d *Dir) open(name string, flag int) (*File, error) {
	st, err := mounts.Call(d.remote(name), func() (st unix.Stat_t, err error) {
		err = unix.Fstatat(d.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW)
		return st, err
	}, nil)
	if err != nil {
		return nil, err
	}
	if err := regular(&st); err != nil {
		return nil, err
	}
	if flag != unix.O_RDONLY && st.Mode&0o222 == 0 {
		return nil, ErrReadOnly
	}
	return d.openListed(name, flag)
}

func (d *Dir) openat(name string, flag int, perm uint32) (int, error) {
	return uninterrupted(func() (int, error) {
		return unix.Openat(d.fd, name, flag|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NOCTTY, perm)
	})
}

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

// A File is an open regular file. It is not an os.File, which would wait for
// ever on the likes of /proc/kmsg.
type File struct {
	fd     int
	stat   unix.Stat_t
	remote *mounts.Remote
	proxy  *proxy // stands in for fd, if it is set
}

// Open opens the regular file with the real name given, for reading.
func Open(name string) (*File, error) {
	d, err := OpenDir(filepath.Dir(name))
	if err != nil {
		return nil, err
	}
	defer d.Close()
	return d.open(filepath.Base(name), unix.O_RDONLY)
}

// Kind tells a folder, a link and a regular file apart. It follows no link, even in the folders above.
func Kind(name string) (fs.FileMode, error) {
	d, err := OpenDir(filepath.Dir(name))
	if err != nil {
		return 0, err
	}
	defer d.Close()
	var st unix.Stat_t
	if err := unix.Fstatat(d.fd, filepath.Base(name), &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return 0, err
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return 0, nil
	case unix.S_IFDIR:
		return fs.ModeDir, nil
	case unix.S_IFLNK:
		return fs.ModeSymlink, nil
	}
	return fs.ModeIrregular, nil
}

// Size is the length that the file claimed when it was opened: 0 for most of /proc.
func (f *File) Size() int64 { return f.stat.Size }

// Read implements io.Reader. If the file has nothing more to give for now, Read returns io.EOF and does not wait.
func (f *File) Read(p []byte) (int, error) {
	if f.proxy != nil {
		return f.proxy.Read(p)
	}
	n, err := f.readInto(p, func(b []byte) (int, error) { return unix.Read(f.fd, b) })
	if errors.Is(err, unix.EAGAIN) || err == nil && n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return max(n, 0), err
}

// readInto reads into p. On a remote mount it reads through a separate buffer, because an abandoned read could write
// to p later.
func (f *File) readInto(p []byte, read func([]byte) (int, error)) (int, error) {
	if f.remote == nil {
		return uninterrupted(func() (int, error) { return read(p) })
	}
	own := make([]byte, min(len(p), remoteBlock))
	n, err := uninterrupted(func() (int, error) {
		return mounts.Call(f.remote, func() (int, error) { return read(own) }, nil)
	})
	return copy(p, own[:max(n, 0)]), err
}

func (f *File) seek(offset int64, whence int) (int64, error) {
	if f.proxy != nil {
		return f.proxy.Seek(offset, whence) // It knows no holes.
	}
	return mounts.Call(f.remote, func() (int64, error) { return unix.Seek(f.fd, offset, whence) }, nil)
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	if f.proxy != nil {
		return f.proxy.ReadAt(p, offset)
	}
	for n < len(p) {
		at := offset + int64(n)
		got, err := f.readInto(p[n:], func(b []byte) (int, error) { return unix.Pread(f.fd, b, at) })
		if got <= 0 {
			return n, cmp.Or(err, io.EOF)
		}
		n += got
	}
	return n, nil
}

// HasHole reports whether the file is sparse. Call it before the first Read.
func (f *File) HasHole() bool {
	hole, err := f.seek(0, unix.SEEK_HOLE)
	return err == nil && f.Rewind() == nil && hole < f.Size()
}

// SkipHole makes the next Read start after the hole that it would start in, if any.
func (f *File) SkipHole() {
	at, err := f.seek(0, io.SeekCurrent)
	if err != nil || at >= f.Size() {
		return
	}
	if _, err := f.seek(at, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
		_, _ = f.seek(f.Size(), io.SeekStart) // If this fails, the hole is read.
	}
}

// Rewind makes the next Read start from the beginning.
func (f *File) Rewind() error {
	_, err := f.seek(0, io.SeekStart)
	return err
}

// Close releases the file. Call it once.
func (f *File) Close() error {
	if f.proxy != nil {
		return f.proxy.Close()
	}
	if f.remote == nil {
		return unix.Close(f.fd)
	}
	f.remote.Release(func() { _ = unix.Close(f.fd) }) // What was written has been synced.
	return nil
}

func (f *File) readAll(limit int) ([]byte, error) {
	var b bytes.Buffer
	if f.Size() <= int64(limit) {
		b.Grow(int(f.Size()) + bytes.MinRead)
		if _, err := b.ReadFrom(io.LimitReader(f, int64(limit)+1)); err != nil || b.Len() <= limit {
			return b.Bytes(), err
		}
	}
	return nil, fmt.Errorf("%w (the limit is %d MiB)", ErrTooLarge, limit>>20)
}

// Content is what a file holds. The zero value is a file that does not exist.
type Content struct {
	Exists bool
	Data   []byte
}

// Load reads a whole file of at most limit bytes. A missing file is no error.
func Load(name string, limit int) (Content, error) { return LoadFrom(Open, name, limit) }

// LoadFrom is Load with another way to open the file.
func LoadFrom(open func(name string) (*File, error), name string, limit int) (Content, error) {
	f, err := open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return Content{}, nil
	}
	if err != nil {
		return Content{}, err
	}
	defer f.Close()
	data, err := f.readAll(limit)
	return Content{Exists: true, Data: data}, err
}
