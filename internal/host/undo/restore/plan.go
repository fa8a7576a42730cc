package restore

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/saved"
)

// An Action is what a step does to a name.
type Action string

// The actions.
const (
	Remove   Action = "remove"    // what was created
	Recreate Action = "recreate"  // what was deleted
	MoveBack Action = "move back" // from Step.From
	Rewrite  Action = "restore"   // the content, of a file that was overwritten or replaced
	Reset    Action = "reset"     // the mode, owner, times or attributes
)

// An Obstacle says why a step is left out, in words that follow the file's name.
type Obstacle string

// The obstacles.
const (
	ChangedLater Obstacle = "was changed later, and that change would be lost"
	InUse        Obstacle = "is open in a running program"
	NotSaved     Obstacle = "was not saved"
	LinkInPath   Obstacle = "has a link or a file in its path where a folder was"
	NotEmpty     Obstacle = "holds a file that has to stay"
	Depends      Obstacle = "depends on another file that cannot be restored"
	OnlyCopy     Obstacle = "may hold the only copy of a file that was not saved"
	Failed       Obstacle = "could not be restored"
)

// A Step is what happens to one name.
type Step struct {
	Action Action     `json:"action"`
	Path   saved.Path `json:"path"`           // the name afterwards; for Remove, the name now
	From   saved.Path `json:"from,omitempty"` // the name now, if it is another
	Folder bool       `json:"folder,omitempty"`
	// Separate says that the file comes back as a copy, though it had other names, which are out of reach.
	// Detail then says what is wrong with those.
	Separate bool     `json:"separate,omitempty"`
	Obstacle Obstacle `json:"obstacle,omitempty"`
	Detail   string   `json:"detail,omitempty"` // more on the obstacle
}

// A Plan lists what a restore will do, or has done. What is as it was already is not in it.
type Plan struct {
	Steps []Step `json:"steps"`
	Busy  bool   `json:"busy,omitempty"` // a job still writes one of the parts, so Apply would refuse
}

// Blocked returns the steps that are left out.
func (p Plan) Blocked() []Step {
	return slices.DeleteFunc(slices.Clone(p.Steps), func(s Step) bool { return s.Obstacle == "" })
}

// An entry is what the planner knows of a node.
type entry struct {
	seen        *saved.Stat // on disk, or nil
	asLeft      bool
	inPlace     Action // what its inode needs, if anything
	oldTime     bool   // a folder may have its old mtime back
	hidden      bool   // it is in a folder that the parts closed, which only Apply opens
	separate    bool
	remade      bool       // a folder that the restore has made
	astray      bool       // a folder that is not, or will not be, where it was
	held        saved.File // the store's link to a removed file
	heldChanged bool
	obstacle    Obstacle
	detail      string
}

type planner struct {
	h       *saved.History
	entries []entry // by each node's number
	finder  saved.Finder
	users   users
	lost    bool // some content is gone for good
	// open, if set, lets the owner into a folder.
	open func(*saved.Node) error
}

// Look works out what Apply would do, and changes no file.
func Look(h *saved.History) Plan {
	p := &planner{h: h}
	p.plan()
	steps, _ := p.steps()
	return Plan{Steps: append(steps, unrecorded(h)...), Busy: h.Busy}
}

func unrecorded(h *saved.History) (steps []Step) {
	for _, u := range h.Unrecorded {
		steps = append(steps, Step{Action: Rewrite, Path: u.Path, Obstacle: NotSaved, Detail: string(u.Reason)})
	}
	return steps
}

func (p *planner) of(n *saved.Node) *entry {
	if n == nil {
		return &entry{}
	}
	return &p.entries[n.Number]
}

func (p *planner) blocked(n *saved.Node) bool { return n != nil && p.of(n).obstacle != "" }

// block reports whether the obstacle is the node's first.
func (p *planner) block(n *saved.Node, why Obstacle, detail string) bool {
	if p.blocked(n) {
		return false
	}
	p.of(n).obstacle, p.of(n).detail = why, detail
	return true
}

func (p *planner) blockBy(n *saved.Node, err error) {
	switch {
	case errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP):
		p.block(n, LinkInPath, "")
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrExist), errors.Is(err, errChanged):
		p.block(n, ChangedLater, "")
	default:
		p.block(n, Failed, err.Error())
	}
}

func (p *planner) plan() {
	p.entries = make([]entry, len(p.h.Nodes)+2)
	p.lost = p.h.Gaps
	defer p.finder.Close()
	for _, n := range slices.Collect(p.h.Root.All()) {
		p.lookAt(n)
	}
	for _, n := range slices.Collect(p.h.Root.All()) {
		if n.Created() && p.of(n).seen == nil && !p.of(n).hidden && !p.blocked(n) {
			n.MoveTo(saved.Place{}) // Someone has removed it already.
		}
	}
	p.h.EachHeld(p.needsLook, func(n *saved.Node, f saved.File, changed bool) {
		p.of(n).held, p.of(n).heldChanged = f, changed
	})
	var returning []*saved.Node
	for n := range p.h.Root.AllBefore() {
		if n.Removed() {
			p.checkSource(n)
		}
		if n.Removed() || n.Moved() {
			returning = append(returning, n)
		}
		p.lost = p.lost || p.of(n).obstacle == NotSaved && n.Inode.Old.IsRegular()
	}
	saved.InShares(len(returning), func(first, end int) {
		var finder saved.Finder
		defer finder.Close()
		for _, n := range returning[first:end] {
			p.checkPlace(&finder, n)
		}
	})
	p.keepCopies()
	for p.spread() {
		p.keepCopies()
	}
}

// keepCopies leaves the created files that may hold old content which is not coming back. After `gzip huge.log` with
// no room to save the log, that is any. After `cp app.log app.log.1; : >app.log` with the log still open, it is those
// whose name begins with the log's.
func (p *planner) keepCopies() {
	staysOut := map[string]bool{}
	for _, n := range p.h.Nodes {
		if e := p.of(n); e.obstacle != "" && n.Inode != nil && n.Inode.Old.IsRegular() && n.Before.Parent != nil &&
			(n.Removed() || e.inPlace == Rewrite) {
			staysOut[n.Before.Name] = true
		}
	}
	if !p.lost && len(staysOut) == 0 {
		return
	}
	for n := range p.h.Root.All() {
		e := p.of(n)
		if !n.Created() || e.seen == nil || !e.seen.IsRegular() || e.seen.Size == 0 || replaced(n) != nil {
			continue
		}
		if p.lost {
			p.block(n, OnlyCopy, "")
		}
		for end := len(n.Now.Name); end > 0; end = strings.LastIndexAny(n.Now.Name[:end], ".-_~") {
			if staysOut[n.Now.Name[:end]] {
				p.block(n, Depends, "it may be the copy of "+n.Now.Name[:end])
			}
		}
	}
}

// replaced returns the removed node whose name n has taken, or nil.
func replaced(n *saved.Node) *saved.Node {
	if old := n.Now.Parent.Was[n.Now.Name]; old != nil && old.Removed() {
		return old
	}
	return nil
}

// lookAt compares a name that the parts left with what is on disk.
func (p *planner) lookAt(n *saved.Node) {
	e, i := p.of(n), n.Inode
	moves := n.Created() || n.Moved()
	altered := i != nil && i.Altered && !i.Made
	f, err := p.finder.Find(n.Path())
	if e.hidden = errors.Is(err, unix.EACCES) && p.open == nil && p.closedAbove(n); e.hidden {
		if altered {
			e.inPlace = Reset
		}
		return
	}
	if f.Stat == nil {
		if err == nil {
			err = fs.ErrNotExist
		}
		if (moves || altered) && (!n.Created() || !errors.Is(err, fs.ErrNotExist)) {
			e.inPlace = Rewrite
			p.blockBy(n, err)
		}
		return
	}
	now := saved.StatOf(f.Stat)
	e.seen, e.asLeft = &now, i != nil && !n.Tainted() && (p.h.AsLeft(i, now) || i.HoldsAsEdited(f))
	e.oldTime = i != nil && now.IsDir() && p.h.EntriesAsLeft(i, now)
	if altered {
		e.inPlace = needs(i, f, e)
	}
	switch {
	case !moves && e.inPlace == "":
	case !e.asLeft:
		p.block(n, ChangedLater, "")
	case e.inPlace == Rewrite:
		p.checkRewrite(n, f)
	case n.Created() && now.IsRegular() && p.users.has(f, false):
		p.block(n, InUse, "")
	}
	if p.open != nil && closed(now) && i != nil && (i.Altered || i.Made) {
		if err := p.open(n); err != nil {
			p.blockBy(n, err)
		}
	}
	if n.Created() && now.IsDir() && !p.blocked(n) {
		p.checkEmpty(n, f)
	}
}

// closed reports a folder of this user's that its mode keeps the user from reading.
func closed(s saved.Stat) bool { return s.IsDir() && s.Mode&0o500 != 0o500 && s.UID != 0 && mine(s) }

func mine(s saved.Stat) bool { return int(s.UID) == os.Geteuid() }

func (p *planner) closedAbove(n *saved.Node) bool {
	e := p.of(n.Now.Parent)
	return e.hidden || e.seen != nil && closed(*e.seen)
}

// needs says what a file needs to be as it was.
func needs(i *saved.Inode, f saved.File, e *entry) Action {
	now := *e.seen
	if now.Kind() != i.Old.Kind() || i.Written && !sameBytes(i, f) {
		return Rewrite
	}
	// A later touch of a file that is otherwise as it was is no obstacle.
	if !now.SameAccess(i.Old) || now.Mtime != i.Old.Mtime && (e.oldTime || !now.IsDir() && e.asLeft) {
		return Reset
	}
	if attrs, err := f.Attrs(); i.HasAttrs && (err != nil || !slices.Equal(attrs, i.Attrs)) {
		return Reset
	}
	return ""
}

func (p *planner) checkRewrite(n *saved.Node, f saved.File) {
	i := n.Inode
	switch {
	case i.Lost != "":
		p.block(n, NotSaved, string(i.Lost))
	case p.users.has(f, true):
		p.block(n, InUse, "")
	case !i.HasCopy():
		if file, err := f.Open(unix.O_RDONLY); err == nil {
			defer file.Close()
			if !i.StartsAsBefore(file) {
				p.block(n, NotSaved, "it was opened for appending, and then overwritten")
			}
		}
		if f.Stat.Size < i.Old.Size {
			p.block(n, NotSaved, "it was opened for appending, and then cut short")
		}
	}
}

func (p *planner) checkEmpty(n *saved.Node, f saved.File) {
	folder, err := f.Open(unix.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		if !closed(*p.of(n).seen) {
			p.blockBy(n, err)
		}
		return
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(-1)
	for _, name := range names {
		if n.Has[name] == nil {
			p.block(n, NotEmpty, name)
			return
		}
	}
}

// survivor returns a name under which a removed file's inode is still there, or nil.
func (p *planner) survivor(i *saved.Inode, but *saved.Node) *saved.Node {
	for _, n := range i.Names {
		if n != but && n.Now.Parent != nil && (p.of(n).asLeft || p.of(n).hidden) {
			return n
		}
	}
	return nil
}

// needsLook is false for a held link at which only Apply looks, before it touches anything.
func (p *planner) needsLook(i *saved.Inode) bool { return p.open != nil || !i.IsHeld() || i.Altered }

// checkSource makes sure that a removed file can be brought back.
func (p *planner) checkSource(n *saved.Node) {
	i := n.Inode
	if i == nil || n.Foreign {
		p.block(n, ChangedLater, "")
		return
	}
	if other := p.survivor(i, n); other != nil {
		if p.of(other).inPlace != "" && p.blocked(other) {
			p.block(n, p.of(other).obstacle, p.of(other).detail)
		}
		return
	}
	if !p.needsLook(i) {
		return
	}
	switch held := p.of(n).held; {
	case i.Altered && (p.of(n).heldChanged || i.Alive() != nil):
		p.block(n, ChangedLater, "")
	case held.Stat != nil && i.Written:
		p.checkRewrite(n, held)
	case held.Stat != nil:
	case i.Lost != "":
		p.block(n, NotSaved, string(i.Lost))
	case i.Old.IsRegular() && !i.HasCopy(), i.Old.Kind() == unix.S_IFLNK && i.Target == "":
		p.block(n, NotSaved, "its saved copy is gone")
	case i.HasUnknownName() && i.Altered:
		p.of(n).separate, p.of(n).detail = true, "were not found, and keep the change"
	case i.HasUnknownName():
		p.of(n).separate, p.of(n).detail = true, "were not found, so it is no longer linked to them"
	case slices.ContainsFunc(i.Names, p.isOldAndThere):
		p.of(n).separate, p.of(n).detail = true, "were changed later, so it is no longer linked to them"
	}
}

func (p *planner) isOldAndThere(n *saved.Node) bool {
	return n.Before.Parent != nil && p.of(n).seen != nil
}

// checkPlace makes sure that nothing unknown has the name that a node is to get back. It changes only that node's
// entry, so it may run for several at a time.
func (p *planner) checkPlace(finder *saved.Finder, n *saved.Node) {
	at := n.Before
	if p.changedHands(at.Parent) {
		p.block(n, ChangedLater, "its folder now belongs to another user")
	}
	if at.Parent.Removed() || at.Parent.Has[at.Name] != nil {
		return
	}
	f, err := finder.Find(at.Path())
	if e := p.of(at.Parent); errors.Is(err, unix.EACCES) && (e.hidden || e.seen != nil && closed(*e.seen)) {
		return
	}
	if err != nil {
		p.blockBy(n, err)
	} else if f.Stat != nil {
		p.block(n, ChangedLater, "another file has its name")
	}
}

// changedHands reports a folder that another user may have put in the place of one that hid its files from them.
func (p *planner) changedHands(folder *saved.Node) bool {
	e, i := p.of(folder), folder.Inode
	return e.seen != nil && i != nil && !i.Made && e.seen.UID != i.Old.UID && !mine(*e.seen) &&
		(!i.Altered || !e.asLeft)
}

// spread blocks the steps that depend on blocked ones, and reports whether there were any.
func (p *planner) spread() (more bool) {
	for n := range p.h.Root.AllBefore() {
		at := n.Before
		if at.Parent == nil {
			continue
		}
		e := p.of(n)
		if e.astray = p.of(at.Parent).astray; !n.Removed() && !n.Moved() {
			continue
		}
		other := at.Parent.Has[at.Name]
		if p.blocked(other) {
			more = p.block(n, p.of(other).obstacle, p.of(other).detail) || more
		} else if e.astray {
			more = p.block(n, Depends, "") || more
		}
		if e.astray = p.blocked(n); e.astray && other != nil && other.Created() {
			more = p.block(other, Depends, "") || more // It is better than no file at all.
		}
	}
	for _, n := range slices.Backward(slices.Collect(p.h.Root.All())) {
		if parent := n.Now.Parent; parent != nil && parent.Created() && p.blocked(n) {
			more = p.block(parent, NotEmpty, n.Now.Name) || more
		}
	}
	return more
}

// steps lists the plan, with each step's node. A removed file and the new one of its name make one step.
func (p *planner) steps() (steps []Step, nodes []*saved.Node) {
	add := func(n *saved.Node, action Action, name, from string) {
		e := p.of(n)
		s := Step{Action: action, Path: saved.Path(name), Separate: e.separate, Obstacle: e.obstacle, Detail: e.detail}
		if from != name {
			s.From = saved.Path(from)
		}
		s.Folder = n.Inode != nil && n.Inode.Old.IsDir() || e.seen != nil && e.seen.IsDir()
		steps, nodes = append(steps, s), append(nodes, n)
	}
	for n := range p.h.Root.AllBefore() {
		switch {
		case n.Removed() && n.Successor() != nil:
			add(n, Rewrite, n.OldPath(), n.Successor().Path())
		case n.Removed():
			add(n, Recreate, n.OldPath(), "")
		case n.Moved():
			add(n, MoveBack, n.OldPath(), n.Path())
		case p.of(n).inPlace != "":
			add(n, p.of(n).inPlace, n.OldPath(), n.Path())
		}
	}
	for n := range p.h.Root.All() {
		if n.Created() && replaced(n) == nil {
			add(n, Remove, n.Path(), "")
		}
	}
	return steps, nodes
}
