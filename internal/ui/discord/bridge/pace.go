package bridge

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	ackDeadline = 3 * time.Second
	startGap    = 25 * time.Millisecond
)

// A pacer keeps approved work from starving the acknowledgements of other clicks,
// as a burst of approvals is a burst of new processes.
type pacer struct {
	acking atomic.Int64 // clicks that are not acknowledged yet

	mu   sync.Mutex
	last time.Time
}

// wait returns once every click is acknowledged or past its deadline, and startGap has passed since the last start.
func (p *pacer) wait() {
	deadline := time.Now().Add(ackDeadline)
	p.mu.Lock()
	defer p.mu.Unlock()
	time.Sleep(time.Until(p.last.Add(startGap)))
	for p.acking.Load() > 0 && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	p.last = time.Now()
}
