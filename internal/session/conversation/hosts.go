package conversation

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/egress"
	"ambit/internal/host/link"
	"ambit/internal/host/multi"
	"ambit/internal/host/toolcall"
	"ambit/internal/host/undo"
	"ambit/internal/model"
	"ambit/internal/model/provider"
	"ambit/internal/session/question"
	"ambit/internal/text/hint"
)

// A workplace is where a role's tools work: this machine, or the session's hosts.
type workplace interface {
	agent.Host
	Briefing() string
	Complete(start string) []string
	Attach(ctx context.Context, author, name string) (toolcall.Result, error)
	Substitute(ctx context.Context, line string) (string, error)
}

// A History is a session's changes to files, on this machine or on its hosts.
type History interface {
	Look(ctx context.Context, redo bool) (undo.Plan, error)
	Describe(plan undo.Plan) undo.Reversal
	Apply(ctx context.Context, plan undo.Plan, scope undo.Scope) (undo.Reversal, error)
	Diff(ctx context.Context) (undo.Changes, error)
}

func (r *role) place() workplace {
	if r.remote != nil {
		return r.remote
	}
	return r.host
}

func (r *role) history(author string) History {
	if r.remote != nil {
		return r.agents.hosts.History(r.host.AsGuest(), author)
	}
	return r.host.History(author)
}

func (r *role) exists(name string) bool {
	if r.remote != nil {
		return r.remote.Exists(name)
	}
	return r.agents.host.Exists(name)
}

// checkHosts refuses to change what kind of session a stored one is.
func checkHosts(info transcript.Session, resumed bool, opts SessionOptions) error {
	named := multi.Names(info.Hosts, opts.Hosts)
	switch {
	case slices.ContainsFunc(info.Joined, func(name string) bool { return !slices.Contains(named, name) }):
		err := fmt.Errorf("session %s was imported, and worked on other hosts", info.ID)
		return hint.Usage(hint.Withf(err, "To go on there, name them all with --host. They are %.400q.",
			strings.Join(info.Joined, ",")))
	case resumed && len(info.Hosts)+len(info.Joined) == 0 && len(opts.Hosts) > 0:
		return hint.Usage(hint.With(fmt.Errorf("session %s works on this machine, so it takes no --host", info.ID),
			"Leave out -c and -s to start a new one."))
	case len(info.Hosts) > 0 && opts.Chat != nil:
		err := fmt.Errorf("session %s works on other hosts, where the chat's defaults would not hold", info.ID)
		return hint.Usage(hint.With(err, "Go on with it at a terminal. The chat can join it while it is open there."))
	}
	return nil
}

// openHosts makes the group of a session that has hosts. It connects to none.
func (s *Session) openHosts(ctx context.Context, isNew bool, opts SessionOptions) (err error) {
	info := s.Info()
	if len(info.Hosts) == 0 {
		return nil
	}
	terms := link.Terms{
		Conversation: info.ID, Origins: info.Origins, Transcript: link.Stored(s.app.Config()), Auto: opts.Auto,
	}
	terms.Transcript.Ephemeral = s.app.Ephemeral()
	share, shared, err := s.app.Shares.Sharer.Of(ctx, info.ID)
	if err != nil {
		return err
	}
	if !shared && s.app.Shares.Mode() == "auto" && !s.app.Ephemeral() && isNew {
		share.Hub, _ = s.app.Shares.Check("") // With no hub there will be no share.
	}
	if share.Hub != "" {
		terms.Transcript.Shared, terms.Transcript.Carriers = true, append(terms.Transcript.Carriers, share.Hub)
	}
	lasting := context.WithoutCancel(ctx)
	ask, _ := opts.Person.(question.Asker)
	s.hosts, err = multi.New(multi.Options{
		Hosts: info.Hosts, Known: info.Joined, Agreed: info.Agreed,
		Machine: s.app.Machine, Session: s.host, Terms: terms,
		Ask: ask, Notice: s.events.notice, OnJobs: opts.OnJobs,
		OnJoin: func(name string) error { return s.noteJoined(lasting, name) },
		OnAgreed: func(clauses []string) error {
			return s.update(lasting, func(info *transcript.Session) { info.Agreed = clauses })
		},
	})
	s.events.hosts = s.hosts
	return err
}

// noteJoined stores that the transcript may hold a host's output from now on.
func (s *Session) noteJoined(ctx context.Context, name string) error {
	if slices.Contains(s.Info().Joined, name) {
		return nil
	}
	return s.update(ctx, func(info *transcript.Session) { info.Joined = append(slices.Clone(info.Joined), name) })
}

// termsOf describes m to the hosts.
func (a *App) termsOf(m *provider.Model) link.Model {
	id, name, _ := strings.Cut(m.Ref, "/")
	routing, _ := a.catalogConfig.Routing(id, name) // With an error, the model would not have opened.
	return link.Model{Name: m.Ref, Endpoint: m.Endpoint, OffHost: m.OffHost, Window: m.Window, Routing: routing}
}

// useModel fails unless the session's hosts, if it has any, agree to m as its model.
func (a *agents) useModel(ctx context.Context, m *provider.Model) error {
	if a.hosts == nil {
		return nil
	}
	return a.hosts.UseModel(ctx, a.app.termsOf(m))
}

// An admittedClient sends no request to a model that the hosts have not agreed to.
type admittedClient struct {
	hosts *multi.Group
	model link.Model
	next  model.Client
}

func (c admittedClient) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	if err := c.hosts.AdmitModel(ctx, c.model); err != nil {
		return model.Reply{}, err
	}
	return c.next.Stream(ctx, req, on)
}

// AdmitFetch implements host.Conversation.
func (r *role) AdmitFetch(page *url.URL) error {
	if r.agents.hosts == nil {
		return nil
	}
	if egress.OnHost(page.Hostname()) { // The model means a host, and would take this machine's answer for that one's.
		return hint.With(fmt.Errorf("webfetch runs on the user's own machine, so %s is not the host", page.Hostname()),
			"Fetch it with curl in bash.")
	}
	return r.agents.hosts.AdmitPlace(page.Scheme + "://" + page.Host)
}

// AdmitServer implements host.Conversation.
func (r *role) AdmitServer(address string) error {
	if r.agents.hosts == nil {
		return nil
	}
	origin := "" // The rest of a URL may hold a key.
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		origin = u.Scheme + "://" + u.Host
	}
	return r.agents.hosts.AdmitPlace(origin)
}

// JoinHosts connects to the session's hosts, if it has any, and may ask questions. Work that needs them calls it too.
func (s *Session) JoinHosts(ctx context.Context) error {
	if s.hosts == nil {
		return nil
	}
	return s.hosts.Join(ctx)
}

// AdmitChat fails unless the session's hosts let the chat at that address show their output.
func (s *Session) AdmitChat(ctx context.Context, address string) error {
	if s.hosts == nil {
		return nil
	}
	return s.hosts.AdmitCarrier(ctx, address, false)
}

func (s *Session) admitShare(ctx context.Context) error {
	if s.hosts == nil {
		return nil
	}
	hub, err := s.app.Shares.Check(s.Info().ID)
	if err != nil {
		return err
	}
	return s.hosts.AdmitCarrier(ctx, hub, true)
}

// checkSavedShare refuses a session whose hosts would have to be asked.
func (a *App) checkSavedShare(ctx context.Context, id string) error {
	info, err := a.Store.Session(ctx, id)
	if err != nil || len(info.Joined) == 0 && info.Parent == "" {
		return err
	}
	if len(info.Joined) == 0 {
		if _, err := a.Store.Session(ctx, info.Parent); err != nil {
			return nil //nolint:nilerr // Its parent is no session, so it has no hosts.
		}
		return a.checkSavedShare(ctx, info.Parent)
	}
	return hint.Usage(hint.Withf(errors.New("this session holds the output of hosts, which must agree to a share"),
		"Open it with `ambit -s %s`, and type /share.", id))
}

// UnansweredOn names the first host on which a question found nobody to answer it, or returns "".
func (s *Session) UnansweredOn() string { return s.hosts.Unanswered() }

// Standings lists the rules and the Always answers of each of the session's hosts. It must have some.
func (s *Session) Standings(ctx context.Context) []multi.Standing {
	return s.role().remote.Standings(ctx)
}

// beginTurn files the changes from now on under t, here and on the hosts, until end is called.
func (s *Session) beginTurn(t undo.Turn) (end func()) {
	s.host.BeginTurn(t)
	s.hosts.Tell(func(c *link.Client) { c.BeginTurn(t.Message) })
	return func() {
		s.host.EndTurn()
		s.hosts.Tell((*link.Client).EndTurn)
	}
}

func (a *agents) summarised(conversation string) {
	a.host.Summarised(conversation)
	a.hosts.Tell(func(c *link.Client) { c.Summarised(conversation) })
}

func (a *agents) forget(conversation string) {
	a.host.Forget(conversation)
	a.hosts.Tell(func(c *link.Client) { c.Forget(conversation) })
}
