package discord

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakediscord"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

const bridgeState = "../home/.local/share/ambit/discord.db"

func TestDiscordWorkEndsWithItsThread(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end  func(g *fixture.Guild, thread discord.ID)
		told string
	}{
		"deleted":         {func(g *fixture.Guild, thread discord.ID) { g.Delete(thread) }, "was deleted"},
		"locked":          {func(g *fixture.Guild, thread discord.ID) { g.SetThread(thread, true, true) }, "is locked"},
		"channel deleted": {func(g *fixture.Guild, _ discord.ID) { g.Delete(g.Channel) }, "was deleted"},
		"locked unheard": {
			func(g *fixture.Guild, thread discord.ID) { g.Forget(); g.SetThread(thread, true, true) }, "is locked",
		},
		"deleted unheard": {func(g *fixture.Guild, thread discord.ID) { g.Forget(); g.Delete(thread) }, "was deleted"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pieces := make(chan string, 1)
			defer close(pieces)
			g := fixture.NewGuild(t, "", fakemodel.Stream(pieces)).Start()
			sent := make(chan testkit.Outcome, 1)
			go func() { sent <- g.Run("send", "-c", string(g.Channel), "-p", "begin", "--wait", "--timeout", "20s") }()
			thread := g.WaitThread(g.WaitText(g.Channel, "begin").ID).ID
			pieces <- "Working.\n\nStill"
			g.WaitText(thread, "Working.")
			session := g.SessionID("begin")
			g.Reply(thread, "queue", "message", "never mind")
			c.end(g, thread)
			pieces <- " working.\n\nAnd"

			g.WaitReleased(session)
			g.Lacks("the conversation", g.Prompts(), "never mind")
			if out := <-sent; out.Code != 1 || !strings.Contains(out.Stderr, c.told) {
				t.Errorf("send --wait: %+v", out)
			}
		})
	}
}

func TestDiscordSessionOutlivesItsThread(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, fixture.AskForBash, fakemodel.Bash("touch made")).Start()
	thread := g.Open("remember 17")
	ask, session := g.WaitAsk(thread, "touch made"), g.SessionID("remember")
	g.SetThread(thread, false, true)
	g.WaitReleased(session)
	g.SetThread(thread, false, false)
	g.Holds("a stale click's reply", g.Ann.Click(ask, "Accept").WaitReply().Content, "expired")
	g.Ann.Send(thread, "unlocked")
	g.WaitTurns(thread, 1)

	g.Delete(thread)
	g.WaitReleased(session)
	g.Holds("the reply", g.Reply(g.Channel, "resume", "session", session), "Resumed in")
	g.WaitText(g.Threads()[0].ID, "Write here")
	g.Stop(syscall.SIGTERM)
	g.Inject(fakediscord.Fault{Method: "GET", Path: string(g.Threads()[0].ID) + "/messages",
		Status: 403}) // as if it were too old to be read at the start
	g.Delete(g.Threads()[0].ID)
	g.Holds("the reply", g.Start().Reply(g.Channel, "resume", "session", session), "Resumed in")
	g.Shell("test ! -e made")
}

func TestDiscordStateGoesWithTheContent(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(g *fixture.Guild, session string) testkit.Outcome{
		"delete": func(g *fixture.Guild, session string) testkit.Outcome { return g.Run("session", "delete", session) },
		"purge": func(g *fixture.Guild, _ string) testkit.Outcome {
			return g.Run("purge", "--older-than", "1ms", "--yes")
		},
		"retention": func(g *fixture.Guild, _ string) testkit.Outcome {
			g.Env = append(g.Env, `OPENCODE_CONFIG_CONTENT={"storage": {"retention": "1ms"}}`)
			defer func() { g.Env = g.Env[:len(g.Env)-1] }()
			return g.Run("run", "hello")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hanging := make(chan struct{})
			g := fixture.NewGuild(t, "", fakemodel.Hang(hanging)).Start()
			g.Send("-c", string(g.Channel), "-p", "begin", "--permission", "read:canary-rule:deny")
			<-hanging
			thread, session := g.Threads()[0].ID, g.SessionID("begin")
			g.Reply(thread, "queue", "message", "canary-queued")
			g.Send("-c", string(g.Channel), "-p", "elsewhere", "--send-at", "0 9 29 2 *")
			g.Send("--thread", string(thread), "-p", "canary-task", "--send-at", "0 9 29 2 *")
			g.WaitText(thread, "Task 2 is scheduled")
			g.Run("purge", "--yes", "--older-than", "1h")
			g.Stop(syscall.SIGKILL)
			g.Holds("the state", g.Read(bridgeState), "canary-rule", "canary-queued", "canary-task", "elsewhere",
				session)

			if out := remove(g, session); out.Code != 0 || name == "purge" &&
				!strings.Contains(out.Stdout, "Discord bridge") {
				t.Fatalf("%+v", out)
			}
			g.Shell("! grep -rl canary- ../home/.local/share && ! grep -l " + session + " " + bridgeState)
			if list := g.Run("task", "list").Stdout; strings.Count(list, "0 9 29 2 *") != 2 ||
				strings.Contains(list, "elsewhere") != (name == "delete") {
				t.Errorf("want both tasks, and the text of the other one only after a delete:\n%s", list)
			}
			asked := len(g.Model.Requests())
			g.Start().Ann.Send(thread, "still there?")
			g.WaitText(thread, "session is gone")
			if out := g.Run("send", "--thread", string(thread), "-p", "go on", "--wait"); out.Code != 1 ||
				len(g.Model.Requests()) != asked {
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
	g := fixture.NewGuild(t, "").Start("--idle-minutes", "0.001")
	g.Send("-c", string(g.Channel), "-p", "begin", "--permission", "read:canary-rule:deny", "--wait")
	session := g.SessionID("begin")
	testkit.Eventually(t, func() bool { return g.Run("session", "delete", session).Code == 0 }, g.Transcript)
	out := g.Run("send", "--thread", string(g.Threads()[0].ID), "-p", "go on", "--permission", "edit:deny", "--wait")
	g.Holds("the error", out.Stderr, "is gone")
	g.Shell("! grep -l canary- " + bridgeState)
}

func TestDiscordSentRulesBindAWorktreesGit(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, `{"permission": {"bash": "allow"}}`)
	g.Shell(`git add . && git commit -qm first && printf '#!/bin/sh\ntouch %s/hooked || true\n' "$PWD" > ` +
		`.git/hooks/post-checkout && chmod +x .git/hooks/post-checkout`)
	g.Start().Send("-c", string(g.Channel), "-p", "review", "--permission", "bash:deny", "--wait")
	g.Reply(g.Threads()[0].ID, "new-worktree", "name", "later")
	g.WaitText(g.Threads()[0].ID, "deny (--permission)")
	if out := g.Run("send", "-c", string(g.Channel), "-p", "review", "--permission", "edit:deny", "--worktree=readonly",
		"--wait"); out.Code == 0 {
		t.Errorf("a read-only session got a worktree: %+v", out)
	}
	g.Shell(`test -z "$(git branch --list 'ambit/*')"`)
	g.Send("-c", string(g.Channel), "-p", "fix it", "--permission", "bash:deny", "--permission", "edit:hooked:deny",
		"--worktree=apart", "--wait")
	g.Shell("git rev-parse ambit/apart && test ! -e hooked")
}

func TestDiscordWorkEndsWithTheRightToIt(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, fixture.AskForBash, fakemodel.Bash("touch first"), fakemodel.Say("Done."),
		fakemodel.Bash("touch second")).Start()
	thread := g.Open("begin")
	ask := g.WaitAsk(thread, "touch first")
	g.Bob.Send(thread, "!touch revoked")
	g.Reply(thread, "queue", "message", "and then")
	g.Send("-c", string(g.Channel), "-p", "all before this is queued", "--send-at", "0 9 29 2 *")
	g.WaitText(g.Channel, "is scheduled")
	g.Write(fixture.OwnAmbitJSON, strings.ReplaceAll(g.Read(fixture.OwnAmbitJSON), string(g.Bob.ID), "7"))
	g.Await("the change", func() bool {
		return strings.Contains(g.Bob.Command(g.Channel, "tasks", nil).WaitReply().Content, "not allowed")
	})
	g.Ann.Click(ask, "Deny")
	g.WaitAsk(thread, "touch second")
	g.Shell("test ! -e revoked")

	g.Run("project", "remove", string(g.Channel))
	g.WaitText(thread, "Stopped")
}

func TestDiscordSendWaitsForAThreadThatTheBridgeOpens(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, fixture.AskForBash, fakemodel.Bash("touch made"))
	g.Inject(fakediscord.Fault{Method: "POST", Path: "/threads", Status: 429, RetryAfter: time.Millisecond, Times: 10})
	sent := make(chan testkit.Outcome, 1)
	go func() { sent <- g.Run("send", "-c", string(g.Channel), "-p", "begin", "--wait", "--timeout", "30s") }()
	g.Await("send to look for its thread", func() bool { return g.Stats().Requests >= 13 })
	g.Start().WaitAsk(g.WaitThread(g.Messages(g.Channel)[0].ID).ID, "touch made")
	g.Stop(syscall.SIGTERM)
	if out := <-sent; out.Code != 130 || !strings.Contains(out.Stderr, "the bridge was stopped") {
		t.Errorf("send --wait: %+v", out)
	}
}
