package saved

import (
	"cmp"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
)

// A History is the net effect of some parts. It is not safe for concurrent use.
type History struct {
	Root  *Node
	Nodes []*Node // all but the root, in the order in which they were first met
	Busy  bool    // a part is still in use, so the history can be shown but not restored
	Gaps  bool    // its user has left out parts that are gone, so files may have been deleted unseen
	// Unrecorded are the first few changes of which nothing but the name is known.
	Unrecorded []Unsaved

	first     string
	parts     []*part
	inodes    map[ID]*Inode
	others    []Ref
	stamps    map[[2]uint64]bool
	unstamped [][2]int64 // when parts were written that have no stamps
	relinked  map[ID]bool
}

// A Place is a name in a folder. Its zero value is nowhere.
type Place struct {
	Parent *Node
	Name   string
}

// A Node is one name of a file, followed through its moves. One that was created has no Before, and one that was
// removed has no Now.
type Node struct {
	Before, Now Place
	Inode       *Inode // nil for a folder that was only passed through
	// Was and Has are a folder's known entries, before and now. Was holds nil for a name known to have been free.
	Was, Has map[string]*Node
	// Foreign marks what someone else made, replaced or removed between the recorded changes.
	Foreign bool
	// Number counts the history's nodes from 1, the root first, so that a table can be indexed by it.
	Number int

	sorted  []string        // see knownNames
	linked  uint64          // names that the parts gave its inode, which pass for other files
	fresh   bool            // a folder whose entries are all on record
	tainted map[string]bool // names that held someone else's change
}

func newHistory(others []Ref) *History {
	return &History{
		Root: &Node{Number: 1}, inodes: map[ID]*Inode{}, others: others,
		stamps: map[[2]uint64]bool{}, relinked: map[ID]bool{},
	}
}

func byTime(a, b *record) int { return cmp.Compare(a.Time, b.Time) }

func replay(records []*record) *History {
	h := newHistory(nil)
	slices.SortStableFunc(records, byTime)
	h.play(records)
	return h
}

// Path returns where the node is now.
func (n *Node) Path() string { return n.pathBy(func(n *Node) Place { return n.Now }) }

// OldPath returns where the node was before.
func (n *Node) OldPath() string { return n.pathBy(func(n *Node) Place { return n.Before }) }

func (n *Node) pathBy(place func(*Node) Place) string {
	var names [16]string
	var room [256]byte
	reversed, name := names[:0], room[:0]
	for at := place(n); at.Parent != nil; at = place(at.Parent) {
		reversed = append(reversed, at.Name)
	}
	for _, part := range slices.Backward(reversed) {
		name = append(append(name, '/'), part...)
	}
	return cmp.Or(string(name), "/")
}

// Path returns the place's path now.
func (p Place) Path() string { return (&Node{Now: p}).Path() }

// All yields the node and all that is beneath it now. A folder's entries come together, and after the folder.
func (n *Node) All() iter.Seq[*Node] { return n.walk(func(n *Node) map[string]*Node { return n.Has }) }

// AllBefore is All for the tree as it was.
func (n *Node) AllBefore() iter.Seq[*Node] {
	return n.walk(func(n *Node) map[string]*Node { return n.Was })
}

func (n *Node) walk(entries func(*Node) map[string]*Node) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for queue := []*Node{n}; len(queue) > 0 && yield(queue[0]); queue = queue[1:] {
			if inside := entries(queue[0]); len(inside) > 0 {
				for _, name := range queue[0].knownNames() {
					if inside[name] != nil {
						queue = append(queue, inside[name])
					}
				}
			}
		}
	}
}

// knownNames returns the names of Was in order. They only grow in number, and take in those of Has.
func (n *Node) knownNames() []string {
	if len(n.sorted) != len(n.Was) {
		n.sorted = slices.Sorted(maps.Keys(n.Was))
	}
	return n.sorted
}

// Created reports a name that was not there before.
func (n *Node) Created() bool { return n.Before.Parent == nil && n.Now.Parent != nil }

// Removed reports a name that was there before and is gone.
func (n *Node) Removed() bool { return n.Before.Parent != nil && n.Now.Parent == nil }

// Moved reports a name that is now in another place. What is inside a moved folder has not moved.
func (n *Node) Moved() bool {
	return n.Before.Parent != nil && n.Now.Parent != nil && n.Before != n.Now
}

// Tainted reports a node that is someone else's, or took the name of a file with someone else's change.
func (n *Node) Tainted() bool {
	return n.Foreign || n.Now.Parent != nil && n.Now.Parent.tainted[n.Now.Name]
}

// MoveTo changes the node's place in the tree, and nothing on disk.
func (n *Node) MoveTo(to Place) {
	if from := n.Now; from.Parent != nil && from.Parent.Has[from.Name] == n {
		delete(from.Parent.Has, from.Name)
	}
	if n.Now = to; to.Parent != nil {
		to.Parent.know(to.Name, nil)
		to.Parent.Has[to.Name] = n
	}
}

// know notes what a name held before, unless that is known.
func (n *Node) know(name string, was *Node) {
	if n.Was == nil {
		n.Was, n.Has = map[string]*Node{}, map[string]*Node{}
	}
	if _, known := n.Was[name]; !known {
		n.Was[name] = was
	}
}

func (h *History) add() *Node {
	h.Nodes = append(h.Nodes, &Node{Number: len(h.Nodes) + 2})
	return h.Nodes[len(h.Nodes)-1]
}

// find returns the node at a path, which is known to exist.
func (h *History) find(name string) *Node {
	n := h.Root
	for part := range strings.SplitSeq(name, "/") {
		if part == "" {
			continue
		}
		next := n.Has[part]
		if next == nil {
			next = h.add()
			if _, known := n.Was[part]; known || n.fresh {
				next.Foreign, next.fresh = true, true
			} else {
				next.Before = Place{n, part}
				n.know(part, next)
			}
			next.MoveTo(Place{n, part})
		}
		n = next
	}
	return n
}

// Lookup returns the node that is at a path now, or nil if none is on record.
func (h *History) Lookup(name string) *Node {
	n := h.Root
	for part := range strings.SplitSeq(name, "/") {
		if part != "" && n != nil {
			n = n.Has[part]
		}
	}
	return n
}

// vacant returns the place of a path that is known to be free.
func (h *History) vacant(name string) Place {
	folder, base := path.Split(name)
	at := Place{h.find(folder), base}
	if n := at.Parent.Has[at.Name]; n != nil {
		n.Foreign = true
		n.MoveTo(Place{})
	}
	return at
}

// leave takes a node from its place.
func (n *Node) leave() {
	if at := n.Now; at.Parent != nil && (n.Foreign || n.Inode != nil && n.Inode.disturbed) {
		if at.Parent.tainted == nil {
			at.Parent.tainted = map[string]bool{}
		}
		at.Parent.tainted[at.Name] = true
	}
	n.MoveTo(Place{})
}

func (h *History) play(records []*record) {
	for _, r := range records {
		switch r.Op {
		case Create:
			h.create(r)
		case Remove:
			n := h.meet(r)
			n.Inode.keep(r)
			n.leave()
			for _, inner := range n.Has { // Someone else has removed it, or the folder could not have gone.
				inner.Foreign = true
				inner.MoveTo(Place{})
			}
			if n.Inode.Survives = !r.Old.IsDir() && r.Old.Links > 1; !n.Inode.Survives {
				delete(h.inodes, r.Old.ID)
			}
		case Write, Append, Alter:
			i := h.meet(r).Inode
			i.keep(r)
			h.bind(i, r.left)
		case Move, Exchange:
			h.move(r)
		case Link:
			if h.link(r); r.Target != "" {
				h.restored(r.To, r.Target, r)
			}
		case Mention, opFolder:
			h.meet(r)
		case opStamp, opSame:
			if n := h.Lookup(r.Path); n != nil && n.Inode != nil {
				n.Inode.stamp(r)
			}
		case opRestored:
			h.restored(r.Path, r.To, r)
		case opUnsaved:
			h.Unrecorded = append(h.Unrecorded, Unsaved{Path(r.Path), r.Lost})
		}
	}
}

func (h *History) create(r *record) {
	at := h.vacant(r.Path)
	n := h.add()
	n.fresh = true
	n.MoveTo(at)
	(&Inode{Made: true}).name(n)
	h.bind(n.Inode, r.left)
	n.Inode.touch(r)
}

func (h *History) link(r *record) {
	if r.left.Ino != 0 && r.left.Ino != r.Old.Ino { // On an overlay, the new name may pass for another file.
		if source := h.Lookup(r.Path); r.Path != "" && (source == nil || source.Inode == nil) {
			h.find(r.Path).linked++
		}
		h.create(&record{Path: r.To, Time: r.Time, part: r.part, left: r.left})
		return
	}
	source := &Node{}
	if r.Path != "" {
		source = h.find(r.Path)
	}
	h.identify(source, r)
	n := h.add()
	n.MoveTo(h.vacant(r.To))
	source.Inode.name(n)
}

func (h *History) move(r *record) {
	if strings.HasPrefix(r.To, r.Path+"/") || r.Op == Exchange && strings.HasPrefix(r.Path, r.To+"/") {
		return // No kernel does that.
	}
	n := h.meet(r)
	from := n.Now
	n.leave()
	if r.Op == Exchange {
		other := h.find(r.To)
		other.leave()
		other.MoveTo(from)
	}
	n.MoveTo(h.vacant(r.To))
}

// restored lets the node that an undo made stand for the one that it brought back, if that undo was of these parts.
func (h *History) restored(name, firstPart string, r *record) {
	if firstPart != h.first {
		return
	}
	made := h.Lookup(name)
	if made == nil || !made.Created() || made.Inode == nil {
		return
	}
	at := made.Now
	old := at.Parent.Was[at.Name]
	if old == nil || !old.Removed() || old.Inode == nil {
		return
	}
	made.MoveTo(Place{})
	old.MoveTo(at)
	old.fresh = true
	h.bind(old.Inode, made.Inode.id)
	old.Inode.touch(r)
	// A folder gets its mode and times last of all.
	old.Inode.Altered = old.Inode.Altered || old.Inode.Old.IsDir()
}

// meet returns the node that a record is about, with its inode.
func (h *History) meet(r *record) *Node {
	n := h.find(r.Path)
	h.identify(n, r)
	return n
}

func (h *History) identify(n *Node, r *record) {
	if n.Inode == nil {
		i := h.inodes[r.Old.ID]
		// An inode with one name cannot be one that is on record under another: its number has been reused.
		if i == nil || r.Old.IsDir() || !i.Made && i.Old.Kind() != r.Old.Kind() ||
			r.Old.Links == 1 && i.Alive() != nil || n.linked > 0 && i.Made {
			i = &Inode{Old: r.Old, oldNames: r.Old.Links - min(n.linked, r.Old.Links)}
		}
		i.name(n)
	}
	i := n.Inode
	if i.until != 0 && !r.Old.IsDir() && (r.Time > i.until || r.Old.Ino != i.id.Ino) && !h.AsLeft(i, r.Old) {
		i.disturbed = true
	}
	h.bind(i, r.Old.ID)
	i.touch(r)
}

func (h *History) bind(i *Inode, id ID) {
	if id == (ID{}) {
		return
	}
	if h.inodes[i.id] == i {
		delete(h.inodes, i.id)
	}
	i.id, h.inodes[id] = id, i
}
