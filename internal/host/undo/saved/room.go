package saved

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// On a nearly full disk a part keeps only this much, which is enough for an edit of some config files.
	tightFile, tightPart, tightFiles = 256 << 10, 2 << 20, 64
	// This much is copied from another file system before a side folder is made there.
	copiedBytes, copiedFiles = 16 << 20, 200
)

// A method is a way to save a file.
type method uint8

const (
	needless method = iota + 1
	byLink
	byCopy
)

// A disk is what a Writer knows of one file system.
type disk struct {
	looked, free  atomic.Int64
	tight, kernel atomic.Bool
	overlay       atomic.Bool
	files, bytes  atomic.Int64 // copied from here
	apart         atomic.Bool  // links from here to the store fail
	relieved      atomic.Bool
	sideOnce      sync.Once
	side          string
}

const storeDisk = ^uint64(0)

// diskOf returns a file system's state, which is at most a moment old, and fresh if room was short.
func (w *Writer) diskOf(dev uint64, statfs func(*unix.Statfs_t) error) *disk {
	w.mu.Lock()
	d := w.disks[dev]
	if d == nil {
		d = &disk{}
		w.disks[dev] = d
	}
	w.mu.Unlock()
	if now := time.Now().UnixNano(); now-d.looked.Load() > int64(pause) || d.tight.Load() {
		var s unix.Statfs_t
		free := int64(1 << 62)
		if statfs(&s) == nil && s.Blocks > 0 {
			free = int64(s.Bavail) * int64(s.Bsize) //nolint:unconvert // Its type differs between systems.
		}
		d.free.Store(free)
		// It stays tight for the whole part. Otherwise a clean-up would stop freeing room as soon as it had a little.
		if free < 10<<30 && s.Bavail*100 < s.Blocks*15 || s.Ffree < 100_000 && s.Ffree*100 < s.Files*5 {
			d.tight.Store(true)
		}
		d.kernel.Store(isKernels(&s))
		d.overlay.Store(isOverlay(&s))
		d.looked.Store(now)
	}
	return d
}

func (w *Writer) fileDisk(f File) *disk {
	return w.diskOf(StatOf(f.Stat).Dev, func(s *unix.Statfs_t) error {
		if f.FD >= 0 {
			return unix.Fstatfs(f.FD, s)
		}
		return unix.Fstatfs(f.Dir, s)
	})
}

// onOverlay reports a free name in a folder where a link may get another inode number than its file.
func (w *Writer) onOverlay(free File, dev uint64) bool {
	return w.diskOf(dev, func(s *unix.Statfs_t) error { return unix.Fstatfs(free.Dir, s) }).overlay.Load()
}

func (w *Writer) storeDisk() *disk {
	return w.diskOf(storeDisk, func(s *unix.Statfs_t) error {
		dir := w.options.Store.Dir
		for unix.Statfs(dir, s) != nil && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
		}
		return nil
	})
}

// choose says how to save a file before op, or why that cannot be done.
func (w *Writer) choose(f File, op Op) (method, Reason) {
	old := StatOf(f.Stat)
	if (op == Write || op == Append) && !old.IsRegular() {
		return 0, NotAFile
	}
	has := w.keptOf(old.ID)
	enough := keptMade
	switch op {
	case Alter:
		enough |= keptMeta
	case Append:
		enough |= keptLength
	case Write:
		enough |= keptBytes
	case Remove:
		enough |= keptLink
	}
	if has&enough != 0 {
		return needless, ""
	}
	d := w.fileDisk(f)
	switch {
	case d.kernel.Load():
		return 0, NotAFile
	case op == Alter || op == Append:
		return byCopy, ""
	case op == Remove && !old.IsDir() && w.part.Key == nil && !d.tight.Load() && w.fits(f) &&
		(has&keptBytes == 0 || old.Links > 1) && w.mayLink(f):
		return byLink, ""
	}
	return byCopy, w.checkCopy(f, op)
}

func (w *Writer) fits(f File) bool {
	return w.held.Load()+min(f.Stat.Size, f.Stat.Blocks*512) <= w.options.Store.budget()
}

// mayLink follows the kernel's protected_hardlinks.
func (w *Writer) mayLink(f File) bool {
	return w.part.UID == 0 || int(f.Stat.Uid) == w.part.UID ||
		StatOf(f.Stat).IsRegular() && allowed(f, unix.R_OK|unix.W_OK)
}

func readable(f File) bool { return allowed(f, unix.R_OK) }

func allowed(f File, mode uint32) bool {
	if f.Dir == -1 {
		return unix.Faccessat(unix.AT_FDCWD, descriptorPath(f.FD), mode, unix.AT_EACCESS) == nil
	}
	return unix.Faccessat(f.Dir, f.Name, mode, unix.AT_EACCESS) == nil
}

func (w *Writer) checkCopy(f File, op Op) Reason {
	old := StatOf(f.Stat)
	isDevice := old.Kind() == unix.S_IFCHR || old.Kind() == unix.S_IFBLK
	if op == Remove && w.part.UID != 0 && (int(old.UID) != w.part.UID || isDevice) {
		return NotOwned
	}
	if !old.IsRegular() || old.Size == 0 || w.keptOf(old.ID)&keptBytes != 0 {
		return ""
	}
	size, store := min(old.Size, f.Stat.Blocks*512), w.storeDisk()
	switch {
	case store.tight.Load() && (size > tightFile || w.held.Load() > tightPart || w.smallFiles.Load() >= tightFiles),
		size > store.free.Load()/2:
		return DiskFull
	case !w.fits(f):
		return TooBig
	case w.part.UID != 0 && !readable(f):
		return Unreadable
	}
	return ""
}

// hold gives a file one more name, and returns it, or "" if the file is to be copied.
func (w *Writer) hold(f File, name string) string {
	d := w.fileDisk(f)
	held := w.link(d, f, name)
	if held == "" || !d.overlay.Load() {
		return held
	}
	// A file of a lower layer may get another number with its new name, and could then not be known again.
	var stat unix.Stat_t
	if unix.Lstat(w.part.path(held), &stat) != nil || stat.Ino != f.Stat.Ino {
		_ = unix.Unlink(w.part.path(held))
		return ""
	}
	return held
}

func (w *Writer) link(d *disk, f File, name string) string {
	if !d.apart.Load() {
		err := unix.Linkat(f.Dir, f.Name, w.dirFD(), name, 0)
		if err == nil {
			return name
		}
		if !errors.Is(err, unix.EXDEV) {
			return ""
		}
		d.apart.Store(true)
	}
	if f.Stat.Nlink == 1 && d.files.Add(1) <= copiedFiles && d.bytes.Add(f.Stat.Size) <= copiedBytes &&
		w.checkCopy(f, Remove) == "" {
		return ""
	}
	d.sideOnce.Do(func() { d.side = w.makeSide(f.Path) })
	if name = d.side + "/" + name; d.side == "" || unix.Linkat(f.Dir, f.Name, unix.AT_FDCWD, name, 0) != nil {
		return ""
	}
	return name
}

// makeSide makes the part's folder on the file system of name.
func (w *Writer) makeSide(name string) string {
	top := topOf(name)
	var stat unix.Stat_t
	if top == "" || unix.Lstat(top, &stat) != nil {
		return ""
	}
	// Whoever else can rename things at the top could put a link in the side folder's place.
	if stat.Uid != 0 && int(stat.Uid) != w.part.UID || stat.Mode&0o022 != 0 && stat.Mode&unix.S_ISVTX == 0 {
		return ""
	}
	side := filepath.Join(top, SidePrefix+strconv.Itoa(w.part.UID))
	sides, err := os.OpenFile(w.part.path("sides"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return ""
	}
	defer sides.Close()
	if _, err := sides.WriteString(side + "\x00"); err != nil {
		return ""
	}
	_ = os.Mkdir(side, 0o700)
	own := filepath.Join(side, w.part.ID)
	if checkPrivate(side, w.part.UID) != nil || os.Mkdir(own, 0o700) != nil {
		return ""
	}
	return own
}

// relieve lets go of the older parts that take room on a nearly full file system, once for each.
func (w *Writer) relieve(f File) {
	store := w.options.Store
	if d := w.storeDisk(); d.tight.Load() && !d.relieved.Swap(true) {
		room := int64(4 * tightPart)
		parts, _ := store.Parts()
		for _, p := range slices.Backward(parts) {
			if p.Bytes <= room {
				room -= p.Bytes
			} else {
				_ = store.Drop(p.Session, p.ID)
			}
		}
	}
	if d := w.fileDisk(f); d.tight.Load() && !d.relieved.Swap(true) {
		side := filepath.Join(topOf(f.Path), SidePrefix+strconv.Itoa(w.part.UID))
		_ = store.dropIf(func(p PartInfo) bool {
			return slices.Contains(sidesOf(filepath.Join(store.Dir, p.Session, p.ID)), side)
		})
	}
}
