package saved

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// ErrGone says that a part has been dropped. What is left of its turn cannot be restored safely.
var ErrGone = errors.New("the saved state is gone: it expired, or made room for newer changes")

// A part is a folder with a log and saved content.
type part struct {
	Ref
	dir      string
	key      key
	lock     *os.File
	files    map[string]*os.File
	until    int64          // when its writer was last alive
	folders  map[string]int // that hold its links
	released int64          // bytes that it no longer holds
	died     bool           // it has no final stamps
}

func newPart(ref Ref) *part {
	return &part{Ref: ref, dir: filepath.Join(ref.Store, ref.Session, ref.ID), files: map[string]*os.File{}}
}

func (p *part) packName() string { return "pack-" + p.ID }

func (p *part) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return p.dir + "/" + name
}

// at returns a held link's folder and name. The folder stays open, which spares a walk for each link.
func (p *part) at(held string) (dir int, name string) {
	folder, name := filepath.Split(held)
	dir, open := p.folders[folder]
	if !open {
		dir, _ = unix.Open(filepath.Clean(p.path(folder)), folderFlags|unix.O_NOFOLLOW, 0)
		if p.folders == nil {
			p.folders = map[string]int{}
		}
		p.folders[folder] = dir
	}
	if dir < 0 {
		return unix.AT_FDCWD, p.path(held)
	}
	return dir, name
}

// file opens one of the part's files, and keeps a few open.
func (p *part) file(name string) (*os.File, error) {
	if f := p.files[name]; f != nil {
		return f, nil
	}
	if len(p.files) > 1 {
		p.closeContent()
	}
	f, err := os.OpenFile(p.path(name), os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err == nil {
		p.files[name] = f
	}
	return f, err
}

func (p *part) closeContent() {
	for name, f := range p.files {
		f.Close()
		delete(p.files, name)
	}
}

func (p *part) close() {
	p.closeContent()
	for _, dir := range p.folders {
		_ = unix.Close(dir)
	}
	p.folders = nil
	p.lock.Close()
}

func (p *part) read() (records []*record, end int, err error) {
	if p.key, err = newKey(p.Key); err != nil {
		return nil, 0, err
	}
	if err := cmp.Or(checkNames(p.Session, p.ID), checkPrivate(p.Store, p.UID)); err != nil {
		return nil, 0, err
	}
	log, err := os.ReadFile(p.path("log"))
	if err != nil {
		return nil, 0, err
	}
	return p.parse(log)
}

// load returns the part's records, without the changes that were not made.
func (p *part) load() (records []*record, err error) {
	if p.lock, err = lockFolder(p.dir, unix.LOCK_NB); err != nil && !errors.Is(err, ErrBusy) {
		return nil, err
	}
	all, end, err := p.read()
	if err != nil {
		return nil, err
	}
	verdicts := make(map[uint64]*record, len(all)/2)
	records = all[:0]
	for _, r := range all {
		switch r.Op {
		case opDone, opCancel:
			verdicts[r.Seq] = r
		case opEnd, opDied:
			p.until, p.died = r.Time, r.Op == opDied
		default:
			records = append(records, r)
		}
	}
	if p.until == 0 {
		p.finish(records, verdicts, end)
	}
	made := records[:0]
	for k, r := range records {
		switch v := verdicts[r.Seq]; {
		case r.Seq == 0:
		case v != nil && v.Op == opDone:
			if k+1 == len(records) || records[k+1].Seq != r.Seq { // A change's records are written together.
				r.left = v.Old.ID
			}
		case v != nil && r.Held != "":
			r = r.mention()
		default:
			continue
		}
		made = append(made, r)
	}
	return made, nil
}

// mention stands for a removal that failed. The link that was made for it has moved the file's ctime, so the file
// needs a new stamp.
func (r *record) mention() *record {
	return &record{Op: Mention, Time: r.Time, Path: r.Path, Old: r.Old, part: r.part}
}

// finish settles the changes that were in flight when a writer died. It writes down what it finds, because an undo
// is about to change the evidence.
func (p *part) finish(records []*record, verdicts map[uint64]*record, end int) {
	p.until, p.died = time.Now().UnixNano(), true
	if info, err := os.Stat(p.path("log")); err == nil && p.lock != nil {
		p.until = min(p.until, info.ModTime().Add(2*heartbeat).UnixNano())
	}
	var tail []byte
	for _, r := range slices.Backward(records) { // The last of a change's records describes it.
		if r.Seq != 0 && verdicts[r.Seq] == nil {
			verdicts[r.Seq] = settle(r)
			tail = p.key.frame(tail, verdicts[r.Seq])
		}
	}
	if p.lock == nil || end < len(logHeader) {
		return
	}
	if log, err := os.OpenFile(p.path("log"), os.O_WRONLY|unix.O_NOFOLLOW, 0); err == nil {
		defer log.Close()
		if log.Truncate(int64(end)) == nil {
			_, _ = log.WriteAt(p.key.frame(tail, &record{Op: opDied, Time: p.until}), int64(end))
		}
	}
}

// settle tells from the disk whether a change was made.
func settle(r *record) *record {
	var finder Finder
	defer finder.Close()
	var now Stat
	if f, _ := finder.Find(cmp.Or(r.To, r.Path)); f.Stat != nil {
		now = StatOf(f.Stat)
	}
	verdict, made := &record{Op: opDone, Seq: r.Seq}, true
	switch r.Op {
	case Create:
		made, verdict.Old.ID = now.Mode != 0 && now.Ino != r.Old.Ino, now.ID
	case Write:
		verdict.Old.ID = now.ID
	case Remove:
		made = now.Ino != r.Old.Ino || now.Kind() != r.Old.Kind()
	case Link:
		// A file that someone else has put there must not pass for the restored one.
		made, verdict.Old.ID = now.Mode != 0 && (r.Target == "" || now.Ino == r.Old.Ino), now.ID
	case Move, Exchange:
		made = now.Ino == r.Old.Ino
		if !made && now.Mode != 0 && !r.Old.IsDir() && r.Old.Links > 1 { // An overlay gives such a file a new inode.
			source, err := finder.Find(r.Path)
			made = err == nil && (source.Stat == nil || r.Op == Exchange && source.Stat.Ino != r.Old.Ino)
		}
	}
	if !made {
		verdict.Op = opCancel
	}
	return verdict
}

// Load replays parts into one history, and keeps them from being dropped until it is closed.
//
// Others are the session's other parts, those of undos and redos above all. A file that one of them left as it is now,
// and that looks as these parts left it, has not been changed by anyone else. They are read only if needed, and may
// be gone.
func Load(parts, others []Ref) (*History, error) {
	var loaded []*part
	var records []*record
	busy := false
	for _, ref := range parts {
		p := newPart(ref)
		loaded = append(loaded, p)
		more, err := p.load()
		if err != nil {
			(&History{parts: loaded}).Close()
			if errors.Is(err, fs.ErrNotExist) {
				return nil, ErrGone
			}
			return nil, fmt.Errorf("cannot read the saved state in %s: %w", p.dir, err)
		}
		records, busy = append(records, more...), busy || p.lock == nil
	}
	slices.SortStableFunc(records, byTime)
	h := newHistory(others)
	h.parts, h.Busy = loaded, busy
	if len(parts) > 0 {
		h.first = parts[0].ID
	}
	h.play(records)
	return h, nil
}

// Reopen takes a closed history's parts again, and reports whether it is still what Load would return. Do not call
// it once the history has been restored.
func (h *History) Reopen(parts, others []Ref) bool {
	same := func(p *part, r Ref) bool { return p.Store == r.Store && p.Session == r.Session && p.ID == r.ID }
	if h.Busy || !slices.EqualFunc(h.parts, parts, same) { // Only a part that is in use can change.
		return false
	}
	for _, p := range h.parts {
		var err error
		if p.lock, err = lockFolder(p.dir, unix.LOCK_NB); err != nil || !p.Exists() {
			h.Close()
			return false
		}
	}
	h.others = others
	return true
}

// Close lets go of the parts.
func (h *History) Close() {
	for _, p := range h.parts {
		if p.released > 0 {
			writeCount(p.path("size"), readCount(p.path("size"))-p.released)
			p.released = 0
		}
		p.close()
	}
}

// leftByOthers reports whether another of the session's parts left the inode just as it is, or has moved its
// ctime by adding or removing one of several names.
func (h *History) leftByOthers(now Stat) bool {
	for _, ref := range h.others {
		p := newPart(ref)
		records, _, _ := p.read()
		for _, r := range records {
			if r.Op == opStamp || r.Op == opSame {
				h.stamps[[2]uint64{r.Old.Ino, uint64(r.Old.Ctime)}] = true
			}
			if r.Op == Link || r.Op == Remove && !r.Old.IsDir() && r.Old.Links > 1 {
				h.relinked[r.Old.ID] = true
			}
			p.until = max(p.until, r.Time)
		}
		if n := len(records); n > 0 && records[n-1].Op != opEnd { // A writer that died left no stamps.
			h.unstamped = append(h.unstamped, [2]int64{records[0].Time - int64(tick), p.until + int64(tick)})
		}
	}
	h.others = nil
	return h.stamps[[2]uint64{now.Ino, uint64(now.Ctime)}] || h.relinked[now.ID] ||
		slices.ContainsFunc(h.unstamped, func(t [2]int64) bool { return t[0] <= now.Ctime && now.Ctime <= t[1] })
}
