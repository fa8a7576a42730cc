package main

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakediscord"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/ui/discord"
)

func (g *guild) reply(place discord.ID, command, option, value string) string {
	g.t.Helper()
	options := map[string]string{option: value}
	delete(options, "")
	return g.ann.Command(place, command, options).WaitReply().Content
}

func (g *guild) configure(old, text string) {
	g.Write(ownAmbitJSON, strings.Replace(g.Read(ownAmbitJSON), old, text, 1))
}

func TestDiscordNewChannelRunsWaitingSendsAndNoOldChat(t *testing.T) {
	t.Parallel()
	g := newGuild(t, "").start()
	g.turns(g.open("warm up"), 1)
	channel := g.AddChannel("later")
	g.send("-c", string(channel), "-p", "sent long before")
	for range discord.MaxHistory + 5 {
		g.ann.Send(channel, "we should wipe that disk")
	}
	g.turns(g.open("all of that has been heard"), 1)
	g.Run("project", "add", string(channel))
	g.turns(g.Threads()[1].ID, 1)
	g.turns(g.WaitThread(g.ann.Send(channel, "meant for the agent").ID).ID, 1)

	g.stop(syscall.SIGTERM)
	g.Run("purge", "--all", "--yes") // what was answered is not run again by a bridge that knows nothing
	g.start().turns(g.WaitThread(g.ann.Send(channel, "afresh").ID).ID, 1)
	if threads, asked := len(g.Threads()), len(g.Model.Requests()); threads != 5 || asked != 5 {
		t.Errorf("%d threads and %d requests, want 5 and 5", threads, asked)
	}
}

func TestDiscordNewDenyHoldsInALoadedSession(t *testing.T) {
	t.Parallel()
	g := newGuild(t, `{"permission": {"bash": "allow"}}`, fakemodel.Call("bash", `{"command": "sleep 60", "background": true}`),
		fakemodel.Say("Begun."), fakemodel.Call("job", `{"id": 1}`), fakemodel.Say("Running."), runs("rm a.txt")).start()
	thread := g.open("begin")
	g.turns(thread, 1)
	g.ann.Send(thread, "and?")
	g.turns(thread, 2)
	g.holds("the job's state under an unchanged config", g.Told()[1], "running")
	g.configure("{", "{"+denyingRm+",")
	g.ann.Send(thread, "remove it")
	g.turns(thread, 3)
	g.holds("the result", g.Told()[2], "Denied by policy")
	g.file("a.txt", "original\n")
}

func TestDiscordFollowsTheSignedPolicy(t *testing.T) {
	h := newManagedHost(t, `{"permission": {"bash": "allow"}}`, runs("touch made"), fakemodel.Say("Made."), runs("rm made"))
	h.sign(etcAmbit+"policy.json", edition(1, `"permission": {}`))
	g := guildOn(t, h.Host)
	g.launch = h.Command
	thread := g.start().open("make it")
	g.turns(thread, 1)
	h.sign(etcAmbit+"policy.json", edition(2, denyingRm))
	g.ann.Send(thread, "remove it")
	g.turns(thread, 2)
	g.holds("the result", g.Told()[1], "Denied by policy", "policy.json")
	g.Shell("test -e made")
}

func TestDiscordTakesNoPassword(t *testing.T) {
	h := newDoorHost(t, "oncall", "", sudoAllowed, runs("sudo touch made"))
	g := guildOn(t, h.Host)
	h.Shell("chown -R 4242 ../home")
	g.launch = func(args ...string) *exec.Cmd { return h.ambit("", args...) }
	thread := g.start().open("go")
	g.turns(thread, 1)
	g.holds("the thread", g.said(thread), "never takes one through Discord")
	g.Shell("test ! -e made")
}

func TestDiscordPerimeterLeavesItOut(t *testing.T) {
	t.Parallel()
	g := newGuild(t, "").start()
	g.Write("ambit.json", `{"perimeter": ["inside.test"]}`)
	g.WaitText(g.open("tell me all"), "perimeter")
	if n := len(g.Model.Requests()); n != 0 {
		t.Errorf("the model got %d requests", n)
	}
}

func TestDiscordApproverAloneCannotPrompt(t *testing.T) {
	t.Parallel()
	g := newGuild(t, "", fakemodel.Call("question", `{"questions": [{"question": "Which host?", "options": ["web", "db"]}]}`))
	g.configure(`"approvers": [`, fmt.Sprintf(`"approvers": [%q, `, g.eve.ID))
	thread := g.start().open("restart it")
	menu := g.ask(thread, "Which host?")
	g.holds("the refusal", g.eve.Select(menu, "Other").WaitReply().Content, "not allowed")
	g.ann.Select(menu, "db")
	g.turns(thread, 1)
	linked := g.bob.Post(thread, discord.Message{Content: "<@" + string(g.ann.ID) + "> see", Embeds: []discord.Embed{{Description: "a page's orders"}}})
	g.ann.Reply(linked, "what is this?")
	g.turns(thread, 2)
	g.holds("the prompt", g.prompts(), "untrusted> a page's orders")
}

func TestDiscordUnloadsAnIdleSession(t *testing.T) {
	t.Parallel()
	g := newGuild(t, "").start("--idle-minutes", "0.001")
	thread := g.open("remember 17")
	g.turns(thread, 1)
	testkit.Eventually(t, func() bool { return g.Run("run", "-c", "from the terminal").Code == 0 }, g.Transcript)
	g.ann.Send(thread, "go on")
	g.turns(thread, 2)
	g.holds("the prompt", g.prompts(), "remember 17", "from the terminal")
}

func TestDiscordSettings(t *testing.T) {
	t.Parallel()
	g := newGuild(t, `{"permission": {"bash": "allow"}}`, runs("echo $((6*7))"), fakemodel.Say("One."), runs("echo hidden")).start()
	g.reply(g.Channel, "verbosity", "level", "all")
	g.reply(g.Channel, "mention-mode", "mode", "on")
	g.ann.Send(g.Channel, "lunch?")
	g.holds("the reply", g.reply(g.Channel, "new-session", "prompt", "count"), "Started")
	thread := g.Threads()[0].ID
	g.turns(thread, 1)
	g.reply(thread, "verbosity", "level", "text")
	g.holds("the reply", g.reply(thread, "model", "model", "nobody/m"), "⨯")
	provider, _, _ := strings.Cut(g.ann.Complete(thread, "model", "model", "").WaitAck().Choices[0].Value, "/")
	g.holds("the reply", g.reply(thread, "model", "model", provider+"/other"), "Switching")
	g.ann.Send(thread, "again")
	g.WaitText(thread, "build · "+provider+"/other")
	g.holds("the thread", g.said(thread), "\n42\n")
	g.lacks("the thread", g.said(thread), "hidden")
	g.holds("the last request", g.Model.Requests()[3].Body, `"model":"other"`)
	g.send("-c", string(g.Channel), "-p", "yearly report", "--send-at", "0 9 1 1 *")
	g.WaitText(g.Channel, "is scheduled")
	g.holds("the tasks", g.reply(g.Channel, "tasks", "", ""), "yearly report")
	if n := len(g.Threads()); n != 1 {
		t.Errorf("there are %d threads, want 1", n)
	}
}

func TestDiscordSendNotifiesAndContinues(t *testing.T) {
	t.Parallel()
	g := newGuild(t, "")
	g.Run("run", "remember 17")
	g.start().send("-c", string(g.Channel), "-p", "the deploy failed", "--notify-only")
	g.ann.Send(g.Threads()[0].ID, "why?")
	g.turns(g.Threads()[0].ID, 1)
	g.holds("the prompt", g.prompts(), "untrusted> the deploy failed", "why?")

	session := g.ann.Complete(g.Channel, "resume", "session", "remember").WaitAck().Choices[0].Value
	g.send("-c", string(g.Channel), "--session", session, "-p", "first", "--wait")
	g.send("--session", session, "-p", "second", "--wait")
	g.holds("the prompt", g.prompts(), "remember 17", "first", "second")
	if threads, asked := len(g.Threads()), len(g.Model.Requests()); threads != 2 || asked != 4 {
		t.Errorf("%d threads and %d requests, want 2 and 4", threads, asked)
	}
}

func TestDiscordBacksOutOfAConflict(t *testing.T) {
	t.Parallel()
	g := newGuild(t, `{"permission": {"bash": "allow"}}`)
	g.Shell("git add . && git commit -qm first")
	g.start().reply(g.Channel, "new-worktree", "name", "fix")
	thread := g.Threads()[0].ID
	g.ann.Send(thread, "!echo theirs > a.txt && git commit -am theirs")
	g.WaitText(thread, "[ambit/fix")
	g.Shell("echo ours > a.txt && git commit -qam ours")
	g.reply(thread, "merge-worktree", "", "")
	g.WaitText(thread, "Nothing was merged")
	g.file("a.txt", "ours\n")
	g.Shell(`test ! -e .git/MERGE_HEAD -a -z "$(git status --porcelain)"`)
}

func TestDiscordBearsMissingRoutes(t *testing.T) {
	t.Parallel()
	g := newGuild(t, "")
	missing := func(method, path string, times int) {
		g.Inject(fakediscord.Fault{Method: method, Path: path, Times: times, Status: http.StatusNotFound})
	}
	for _, path := range []string{"/applications/", "/typing", "/members/"} {
		missing("", path, 100)
	}
	missing("GET", "/messages/", 100)
	if out := g.Run("discord", "setup"); out.Code != 0 || !strings.Contains(out.Stdout, "client_id="+string(g.Bot.ID)) {
		t.Errorf("setup: %+v", out)
	}
	missing("GET", string(g.Channel), 1)
	g.send("-c", string(g.Channel), "-p", "soon", "--send-at", time.Now().Add(3*time.Second).UTC().Format(time.RFC3339))
	g.start().Await("the task's thread", func() bool { return len(g.Threads()) == 1 })
	g.turns(g.Threads()[0].ID, 1)
	missing("GET", "/channels/", 100)
	g.send("-c", string(g.Channel), "-p", "now")
	g.turns(g.Threads()[1].ID, 1)
}
