package saved

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// stamp notes how each file stands, and sums up the part. The command waits for this, so the work is shared out.
func (w *Writer) stamp(final bool) (Summary, error) {
	w.mu.Lock()
	records, beyond := slices.Clone(w.records), slices.Clone(w.beyond)
	w.mu.Unlock()
	var h *History
	if final {
		h = w.ahead.catchUp(records)
	} else {
		h = replay(records)
	}
	nodes := w.unstamped(h)
	found := w.lookAtAll(nodes)
	stamps := make([]*record, 0, len(nodes)+1)
	var unneeded []*Content
	for k, n := range nodes {
		r := &found[k]
		if r.Op != opStamp {
			continue
		}
		if n.Inode.untouched(r.Old) {
			if final {
				r.Op = opSame
			}
			if final && n.Inode.copy != nil && !slices.ContainsFunc(n.Inode.Names, (*Node).Removed) {
				unneeded = append(unneeded, n.Inode.copy)
			}
			n.Inode.Written, n.Inode.Altered, n.Inode.copy, n.Inode.Lost = false, false, nil, ""
		}
		n.Inode.Left, stamps = &r.Old, append(stamps, r)
	}
	if !w.started.Load() {
		return h.summary(beyond), nil
	}
	var summary Summary
	var summing sync.WaitGroup
	summing.Go(func() { summary = h.summary(beyond) })
	if final {
		stamps = append(stamps, &record{Op: opEnd})
	}
	err := w.write(true, stamps...)
	if err == nil {
		for _, c := range unneeded {
			w.held.Add(-w.discard(c))
		}
	}
	w.account()
	summing.Wait()
	summary.Bytes = w.held.Load()
	if err != nil && !errors.Is(err, os.ErrClosed) {
		err = fmt.Errorf("cannot finish the record in %s: %w", filepath.Dir(w.part.dir), err)
	}
	return summary, err
}

// A runningReplay is a part's history, which is built while the command runs so that little is left for its end.
type runningReplay struct {
	history *History
	played  int
	until   int64
}

// catchUp takes all the records so far, and returns their history.
func (p *runningReplay) catchUp(records []*record) *History {
	fresh := slices.SortedStableFunc(slices.Values(records[p.played:]), byTime)
	if p.history == nil || len(fresh) > 0 && fresh[0].Time < p.until { // A change that stalled is done out of turn.
		p.history, fresh = newHistory(nil), slices.SortedStableFunc(slices.Values(records), byTime)
	}
	p.history.play(fresh)
	if p.played = len(records); len(fresh) > 0 {
		p.until = fresh[len(fresh)-1].Time
	}
	return p.history
}

// replayAhead shares the lock with Close, which takes the history over.
func (w *Writer) replayAhead() {
	if !w.starting.TryLock() {
		return
	}
	defer w.starting.Unlock()
	w.mu.Lock()
	records := w.records
	w.mu.Unlock()
	if w.refused == nil {
		w.ahead.catchUp(records)
	}
}

// Touched says that an inode's ctime is about to move without a record, as when it gets a name in a scratch folder.
func (w *Writer) Touched(id ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inodes[id]&keptStamp != 0 {
		w.inodes[id] &^= keptStamp
	}
}

// unstamped returns the nodes that need a look. A file whose only change was one Alter got its stamp then.
func (w *Writer) unstamped(h *History) (nodes []*Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, n := range append([]*Node{h.Root}, h.Nodes...) {
		if n.Inode != nil && (n.Now.Parent != nil || n == h.Root) && w.inodes[n.Inode.id]&keptStamp == 0 {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// lookAtAll returns a stamp for each node, or an empty record if its file is not there.
func (w *Writer) lookAtAll(nodes []*Node) []record {
	stamps := make([]record, len(nodes))
	InShares(len(nodes), func(first, end int) {
		var finder Finder
		defer finder.Close()
		var parent *Node
		folder := ""
		for k := first; k < end; k++ {
			name := "/"
			if at := nodes[k].Now; at.Parent != nil {
				if at.Parent != parent {
					if parent, folder = at.Parent, at.Parent.Path(); folder != "/" {
						folder += "/"
					}
				}
				name = folder + at.Name
			}
			if f, err := finder.Find(name); err == nil && f.Stat != nil {
				stamps[k].Op, stamps[k].Path, stamps[k].Old = opStamp, name, StatOf(f.Stat)
				if w.digests {
					stamps[k].Target = digestOf(f)
				}
			}
		}
	})
	return stamps
}

// InShares has a few goroutines do the work on count items, if there are enough of those, and waits for them.
func InShares(count int, work func(first, end int)) {
	const workers, leastShare = 3, 256
	share := max(leastShare, count/workers+1)
	var working sync.WaitGroup
	for first := 0; first < count; first += share {
		working.Go(func() { work(first, min(first+share, count)) })
	}
	working.Wait()
}
