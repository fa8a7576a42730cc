package terminal

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

const allowBash = `{"permission": {"bash": "allow"}}`

// server holds a lock for as long as it lives.
const server = "touch held; exec 9<held; flock 9; nohup sleep 600 >/dev/null 2>&1 &"

func serverLives(h *testkit.Host) bool { return h.Shell("flock -n held true || echo held") != "" }

func TestLeavingAsksBeforeItEndsAJob(t *testing.T) {
	h := testkit.NewHost(t, allowBash, fakemodel.Bash(server), fakemodel.Say("It is up."))
	term, _ := fixture.OnDumbTerminal(t, h)
	term.Expect("%> ")
	term.Type("start it\n")
	term.Expect("It is up.")
	told := h.Told()[0]
	if !strings.Contains(told, "ends when the session does") || !strings.Contains(told, "systemd") {
		t.Errorf("the model was told: %s", told)
	}
	leave := func(keys, answer string) {
		t.Helper()
		term.Expect("%> ")
		if !serverLives(h) {
			t.Fatalf("the job has ended before %q:\n%s", keys, term.Output())
		}
		term.Type(keys)
		term.Expect("nohup sleep 600")
		term.Expect("ends 1 background job")
		term.Expect("A number")
		term.Type(answer)
	}
	leave("/new\n", "stay\n")
	leave("\x04", "stay\n")
	leave("/quit\n", "detach\n")
	if code := term.Wait(); code != 0 {
		t.Errorf("exit %d:\n%s", code, term.Output())
	}
	term, _ = fixture.OnDumbTerminal(t, h, "-c")
	leave("/quit\n", "end\n")
	if code := term.Wait(); code != 0 {
		t.Errorf("exit %d:\n%s", code, term.Output())
	}
	testkit.Eventually(t, func() bool { return !serverLives(h) }, term.Output)
}

func TestTheQuitKeyOffersToDetachFromAJob(t *testing.T) {
	h := fixture.NewScreenHost(t, allowBash, fakemodel.Bash(server), fakemodel.Say("It is up."))
	screen := fixture.OpenScreen(t, h, "--prompt", "start it")
	screen.Expect("It is up.", fixture.AtRest)
	screen.Type("\x04")
	screen.Expect("Still running in the background", "ends 1 background job", "Detach", fixture.AwaitsKey)
	screen.Type("3\r")
	screen.Expect("The session goes on")
	if !serverLives(h) {
		t.Errorf("the job has ended:\n%s", screen.Text())
	}
}

func TestQuitDoesNotAskAboutAJobThatHasEnded(t *testing.T) {
	h := testkit.NewHost(t, allowBash,
		fakemodel.Bash(server), fakemodel.Call("job", `{"id": 1, "stop": true}`), fakemodel.Say("It is down."))
	term, _ := fixture.OnDumbTerminal(t, h)
	term.Expect("%> ")
	term.Type("try it\n")
	term.Expect("It is down.")
	term.Expect("%> ")
	term.Type("/quit\n")
	if code := term.Wait(); code != 0 || strings.Contains(term.Output(), "Ended with") {
		t.Errorf("exit %d:\n%s", code, term.Output())
	}
}

func TestRunNamesTheJobsThatItEnds(t *testing.T) {
	for _, format := range []string{"default", "json"} {
		h := testkit.NewHost(t, allowBash, fakemodel.Bash(server))
		out := h.Run("run", "--format", format, "start it")
		named := strings.Contains(out.Stderr, "Ended with the session: job 1 ("+server+")")
		if out.Code != 0 || !named || serverLives(h) {
			t.Errorf("%s: %+v", format, out)
		}
	}
}
