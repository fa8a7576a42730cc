package chain

import (
	"fmt"
	"slices"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/record/audit"
)

// A Fault is a kind of thing that can be wrong with a host's record.
type Fault string

// The faults.
const (
	Gap      Fault = "gap"
	Rewrite  Fault = "rewrite"
	Restart  Fault = "restart"
	Rollback Fault = "rollback"
	Damaged  Fault = "damaged"
	Altered  Fault = "altered"
	Silent   Fault = "silent"
)

// Faults lists every Fault.
func Faults() []Fault { return []Fault{Gap, Rewrite, Restart, Rollback, Damaged, Altered, Silent} }

// A Finding is a Fault at one place.
type Finding struct {
	Fault  Fault
	Seq    int64  // of the record that it is about; 0 if there is none
	Hash   string // of the line that shows it
	Detail string
}

// A Link is a stored line's place in its chain.
type Link struct{ Hash, Prev string }

// A Chain is what the hub has of one log. After a rewrite it is a tree, since every version is kept.
type Chain struct {
	Head     hubapi.Head
	Known    map[int64][]Link // by number: at least those of the lines to be added, and of their neighbours
	Floor    int64            // the records before it have been pruned
	Findings []Finding
}

// Missing notes the host's report that its log lacks the record h. It resets the head, so that the lines which follow
// set it to the log's new end.
func (c *Chain) Missing(h string) {
	if c.Head.Seq > 0 && h == c.Head.String() {
		c.find(Rollback, audit.Header{Seq: c.Head.Seq, Hash: c.Head.Hash},
			"the host's log no longer has record %d, which it had sent", c.Head.Seq)
		c.Head = hubapi.Head{}
	}
}

// Add checks l's place, and reports whether it is new.
func (c *Chain) Add(l Line) bool {
	sameSeq := c.Known[l.Seq]
	fresh := !slices.ContainsFunc(sameSeq, hashIs(l.Hash))
	if fresh {
		c.check(l)
		c.Known[l.Seq] = append(sameSeq, Link{l.Hash, l.Prev})
	}
	// A late copy of an old batch must not move the head back. A new branch does move the head.
	if l.Seq > c.Head.Seq || fresh && l.Seq > 0 && len(sameSeq) > 0 {
		c.Head = hubapi.Head{Seq: l.Seq, Hash: l.Hash}
	}
	return fresh
}

func (c *Chain) check(l Line) {
	if l.Seq == 0 {
		c.find(Damaged, l.Header, "a line after record %d was changed: %s", c.Head.Seq, l.Damage)
		return
	}
	if l.Damage != "" {
		c.find(Damaged, l.Header, "record %d: %s", l.Seq, l.Damage)
	}
	if l.Lost != "" {
		c.find(Rollback, l.Header, "record %d reports that %.300s", l.Seq, l.Lost)
	}
	before, sameSeq, after := c.Known[l.Seq-1], c.Known[l.Seq], c.Known[l.Seq+1]
	follows := l.Seq == 1 || slices.ContainsFunc(before, hashIs(l.Prev))
	switch {
	case l.Seq < min(c.Floor, c.Head.Seq) && len(sameSeq) == 0: // a host sends only what follows the head
		c.find(Rewrite, l.Header, "record %d came after the hub had pruned that part of the log", l.Seq)
	case l.Seq == 1 && len(sameSeq) > 0:
		c.find(Restart, l.Header, "the log began anew, with a different first record")
	// Only the fork is flagged, not each record of the new branch.
	case slices.ContainsFunc(sameSeq, prevIs(l.Prev)), !follows && len(sameSeq) > 0:
		c.find(Rewrite, l.Header, "record %d differs from the one that the host sent before", l.Seq)
	case !follows && len(before) > 0:
		c.find(Rewrite, l.Header, "record %d does not follow from record %d", l.Seq, l.Seq-1)
	case !follows && c.Head.Seq+2 < l.Seq:
		c.find(Gap, l.Header, "records %d to %d are missing", c.Head.Seq+1, l.Seq-1)
	case !follows:
		c.find(Gap, l.Header, "record %d is missing", l.Seq-1)
	case len(sameSeq) == 0 && len(after) > 0 && !slices.ContainsFunc(after, prevIs(l.Hash)):
		c.find(Rewrite, l.Header, "record %d came late, and record %d does not follow from it", l.Seq, l.Seq+1)
	}
}

func (c *Chain) find(f Fault, at audit.Header, format string, args ...any) {
	c.Findings = append(c.Findings, Finding{f, at.Seq, at.Hash, fmt.Sprintf(format, args...)})
}

func hashIs(hash string) func(Link) bool { return func(k Link) bool { return k.Hash == hash } }
func prevIs(hash string) func(Link) bool { return func(k Link) bool { return k.Prev == hash } }
