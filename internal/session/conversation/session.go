package conversation

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/model/provider"
	"ambit/internal/policy"
	"ambit/internal/record/audit"
	"ambit/internal/record/store"
	"ambit/internal/text/hint"
	"ambit/internal/version"
)

// A Person is whoever a front end can put questions to.
type Person interface {
	gate.Asker
	Interview(ctx context.Context, q tool.Query) ([]string, error)
}

// SessionOptions say which session to open, and how.
type SessionOptions struct {
	ID       string // resume this one
	Continue bool   // resume the start folder's latest
	Fork     bool   // work on a copy of the one resumed
	Title    string
	Agent    string
	Model    string
	Rules    []string // --permission flags, after those that the session has
	Auto     bool
	Person   Person               // nil if there is nobody to ask
	Chat     *policy.ChatDefaults // the front end's defaults, if it has any
	// Emit gets each event, in order and one at a time. The session waits for it.
	Emit func(agent.Event)
	// ShowLink, if set, gets an automatic share's link, in place of a notice.
	ShowLink func(text, link string)
}

// A Session is one conversation, open for work. One turn runs at a time.
type Session struct {
	app        *App
	opts       SessionOptions
	rules      *Rules
	gate       *gate.Gate
	loop       *agent.Agent
	workspace  *tool.Workspace
	shell      *tool.Shell
	mcp        *mcpServers // nil if none is configured
	release    func()
	started    time.Time
	current    atomic.Pointer[role]
	emitting   sync.Mutex
	journal    *journal
	skills     skills
	passing    sync.Map
	sharing    sharing
	used       atomic.Int64
	summarised atomic.Bool // it was resumed from a summary, and the redactor has not seen what came before

	mu       sync.Mutex
	info     transcript.Session
	chosen   string // the model that a person switched to
	recorded bool   // it is in the store and the audit log
}

// Start opens a session. A new one leaves no trace until its first prompt. The caller closes it.
func (a *App) Start(ctx context.Context, opts SessionOptions) (*Session, error) {
	info, resumed, err := a.find(ctx, opts)
	if err != nil {
		return nil, err
	}
	s := &Session{app: a, opts: opts, info: info, started: time.Now(), shell: a.shell(info.ID), release: func() {}}
	s.info.Title = cmp.Or(opts.Title, info.Title)
	s.info.Rules = append(s.info.Rules, opts.Rules...)
	if s.rules, err = NewRules(a.Config, a.opts.Getenv, s.info.Rules); err != nil {
		return nil, err
	}
	if _, err := s.rules.limit(info.Limits...); err != nil {
		return nil, err
	}
	s.rules.remote = opts.Chat
	s.rules.current = a.ruleConfig
	places := a.Config.Places
	s.workspace = &tool.Workspace{
		Rescue: s.app.rescue(),
		Dir:    places.Dir, Root: places.Root, Home: places.Home, OutputDir: a.outputDir(info.ID),
		MaxLines: a.Config.ToolOutput.MaxLines, MaxBytes: a.Config.ToolOutput.MaxBytes, Secrets: a.redactor.Fresh(),
	}
	s.gate = gate.New(gate.Options{Log: a.Log, Term: a.term, Resolver: a.dialer, Asker: opts.Person, Operator: a.Operator(), Auto: opts.Auto, Grants: info.Grants, OnGrants: func(grants []policy.Grant) error {
		return s.update(context.WithoutCancel(ctx), func(info *transcript.Session) { info.Grants = grants })
	}})
	s.journal = &journal{store: a.Store, session: info.ID}
	s.loop = &agent.Agent{Session: info.ID, Store: s.journal, Emit: s.emit, Profile: func() *agent.Profile { return &s.profile(s.current.Load()).Profile }}
	s.loop.OnSummary = s.viewSummarised

	def, err := s.rules.Agent(cmp.Or(opts.Agent, info.Agent))
	if err != nil {
		return nil, err
	}
	ref := info.Model
	if def.Name != info.Agent {
		ref = cmp.Or(def.Model, ref)
	}
	if err := s.become(ctx, def, cmp.Or(opts.Model, ref)); err != nil {
		return nil, err
	}
	s.workspace.FitWindow(s.Model().Window)
	if resumed {
		if err := s.resume(ctx); err != nil {
			s.Close()
			return nil, err
		}
	}
	s.measure()
	s.warn()
	s.beginSharing(!resumed || opts.Fork)
	s.startMCP(ctx)
	return s, nil
}

// find returns the session that opts name, or a new one.
func (a *App) find(ctx context.Context, opts SessionOptions) (info transcript.Session, resumed bool, err error) {
	dir := a.Config.Places.Dir
	switch {
	case opts.ID != "":
		if info, err = a.saved(ctx, opts.ID); errors.Is(err, store.ErrNotFound) {
			err = &hint.UsageError{Err: hint.With(fmt.Errorf("there is no session %s", opts.ID), "`ambit session list` shows them.")}
		}
	case opts.Continue:
		if info, err = a.saved(ctx, ""); errors.Is(err, store.ErrNotFound) {
			err = &hint.UsageError{Err: hint.With(fmt.Errorf("there is no session to continue in %s", dir), "Leave out -c, or pick one from `ambit session list` with -s.")}
		}
	case opts.Fork:
		return info, false, &hint.UsageError{Err: hint.With(errors.New("--fork needs a session to copy"), "Add -c or -s ID.")}
	default:
		now := time.Now()
		return transcript.Session{ID: transcript.NewID("ses"), Directory: dir, Created: now, Updated: now}, false, nil
	}
	if err == nil && info.Parent != "" {
		err = &hint.UsageError{Err: hint.Withf(fmt.Errorf("%s is a subagent's session", info.ID), "Resume the one that started it: -s %s", info.Parent)}
	}
	if err == nil && opts.Fork {
		info, err = a.Store.Fork(ctx, info.ID)
	}
	return info, true, err
}

func (s *Session) resume(ctx context.Context) (err error) {
	if err := s.record(ctx); err != nil {
		return err
	}
	s.loop.History, err = s.app.Store.Window(ctx, s.info.ID)
	s.learnAnswers(s.loop.History)
	s.summarised.Store(len(s.loop.History) > 0 && s.loop.History[0].Summary)
	return err
}

// warn tells of what may not be as the operator assumes.
func (s *Session) warn() {
	for _, text := range s.app.notices {
		s.notice(text)
	}
	for _, w := range s.Policy().Shadowed(policy.Rule.Urgent) {
		s.notice("warning: " + w.String())
	}
	if text := s.app.shortfall(); text != "" {
		s.notice(text)
	}
	if began, here := s.info.Directory, s.workspace.Dir; began != here {
		s.notice(fmt.Sprintf("This session began in %s. It goes on in %s, under the policy there.", began, here))
	}
	s.announce(s.Model(), nil)
}

// Close ends the session's processes, and lets another ambit open it.
func (s *Session) Close() {
	s.mcp.close()
	s.shell.Runner.Close()
	s.endSharing()
	s.app.dropOutput(s.loop.Session)
	s.release()
}

// record claims the session, stores it and notes its start, once.
func (s *Session) record(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recorded {
		return nil
	}
	release, err := s.app.Store.Claim(s.info.ID)
	if err != nil {
		return err
	}
	s.release = sync.OnceFunc(release)
	if err := s.app.Store.SaveSession(ctx, s.info); err != nil {
		return err
	}
	s.recorded = true
	return s.noteStart(s.current.Load(), "")
}

func (s *Session) noteStart(r *role, parent string) error {
	start, err := s.app.startRecord(s.profile(r).Policy, s.opts.Auto)
	if err != nil {
		return err
	}
	start.Model, start.OffHost, start.Parent = r.model.Ref, r.model.OffHost, parent
	return s.app.Log.Note(audit.Entry{Session: r.session, Agent: r.Name, Start: start})
}

// startRecord says who begins work under p, and where.
func (a *App) startRecord(p *policy.Policy, auto bool) (*audit.Start, error) {
	spec := p.Spec()
	rules, err := json.Marshal(append(slices.Clone(spec.Ceilings), spec.Layers))
	if err != nil {
		return nil, err
	}
	for _, l := range spec.Perimeter {
		rules = append(rules, l.String()...)
	}
	sum := sha256.Sum256(rules)
	from, _, _ := strings.Cut(a.opts.Getenv("SSH_CONNECTION"), " ")
	var serial int64
	if signed := a.ruleConfig().Signed; signed != nil {
		serial = signed.Serial
	}
	return &audit.Start{
		User: a.Operator(), Host: a.Host, From: from, Directory: a.Config.Places.Dir, FrontEnd: a.opts.FrontEnd,
		Version: version.String(), Auto: auto, Serial: serial,
		Enforcement: string(Host(a.Config).Level()), Policy: hex.EncodeToString(sum[:]), Sources: a.Config.Files,
	}, nil
}

// update changes what is known of the session, and stores it if it is on record.
func (s *Session) update(ctx context.Context, change func(*transcript.Session)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.info)
	if !s.recorded {
		return nil
	}
	s.info.Updated = time.Now()
	return s.app.Store.SaveSession(ctx, s.info)
}

// Info is the session as it is stored.
func (s *Session) Info() transcript.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.info
}

// Policy is the current agent's.
func (s *Session) Policy() *policy.Policy { return s.profile(s.current.Load()).Policy }

// Model is the current agent's.
func (s *Session) Model() *provider.Model { return s.current.Load().model }

// Agent is the current one.
func (s *Session) Agent() config.Agent { return s.current.Load().def }

// Unanswered returns the first question that nobody could answer, or nil.
func (s *Session) Unanswered() *gate.Unanswered { return s.gate.Unanswered() }

func (s *Session) emit(e agent.Event) {
	if _, started := e.What.(agent.StepStarted); started {
		s.workspace.View(e.Session).StepStarted()
	}
	switch what := e.What.(type) {
	case agent.PartDone: // before a model or a front end has it
		if c := what.Part.Call; c != nil {
			s.Redactor().LearnAnswer(c.Input, c.Output)
		}
	case agent.StepStarted, agent.StepFinished:
		if e.Depth == 0 { // these come from the loop's own goroutine
			s.measure()
		}
	}
	s.emitting.Lock()
	defer s.emitting.Unlock()
	s.opts.Emit(e)
	if _, finished := e.What.(agent.StepFinished); finished {
		s.app.tidy()
		for _, text := range s.app.storage.untold() {
			s.opts.Emit(agent.Event{Session: s.loop.Session, What: agent.Notice{Text: text}})
		}
	}
}

func (s *Session) notice(text string) {
	s.emit(agent.Event{Session: s.loop.Session, What: agent.Notice{Text: text}})
}
