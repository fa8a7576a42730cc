package sandbox

import (
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

// A collector keeps garbage collection from running during a launch. The launching thread cannot be stopped while its
// child waits for the broker, so a collection at that time would never end. Turning collection off is not enough,
// because another goroutine may be about to start one. So the collector also runs one to its end. To make that rare,
// collection stays off for a while after each launch.
type collector struct {
	mu      sync.Mutex
	on, due bool
}

// newCollector must be called before the process has made enough garbage for a first collection.
func newCollector() *collector {
	debug.SetGCPercent(-1)
	return &collector{}
}

func (c *collector) without(brokered bool, launch func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.on && brokered {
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
			debug.SetGCPercent(400) // The heap is small, and a collection holds up the command.
		})
	}
}
