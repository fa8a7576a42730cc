package route

import "sync"

// A Tally counts what each host has in use. Its zero value is ready, and it is safe for concurrent use.
type Tally struct {
	mu     sync.Mutex
	byHost map[string]int64
}

// Add changes a host's count, and returns it. A host whose count is zero takes no memory.
func (t *Tally) Add(host string, by int64) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byHost == nil {
		t.byHost = map[string]int64{}
	}
	t.byHost[host] += by
	count := t.byHost[host]
	if count == 0 {
		delete(t.byHost, host)
	}
	return count
}
