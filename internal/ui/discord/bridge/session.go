package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/fspath"
	"ambit/internal/record/audit"
	"ambit/internal/record/seal"
	"ambit/internal/record/store"
	"ambit/internal/session"
	"ambit/internal/session/remote"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord/state"
)

// A choice is the agent and model that a sender named.
type choice struct{ agent, model string }

func actor(who state.Person) session.Actor {
	return session.Actor{Name: who.String(), Via: session.Chat, Guest: !who.Approver}
}

// open starts the session in this process, or joins it if a terminal has it.
func (t *thread) open(ctx context.Context, p *project, settings session.Settings) (*loadedSession, error) {
	local, err := p.Start(ctx, settings)
	if errors.As(err, new(*store.BusyError)) {
		if s, joining := t.joinTerminal(p, settings.ID); s != nil || joining != nil {
			return s, joining
		}
	}
	if err != nil {
		return nil, err
	}
	if err := local.RecallSecrets(ctx); err != nil {
		return nil, errors.Join(err, local.Close())
	}
	t.redactor.Store(local.Redactor())
	s := t.newLoadedSession(p)
	s.server = remote.NewServer(local, local.Close)
	s.close = func() error {
		defer s.server.Close()
		return local.Close()
	}
	s.follow(local, session.Beginning)
	s.Ready(ctx)
	if err := s.server.Publish(p.Config().Places.Data); err != nil {
		t.b.log(fmt.Errorf("no terminal can join the session of thread %s: %w", t.id, err))
	}
	return s, nil
}

// load returns the thread's session, which it opens or starts if need be. It is for the job that is running.
func (t *thread) load(ctx context.Context, c choice) (*loadedSession, error) {
	t.unloadIfEnded()
	if err := t.checkSessionExists(); err != nil {
		return nil, err
	}
	row := t.record()
	p, err := t.b.projectOf(ctx, row)
	if err != nil {
		return nil, err
	}
	if p != t.project.Load() { // the config has changed, and a new deny must hold in a busy thread too
		if err := t.checkMayReload(); err != nil {
			t.b.projects.release(p)
			return nil, err
		}
		t.unload()
	}
	s := t.session.Load()
	if s != nil {
		t.b.projects.release(p)
	} else {
		if row.Session == "" {
			settings := t.settings()
			c = choice{cmp.Or(c.agent, settings.Agent), cmp.Or(c.model, settings.Model)}
		}
		s, err = t.open(ctx, p, session.Settings{
			ID: row.Session, Agent: c.agent, Model: c.model, Chat: &t.b.chatDefaults,
		})
		if err != nil {
			if _, lookUp := p.Saved(ctx, row.Session); row.Session != "" && errors.Is(lookUp, store.ErrNotFound) {
				err = ended()
			}
			t.b.projects.release(p)
			return nil, explainOpenError(err, row.Session)
		}
		t.project.Store(p)
		t.session.Store(s)
		t.b.loaded.Add(1)
	}
	for _, rules := range row.Limits[min(s.limits, len(row.Limits)):] {
		if err := s.Do(ctx, session.Input{Kind: session.Limit, Rules: rules}).Failure(); err != nil {
			return nil, err
		}
		s.limits++
	}
	return s, nil
}

// checkMayReload fails if loading the thread's own session anew would take it away from a terminal.
func (t *thread) checkMayReload() error {
	if s := t.session.Load(); s != nil && !s.joined() && (s.watched() || s.terminalAtWork()) {
		err := errors.New("the config has changed, which takes a reload of this session, but a terminal is using it")
		return hint.With(err, "Leave it there with /quit, and send your message again.")
	}
	return nil
}

func explainOpenError(err error, id string) error {
	switch {
	case errors.Is(err, seal.ErrLocked):
		return hint.With(fmt.Errorf("the session %s is encrypted, and the bridge has no key that opens it", id),
			"Start a new thread, or restart the bridge with --identity.")
	case errors.As(err, new(*store.BusyError)):
		return hint.With(errors.New(err.Error()),
			"Close it there and send your message again, or go on in a copy with /fork.")
	}
	return err
}

// unloadIfEnded lets go of a session that was ended from outside the bridge.
func (t *thread) unloadIfEnded() {
	if s := t.session.Load(); s != nil && s.ended.Load() {
		t.unload()
	}
}

// unload closes the thread's own session, with its commands, and lets another ambit open it.
// It only leaves a terminal's session.
func (t *thread) unload() {
	if s := t.session.Swap(nil); s != nil {
		s.unloading.Store(true)
		t.b.log(s.close())
		s.Wait()
		t.joined.Store(false)
		t.b.projects.release(t.project.Swap(nil))
		t.b.loaded.Add(-1)
	}
}

// attribute puts on record who caused what comes next, and ties the thread to its session.
func (t *thread) attribute(ctx context.Context, s *loadedSession, j *job, what string) error {
	if !j.Envelope { // it may have waited for long
		var err error
		if j.Author, err = t.confirmPrompter(j.Author); err != nil {
			return err
		}
	}
	detail := "Discord thread " + string(t.id)
	if j.Message != "" {
		detail += ", message " + j.Message
	}
	record := session.Input{Kind: session.Attribute, Name: what, Origin: detail}
	_, _, custom := customOf(s, j)
	record.Waits = custom || what == audit.Commanded // Neither joins a turn that a terminal has begun.
	record.Text = cmp.Or(j.request.Name, j.request.Prompt)
	if err := s.DoAs(ctx, actor(j.Author), record).Failure(); err != nil {
		return err
	}
	if id := s.State().Status.ID; t.record().Session != id {
		return t.change(func(row *state.Thread) { row.Session = id })
	}
	return nil
}

// bind applies a sender's rules to the thread, before any other part of the request can fail.
func (t *thread) bind(rules []string) error {
	if len(rules) == 0 ||
		slices.ContainsFunc(t.record().Limits, func(old []string) bool { return slices.Equal(old, rules) }) {
		return nil
	}
	return t.change(func(row *state.Thread) { row.Limits = append(slices.Clone(row.Limits), rules) })
}

// resumable finds a session that a channel may go on with: one of its own project's.
func (b *Bridge) resumable(ctx context.Context, channel, id string) (transcript.Session, error) {
	p, err := b.acquire(ctx, channel)
	if err != nil {
		return transcript.Session{}, err
	}
	defer b.projects.release(p)
	info, err := p.Saved(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !fspath.Within(info.Directory, p.Config().Places.Root) {
		err = &hint.UsageError{
			Err: hint.With(fmt.Errorf("this channel's project has no session %s", id),
				"/resume offers those that it has."),
		}
	}
	return info, explainOpenError(err, id)
}
