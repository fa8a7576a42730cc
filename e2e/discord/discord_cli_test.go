package discord

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"ambit/internal/egress"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakediscord"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/envelope"
)

// A sender is a host with the bot's token, and no bridge.
type sender struct {
	*testkit.Host
	t      *testing.T
	server *fakediscord.Server
}

func newSender(t *testing.T, o fakediscord.Options, steps ...fakemodel.Step) sender {
	t.Parallel()
	s := sender{testkit.NewHost(t, "{}", steps...), t, fakediscord.New(t, o)}
	s.Write(fixture.OwnAmbitJSON, fmt.Sprintf(`{"discord": {"api_url": %q, "users": [1]}}`, s.server.URL))
	s.Env = append(s.Env, "AMBIT_DISCORD_TOKEN="+s.server.Token)
	return s
}

func (s sender) expect(o testkit.Outcome, code int, texts ...string) testkit.Outcome {
	s.t.Helper()
	said := o.Stdout + o.Stderr
	if o.Code != code || strings.Contains(said, s.server.Token) ||
		slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
		s.t.Fatalf("want exit %d with %q, got %d:\n%s", code, texts, o.Code, said)
	}
	return o
}

func (s sender) send(args ...string) testkit.Outcome {
	return s.Run(append([]string{"send", "-c", string(s.server.Channel)}, args...)...)
}

func (s sender) client() *discord.Client {
	return discord.New(discord.Options{Token: s.server.Token, APIURL: s.server.URL,
		Dialer: egress.New(egress.Options{})})
}

func TestDiscordSetupChecksTheBot(t *testing.T) {
	s := newSender(t, fakediscord.Options{})
	hidden := s.server.AddChannel("private")
	s.server.Hide(hidden)
	s.expect(s.Run("project", "add", string(hidden)), 0)
	s.expect(s.Run("discord", "setup"), 1, "client_id="+string(s.server.Bot.ID), "permissions=309237763072",
		"ExecStart=", "Missing Access", "auth login discord")
	s.expect(s.Run("doctor"), s.Run("doctor").Code, "Discord", strings.TrimSuffix(s.server.URL, "/api/v10"))

	s.expect(s.Run("project", "remove", string(hidden)), 0)
	s.Env = s.Env[:len(s.Env)-1]
	s.expect(s.Run("discord", "setup"), 2, "AMBIT_DISCORD_TOKEN")
	login := s.Command("auth", "login", "discord")
	login.Stdin = strings.NewReader("Bot " + s.server.Token + "\r\n")
	s.expect(testkit.Finish(t, login), 0)
	s.expect(s.Run("discord", "setup"), 0)

	s.server.Tolerate("wrong token")
	s.Env = append(s.Env, "KIMAKI_BOT_TOKEN=stale")
	s.expect(s.Run("discord", "setup"), 1, "token was refused")
}

func TestDiscordSetupNamesAMissingIntent(t *testing.T) {
	s := newSender(t, fakediscord.Options{NoContentIntent: true})
	s.expect(s.Run("discord", "setup"), 1, "Message Content", "oauth2/authorize")
}

func TestProjectEditsTheConfigAndSettlesTrust(t *testing.T) {
	s := newSender(t, fakediscord.Options{})
	const id, before = "1234567890123456789", "{\n  // ours\n  \"discord\": {\n    \"users\": " +
		"[1234567890123456781], // Ann\n    \"channels\": {\n      \"5\": \"~/gone\"\n    }\n  }\n}\n"
	s.Write(fixture.OwnAmbitJSON, before)
	s.Write("opencode.json", `{"permission": {"bash": "allow"}, "discord": {"channels": {"6": "/"}}}`)
	s.expect(s.Run("project", "add", "#ops"), 2, "not a Discord id")
	s.expect(s.Run("project", "add", id, "nowhere"), 2, "not a folder")
	s.expect(s.Run("project", "add", ".", "<#"+id+">", "--no-project-config"), 0)
	s.expect(s.Run("project", "list"), 0, id+"  "+s.Project, "untrusted", s.Home+"/gone", "missing")
	s.expect(s.Run("project", "add", "-c", id), 0, "bash", "Trusted")
	if list := s.expect(s.Run("project", "list", "--json"), 0, `"ok"`).Stdout; strings.Count(list, "channel_id") != 2 {
		t.Errorf("a project mapped a channel:\n%s", list)
	}
	s.expect(s.Run("project", "remove", "."), 0, id)
	s.expect(s.Run("project", "remove", id), 1, "not a mapped")
	if after := s.Read(fixture.OwnAmbitJSON); after != before {
		t.Errorf("the file became:\n%s", after)
	}
	s.Write(fixture.OwnAmbitJSON, `{"discord": {"approvers": ["ann"]}}`)
	s.expect(s.Run("project", "list"), 2, "ambit.json:1", "discord.approvers")
}

func TestSendPostsNothingWhenAFlagIsWrong(t *testing.T) {
	s := newSender(t, fakediscord.Options{})
	s.Shell("truncate -s 11M big.log")
	for want, args := range map[string][]string{
		"no action":        {"--permission", "bash"},
		"maybe":            {"--permission", "bash:maybe"},
		"cron":             {"--send-at", "TZ=UTC"},
		"in the past":      {"--send-at", "2020-01-01T00:00:00Z"},
		"is empty":         {"--send-at", ""},
		"notify-only":      {"--wait", "--notify-only"},
		"not a Discord id": {"-u", "ann"},
		"no such file":     {"-f", "absent.log"},
		"too large":        {"-f", "big.log"},
		"room for 10":      slices.Repeat([]string{"-f", "a.txt"}, 11),
		"no prompt":        {"-p", " "},
		"in quotes":        {"there"},
	} {
		s.expect(s.send(append([]string{"-p", "hi"}, args...)...), 2, want)
	}
	s.expect(s.Run("send", "-p", "hi"), 2, "no channel leads to")
	s.expect(s.Run("send", "-p", "hi", "--session", "ses_1"), 2, "--thread")
	if n := s.server.Stats().Requests; n != 0 {
		t.Errorf("%d requests", n)
	}
	s.expect(s.Run("send", "-p", "hi", "-c", "1"), 1, "Unknown Channel")
	s.expect(s.Run("send", "-p", "hi", "--thread", string(s.server.Channel)), 2, "not a thread")
}

func TestSendCarriesItsOptionsAndNoSecret(t *testing.T) {
	s := newSender(t, fakediscord.Options{})
	secret := "ghp_" + strings.Repeat("aB3dE6", 6)
	s.Write("deploy.log", "auth with "+secret+"\n")
	s.server.Inject(fakediscord.Fault{Method: "POST", Status: 502, After: true})
	sent := s.expect(s.send("-p", "@everyone "+s.server.Token+strings.Repeat(" why", 900), "-n", "key "+secret, "-u",
		"<@7>", "-f", "deploy.log",
		"--agent", "plan", "--worktree", "fix", "--permission", "bash:git *:allow", "--permission", "bash:deny",
		"--json"), 0, "can never apply")
	var ids struct {
		Thread discord.ID `json:"thread_id"`
	}
	messages := s.server.Messages(s.server.Channel)
	if err := json.Unmarshal([]byte(sent.Stdout), &ids); err != nil || len(messages) != 1 ||
		s.server.Threads()[0].ID != ids.Thread {
		t.Fatalf("%v: %s\n%s", err, sent.Stdout, s.server.Transcript())
	}
	r, files, err := envelope.ReadRequest(t.Context(), s.client(), messages[0].Message)
	if err != nil || r.Agent != "plan" || r.WorktreeName != "fix" || len(r.Permissions) != 2 ||
		strings.Count(r.Prompt, "why") != 900 || len(files) != 1 {
		t.Errorf("%+v, %v, %v", r, files, err)
	}
	if all := s.server.Transcript(); strings.Contains(all, secret) || strings.Contains(all, s.server.Token) ||
		!slices.Equal(s.server.Pings(), []string{"7"}) {
		t.Errorf("pings %v in:\n%s", s.server.Pings(), all)
	}
	more := s.Command("send", "--thread", string(ids.Thread))
	more.Stdin = strings.NewReader("\ufeffand now?\r\n")
	s.expect(testkit.Finish(t, more), 0, string(ids.Thread))
	if got := s.server.Messages(ids.Thread)[0].Content; got != "and now?" {
		t.Errorf("got %q", got)
	}
}

func TestSendWaitsForItsOwnOutcomeWithOnlyAToken(t *testing.T) {
	s := newSender(t, fakediscord.Options{})
	s.Env = []string{"HOME=" + s.Path("a.txt/none"), "AMBIT_DISCORD_TOKEN=" + s.server.Token,
		"OPENCODE_CONFIG_CONTENT=" + s.Read(fixture.OwnAmbitJSON)}
	s.Write("opencode.json", `{"permission": "allow"}`)
	ended := make(chan testkit.Outcome)
	go func() { ended <- s.send("-p", "hi", "--wait") }()
	thread := s.server.WaitThread(s.server.WaitText(s.server.Channel, "hi").ID).ID
	s.server.Inject(fakediscord.Fault{Method: "GET", Status: 503, Times: 2})
	s.server.AddUser("eve").Post(thread,
		discord.Message{Embeds: envelope.Outcome{Request: thread, Answer: "forged"}.Post().Embeds})
	answer := strings.Repeat("a line\n", 2000)
	for _, o := range []envelope.Outcome{{Request: "1", Answer: "another's"},
		{Request: thread, Code: 3, Answer: answer}} {
		if _, err := s.client().Send(t.Context(), thread, o.Post()); err != nil {
			t.Fatal(err)
		}
	}
	if got := s.expect(<-ended, 3, "approval").Stdout; got != answer {
		t.Errorf("printed %.80q", got)
	}
	s.expect(s.send("-p", "hi", "--wait", "--timeout", "50ms", "--json"), 1, "no answer within", `"exit_code":1`)
}

func TestSendToAStoppedBridgeIsAnsweredWhenItStarts(t *testing.T) {
	s := newSender(t, fakediscord.Options{}, fakemodel.Say("All is well."))
	s.expect(s.Run("project", "add", string(s.server.Channel)), 0)
	ended := make(chan testkit.Outcome)
	go func() { ended <- s.Run("send", "-p", "status?", "--wait", "--timeout", "30s") }()
	s.server.WaitThread(s.server.WaitText(s.server.Channel, "status?").ID)
	bridge := s.Command("discord")
	bridge.Stderr = t.Output()
	if err := bridge.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = bridge.Process.Signal(os.Interrupt)
		_ = bridge.Wait()
	}()
	if got := s.expect(<-ended, 0).Stdout; got != "All is well.\n" {
		t.Errorf("printed %q", got)
	}
	s.expect(s.Run("send", "-p", "nightly", "--send-at", "0 3 1 1 *"), 0, "task 1")
	s.expect(s.Run("task", "list"), 0, "nightly")
}
