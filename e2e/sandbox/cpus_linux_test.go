package sandbox

import (
	"runtime"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fixture"
)

// cpusScript chooses CPUs for a child that opens files so fast that the broker shares a CPU with it.
const cpusScript = `
import os, time
cpus = sorted(os.sched_getaffinity(0))
child = os.fork()
while child == 0:
    os.close(os.open("/etc/passwd", os.O_RDONLY))
lost = 0
for i in range(300):
    time.sleep(0.001)
    chosen = {cpus[i % 2]}
    os.sched_setaffinity(child, chosen)
    time.sleep(0.001)
    lost += os.sched_getaffinity(child) != chosen
os.kill(child, 9)
print("lost", lost, "choices")
`

func TestABusyProcessKeepsTheCPUsThatAreChosenForIt(t *testing.T) {
	fixture.NeedSupervisor(t)
	if runtime.NumCPU() < 2 {
		t.Skip("with one CPU there is nothing to choose")
	}
	h := testkit.NewHost(t, `{}`)
	h.Write("cpus.py", cpusScript)
	out := h.Run("exec", testkit.Need(t, "python3"), "cpus.py")
	testkit.Contains(t, out.Stdout+out.Stderr, "lost 0 choices")
}
