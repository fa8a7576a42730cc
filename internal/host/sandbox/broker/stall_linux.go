package broker

import (
	"bytes"
	"errors"
	"strconv"
	"sync/atomic"
	"time"
)

// stallCheck is how often waits on the file system are checked. A wait that two checks in a row see is a stall.
const stallCheck = 25 * time.Millisecond

// errOvertaken unwinds an attempt that stalled while other calls went on. It is tried again from its start.
var errOvertaken = errors.New("other calls went first")

// A stallWatch keeps one dead mount from stopping all of a command's processes. A call that waits in the kernel
// holds the broker's lock, and may be the loop's own. The watch takes the lock from it and starts another loop.
type stallWatch struct {
	// current is set while the holder of the lock may be in the kernel. It has a count above the thread's id, so that
	// each use of the file system has its own value and needs no memory.
	current  atomic.Uint64
	count    uint32
	holder   *call
	watching atomic.Bool
}

// withStallWatch runs f, which may hang on a dead mount. F must touch none of the broker's state, because other calls
// may be given the lock meanwhile. The lock is held again when withStallWatch returns.
func (c *call) withStallWatch(f func()) {
	if c.waiting {
		f()
		return
	}
	c.stalls.count++
	w := uint64(c.stalls.count)<<32 | uint64(c.thread)
	c.waiting, c.stalls.holder = true, c
	c.stalls.current.Store(w)
	if !c.stalls.watching.Load() && c.stalls.watching.CompareAndSwap(false, true) {
		go c.watch()
	}
	f()
	if c.waiting = false; c.stalls.current.CompareAndSwap(w, 0) {
		return
	}
	c.mu.Lock() // which the watch holds until it has made stallOver
	close(c.stallOver)
	c.overtaken, c.inLoop = true, false
}

// stallWatched returns a function that runs do through withStallWatch.
func (c *call) stallWatched(do func() error) func() error {
	return func() (err error) {
		c.withStallWatch(func() { err = do() })
		return err
	}
}

// watch looks for stalls. It ends when no more calls come, so that an idle command costs nothing.
func (b *Broker) watch() {
	var last uint64
	for served := uint64(0); ; {
		time.Sleep(stallCheck)
		w := b.stalls.current.Load()
		switch now := b.served.Load(); {
		case w != 0 && w == last && b.asleep(int(uint32(w))) && b.stalls.current.CompareAndSwap(w, 0):
			b.overtake(b.stalls.holder)
		case w == 0 && now == served:
			b.stalls.watching.Store(false)
			if b.stalls.current.Load() == 0 || !b.stalls.watching.CompareAndSwap(false, true) {
				return
			}
		default:
			served = now
		}
		last = w
	}
}

// asleep reports whether a thread waits in the kernel, and not just for a CPU. Only such a thread may be overtaken.
// Otherwise a command could overload the host, and so change a path between its check and its use.
func (b *Broker) asleep(thread int) bool {
	stat := (&call{Broker: b}).procFile("self/task/" + strconv.Itoa(thread) + "/stat")
	state := stat[min(bytes.LastIndexByte(stat, ')')+2, len(stat)):]
	return bytes.HasPrefix(state, []byte("D")) || bytes.HasPrefix(state, []byte("S"))
}

// overtake lets other calls go on. The caller has taken the lock over from w.
func (b *Broker) overtake(w *call) {
	w.stallOver = make(chan struct{})
	go (&call{Broker: b, notification: w.notification}).heedSignals(w.stallOver)
	if w.inLoop {
		b.aside.Add(1) // until the old loop has seen its call through
		go b.serve()
	}
	b.mu.Unlock()
}
