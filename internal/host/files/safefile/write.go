package safefile

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
)

// Write's refusals. The file is untouched after either.
var (
	ErrChanged  = errors.New("the file has changed in the meantime")
	ErrReadOnly = errors.New("its mode makes the file read-only")
)

var (
	errNoTwin    = errors.New("the file's owner, mode or attributes cannot be copied")
	errTorn      = errors.New("the old content could not be written back")
	errNoUnnamed = errors.New("a file cannot be written before it has a name")
)

// Write makes the file with the real name given hold data, if it still holds from.
//
// A new file and its missing folders get the modes that the umask leaves. An old
// one is written in place, so it keeps its inode, and with that its mode, owner,
// links, extended attributes and the containers that have it mounted.
//
// If ready is not nil, it is called once the file is known to be writable and
// before anything changes; its error ends the write.
func Write(name string, from Content, data []byte, ready func() error) error {
	return Rescue("").WriteUntil(context.Background(), name, from, data, ready)
}

// write calls commit before each step that could make the first visible change. An error from commit ends the write.
func (r Rescue) write(name string, from Content, data []byte, ready, commit func() error) error {
	if !from.Exists {
		if _, err := fspath.Lstat(name); err == nil {
			return ErrChanged
		} else if fspath.IsUnresponsive(err) {
			return err
		}
		if err := ready(); err != nil {
			return err
		}
		return create(name, data, commit)
	}
	d, err := OpenDir(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer d.Close()
	base := filepath.Base(name)
	old, err := d.openUnchanged(base, from.Data)
	if err != nil {
		return err
	}
	_ = old.Close()
	if err := ready(); err != nil {
		return err
	}
	if old, err = d.openUnchanged(base, from.Data); err != nil { // ready may have taken a while
		return err
	}
	defer old.Close()
	if done, err := d.rewriteAside(base, old, from.Data, data, commit); done {
		return err
	}
	return r.overwrite(name, old, from.Data, data, commit)
}

func (d *Dir) openUnchanged(name string, want []byte) (*File, error) {
	f, err := d.open(name, unix.O_RDWR)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrChanged
	}
	if err != nil {
		return nil, err
	}
	got, err := f.readAll(len(want))
	if errors.Is(err, ErrTooLarge) || err == nil && !bytes.Equal(got, want) {
		err = ErrChanged
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func create(name string, data []byte, commit func() error) error {
	d, err := makeDirs(filepath.Dir(name), commit)
	if err != nil {
		return err
	}
	defer d.Close()
	base := filepath.Base(name)
	fill := func(f *File) error {
		if err := f.fill(data); err != nil {
			return err
		}
		return commit()
	}
	if err := d.createUnnamed(base, 0o666, fill); !errors.Is(err, errNoUnnamed) {
		d.sync()
		return err
	}
	return d.withTemp(0o666, fill, func(tempName string) error {
		if unix.Linkat(d.fd, tempName, d.fd, base, 0) == nil { // unlike a rename, it replaces nothing
			return nil
		}
		if unix.Fstatat(d.fd, base, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) == nil {
			return ErrChanged
		}
		return unix.Renameat(d.fd, tempName, d.fd, base) // a file system without hard links
	})
}

func makeDirs(name string, commit func() error) (*Dir, error) {
	d, err := OpenDir(name)
	if !errors.Is(err, fs.ErrNotExist) || name == filepath.Dir(name) {
		return d, err
	}
	parent, err := makeDirs(filepath.Dir(name), commit)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := commit(); err != nil {
		return nil, err
	}
	if err := unix.Mkdirat(parent.fd, filepath.Base(name), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	parent.sync()
	return OpenDir(name)
}

// withTemp makes a temporary file in d, has fill write it, passes its name to use, and removes it. The name is one
// that no pattern such as "*.conf" would match.
func (d *Dir) withTemp(perm uint32, fill func(*File) error, use func(name string) error) error {
	name := ".ambit-" + rand.Text()[:12] + ".tmp"
	err := d.createUnnamed(name, perm, fill)
	if errors.Is(err, errNoUnnamed) {
		var fd int
		if fd, err = d.openat(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm); err != nil {
			return err
		}
		err = fill(&File{fd: fd})
		_ = unix.Close(fd)
	}
	if err == nil {
		err = use(name)
	}
	_ = unix.Unlinkat(d.fd, name, 0)
	d.sync()
	return err
}

// sync makes d's entries durable where it can; the change has been made either way.
func (d *Dir) sync() {
	if fd, err := d.openat(".", unix.O_RDONLY, 0); err == nil {
		_ = unix.Fsync(fd)
		_ = unix.Close(fd)
	}
}

// rewriteAside changes old in place. A crash could leave such a write half done, so a durable copy with the new
// content (the twin) takes the file's name until the write is over. If that is not possible, nothing has changed and
// done is false.
func (d *Dir) rewriteAside(name string, old *File, from, data []byte, commit func() error) (done bool, err error) {
	if old.stat.Nlink != 1 {
		return false, nil
	}
	var alike bool
	err = d.withTemp(0o600, func(twin *File) error {
		if err := twin.fill(data); err != nil {
			return err
		}
		// This is no error yet: on FUSE it can fail for an unnamed file, and work on the second try, with a name.
		alike = twin.copyMetadata(old) == nil
		return commit()
	}, func(twinName string) error {
		if !alike {
			return errNoTwin
		}
		var twin unix.Stat_t
		if err := unix.Fstatat(d.fd, twinName, &twin, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		if err := d.exchange(twinName, name); err != nil { // It fails on a bind mount, and on NFS.
			return err
		}
		done = true
		return d.overwriteAside(name, twinName, &twin, old, from, data)
	})
	return done, err
}

// overwriteAside writes old while it is under the temporary name aside, and twin is under the real name. Then it swaps
// the two names back.
func (d *Dir) overwriteAside(name, aside string, twin *unix.Stat_t, old *File, from, data []byte) error {
	err := ErrChanged
	if d.holds(aside, &old.stat) {
		d.sync()
		err = old.overwrite(from, data)
	}
	if errors.Is(err, errTorn) {
		return fmt.Errorf("%w; a new file with the new content has taken its place", err)
	}
	if !d.holds(name, twin) { // Another program has put its own file there.
		return ErrChanged
	}
	if err == nil && d.written(name, twin) { // Another program has written to the twin, and would lose that.
		return nil
	}
	return errors.Join(err, d.exchange(aside, name))
}

func (d *Dir) written(name string, before *unix.Stat_t) bool {
	var now unix.Stat_t
	return unix.Fstatat(d.fd, name, &now, unix.AT_SYMLINK_NOFOLLOW) == nil &&
		(now.Size != before.Size || now.Mtim != before.Mtim)
}

func (d *Dir) holds(name string, file *unix.Stat_t) bool {
	var now unix.Stat_t
	return unix.Fstatat(d.fd, name, &now, unix.AT_SYMLINK_NOFOLLOW) == nil && now.Dev == file.Dev && now.Ino == file.Ino
}

// overwrite writes in place. It claims the room for growth first, so that a
// full disk is met while the old content is still whole.
func (f *File) overwrite(old, data []byte) error {
	size := min(f.Size(), int64(len(data)))
	if err := f.writeAt(data[size:], size); err != nil {
		_ = unix.Ftruncate(f.fd, f.Size())
		return err
	}
	err := f.sync() // NFS reports a full disk only now
	if err == nil {
		err = f.fill(data[:size])
	}
	if err != nil { // as a file system that copies on write can
		if errors.Join(unix.Ftruncate(f.fd, f.Size()), f.fill(old)) != nil {
			return fmt.Errorf("%w, and %w", err, errTorn)
		}
		return err
	}
	if size < f.Size() {
		if err := unix.Ftruncate(f.fd, size); err != nil {
			return err
		}
	}
	if f.mode()&(unix.S_ISUID|unix.S_ISGID) != 0 {
		_ = unix.Fchmod(f.fd, f.mode()) // a write clears these, and only the owner may restore them
	}
	return f.sync()
}

func (f *File) fill(data []byte) error {
	if err := f.writeAt(data, 0); err != nil {
		return err
	}
	return f.sync()
}

func (f *File) writeAt(data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := uninterrupted(func() (int, error) { return unix.Pwrite(f.fd, data, offset) })
		if err != nil {
			return err
		}
		if n == 0 {
			return unix.EIO
		}
		data, offset = data[n:], offset+int64(n)
	}
	return nil
}

func (f *File) sync() error {
	_, err := uninterrupted(func() (int, error) { return 0, unix.Fsync(f.fd) })
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) { // as in /proc
		return nil
	}
	return err
}
