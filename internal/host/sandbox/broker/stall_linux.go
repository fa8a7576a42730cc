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
	current  atomic.Pointer[fileCall] // set while the holder of the lock may be in the kernel
	watching atomic.Bool
}

// A fileCall is one use of the file system.
type fileCall struct {
	notification
	thread int
	inLoop bool
	over   chan struct{} // made when the lock is taken from it
}

// withStallWatch runs f, which may hang on a dead mount. F must touch none of the broker's state, because other calls
// may be given the lock meanwhile. The lock is held again when withStallWatch returns.
func (c *call) withStallWatch(f func()) {
	if c.waiting {
		f()
		return
	}
	w := &fileCall{notification: c.notification, thread: c.thread, inLoop: c.inLoop}
	c.waiting = true
	c.stalls.current.Store(w)
	if !c.stalls.watching.Load() && c.stalls.watching.CompareAndSwap(false, true) {
		go c.watch()
	}
	f()
	if c.waiting = false; c.stalls.current.CompareAndSwap(w, nil) {
		return
	}
	c.mu.Lock() // which the watch holds until it has filled in w
	close(w.over)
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
	var last *fileCall
	for served := uint64(0); ; {
		time.Sleep(stallCheck)
		w := b.stalls.current.Load()
		switch now := b.served.Load(); {
		case w != nil && w == last && b.asleep(w.thread) && b.stalls.current.CompareAndSwap(w, nil):
			b.overtake(w)
		case w == nil && now == served:
			b.stalls.watching.Store(false)
			if b.stalls.current.Load() == nil || !b.stalls.watching.CompareAndSwap(false, true) {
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
func (b *Broker) overtake(w *fileCall) {
	w.over = make(chan struct{})
	go (&call{Broker: b, notification: w.notification}).heedSignals(w.over)
	if w.inLoop {
		b.aside.Add(1) // until the old loop has seen its call through
		go b.serve()
	}
	b.mu.Unlock()
}
