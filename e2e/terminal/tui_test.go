package terminal

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

const (
	draftingLine = "Tab to answer"
	asksForAll   = `{"permission": {"bash": "ask", "edit": {"a.txt": "ask"}}}`
)

func panePid(t *testing.T, s *testkit.Screen) int {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(s.Tmux("display", "-p", "#{pane_pid}")))
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

func lastPrompt(h *testkit.Host) string {
	requests := h.Model.Requests()
	prompts := requests[len(requests)-1].Texts("user")
	return prompts[len(prompts)-1]
}

// anIncident goes through every answer, an undo, an interrupt and a dropped connection.
// connect starts ambit under the rules asksForAll, and cut takes its terminal away.
func anIncident(
	t *testing.T, h *testkit.Host, connect func(args ...string) *testkit.Screen, cut func(*testkit.Screen),
) {
	h.Model.Add(fakemodel.Read("a.txt"), fakemodel.Write("a.txt"), fakemodel.Bash("touch one"),
		fakemodel.Bash("touch two"), fakemodel.Bash("mkdir three"), fakemodel.Bash("mkdir four"),
		fakemodel.Say("first over"))
	s := connect()
	s.Type("go\r")
	s.Expect("Write this file?", "- original", "+ new", `"a.txt": ask (~/.config/opencode/opencode.json:1)`, "always",
		fixture.AwaitsKey)
	s.Type("y\r")
	s.Expect("Allowed once", "+1 -1", "touch one", "always  the same for `touch *`", fixture.AwaitsKey)
	s.Type("a\r")
	s.Expect("Allowed for this session", "● bash touch two", "mkdir three", fixture.AwaitsKey)
	s.Type("n\r")
	s.Expect("Denied", "mkdir four", fixture.AwaitsKey)
	s.Type("rnot on a Friday\r") // in one packet, as a slow link delivers it
	s.Expect("first over" + fixture.AtRest)
	if made := h.Shell("ls; cat a.txt"); made != "a.txt\none\ntwo\nnew\n" {
		t.Fatalf("the project holds:\n%s", made)
	}
	testkit.Contains(t, h.Told()[4], "refused")
	testkit.Contains(t, h.Told()[5], "not on a Friday")

	s.Type("/undo\r")
	s.Expect("Undone", "a.txt", "one", "removed", fixture.AtRest)
	if got := h.Read("a.txt"); got != "original\n" {
		t.Fatalf("after /undo, a.txt holds %q", got)
	}

	h.Model.Add(fakemodel.Bash("sh -c 'echo $$ > first.pid; echo tick$((1+1)); exec sleep 600'"))
	s.Type("wait\r")
	s.Expect("first.pid", fixture.AwaitsKey)
	s.Type("y\r")
	s.Expect("tick2", "Esc interrupts")
	s.Type("\x1b")
	s.Expect("Interrupted.", fixture.AtRest)
	testkit.AwaitEnd(t, testkit.PidIn(t, h, "first.pid"))

	h.Model.Add(fakemodel.All(fakemodel.Say("half way"),
		fakemodel.Bash("sh -c 'echo $$ > second.pid; echo ran >> runs; until [ -e go ]; do sleep 0.02; done'")),
		fakemodel.Bash("mkdir six"), fakemodel.Bash("touch five"), fakemodel.Say("all over"))
	s.Type("again\r")
	s.Expect("second.pid", fixture.AwaitsKey)
	s.Type("y\r")
	testkit.PidIn(t, h, "second.pid")
	cut(s) // in the middle of the command
	s = connect("-c")
	s.Expect("› again", "half way", "still at work", "second.pid", "Esc interrupts")
	h.Write("go", "")
	s.Expect("mkdir six", fixture.AwaitsKey)
	cut(s) // at the question

	s = connect("-c")
	s.Expect("waits for an answer", "mkdir six", fixture.AwaitsKey)
	s.Type("y\r")
	s.Expect("● bash touch five", "all over") // The grant has outlived the connections.
	if got := h.Shell("test -e five -a -d six; cat runs"); got != "ran\n" {
		t.Fatalf("the command's runs: %q", got)
	}
	s.Type("/detach\r")
	s.Expect("The session goes on")
	s = connect("-c")
	s.Expect("all over", "Joined", fixture.AtRest)
	session := h.LiveSessions()[0]
	defer testkit.AwaitEnd(t, session)
	client := panePid(t, s)
	s.Type("/quit\r")
	testkit.AwaitEnd(t, client)
}

func TestTUIIncident(t *testing.T) {
	h := fixture.NewScreenHost(t, asksForAll)
	anIncident(t, h, func(args ...string) *testkit.Screen { return fixture.OpenScreen(t, h, args...) },
		func(s *testkit.Screen) { s.Tmux("kill-server") })
}

func TestTUITypingNeverAnswersAQuestion(t *testing.T) {
	pieces := make(chan string)
	h := fixture.NewScreenHost(t, asksForAll, fakemodel.All(fakemodel.Stream(pieces),
		fakemodel.Bash("touch made # \u202e\x1b[2J")), fakemodel.Bash("touch too"))
	h.Env = append(h.Env, "EDITOR=echo edited >")
	s := fixture.OpenScreen(t, h)
	s.Type("go\r")
	s.Expect("Waiting for")
	s.Type("see the log ")
	s.Expect("› see the log")
	close(pieces)
	s.Expect("Run this command?", `touch made # \u202e\x1b[2J`, draftingLine) // so the pause has been a long one
	s.Type("a")
	s.Expect(draftingLine, "› see the log a\n")
	s.Type("nd more\r")
	s.Expect(draftingLine, "↳ see the log and more")
	s.Type("y") // sending it has not shown that they looked up
	s.Expect(draftingLine, "› y\n")
	s.Type("\tn\r")
	s.Expect("Denied", "› see the log and more", "touch too", draftingLine, "› y\n")

	// With no draft, a question takes one key, but not the start of a word, a paste, or the history's keys.
	for _, blind := range []struct {
		act   func()
		draft string
	}{
		{func() { s.Type("and also") }, "and also"},
		{func() {
			s.Type("a")
			s.Expect("Enter answers") // and nothing else does, however long the key stands
			s.Type("ctually no")
		}, "actually no"},
		{func() { s.Tmux("set-buffer", "y", ";", "paste-buffer", "-p") }, "y"},
		{func() { s.Tmux("send-keys", "Up") }, "see the log and more"},
		{func() { s.Type("\x07") }, "edited"},
	} {
		s.Type("\x03")
		s.Expect(fixture.AwaitsKey)
		blind.act()
		s.Expect(draftingLine, "› "+blind.draft+"\n")
	}
	s.Type("\tn\r")
	s.Expect("touch too", "Denied", "DONE")
	h.Shell("test ! -e made -a ! -e too")
}

func TestTUIKeepsAnUnsentDraft(t *testing.T) {
	for name, c := range map[string]struct {
		args []string
		kept bool
	}{"stored": {kept: true}, "ephemeral": {args: []string{"--ephemeral"}}} {
		t.Run(name, func(t *testing.T) {
			h := fixture.NewScreenHost(t, `{}`)
			s := fixture.OpenScreen(t, h, c.args...)
			s.Type("half a\nthought")
			s.Expect("thought")
			owner := panePid(t, s)
			s.Tmux("kill-server")
			testkit.AwaitEnd(t, owner)
			s = fixture.OpenScreen(t, h)
			s.Tmux("send-keys", "Up", "!")
			if !c.kept {
				s.Expect("› !\n")
				h.Shell("if grep -r thought ~; then false; fi")
				return
			}
			s.Expect("Up brings back", "› half a\n  thought!\n")
		})
	}
}

func TestTUINarrowingLeavesNothingBehind(t *testing.T) {
	h := fixture.NewScreenHost(t, asksForAll, fakemodel.Bash("touch made"))
	h.Env = append(h.Env, "TERM=tmux-256color")
	s := fixture.OpenScreen(t, h, "--prompt", "go")
	s.Expect(fixture.AwaitsKey)
	s.Type("first " + strings.Repeat("word ", 26) + "last")
	s.Expect(draftingLine, "last")
	s.Tmux("resize-window", "-x", "50")
	s.Expect("json:1)\n┃\n┃ Allow?", "\n┃            n deny", "last")
	if text := s.Text(); strings.Count(text, "Allow?") != 1 || strings.Count(text, "› first") != 1 {
		t.Fatalf("stale lines:\n%s", text)
	}
}

func TestTUISteering(t *testing.T) {
	pieces := make(chan string)
	h := fixture.NewScreenHost(t, `{}`,
		fakemodel.All(fakemodel.Stream(pieces), fakemodel.Call("read", `{"filePath": "a.txt"}`)))
	s := fixture.OpenScreen(t, h)
	s.Type("go\r")
	pieces <- "so far"
	s.Expect("so far")
	s.Type("look at nginx\r")
	s.Expect("↳ look at nginx")
	close(pieces)
	s.Expect("● read", "› look at nginx", "DONE", fixture.AtRest)
	if got := lastPrompt(h); got != "look at nginx" {
		t.Fatalf("the model last got %q", got)
	}
}

func TestTUIInput(t *testing.T) {
	h := fixture.NewScreenHost(t, `{}`, fakemodel.Say("one"), fakemodel.Say("two"), fakemodel.Say("three"))
	h.Env = append(h.Env, "EDITOR=sed -i s/draft/edited/")
	h.Write("logs/app log.txt", "attached text\n")
	s := fixture.OpenScreen(t, h)
	s.Type("日本語 draft\n@lo")
	s.Expect("▸ @logs/")
	s.Type("\t")
	s.Expect(`▸ @logs/app\ log.txt`)
	s.Type("\t\x07")
	s.Expect("› 日本語 edited\n")
	s.Type("\r")
	s.Expect("one" + fixture.AtRest)
	testkit.Contains(t, lastPrompt(h), "日本語 edited\n@logs/app", "attached text")

	s.Type("/")
	s.Expect("one", "▸ /")
	s.Tmux("set-buffer", "etc/hosts is wrong")
	s.Tmux("paste-buffer", "-p")
	s.Expect("one", "› /etc/hosts is wrong")
	s.Type("\t!") // No command is on offer any more, so this Tab switches the agent.
	s.Expect("› /etc/hosts is wrong!", "· plan ·")
	s.Type("\x03\t")
	s.Expect("one", "· build ·")

	paste := strings.Repeat("a line\n", 50) + "/quit"
	s.Tmux("set-buffer", paste)
	s.Tmux("paste-buffer", "-p")
	s.Expect("[pasted 51 lines]")
	s.Type("\r")
	s.Expect("two" + fixture.AtRest)
	testkit.Contains(t, lastPrompt(h), paste)

	s.Type("\x12edit")
	s.Expect("two", "日本語 edited", "search history")
	s.Type("\x05\x03\t")
	s.Expect("· plan ·")
	s.Type(`!printf '\033[1;32m%s\033[m\n' $((6*7))` + "\r")
	s.Expect("  42" + fixture.AtRest)
	s.Type("/qu\r")
	s.Expect("ambit -s ses_")
}

func TestTUIOutlivesAnInterruptedEditor(t *testing.T) {
	h := fixture.NewScreenHost(t, `{}`)
	h.Env = append(h.Env, "EDITOR=echo editing; cat -")
	s := fixture.OpenScreen(t, h)
	s.Type("my draft\x07")
	s.Expect("editing")
	s.Type("\x03")
	s.Expect("the editor failed", "› my draft")
	s.Type("\r")
	s.Expect("DONE")
}

func TestTUIPlanSubagentAndReasoning(t *testing.T) {
	long := strings.Repeat("drain each node in turn, ", 5) + "then verify"
	h := fixture.NewScreenHost(t, `{}`,
		fakemodel.All(fakemodel.Think("private musing"),
			fakemodel.Call("task", `{"description": "find logs", "prompt": "p", "subagent_type": "explore"}`)),
		fakemodel.Call("glob", `{"pattern": "*.txt"}`), fakemodel.Say("found it"),
		fakemodel.Call("question",
			`{"questions": [{"question": "How?", "header": "h", "options": [{"label": "Rolling", "description": "`+
				long+`"}]}]}`),
		fakemodel.Call("plan_exit", `{"plan": "1. restart it"}`))
	s := fixture.OpenScreen(t, h, "--agent", "plan")
	s.Type("go\r")
	s.Expect("● task", "\n  ● glob", "How?", "verify", fixture.AwaitsKey)
	s.Type("2at night\r")
	s.Expect("┗ at night", "restart it", fixture.AwaitsKey)
	s.Type("1\r")
	s.Expect("DONE"+fixture.AtRest, "· build ·")
	testkit.Contains(t, h.Told()[1], "at night")
	if strings.Contains(s.Text(), "musing") {
		t.Fatalf("reasoning was shown unasked:\n%s", s.Text())
	}
	s.Type("\x14")
	s.Expect("private musing")
}

func TestTUITrust(t *testing.T) {
	h := fixture.NewScreenHost(t, `{"permission": {"bash": "ask"}}`, fakemodel.Bash("touch made"))
	h.Write("opencode.json", `{"permission": {"bash": "allow"}}`)
	s := testkit.OnScreen(t, h.Command("--prompt", "go"))
	s.Type("1\r1") // typed while it starts
	s.Expect(`allow bash "*"`, "Trust this project?", draftingLine)
	s.Type("\t3\r")
	s.Expect("touch made", "Allow?", draftingLine)
	h.Shell("test ! -e made")
}

func TestTUIFirstStart(t *testing.T) {
	if t.Parallel(); !testkit.InNetns(t) {
		return
	}
	h := testkit.NewHost(t, `{}`)
	h.Write("../home/.config/opencode/config.json", `{}`)
	s := testkit.OnScreen(t, h.Command())
	s.Expect("needs a model", "1  Enter an endpoint", fixture.AwaitsKey)
	s.Type("1\r")
	s.Expect("The server's address")
	s.Type(h.Model.URL + "\r")
	s.Expect("API key")
	s.Type("\r")
	s.Expect("Saved", fixture.StatusShown)
	s.Type("hello\r")
	s.Expect("DONE")
	testkit.Contains(t, h.Run("run", "and without a terminal").Stdout, "DONE")
}

func TestTUIPassword(t *testing.T) {
	h := fixture.NewSudoHost(t, "oncall", "", fixture.SudoAllowed, fakemodel.Bash("sudo id -un"))
	s := testkit.OnScreen(t, h.Ambit("", "--prompt", "go"))
	s.Expect("asks for a password", "sudo id -un", fixture.PasswordPrompt, "Enter sends")
	s.Type(fixture.SudoPassword + "\r")
	s.Expect("finished")
	h.WasTold("root")
	if strings.Contains(s.Text()+h.Data()+fmt.Sprint(h.Model.Requests()), "h0rse") {
		t.Fatal("the password reached the screen, the data folder or the model")
	}
}

func TestTUIScrollbackHoldsEachLineOnce(t *testing.T) {
	pieces := make(chan string)
	h := fixture.NewScreenHost(t, `{}`, fakemodel.Stream(pieces))
	s := fixture.OpenScreen(t, h)
	s.Type("go\r")
	for i := range 120 {
		pieces <- fmt.Sprintf("- 行 item%03d 🙂\n", i)
		if size, ok := map[int][2]string{40: {"160", "50"}, 80: {"80", "24"}}[i]; ok {
			s.Expect(fmt.Sprintf("item%03d", i))
			s.Tmux("resize-window", "-x", size[0], "-y", size[1])
			h.Shell(fmt.Sprintf(`until [ "$(stty size < %s)" = "%s %s" ]; do :; done`,
				strings.TrimSpace(s.Tmux("display", "-p", "#{pane_tty}")), size[1], size[0]))
			s.Type("x")
			s.Expect("› x")
			s.Type("\x7f")
		}
	}
	close(pieces)
	s.Expect("item119 🙂" + fixture.AtRest)
	text := s.Text()
	for i := range 120 {
		if n := strings.Count(text, fmt.Sprintf("行 item%03d 🙂\n", i)); n != 1 {
			t.Fatalf("line %d is there %d times:\n%s", i, n, text)
		}
	}
}

// The pseudo-terminal here answers no queries, and has no size.
func TestTUIAsksLittleOfTheTerminal(t *testing.T) {
	h := fixture.NewScreenHost(t, `{"permission": {"bash": "allow"}}`,
		fakemodel.Say("written-once\x1b]0;title\a\n\n```go\nfunc f() {}\n```\nend"),
		fakemodel.Bash("read -r secret </dev/tty || echo no-terminal"))
	h.Env = append(h.Env, "NO_COLOR=1")
	term := testkit.OnTerminalOfSize(t, h.Command(), 0, 0)
	term.Expect(fixture.StatusShown)
	term.Type("go\r")
	// The live last line can be drawn before the finished ones above it are printed.
	term.Expect("written-once")
	term.Expect("func f")
	term.Expect("end\r")
	mark := len(term.Output())
	term.Type("on\r")
	term.Expect("DONE")
	term.Type("\x04")
	term.Wait()
	testkit.Contains(t, h.Told()[0], "no-terminal")
	for what, pattern := range map[string]string{
		"mouse capture":        `\x1b\[\?(9|100[0-6])h`,
		"the alternate screen": `\x1b\[\?(47|104[79])h`,
		"a cleared screen":     `\x1b\[[23]J`,
		"colour":               `\x1b\[(\d+;)*(3[0-8]|4[0-8]|9[0-7])(;\d+)*m`,
		"the model's escape":   `\x1b\]0;`,
	} {
		if found := regexp.MustCompile(pattern).FindString(term.Output()); found != "" {
			t.Errorf("%s: %q", what, found)
		}
	}
	if strings.Contains(term.Output()[mark:], "written-once") {
		t.Error("a finished line was drawn again")
	}
}

func TestTUIWithAHostileTempFolder(t *testing.T) {
	for _, option := range []string{"noexec", "ro"} {
		t.Run(option, func(t *testing.T) {
			h := fixture.NewSudoHost(t, "oncall", "", fixture.SudoAllowed, fakemodel.Bash("echo $((6*7))"))
			s := testkit.OnScreen(t, h.Ambit("mount -t tmpfs -o mode=1777,"+option+" none $TMPDIR", "--prompt", "go"))
			s.Expect("  42", "finished")
		})
	}
}

func TestTUIRestoresTheTerminal(t *testing.T) {
	for _, exit := range []struct {
		name, keys string
		signal     syscall.Signal
		args       []string
		code       int
	}{
		{name: "quit", keys: "/quit\r"},
		{name: "Ctrl-D", keys: "\x04"},
		{name: "Ctrl-C", keys: "\x03\x03"},
		{name: "TERM", signal: syscall.SIGTERM, code: 130},
		{name: "HUP", signal: syscall.SIGHUP, code: 130},
		{name: "INT", signal: syscall.SIGINT, code: 130},
		{name: "error", args: []string{"--agent", "none"}, code: 2},
	} {
		t.Run(exit.name, func(t *testing.T) {
			reached := make(chan struct{})
			h := fixture.NewScreenHost(t, `{}`, fakemodel.Hang(reached))
			script := `stty -g > before; sh -c 'echo $$ > pid; exec "$@"' sh "$@"; code=$?; stty -g > after; exit $code`
			cmd := exec.Command("sh",
				append([]string{"-c", script, "sh", testkit.Binary(), "--prompt", "go"}, exit.args...)...)
			cmd.Dir, cmd.Env = h.Project, h.Env
			term := testkit.OnTerminal(t, cmd)
			if exit.args == nil {
				term.Expect("Waiting for")
				<-reached
				term.Type(exit.keys)
			}
			if exit.signal != 0 {
				if err := syscall.Kill(testkit.PidIn(t, h, "pid"), exit.signal); err != nil {
					t.Fatal(err)
				}
			}
			code, out := term.Wait(), term.Output()
			if code != exit.code || h.Read("before") == "" || h.Read("before") != h.Read("after") {
				t.Fatalf("exit %d; modes %q, then %q:\n%q", code, h.Read("before"), h.Read("after"), out)
			}
			for set, reset := range map[string]string{"\x1b[?25l": "\x1b[?25h", "\x1b[?2004h": "\x1b[?2004l"} {
				if strings.LastIndex(out, set) > strings.LastIndex(out, reset) {
					t.Errorf("%q is still in force:\n%q", set, out)
				}
			}
		})
	}
}
