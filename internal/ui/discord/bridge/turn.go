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
	"ambit/internal/session/conversation"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/envelope"
	"ambit/internal/ui/discord/state"
)

var (
	errCleared    = errors.New("it was cleared from the queue")
	errUnanswered = errors.New("a call needed approval, and nobody answered in time")
	errRestarted  = errors.New("the bridge was restarted, which cut this turn short. Nothing of it is run again")
	errLost       = errors.New("a queued prompt was lost in a restart, as prompts are kept off this host's disk. Send it again")
	errForwarded  = errors.New("another thread has the job now")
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
		outcome := envelope.Outcome{Request: discord.ID(j.Message), Session: t.record().Session, Code: exitCode(err), Answer: printable.Text(t.redact(answer))}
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

// exitCode is what `ambit run` would exit with.
func exitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errUnanswered):
		return 3
	case errors.Is(err, context.Canceled), errors.Is(err, errCleared), errors.Is(err, errRestarted):
		return 130
	case errors.As(err, new(*hint.UsageError)), errors.Is(err, envelope.ErrMalformed):
		return 2
	}
	return 1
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
	if err := t.alive(); err != nil {
		return "", err
	}
	t.settings()
	t.unanswered.Store(false)
	if t.prompter.Store(&j.Author); j.Envelope {
		t.prompter.Store(&state.Person{ID: string(j.request.User)})
	}
	if err := t.obey(ctx, j); err != nil {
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
	began := time.Now()
	answer, err := t.answer(ctx, s, j)
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(answer) == "" {
		t.out.line("The model ended its turn without an answer.")
	}
	t.out.line(t.footer(s, time.Since(began)))
	if t.unanswered.Load() {
		return answer, errUnanswered
	}
	return answer, nil
}

// obey applies the options of `ambit send` that concern the thread.
func (t *thread) obey(ctx context.Context, j *job) error {
	r, row := j.request, t.record()
	for _, rule := range r.Permissions {
		if _, err := config.ParseRule(rule); err != nil {
			return &hint.UsageError{Err: err}
		}
	}
	if err := t.bind(r.Permissions); err != nil {
		return err
	}
	if r.Session != "" && r.Session != row.Session {
		if err := t.goOnWith(ctx, j); err != nil {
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
	// A sender who asks for a worktree and for no shell means both. No earlier rule is lifted.
	own := append(slices.Clone(r.Permissions), "bash:git worktree add *:allow")
	return t.makeWorktree(ctx, j.Author, name, append(slices.Clone(row.Limits), own))
}

// goOnWith takes up the session that j names, or hands j to the thread that has it.
func (t *thread) goOnWith(ctx context.Context, j *job) error {
	id, row := j.request.Session, t.record()
	if row.Session != "" {
		return &hint.UsageError{Err: hint.With(fmt.Errorf("this thread has the session %s, not %s", row.Session, id), "Give either --thread or --session.")}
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
	t.out.line(fmt.Sprintf("-# Waiting: as many sessions are at work as --max-sessions allows (%d).", t.b.opts.MaxSessions))
	select {
	case t.b.slots <- struct{}{}:
		return release, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// prepare returns the session, with the agent and model that j names.
func (t *thread) prepare(ctx context.Context, j *job) (*conversation.Session, error) {
	r := j.request
	s, err := t.load(ctx, choice{r.Agent, r.Model})
	if err == nil && r.Agent != "" && r.Agent != s.Agent().Name {
		err = s.SwitchAgent(ctx, r.Agent)
	}
	if err == nil && r.Model != "" && r.Model != s.Model().Ref {
		err = s.SwitchModel(ctx, j.Author.String(), r.Model)
	}
	return s, err
}

func (t *thread) start(j *job) error {
	j.Started = true
	return t.b.db.StartJob(j.Job)
}

// shell runs a "!" line under the session's rules.
func (t *thread) shell(ctx context.Context, s *conversation.Session, j *job, line string) error {
	if line == "" {
		return hint.With(errors.New("the ! has no command after it"), "Write it as in: !df -h")
	}
	if err := t.attribute(ctx, s, j, "command"); err != nil {
		return err
	}
	if err := t.start(j); err != nil {
		return err
	}
	silent := textOnly
	t.shown.Store(&silent) // the result is shown here, whatever the verbosity
	call, err := s.Shell(ctx, authorOf(j.Author), line)
	if err == nil {
		t.block("**!** "+t.plain(line, maxTitle), "", "output.txt", call.Output)
	}
	return err
}

// converse runs a turn on j and on whatever steers it.
func (t *thread) converse(ctx context.Context, s *conversation.Session, j *job) (answer string, err error) {
	t.feeding.Lock()
	defer t.feeding.Unlock()
	if err := t.feed(ctx, s, j); err != nil {
		return "", err
	}
	t.turn = ctx
	t.b.working.Go(t.steer)
	for err == nil && s.Waiting() {
		t.feeding.Unlock()
		answer, err = s.Continue(ctx)
		t.feeding.Lock()
	}
	t.turn = nil
	t.b.log(s.Flush(context.WithoutCancel(ctx)))

	t.mu.Lock()
	over := slices.Concat(t.joined, t.fed)
	t.joined, t.fed = nil, nil
	t.mu.Unlock()
	for _, steer := range over {
		if steer != j {
			t.finish(steer, "", nil)
		}
	}
	return answer, err
}

// feed hands j's prompt to the session. The caller holds t.feeding.
func (t *thread) feed(ctx context.Context, s *conversation.Session, j *job) error {
	if err := t.attribute(ctx, s, j, "prompt"); err != nil {
		return err
	}
	prompt, err := t.compose(ctx, s, j)
	if err == nil && t.turn == nil {
		err = t.start(j)
	}
	if err != nil {
		return err
	}
	if t.turn != nil { // it waits for the next step, which a long command can put off
		prompt.Stands = func() bool { return t.stands(j) }
	}
	t.mu.Lock()
	t.fed = append(t.fed, j)
	t.mu.Unlock()
	if err = s.Steer(ctx, prompt); err != nil {
		t.unfeed(j)
	}
	return err
}

func (t *thread) unfeed(j *job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fed = slices.DeleteFunc(t.fed, func(other *job) bool { return other == j })
}

// stands reports whether the author of a prompt that was handed over may still prompt. If not, it ends the job.
func (t *thread) stands(j *job) bool {
	_, err := t.confirmPrompter(j.Author)
	if err != nil {
		t.unfeed(j)
		t.report(err)
		t.finish(j, "", err)
	}
	return err == nil
}

// admitted notes that the oldest prompt handed over is in the conversation, so that no restart sends it again.
func (t *thread) admitted() {
	t.mu.Lock()
	if len(t.fed) == 0 {
		t.mu.Unlock()
		return
	}
	j := t.fed[0]
	t.fed, t.joined = t.fed[1:], append(t.joined, j)
	t.mu.Unlock()
	if !j.Started {
		t.b.log(t.b.db.RemoveJob(j.Seq))
	}
}

// steer hands waiting messages to the turn that is running. They dismiss its open ask.
func (t *thread) steer() {
	t.feeding.Lock()
	defer t.feeding.Unlock()
	if t.turn == nil || t.turn.Err() != nil {
		return
	}
	for _, j := range t.pull(t.joins) {
		open := t.poll.Load()
		if err := t.feed(t.b.ctx, t.session.Load(), j); err != nil {
			if t.b.ctx.Err() == nil {
				t.report(err)
				t.finish(j, "", err)
			}
		} else if open != nil {
			open.end("↪️ Dismissed by a new message from "+mention(j.Author), supersededError{j.Author})
		}
	}
}
