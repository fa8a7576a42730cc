package sandbox

import (
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

// A collector keeps garbage collection away from launches. The launching thread cannot be stopped while
// its child waits for the broker, so a collection then would never end. Turning collection off is not enough,
// as another goroutine may be about to start one; only running one to its end is. To make that rare, it stays off for a while.
type collector struct {
	mu      sync.Mutex
	on, due bool
}

// newCollector must be called before the process has made enough garbage for a first collection.
func newCollector() *collector {
	debug.SetGCPercent(-1)
	return &collector{}
}

func (c *collector) without(launch func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.on {
		debug.SetGCPercent(-1)
		runtime.GC()
		c.on = false
	}
	launch()
	if !c.due {
		c.due = true
		time.AfterFunc(100*time.Millisecond, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.on, c.due = true, false
			debug.SetGCPercent(100)
		})
	}
}
