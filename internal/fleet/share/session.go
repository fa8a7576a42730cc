package share

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/redact"
	"ambit/internal/text/hint"
)

// closingWait is how long a session that is closing waits for its share's last update.
const closingWait = 10 * time.Second

// SessionOptions describe a session that is open.
type SessionOptions struct {
	Info    func() transcript.Session
	Secrets *redact.Redactor
	Notice  func(text string)
	// ShowLink, if set, gets an automatic share's link, in place of a notice.
	ShowLink func(text, link string)
}

// A Session is the share of a session that is open. Under "share": "auto" it keeps that share up to date.
type Session struct {
	service *Service
	opts    SessionOptions
	id      string

	updates sync.WaitGroup
	queued  atomic.Bool // an update waits for sending, and will take in the turns until then
	ctx     context.Context
	cancel  context.CancelFunc

	sending    sync.Mutex // held while the hub is told something, and guards the rest
	needsLink  bool       // the session is new, and has no link yet
	stopped    bool       // a person asked to revoke it
	lastNotice string     // the last link or failure
}

// Session returns the share of an open session, and sends nothing. The caller must close it.
func (s *Service) Session(opts SessionOptions) *Session {
	ctx, cancel := context.WithCancel(context.Background())
	return &Session{service: s, opts: opts, id: opts.Info().ID, ctx: ctx, cancel: cancel}
}

// BeginNew says, before the first prompt, what will become of a new session.
func (s *Session) BeginNew() {
	if s.service.Mode() != "auto" {
		return
	}
	hub, err := s.service.Check(s.id)
	switch {
	case s.service.Ephemeral:
		s.opts.Notice("This session is not shared automatically, as it is ephemeral.")
	case err != nil:
		s.opts.Notice(`warning: "share" is "auto", but ` + err.Error() + ". " + hint.Of(err))
	default:
		s.needsLink = true
		s.opts.Notice("This session will be shared on " + hub + ` after each turn, as "share" is "auto".`)
	}
}

// UpdateSoon updates the automatic share in the background.
func (s *Session) UpdateSoon() {
	if s.service.Mode() != "auto" || s.service.Ephemeral || s.queued.Swap(true) {
		return
	}
	s.updates.Go(func() {
		s.sending.Lock()
		defer s.sending.Unlock()
		s.queued.Store(false)
		s.report(s.update(s.ctx))
	})
}

func (s *Session) update(ctx context.Context) (done Published, err error) {
	sharer := s.service.Sharer
	row, shared, err := sharer.Of(ctx, s.id)
	automatic := shared && row.Live || !shared && s.needsLink
	if err != nil || s.stopped || s.service.Mode() != "auto" || !automatic {
		return done, err
	}
	draft, err := s.service.draft(ctx, s.opts.Info(), s.opts.Secrets)
	if err != nil {
		return done, err
	}
	terms := Terms{Person: `"share": "auto"`, Live: true}
	if shared {
		s.needsLink = false
		return sharer.Update(ctx, row, draft, terms)
	}
	done, err = sharer.Publish(ctx, draft, terms)
	_, shared, _ = sharer.Of(ctx, s.id)
	s.needsLink = err != nil && !shared
	return done, err
}

// report tells how an update went, unless the last one went the same way.
func (s *Session) report(done Published, err error) {
	var say, link string
	switch {
	case errors.As(err, new(EndedError)):
		say = "Sharing has stopped: " + err.Error() + "."
	case errors.Is(err, context.Canceled):
		say = "warning: the share lacks the last turn, as the hub did not answer in time. `ambit share` sends it."
	case err != nil:
		say = "warning: the share is not up to date, and is tried again after the next turn: " + err.Error()
	case done.Link.ID == "":
		return
	default:
		say, link = "Shared until "+When(done.Expires)+":", done.Link.URL()
	}
	if say == s.lastNotice {
		return
	}
	s.lastNotice = say
	if link != "" && s.opts.ShowLink != nil {
		s.opts.ShowLink(say, link)
	} else {
		s.opts.Notice(strings.TrimSpace(say + " " + link))
	}
}

// Offer prepares the session's share. It sends nothing.
func (s *Session) Offer(ctx context.Context, lifetime time.Duration) (*Offer, error) {
	o, err := s.service.offer(ctx, s.opts.Info(), s.opts.Secrets, lifetime)
	if err == nil {
		o.session = s
	}
	return o, err
}

// Revoke ends the session's link, and its automatic sharing.
func (s *Session) Revoke(ctx context.Context, person string) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.stopped = true
	return s.service.Revoke(ctx, s.id, person)
}

// Close waits a short while for the last update.
func (s *Session) Close() {
	defer s.cancel()
	defer time.AfterFunc(closingWait, s.cancel).Stop()
	s.updates.Wait()
}
