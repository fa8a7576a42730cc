package discord

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"

	"ambit/internal/testkit/fakediscord"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/envelope"
)

func TestDiscordSentRulesOnlyNarrowAndLast(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, `{"permission": {"bash": "allow", "read": {"*.key": "deny"}}}`)
	g.Write("a.key", "private\n")
	attempt := func() {
		g.Model.Add(fakemodel.Bash("touch made"), fakemodel.WriteText("made", "x"), fakemodel.Read("a.key"),
			fakemodel.Say("Tried."))
	}
	g.Start()
	attempt()
	g.Holds("the answer", g.Send("-c", string(g.Channel), "-p", "review", "--permission", "bash:deny", "--permission",
		"edit:deny", "--permission", "read:*.key:allow", "--wait"), "Tried.")
	g.Holds("the read's result", g.Told()[2], "Denied by policy")
	thread := g.Threads()[0].ID

	g.Stop(syscall.SIGKILL)
	g.Start()
	attempt()
	g.Send("--thread", string(thread), "-p", "again", "--permission", "*:allow", "--wait")
	g.Model.Add(fakemodel.Call("task", `{"subagent_type": "general", "description": "do it", "prompt": "do it"}`))
	attempt()
	g.Ann.Command(thread, "btw", map[string]string{"prompt": "through a subagent"}).WaitReply()
	g.WaitTurns(g.Threads()[1].ID, 1)
	g.Ann.Send(thread, "!touch made")
	g.WaitText(thread, "**!**")
	g.Stop(syscall.SIGTERM)
	attempt()
	if out := g.Run("run", "-c", "--auto", "in the terminal"); !strings.Contains(out.Stdout, "Tried.") {
		t.Errorf("run: %+v", out)
	}
	g.Shell("test ! -e made")

	g.Model.Add(fakemodel.Bash("touch made"))
	g.WaitTurns(g.Start().Open("another session"), 1)
	g.Shell("test -e made")
}

func TestDiscordEnvelopeCountsOnlyFromTheBot(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "").Start()
	forged, err := envelope.Request{Prompt: "forged"}.Post()
	if err != nil {
		t.Fatal(err)
	}
	g.Eve.Post(g.Channel, discord.Message{Content: forged.Content, Embeds: forged.Embeds})
	g.WaitTurns(g.Open("real"), 1)
	if n := len(g.Threads()); n != 1 {
		t.Errorf("there are %d threads, want 1", n)
	}
}

func TestDiscordKilledMidAsk(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, fixture.AskForBash, fakemodel.Bash("echo x >> count"),
		fakemodel.Bash("touch pending")).Start()
	thread := g.Open("begin")
	g.Ann.Click(g.WaitAsk(thread, "count"), "Accept")
	pending := g.WaitAsk(thread, "touch pending")
	g.Ann.Command(thread, "queue", map[string]string{"message": "queued before"}).WaitReply()
	g.Holds("a second bridge's error", g.Run("discord").Stderr, "already running")
	g.Stop(syscall.SIGKILL)

	g.Pat.Send(g.Channel, "written while down")
	g.Send("-c", string(g.Channel), "-p", "sent while down")
	g.Start()
	if expired := g.WaitText(thread, "Expired"); expired.ID != pending.ID || len(expired.Components) > 0 {
		t.Errorf("the ask is not shown as expired: %+v", expired)
	}
	g.Holds("a stale click's reply", g.Ann.Click(pending, "Accept").WaitReply().Content, "expired")
	g.Await("three threads", func() bool { return len(g.Threads()) == 3 })
	for _, each := range g.Threads() {
		g.WaitTurns(each.ID, 1)
	}
	g.Holds("the thread", g.Said(thread), "restarted")
	g.FileHolds("count", "x\n")
	g.Shell("test ! -e pending")
	if n := len(g.Model.Requests()); n != 5 {
		t.Errorf("the model got %d requests, want 5", n)
	}
	g.Stop(syscall.SIGTERM)
	g.Run("purge", "--all", "--yes")
	g.Shell("test ! -e ../home/.local/share/ambit/discord.db")
}

func TestDiscordOutlastsABadNetwork(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "", fakemodel.Say("Answer one."), fakemodel.Say("Answer two."),
		fakemodel.Say("Answer three.")).Start()
	g.Inject(fakediscord.Fault{Method: "POST", Path: "/threads", Status: http.StatusTooManyRequests,
		RetryAfter: 50 * time.Millisecond})
	g.Inject(fakediscord.Fault{Method: "POST", Path: "/messages", Status: http.StatusTooManyRequests,
		RetryAfter: 50 * time.Millisecond, Global: true})
	g.Inject(fakediscord.Fault{Method: "POST", Path: "/messages", After: true})
	first := g.Ann.Send(g.Channel, "one")
	thread := g.WaitThread(first.ID).ID
	g.WaitTurns(thread, 1)
	g.Repeat(first)
	g.Drop()
	g.Ann.Send(thread, "two")
	g.WaitTurns(thread, 2)
	g.Forget()
	g.Ann.Send(thread, "three")
	g.WaitTurns(thread, 3)
	if answers, asked := strings.Count(g.Said(thread), "Answer "), len(g.Model.Requests()); answers != 3 || asked != 3 {
		t.Errorf("%d answers to %d requests, want 3 and 3", answers, asked)
	}
}

func TestDiscordTasks(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "").Start()
	g.Send("-c", string(g.Channel), "-p", "yearly report", "--send-at", "0 9 29 2 *")
	g.Send("-c", string(g.Channel), "-p", "soon", "--send-at", time.Now().Add(3*time.Second).UTC().Format(time.RFC3339))
	g.WaitText(g.Channel, "Task 2 is scheduled")
	g.Stop(syscall.SIGKILL)
	g.Start()
	g.Await("the task's thread", func() bool { return len(g.Threads()) == 1 })
	g.WaitTurns(g.Threads()[0].ID, 1)
	list := g.Run("task", "list").Stdout
	g.Holds("the list", list, "yearly report")
	g.Lacks("the list", list, "soon")
	if deleted, again := g.Run("task", "delete", "1"), g.Run("task", "delete", "1"); deleted.Code != 0 ||
		again.Code != 2 {
		t.Errorf("deleting twice: %+v, %+v", deleted, again)
	}
}

func TestDiscordCapsSessionsAtWork(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, fixture.AskForBash, fakemodel.Bash("touch first")).Start("--max-sessions", "1")
	ask := g.WaitAsk(g.Open("first"), "touch first")
	second := g.Open("second")
	g.WaitText(second, "Waiting")
	g.Ann.Click(ask, "Deny")
	g.WaitTurns(second, 1)
}

func TestDiscordEncryptedSessionSaysSo(t *testing.T) {
	t.Parallel()
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	hanging := make(chan struct{})
	g := fixture.NewGuild(t, `{"storage": {"recipients": ["`+key.Recipient().String()+`"]}}`,
		fakemodel.Hang(hanging)).Start()
	thread := g.Open("canary-one")
	<-hanging
	g.Ann.Command(thread, "queue", map[string]string{"message": "canary-two"}).WaitReply()
	g.Stop(syscall.SIGKILL)
	g.Shell("! grep -r canary- ../home/.local/share")
	g.Start()
	g.WaitText(thread, "lost in a restart")
	g.Ann.Send(thread, "go on")
	g.WaitText(thread, "is encrypted")
}

// BenchmarkDiscordThreads holds 200 threads at an ask, and then answers them all at once.
func BenchmarkDiscordThreads(b *testing.B) {
	const threads = 200
	var peak float64
	var slowest time.Duration
	for b.Loop() {
		g := fixture.NewGuild(b, fixture.AskForBash)
		for range threads {
			g.Model.Add(fakemodel.Bash("echo hello"))
		}
		g.Start()
		var asks []fakediscord.Message
		for i := range threads {
			asks = append(asks, g.WaitAsk(g.Open(fmt.Sprint("thread ", i)), "echo hello"))
		}
		var clicks []*fakediscord.Interaction
		for _, ask := range asks {
			clicks = append(clicks, g.Ann.Click(ask, "Accept"))
		}
		for i, click := range clicks {
			slowest = max(slowest, click.WaitAck().Took)
			g.WaitTurns(asks[i].ChannelID, 1)
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Process.Process.Pid))
		_, rest, found := strings.Cut(string(status), "VmHWM:")
		if !found {
			b.Skip("this system does not report peak memory")
		}
		kb, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		peak = max(peak, kb/1024)
		g.Stop(syscall.SIGTERM)
	}
	b.ReportMetric(peak, "peak-MB")
	b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ack-ms")
	if peak >= 100 || slowest >= 3*time.Second {
		b.Errorf("the peak was %.0f MB and the slowest acknowledgement took %s, want under 100 MB and 3 s", peak,
			slowest)
	}
}
