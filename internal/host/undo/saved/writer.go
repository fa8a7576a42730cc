package saved

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	heartbeat = 200 * time.Millisecond
	// The first changes, and each after a pause, wait for the disk. A burst is synced once a second.
	syncedAtFirst, pause = 3, 100 * time.Millisecond
	chargeStep           = 8 << 20
)

// ErrUnconfirmed is for a Begin that cannot tell whether the Ref was stored. The part then stays, and takes no change.
var ErrUnconfirmed = errors.New("the saved state may not be in its turn's index")

// Options say where a Writer keeps its part.
type Options struct {
	Store   Store
	Session string
	Key     []byte // see Ref.Key
	// Begin, if set, is called once before the first change. It must not return until the Ref is stored durably.
	// If it fails, so does that change, and the next one calls it again.
	Begin func(Ref) error
	// NoSync leaves writing to the kernel, for a store that need not outlast the machine.
	NoSync bool
}

// A Writer records one part. It is safe for concurrent use, and holds no lock while it touches a changed file.
type Writer struct {
	options Options
	part    *part
	badKey  error
	digests bool // stamps have a digest of the content

	starting sync.Mutex
	started  atomic.Bool
	ahead    runningReplay
	refused  error // once it is closed
	log      *os.File
	packFile *os.File
	stop     chan struct{}
	stopped  sync.WaitGroup

	accounting sync.Mutex

	seq                  atomic.Uint64
	packed, held, shared atomic.Int64
	smallFiles, charged  atomic.Int64
	searched             atomic.Int64
	noReflinks, unsynced atomic.Bool
	buffers              sync.Pool

	mu      sync.Mutex
	closed  bool
	queue   []byte // records that go out with the next write
	length  int64  // of the log
	last    int64  // the time of the newest record
	synced  int
	records []*record // the changes that were made
	inodes  map[ID]kept
	folders map[string]bool // whose state is on record
	disks   map[uint64]*disk
	beyond  []Unsaved
}

// kept says what a part needs no more of an inode.
type kept uint8

const (
	keptMeta kept = 1 << iota
	keptLength
	keptBytes
	keptLink
	keptMade
	keptMode  // and the times, but not the attributes
	keptStamp // the log has how it was left
)

// NewWriter returns a Writer that has touched nothing yet. It must be closed.
func NewWriter(o Options) *Writer {
	id := fmt.Sprintf("%016x-%s", time.Now().UnixNano(), rand.Text()[:16])
	w := &Writer{
		options: o, part: newPart(Ref{Store: o.Store.Dir, Session: o.Session, ID: id, UID: os.Geteuid(), Key: o.Key}),
		inodes: map[ID]kept{}, folders: map[string]bool{}, disks: map[uint64]*disk{},
		buffers: sync.Pool{New: func() any { return new([maxExtent]byte) }},
	}
	w.part.key, w.badKey = newKey(o.Key)
	return w
}

// Ref names the part, and reports whether it has been made.
func (w *Writer) Ref() (ref Ref, made bool) { return w.part.Ref, w.started.Load() }

// start makes the part. After a failure it tries again, since the command may have freed the disk meanwhile.
func (w *Writer) start() error {
	if w.started.Load() {
		return nil
	}
	w.starting.Lock()
	defer w.starting.Unlock()
	if w.started.Load() || w.refused != nil {
		return w.refused
	}
	err := w.create()
	if err == nil && w.options.Begin != nil {
		err = w.options.Begin(w.part.Ref)
	}
	if err != nil {
		w.closeFiles()
		if errors.Is(err, ErrUnconfirmed) {
			w.refused = err
		} else {
			_ = w.options.Store.Drop(w.part.Session, w.part.ID)
		}
		return err
	}
	w.stop = make(chan struct{})
	w.stopped.Go(w.beat)
	w.started.Store(true)
	return nil
}

func (w *Writer) create() (err error) {
	p := w.part
	if err := cmp.Or(w.badKey, checkNames(p.Session), w.options.Store.Prepare()); err != nil {
		return err
	}
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	if p.lock, err = lockFolder(p.dir, 0); err != nil {
		return err
	}
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	if w.packFile, err = os.OpenFile(p.path(p.packName()), flags, 0o600); err != nil {
		return err
	}
	if w.log, err = os.OpenFile(p.path("log"), flags, 0o600); err != nil {
		return err
	}
	w.length = int64(len(logHeader))
	w.held.Store(16 << 10) // the folder and its files
	_, err = w.log.WriteString(logHeader)
	return err
}

func (w *Writer) closeFiles() {
	w.log.Close()
	w.packFile.Close()
	w.part.close()
}

// beat keeps the log's time fresh, so that after a kill it tells the command's changes from later ones.
func (w *Writer) beat() {
	tick := time.NewTicker(heartbeat)
	defer tick.Stop()
	var syncing sync.Mutex // A slow disk must not hold up the heartbeat.
	for n := 1; ; n++ {
		select {
		case <-w.stop:
			return
		case now := <-tick.C:
			_ = w.write(true)
			_ = os.Chtimes(w.log.Name(), now, now)
			go w.replayAhead()
			if n%5 == 0 && w.unsynced.Load() && syncing.TryLock() {
				go func() {
					defer syncing.Unlock()
					_ = w.sync()
				}()
			}
		}
	}
}

func (w *Writer) sync() error {
	w.unsynced.Store(false)
	if w.options.NoSync {
		return nil
	}
	_ = unix.Fsync(w.dirFD()) // Not every file system syncs folders.
	if w.packed.Load() > 0 {
		if err := w.packFile.Sync(); err != nil {
			return err
		}
	}
	return w.log.Sync()
}

func (w *Writer) dirFD() int { return int(w.part.lock.Fd()) }

// write adds records to the log, at once or with the next write.
func (w *Writer) write(now bool, records ...*record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return os.ErrClosed
	}
	earlier := len(w.queue)
	w.queue = slices.Grow(w.queue, 160*len(records))
	clock := time.Now().UnixNano()
	for _, r := range records {
		w.last = max(w.last+1, clock)
		r.Time, r.part = w.last, w.part
		w.queue = w.part.key.frame(w.queue, r)
	}
	if !now || len(w.queue) == 0 || !w.started.Load() {
		return nil
	}
	if _, err := w.log.WriteAt(w.queue, w.length); err != nil {
		_ = w.log.Truncate(w.length)
		w.queue = w.queue[:earlier]
		return err
	}
	w.length += int64(len(w.queue))
	w.held.Add(int64(len(w.queue)))
	w.queue = w.queue[:0]
	return nil
}

// commit puts records in the log before their change is made.
func (w *Writer) commit(records []*record, destroys bool) error {
	w.mu.Lock()
	wait := destroys && (w.synced < syncedAtFirst || time.Now().UnixNano()-w.last > int64(pause))
	if wait {
		w.synced++
	}
	w.mu.Unlock()
	if err := w.write(true, records...); err != nil {
		return err
	}
	// Dropping old parts takes as long as deleting their files, so the command does not wait for it.
	if w.held.Load()-w.charged.Load() > min(chargeStep, w.options.Store.budget()/16) && w.accounting.TryLock() {
		go func() {
			defer w.accounting.Unlock()
			w.charge()
		}()
	}
	if wait {
		_ = w.sync() // The record is in the log, and so it stands.
		return nil
	}
	w.unsynced.Store(true)
	return nil
}

func (w *Writer) account() {
	w.accounting.Lock()
	defer w.accounting.Unlock()
	w.charge()
}

func (w *Writer) charge() {
	held := w.held.Load()
	writeCount(w.part.path("size"), held)
	w.options.Store.charge(held - w.charged.Swap(held))
}

// Restored notes that an undo of h has brought back what h had at path, so that a repeated undo leaves it alone.
func (w *Writer) Restored(h *History, path string) {
	if w.start() == nil {
		_ = w.write(false, &record{Op: opRestored, Path: path, To: h.first})
	}
}

// Flush writes out what waits for the next record.
func (w *Writer) Flush() error { return w.write(true) }

// Checkpoint notes how each file stands now, and sums up the part so far. Use it when a call returns while its job
// goes on.
func (w *Writer) Checkpoint() (Summary, error) { return w.stamp(false) }

// Close ends the part and sums it up. Call it once the command's processes have ended, as they may write to their
// open files until then. The part can be restored even if Close fails.
func (w *Writer) Close() (Summary, error) {
	w.starting.Lock()
	defer w.starting.Unlock()
	if w.refused != nil {
		return Summary{}, os.ErrClosed
	}
	w.refused = os.ErrClosed
	summary, err := w.stamp(true)
	if w.started.Load() {
		close(w.stop)
		w.stopped.Wait()
		w.mu.Lock()
		w.closed = true
		w.mu.Unlock()
		w.closeFiles()
	}
	return summary, err
}

// Abandon stops as a kill would, with no stamps and nothing more written. It is for a caller that cannot wait for
// the changed files, because their mount hangs.
func (w *Writer) Abandon() {
	w.mu.Lock()
	closed := w.closed
	w.closed = true
	w.mu.Unlock()
	w.starting.Lock()
	defer w.starting.Unlock()
	w.refused = os.ErrClosed
	if !closed && w.started.Load() {
		close(w.stop)
		w.stopped.Wait()
		w.closeFiles()
	}
}
