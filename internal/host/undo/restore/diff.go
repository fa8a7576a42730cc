package restore

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/saved"
)

// A Version is one side of a Difference. Its zero value is a file that does not exist.
type Version struct {
	Path    saved.Path `json:"path,omitempty"`
	Stat    saved.Stat `json:"stat"`
	Data    []byte     `json:"data,omitempty"`    // a regular file's bytes, or a link's text
	Omitted string     `json:"omitted,omitempty"` // why Data is missing
}

// A Difference is a file as it was before the parts and as it is on disk now.
type Difference struct {
	Step     Step // what a restore would do about it
	Old, New Version
}

// DiffOptions bound what Diff reads.
type DiffOptions struct {
	MaxFile, MaxTotal int64 // in bytes
	// MayRead, if set, says whether a file's content may be shown. It is asked about the old name and the new one.
	MayRead func(path string) bool
}

// Diff returns the net change, and changes no file. Where only the name or the mode differs, it reads no content.
func Diff(h *saved.History, o DiffOptions) []Difference {
	p := &planner{h: h}
	p.plan()
	defer p.finder.Close()
	steps, nodes := p.steps()
	differences := make([]Difference, len(steps))
	for k, n := range nodes {
		d, now := &differences[k], n
		d.Step = steps[k]
		if n.Removed() {
			now = n.Successor()
		}
		if !n.Created() && n.Inode != nil {
			d.Old = Version{Path: d.Step.Path, Stat: n.Inode.Old}
		}
		if now != nil && p.of(now).seen != nil {
			d.New = Version{Path: saved.Path(now.Path()), Stat: *p.of(now).seen}
		}
		if !n.Created() && !n.Removed() && p.of(n).inPlace != Rewrite {
			continue
		}
		allowed := o.mayRead(n) && (now == nil || o.mayRead(now))
		o.read(&d.Old, allowed, func(size int64) ([]byte, error) { return oldData(n.Inode, size) })
		o.read(&d.New, allowed, func(size int64) ([]byte, error) { return p.newData(now, size) })
	}
	return differences
}

// mayRead asks about every name that the node's inode had or has.
func (o *DiffOptions) mayRead(n *saved.Node) bool {
	names := []*saved.Node{n}
	if n.Inode != nil && len(n.Inode.Names) < 64 {
		names = n.Inode.Names
	}
	for _, n := range names {
		if o.MayRead != nil && (n.Before.Parent != nil && !o.MayRead(n.OldPath()) ||
			n.Now.Parent != nil && !o.MayRead(n.Path())) {
			return false
		}
	}
	return true
}

func (o *DiffOptions) read(v *Version, allowed bool, data func(size int64) ([]byte, error)) {
	switch {
	case !v.Stat.IsRegular() && v.Stat.Kind() != unix.S_IFLNK:
	case !allowed:
		v.Omitted = "it may not be read"
	case v.Stat.Size > min(o.MaxFile, o.MaxTotal):
		v.Omitted = fmt.Sprintf("it is too large to show (%d bytes)", v.Stat.Size)
	default:
		o.MaxTotal -= v.Stat.Size
		var err error
		if v.Data, err = data(v.Stat.Size); err != nil {
			v.Data, v.Omitted = nil, err.Error()
		}
	}
}

func oldData(i *saved.Inode, size int64) ([]byte, error) {
	if i.Old.Kind() == unix.S_IFLNK {
		if held, _ := i.Held(); held.Stat != nil {
			target, err := held.Target()
			return []byte(target), err
		}
		return []byte(i.Target), nil
	}
	data := make([]byte, size)
	return data, i.EachOld(func(at int64, piece []byte) error {
		copy(data[at:], piece)
		return nil
	})
}

func (p *planner) newData(n *saved.Node, size int64) ([]byte, error) {
	f, err := p.finder.Find(n.Path())
	if f.Stat == nil || saved.StatOf(f.Stat).Kind() != p.of(n).seen.Kind() {
		return nil, errors.Join(errChanged, err)
	}
	if saved.StatOf(f.Stat).Kind() == unix.S_IFLNK {
		target, err := f.Target()
		return []byte(target), err
	}
	file, err := f.Open(unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, size))
}
