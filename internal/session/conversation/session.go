package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/fleet/share"
	"ambit/internal/host"
	"ambit/internal/host/multi"
	"ambit/internal/mcp"
	"ambit/internal/policy"
	"ambit/internal/record"
	"ambit/internal/record/store"
	"ambit/internal/redact"
	"ambit/internal/text/hint"
)

// SessionOptions say which session to open, and how.
type SessionOptions struct {
	ID       string // resume this one
	Continue bool   // resume the start folder's latest
	Fork     bool   // work on a copy of the one resumed
	Title    string
	Agent    string
	Model    string
	Rules    []string // --permission flags, after those that the session has
	Hosts    []string // --host flags, after those that the session has
	Auto     bool
	Person   host.Person          // nil if there is nobody to ask
	Chat     *policy.ChatDefaults // the front end's defaults, if it has any
	// Emit gets each event, in order and one at a time. The session waits for it.
	Emit func(agent.Event)
	// ShowLink, if set, gets an automatic share's link, in place of a notice.
	ShowLink func(text, link string)
	// OnJobs, if set, is called from any goroutine when Jobs has changed.
	OnJobs func()
}

// A Session is one conversation, open for work. One turn runs at a time.
type Session struct {
	*stored     // its row in the store
	*agents     // its agents and their models
	permissions // its grants, limits and saved rules
	files       // the host's files, as a person names them
	commands    // the custom commands

	app     *App
	host    *host.Session
	loop    *agent.Agent
	events  *events
	prompts composer
	share   *share.Session
	used    atomic.Int64
}

// Start opens a session. A new one leaves no trace until its first prompt. The caller closes it.
func (a *App) Start(ctx context.Context, opts SessionOptions) (*Session, error) {
	info, resumed, err := a.find(ctx, opts)
	if err != nil {
		return nil, err
	}
	info.Hosts, info.Joined = multi.Settled(info.Hosts, info.Joined, info.Agreed)
	if err := checkHosts(info, resumed, opts); err != nil {
		return nil, err
	}
	info.Hosts = multi.Names(info.Hosts, opts.Hosts)
	info.Title = cmp.Or(opts.Title, info.Title)
	info.Rules = append(info.Rules, opts.Rules...)
	s, err := a.assemble(ctx, info, opts)
	if err != nil {
		return nil, err
	}
	if err = s.openHosts(ctx, !resumed || opts.Fork, opts); err == nil {
		err = s.start(ctx, opts)
	}
	if err == nil && resumed {
		err = s.resume(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.host.FitWindow(s.Model().Window)
	s.measure()
	s.warn()
	if opts.Chat == nil { // They are for the host's operator.
		for _, text := range record.TakeUntold(a.Config().Places.Data) {
			s.events.notice(text)
		}
	}
	if !resumed || opts.Fork {
		s.share.BeginNew()
	}
	s.role().host.StartMCP(ctx)
	return s, nil
}

// assemble makes a session's parts, and joins them.
func (a *App) assemble(ctx context.Context, info transcript.Session, opts SessionOptions) (*Session, error) {
	row := &stored{app: a, info: info, release: func() {}}
	ev := &events{news: a.News(), session: info.ID, machine: a.Machine, send: opts.Emit}
	onHost, err := a.NewSession(host.SessionOptions{
		ID:    info.ID,
		Rules: host.SessionRules{Flags: info.Rules, Limits: info.Limits, Chat: opts.Chat},
		Auto:  opts.Auto, Person: opts.Person, Notice: ev.notice, Grants: info.Grants, OnJobs: opts.OnJobs,
		Store: func() error { return row.record(context.WithoutCancel(ctx)) },
		OnGrants: func(grants []policy.Grant) error {
			return row.update(context.WithoutCancel(ctx), func(info *transcript.Session) { info.Grants = grants })
		},
	})
	if err != nil {
		return nil, err
	}
	all := &agents{
		app: a, host: onHost, stored: row, events: ev,
		skills:  &skills{app: a, notice: ev.notice},
		secrets: &secrets{app: a, session: info.ID, redactor: onHost.Redactor()},
	}
	all.chosen.Store(&opts.Model)
	s := &Session{
		app: a, host: onHost, events: ev, stored: row, agents: all,
		permissions: permissions{app: a, host: onHost, stored: row, agents: all},
		files:       files{app: a, host: onHost, stored: row, agents: all},
		commands:    commands{app: a},
		prompts:     composer{host: onHost, agents: all, notice: ev.notice},
		loop:        all.newLoop(info.ID, 0, all.role),
		share: a.Shares.Session(share.SessionOptions{
			Info: row.Info, Secrets: onHost.Redactor(), Notice: ev.notice, ShowLink: opts.ShowLink,
		}),
	}
	row.host, row.noteStart = onHost, func() error { return all.role().noteStart() }
	ev.host, ev.measure = onHost, s.measure
	return s, nil
}

// find returns the session that opts name, or a new one.
func (a *App) find(ctx context.Context, opts SessionOptions) (info transcript.Session, resumed bool, err error) {
	dir := a.Config().Places.Dir
	if opts.ID == "" && !opts.Continue {
		if opts.Fork {
			return info, false, hint.Usage(hint.With(errors.New("--fork needs a session to copy"), "Add -c or -s ID."))
		}
		now := time.Now()
		return transcript.Session{ID: transcript.NewID("ses"), Directory: dir, Created: now, Updated: now}, false, nil
	}
	info, err = a.Storage.FindSession(ctx, opts.ID)
	switch missing := errors.Is(err, store.ErrNotFound); {
	case missing && opts.ID != "":
		err = hint.Usage(hint.With(fmt.Errorf("there is no session %s", opts.ID), "`ambit session list` shows them."))
	case missing:
		err = hint.Usage(hint.With(fmt.Errorf("there is no session to continue in %s", dir),
			"Leave out -c, or pick one from `ambit session list` with -s."))
	case err != nil:
	case info.Parent == store.ExecParent:
		err = hint.Usage(hint.Withf(fmt.Errorf("%s is an `ambit exec`, and has no conversation", info.ID),
			"`ambit diff %[1]s` shows its changes, and `ambit undo %[1]s` takes them back.", info.ID))
	case info.Parent != "":
		err = hint.Usage(hint.Withf(fmt.Errorf("%s is a subagent's session", info.ID),
			"Resume the one that started it: -s %s", info.Parent))
	case opts.Fork:
		info, err = a.Store.Fork(ctx, info.ID)
	}
	return info, true, err
}

func (s *Session) resume(ctx context.Context) (err error) {
	if err := s.record(ctx); err != nil {
		return err
	}
	s.loop.History, err = s.app.Store.Window(ctx, s.loop.Session)
	s.secrets.resume(s.loop.History)
	return err
}

// warn tells of what may not be as the operator assumes.
func (s *Session) warn() {
	for _, text := range s.app.notices {
		s.events.notice(text)
	}
	for _, w := range s.Policy().Shadowed(policy.Rule.Urgent) {
		s.events.notice("warning: " + w.String())
	}
	if text := s.app.Shortfall(); text != "" && s.hosts == nil { // Each host tells of its own.
		s.events.notice(text)
	}
	if began, here := s.Info().Directory, s.app.Config().Places.Dir; began != here && s.hosts == nil {
		s.events.notice(fmt.Sprintf("This session began in %s. It goes on in %s, under the policy there.", began, here))
	}
	s.events.announce(s.Model(), nil)
}

// Close ends the session's processes, and lets another ambit open it.
func (s *Session) Close() {
	s.hosts.Close()
	s.host.Close()
	s.share.Close()
	s.release()
}

// AwaitPackageManagers is as in host.Session.
func (s *Session) AwaitPackageManagers(ctx context.Context, waiting func(program string)) {
	s.host.AwaitPackageManagers(ctx, waiting)
}

// Jobs lists the background commands that Close would end.
func (s *Session) Jobs() []host.Job { return append(s.host.Jobs(), s.hosts.Jobs()...) }

// Redactor also knows the values that were found in this session.
func (s *Session) Redactor() *redact.Redactor { return s.host.Redactor() }

// RecallSecrets brings the Redactor up to date, which a model on this host does not need. A turn may be running.
func (s *Session) RecallSecrets(ctx context.Context) error { return s.secrets.recall(ctx) }

// MCPStatus says how the session's servers stand now. It starts none, and waits for none.
func (s *Session) MCPStatus() []mcp.Report { return s.host.MCPStatus() }

// Offer prepares the session's share. It sends nothing.
func (s *Session) Offer(ctx context.Context, lifetime time.Duration) (*share.Offer, error) {
	if s.Stored() {
		if err := s.admitShare(ctx); err != nil {
			return nil, err
		}
		return s.share.Offer(ctx, lifetime)
	}
	if _, err := s.app.Shares.Check(""); err != nil {
		return nil, err
	}
	return nil, hint.With(errors.New("there is nothing to share yet"), "Send a prompt first.")
}

// Unshare revokes the session's link, and ends its automatic sharing.
func (s *Session) Unshare(ctx context.Context, person string) error {
	return s.share.Revoke(ctx, person)
}
