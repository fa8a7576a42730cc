package restore

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/saved"
)

// recreate makes a removed node's file at a free place: as a link to its inode if that still exists, or else anew.
func (a *applier) recreate(n *saved.Node, at saved.Place) error {
	i := n.Inode
	f, err := a.vacancy(at)
	if err != nil {
		return err
	}
	source := a.of(n).held
	source.Path = ""
	if other := a.survivor(i, n); other != nil {
		if source, err = a.find(&a.finder, other); err != nil {
			return err
		}
	}
	if source.Stat != nil {
		a.of(n).seen = new(saved.StatOf(source.Stat))
		return a.change(saved.Change{Op: saved.Link, File: source, To: f}, func() error {
			return unix.Linkat(source.Dir, source.Name, f.Dir, f.Name, 0)
		})
	}
	var file *os.File
	err = a.change(saved.Change{Op: saved.Create, File: f}, func() (err error) {
		file, err = create(f, i)
		return err
	})
	if err != nil {
		return err
	}
	var made unix.Stat_t
	if file != nil {
		err = errors.Join(fill(file, i), unix.Fstat(int(file.Fd()), &made), file.Close())
	}
	// Whoever can write in the folder may have put another file there, which must not get this one's owner and mode.
	f, gone := f.Again()
	if f.Stat == nil {
		return cmp.Or(gone, errChanged)
	}
	now := saved.StatOf(f.Stat)
	if now.Kind() != i.Old.Kind() || file != nil && now.Ino != made.Ino ||
		file == nil && !mine(now) && now.UID != i.Old.UID {
		return errChanged
	}
	if a.of(n).seen = &now; now.IsDir() {
		return nil
	}
	if err == nil {
		err = setState(f, i, true)
	}
	if err != nil {
		a.discard(f)
		return err
	}
	a.fixed[now.ID] = true
	return nil
}

// create makes a file that only its maker can use, and returns it open if it is a regular one.
func create(f saved.File, i *saved.Inode) (*os.File, error) {
	switch i.Old.Kind() {
	case unix.S_IFDIR:
		return nil, unix.Mkdirat(f.Dir, f.Name, 0o700)
	case unix.S_IFLNK:
		return nil, unix.Symlinkat(i.Target, f.Dir, f.Name)
	case unix.S_IFREG:
		fd, err := unix.Openat(f.Dir, f.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return nil, err
		}
		return os.NewFile(uintptr(fd), f.Path), nil
	}
	return nil, unix.Mknod(f.Pinned(), i.Old.Kind()|0o600, int(i.Old.Device))
}

// fill writes the old bytes into an empty file.
func fill(file *os.File, i *saved.Inode) error {
	var end int64
	err := i.EachOld(func(at int64, data []byte) error {
		end = at + int64(len(data))
		_, err := file.WriteAt(data, at)
		return err
	})
	if err != nil || end == i.Old.Size {
		return err
	}
	return file.Truncate(i.Old.Size)
}

// fixInPlace restores an inode under all its names, known or not.
func (a *applier) fixInPlace(n *saved.Node) error {
	i := n.Inode
	f, err := a.find(&a.finder, n)
	if err != nil || a.fixed[saved.StatOf(f.Stat).ID] {
		return err
	}
	rewrite := i.Written && (a.of(n).inPlace == Rewrite || !sameBytes(i, f))
	if rewrite && i.HasCopy() { // A damaged copy must show before the file is emptied.
		if err := i.EachOld(func(int64, []byte) error { return nil }); err != nil {
			return err
		}
	}
	if now := saved.StatOf(f.Stat); now.IsRegular() && now.Mode&0o600 != 0o600 && now.UID != 0 && mine(now) {
		err = a.change(saved.Change{Op: saved.Alter, File: f}, func() error { return chmod(f, now.Mode|0o600) })
	}
	if err == nil && rewrite {
		err = a.change(saved.Change{Op: saved.Write, File: f}, func() error { return overwrite(f, i) })
	}
	if err != nil {
		return err
	}
	was := f.Stat.Ino
	if f, err = f.Again(); f.Stat == nil || f.Stat.Ino != was {
		return cmp.Or(err, errChanged)
	}
	err = a.change(saved.Change{Op: saved.Alter, File: f}, func() error { return setState(f, i, true) })
	a.fixed[saved.StatOf(f.Stat).ID] = err == nil
	return err
}

func overwrite(f saved.File, i *saved.Inode) error {
	file, err := f.Open(unix.O_WRONLY)
	if err != nil {
		return err
	}
	if !i.HasCopy() {
		err = file.Truncate(i.Old.Size)
	} else if err = file.Truncate(0); err == nil {
		err = fill(file, i)
	}
	return errors.Join(err, file.Close())
}

// sameBytes reports whether a file is known to hold its old bytes.
func sameBytes(i *saved.Inode, f saved.File) bool {
	if f.Stat.Size != i.Old.Size || i.Lost != "" || !saved.StatOf(f.Stat).IsRegular() {
		return false
	}
	file, err := f.Open(unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	if !i.HasCopy() {
		return i.StartsAsBefore(file)
	}
	var end int64
	buffer := make([]byte, min(i.Old.Size, 1<<20))
	// A hole must be a hole still: reading through a huge one would take long, and restoring it does no harm.
	holeUpTo := func(at int64) bool {
		data, err := file.Seek(end, unix.SEEK_DATA)
		return at == end || errors.Is(err, unix.ENXIO) || err == nil && data >= at
	}
	err = i.EachOld(func(at int64, data []byte) error {
		if _, err := file.ReadAt(buffer[:len(data)], at); err != nil || !bytes.Equal(buffer[:len(data)], data) ||
			at != end && !holeUpTo(at) {
			return errChanged
		}
		end = at + int64(len(data))
		return nil
	})
	return err == nil && holeUpTo(i.Old.Size)
}

// setState restores owner, attributes, mode and time. The order matters: a new owner clears set-id bits and
// capabilities, and an ACL changes the mode.
func setState(f saved.File, i *saved.Inode, withTime bool) error {
	name, release, err := pin(f)
	if err != nil {
		return err
	}
	defer release()
	now, old := saved.StatOf(f.Stat), i.Old
	var owner, attrs, mode, times error
	touched := now.UID != old.UID || now.GID != old.GID
	if touched {
		owner = unix.Chown(name, int(old.UID), int(old.GID))
	}
	if owner != nil { // The old mode was meant for the old owner.
		return fmt.Errorf("cannot give it back to %d:%d: %w", old.UID, old.GID, owner)
	}
	if i.HasAttrs {
		var set bool
		set, attrs = setAttrs(f, name, i.Attrs)
		touched = touched || set
	}
	if old.Kind() != unix.S_IFLNK && (touched || now.Mode != old.Mode) {
		mode = unix.Chmod(name, old.Mode&0o7777)
	}
	if withTime && now.Mtime != old.Mtime {
		// Whoever may write to another's file may not set its time, and the content matters more.
		times = unix.UtimesNano(name, []unix.Timespec{f.Stat.Atim, unix.NsecToTimespec(old.Mtime)})
		if errors.Is(times, unix.EPERM) && !mine(old) {
			times = nil
		}
	}
	return errors.Join(attrs, mode, times)
}

func chmod(f saved.File, mode uint32) error {
	name, release, err := pin(f)
	if err != nil {
		return err
	}
	defer release()
	return unix.Chmod(name, mode&0o7777)
}

func setAttrs(f saved.File, pinned string, want []saved.Attr) (changed bool, err error) {
	have, err := f.Attrs()
	if err != nil || slices.Equal(have, want) {
		return false, err
	}
	for _, attr := range have {
		wanted := slices.ContainsFunc(want, func(w saved.Attr) bool { return w.Name == attr.Name })
		if !wanted && attr.Name != "security.selinux" { // which every file must have
			err = errors.Join(err, unix.Removexattr(pinned, attr.Name))
		}
	}
	for _, attr := range want {
		if !slices.Contains(have, attr) {
			err = errors.Join(err, unix.Setxattr(pinned, attr.Name, []byte(attr.Value), 0))
		}
	}
	return true, err
}

func setTime(f saved.File, mtime int64) error {
	times := []unix.Timespec{f.Stat.Atim, unix.NsecToTimespec(mtime)}
	return unix.UtimesNanoAt(f.Dir, f.Name, times, unix.AT_SYMLINK_NOFOLLOW)
}
