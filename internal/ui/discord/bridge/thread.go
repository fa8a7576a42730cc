package bridge

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/redact"
	"ambit/internal/session"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

// A thread runs its jobs one after another. It has a goroutine only while there are some.
type thread struct {
	b    *Bridge
	id   discord.ID
	out  outbox
	view view

	// Only the job that is running sets these.
	session    atomic.Pointer[loadedSession]
	project    atomic.Pointer[project]
	redactor   atomic.Pointer[redact.Redactor]
	shown      atomic.Pointer[string] // the verbosity
	prompter   atomic.Pointer[state.Person]
	poll       atomic.Pointer[poll]
	unanswered atomic.Bool
	talking    atomic.Bool // the model is at work
	joined     atomic.Bool // the session is a terminal's

	// feeding is held while prompts are handed to the session, and guards turn.
	feeding  sync.Mutex
	turn     session.TurnID // set while a turn takes steers
	turnCtx  context.Context
	steering sync.WaitGroup      // counts the steers that have not ended
	steers   table[string, *job] // by ticket

	mu     sync.Mutex
	row    state.Thread
	queue  []*job
	busy   bool
	cancel context.CancelFunc
	idle   time.Time
	wanted time.Time // when it was last looked up
}

// thread returns nil for one that is not the bridge's.
func (b *Bridge) thread(id discord.ID) (*thread, error) {
	if t := b.threads.get(id); t != nil {
		t.mu.Lock()
		t.wanted = time.Now()
		t.mu.Unlock()
		if b.threads.get(id) == t { // it was not forgotten meanwhile
			return t, nil
		}
	}
	row, known, err := b.db.Thread(string(id))
	if !known {
		return nil, err
	}
	t := &thread{b: b, id: id, row: row, out: outbox{b: b, to: id}, wanted: time.Now()}
	t.view.t = t
	b.threads.putNew(id, t)
	return b.threads.get(id), nil
}

// forgetThreads drops from memory those that nothing has used since then. Their records stay.
func (b *Bridge) forgetThreads(then time.Time) {
	b.threads.removeIf(func(t *thread) bool {
		t.mu.Lock()
		unused := !t.busy && t.session.Load() == nil && t.idle.Before(then) && t.wanted.Before(then)
		t.mu.Unlock()
		if unused = unused && t.out.empty(); unused {
			b.intake.later(func() { delete(b.intake.current, t.id) })
		}
		return unused
	})
}

// adopt makes the bridge serve a thread, starting after the message since. It does nothing if it serves it already.
func (b *Bridge) adopt(row state.Thread, since discord.ID) (*thread, error) {
	if t, err := b.thread(discord.ID(row.ID)); t != nil || err != nil {
		return t, err
	}
	if err := b.db.AddThread(row, string(since)); err != nil {
		return nil, err
	}
	return b.thread(discord.ID(row.ID))
}

func (t *thread) record() state.Thread {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.row
}

// change updates the thread's stored record. Only the running job may call it.
func (t *thread) change(edit func(*state.Thread)) error {
	t.mu.Lock()
	edit(&t.row)
	row := t.row
	t.mu.Unlock()
	return t.b.db.SaveThread(row)
}

// settings returns the thread's settings. Those that are unset come from its channel, and then from the flags.
func (t *thread) settings() state.Settings {
	own, err := t.b.db.Settings(string(t.id))
	t.b.log(err)
	above, err := t.b.db.Settings(t.record().Channel)
	t.b.log(err)
	s := state.Settings{
		Verbosity: cmp.Or(own.Verbosity, above.Verbosity, t.b.opts.Verbosity),
		Agent:     cmp.Or(own.Agent, above.Agent), Model: cmp.Or(own.Model, above.Model),
	}
	t.shown.Store(&s.Verbosity)
	return s
}

func (t *thread) verbosity() string {
	if shown := t.shown.Load(); shown != nil {
		return *shown
	}
	return t.settings().Verbosity
}

func (t *thread) secrets() *redact.Redactor { return cmp.Or(t.redactor.Load(), t.b.redactor) }

func (t *thread) redact(text string) string {
	text, _ = t.secrets().Text(text)
	return text
}

// enqueue returns how many jobs are ahead of j.
func (t *thread) enqueue(j *job) (ahead int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue = append(t.queue, j)
	if !t.busy {
		t.busy = true
		t.b.working.Go(t.work)
		return 0
	}
	if j.steers() {
		t.b.working.Go(t.steer)
	}
	return len(t.queue)
}

// conversing reports whether a turn is running.
func (t *thread) conversing() bool {
	s := t.session.Load()
	return t.talking.Load() || s != nil && s.terminalAtWork()
}

func (t *thread) work() {
	for {
		t.mu.Lock()
		if len(t.queue) == 0 || t.b.ctx.Err() != nil {
			t.busy, t.cancel, t.idle = false, nil, time.Now()
			t.mu.Unlock()
			return
		}
		j := t.queue[0]
		t.queue = slices.Delete(t.queue, 0, 1)
		ctx, cancel := context.WithCancel(t.b.ctx)
		t.cancel = cancel
		t.mu.Unlock()

		t.perform(ctx, j)
		cancel()
		if t.b.loaded.Load() > int64(t.b.opts.MaxSessions) {
			t.unloadIfUnused()
		}
	}
}

// abort stops the job that is running, if there is one.
func (t *thread) abort() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cancel != nil {
		t.cancel()
	}
	return t.cancel != nil
}

// pull takes jobs out of the queue.
func (t *thread) pull(wanted func(*job) bool) (pulled []*job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue = slices.DeleteFunc(t.queue, func(j *job) bool {
		if !wanted(j) {
			return false
		}
		pulled = append(pulled, j)
		return true
	})
	return pulled
}

// clear drops the prompts that wait, and returns how many there were.
func (t *thread) clear() int {
	dropped := t.pull(func(j *job) bool { return j.do == nil })
	for _, j := range dropped {
		t.finish(j, "", errCleared)
	}
	return len(dropped)
}

// unloadIfIdle unloads the session if it has been idle for long, or has ended.
func (t *thread) unloadIfIdle() {
	s := t.session.Load()
	if s == nil {
		return
	}
	unused := s.unused()
	t.mu.Lock()
	if !unused {
		t.idle = time.Now()
	}
	stale := !t.busy && (s.ended.Load() || unused && time.Since(t.idle) > t.b.opts.IdleLife)
	t.mu.Unlock()
	if stale {
		t.enqueue(&job{do: func(context.Context) error { t.unloadIfUnused(); return nil }})
	}
}

func (t *thread) unloadIfUnused() {
	if s := t.session.Load(); s != nil && s.unused() {
		t.unload()
	}
}
