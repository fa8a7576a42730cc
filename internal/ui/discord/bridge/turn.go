package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ambit/internal/config"
	"ambit/internal/record/audit"
	"ambit/internal/session"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/envelope"
	"ambit/internal/ui/discord/state"
)

var (
	errCleared    = errors.New("it was cleared from the queue")
	errUnanswered = &session.Error{
		Kind: session.Unanswered, Text: "a call needed approval, and nobody answered in time",
	}
	errRestarted = errors.New("the bridge was restarted, which cut this turn short. Nothing of it is run again")
	errLost      = errors.New(
		"a queued prompt was lost in a restart, as prompts are kept off this host's disk. Send it again")
	errForwarded = errors.New("another thread has the job now")
)

// perform runs one job, and says how it ended.
func (t *thread) perform(ctx context.Context, j *job) {
	if j.do != nil {
		t.report(j.do(ctx))
		return
	}
	answer, err := t.run(ctx, j)
	if errors.Is(err, errForwarded) || err != nil && t.b.ctx.Err() != nil && !j.Started {
		return // at shutdown, it stays queued
	}
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	t.report(err)
	t.finish(j, answer, err)
}

func (t *thread) report(err error) {
	switch {
	case err == nil, errors.Is(err, errUnanswered):
	case errors.Is(err, context.Canceled) && t.b.ctx.Err() != nil:
		t.out.line("⏹ The bridge is stopping. Send a message to go on once it is back.")
	case errors.Is(err, context.Canceled):
		t.out.line("⏹ Stopped.")
	default:
		t.block("⨯ Error", "", "error.txt", explain(err))
	}
}

// finish tells a sender that waits, and forgets the job.
func (t *thread) finish(j *job, answer string, err error) {
	if j.request.Wait {
		outcome := envelope.Outcome{
			Request: discord.ID(j.Message),
			Session: t.record().Session,
			Code:    exitCode(err),
			Answer:  printable.Text(t.redact(answer)),
		}
		switch stopped := errors.Is(err, context.Canceled); {
		case stopped && t.b.ctx.Err() != nil:
			outcome.Error = "the bridge was stopped, which cut the turn short"
		case stopped:
			outcome.Error = "the turn was stopped"
		case err != nil:
			outcome.Error = t.redact(explain(err))
		}
		home := cmp.Or(t.b.threads.get(discord.ID(j.Thread)), t)
		l := home.out.add(outcome.Post(), false)
		if <-l.done; l.err != nil && !discord.Permanent(l.err) {
			return // the next start tells the sender
		}
	}
	t.b.log(t.b.db.RemoveJob(j.Seq))
}

// exitCode is what `ambit run` would exit with. It adds the bridge's own errors to the session's table.
func exitCode(err error) int {
	switch {
	case errors.Is(err, errCleared), errors.Is(err, errRestarted):
		err = context.Canceled
	case errors.Is(err, envelope.ErrMalformed):
		err = hint.Usage(err)
	}
	return session.ExitCode(err)
}

func (t *thread) run(ctx context.Context, j *job) (string, error) {
	switch {
	case j.Started:
		return "", hint.With(errRestarted, "Send a message to go on.")
	case j.refusal != nil:
		return "", j.refusal
	case j.Message == "" && j.request.Prompt == "":
		return "", errLost
	}
	if err := t.checkSessionExists(); err != nil {
		return "", err
	}
	t.settings()
	t.unanswered.Store(false)
	if t.prompter.Store(&j.Author); j.Envelope {
		t.prompter.Store(&state.Person{ID: string(j.request.User)})
	}
	if err := t.applySendOptions(ctx, j); err != nil {
		return "", err
	}
	if j.request.NotifyOnly {
		return "", t.change(func(row *state.Thread) { row.Opening = [2]string{j.Channel, j.Message} })
	}
	release, err := t.takeSlot(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	s, err := t.prepare(ctx, j)
	if err != nil {
		return "", err
	}
	if line, ok := j.command(); ok {
		return "", t.shell(ctx, s, j, line)
	}
	if joined, err := t.steerTerminal(ctx, s, j); joined || err != nil {
		return "", err
	}
	began := time.Now()
	answer, err := t.answer(ctx, s, j)
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(answer) == "" {
		t.out.line(session.NoAnswer)
	}
	t.out.line(t.footer(s.places, s.State().Status, time.Since(began)))
	if t.unanswered.Load() {
		return answer, errUnanswered
	}
	return answer, nil
}

// applySendOptions applies the options of `ambit send` that concern the thread.
func (t *thread) applySendOptions(ctx context.Context, j *job) error {
	r, row := j.request, t.record()
	for _, rule := range r.Permissions {
		if _, err := config.ParseRule(rule); err != nil {
			return &hint.UsageError{Err: err}
		}
	}
	if err := t.bind(r.Permissions); err != nil {
		return err
	}
	if err := t.useFolder(r); err != nil {
		return err
	}
	if r.Session != "" && r.Session != row.Session {
		if err := t.resumeNamedSession(ctx, j); err != nil {
			return err
		}
	}
	if !r.Worktree && r.WorktreeName == "" || row.Worktree != "" {
		return nil
	}
	name := r.WorktreeName
	if name != "" && j.Task != 0 { // each run needs its own
		name = fmt.Sprint(j.Seq, "-", name)
	}
	// A sender may ask for a worktree and also deny the shell, and must get both. No earlier rule is lifted.
	own := append(slices.Clone(r.Permissions), "bash:git worktree add *:allow")
	return t.makeWorktree(ctx, j.Author, name, append(slices.Clone(row.Limits), own))
}

// resumeNamedSession takes up the session that j names, or hands j to the thread that has it.
func (t *thread) resumeNamedSession(ctx context.Context, j *job) error {
	id, row := j.request.Session, t.record()
	if row.Session != "" {
		return &hint.UsageError{
			Err: hint.With(fmt.Errorf("this thread has the session %s, not %s", row.Session, id),
				"Give either --thread or --session."),
		}
	}
	home, found, err := t.b.threadOf(ctx, id)
	if err != nil {
		return err
	}
	if found {
		other, err := t.b.thread(discord.ID(home.ID))
		if err != nil {
			return err
		}
		t.out.line("That session goes on in <#" + home.ID + ">.")
		other.say("» " + j.request.Prompt)
		other.enqueue(j)
		return errForwarded
	}
	if _, err := t.b.resumable(ctx, row.Channel, id); err != nil {
		return err
	}
	t.unload()
	return t.change(func(row *state.Thread) { row.Session = id })
}

func (t *thread) takeSlot(ctx context.Context) (release func(), err error) {
	release = func() { <-t.b.slots }
	select {
	case t.b.slots <- struct{}{}:
		return release, nil
	default:
	}
	t.out.line(fmt.Sprintf("-# Waiting: as many sessions are at work as --max-sessions allows (%d).",
		t.b.opts.MaxSessions))
	select {
	case t.b.slots <- struct{}{}:
		return release, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// prepare returns the session, with the agent and model that j names.
func (t *thread) prepare(ctx context.Context, j *job) (*loadedSession, error) {
	r := j.request
	s, err := t.load(ctx, choice{r.Agent, r.Model})
	if err == nil && r.Agent != "" && r.Agent != s.State().Status.Agent {
		err = s.DoAs(ctx, actor(j.Author), session.Input{Kind: session.UseAgent, Name: r.Agent}).Failure()
	}
	if err == nil && r.Model != "" && r.Model != s.State().Status.Model {
		err = s.DoAs(ctx, actor(j.Author), session.Input{Kind: session.UseModel, Name: r.Model}).Failure()
	}
	return s, err
}

func (t *thread) start(j *job) error {
	j.Started = true
	return t.b.db.StartJob(j.Job)
}

// shell runs a "!" line under the session's rules.
func (t *thread) shell(ctx context.Context, s *loadedSession, j *job, line string) error {
	if err := t.attribute(ctx, s, j, audit.Commanded); err != nil {
		return err
	}
	if err := t.start(j); err != nil {
		return err
	}
	silent := textOnly
	t.shown.Store(&silent) // the result is shown here, whatever the verbosity
	ended := s.DoAs(ctx, actor(j.Author), session.Input{Kind: session.Shell, Text: line})
	if ended.Err == nil {
		t.block("**!** "+t.plain(line, maxTitle), "", "output.txt", ended.Call.Output)
	}
	return ended.Failure()
}
