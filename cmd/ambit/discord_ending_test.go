package main

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakediscord"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

const bridgeState = "../home/.local/share/ambit/discord.db"

// session is the id of the one whose title holds text.
func (g *guild) session(text string) string {
	return g.ann.Complete(g.Channel, "resume", "session", text).WaitAck().Choices[0].Value
}

// released waits until the bridge has let go of a session.
func (g *guild) released(session string) {
	g.t.Helper()
	testkit.Eventually(g.t, func() bool { return g.Run("run", "-s", session, "from the terminal").Code == 0 }, g.Transcript)
}

func TestDiscordWorkEndsWithItsThread(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end  func(g *guild, thread discord.ID)
		told string
	}{
		"deleted":         {func(g *guild, thread discord.ID) { g.Delete(thread) }, "was deleted"},
		"locked":          {func(g *guild, thread discord.ID) { g.SetThread(thread, true, true) }, "is locked"},
		"channel deleted": {func(g *guild, _ discord.ID) { g.Delete(g.Channel) }, "was deleted"},
		"locked unheard":  {func(g *guild, thread discord.ID) { g.Forget(); g.SetThread(thread, true, true) }, "is locked"},
		"deleted unheard": {func(g *guild, thread discord.ID) { g.Forget(); g.Delete(thread) }, "was deleted"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pieces := make(chan string, 1)
			defer close(pieces)
			g := newGuild(t, "", fakemodel.Stream(pieces)).start()
			sent := make(chan testkit.Outcome, 1)
			go func() { sent <- g.Run("send", "-c", string(g.Channel), "-p", "begin", "--wait", "--timeout", "20s") }()
			thread := g.WaitThread(g.WaitText(g.Channel, "begin").ID).ID
			pieces <- "Working.\n\nStill"
			g.WaitText(thread, "Working.")
			session := g.session("begin")
			g.reply(thread, "queue", "message", "never mind")
			c.end(g, thread)
			pieces <- " working.\n\nAnd"

			g.released(session)
			g.lacks("the conversation", g.prompts(), "never mind")
			if out := <-sent; out.Code != 1 || !strings.Contains(out.Stderr, c.told) {
				t.Errorf("send --wait: %+v", out)
			}
		})
	}
}

func TestDiscordSessionOutlivesItsThread(t *testing.T) {
	t.Parallel()
	g := newGuild(t, askForBash, runs("touch made")).start()
	thread := g.open("remember 17")
	ask, session := g.ask(thread, "touch made"), g.session("remember")
	g.SetThread(thread, false, true)
	g.released(session)
	g.SetThread(thread, false, false)
	g.holds("a stale click's reply", g.ann.Click(ask, "Accept").WaitReply().Content, "expired")
	g.ann.Send(thread, "unlocked")
	g.turns(thread, 1)

	g.Delete(thread)
	g.released(session)
	g.holds("the reply", g.reply(g.Channel, "resume", "session", session), "Resumed in")
	g.WaitText(g.Threads()[0].ID, "Write here")
	g.stop(syscall.SIGTERM)
	g.Inject(fakediscord.Fault{Method: "GET", Path: string(g.Threads()[0].ID) + "/messages", Status: 403}) // as if it were too old to be read at the start
	g.Delete(g.Threads()[0].ID)
	g.holds("the reply", g.start().reply(g.Channel, "resume", "session", session), "Resumed in")
	g.Shell("test ! -e made")
}

func TestDiscordStateGoesWithTheContent(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(g *guild, session string) testkit.Outcome{
		"delete": func(g *guild, session string) testkit.Outcome { return g.Run("session", "delete", session) },
		"purge":  func(g *guild, _ string) testkit.Outcome { return g.Run("purge", "--older-than", "1ms", "--yes") },
		"retention": func(g *guild, _ string) testkit.Outcome {
			g.Env = append(g.Env, `OPENCODE_CONFIG_CONTENT={"storage": {"retention": "1ms"}}`)
			defer func() { g.Env = g.Env[:len(g.Env)-1] }()
			return g.Run("run", "hello")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hanging := make(chan struct{})
			g := newGuild(t, "", fakemodel.Hang(hanging)).start()
			g.send("-c", string(g.Channel), "-p", "begin", "--permission", "read:canary-rule:deny")
			<-hanging
			thread, session := g.Threads()[0].ID, g.session("begin")
			g.reply(thread, "queue", "message", "canary-queued")
			g.send("-c", string(g.Channel), "-p", "elsewhere", "--send-at", "0 9 29 2 *")
			g.send("--thread", string(thread), "-p", "canary-task", "--send-at", "0 9 29 2 *")
			g.WaitText(thread, "Task 2 is scheduled")
			g.Run("purge", "--yes", "--older-than", "1h")
			g.stop(syscall.SIGKILL)
			g.holds("the state", g.Read(bridgeState), "canary-rule", "canary-queued", "canary-task", "elsewhere", session)

			if out := remove(g, session); out.Code != 0 || name == "purge" && !strings.Contains(out.Stdout, "Discord bridge") {
				t.Fatalf("%+v", out)
			}
			g.Shell("! grep -rl canary- ../home/.local/share && ! grep -l " + session + " " + bridgeState)
			if list := g.Run("task", "list").Stdout; strings.Count(list, "0 9 29 2 *") != 2 || strings.Contains(list, "elsewhere") != (name == "delete") {
				t.Errorf("want both tasks, and the text of the other one only after a delete:\n%s", list)
			}
			asked := len(g.Model.Requests())
			g.start().ann.Send(thread, "still there?")
			g.WaitText(thread, "session is gone")
			if out := g.Run("send", "--thread", string(thread), "-p", "go on", "--wait"); out.Code != 1 || len(g.Model.Requests()) != asked {
				t.Errorf("the thread went on without its rules: %+v", out)
			}
			if err := state.With(filepath.Dir(g.Path(bridgeState)), func(db *state.DB) error { // its day has come
				tasks, err := db.Tasks()
				if err == nil {
					_, err = db.Fire(tasks[1], time.Now(), nil)
				}
				return err
			}); err != nil {
				t.Fatal(err)
			}
			g.WaitText(thread, "Task 2 has ended")
		})
	}
}

func TestDiscordRunningBridgeBringsNothingBack(t *testing.T) {
	t.Parallel()
	g := newGuild(t, "").start("--idle-minutes", "0.001")
	g.send("-c", string(g.Channel), "-p", "begin", "--permission", "read:canary-rule:deny", "--wait")
	session := g.session("begin")
	testkit.Eventually(t, func() bool { return g.Run("session", "delete", session).Code == 0 }, g.Transcript)
	out := g.Run("send", "--thread", string(g.Threads()[0].ID), "-p", "go on", "--permission", "edit:deny", "--wait")
	g.holds("the error", out.Stderr, "is gone")
	g.Shell("! grep -l canary- " + bridgeState)
}

func TestDiscordSentRulesBindAWorktreesGit(t *testing.T) {
	t.Parallel()
	g := newGuild(t, `{"permission": {"bash": "allow"}}`)
	g.Shell(`git add . && git commit -qm first && printf '#!/bin/sh\ntouch %s/hooked || true\n' "$PWD" > .git/hooks/post-checkout && chmod +x .git/hooks/post-checkout`)
	g.start().send("-c", string(g.Channel), "-p", "review", "--permission", "bash:deny", "--wait")
	g.reply(g.Threads()[0].ID, "new-worktree", "name", "later")
	g.WaitText(g.Threads()[0].ID, "deny (--permission)")
	if out := g.Run("send", "-c", string(g.Channel), "-p", "review", "--permission", "edit:deny", "--worktree=readonly", "--wait"); out.Code == 0 {
		t.Errorf("a read-only session got a worktree: %+v", out)
	}
	g.Shell(`test -z "$(git branch --list 'ambit/*')"`)
	g.send("-c", string(g.Channel), "-p", "fix it", "--permission", "bash:deny", "--permission", "edit:hooked:deny", "--worktree=apart", "--wait")
	g.Shell("git rev-parse ambit/apart && test ! -e hooked")
}

func TestDiscordWorkEndsWithTheRightToIt(t *testing.T) {
	t.Parallel()
	g := newGuild(t, askForBash, runs("touch first"), fakemodel.Say("Done."), runs("touch second")).start()
	thread := g.open("begin")
	ask := g.ask(thread, "touch first")
	g.bob.Send(thread, "!touch revoked")
	g.reply(thread, "queue", "message", "and then")
	g.send("-c", string(g.Channel), "-p", "all before this is queued", "--send-at", "0 9 29 2 *")
	g.WaitText(g.Channel, "is scheduled")
	g.Write(ownAmbitJSON, strings.ReplaceAll(g.Read(ownAmbitJSON), string(g.bob.ID), "7"))
	g.Await("the change", func() bool {
		return strings.Contains(g.bob.Command(g.Channel, "tasks", nil).WaitReply().Content, "not allowed")
	})
	g.ann.Click(ask, "Deny")
	g.ask(thread, "touch second")
	g.Shell("test ! -e revoked")

	g.Run("project", "remove", string(g.Channel))
	g.WaitText(thread, "Stopped")
}

func TestDiscordSendWaitsForAThreadThatTheBridgeOpens(t *testing.T) {
	t.Parallel()
	g := newGuild(t, askForBash, runs("touch made"))
	g.Inject(fakediscord.Fault{Method: "POST", Path: "/threads", Status: 429, RetryAfter: time.Millisecond, Times: 10})
	sent := make(chan testkit.Outcome, 1)
	go func() { sent <- g.Run("send", "-c", string(g.Channel), "-p", "begin", "--wait", "--timeout", "30s") }()
	g.Await("send to look for its thread", func() bool { return g.Stats().Requests >= 13 })
	g.start().ask(g.WaitThread(g.Messages(g.Channel)[0].ID).ID, "touch made")
	g.stop(syscall.SIGTERM)
	if out := <-sent; out.Code != 130 || !strings.Contains(out.Stderr, "the bridge was stopped") {
		t.Errorf("send --wait: %+v", out)
	}
}
