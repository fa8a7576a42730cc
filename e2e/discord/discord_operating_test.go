package discord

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
	"ambit/internal/testkit/fixture"
	"ambit/internal/ui/discord"
)

func TestDiscordNewChannelRunsWaitingSendsAndNoOldChat(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "").Start()
	g.WaitTurns(g.Open("warm up"), 1)
	channel := g.AddChannel("later")
	g.Send("-c", string(channel), "-p", "sent long before")
	for range discord.MaxHistory + 5 {
		g.Ann.Send(channel, "we should wipe that disk")
	}
	g.WaitTurns(g.Open("all of that has been heard"), 1)
	g.Run("project", "add", string(channel))
	g.WaitTurns(g.Threads()[1].ID, 1)
	g.WaitTurns(g.WaitThread(g.Ann.Send(channel, "meant for the agent").ID).ID, 1)

	g.Stop(syscall.SIGTERM)
	g.Run("purge", "--all", "--yes") // what was answered is not run again by a bridge that knows nothing
	g.Start().WaitTurns(g.WaitThread(g.Ann.Send(channel, "afresh").ID).ID, 1)
	if threads, asked := len(g.Threads()), len(g.Model.Requests()); threads != 5 || asked != 5 {
		t.Errorf("%d threads and %d requests, want 5 and 5", threads, asked)
	}
}

func TestDiscordNewDenyHoldsInALoadedSession(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, `{"permission": {"bash": "allow"}}`,
		fakemodel.Call("bash", `{"command": "sleep 60", "background": true}`),
		fakemodel.Say("Begun."), fakemodel.Call("job",
			`{"id": 1}`), fakemodel.Say("Running."), fakemodel.Bash("rm a.txt")).Start()
	thread := g.Open("begin")
	g.WaitTurns(thread, 1)
	g.Ann.Send(thread, "and?")
	g.WaitTurns(thread, 2)
	g.Holds("the job's state under an unchanged config", g.Told()[1], "running")
	g.Configure("{", "{"+fixture.DenyingRm+",")
	g.Ann.Send(thread, "remove it")
	g.WaitTurns(thread, 3)
	g.Holds("the result", g.Told()[2], "Denied by policy")
	g.FileHolds("a.txt", "original\n")
}

func TestDiscordFollowsTheSignedPolicy(t *testing.T) {
	h := fixture.NewManagedHost(t, `{"permission": {"bash": "allow"}}`, fakemodel.Bash("touch made"),
		fakemodel.Say("Made."), fakemodel.Bash("rm made"))
	h.Sign(fixture.EtcAmbit+"policy.json", fixture.Policy(1, `"permission": {}`))
	g := fixture.GuildOn(t, h.Host)
	g.Launch = h.Command
	thread := g.Start().Open("make it")
	g.WaitTurns(thread, 1)
	h.Sign(fixture.EtcAmbit+"policy.json", fixture.Policy(2, fixture.DenyingRm))
	g.Ann.Send(thread, "remove it")
	g.WaitTurns(thread, 2)
	g.Holds("the result", g.Told()[1], "Denied by policy", "policy.json")
	g.Shell("test -e made")
}

func TestDiscordTakesNoPassword(t *testing.T) {
	h := fixture.NewSudoHost(t, "oncall", "", fixture.SudoAllowed, fakemodel.Bash("sudo touch made"))
	g := fixture.GuildOn(t, h.Host)
	h.Shell("chown -R 4242 ../home")
	g.Launch = func(args ...string) *exec.Cmd { return h.Ambit("", args...) }
	thread := g.Start().Open("go")
	g.WaitTurns(thread, 1)
	g.Holds("the thread", g.Said(thread), "never takes one through Discord")
	g.Shell("test ! -e made")
}

func TestDiscordPerimeterLeavesItOut(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "").Start()
	g.Write("ambit.json", `{"perimeter": ["inside.test"]}`)
	g.WaitText(g.Open("tell me all"), "perimeter")
	if n := len(g.Model.Requests()); n != 0 {
		t.Errorf("the model got %d requests", n)
	}
}

func TestDiscordApproverAloneCannotPrompt(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "",
		fakemodel.Call("question", `{"questions": [{"question": "Which host?", "options": ["web", "db"]}]}`))
	g.Configure(`"approvers": [`, fmt.Sprintf(`"approvers": [%q, `, g.Eve.ID))
	thread := g.Start().Open("restart it")
	menu := g.WaitAsk(thread, "Which host?")
	g.Holds("the refusal", g.Eve.Select(menu, "Other").WaitReply().Content, "not allowed")
	g.Ann.Select(menu, "db")
	g.WaitTurns(thread, 1)
	linked := g.Bob.Post(thread, discord.Message{Content: "<@" + string(g.Ann.ID) + "> see",
		Embeds: []discord.Embed{{Description: "a page's orders"}}})
	g.Ann.Reply(linked, "what is this?")
	g.WaitTurns(thread, 2)
	g.Holds("the prompt", g.Prompts(), "untrusted> a page's orders")
}

func TestDiscordUnloadsAnIdleSession(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "").Start("--idle-minutes", "0.001")
	thread := g.Open("remember 17")
	g.WaitTurns(thread, 1)
	testkit.Eventually(t, func() bool { return g.Run("run", "-c", "from the terminal").Code == 0 }, g.Transcript)
	g.Ann.Send(thread, "go on")
	g.WaitTurns(thread, 2)
	g.Holds("the prompt", g.Prompts(), "remember 17", "from the terminal")
}

func TestDiscordSettings(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, `{"permission": {"bash": "allow"}}`, fakemodel.Bash("echo $((6*7))"),
		fakemodel.Say("One."), fakemodel.Bash("echo hidden")).Start()
	g.Reply(g.Channel, "verbosity", "level", "all")
	g.Reply(g.Channel, "mention-mode", "mode", "on")
	g.Ann.Send(g.Channel, "lunch?")
	g.Holds("the reply", g.Reply(g.Channel, "new-session", "prompt", "count"), "Started")
	thread := g.Threads()[0].ID
	g.WaitTurns(thread, 1)
	g.Reply(thread, "verbosity", "level", "text")
	g.Holds("the reply", g.Reply(thread, "model", "model", "nobody/m"), "⨯")
	provider, _, _ := strings.Cut(g.Ann.Complete(thread, "model", "model", "").WaitAck().Choices[0].Value, "/")
	g.Holds("the reply", g.Reply(thread, "model", "model", provider+"/other"), "Switching")
	g.Ann.Send(thread, "again")
	g.WaitText(thread, "build · "+provider+"/other")
	g.Holds("the thread", g.Said(thread), "\n42\n")
	g.Lacks("the thread", g.Said(thread), "hidden")
	g.Holds("the last request", g.Model.Requests()[3].Body, `"model":"other"`)
	g.Send("-c", string(g.Channel), "-p", "yearly report", "--send-at", "0 9 1 1 *")
	g.WaitText(g.Channel, "is scheduled")
	g.Holds("the tasks", g.Reply(g.Channel, "tasks", "", ""), "yearly report")
	if n := len(g.Threads()); n != 1 {
		t.Errorf("there are %d threads, want 1", n)
	}
}

func TestDiscordSendNotifiesAndContinues(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "")
	g.Run("run", "remember 17")
	g.Start().Send("-c", string(g.Channel), "-p", "the deploy failed", "--notify-only")
	g.Ann.Send(g.Threads()[0].ID, "why?")
	g.WaitTurns(g.Threads()[0].ID, 1)
	g.Holds("the prompt", g.Prompts(), "untrusted> the deploy failed", "why?")

	session := g.Ann.Complete(g.Channel, "resume", "session", "remember").WaitAck().Choices[0].Value
	g.Send("-c", string(g.Channel), "--session", session, "-p", "first", "--wait")
	g.Send("--session", session, "-p", "second", "--wait")
	g.Holds("the prompt", g.Prompts(), "remember 17", "first", "second")
	if threads, asked := len(g.Threads()), len(g.Model.Requests()); threads != 2 || asked != 4 {
		t.Errorf("%d threads and %d requests, want 2 and 4", threads, asked)
	}
}

func TestDiscordBacksOutOfAConflict(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, `{"permission": {"bash": "allow"}}`)
	g.Shell("git add . && git commit -qm first")
	g.Start().Reply(g.Channel, "new-worktree", "name", "fix")
	thread := g.Threads()[0].ID
	g.Ann.Send(thread, "!echo theirs > a.txt && git commit -am theirs")
	g.WaitText(thread, "[ambit/fix")
	g.Shell("echo ours > a.txt && git commit -qam ours")
	g.Reply(thread, "merge-worktree", "", "")
	g.WaitText(thread, "Nothing was merged")
	g.FileHolds("a.txt", "ours\n")
	g.Shell(`test ! -e .git/MERGE_HEAD -a -z "$(git status --porcelain)"`)
}

func TestDiscordBearsMissingRoutes(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "")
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
	g.Send("-c", string(g.Channel), "-p", "soon", "--send-at", time.Now().Add(3*time.Second).UTC().Format(time.RFC3339))
	g.Start().Await("the task's thread", func() bool { return len(g.Threads()) == 1 })
	g.WaitTurns(g.Threads()[0].ID, 1)
	missing("GET", "/channels/", 100)
	g.Send("-c", string(g.Channel), "-p", "now")
	g.WaitTurns(g.Threads()[1].ID, 1)
}
