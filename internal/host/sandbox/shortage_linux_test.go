package sandbox_test

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAKilledSupervisorLeavesNothing(t *testing.T) {
	// One process is in another session, and one ignores the signals that ask it to end.
	const script = `(setsid sleep 600 & echo $! >pids); (trap '' TERM HUP; sleep 600 & echo $! >>pids)
echo $PPID $$ >>pids; mv pids ready; exec sleep 600`
	check := func(t *testing.T, r *rig, unconfined bool) {
		t.Parallel()
		failure := make(chan error, 1)
		go func() { failure <- only(r.try(script, unconfined)) }()
		var pids []string
		for ; len(pids) == 0 && len(failure) == 0; time.Sleep(5 * time.Millisecond) {
			text, _ := os.ReadFile(r.root + "/ready")
			pids = strings.Fields(string(text))
		}
		if len(pids) != 4 {
			t.Fatal(pids, <-failure)
		}
		must(syscall.Kill(got(strconv.Atoi(pids[2])), syscall.SIGKILL))
		if err := <-failure; err == nil || !strings.Contains(err.Error(), "supervisor ended (signal: killed)") {
			t.Errorf("the error is %v", err)
		}
		for _, pid := range pids {
			if _, err := os.Stat("/proc/" + pid); err == nil {
				t.Errorf("of %v, %s is left", pids, pid)
			}
		}
	}
	for _, rung := range rungs(t, "full", "no ptrace", "Landlock alone", "text only") {
		t.Run(rung.name, func(t *testing.T) { check(t, newRig(t, rung.host, allowAll), false) })
	}
	t.Run("unconfined", func(t *testing.T) { check(t, newRig(t, bare(), allowAll), true) })
}

func TestTheCommandIsKilledFirstWhenMemoryRunsOut(t *testing.T) {
	ours := strings.TrimSpace(string(got(os.ReadFile("/proc/self/oom_score_adj"))))
	for _, rung := range rungs(t, "full", "Landlock alone", "text only") {
		r := newRig(t, rung.host, allowAll)
		for range 2 { // the second has a used supervisor
			r.works("cat /proc/self/oom_score_adj", "1000")
		}
		if !rung.host.Supervise { // which would hide the supervisor's
			r.works("until [ $(</proc/$PPID/oom_score_adj) = "+ours+" ]; do sleep 0.01; done", "")
		}
	}
}
