package hub

import (
	"maps"
	"sync"
	"time"

	"ambit/internal/hub/route"
)

// A limiter limits the rate of each of many callers. For each, it stores the time at which the full burst is available
// again.
type limiter struct {
	step, burst time.Duration

	mu         sync.Mutex
	refilledAt map[string]time.Time
	cleanupAt  int
}

func newLimiter(r route.Rate) *limiter {
	step := time.Duration(float64(time.Second) / r.PerSecond)
	return &limiter{step: step, burst: step * time.Duration(r.Burst), refilledAt: map[string]time.Time{}}
}

// take counts one request of caller. If the caller is over its rate, take returns how long it must wait.
func (l *limiter) take(caller string, now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	debt := max(l.refilledAt[caller].Sub(now), 0) + l.step
	if debt > l.burst {
		return debt - l.burst
	}
	l.refilledAt[caller] = now.Add(debt)
	if len(l.refilledAt) > l.cleanupAt {
		maps.DeleteFunc(l.refilledAt, func(_ string, t time.Time) bool { return t.Before(now) })
		l.cleanupAt = 2*len(l.refilledAt) + 1000
	}
	return 0
}
