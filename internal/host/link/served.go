package link

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host"
	"ambit/internal/host/toolcall"
	"ambit/internal/host/undo"
	"ambit/internal/policy"
	"ambit/internal/record/store"
	"ambit/internal/session/question"
	"ambit/internal/text"
	"ambit/internal/text/hint"
)

// ServedOptions say whom a host serves. Each function gets only redacted text, and may be called from any goroutine.
type ServedOptions struct {
	Machine host.Options
	Terms   Terms          // with no Models, they are those of an unknown program
	Ask     question.Asker // used only if the Terms say that a person attends
	Notice  func(text string)
	OnJobs  func(jobs []host.Job) // may be nil
}

// Served is this machine, open for one conversation that is held elsewhere. It is safe for concurrent use.
type Served struct {
	opts    ServedOptions
	id      string
	salt    string
	machine *host.Machine
	session *host.Session
	news    func() []string
	said    sync.Map // see noticeOnce
	records records
	plan    atomic.Pointer[heldPlan]

	mu       sync.Mutex
	terms    Terms
	peers    []Peer // nil until they have been checked
	admitted string // the edition of the signed policy under which the terms were last checked
	agents   map[string]*servedAgent
	turn     string
	release  func() // gives up the session's row in the store; nil until it has one
}

// A servedAgent is the latest agent of one conversation.
type servedAgent struct {
	*host.Agent
	guest   host.Guest
	started bool // the conversation's start is on record
}

// Open fails with a *RefusedError if the machine's settings forbid the terms. The caller closes the result.
func Open(ctx context.Context, cfg *config.Config, o ServedOptions) (*Served, error) {
	if err := checkID(o.Terms.Conversation); err != nil {
		return nil, err
	}
	o.Machine.Guest = o.Terms.Operator
	machine, err := host.Open(ctx, cfg, o.Machine)
	if err != nil {
		return nil, err
	}
	s := &Served{
		opts: o, id: o.Terms.Conversation, machine: machine, news: machine.News(), agents: map[string]*servedAgent{},
		salt: rand.Text(), records: records{byCall: map[string]*Record{}},
	}
	session := host.SessionOptions{ID: s.id, Auto: o.Terms.Auto, Notice: s.notice, OnRecord: s.records.add}
	if o.Terms.Attended {
		session.Person = question.Asker(s.ask)
	}
	if o.OnJobs != nil {
		session.OnJobs = func() { o.OnJobs(redacted(s.session.Redactor(), s.session.Jobs())) }
	}
	if s.session, err = machine.NewSession(session); err != nil {
		return nil, errors.Join(err, machine.Close())
	}
	if err := s.SetTerms(ctx, o.Terms); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if len(o.Terms.Models) > 0 {
		s.session.FitWindow(o.Terms.Models[0].Window)
	}
	for _, text := range append([]string{machine.Shortfall()}, machine.Notices...) {
		s.notice(text)
	}
	return s, nil
}

// checkID refuses an id that could not name a file.
func checkID(id string) error {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	if id == "" || len(id) > 64 || strings.Trim(id, letters) != "" {
		return fmt.Errorf("%.80q is not the id of a conversation", id)
	}
	return nil
}

// SetTerms takes in a change of model, or of what carries the transcript. If it fails, the old terms stay.
func (s *Served) SetTerms(ctx context.Context, t Terms) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.admit(ctx, t); err != nil {
		return err
	}
	if s.release != nil && !reflect.DeepEqual(t.Models, s.terms.Models) {
		if err := s.session.Note(s.machine.Operator(), "switch model", modelNames(t)); err != nil {
			return err
		}
	}
	s.terms = t
	return nil
}

// admit puts a refusal on record. It needs the lock.
func (s *Served) admit(ctx context.Context, t Terms) error {
	edition := s.machine.Config().Edition()
	err := admit(ctx, s.machine, t, host.LoginAddress(s.opts.Machine.Getenv))
	if err == nil {
		err = admitPeers(ctx, s.machine.Dialer, s.peers)
	}
	if err != nil {
		return errors.Join(err, s.session.Note(s.machine.Operator(), "refuse conversation", err.Error()))
	}
	s.admitted = edition
	return nil
}

// stillAdmitted checks the terms again if a new signed policy has come into force.
func (s *Served) stillAdmitted(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.admitted != s.machine.Config().Edition() {
		if err := s.admit(ctx, s.terms); err != nil {
			return fmt.Errorf("a new signed policy forbids this conversation: %w", err)
		}
	}
	if s.terms.HasPeers && s.peers == nil && s.bounded() {
		return errPeersUnchecked
	}
	return nil
}

func (s *Served) bounded() bool { return bounded(s.machine.Dialer.Perimeter()) }

// admitPlace puts a refusal on record.
func (s *Served) admitPlace(ctx context.Context, origin string) error {
	if err := admitTool(ctx, s.machine.Dialer, origin); err != nil {
		return errors.Join(err, s.session.Note(s.machine.Operator(), "refuse destination", err.Error()))
	}
	return nil
}

func modelNames(t Terms) string {
	var names []string
	for _, m := range t.Models {
		names = append(names, m.Name)
	}
	return strings.Join(names, ", ")
}

func (s *Served) notice(text string) {
	if text != "" {
		s.opts.Notice(redacted(s.session.Redactor(), text))
	}
}

func (s *Served) noticeOnce(text string) {
	if _, said := s.said.LoadOrStore(text, true); !said {
		s.notice(text)
	}
}

func (s *Served) ask(ctx context.Context, q question.Question) (question.Answer, error) {
	shown := redacted(s.session.Redactor(), q)
	shown.Call = q.Call // It came from the other side, which knows its calls by it.
	a, err := s.opts.Ask(ctx, shown)
	a.By = s.person(a.By)
	return a, err
}

// person names somebody on the other side for the record, with the account that they use here.
func (s *Served) person(name string) string {
	switch operator := s.opts.Terms.Operator; {
	case name == "":
		return ""
	case name == operator || strings.HasPrefix(operator, name+"@"):
		return s.machine.Operator()
	}
	return name + " through " + s.machine.Operator()
}

// agent returns g's agent, if the terms still hold. With working, it first puts the conversation on record.
func (s *Served) agent(ctx context.Context, g host.Guest, working bool) (*host.Agent, error) {
	g.Conversation, g.Agent = cmp.Or(g.Conversation, s.id), cmp.Or(g.Agent, s.machine.Config().DefaultAgent)
	if err := checkID(g.Conversation); err != nil {
		return nil, err
	}
	if err := s.stillAdmitted(ctx); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a := cmp.Or(s.agents[g.Conversation], &servedAgent{})
	if a.Agent == nil || !reflect.DeepEqual(a.guest, g) {
		fresh, err := s.session.Guest(g)
		if err != nil {
			return nil, err
		}
		a.Agent, a.guest, s.agents[g.Conversation] = fresh, g, a
	}
	if !working {
		return a.Agent, nil
	}
	if err := s.store(ctx); err != nil {
		return nil, err
	}
	if !a.started {
		// Any model of a conversation that is held elsewhere is off this host.
		if err := a.NoteStart(modelNames(s.terms), true); err != nil {
			return nil, err
		}
		a.started = true
	}
	return a.Agent, nil
}

// store gives the session a row, under which undo finds its changes. The row has none of the conversation's words.
func (s *Served) store(ctx context.Context) error {
	if s.release != nil {
		return nil
	}
	sessions, now := s.machine.Storage.Store, time.Now()
	release, err := sessions.Claim(s.id)
	held := errors.As(err, new(*store.BusyError)) // An earlier link may not have noticed yet that it has dropped.
	if held {
		release = func() {}
	} else if err != nil {
		return err
	}
	info, err := sessions.Session(ctx, s.id)
	isNew := errors.Is(err, store.ErrNotFound)
	if isNew {
		title := "(held by " + s.machine.Operator() + " over " + s.opts.Machine.FrontEnd + ")"
		info = transcript.Session{ID: s.id, Title: title, Directory: s.machine.Config().Places.Dir, Created: now}
	}
	if isNew || err == nil && !held {
		info.Updated = now
		if err := sessions.SaveSession(ctx, info); err != nil {
			release()
			return err
		}
	}
	if isNew {
		if err := sessions.InheritUndo(ctx, s.terms.Origins, s.id); err != nil {
			s.notice("warning: this fork cannot undo what came before it: " + err.Error())
		}
	}
	s.release = release
	return nil
}

// Describe returns all of g's About but the Tools, which each side words for itself.
func (s *Served) Describe(ctx context.Context, g host.Guest) (About, error) {
	a, err := s.agent(ctx, g, false)
	if err != nil {
		return About{}, err
	}
	secrets := s.session.Redactor()
	instructions := redacted(secrets, strings.Join(a.Instructions(s.noticeOnce), "\n\n"))
	if len(instructions) > MaxInstructions {
		s.noticeOnce(fmt.Sprintf("The model gets only the first %d KB of its instructions.", MaxInstructions>>10))
		instructions = text.Shorten(instructions, MaxInstructions, "…")
	}
	return About{Briefing: redacted(secrets, a.Briefing()), Instructions: instructions, Offered: a.ToolSet()}, nil
}

// Call runs c, and files its changes under the turn with that id. Between turns, it is a turn of its own.
// While c runs, show gets its output. The last of that is only in the result, which saves a message.
func (s *Served) Call(
	ctx context.Context, g host.Guest, turn string, c toolcall.Call, show func(output string),
) toolcall.Result {
	secrets := s.session.Redactor()
	a, err := s.agent(ctx, g, true)
	if err != nil {
		return redacted(secrets, notStarted(err))
	}
	s.beginTurn(turn)
	live := &liveOutput{secrets: secrets, input: c.Input, show: show}
	c.Author = s.person(c.Author)
	result, err := a.Call(egress.WithSession(ctx, cmp.Or(g.Conversation, s.id)), c, func(p toolcall.Progress) {
		if !p.Started {
			live.add(p.Output)
		}
	})
	live.stop()
	if err != nil {
		result.Failure = &toolcall.Failure{Message: err.Error(), Hint: hint.Of(err)}
	}
	secrets.LearnAnswer(c.Input, result.Output)
	if s.machine.Config().Hub != nil { // The log goes to the hub, and a later call may hold a secret unmarked.
		s.machine.Storage.Log.Secrets().Learn(result.Output)
	}
	result = redacted(secrets, result)
	if err := s.stillAdmitted(context.WithoutCancel(ctx)); err != nil {
		message := "this may have run, but its output stays on the host, as " + err.Error()
		result = redacted(secrets, toolcall.Result{Failure: &toolcall.Failure{Message: message, Hint: hint.Of(err)}})
	}
	for _, text := range s.news() {
		s.notice(text)
	}
	s.machine.Tidy()
	return result
}

func notStarted(err error) toolcall.Result {
	return toolcall.Result{Failure: &toolcall.Failure{Message: err.Error(), Hint: hint.Of(err), NotStarted: true}}
}

// beginTurn gives a turn a name that has none of its prompt's words. It may have begun on an earlier link.
func (s *Served) beginTurn(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id != "" && id != s.turn {
		s.session.BeginTurn(undo.Turn{Message: id, Prompt: "a turn of " + s.opts.Terms.Operator})
		s.turn = id
	}
}

func (s *Served) endTurn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.session.EndTurn()
	s.turn = ""
}

// Rest lets `ambit undo` on this host have the session until the next call. No call may be running.
func (s *Served) Rest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.release != nil {
		s.release()
	}
	s.release = nil
}

// ResultsSent is as in host.Session.
func (s *Served) ResultsSent(conversation string) { s.session.ResultsSent(cmp.Or(conversation, s.id)) }

func (s *Served) forget(conversation string) {
	s.session.Forget(conversation)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.agents, conversation)
}

func (s *Served) grants() (grants []Grant) {
	for _, g := range s.session.Grants() {
		grants = append(grants, Grant{ID: s.grantID(g), Text: redacted(s.session.Redactor(), g.String())})
	}
	return grants
}

// grantID names a grant, whose text may hold a secret. The process's own salt keeps that from being guessed.
func (s *Served) grantID(g policy.Grant) string {
	data, _ := json.Marshal(g) // It is plain data.
	sum := sha256.Sum256(append(data, s.salt...))
	return hex.EncodeToString(sum[:8])
}

func (s *Served) revoke(author, id string) error {
	for _, g := range s.session.Grants() {
		if s.grantID(g) == id {
			return s.session.Revoke(s.person(author), g)
		}
	}
	return errors.New("that Always answer no longer holds")
}

// AwaitPackageManagers returns when no command runs a package manager. Call it before stopping the calls of somebody
// who has gone away: they did not ask for that, and it could leave the host's packages half installed.
func (s *Served) AwaitPackageManagers() {
	for s.session.RunsPackageManager() {
		time.Sleep(200 * time.Millisecond)
	}
}

// Close ends the jobs, and leaves only the audit records and the state for undo. No call may be running.
func (s *Served) Close() error {
	s.endTurn()
	s.session.Close()
	err := s.session.DiscardOutput()
	s.Rest()
	return errors.Join(err, s.machine.Close())
}
