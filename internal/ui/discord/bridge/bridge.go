// Package bridge is the Discord front end. A channel maps to a project folder, a thread holds one session, and an
// approval is a message with buttons.
//
// [Run] connects to Discord and serves until its context ends. The intake turns each message into a job and stores it,
// so that it survives a restart. A thread runs its jobs in order. Its view turns the session's events into posts, and
// its outbox sends them. A poll is a posted question that waits for a click.
//
// A terminal can join a thread's session, which the bridge publishes while it is loaded. A thread can also join a
// terminal's session. That one runs in the terminal's process, which decides what the thread may see and send.
//
// Rights come from the config as it is now, so work that has waited is checked again before it runs. Text from a
// person, a model or a command must be redacted before it is posted.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/config"
	"ambit/internal/fleet"
	"ambit/internal/host"
	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/record"
	"ambit/internal/redact"
	"ambit/internal/redact/configured"
	"ambit/internal/session/conversation"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

const (
	tick          = time.Second
	lookEvery     = 3 * time.Second  // for channels that have been mapped
	threadLife    = time.Hour        // in memory, with no session loaded
	shutdownGrace = 10 * time.Second // for what is still to be posted at shutdown
	remembered    = 7 * 24 * time.Hour
)

// gcPercent is below Go's default. The bridge mostly waits, with many sessions loaded, so memory matters more than CPU.
const gcPercent = 40

// Options say how the bridge runs.
type Options struct {
	Config      config.Options // Dir becomes each project's
	App         conversation.Options
	Token       string
	Restrict    bool
	MentionMode bool
	Verbosity   string
	AskTimeout  time.Duration
	IdleLife    time.Duration // of a loaded session
	MaxSessions int
	Say         func(text string) // the operator's log
}

// A Bridge serves every mapped channel of one data folder.
type Bridge struct {
	opts         Options
	api          *discord.Client
	db           *state.DB
	projects     *projects
	redactor     *redact.Redactor
	chatDefaults policy.ChatDefaults
	offDisk      bool
	began        time.Time
	ready        atomic.Pointer[discord.Ready]
	current      currentAccess
	intake       *intake

	ctx        context.Context // ends at shutdown
	postingCtx context.Context // ends shutdownGrace after the work has stopped
	working    sync.WaitGroup
	posting    sync.WaitGroup
	slots      chan struct{} // one for each session at work
	loaded     atomic.Int64
	pacer      pacer

	threads      table[discord.ID, *thread]
	polls        table[string, *poll]
	interactions table[discord.ID, time.Time]     // those already taken
	ownRoles     table[discord.ID, *discord.Role] // by guild; a zero one where the bot has none
}

// Run serves until ctx ends or Discord refuses the bot for good. cfg is the config outside any project.
func Run(ctx context.Context, cfg *config.Config, opts Options) (err error) {
	lock, err := state.Claim(cfg.Places.Data)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	if opts.App.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	}
	b := &Bridge{opts: opts, offDisk: offDisk(cfg), began: time.Now(), slots: make(chan struct{}, opts.MaxSessions)}
	if b.redactor, err = configured.Redactor(cfg, opts.App.Getenv); err != nil {
		return err
	}
	if b.db, err = state.Open(cfg.Places.Data); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, b.db.Close()) }()
	log, err := record.OpenLog(cfg, opts.Say)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, log.Close()) }()

	dialer := host.NewDialer(cfg, opts.App.Getenv, log)
	defer fleet.Watch(fleet.WatchOptions{ // each open project has its own, but there may be none
		Config:      cfg,
		Dialer:      dialer,
		Secrets:     log.Secrets(),
		Warn:        opts.Say,
		Enforcement: func() string { return string(host.Sandbox(cfg.Sandbox).Level()) },
		Found: func(s *config.Signed) {
			if next := cfg.Under(s).Perimeter; !reflect.DeepEqual(next, dialer.Perimeter()) {
				dialer.SetPerimeter(next)
			}
		},
	}).Close()
	b.api = discord.New(discord.Options{Token: opts.Token, APIURL: cfg.Discord.APIURL, Dialer: dialer})
	b.projects = &projects{
		config: opts.Config,
		chat:   &b.chatDefaults,
		app:    opts.App,
		api:    cmp.Or(cfg.Discord.APIURL, discord.DefaultAPI),
		log:    b.log,
		open:   map[projectKey]*project{},
	}
	defer b.projects.close()
	b.chatDefaults = policy.ChatDefaults{Service: "Discord", Restrict: opts.Restrict, Temp: "/tmp"}
	if temp := opts.App.Getenv("TMPDIR"); filepath.IsAbs(temp) {
		b.chatDefaults.Temp = temp
	}
	b.chatDefaults.Temp = fspath.Real(b.chatDefaults.Temp)
	b.current.Discord, b.intake = cfg.Discord, newIntake(b)
	return b.serve(ctx)
}

func (b *Bridge) serve(ctx context.Context) error {
	var stop, stopPosting context.CancelFunc
	b.postingCtx, stopPosting = context.WithCancel(context.WithoutCancel(ctx))
	defer stopPosting()
	b.ctx, stop = context.WithCancel(ctx)
	defer stop()
	if err := b.intake.recover(); err != nil {
		return err
	}
	b.working.Go(b.intake.run)
	b.working.Go(b.runPeriodicWork)
	err := b.api.Gateway(b.db).Run(b.ctx, b.handleEvent)

	stop()
	defer time.AfterFunc(shutdownGrace, stopPosting).Stop()
	b.working.Wait()
	for _, t := range b.threads.values() {
		t.unload()
	}
	b.posting.Wait()
	return err
}

// handleEvent passes each event on without waiting, so that none delays a click.
func (b *Bridge) handleEvent(e discord.Event) {
	switch e := e.(type) {
	case discord.Interaction:
		if b.interactions.putNew(e.ID, time.Now()) {
			b.working.Go(func() { b.log(b.interact(e)) })
		}
	case discord.Ready:
		b.ready.Store(&e)
		b.opts.Say("connected to Discord as " + e.User.Username)
		b.intake.now(b.intake.reconnected)
	case discord.Disconnected:
		b.opts.Say("the connection to Discord broke, and is tried again: " + e.Err.Error())
	case discord.Guild:
		b.intake.now(func() { b.intake.joined(e) })
	case discord.ChannelDeleted:
		b.intake.now(func() { b.closed(e.ID, true) })
	case discord.ChannelChanged:
		if e.Thread.Locked {
			b.intake.now(func() { b.closed(e.ID, false) })
		}
	case discord.Message:
		if b.mayMatter(e) {
			b.intake.now(func() { b.intake.live(e) })
		}
	}
}

// self is the bot's own account, once it is connected.
func (b *Bridge) self() discord.User {
	if ready := b.ready.Load(); ready != nil {
		return ready.User
	}
	return discord.User{}
}

func (b *Bridge) runPeriodicWork() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var swept, looked time.Time
	channels := b.access().Channels
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-ticker.C:
		}
		if b.ready.Load() != nil {
			b.log(b.fireTasks(time.Now()))
		}
		for _, t := range b.threads.values() {
			t.unloadIfIdle()
		}
		if time.Since(looked) >= lookEvery {
			before := channels
			looked, channels = time.Now(), b.access().Channels
			for id := range channels {
				if before[id] == "" {
					b.intake.catchUpLater(discord.ID(id))
				}
			}
			for id := range before {
				if channels[id] == "" {
					b.closed(discord.ID(id), false)
				}
			}
		}
		if time.Since(swept) < time.Minute {
			continue
		}
		swept = time.Now()
		b.forgetThreads(swept.Add(-threadLife))
		b.interactions.removeIf(func(at time.Time) bool { return time.Since(at) > time.Hour })
		b.projects.applyRetention(b.ctx)
		b.log(b.db.Forget(time.Now().Add(-remembered)))
	}
}

func (b *Bridge) log(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		text, _ := b.redactor.Text(explain(err))
		b.opts.Say(text)
	}
}

func explain(err error) string { return strings.TrimSpace(err.Error() + "\n" + hint.Of(err)) }

// A table is a map that goroutines share.
type table[K comparable, V any] struct {
	mu sync.Mutex
	m  map[K]V
}

func (t *table[K, V]) get(key K) V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.m[key]
}

// putNew reports false, and changes nothing, if the key is there.
func (t *table[K, V]) putNew(key K, value V) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, there := t.m[key]; there {
		return false
	}
	if t.m == nil {
		t.m = map[K]V{}
	}
	t.m[key] = value
	return true
}

func (t *table[K, V]) remove(key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.m, key)
}

func (t *table[K, V]) removeIf(gone func(V) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.m, func(_ K, v V) bool { return gone(v) })
}

func (t *table[K, V]) values() []V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.m))
}
