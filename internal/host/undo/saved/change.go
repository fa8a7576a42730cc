package saved

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// An Op is a kind of change.
type Op uint8

// The changes. To is used by Move, Exchange and Link.
const (
	Create   Op = iota + 1 // File is made, of any type; a file that is there is replaced
	Remove                 // unlink or rmdir
	Write                  // open for writing, truncate, fallocate; Create if File is missing
	Append                 // open with O_APPEND and no O_TRUNC; Create if File is missing
	Alter                  // mode, owner, times or extended attributes
	Move                   // File is renamed to To, which may exist
	Exchange               // File and To swap names
	Link                   // To becomes another name of File, whose Path is "" if it has none, as after O_TMPFILE
	Mention                // nothing changes, but File is a name of an inode whose other name is about to go
)

// A Change is about to be made.
type Change struct {
	Op       Op
	File, To File
	// Anyway lets the change go ahead even if it cannot be saved, but for ErrUnconfirmed. What can be saved still is.
	Anyway bool
	// Spare says that the name to be removed is not the inode's last, and that another has just been mentioned.
	Spare bool
	// OnlyMode marks an Alter of the mode or the times, for which the attributes need not be read.
	OnlyMode bool
	// Scratch is the folder whose changes are not reported, if there is one.
	Scratch string
	// Restores says of a Link what Writer.Restored would, in the same record. So no kill can come between the two.
	Restores *History

	copies   bool         // a link would not do
	renews   bool         // the file may get a new inode
	occupant *unix.Stat_t // has a Create's name now, and is not this change's to save
}

// A Reason says why the old state is not kept, in words that follow "it cannot be undone: ".
type Reason string

// The reasons.
const (
	TooBig     Reason = "it is more than the undo budget has room for"
	DiskFull   Reason = "the disk is nearly full"
	Unreadable Reason = "it cannot be read"
	NotOwned   Reason = "this user could not make it again"
	NotAFile   Reason = "it is a device, a pipe or a setting of the kernel"
	OtherName  Reason = "it has another name, which is not known"
	Failed     Reason = "saving it failed"
)

// An UnsavedError says that a change has not been recorded, and must not be made without consent.
type UnsavedError struct {
	Path   string
	Reason Reason
	Err    error // the cause, if it was not foreseen
}

func (e *UnsavedError) Error() string {
	text := fmt.Sprintf("a change to %s cannot be undone: %s", e.Path, e.Reason)
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

func (e *UnsavedError) Unwrap() error { return e.Err }

// A Pending is a change that is on record. Its zero value stands for one that needed no record.
type Pending struct {
	w       *Writer
	change  Change
	records []*record
	kept    kept
	logged  bool
}

// plain brings a change into its one form, and returns the file whose old state is at stake, if any, and how.
func (c *Change) plain() (victim File, op Op) {
	c.File.Name, c.To.Name = strings.TrimRight(c.File.Name, "/"), strings.TrimRight(c.To.Name, "/")
	if c.File.Stat == nil && (c.Op == Write || c.Op == Append) {
		c.Op = Create
	}
	switch c.Op {
	case Create, Remove:
		return c.File, Remove
	case Move:
		return c.To, Remove
	case Write, Append, Alter:
		if c.Op == Append && !OnlyLength(c.File) {
			c.Op = Write
		}
		return c.File, c.Op
	}
	return File{}, c.Op
}

// OnlyLength reports whether an Append saves just the length of f. A small file is copied.
func OnlyLength(f File) bool { return f.Stat.Size > minShared || !readable(f) }

// idle reports a rename between two names of one inode, which does nothing.
func (c *Change) idle() bool {
	return (c.Op == Move || c.Op == Exchange) && c.File.Stat != nil && c.To.Stat != nil &&
		StatOf(c.To.Stat).ID == StatOf(c.File.Stat).ID
}

// Check says why a change could not be saved, or "". It writes nothing. Writes to devices, pipes and the kernel's
// settings give NotAFile, though Before lets them pass and lists them in the summary.
func (w *Writer) Check(c Change) Reason {
	victim, op := c.plain()
	if victim.Stat == nil || c.idle() || c.Spare {
		return ""
	}
	_, why := w.choose(victim, op)
	return why
}

// Before records a change and saves what it destroys. The caller then makes the change, and calls Done.
// An error is an *UnsavedError.
func (w *Writer) Before(c Change) (Pending, error) {
	victim, op := c.plain()
	if c.File.Stat == nil && c.Op != Create || c.idle() {
		return Pending{}, nil
	}
	for _, f := range []File{c.File, c.To} {
		if f.Stat != nil {
			w.Touched(StatOf(f.Stat).ID)
		}
	}
	p := Pending{w: w, change: c}
	var how method
	var why Reason
	if c.Spare || c.OnlyMode && w.keptOf(StatOf(c.File.Stat).ID)&keptMode != 0 {
		how = needless
	} else if victim.Stat != nil {
		how, why = w.choose(victim, op)
	}
	if op == Remove && how != needless && victim.Stat != nil && w.mentionOtherName(victim, c.Scratch) &&
		w.checkCopy(victim, op) == "" {
		how = byCopy // A link would show in the other name's count, and gzip, for one, then refuses the file.
	}
	if c.copies && how == byLink {
		how, why = byCopy, w.checkCopy(victim, op)
	}
	switch {
	case why == NotAFile:
		w.list(victim.Path, why)
		return Pending{}, nil
	case why != "" && !c.Anyway:
		return Pending{}, &UnsavedError{Path: victim.Path, Reason: why}
	case how == needless && op != Remove && !c.renews && (victim.Stat.Nlink <= 1 || StatOf(victim.Stat).IsDir()):
		return Pending{}, nil // With several names, this one may be new to the log.
	}
	if victim.Stat != nil && how != needless {
		w.relieve(victim)
	}
	err := w.start()
	if victim.Stat != nil {
		r := &record{Op: op, Seq: w.seq.Add(1), Path: victim.Path, Old: StatOf(victim.Stat), Lost: why}
		r.Made = w.keptOf(r.Old.ID)&keptMade != 0
		if c.OnlyMode && how != needless {
			p.kept = keptMode
		} else if err == nil && why == "" {
			if p.kept, err = w.save(r, victim, how, c.Op != Remove); err != nil && c.Anyway {
				r.Lost, err = reasonFor(err), nil
			}
		}
		p.records = append(p.records, r)
	}
	p.describe()
	if err == nil {
		err = w.commit(p.records, victim.Stat != nil && how != needless || c.Op == Move)
	}
	if p.logged = err == nil; p.logged {
		p.noteFolders()
		return p, nil
	}
	p.letGo()
	if c.Anyway && !errors.Is(err, ErrUnconfirmed) { // With ambit gone, nobody would hear of the loss.
		// The change may free the disk. Its records then go out with the next, so that undo knows what is lost.
		for _, r := range p.records {
			if r.Op == op && !r.Made && r.Old.IsRegular() {
				r.Lost = reasonFor(err)
			}
		}
		if victim.Stat == nil || !StatOf(victim.Stat).IsRegular() {
			w.list(c.File.Path, reasonFor(err))
		}
		p.kept, p.logged = 0, w.write(false, p.records...) == nil
		return p, nil
	}
	return Pending{}, &UnsavedError{Path: c.File.Path, Reason: reasonFor(err), Err: err}
}

func reasonFor(err error) Reason {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return DiskFull
	}
	if unsaved, ok := errors.AsType[*UnsavedError](err); ok {
		return unsaved.Reason
	}
	return Failed
}

// mentionOtherName puts on record a name under which a file lives on, so that a restore can reach its inode.
func (w *Writer) mentionOtherName(f File, scratch string) bool {
	if f.Stat.Nlink <= 1 || StatOf(f.Stat).IsDir() {
		return false
	}
	other := w.otherName(f, scratch)
	if other.Stat == nil {
		return false
	}
	p, err := w.Before(Change{Op: Mention, File: other})
	p.Done(nil)
	return err == nil
}

// Note tells of a change that is not on record. It is in the summary, and a restore names it.
func (w *Writer) Note(name string, why Reason) {
	if w.list(name, why) && w.start() == nil {
		_ = w.write(true, &record{Op: opUnsaved, Path: name, Lost: why}) // The summary has it all the same.
	}
}

// list adds to the summary, and reports whether that was news.
func (w *Writer) list(name string, why Reason) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	u := Unsaved{Path(name), why}
	news := len(w.beyond) < maxListed && !slices.Contains(w.beyond, u)
	if news {
		w.beyond = append(w.beyond, u)
	}
	return news
}

func (w *Writer) keptOf(id ID) kept {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.inodes[id]
}

// describe adds the records of the names that change, and of their folders.
func (p *Pending) describe() {
	w, c := p.w, p.change
	if c.Op == Write && !c.renews || c.Op == Append || c.Op == Alter {
		return
	}
	if c.Op != Mention && c.Op != Link {
		p.folder(c.File)
	}
	if c.To.Path != "" {
		p.folder(c.To)
	}
	if c.Op == Remove || c.Op == Write {
		return
	}
	r := &record{Op: c.Op, Path: c.File.Path, To: c.To.Path}
	if c.File.Stat != nil {
		r.Old = StatOf(c.File.Stat)
	} else if c.occupant != nil { // After a kill, it must not pass for the new file.
		r.Old = StatOf(c.occupant)
	}
	if c.Op == Link && c.File.Path == "" && r.Old.Links == 0 {
		r = &record{Op: Create, Path: r.To} // The Old of a Create is the file that it replaces.
	}
	if c.Restores != nil {
		r.Target = c.Restores.first
	}
	if c.Op == Exchange {
		p.records = append(p.records, &record{Op: Mention, Path: c.To.Path, Old: StatOf(c.To.Stat)})
	}
	p.records = append(p.records, r)
	seq := w.seq.Add(1) // One number for all, since they happen together or not at all.
	for _, r := range p.records {
		if r.Op != opFolder {
			r.Seq = seq
		}
	}
}

func (p *Pending) folder(f File) {
	name, _ := split(f.Path)
	p.w.mu.Lock()
	known := p.w.folders[name]
	p.w.mu.Unlock()
	var stat unix.Stat_t
	if !known && unix.Fstat(f.Dir, &stat) == nil {
		p.records = slices.Insert(p.records, 0, &record{Op: opFolder, Path: name, Old: StatOf(&stat)})
	}
}

// noteFolders keeps other changes that begin before this one is done from recording its folders again.
func (p Pending) noteFolders() {
	for _, r := range p.records {
		if r.Op == opFolder {
			p.w.mu.Lock()
			p.w.folders[r.Path] = true
			p.w.mu.Unlock()
		}
	}
}

// letGo drops what was saved for a change that is not made.
func (p Pending) letGo() {
	for _, r := range p.records {
		if r.Held != "" {
			_ = unix.Unlink(p.w.part.path(r.Held))
		}
		if r.Copy != nil {
			p.w.held.Add(-p.w.discard(r.Copy))
		}
		r.Held, r.Copy = "", nil
	}
}

// Done takes the result of the change. An error must mean that nothing changed.
func (p Pending) Done(result error) {
	if p.w == nil {
		return
	}
	w, c, last := p.w, p.change, p.records[len(p.records)-1]
	if result != nil {
		w.mu.Lock()
		for _, r := range p.records {
			if r.Held != "" {
				w.records = append(w.records, r.mention())
			} else if r.Op == opFolder && p.logged {
				w.records = append(w.records, r)
			}
		}
		w.mu.Unlock()
		if cancel := (&record{Op: opCancel, Seq: last.Seq}); p.logged && w.write(true, cancel) == nil {
			p.letGo()
		} else if p.logged {
			_ = w.write(false, cancel)
		}
		return
	}
	var now Stat
	if last.Op == Link && !w.onOverlay(c.To, last.Old.Dev) {
		now = last.Old
	} else if last.Op == Create || last.Op == Link || c.renews {
		f := c.File
		if c.Op == Link {
			f = c.To
		}
		if f, _ = f.Again(); f.Stat != nil {
			now = StatOf(f.Stat)
		}
	}
	last.left = now.ID
	if p.logged {
		done := &record{Op: opDone, Seq: last.Seq, Old: Stat{ID: now.ID}}
		if stamp := p.stampAtOnce(); stamp == nil {
			_ = w.write(false, done)
		} else if w.write(false, done, stamp) == nil {
			p.kept |= keptStamp
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range p.records {
		r.part = w.part
		switch {
		case r.Op == opFolder:
			w.folders[r.Path] = true
		case r.Op == Create && now.Ino != 0:
			if delete(w.inodes, now.ID); now.IsDir() || now.Links == 1 {
				w.inodes[now.ID] = keptMade
			}
			if now.IsDir() {
				w.folders[r.Path] = true
			}
		case r.Op == Remove && (r.Old.IsDir() || r.Old.Links <= 1), c.renews && now.ID != r.Old.ID:
			delete(w.inodes, r.Old.ID) // Its number may go to another file.
			delete(w.folders, r.Path)
		case r.Op == Move || r.Op == Exchange || r.Op == Mention:
			if r.Old.IsDir() {
				clear(w.folders)
			}
		case r.Op == Remove && p.logged:
			w.inodes[r.Old.ID] |= p.kept & keptLink // A change under another name still needs its own record.
		case r.Op != Link && p.logged:
			w.inodes[r.Old.ID] |= p.kept
		}
	}
	w.records = append(w.records, p.records...)
}

// stampAtOnce spares a second walk to each file of a `chmod -R`. It is for a file's first change, if that is an Alter.
func (p Pending) stampAtOnce() *record {
	f := p.change.File
	var stat unix.Stat_t
	if p.change.Op != Alter || p.kept&(keptMeta|keptMode) == 0 || p.w.digests || f.FD < 0 ||
		!StatOf(f.Stat).IsRegular() || f.Stat.Nlink != 1 || unix.Fstat(f.FD, &stat) != nil {
		return nil
	}
	return &record{Op: opStamp, Path: f.Path, Old: StatOf(&stat)}
}

// save fills r with the old state.
func (w *Writer) save(r *record, f File, how method, rewritten bool) (k kept, err error) {
	if how == needless {
		return 0, nil
	}
	small := rewritten && r.Old.Links == 1 && sharable(f.Stat) && w.shared.Load() < sharedPerPart
	if how == byLink && (!small || !readable(f)) {
		if r.Held = w.hold(f, strconv.FormatUint(r.Seq, 10)); r.Held != "" {
			w.held.Add(f.Stat.Blocks*512 + 256)
			return keptLink, nil
		}
		if why := w.checkCopy(f, Remove); why != "" {
			return 0, &UnsavedError{Path: f.Path, Reason: why}
		}
	}
	r.Attrs, err = f.Attrs()
	if r.HasAttrs = err == nil; err != nil && !errors.Is(err, unix.EACCES) {
		return 0, err
	}
	switch {
	case r.Op == Alter:
		return keptMeta, nil
	case r.Op == Append:
		r.Tail = unknownTail
		if source, err := f.Open(unix.O_RDONLY); err == nil {
			defer source.Close()
			if r.Tail, err = fingerprint(source, r.Old.Size); err != nil {
				return 0, err
			}
		}
		return keptMeta | keptLength, nil
	case r.Old.Kind() == unix.S_IFLNK:
		r.Target, err = f.Target()
		return keptMeta, err
	case !r.Old.IsRegular() || w.keptOf(r.Old.ID)&keptBytes != 0:
		return keptMeta, nil
	}
	var room int64
	if r.Copy, room, err = w.copyOf(f, rewritten); err != nil {
		return 0, err
	}
	w.held.Add(room)
	w.smallFiles.Add(1)
	return keptMeta | keptLength | keptBytes, nil
}

// unknownTail stands for the fingerprint of a file that can be appended to but not read.
const unknownTail = 2
