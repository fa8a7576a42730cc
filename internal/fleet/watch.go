package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/fleet/signed"
	"ambit/internal/record/audit"
	"ambit/internal/text/hint"
)

const (
	shipInterval = 5 * time.Second
	exitTimeout  = time.Second // the longest that a hub can hold up an exit
)

// WatchOptions say what a Watcher reports, and to whom. Its functions are called from other goroutines.
type WatchOptions struct {
	Config      *config.Config
	Dialer      *egress.Dialer
	Secrets     audit.Redactor
	Enforcement func() string
	// Found gets the valid signed policy after each poll, whether or not it has changed.
	Found func(*config.Signed)
	// Warn gets each kind of trouble once, until it has passed.
	Warn func(text string)
}

// A Watcher keeps a running process in step with the signed policy, and ships its audit log. A nil one does nothing.
type Watcher struct {
	opts WatchOptions
	// latest is nil if the policy comes only from files.
	latest atomic.Pointer[Client]

	closing, working context.Context // closing ends first, and starts nothing new
	close, abandon   context.CancelFunc
	loops            sync.WaitGroup

	mu     sync.Mutex
	warned map[string]string
}

// Watch returns nil where there is neither a signed policy nor a hub. It waits for nothing.
func Watch(o WatchOptions) *Watcher {
	if o.Config.Signed == nil && o.Config.Hub == nil {
		return nil
	}
	w := &Watcher{opts: o, warned: map[string]string{}}
	w.working, w.abandon = context.WithCancel(context.Background())
	w.closing, w.close = context.WithCancel(w.working)
	if hub := o.Config.Hub; hub != nil {
		w.latest.Store(newClient(*hub, o.Config.Places, o.Dialer))
		w.loops.Go(w.keepShipping)
		w.loops.Go(w.keepChecking)
	}
	w.loops.Go(w.keepPolling)
	return w
}

// client reads the enrolment again, so that a running process notices when the host leaves or enrols again.
func (w *Watcher) client() *Client {
	c := w.latest.Load()
	if c == nil {
		return nil
	}
	e, _ := config.ReadEnrolment(c.places.HubData())
	if e == nil {
		return nil
	}
	if e.Credential != c.Credential {
		w.latest.CompareAndSwap(c, newClient(*e, c.places, w.opts.Dialer))
	}
	return w.latest.Load()
}

func (w *Watcher) interval() time.Duration {
	c := w.latest.Load()
	if c == nil {
		return shipInterval // two small files cost next to nothing
	}
	return cmp.Or(time.Duration(c.interval.Load()), usualInterval)
}

func (w *Watcher) keepPolling() {
	if w.latest.Load() != nil {
		w.poll()
	}
	for sleep(w.closing, w.interval()) {
		w.poll()
	}
}

func (w *Watcher) poll() {
	data := w.opts.Config.Places.HubData()
	if c := w.client(); c != nil {
		err := c.FetchPolicy(w.working, w.opts.Enforcement())
		w.report("fetch", err, "The policy stays as it is.")
	}
	s, err := signed.InForce(data)
	w.report("files", err, "The last valid policy stays in force until it expires.")
	if s != nil {
		w.opts.Found(s)
	}
}

func (w *Watcher) keepShipping() {
	for sleep(w.closing, min(w.interval(), shipInterval)) {
		if w.ship(w.working) != nil {
			sleep(w.closing, w.interval())
		}
	}
}

// keepChecking never holds up an exit to read the log.
func (w *Watcher) keepChecking() {
	for {
		if c := w.client(); c != nil && c.untilCheck() <= 0 {
			if _, err := c.check(w.closing, w.working, w.opts.Secrets); w.closing.Err() == nil {
				w.report("check", err, "See `ambit audit verify`.")
			}
		}
		if !sleep(w.closing, time.Minute) {
			return
		}
	}
}

func (w *Watcher) ship(ctx context.Context) error {
	c := w.client()
	if c == nil || !c.Behind() {
		return nil
	}
	_, err := c.Ship(ctx, w.opts.Secrets)
	if ctx.Err() == nil {
		w.report("ship", err, "Audit records wait on this host.")
	}
	return err
}

func (w *Watcher) report(kind string, err error, next string) {
	if w.working.Err() != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		delete(w.warned, kind)
		return
	}
	text := strings.TrimSuffix(err.Error(), ".")
	if w.warned[kind] == "" && !slices.Contains(slices.Collect(maps.Values(w.warned)), text) {
		w.opts.Warn(strings.TrimSpace(text + ". " + next + " " + hint.Of(err)))
	}
	w.warned[kind] = text
}

// Flush ships what it can in a second.
func (w *Watcher) Flush() {
	if w == nil {
		return
	}
	ctx, cancel := context.WithTimeout(w.working, exitTimeout)
	defer cancel()
	_ = w.ship(ctx) // it is reported, and the records wait for the next process
}

// Close ships what is left, and gives up after a second.
func (w *Watcher) Close() {
	if w == nil {
		return
	}
	w.close()
	defer time.AfterFunc(exitTimeout, w.abandon).Stop()
	w.Flush()
	w.loops.Wait()
	w.abandon()
}
