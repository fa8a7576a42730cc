package live

import (
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

const (
	keptFiles = "may be the only copy"
	jobEnded  = "1 background job ended"
)

// withLeftovers returns a terminal whose session has a background job, and a user's file in its TMPDIR.
func withLeftovers(t *testing.T) (*testkit.Host, terminal) {
	h := newHost(t, allows, fakemodel.Bash("mv a.txt $TMPDIR; echo canary; sleep 600 &"))
	h.Shell("mkdir ../tmp")
	h.Env = append(h.Env, "TMPDIR="+h.Root+"/tmp")
	term := open(t, h, "--prompt", "go")
	term.Expect("DONE")
	term.Expect(prompt)
	return h, term
}

func expectNothingUntold(t *testing.T, h *testkit.Host) {
	t.Helper()
	if out := h.Succeed("run", "more").Stderr; strings.Contains(out, keptFiles) || strings.Contains(out, jobEnded) {
		t.Errorf("it was told again:\n%s", out)
	}
}

func TestTheNextStartTellsWhatNobodyHeard(t *testing.T) {
	h, term := withLeftovers(t)
	term.hangUp()
	id, session := awaitState(t, h, "running"), h.LiveSessions()[0]
	testkit.Must(t, syscall.Kill(session, syscall.SIGTERM))
	testkit.AwaitEnd(t, session)
	if kept := h.Shell("cat ~/.local/share/ambit/untold/*"); strings.Contains(kept, "canary") {
		t.Errorf("content was kept in the clear: %s", kept)
	}
	next := open(t, h)
	next.Expect(prompt)
	testkit.Contains(t, next.Output(), id, keptFiles, jobEnded)
	expectNothingUntold(t, h)
}

func TestStopTellsWhatEndedWithTheSession(t *testing.T) {
	h, term := withLeftovers(t)
	term.hangUp()
	out := h.Succeed("session", "stop", awaitState(t, h, "running"))
	testkit.Contains(t, out.Stdout+out.Stderr, keptFiles, jobEnded)
	expectNothingUntold(t, h)
}

func TestWhatQuitHasToldIsNotToldAgain(t *testing.T) {
	h, term := withLeftovers(t)
	term.Type("/quit\n")
	term.Expect("A number")
	term.Type("end\n")
	term.exits(0, keptFiles, "Ended with the session: job 1")
	expectNothingUntold(t, h)
}
