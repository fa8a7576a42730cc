package session

import (
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"

	"ambit/internal/agent"
	"ambit/internal/config"
	"ambit/internal/host/sandbox"
	"ambit/internal/model/provider"
	"ambit/internal/policy"
	"ambit/internal/redact"
	"ambit/internal/session/conversation"
	"ambit/internal/session/question"
)

// Settings say which conversation to open, and how.
type Settings struct {
	ID       string // resume this one
	Continue bool   // resume the start folder's latest
	Fork     bool   // work on a copy of the one resumed
	Title    string
	Agent    string
	Model    string
	Rules    []string // --permission flags
	Hosts    []string // --host flags
	Auto     bool
	// Unattended says that there is nobody to ask, so an ask is refused and the model cannot put questions.
	Unattended bool
	// ReplayAll gives Opened all the messages that the model still has, in place of the last few.
	ReplayAll bool
	Chat      *policy.ChatDefaults
}

// Options say where Open starts, and with which settings.
type Options struct {
	Config  config.Options
	App     conversation.Options
	Session Settings
	// OnOpen, if set, is called as the Opening turn succeeds. It returns warnings for the front ends.
	OnOpen func(dataDir string) []string
}

// A Local is a Session that runs in this process.
type Local struct {
	stream   stream
	requests chan func()     // work for the goroutine that owns the schedule
	life     context.Context // ends when the session quits
	quit     context.CancelFunc
	drained  chan struct{} // closed when it has quit and all turns have ended
	gone     chan struct{} // closed when the owner has ended
	close    func() error
	worksFor atomic.Pointer[string] // whom the audit log last named as prompting; nil if nobody

	// The opening turn sets these, before it stores the first conversation in current.
	opts     Options
	app      *conversation.App
	ownsApp  bool
	level    sandbox.Level
	commands []command

	current atomic.Pointer[conversation.Session]
	history history
	unread  atomic.Bool // no watcher has shown the last urgent notice
	// reporting is held from reading a status to sending it, so that an old status never follows a newer one.
	reporting sync.Mutex

	schedule
}

var _ Session = (*Local)(nil)

// Open returns a session at once. Its Opening turn loads the config and starts the conversation,
// and asks for trust or a model if it must. The caller closes the session.
func Open(opts Options) *Local {
	s := newLocal(opts)
	s.begin((*turn).open)
	return s
}

func newLocal(opts Options) *Local {
	s := &Local{opts: opts, requests: make(chan func()), drained: make(chan struct{}), gone: make(chan struct{})}
	s.life, s.quit = context.WithCancel(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	s.questions = map[question.ID]*openQuestion{}
	return s
}

// begin starts the goroutine that owns the schedule, and runs the opening turn.
func (s *Local) begin(opening func(*turn, context.Context) error) {
	t := s.newTurn(Actor{}, Input{})
	t.work = opening
	s.run(t)
	go func() {
		for {
			select {
			case request := <-s.requests:
				request()
			case <-s.gone:
				return
			}
		}
	}()
}

// do runs f on the goroutine that owns the schedule, so f must not block. It reports false if that has ended.
func (s *Local) do(f func()) bool {
	done := make(chan struct{})
	select {
	case s.requests <- func() { f(); close(done) }:
		<-done
		return true
	case <-s.gone:
		return false
	}
}

// request is like do, but returns an error that a front end can show.
func (s *Local) request(f func() error) (err error) {
	if !s.do(func() { err = f() }) {
		return errEnded()
	}
	return err
}

func (t *turn) open(ctx context.Context) error {
	cfg, err := t.loadConfig(ctx)
	if err != nil {
		return err
	}
	if t.app, err = conversation.Open(ctx, cfg, t.opts.App); err != nil {
		return err
	}
	t.ownsApp = true
	err = t.start(ctx, t.opts.Session)
	if errors.As(err, new(*provider.NoModelError)) {
		err = t.firstModel(ctx, err)
	}
	if err == nil {
		err = t.joinHosts(ctx)
	}
	if err == nil && t.opts.OnOpen != nil {
		for _, text := range t.opts.OnOpen(cfg.Places.Data) {
			t.relay(agent.Event{What: agent.Notice{Text: "warning: " + text}})
		}
	}
	return err
}

// Watch implements Session.
func (s *Local) Watch(ctx context.Context, after Seq) iter.Seq[Event] {
	return s.stream.watch(ctx, after)
}

// Close interrupts the running turn, stores what it has, stops the session's commands and lets the conversation go.
// Watchers get the remaining events, and then end.
func (s *Local) Close() error { return s.close() }

func (s *Local) shutDown() (err error) {
	s.do(func() {
		s.stop()
		s.advance()
	})
	<-s.drained
	if c := s.conversation(); c != nil {
		err = c.Flush(context.Background())
		s.report()
		s.closeConversation(c)
	}
	if s.ownsApp {
		err = errors.Join(err, s.app.Close())
	}
	close(s.gone)
	s.stream.end()
	return err
}

// Redactor knows the secrets that the open conversation has met. It cannot be had from another process.
func (s *Local) Redactor() *redact.Redactor { return s.conversation().Redactor() }

// RecallSecrets has the Redactor meet those in the conversation's stored messages.
func (s *Local) RecallSecrets(ctx context.Context) error { return s.conversation().RecallSecrets(ctx) }

// conversation is nil until the session is open.
func (s *Local) conversation() *conversation.Session { return s.current.Load() }

func (s *Local) emit(e Event) { s.stream.add(e, nil) }

func (s *Local) say(n Note) { s.emit(Event{Note: new(n.spelt())}) }

// nameOf returns the actor's name for the audit log.
func (s *Local) nameOf(by Actor) string {
	if by.Name == "" && s.conversation() != nil {
		return s.app.Operator()
	}
	return by.Name
}

// signatureOf names whoever decides something, with the address that they have logged in from.
func (s *Local) signatureOf(by Actor) string {
	if by.From == "" {
		return s.nameOf(by)
	}
	return s.nameOf(by) + " from " + by.From
}
