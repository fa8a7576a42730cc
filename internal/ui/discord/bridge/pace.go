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
	acking atomic.Int64 // clicks that Discord has yet to hear of

	mu   sync.Mutex
	last time.Time
}

// giveWay returns once no click waits, or none that did can still be in time, and the last start has had a moment.
func (p *pacer) giveWay() {
	deadline := time.Now().Add(ackDeadline)
	p.mu.Lock()
	defer p.mu.Unlock()
	time.Sleep(time.Until(p.last.Add(startGap)))
	for p.acking.Load() > 0 && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	p.last = time.Now()
}
