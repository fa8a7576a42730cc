package discord

import (
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"

	"ambit/internal/record/audit"
	"ambit/internal/record/calls"
	"ambit/internal/session/remote"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
	"ambit/internal/ui/discord"
)

// A seat is a terminal in line mode.
type seat struct{ *testkit.Terminal }

func sit(t *testing.T, g *fixture.Guild, args ...string) seat {
	term, _ := fixture.OnDumbTerminal(t, g.Host, args...)
	return seat{term}
}

func (s seat) enter(line, wanted string) {
	s.Expect("%> ")
	s.Type(line + "\n")
	s.Expect(wanted)
}

func (s seat) quit(t *testing.T) {
	t.Helper()
	s.Expect("%> ")
	s.Type("/quit\n")
	if code := s.Wait(); code != 0 {
		t.Errorf("exit %d:\n%s", code, s.Output())
	}
}

// liveID is the id of the one session that is live.
func liveID(t *testing.T, g *fixture.Guild) string {
	t.Helper()
	live, err := remote.List(g.Home+"/.local/share/ambit", nil)
	if len(live) != 1 {
		t.Fatalf("the live sessions are %+v: %v", live, err)
	}
	return live[0].ID
}

// join has Ann resume the live session, and returns its thread.
func join(t *testing.T, g *fixture.Guild) discord.ID {
	t.Helper()
	if reply := g.Reply(g.Channel, "resume", "session", liveID(t, g)); !strings.HasPrefix(reply, "Resumed") {
		t.Fatalf("/resume: %s", reply)
	}
	thread := g.Threads()[0].ID
	g.WaitText(thread, "live in a terminal")
	return thread
}

func auditLog(g *fixture.Guild) string {
	return g.Shell("cat ../home/.local/share/ambit/audit/*.jsonl")
}

func TestDiscordApprovesATerminalsQuestion(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, fixture.AskForBash, fakemodel.Bash("echo once >> runs"), fakemodel.Bash("mkdir second"),
		fakemodel.Say("Both done."), fakemodel.Say("Seen from the phone."), fakemodel.Say("Resumed.")).Start()
	term := sit(t, g)
	term.enter("migrate it", "Allow?")
	thread := join(t, g)
	term.Expect("Discord has joined")

	first := g.WaitAsk(thread, "echo once")
	g.Holds("the refusal", g.Pat.Click(first, "Accept").WaitReply().Content, "not allowed")
	g.Ann.Click(first, "Accept")
	term.Expect("Answered by ann")
	second := g.WaitAsk(thread, "mkdir second")
	term.Expect("Allow?")
	term.Type("n\n")
	g.Holds("the second ask", g.WaitText(thread, "Denied by").Content, "mkdir second", "at the terminal")
	g.Holds("a late click's reply", g.Bob.Click(second, "Accept").WaitReply().Content, "already been answered")
	g.WaitTurns(thread, 1)
	g.FileHolds("runs", "once\n")
	g.Shell("test ! -e second")
	g.Holds("the thread", g.Said(thread), "At the terminal:** migrate it", "Both done.")

	g.Pat.Send(thread, "how is it?")
	term.Expect("how is it?")
	term.Expect("Seen from the phone.")
	g.WaitTurns(thread, 2)
	term.quit(t)
	g.WaitText(thread, "session has ended")
	g.Ann.Send(thread, "and now?")
	g.WaitTurns(thread, 3)
	g.Holds("the prompt", g.Prompts(), "migrate it", "and now?")
	g.Holds("the audit log", auditLog(g), `"by":"person","person":"ann (discord:`+string(g.Ann.ID))
}

func TestTheRecordNamesWhoeverPromptedACall(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "", fakemodel.Say("Hello."), fakemodel.Bash("echo pats"), fakemodel.Say("For Pat."),
		fakemodel.Bash("echo mine"), fakemodel.Say("For me.")).Start()
	term := sit(t, g)
	term.enter("begin", "Hello.")
	thread := join(t, g)
	g.Pat.Send(thread, "look")
	term.Expect("For Pat.")
	term.enter("again", "For me.")
	term.quit(t)

	var folder calls.Folder
	operators := map[string]string{}
	for line := range strings.Lines(auditLog(g)) {
		var r struct{ Body audit.Entry }
		testkit.Must(t, json.Unmarshal([]byte(line), &r))
		if s, began := folder.Add(audit.Record{Entry: r.Body}); began && s.Call != nil {
			operators[s.Call.Subject()] = s.Operator
		} else if began && s.Start != nil {
			operators["start"] = s.Operator
		}
	}
	if !strings.HasPrefix(operators["echo pats"], "pat (discord:") || operators["echo mine"] != operators["start"] {
		t.Errorf("the operators are %q", operators)
	}
}

func TestDiscordQuorumHoldsInATerminalsSession(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "", fakemodel.WriteText("~/.bashrc", "alias x=y\n")).Start()
	term := sit(t, g)
	term.enter("add an alias", "Allow?")
	thread := join(t, g)
	ask := g.WaitAsk(thread, "+alias x=y")
	g.Holds("the ask", g.Ann.Click(ask, "Accept").WaitReply().Content, "1 of 2")
	g.FileHolds("../home/.bashrc", "")
	g.Bob.Click(ask, "Accept")
	g.WaitTurns(thread, 1)
	g.FileHolds("../home/.bashrc", "alias x=y\n")
	term.quit(t)
}

func TestDiscordSteersATerminalsTurn(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, fixture.AskForBash, fakemodel.Bash("touch wrong"), fakemodel.Say("Steered.")).Start()
	term := sit(t, g)
	term.enter("begin", "Allow?")
	thread := join(t, g)
	g.WaitAsk(thread, "touch wrong")
	g.Ann.Send(thread, "no, the other one")
	g.WaitText(thread, "Dismissed")
	g.WaitTurns(thread, 1)
	g.Holds("the prompt", g.Prompts(), "the other one")
	g.Shell("test ! -e wrong")
	term.quit(t)
}

func TestDiscordTimeoutLeavesTheQuestionToTheTerminal(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, fixture.AskForBash, fakemodel.Bash("touch late")).
		Start("--permission-timeout-minutes", "0.005")
	term := sit(t, g)
	term.enter("go", "Allow?")
	thread := join(t, g)
	if ask := g.WaitText(thread, "still waits at the terminal"); len(ask.Components) > 0 {
		t.Errorf("the buttons are still there: %+v", ask.Message)
	}
	g.Reply(g.Channel, "resume", "session", liveID(t, g))
	g.Await("a second ask that expires", func() bool { return strings.Count(g.Said(thread), "still waits") == 2 })
	term.Type("y\n")
	g.WaitText(thread, "Accepted by")
	g.WaitTurns(thread, 1)
	g.Shell("test -e late")
	term.quit(t)
}

func TestDiscordGetsNoMoreFromATerminalsSession(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		terminal, bridge []string
		answer, config   string
		cause            string
		approverMay      bool
	}{
		"auto":   {terminal: []string{"--auto"}, cause: "it has --auto", approverMay: true},
		"flag":   {terminal: []string{"--permission", "bash:allow"}, cause: "--permission", approverMay: true},
		"always": {answer: "a\n", cause: "Always answers", approverMay: true},

		"restricted": {bridge: []string{"--restrict-directories"}, answer: "y\n", cause: "--restrict-directories"},
		"new deny":   {answer: "y\n", config: `{"permission": {"bash": "deny"}}`, cause: "other rules"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := fixture.NewGuild(t, fixture.AskForBash, fakemodel.Bash("touch one"), fakemodel.Say("Made."))
			g.Start(c.bridge...)
			term := sit(t, g, c.terminal...)
			term.enter("go", "touch one")
			if c.answer != "" {
				term.Expect("Allow?")
				term.Type(c.answer)
			}
			term.Expect("Made.")
			if c.config != "" {
				g.Write("ambit.json", c.config)
			}
			thread := join(t, g)
			refusals := 0
			refused := func() {
				t.Helper()
				refusals++
				g.Await("a refusal", func() bool { return strings.Count(g.Said(thread), c.cause) == refusals })
			}
			g.Pat.Send(thread, "!touch mine")
			refused()
			g.Pat.Send(thread, "from pat")
			refused()
			g.Run("send", "--thread", string(thread), "-p", "from a script")
			refused()
			g.Reply(thread, "agent", "agent", "plan")
			g.WaitText(thread, "keeps its own agent")
			if g.Ann.Send(thread, "from ann"); c.approverMay {
				g.WaitText(thread, "DONE")
			} else {
				refused()
			}
			g.Lacks("the prompts", g.Prompts(), "from pat", "from a script")
			g.Shell("test ! -e mine")
			term.quit(t)
		})
	}
}

func TestDiscordThreadsLimitsHoldInATerminalsSession(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "", fakemodel.Say("Hello."), fakemodel.WriteText("b.txt", "new\n")).Start()
	term := sit(t, g)
	term.enter("hello", "Hello.")
	g.Send("--thread", string(join(t, g)), "-p", "write it", "--permission", "edit:deny", "--wait")
	g.Holds("what the model was told", g.Told()[0], "Denied by policy")
	g.FileHolds("b.txt", "")
	term.quit(t)
}

func TestDiscordMayNotJoin(t *testing.T) {
	t.Parallel()
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	for cause, c := range map[string]struct {
		flag, config string
	}{
		"is ephemeral": {flag: "--ephemeral"},
		"is encrypted": {config: `{"storage": {"recipients": ["` + key.Recipient().String() + `"]}}`},
		"perimeter":    {config: `{"perimeter": ["$MODEL"]}`},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			g := fixture.NewGuild(t, "", fakemodel.Say("canary-answer")).Start()
			// Only the terminal has this config, so the channel's own checks pass.
			model, _, _ := strings.Cut(strings.TrimPrefix(g.Model.URL, "http://"), "/")
			g.Env = append(g.Env, "OPENCODE_CONFIG_CONTENT="+strings.ReplaceAll(c.config, "$MODEL", model))
			term := sit(t, g, strings.Fields(c.flag)...)
			term.enter("canary-prompt", "canary-answer")
			g.Holds("the reply", g.Reply(g.Channel, "resume", "session", liveID(t, g)), cause)
			g.Lacks("Discord", g.Transcript(), "canary")
			term.quit(t)
		})
	}
}

func TestDiscordMayNotJoinASessionThatHasMoved(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "", fakemodel.Say("Here."), fakemodel.Say("canary-answer")).Start()
	g.Run("run", "begin")
	id := g.SessionID("begin")
	elsewhere := g.Command("-s", id)
	elsewhere.Dir, elsewhere.Env = g.Root+"/tmp", append(elsewhere.Env, "TERM=dumb")
	term := seat{testkit.OnTerminal(t, elsewhere)}
	term.enter("go on", "canary-answer")
	g.Holds("the reply", g.Reply(g.Channel, "resume", "session", id), "outside this channel's project")
	g.Lacks("Discord", g.Transcript(), "canary")
	term.quit(t)
}

func TestDiscordJoinsAnEncryptedSessionWithItsKey(t *testing.T) {
	t.Parallel()
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	g := fixture.NewGuild(t, "", fakemodel.Say("canary-answer"))
	g.Write("../key.txt", key.String()+"\n")
	g.Start("--identity", g.Path("../key.txt"))
	g.Write("../home/.config/opencode/opencode.json", `{"storage": {"recipients": ["`+key.Recipient().String()+`"]}}`)
	term := sit(t, g)
	term.enter("canary-prompt", "canary-answer")
	g.Holds("the reply", g.Reply(g.Channel, "resume", "session", liveID(t, g)), "queued prompts unencrypted")
	g.Lacks("Discord", g.Transcript(), "canary")

	g.Stop(syscall.SIGTERM)
	g.WaitText(join(t, g.Start("--identity", g.Path("../key.txt"))), "canary-answer")
	term.quit(t)
	g.Shell("! grep -r canary- ../home/.local/share")
}

func TestDiscordGetsATerminalsSessionRedacted(t *testing.T) {
	t.Parallel()
	const secret = "Zq8vLw3nT6yB1xR5"
	g := fixture.NewGuild(t, fixture.AskForBash, fakemodel.Read("app.conf"), fakemodel.Say("Read."),
		fakemodel.Say("A summary."),
		fakemodel.Bash("echo "+secret), fakemodel.Say("It is "+secret+", then."), fakemodel.Say("canary-answer"))
	g.Write("app.conf", "DB_PASSWORD="+secret+"\n")
	g.Start("--verbosity", "all")
	term := sit(t, g)
	term.enter("read it", "Read.")
	term.enter("/compact", "Compacted")
	g.Holds("what the model was told", g.Model.Requests()[1].Body, secret)
	thread := join(t, g)
	term.enter("use "+secret, "Allow?")
	ask := g.WaitAsk(thread, "echo [REDACTED:")
	g.Holds("the ask", ask.Content, "Secrets are masked")
	g.Ann.Click(ask, "Accept")
	g.WaitText(thread, ", then.")

	// The terminal's next session was never opened to Discord.
	term.enter("/new", "New session")
	g.WaitText(thread, "session has ended")
	term.enter("canary-prompt", "canary-answer")
	term.quit(t)
	g.Lacks("Discord", g.Transcript(), secret, "canary")
}

func TestDiscordTakesNoPasswordForATerminal(t *testing.T) {
	h := fixture.NewSudoHost(t, "oncall", "", fixture.SudoAllowed, fakemodel.Bash("sudo id -u"))
	g := fixture.GuildOn(t, h.Host)
	g.Launch = func(args ...string) *exec.Cmd { return h.Ambit("", args...) }
	g.Start()
	cmd := h.Ambit("")
	cmd.Env = append(cmd.Env, "TERM=dumb")
	term := seat{testkit.OnTerminal(t, cmd)}
	term.enter("who am I", fixture.PasswordPrompt)
	g.Reply(g.Channel, "resume", "session", g.SessionID("who am I"))
	thread := g.Threads()[0].ID
	g.WaitText(thread, "never takes one through Discord. Type it at the terminal.")
	term.Type(fixture.SudoPassword + "\n")
	g.WaitTurns(thread, 1)
	h.WasTold("0")
	term.quit(t)
	g.Lacks("Discord", g.Transcript(), fixture.SudoPassword)
}

func TestTerminalJoinsAThreadsSession(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, fixture.AskForBash, fakemodel.Bash("mkdir made"), fakemodel.Say("Made."),
		fakemodel.Say("For the terminal."), fakemodel.Say("For the thread.")).Start("--idle-minutes", "0.001")
	thread := g.Open("make it")
	g.WaitAsk(thread, "mkdir made")
	id := liveID(t, g)
	term := sit(t, g, "-s", id)
	term.Expect("Allow?")
	term.Type("y\n")
	g.Holds("the ask", g.WaitText(thread, "Accepted by").Content, "mkdir made", "at the terminal")
	g.WaitTurns(thread, 1)
	g.Shell("test -d made")

	// Another thread comes and is unloaded as idle. The watched one has been idle for longer, and stays.
	g.WaitText(g.Open("!echo $((6*7))"), "\n42\n")
	testkit.Eventually(t, func() bool { return len(remote.Sockets(g.Home+"/.local/share/ambit")) == 1 }, g.Transcript)
	term.enter("/new", "belongs to a Discord thread")
	term.enter("/agent", "A number") // The bridge must not decline the terminal's menu.
	term.Type("build\n")
	term.Expect("The agent is now build")
	term.enter("from the desk", "For the terminal.")
	g.WaitTurns(thread, 2)
	g.Holds("the thread", g.Said(thread), "At the terminal:** from the desk", "For the terminal.")

	g.Write("ambit.json", `{"permission": {"edit": "deny"}}`)
	g.Ann.Send(thread, "under a new rule")
	g.WaitText(thread, "a terminal is using it")
	term.quit(t)
	g.Holds("the terminal", term.Output(), "goes on in its thread")
	g.Ann.Send(thread, "from the phone")
	g.WaitText(thread, "For the thread.")
	g.Lacks("the thread", g.Said(thread), "stopped on the host")
}

func TestDiscordKeepsASessionThatHasAJob(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, `{"permission": {"bash": "allow"}}`, fakemodel.Bash("sleep 600 &")).
		Start("--idle-minutes", "0.001")
	thread := g.Open("start it")
	g.WaitTurns(thread, 1)
	id := liveID(t, g)
	g.WaitTurns(g.Open("another"), 1)
	testkit.Eventually(t, func() bool { return len(remote.Sockets(g.Home+"/.local/share/ambit")) == 1 }, g.Transcript)
	if liveID(t, g) != id {
		t.Fatal("the session with the job was unloaded")
	}
	g.Run("session", "stop", id)
	g.WaitText(thread, "Ended with the session: job 1")
	g.WaitText(thread, "stopped on the host")
	g.Ann.Send(thread, "again")
	g.WaitTurns(thread, 2)
}
