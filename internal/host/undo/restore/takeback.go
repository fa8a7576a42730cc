package restore

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/saved"
)

// Most deleted files live on under one link in the store, and a rename brings each back. That is the bulk of a large
// restore, so one batch of them is renamed while the next is put on record.

// The most that a batch takes. Each of its folders is held open.
const batchFiles, batchFolders = 256, 16

type batch struct {
	files   []returning
	folders []*saved.Finder
}

type returning struct {
	node       *saved.Node
	held, free saved.File
	pending    saved.Pending
	err        error
}

// needsOnlyRename reports a removed file that is as it was, whose name is free, and that has no other.
func (a *applier) needsOnlyRename(n *saved.Node) bool {
	held, at := a.of(n).held, n.Before
	return !a.blocked(n) && held.Stat != nil && held.Stat.Nlink == 1 && len(n.Inode.Names) == 1 && !n.Inode.Altered &&
		at.Parent.Has[at.Name] == nil
}

// takeBack restores files for which needsOnlyRename holds. Their folders must be in place.
func (a *applier) takeBack(nodes []*saved.Node) {
	var renaming sync.WaitGroup
	defer renaming.Wait()
	for last := (batch{}); len(nodes) > 0 || len(last.folders) > 0; {
		var next batch
		nodes = a.fill(&next, nodes)
		renaming.Wait()
		renaming.Go(next.rename)
		a.settle(last)
		last = next
	}
}

// fill puts the first nodes on record and in b, and returns the rest.
func (a *applier) fill(b *batch, nodes []*saved.Node) []*saved.Node {
	var folder *saved.Node
	for ; len(nodes) > 0 && len(b.files) < batchFiles; nodes = nodes[1:] {
		if parent := nodes[0].Before.Parent; parent != folder {
			if len(b.folders) == batchFolders {
				break
			}
			folder, b.folders = parent, append(b.folders, new(saved.Finder))
		}
		a.try(nodes[0], func(n *saved.Node) (err error) {
			r := returning{node: n, held: a.of(n).held}
			r.held.Path = ""
			if err := a.openUp(folder); err != nil {
				return err
			}
			if r.free, err = a.nameAt(b.folders[len(b.folders)-1], n.Before); err != nil {
				return err
			}
			r.pending, err = a.w.Before(saved.Change{
				Op: saved.Link, File: r.held, To: r.free, Restores: a.h, Anyway: !a.lost,
			})
			if err == nil {
				b.files = append(b.files, r)
			}
			return err
		})
	}
	return nodes
}

func (b batch) rename() {
	for k := range b.files {
		r := &b.files[k]
		if r.err = renameNoReplace(r.held, r.free); !errors.Is(r.err, errors.ErrUnsupported) {
			continue
		}
		if r.err = unix.Linkat(r.held.Dir, r.held.Name, r.free.Dir, r.free.Name, 0); r.err == nil {
			_ = unix.Unlinkat(r.held.Dir, r.held.Name, 0) // If it stays, it goes with its part.
		}
	}
}

// settle takes the results of a batch that has been renamed.
func (a *applier) settle(b batch) {
	for _, r := range b.files {
		if r.pending.Done(r.err); r.err != nil {
			a.blockBy(r.node, r.err)
			continue
		}
		r.node.Inode.Taken()
		r.node.MoveTo(r.node.Before)
	}
	for _, finder := range b.folders {
		finder.Close()
	}
}
