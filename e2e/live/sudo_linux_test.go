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
	for user, asRoot := range map[string]string{"root": descends, "oncall": stranger} {
		t.Run(user, func(t *testing.T) {
			h := fixture.NewSudoHost(t, user, "Defaults !authenticate, !use_pty", fixture.SudoAllowed,
				fakemodel.Bash("sudo python3 connect.py"),
				fakemodel.Bash("sudo -u "+user+" python3 connect.py"),
				fakemodel.Bash("sudo -u "+user+" sh -c 'python3 connect.py orphan | cat'"))
			h.Write("connect.py", connect)
			cmd := h.Ambit("export TERM=dumb", "--prompt", "go")
			term := terminal{testkit.OnTerminal(t, cmd), t, cmd}
			term.Expect("finished")
			term.Expect("> ")
			term.Type("/quit\n")
			term.exits(0)
			h.WasTold(asRoot, descends, descends)
			if told := strings.Join(h.Told(), "\n"); strings.Contains(told, "ses_") {
				t.Errorf("a command was greeted:\n%s", told)
			}
		})
	}
}
