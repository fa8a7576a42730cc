package saved

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// maxListed is how many files of one kind a summary names. The rest are counted.
const maxListed = 20

// A Path is a file's name that survives JSON even if it is not UTF-8.
type Path string

// MarshalText quotes the path as Go does.
func (p Path) MarshalText() ([]byte, error) { return strconv.AppendQuote(nil, string(p)), nil }

// UnmarshalText reverses MarshalText.
func (p *Path) UnmarshalText(text []byte) error {
	name, err := strconv.Unquote(string(text))
	*p = Path(name)
	return err
}

// A Summary is the net effect of a part. A file that came and went is not in it, and one that was replaced by another
// of its name has changed.
type Summary struct {
	Created, Changed, Deleted, Moved Group
	Unsaved                          []Unsaved // the first few
	UnsavedCount                     int
	Bytes                            int64 // held in the store
}

// A Group is the files that fared alike. Folders count as files.
type Group struct {
	Count int
	Where Path   // the deepest folder that holds them all
	Names []Path // the first few, outermost first
}

// An Unsaved is a change that cannot be taken back.
type Unsaved struct {
	Path   Path
	Reason Reason
}

// Empty reports that nothing changed.
func (s Summary) Empty() bool {
	return s.Created.Count+s.Changed.Count+s.Deleted.Count+s.Moved.Count+s.UnsavedCount == 0
}

// Merge adds another part's summary. A file that both have changed counts twice, unless it is among the first few.
func (s *Summary) Merge(other Summary) {
	s.Created.merge(other.Created)
	s.Changed.merge(other.Changed)
	s.Deleted.merge(other.Deleted)
	s.Moved.merge(other.Moved)
	listed := min(len(other.Unsaved), max(0, maxListed-len(s.Unsaved)))
	s.Unsaved = append(slices.Clip(s.Unsaved), other.Unsaved[:listed]...)
	s.UnsavedCount, s.Bytes = s.UnsavedCount+other.UnsavedCount, s.Bytes+other.Bytes
}

func (g *Group) merge(other Group) {
	for _, name := range other.Names {
		if !slices.Contains(g.Names, name) {
			g.add(string(name))
		}
	}
	if unlisted := other.Count - len(other.Names); unlisted > 0 {
		g.widen(path.Join(string(other.Where), "any"))
		g.Count += unlisted
	}
}

func (g *Group) add(name string) {
	g.widen(name)
	if g.Count++; len(g.Names) < maxListed {
		g.Names = append(g.Names, Path(name))
	}
}

// widen makes Where hold name too.
func (g *Group) widen(name string) {
	where := string(g.Where)
	if g.Count == 0 {
		where = path.Dir(name)
	}
	for where != "/" && (!strings.HasPrefix(name, where) || !strings.HasPrefix(name[len(where):], "/")) {
		where = path.Dir(where)
	}
	g.Where = Path(where)
}

// Summary sums up the history.
func (h *History) Summary() Summary { return h.summary(h.Unrecorded) }

// Successor returns the node that has taken the name of a removed one, or nil.
func (n *Node) Successor() *Node {
	if next := n.Before.Parent.Has[n.Before.Name]; next != nil && next.Created() {
		return next
	}
	return nil
}

func (h *History) summary(beyond []Unsaved) Summary {
	s := Summary{Unsaved: beyond, UnsavedCount: len(beyond)}
	// Once a group has its names, only the first file of each folder can widen it.
	last := map[*Group]*Node{}
	add := func(g *Group, folder *Node, name func() string) {
		if len(g.Names) == maxListed && last[g] == folder {
			g.Count++
			return
		}
		last[g] = folder
		g.add(name())
	}
	for n := range h.Root.AllBefore() {
		i := n.Inode
		switch {
		case i == nil:
			continue
		case n.Removed() && n.Successor() == nil:
			add(&s.Deleted, n.Before.Parent, n.OldPath)
		case n.Moved():
			add(&s.Moved, n.Before.Parent, n.OldPath)
		case n.Removed() || i.Altered:
			add(&s.Changed, n.Before.Parent, n.OldPath)
		}
		lost := i.Lost
		if lost == "" && i.Altered && len(i.held) == 0 && i.Alive() == nil && i.HasUnknownName() {
			lost = OtherName
		}
		if lost != "" {
			if s.UnsavedCount++; len(s.Unsaved) < maxListed {
				s.Unsaved = append(slices.Clip(s.Unsaved), Unsaved{Path(n.OldPath()), lost})
			}
		}
	}
	for n := range h.Root.All() {
		if n.Created() && !n.Foreign {
			if was := n.Now.Parent.Was[n.Now.Name]; was == nil || !was.Removed() {
				add(&s.Created, n.Now.Parent, n.Path)
			}
		}
	}
	return s
}
