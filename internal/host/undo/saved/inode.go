package saved

import (
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// tick is how far behind the clock a file's times may be.
const tick = 20 * time.Millisecond

// An Inode is a file under all its names: how it was, and how it was left.
type Inode struct {
	Names    []*Node
	Made     bool // it did not exist before, and so has no old state
	Old      Stat
	Attrs    []Attr // if HasAttrs
	HasAttrs bool
	Target   string // of a symbolic link
	Written  bool   // its bytes may have changed
	Altered  bool   // its mode, owner, times or attributes may have changed
	Lost     Reason // why it cannot be brought back
	Survives bool   // it had other names when one was last removed
	Left     *Stat  // nil if there is no stamp

	id        ID
	oldNames  uint64 // how many it had before
	copy      *Content
	held      []*record
	tail      uint32
	digest    string // of the content that Left describes, if an edit tool left it
	firstSeen int64
	until     int64 // when the last part that touched it ended
	died      bool
	disturbed bool
}

func (i *Inode) name(n *Node) { n.Inode, i.Names = i, append(i.Names, n) }

// Alive returns a name that the inode has now, or nil.
func (i *Inode) Alive() *Node {
	for _, n := range i.Names {
		if n.Now.Parent != nil {
			return n
		}
	}
	return nil
}

// HasUnknownName reports an inode that may live on under an old name that is not on record.
func (i *Inode) HasUnknownName() bool {
	var known uint64
	for _, n := range i.Names {
		if n.Before.Parent != nil {
			known++
		}
	}
	return i.Survives && known < i.oldNames
}

func (i *Inode) touch(r *record) {
	if i.firstSeen == 0 {
		i.firstSeen = r.Time
	}
	i.Left, i.until, i.died = nil, max(i.until, r.part.until), i.died || r.part.died
}

// keep takes from a record what is not known yet. The oldest state wins.
func (i *Inode) keep(r *record) {
	if i.Made {
		return
	}
	if r.HasAttrs && !i.HasAttrs {
		i.Attrs, i.HasAttrs = r.Attrs, true
	}
	if r.Target != "" {
		i.Target = r.Target
	}
	if r.Held != "" {
		i.held = append(i.held, r)
	}
	if r.Op == Append && !i.Written {
		i.tail = r.Tail
	}
	if i.copy == nil && i.Lost == "" {
		i.copy, i.Lost = r.Copy, r.Lost
	}
	if r.Lost == NotOwned {
		i.Lost = r.Lost
	}
	i.Written = i.Written || r.Op == Write || r.Op == Append
	i.Altered = i.Altered || r.Op != Remove
}

func (i *Inode) stamp(r *record) {
	if r.Old.Ino != i.id.Ino && i.id.Ino != 0 && !r.Old.IsDir() {
		i.disturbed = true
	}
	if r.Op == opSame && i.copy != nil && i.copy.part == r.part {
		i.copy = nil
	}
	if r.Op == opSame && r.Old == i.Old { // No earlier part has changed it either.
		i.Written, i.Altered, i.Lost, i.tail = false, false, "", 0
	}
	i.Left, i.digest = &r.Old, r.Target
}

// untouched reports that the inode cannot have changed. A change within one tick of the last would not show.
func (i *Inode) untouched(now Stat) bool {
	grain := tick
	if now.Ctime%int64(time.Second) == 0 {
		grain = 2 * time.Second
	}
	return !i.Made && now == i.Old && i.firstSeen-now.Ctime > int64(grain)
}

// AsLeft reports whether a file is as the parts left it. For a folder that is its type, mode and owner.
func (h *History) AsLeft(i *Inode, now Stat) bool {
	if i.disturbed || !i.Made && now.Kind() != i.Old.Kind() {
		return false
	}
	if left := i.Left; left != nil {
		if now.IsDir() && left.SameAccess(now) {
			return true
		}
		// Another name's coming or going moves the ctime too, and a store's links come and go.
		sameInode := now.Ino == left.Ino && (now.Ctime == left.Ctime || now.Links != left.Links)
		if left.Alike(now) && (sameInode || h.leftByOthers(now)) {
			return true
		}
		if !i.died {
			return false
		}
	}
	return now.IsDir() || h.noLater(i, now)
}

// noLater stands in for a stamp: nobody but the session's undos has touched the file since its last part ended, and
// they have not brought back a later write. A write never leaves an mtime ahead of the ctime.
func (h *History) noLater(i *Inode, now Stat) bool {
	return now.Ctime <= i.until || (now.Mtime <= i.until || now.Mtime > now.Ctime) && h.leftByOthers(now)
}

// EntriesAsLeft reports whether nobody has added to a folder or taken from it since.
func (h *History) EntriesAsLeft(i *Inode, now Stat) bool {
	return i.Left != nil && i.Left.Mtime == now.Mtime || (i.Left == nil || i.died) && h.noLater(i, now)
}

// IsHeld reports that the store took a link to the inode, in a folder that is still there. It is quicker than Held.
func (i *Inode) IsHeld() bool {
	if len(i.held) == 0 {
		return false
	}
	dir, _ := i.held[0].part.at(i.held[0].Held)
	return dir != unix.AT_FDCWD
}

// Held returns the store's own link to the inode, if it has one. Changed says that the bytes have changed since.
func (i *Inode) Held() (f File, changed bool) {
	for _, r := range i.held {
		f = File{Path: r.part.path(r.Held), FD: -1, Stat: new(unix.Stat_t)}
		f.Dir, f.Name = r.part.at(r.Held)
		if unix.Fstatat(f.Dir, f.Name, f.Stat, unix.AT_SYMLINK_NOFOLLOW) == nil && f.Stat.Ino == r.Old.Ino {
			now := StatOf(f.Stat)
			return f, now.Ctime > i.until && (now.Size != r.Old.Size || now.Mtime != r.Old.Mtime)
		}
	}
	return File{}, false
}

// EachHeld calls use with what Held says of each wanted removed node, for several nodes at a time.
func (h *History) EachHeld(wanted func(*Inode) bool, use func(n *Node, f File, changed bool)) {
	var removed []*Node
	for _, n := range h.Nodes {
		if n.Removed() && n.Inode != nil && wanted(n.Inode) {
			removed = append(removed, n)
			for _, r := range n.Inode.held {
				r.part.at(r.Held) // It opens the folder now, so that later calls change nothing.
			}
		}
	}
	InShares(len(removed), func(first, end int) {
		for _, n := range removed[first:end] {
			f, changed := n.Inode.Held()
			use(n, f, changed)
		}
	})
}

// release removes the store's links to an inode that has its old names again.
func (i *Inode) release() {
	for _, r := range i.held {
		if dir, name := r.part.at(r.Held); unix.Unlinkat(dir, name, 0) != nil {
			continue
		}
		r.part.released += r.Old.Size
	}
	i.held = nil
}

// Taken says that the store's link has been moved out.
func (i *Inode) Taken() {
	i.held[0].part.released += i.held[0].Old.Size
	i.held = nil
}

// Release lets go of the links to the inodes whose names are all as they were, and of side folders that this empties.
func (h *History) Release(unrestored func(*Node) bool) {
	for _, n := range h.Nodes {
		if i := n.Inode; i != nil && i.Names[0] == n && !slices.ContainsFunc(i.Names, unrestored) {
			i.release()
		}
	}
	for _, p := range h.parts {
		for _, side := range sidesOf(p.dir) {
			_, _ = unix.Rmdir(side+"/"+p.ID), unix.Rmdir(side)
		}
	}
}

// HasCopy reports whether the old bytes were copied. If not, they are those of the inode itself, up to Old.Size.
func (i *Inode) HasCopy() bool { return i.copy != nil }

// StartsAsBefore reports whether a file that was only appended to still begins with its old bytes.
func (i *Inode) StartsAsBefore(f io.ReaderAt) bool {
	sum, err := fingerprint(f, i.Old.Size)
	return i.tail == unknownTail || err == nil && sum == i.tail
}

// EachOld passes on the old bytes in order, without the holes. The data is good only during the call.
func (i *Inode) EachOld(use func(at int64, data []byte) error) error {
	upToSize := func(at int64, data []byte) error {
		if at >= i.Old.Size {
			return nil
		}
		return use(at, data[:min(int64(len(data)), i.Old.Size-at)])
	}
	if i.copy != nil && i.copy.size >= i.Old.Size {
		return i.copy.each(upToSize)
	}
	if i.Lost != "" || i.copy != nil {
		return errors.New("its old content was not saved")
	}
	source, err := i.openItself()
	if err != nil {
		return err
	}
	defer source.Close()
	if i.Written && !i.StartsAsBefore(source) {
		return errors.New("its old content has been overwritten")
	}
	buffer := make([]byte, min(i.Old.Size, maxExtent))
	for at, length := range dataOf(source, i.Old.Size) {
		if _, err := source.ReadAt(buffer[:length], at); err != nil {
			return err
		}
		if err := use(at, buffer[:length]); err != nil {
			return err
		}
	}
	return nil
}

func (i *Inode) openItself() (*os.File, error) {
	if f, _ := i.Held(); f.Stat != nil {
		return os.OpenFile(f.Path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	}
	if n := i.Alive(); n != nil {
		var finder Finder
		defer finder.Close()
		if f, _ := finder.Find(n.Path()); f.Stat != nil {
			return f.Open(unix.O_RDONLY)
		}
	}
	return nil, ErrGone
}
