package sickhost

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// runLimited runs ambit under a limit of prlimit's, as a user who has no other process.
func runLimited(t *testing.T, h *testkit.Host, limit string, args ...string) testkit.Outcome {
	t.Helper()
	if os.Geteuid() != 0 {
		testkit.Lacks(t, "only root can run ambit as a user of its own")
	}
	user := fmt.Sprint(3_000_000 + os.Getpid())
	h.Shell(fmt.Sprintf("chmod 755 ../..; cp %s ../ambit; chown -R %s ..", testkit.Binary(), user))
	cmd := exec.CommandContext(t.Context(), testkit.Need(t, "setpriv"), append([]string{
		"--reuid", user, "--regid", user, "--clear-groups", testkit.Need(t, "prlimit"), limit, h.Root + "/ambit",
	}, args...)...)
	cmd.Dir, cmd.Env = h.Project, h.Env
	return testkit.Finish(t, cmd)
}

func TestTheProcessLimitStopsOnlyTheCommand(t *testing.T) {
	fixture.NeedSupervisor(t)
	const flood = `for i in {1..300}; do sleep 600 & echo $! >>pids; done; wait`
	h := testkit.NewHost(t, `{"permission": "allow"}`,
		fakemodel.Call("bash", `{"command": "`+flood+`", "timeout": 2500}`),
		fakemodel.Bash(`for pid in $(<pids); do if [ -e /proc/$pid ]; then echo left; fi; done; echo looked`),
		fakemodel.Call("bash", `{"command": "`+flood+`", "background": true}`),
		fakemodel.Call("job", `{"id": 1, "wait": 2000}`),
		fakemodel.Bash("echo crowded"),
		fakemodel.Call("job", `{"id": 1, "stop": true}`),
		fakemodel.Bash("echo again"), fakemodel.Say("done"))
	if out := runLimited(t, h, "--nproc=200", "run", "go"); out.Code != 0 {
		t.Fatalf("%+v", out)
	}
	told := h.Told()
	testkit.Contains(t, told[0], "stopped after 2.5s", "fork: retry")
	testkit.Contains(t, told[4], "the limit on processes is reached")
	if strings.TrimSpace(told[1]) != "looked" || strings.TrimSpace(told[6]) != "again" {
		t.Errorf("%q", told)
	}
}

func TestAShortageOfDescriptorsIsExplained(t *testing.T) {
	fixture.NeedSupervisor(t)
	var steps []fakemodel.Step
	for i := range 10 {
		steps = append(steps, fakemodel.Call("bash", fmt.Sprintf(`{"command": "sleep 60%d", "background": true}`, i)))
	}
	steps = append(steps, fakemodel.Call("job", `{"id": 1, "stop": true}`), fakemodel.Bash("echo again"),
		fakemodel.Say("done"))
	h := testkit.NewHost(t, `{"permission": "allow"}`, steps...)
	if out := runLimited(t, h, "--nofile=48", "run", "go"); out.Code != 0 {
		t.Fatalf("%+v", out)
	}
	testkit.Contains(t, h.Told()[9], "ulimit -n")
	testkit.Contains(t, h.Told()[11], "again")
}

func TestALineOfAnyAllowedLengthRuns(t *testing.T) {
	for _, lines := range []int{1200, 1320, 2600} {
		text := strings.Repeat(strings.Repeat("é", 48)+"$\"\\\n", lines)
		arguments, err := json.Marshal(map[string]string{
			"command": "cat >long <<'E'\n" + text + "E\necho $# $LINENO; exit 3",
		})
		testkit.Must(t, err)
		h := testkit.NewHost(t, `{"permission": "allow"}`, fakemodel.Call("bash", string(arguments)),
			fakemodel.Say("done"))
		h.Run("run", "go")
		testkit.Contains(t, h.Told()[0], fmt.Sprintf("0 %d\n(exit code 3)", lines+3))
		if h.Read("long") != text {
			t.Errorf("%d lines were changed on the way", lines)
		}
	}
}

func TestOnlyExecPassesDescriptorsOn(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": {"*": "allow", "unconfined": "allow"}}`,
		fakemodel.Bash("echo leaked >&7 || echo closed"), fakemodel.Say("done"))
	h.Write("input", "read\n")
	run := func(script string) string {
		cmd := exec.CommandContext(t.Context(), "bash", "-ec", script, testkit.Binary())
		cmd.Dir, cmd.Env = h.Project, h.Env
		out := testkit.Finish(t, cmd)
		return out.Stdout + out.Stderr
	}
	for _, flag := range []string{"", "--unconfined"} {
		testkit.Contains(t,
			run(`$0 exec `+flag+
				` -- bash -c 'cat <&3 >&7; echo named >>/dev/fd/4' 3<input 4>four 7>seven; cat seven four`),
			"read\nnamed\n")
	}
	testkit.Contains(t, run(`for i in {1..300}; do exec {last}<input; done; $0 exec -- bash -c "cat <&$last"`),
		"read\n")
	testkit.Contains(t, run(`exec 200<input; ulimit -n 100; $0 exec -- true || true`), "would inherit descriptor",
		"ulimit -n")
	run(`$0 run go 7>seven`)
	testkit.Contains(t, h.Told()[0], "closed")
}
