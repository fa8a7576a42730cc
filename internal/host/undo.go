package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/rootfile"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/host/undo"
	"ambit/internal/host/undo/restore"
	"ambit/internal/model"
	"ambit/internal/policy/effect"
	"ambit/internal/record"
	"ambit/internal/record/store"
	"ambit/internal/text/hint"
)

// History is the session's changes to files, for author to undo, redo or compare under the agent's rules.
func (a *Agent) History(author string) undo.History {
	s, rules := a.session, a.Policy()
	return undo.History{
		Journal: s.journal, Dir: s.workspace.Dir, Policy: rules, Short: s.Short, Sudo: s.workspace.Sudo,
		Secrets: s.Redactor(),
		MayShow: func(name string) bool {
			found := secrecy(rules.WithGrants(s.gate.Grants()), fspath.Path{Typed: name, Real: name})
			return found != tool.Denied && found != tool.Secret
		},
		Gate: func(ctx context.Context, toolName string, plan *tool.Plan) error {
			_, err := s.gate.Run(ctx, a.newCall(author, toolName, plan.Title), plan)
			return err
		},
	}
}

// takeBackOnFailure makes a plan restore what it has changed if its check fails.
func takeBackOnFailure(plan *tool.Plan, call *undo.Call, history func() undo.History) {
	work := plan.Run
	plan.Run = func(ctx context.Context, pass tool.Pass) (tool.Result, error) {
		result, err := work(ctx, pass)
		check, failed := errors.AsType[*tool.CheckError](err)
		if !failed {
			return result, err
		}
		done, failure := history().TakeBack(context.WithoutCancel(ctx), call, pass)
		switch {
		case failure != nil:
			err = fmt.Errorf("%w, and the change still stands: it could not be taken back: %w", err, failure)
		case len(done.Left) > 0:
			err = fmt.Errorf("%w, and the change was taken back, except for:\n%s", err, undo.Lines(undo.Few(done.Left)))
		case done.Count == 0:
			err = fmt.Errorf("%w; ambit has seen no change to a file that it could take back", err)
		default:
			check.TakenBack = true
			err = fmt.Errorf("%w, so the change was taken back (%s)", err, done.Counts())
		}
		return result, err
	}
}

// UndoOptions say whose changes to open with no model, and under which rules besides their session's.
type UndoOptions struct {
	Session string // if it is "", the start folder's last session or `ambit exec`, whichever changed files later
	Redo    bool
	Reading bool // only a diff is wanted, so the session may be in use
	Agent   string
	Rules   []string
	Person  Person
}

// A Past is the changes of a stored session, or of an `ambit exec`. The caller closes it.
type Past struct {
	undo.History
	Info transcript.Session

	session *Session
	agent   *Agent
	release func()
}

// OpenPast finds and claims the session that o means.
func (m *Machine) OpenPast(ctx context.Context, o UndoOptions) (_ *Past, err error) {
	p := &Past{release: func() {}}
	if o.Session != "" {
		p.Info, err = m.Storage.Store.Session(ctx, o.Session)
	} else {
		p.Info, err = m.lastToChange(ctx, o)
	}
	if err == nil && p.Info.Parent != "" && p.Info.Parent != store.ExecParent {
		err = hint.Withf(fmt.Errorf("%s is a subagent's session", p.Info.ID),
			"Its changes are under %s.", p.Info.Parent)
	}
	if err != nil {
		return nil, err
	}
	if !o.Reading {
		release, err := m.Storage.Store.Claim(p.Info.ID)
		if errors.As(err, new(*store.BusyError)) {
			return nil, hint.Withf(errors.New(err.Error()),
				"No file was touched. Join it with `ambit -s %[1]s` and type /undo or /redo there, "+
					"or end it first with `ambit session stop %[1]s`. A run or an exec has to finish first.", p.Info.ID)
		} else if err != nil {
			return nil, err
		}
		p.release = release
	}
	if err := p.open(m, o); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Past) open(m *Machine, o UndoOptions) (err error) {
	p.session, err = m.NewSession(SessionOptions{
		ID: p.Info.ID, Rules: SessionRules{Flags: append(p.Info.Rules, o.Rules...), Limits: p.Info.Limits},
		Person: o.Person, Notice: m.news.tell,
	})
	if err != nil {
		return err
	}
	name := cmp.Or(p.Info.ReturnTo, p.Info.Agent)
	if _, err := FindAgent(m.Config(), name); err != nil {
		name = ""
	}
	def, err := FindAgent(m.Config(), cmp.Or(o.Agent, name))
	if err != nil {
		return err
	}
	agent, err := p.session.Agent(Role{Agent: def.Name, Conversation: p.Info.ID})
	if err == nil {
		p.agent, p.History = agent, agent.History(m.Operator())
	}
	return err
}

// TellModel leaves word of an undo for the model, which gets it when the session goes on.
func (p *Past) TellModel(ctx context.Context, done undo.Reversal) error {
	if done.Count == 0 || p.Info.Parent == store.ExecParent {
		return nil
	}
	part := transcript.Part{ID: transcript.NewID("prt"), Kind: transcript.Text, Synthetic: true, Text: done.ForModel()}
	return p.session.machine.Storage.Store.SaveMessage(ctx, p.Info.ID, transcript.Message{
		ID: transcript.NewID("msg"), Role: model.User, Parts: []transcript.Part{part}, Agent: p.Info.Agent,
		Created: time.Now(),
	})
}

// Close lets another ambit open the session.
func (p *Past) Close() {
	if p.session != nil {
		p.session.Close()
	}
	p.release()
}

// lastToChange chooses among the start folder's last session and its execs.
func (m *Machine) lastToChange(ctx context.Context, o UndoOptions) (best transcript.Session, err error) {
	sessions, dir := m.Storage.Store, m.Config().Places.Dir
	var since, lastWork time.Time
	for info, err := range sessions.LastAndExecs(ctx, dir) {
		if best.ID != "" && info.Updated.Before(since) {
			break
		}
		var s undo.Standing
		if err == nil {
			s, err = undo.StandingOf(ctx, sessions, info.ID, o.Redo)
		}
		if err != nil {
			return best, err
		}
		if s.Ready && s.Since.IsZero() {
			s.Since = info.Updated
		}
		if s.Ready && s.Since.After(since) {
			best, since = info, s.Since
		}
		if s.LastWork.After(lastWork) {
			lastWork = s.LastWork
		}
	}
	if best.ID != "" && (!o.Redo || !lastWork.After(since)) {
		return best, nil
	}
	return best, hint.With(fmt.Errorf("%w %s in %s", undo.ErrNothing, undo.Plan{Redo: o.Redo}.Verb(), dir),
		"It looks at this folder's last session and at each `ambit exec` here. "+
			"For another session, name one from `ambit session list`.")
}

// EraseElsewhere returns a purge's way to what other users have saved. With no asker, sudo gets no password.
func EraseElsewhere(environ []string, asker gate.Asker) record.Elsewhere {
	return func(ctx context.Context, uid int, sessions []string) error {
		runner := sandbox.NewRunner(sandbox.Options{Host: sandbox.Probe(), Env: environ, Warn: func(string) {}})
		defer runner.Close()
		location := rootfile.Location(sandbox.UndoPlace{}, uid)
		job := restore.Job{Task: restore.ToErase, Erase: sessions, Location: location}
		_, err := rootfile.Sudo{Runner: runner, Monitor: passwordOnly{asker}}.Do(ctx, uid, job, nil)
		return err
	}
}

// passwordOnly is the monitor of a sudo that runs ambit's own helper, outside any call.
type passwordOnly struct{ asker gate.Asker }

func (passwordOnly) Terms() (sandbox.Terms, error)                { return sandbox.Terms{}, nil }
func (passwordOnly) Request(context.Context, effect.Access) error { return os.ErrPermission }
func (passwordOnly) FindServers(sandbox.ServerAt)                 {}
func (passwordOnly) Record(effect.Activity)                       {}

func (p passwordOnly) Password(ctx context.Context, prompt string) (string, error) {
	if p.asker == nil {
		return "", gate.ErrNoAnswer
	}
	return p.asker.Password(ctx, "remove what was saved for undo through sudo", prompt)
}
