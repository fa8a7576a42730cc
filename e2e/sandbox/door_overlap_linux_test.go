package sandbox

import (
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestOverlappingUnconfinedSudosAreAllHungUp(t *testing.T) {
	const (
		config = `{"permission": {"bash": {"*": "allow", "sudo chroot *": "allow"}}}`
		line   = `for n in 1 2 3; do sudo chroot --skip-chdir / sh leave $n & done; wait`
	)
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		t.Run(sig.String(), func(t *testing.T) {
			h := fixture.NewSudoHost(t, "oncall", noPassword+", !use_pty", config,
				fakemodel.Bash(line), fakemodel.Hang(make(chan struct{}, 1)))
			h.Write("leave", `sleep 600 & echo $! >pid$1; wait`)
			cmd := h.Ambit("", "run", "go")
			testkit.Must(t, cmd.Start())
			var pids []int
			for _, name := range []string{"pid1", "pid2", "pid3"} {
				pids = append(pids, testkit.PidIn(t, h.Host, name))
			}
			testkit.Must(t, cmd.Process.Signal(sig))
			for _, pid := range pids {
				testkit.AwaitEnd(t, pid)
			}
			_ = cmd.Wait() // It was interrupted or killed.
		})
	}
}

func TestUnconfinedSudosInTurnNeedOnePassword(t *testing.T) {
	const config = `{"permission": {"bash": {"*": "allow", "sudo *": "allow", "sudo chroot *": "allow"}}}`
	h := fixture.NewSudoHost(t, "oncall", "Defaults !use_pty", config,
		fakemodel.Bash("sudo true && sudo chroot / true && sudo chroot / true && sudo id"))
	term := h.Attended()
	term.Expect(fixture.PasswordPrompt)
	term.Type(fixture.SudoPassword + "\n")
	prompts := func() int { return strings.Count(term.Output(), fixture.PasswordPrompt) }
	over := func() bool { return strings.Contains(term.Output(), "finished") || prompts() > 1 }
	testkit.Eventually(t, over, term.Output)
	if prompts() > 1 {
		t.Fatalf("it asked again:\n%s", term.Output())
	}
	h.WasTold("uid=0")
}
