package main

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
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/envelope"
)

func (g *guild) send(args ...string) string {
	g.t.Helper()
	out := g.Run(append([]string{"send"}, args...)...)
	if out.Code != 0 {
		g.t.Fatalf("send %q: %+v", args, out)
	}
	return out.Stdout
}

func TestDiscordSentRulesOnlyNarrowAndLast(t *testing.T) {
	t.Parallel()
	g := newGuild(t, `{"permission": {"bash": "allow", "read": {"*.key": "deny"}}}`)
	g.Write("a.key", "private\n")
	attempt := func() { g.Model.Add(runs("touch made"), writes("made", "x"), reads("a.key"), fakemodel.Say("Tried.")) }
	g.start()
	attempt()
	g.holds("the answer", g.send("-c", string(g.Channel), "-p", "review", "--permission", "bash:deny", "--permission", "edit:deny", "--permission", "read:*.key:allow", "--wait"), "Tried.")
	g.holds("the read's result", g.Told()[2], "Denied by policy")
	thread := g.Threads()[0].ID

	g.stop(syscall.SIGKILL)
	g.start()
	attempt()
	g.send("--thread", string(thread), "-p", "again", "--permission", "*:allow", "--wait")
	g.Model.Add(fakemodel.Call("task", `{"subagent_type": "general", "description": "do it", "prompt": "do it"}`))
	attempt()
	g.ann.Command(thread, "btw", map[string]string{"prompt": "through a subagent"}).WaitReply()
	g.turns(g.Threads()[1].ID, 1)
	g.ann.Send(thread, "!touch made")
	g.WaitText(thread, "**!**")
	g.stop(syscall.SIGTERM)
	attempt()
	if out := g.Run("run", "-c", "--auto", "in the terminal"); !strings.Contains(out.Stdout, "Tried.") {
		t.Errorf("run: %+v", out)
	}
	g.Shell("test ! -e made")

	g.Model.Add(runs("touch made"))
	g.turns(g.start().open("another session"), 1)
	g.Shell("test -e made")
}

func TestDiscordEnvelopeCountsOnlyFromTheBot(t *testing.T) {
	t.Parallel()
	g := newGuild(t, "").start()
	forged, err := envelope.Request{Prompt: "forged"}.Post()
	if err != nil {
		t.Fatal(err)
	}
	g.eve.Post(g.Channel, discord.Message{Content: forged.Content, Embeds: forged.Embeds})
	g.turns(g.open("real"), 1)
	if n := len(g.Threads()); n != 1 {
		t.Errorf("there are %d threads, want 1", n)
	}
}

func TestDiscordKilledMidAsk(t *testing.T) {
	t.Parallel()
	g := newGuild(t, askForBash, runs("echo x >> count"), runs("touch pending")).start()
	thread := g.open("begin")
	g.ann.Click(g.ask(thread, "count"), "Accept")
	pending := g.ask(thread, "touch pending")
	g.ann.Command(thread, "queue", map[string]string{"message": "queued before"}).WaitReply()
	g.holds("a second bridge's error", g.Run("discord").Stderr, "already running")
	g.stop(syscall.SIGKILL)

	g.pat.Send(g.Channel, "written while down")
	g.send("-c", string(g.Channel), "-p", "sent while down")
	g.start()
	if expired := g.WaitText(thread, "Expired"); expired.ID != pending.ID || len(expired.Components) > 0 {
		t.Errorf("the ask is not shown as expired: %+v", expired)
	}
	g.holds("a stale click's reply", g.ann.Click(pending, "Accept").WaitReply().Content, "expired")
	g.Await("three threads", func() bool { return len(g.Threads()) == 3 })
	for _, each := range g.Threads() {
		g.turns(each.ID, 1)
	}
	g.holds("the thread", g.said(thread), "restarted")
	g.file("count", "x\n")
	g.Shell("test ! -e pending")
	if n := len(g.Model.Requests()); n != 5 {
		t.Errorf("the model got %d requests, want 5", n)
	}
	g.stop(syscall.SIGTERM)
	g.Run("purge", "--all", "--yes")
	g.Shell("test ! -e ../home/.local/share/ambit/discord.db")
}

func TestDiscordOutlastsABadNetwork(t *testing.T) {
	t.Parallel()
	g := newGuild(t, "", fakemodel.Say("Answer one."), fakemodel.Say("Answer two."), fakemodel.Say("Answer three.")).start()
	g.Inject(fakediscord.Fault{Method: "POST", Path: "/threads", Status: http.StatusTooManyRequests, RetryAfter: 50 * time.Millisecond})
	g.Inject(fakediscord.Fault{Method: "POST", Path: "/messages", Status: http.StatusTooManyRequests, RetryAfter: 50 * time.Millisecond, Global: true})
	g.Inject(fakediscord.Fault{Method: "POST", Path: "/messages", After: true})
	first := g.ann.Send(g.Channel, "one")
	thread := g.WaitThread(first.ID).ID
	g.turns(thread, 1)
	g.Repeat(first)
	g.Drop()
	g.ann.Send(thread, "two")
	g.turns(thread, 2)
	g.Forget()
	g.ann.Send(thread, "three")
	g.turns(thread, 3)
	if answers, asked := strings.Count(g.said(thread), "Answer "), len(g.Model.Requests()); answers != 3 || asked != 3 {
		t.Errorf("%d answers to %d requests, want 3 and 3", answers, asked)
	}
}

func TestDiscordTasks(t *testing.T) {
	t.Parallel()
	g := newGuild(t, "").start()
	g.send("-c", string(g.Channel), "-p", "yearly report", "--send-at", "0 9 29 2 *")
	g.send("-c", string(g.Channel), "-p", "soon", "--send-at", time.Now().Add(3*time.Second).UTC().Format(time.RFC3339))
	g.WaitText(g.Channel, "Task 2 is scheduled")
	g.stop(syscall.SIGKILL)
	g.start()
	g.Await("the task's thread", func() bool { return len(g.Threads()) == 1 })
	g.turns(g.Threads()[0].ID, 1)
	list := g.Run("task", "list").Stdout
	g.holds("the list", list, "yearly report")
	g.lacks("the list", list, "soon")
	if deleted, again := g.Run("task", "delete", "1"), g.Run("task", "delete", "1"); deleted.Code != 0 || again.Code != 2 {
		t.Errorf("deleting twice: %+v, %+v", deleted, again)
	}
}

func TestDiscordCapsSessionsAtWork(t *testing.T) {
	t.Parallel()
	g := newGuild(t, askForBash, runs("touch first")).start("--max-sessions", "1")
	ask := g.ask(g.open("first"), "touch first")
	second := g.open("second")
	g.WaitText(second, "Waiting")
	g.ann.Click(ask, "Deny")
	g.turns(second, 1)
}

func TestDiscordEncryptedSessionSaysSo(t *testing.T) {
	t.Parallel()
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	hanging := make(chan struct{})
	g := newGuild(t, `{"storage": {"recipients": ["`+key.Recipient().String()+`"]}}`, fakemodel.Hang(hanging)).start()
	thread := g.open("canary-one")
	<-hanging
	g.ann.Command(thread, "queue", map[string]string{"message": "canary-two"}).WaitReply()
	g.stop(syscall.SIGKILL)
	g.Shell("! grep -r canary- ../home/.local/share")
	g.start()
	g.WaitText(thread, "lost in a restart")
	g.ann.Send(thread, "go on")
	g.WaitText(thread, "is encrypted")
}

// BenchmarkDiscordThreads holds 200 threads at an ask, and then answers them all at once.
func BenchmarkDiscordThreads(b *testing.B) {
	const threads = 200
	var peak float64
	var slowest time.Duration
	for b.Loop() {
		g := newGuild(b, askForBash)
		for range threads {
			g.Model.Add(runs("echo hello"))
		}
		g.start()
		var asks []fakediscord.Message
		for i := range threads {
			asks = append(asks, g.ask(g.open(fmt.Sprint("thread ", i)), "echo hello"))
		}
		var clicks []*fakediscord.Interaction
		for _, ask := range asks {
			clicks = append(clicks, g.ann.Click(ask, "Accept"))
		}
		for i, click := range clicks {
			slowest = max(slowest, click.WaitAck().Took)
			g.turns(asks[i].ChannelID, 1)
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.process.Process.Pid))
		_, rest, found := strings.Cut(string(status), "VmHWM:")
		if !found {
			b.Skip("this system does not report peak memory")
		}
		kb, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		peak = max(peak, kb/1024)
		g.stop(syscall.SIGTERM)
	}
	b.ReportMetric(peak, "peak-MB")
	b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ack-ms")
	if peak >= 100 || slowest >= 3*time.Second {
		b.Errorf("the peak was %.0f MB and the slowest acknowledgement took %s, want under 100 MB and 3 s", peak, slowest)
	}
}
