package terminal

import (
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestLineModeSession(t *testing.T) {
	reached := make(chan struct{})
	h := testkit.NewHost(t, `{"permission": {"edit": "ask"}}`,
		fakemodel.Read("a.txt"), fakemodel.Call("write",
			`{"filePath": "a.txt", "content": "new\u001b[2J\n"}`), fakemodel.Say("written\x1b]0;title\a"),
		fakemodel.Hang(reached))
	term, _ := fixture.OnDumbTerminal(t, h)
	say := func(keys, want string) {
		t.Helper()
		term.Expect("%> ")
		term.Type(keys)
		term.Expect(want)
	}
	say("change\\\nit\n", "Allow?")
	term.Type("a\n")
	say("/diff\n", "+new")
	say("/permissions\n", "A number")
	term.Type("1\n")
	term.Expect("A number")
	term.Type("revoke\n")
	say("/undo\n", "restored")
	say("/help\n", "Ctrl-D")
	say(strings.Repeat("x", 5000)+"\n", "was not sent")
	say("wait\n", "wait")
	<-reached
	term.Type("\x03")
	term.Expect("Interrupted.")
	say("\n", "DONE")
	say("half a li\x03", "again quits")
	say("\x03", "ambit -s ses_")
	if code := term.Wait(); code != 0 || strings.ContainsAny(term.Output(), "\x1b\a") ||
		h.Read("a.txt") != "original\n" {
		t.Fatalf("exit %d, a.txt %q:\n%q", code, h.Read("a.txt"), term.Output())
	}
	if got := h.Model.Requests()[0].Texts("user")[0]; got != "change\nit" {
		t.Fatalf("the model got %q", got)
	}
}

func TestLineModeStoresAPartialTurn(t *testing.T) {
	for _, target := range []string{"terminal", "session"} {
		h := testkit.NewHost(t, `{"permission": {"bash": "allow"}}`,
			fakemodel.Call("bash", `{"command": "echo up > started; sleep 600"}`))
		term, cmd := fixture.OnDumbTerminal(t, h)
		term.Expect("%> ")
		term.Type("go\n")
		testkit.Eventually(t, func() bool { return h.Read("started") != "" }, term.Output)
		pid, want := cmd.Process.Pid, 130
		if target == "session" {
			pid, want = h.LiveSessions()[0], 0
		}
		testkit.Must(t, syscall.Kill(pid, syscall.SIGTERM))
		if code := term.Wait(); code != want {
			t.Fatalf("%v: exit %d:\n%s", target, code, term.Output())
		}
		term, _ = fixture.OnDumbTerminal(t, h, "-c")
		term.Expect("was cut off")
		term.Expect("%> ")
		term.Type("\n")
		term.Expect("DONE")
		term.Expect("%> ")
		term.Type("\x04")
		if code := term.Wait(); code != 0 || !strings.Contains(h.Told()[0], "interrupted") {
			t.Fatalf("%v: exit %d, and the model was told %q", target, code, h.Told())
		}
	}
}
