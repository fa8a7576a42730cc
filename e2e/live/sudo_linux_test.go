package live

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// connect prints the session's greeting. With an argument, it first leaves its parent and its process session.
const connect = `import glob, os, socket, sys
if len(sys.argv) > 1:
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    os.setsid()
    while os.getppid() == parent:
        pass
os.chdir("$ROOT/home/.local/share/ambit/live")
s = socket.socket(socket.AF_UNIX)
s.connect(glob.glob("*")[0])
print(s.makefile().readline())
`

func TestNoCommandBeneathSudoReachesItsSession(t *testing.T) {
	fixture.NeedSupervisor(t)
	testkit.Need(t, "python3")
	const descends, stranger = "ambit started it", "admits only the user who started it"
	const barred = "a command cannot reach a live session"
	const mayLeave = `{"permission": {"bash": "allow", "unconfined": "allow"}}`
	for name, c := range map[string]struct {
		user, config   string
		bash           func(string) fakemodel.Step
		asRoot, asUser string
	}{
		"root":              {"root", fixture.SudoAllowed, fakemodel.Bash, barred, barred},
		"oncall":            {"oncall", fixture.SudoAllowed, fakemodel.Bash, barred, barred},
		"root-unconfined":   {"root", mayLeave, fakemodel.UnconfinedBash, descends, descends},
		"oncall-unconfined": {"oncall", mayLeave, fakemodel.UnconfinedBash, stranger, descends},
	} {
		t.Run(name, func(t *testing.T) {
			h := fixture.NewSudoHost(t, c.user, "Defaults !authenticate, !use_pty", c.config,
				c.bash("sudo python3 connect.py"),
				c.bash("sudo -u "+c.user+" python3 connect.py"),
				c.bash("sudo -u "+c.user+" sh -c 'python3 connect.py orphan | cat'"))
			h.Write("connect.py", connect)
			cmd := h.Ambit("export TERM=dumb", "--prompt", "go")
			term := terminal{testkit.OnTerminal(t, cmd), t, cmd}
			term.Expect("finished")
			term.Expect("> ")
			term.Type("/quit\n")
			term.exits(0)
			h.WasTold(c.asRoot, c.asUser, c.asUser)
			if told := strings.Join(h.Told(), "\n"); strings.Contains(told, "ses_") {
				t.Errorf("a command was greeted:\n%s", told)
			}
		})
	}
}
