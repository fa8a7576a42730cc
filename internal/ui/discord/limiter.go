package discord

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	globalLimit = 50
	// A request counts from its start until a second after its answer, as Discord saw it somewhere in between.
	globalWindow = time.Second
	longestLimit = 24 * time.Hour
	sweepEvery   = time.Minute
)

// A limiter keeps requests within the limits that Discord's headers announce.
type limiter struct {
	mu      sync.Mutex
	names   map[string]string // Discord's name for the bucket of each route
	buckets map[bucketKey]*bucket
	slots   chan struct{}
	paused  time.Time // by a global 429
	swept   time.Time
}

type bucketKey struct{ name, major string }

// A bucket lets one request through at a time, so that each knows how much of the limit the last one left.
type bucket struct {
	busy  chan struct{}
	users int
	until time.Time
}

// A permit is the right to send one request.
type permit struct {
	*limiter
	route, major string
	bucket       *bucket
	held, slot   bool
}

func (l *limiter) join(r request) *permit {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.buckets == nil {
		l.names, l.buckets, l.slots = map[string]string{}, map[bucketKey]*bucket{}, make(chan struct{}, globalLimit)
	}
	if now := time.Now(); now.Sub(l.swept) > sweepEvery {
		l.swept = now
		for key, b := range l.buckets {
			if b.users == 0 && now.After(b.until) {
				delete(l.buckets, key)
			}
		}
	}
	t := &permit{limiter: l, route: r.method + r.route}
	if r.interaction {
		t.major = r.args[1]
	} else if len(r.args) > 0 {
		t.major = r.args[0]
	}
	key := bucketKey{t.route, t.major}
	if name := l.names[t.route]; name != "" && l.buckets[bucketKey{name, t.major}] != nil {
		key.name = name
	}
	if l.buckets[key] == nil {
		l.buckets[key] = &bucket{busy: make(chan struct{}, 1)}
	}
	t.bucket = l.buckets[key]
	t.bucket.users++
	return t
}

func (l *limiter) wait(ctx context.Context, r request) (*permit, error) {
	t := l.join(r)
	err := t.take(ctx, r)
	if err != nil {
		t.end()
	}
	return t, err
}

func (t *permit) take(ctx context.Context, r request) error {
	select {
	case t.bucket.busy <- struct{}{}:
		t.held = true
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if r.noRetry && t.left(&t.bucket.until) > 0 {
		return &Error{Status: http.StatusTooManyRequests}
	}
	if err := t.waitForLimit(ctx, &t.bucket.until); err != nil || r.interaction {
		return err
	}
	select {
	case t.slots <- struct{}{}:
		t.slot = true
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return t.waitForLimit(ctx, &t.paused)
}

func (l *limiter) left(until *time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(*until)
}

func (l *limiter) waitForLimit(ctx context.Context, until *time.Time) error {
	for d := l.left(until); d > 0; d = l.left(until) {
		if err := Sleep(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

func (t *permit) learn(response *http.Response, body []byte) {
	seconds := func(header string) float64 {
		n, _ := strconv.ParseFloat(response.Header.Get(header), 64)
		return n
	}
	var limit struct {
		RetryAfter float64 `json:"retry_after"`
		Global     bool    `json:"global"`
	}
	if response.StatusCode == http.StatusTooManyRequests {
		if json.Unmarshal(body, &limit) != nil || limit.RetryAfter <= 0 {
			limit.RetryAfter = max(seconds("Retry-After"), 1)
		}
		limit.Global = limit.Global || response.Header.Get("X-RateLimit-Global") == "true"
	} else if response.Header.Get("X-RateLimit-Remaining") == "0" {
		limit.RetryAfter = seconds("X-RateLimit-Reset-After")
	}
	until := time.Now().Add(time.Duration(min(limit.RetryAfter, longestLimit.Seconds()) * float64(time.Second)))
	t.mu.Lock()
	defer t.mu.Unlock()
	extend := func(at *time.Time) {
		if until.After(*at) {
			*at = until
		}
	}
	extend(&t.bucket.until)
	if limit.Global {
		extend(&t.paused)
	}
	if name := response.Header.Get("X-RateLimit-Bucket"); name != "" {
		t.names[t.route] = name
		key := bucketKey{name, t.major}
		if t.buckets[key] == nil {
			t.buckets[key] = t.bucket
		}
		extend(&t.buckets[key].until)
	}
}

func (t *permit) end() {
	if t.slot {
		slots := t.slots
		time.AfterFunc(globalWindow, func() { <-slots })
	}
	if t.held {
		<-t.bucket.busy
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bucket.users--
}
