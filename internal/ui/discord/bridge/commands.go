package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/session"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

// Verbosities lists how much of the tools' work a thread can show.
func Verbosities() []string { return []string{allTools, essentialTools, textOnly} }

func commands() []command {
	text := func(name, about string, required bool) []discord.CommandOption {
		return []discord.CommandOption{{Type: discord.StringOption, Name: name, Description: about, Required: required}}
	}
	completed := func(name, about string) []discord.CommandOption {
		option := text(name, about, true)
		option[0].Autocomplete = true
		return option
	}
	oneOf := func(name, about string, values ...string) []discord.CommandOption {
		option := text(name, about, true)
		for _, value := range values {
			option[0].Choices = append(option[0].Choices, discord.Choice{Name: value, Value: value})
		}
		return option
	}
	skip := oneOf("blocked", "What to do about files that cannot be restored", "skip")
	skip[0].Required = false
	agent := completed("agent", "The agent to start with")
	agent[0].Required = false
	return withShared([]command{
		{
			name:    "new-session",
			about:   "Start a session in a new thread",
			options: append(text("prompt", "What to do", true), agent...),
			run:     invocation.newSession,
			suggest: agentChoices,
		},
		{
			name:    "resume",
			about:   "Go on with a session, or join one that is live in a terminal",
			options: completed("session", "Its id"),
			run:     invocation.resume,
			suggest: sessionChoices,
		},
		{name: "abort", about: "Stop the turn that is running", inThread: true, run: invocation.abort},
		{
			name:     "queue",
			about:    "Send a prompt once this turn has ended",
			inThread: true,
			options:  text("message", "The prompt", true),
			run:      invocation.queue,
		},
		{name: "clear-queue", about: "Drop the prompts that wait", inThread: true, run: invocation.clearQueue},
		{name: "compact", inThread: true, run: invocation.compact},
		{name: "undo", inThread: true, options: skip, run: reverse("Undoing", "Undone")},
		{name: "redo", inThread: true, options: skip, run: reverse("Redoing", "Redone")},
		{name: "diff", inThread: true, run: invocation.diff},
		{
			name:     "share",
			inThread: true,
			options:  text("expires", "Such as 12h; by default 7d", false),
			run:      invocation.share,
		},
		{name: "unshare", inThread: true, run: invocation.unshare},
		{name: "fork", about: "Go on in a copy of this session, in a new thread", inThread: true, run: invocation.fork},
		{
			name:     "btw",
			about:    "Ask a side question in a copy of this session",
			inThread: true,
			options:  text("prompt", "The question", true),
			run:      invocation.fork,
		},
		{
			name:    "model",
			about:   "Choose this thread's or channel's model",
			options: completed("model", "provider/model"),
			run:     invocation.model,
			suggest: modelChoices,
		},
		{
			name:    "agent",
			about:   "Choose this thread's or channel's agent",
			options: completed("agent", "Its name"),
			run:     invocation.agent,
			suggest: agentChoices,
		},
		{
			name:    "verbosity",
			about:   "Choose how much of the tools' work is shown here",
			options: oneOf("level", "What to show", Verbosities()...),
			run:     invocation.verbosity,
		},
		{
			name:    "mention-mode",
			about:   "Start sessions only on messages that mention the bot",
			options: oneOf("mode", "On or off", "on", "off"),
			run:     invocation.mentionMode,
		},
		{
			name:     "context-usage",
			about:    "Show how full the model's window is",
			inThread: true,
			run:      invocation.contextUsage,
		},
		{
			name:    "new-worktree",
			about:   "Work in a git worktree of its own",
			options: text("name", "Of the worktree and its branch", false),
			run:     invocation.newWorktree,
		},
		{
			name:     "merge-worktree",
			about:    "Merge this thread's worktree into the project's branch",
			inThread: true,
			run:      invocation.mergeWorktree,
		},
		customCommand(),
		{name: "tasks", about: "List this channel's scheduled tasks", run: invocation.tasks},
	})
}

// withShared fills in each missing description from the session's table of commands.
func withShared(list []command) []command {
	for _, shared := range session.Commands() {
		i := slices.IndexFunc(list, func(c command) bool { return c.name == shared.Name })
		if i >= 0 && shared.OfferedIn(session.Chat) {
			list[i].about = cmp.Or(list[i].about, shared.Description())
		}
	}
	return list
}

// runShared has the session run the command of the same name in its table.
func (in invocation) runShared(ctx context.Context, s *loadedSession) session.Ended {
	return s.DoAs(ctx, actor(in.who), session.Input{Kind: session.BuiltIn, Name: in.command.name, Text: in.argument()})
}

// runOnly is runShared for a command whose outcome needs no post.
func (in invocation) runOnly(ctx context.Context, s *loadedSession) error {
	return in.runShared(ctx, s).Failure()
}

// argument is the value of the first option that the command declares.
func (in invocation) argument() string {
	if len(in.command.options) == 0 {
		return ""
	}
	return in.given[in.command.options[0].Name]
}

func (in invocation) newSession() (string, error) {
	agent, chosen := in.given["agent"]
	if chosen {
		if err := in.check(hasAgent(agent)); err != nil {
			return "", err
		}
	}
	t, err := in.newThread(state.Thread{}, in.argument())
	if err == nil && chosen {
		err = in.set(string(t.id), func(s *state.Settings) { s.Agent = agent })
	}
	if err != nil {
		return "", err
	}
	_, err = in.prompt(t, in.argument())
	return "Started in " + link(t), err
}

func (in invocation) resume() (string, error) {
	id := in.argument()
	row, found, err := in.threadOf(in.ctx, id)
	if err != nil {
		return "", err
	}
	if found {
		return "That session is in <#" + row.ID + ">.", in.rejoin(row)
	}
	// The thread's name is the first thing to be posted, so a terminal's session must admit the bridge before that.
	if _, err := in.atTerminal(in.ctx, state.Thread{Channel: in.channel, Session: id}); err != nil {
		return "", err
	}
	info, err := in.resumable(in.ctx, in.channel, id)
	if err != nil {
		return "", err
	}
	t, err := in.newThread(state.Thread{Session: id}, "Resume: "+info.Title)
	if err != nil {
		return "", err
	}
	in.resumeIn(t)
	return "Resumed in " + link(t), nil
}

func (in invocation) resumeIn(t *thread) {
	t.enqueue(&job{do: func(ctx context.Context) error {
		t.prompter.Store(&in.who) // A question that is open notifies them.
		s, err := t.load(ctx, choice{})
		if err != nil {
			return err
		}
		if !s.joined() {
			t.say(s.lastAnswer)
			t.out.line("-# Resumed " + t.plain(t.record().Session, maxTitle) + ". Write here to go on.")
		}
		return t.attribute(ctx, s, &job{Job: state.Job{Author: in.who}}, "resume")
	}})
}

func (in invocation) abort() (string, error) {
	stopped := in.t.abort()
	if s := in.t.session.Load(); s != nil && s.terminalAtWork() {
		stopped = s.Cancel(actor(in.who), session.Running) == nil || stopped
	}
	if !stopped {
		return "Nothing is running.", nil
	}
	return "Stopping.", nil
}

func (in invocation) queue() (string, error) {
	ahead, err := in.prompt(in.t, in.argument())
	return fmt.Sprintf("Queued, with %d ahead: %s", ahead, in.t.plain(in.argument(), maxTitle)), err
}

func (in invocation) clearQueue() (string, error) {
	return fmt.Sprintf("Cleared %d from the queue.", in.t.clear()), nil
}

// withSession adapts work that needs the thread's session, so that a job can run it.
func (in invocation) withSession(work func(context.Context, *loadedSession) error) func(context.Context) error {
	return func(ctx context.Context) error {
		s, err := in.t.load(ctx, choice{})
		if err != nil {
			return err
		}
		return work(ctx, s)
	}
}

// readSession is like withSession for work that only reads, and so need not wait for a turn to end.
func (in invocation) readSession(doing string, work func(context.Context, *loadedSession) error) (string, error) {
	if s := in.t.session.Load(); s != nil && in.t.conversing() {
		return doing + ".", work(in.ctx, s)
	}
	return in.after(doing, in.withSession(work))
}

func (in invocation) compact() (string, error) {
	return in.after("Compacting", in.withSession(func(ctx context.Context, s *loadedSession) error {
		if err := in.runOnly(ctx, s); err != nil {
			return err
		}
		in.t.out.line("Compacted: " + usage(s.State().Status) + " in use.")
		return nil
	}))
}

func reverse(doing, done string) func(invocation) (string, error) {
	return func(in invocation) (string, error) {
		return in.whenIdle(doing, in.withSession(func(ctx context.Context, s *loadedSession) error {
			ended := in.runShared(ctx, s)
			if r := ended.Changes; ended.Err == nil {
				in.t.block(done+": "+in.t.plain(r.Prompt, maxTitle), "", "files.txt", r.List())
			}
			return ended.Failure()
		}))
	}
}

func (in invocation) diff() (string, error) {
	return in.readSession("Comparing", func(ctx context.Context, s *loadedSession) error {
		ended := in.runShared(ctx, s)
		if net := ended.Changes; ended.Err == nil {
			in.t.block("This session's changes", "diff", "session.diff",
				cmp.Or(net.Diff+net.List(), "No file has changed."))
		}
		return ended.Failure()
	})
}

func (in invocation) contextUsage() (string, error) {
	return in.readSession("Counting", func(_ context.Context, s *loadedSession) error {
		now := s.State().Status
		in.t.out.line(fmt.Sprintf("About %d tokens: %s, on %s.", now.Used, usage(now), in.t.plain(now.Model, maxTitle)))
		return nil
	})
}

// fork copies the session, with its rules and its worktree, to a new thread, and asks the question there
// if there is one.
func (in invocation) fork() (string, error) {
	row := in.t.record()
	if row.Session == "" {
		return "", errors.New("this thread has no session to copy yet")
	}
	p, err := in.projectOf(in.ctx, row)
	if err != nil {
		return "", err
	}
	defer in.projects.release(p)
	copied, err := p.Fork(in.ctx, row.Session)
	if err != nil {
		return "", explainOpenError(err, row.Session)
	}
	row.Session = copied.ID
	t, err := in.newThread(row, cmp.Or(in.argument(), copied.Title))
	if err != nil {
		return "", err
	}
	t.out.line("-# A copy of the session in " + link(in.t) + ", under the same rules.")
	if in.argument() != "" {
		_, err = in.prompt(t, in.argument())
	}
	return "Forked to " + link(t), err
}

// set changes a setting of the thread, or else of the channel.
func (in invocation) set(place string, edit func(*state.Settings)) error {
	s, err := in.db.Settings(place)
	if err != nil {
		return err
	}
	edit(&s)
	return in.db.SaveSettings(place, s)
}

func (in invocation) place() string {
	if in.t != nil {
		return string(in.t.id)
	}
	return in.channel
}

// check holds a choice against the channel's project.
func (in invocation) check(valid func(*project) error) error {
	p, err := in.acquire(in.ctx, in.channel)
	if err != nil {
		return err
	}
	defer in.projects.release(p)
	return valid(p)
}

// choose switches the thread's session, or sets what the channel's new sessions start with.
func (in invocation) choose(what string, valid func(*project) error, edit func(*state.Settings)) (string, error) {
	if err := in.check(valid); err != nil {
		return "", err
	}
	if err := in.set(in.place(), edit); err != nil {
		return "", err
	}
	named := "the " + what + " " + in.plain(in.argument(), maxTitle)
	if in.t == nil {
		return "New sessions in this channel use " + named + ".", nil
	}
	return in.after("Switching to "+named, in.withSession(in.runOnly))
}

func (in invocation) model() (string, error) {
	ref := in.argument()
	return in.choose("model",
		func(p *project) error { _, err := p.Models().Open(in.ctx, ref); return err },
		func(s *state.Settings) { s.Model = ref })
}

func (in invocation) agent() (string, error) {
	name := in.argument()
	return in.choose("agent", hasAgent(name), func(s *state.Settings) { s.Agent = name })
}

func hasAgent(name string) func(*project) error {
	return func(p *project) error {
		if names := primaryAgents(p); !slices.Contains(names, name) {
			return hint.Withf(fmt.Errorf("there is no primary agent %q", name), "They are %s.",
				strings.Join(names, ", "))
		}
		return nil
	}
}

func (in invocation) verbosity() (string, error) {
	level := in.argument()
	if !slices.Contains(Verbosities(), level) {
		return "", fmt.Errorf("the level is one of: %s", strings.Join(Verbosities(), ", "))
	}
	err := in.set(in.place(), func(s *state.Settings) { s.Verbosity = level })
	if in.t != nil {
		in.t.settings()
	}
	return "The verbosity here is now " + level + ".", err
}

func (in invocation) mentionMode() (string, error) {
	mode := in.argument()
	if mode != "on" && mode != "off" {
		return "", errors.New("the mode is on or off")
	}
	err := in.set(in.channel, func(s *state.Settings) { s.Mention = mode })
	return "Mention mode is now " + mode + " in this channel.", err
}

func (in invocation) newWorktree() (reply string, err error) {
	work := func(ctx context.Context) error {
		return in.t.makeWorktree(ctx, in.who, in.argument(), in.t.record().Limits)
	}
	if in.t != nil {
		return in.whenIdle("Making a worktree", work)
	}
	if in.t, err = in.newThread(state.Thread{}, strings.TrimSpace("Worktree "+in.argument())); err != nil {
		return "", err
	}
	return in.after("Making a worktree in "+link(in.t), work)
}

func (in invocation) mergeWorktree() (string, error) {
	return in.whenIdle("Merging", func(ctx context.Context) error { return in.t.mergeWorktree(ctx, in.who) })
}

func (in invocation) tasks() (string, error) {
	tasks, err := in.db.Tasks()
	var lines []string
	for _, task := range tasks {
		if row, _, _ := in.db.Thread(task.Thread); cmp.Or(row.Channel, task.Channel) == in.channel {
			lines = append(lines,
				fmt.Sprintf("**%d** next at %s, %s", task.ID, task.Due.Format(time.RFC3339),
					in.plain(cmp.Or(task.Cron, "once")+": "+task.About(), maxLabel)))
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), "No task is scheduled here. `ambit send --send-at` makes one."), err
}

func primaryAgents(p *project) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Config().Agents)), func(name string) bool {
		return p.Config().Agents[name].Mode == config.Subagent || p.Config().Agents[name].Hidden
	})
}

func agentChoices(_ context.Context, p *project) (choices []discord.Choice) {
	for _, name := range primaryAgents(p) {
		choices = append(choices, discord.Choice{Name: name, Value: name})
	}
	return choices
}

func modelChoices(ctx context.Context, p *project) (choices []discord.Choice) {
	models, _ := p.Models().List(ctx) // those that answered in time are of use
	for _, m := range models {
		choices = append(choices, discord.Choice{Name: m.Ref(), Value: m.Ref()})
	}
	return choices
}

func sessionChoices(ctx context.Context, p *project) (choices []discord.Choice) {
	sessions, _ := p.List(ctx, 500) // an id can still be typed
	for _, s := range sessions {
		if fspath.Within(s.Directory, p.Config().Places.Root) {
			choices = append(choices, discord.Choice{
				Name: s.Updated.UTC().Format("01-02 15:04 ") + s.Title, Value: s.ID,
			})
		}
	}
	return choices
}
