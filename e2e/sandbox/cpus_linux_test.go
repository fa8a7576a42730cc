package sandbox

import (
	"runtime"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fixture"
)

// cpusScript chooses CPUs for a process that opens file after file. Its arguments come before that one's command line.
const cpusScript = `
import os, subprocess, sys, time
cpus = sorted(os.sched_getaffinity(0))
busy = "import os\nprint(os.getpid(), flush=True)\nwhile True: os.close(os.open('/etc/passwd', os.O_RDONLY))"
child = subprocess.Popen(sys.argv[1:] + [sys.executable, "-c", busy], stdout=subprocess.PIPE)
pid, lost = int(child.stdout.readline()), 0
for i in range(200):
    os.sched_setaffinity(pid, cpus)
    time.sleep(0.002)
    chosen = {cpus[i % 2]}
    os.sched_setaffinity(pid, chosen)
    time.sleep(0.001)
    lost += os.sched_getaffinity(pid) != chosen
os.kill(pid, 9)
child.wait()
print("lost", lost, "choices")
`

// Holding a caller to the broker's CPU makes opens quicker, but giving its CPUs back can undo another's choice.
func TestABusyProcessKeepsTheCPUsThatAreChosenForIt(t *testing.T) {
	fixture.NeedSupervisor(t)
	if runtime.NumCPU() < 2 {
		t.Skip("with one CPU there is nothing to choose")
	}
	h, python := testkit.NewHost(t, `{}`), testkit.Need(t, "python3")
	h.Write("cpus.py", cpusScript)
	inside := h.Run("exec", python, "cpus.py")
	testkit.Contains(t, inside.Stdout+inside.Stderr, "lost 0 choices")
	cmd := h.Command("exec", "--")
	cmd.Path, cmd.Args = python, append([]string{python, "cpus.py", cmd.Path}, cmd.Args[1:]...)
	outside := testkit.Finish(t, cmd)
	testkit.Contains(t, outside.Stdout+outside.Stderr, "lost 0 choices")
}
