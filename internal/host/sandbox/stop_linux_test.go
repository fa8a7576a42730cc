package sandbox

import (
	"os/exec"
	"testing"
)

// A command can end while its stop is under way. The supervisor's children are then those of its next command.
func TestAStopThatComesLateReachesNoProcess(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "600")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() })
	j := &job{gone: make(chan struct{})}
	if reached, _ := j.signalAll(0); !reached {
		t.Error("a running command's process was not reached")
	}
	close(j.gone)
	if reached, _ := j.signalAll(0); reached {
		t.Error("a process was reached after the command had gone")
	}
}
