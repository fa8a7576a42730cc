package live

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func TestADiskWithNoRoomForASocket(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	h := testkit.NewHost(t, asks, fakemodel.Bash("touch made"))
	h.Shell("mkdir -p ~/.local/share; mount -t tmpfs -o ro none ~/.local/share; mount -t tmpfs none /var/tmp")
	defer h.Shell("umount -l ~/.local/share")
	term := open(t, h, "--prompt", "go")
	term.Expect("Allow?")
	term.hangUp()
	again := open(t, h, "-c")
	again.Expect("Allow?")
	again.Type("y\n")
	again.Expect("DONE")
	again.Type("/quit\n")
	again.exits(0)
	h.Shell(`test -e made -a -z "$(find /var/tmp -type s)"`)
}

// asStranger is ambit in line mode, as a user who has no other process, under a limit of processes.
func asStranger(t *testing.T, h *testkit.Host, uid int, limit string, args ...string) terminal {
	if os.Geteuid() != 0 {
		testkit.Lacks(t, "changing user needs root")
	}
	h.Shell(`chmod 755 .. ../..`)
	script := `chown "$0" "$(tty)"; chown -R "$0" ..; exec setpriv --reuid "$0" prlimit --nproc=` + limit + ` "$@"`
	cmd := exec.Command("sh", append([]string{"-c", script, strconv.Itoa(uid), testkit.Binary()}, args...)...)
	h.Env = append(h.Env, "TERM=dumb", "GOMAXPROCS=2")
	cmd.Dir, cmd.Env = h.Project, h.Env
	return terminal{testkit.OnTerminal(t, cmd), t, cmd}
}

func TestWithNoRoomForAProcessTheSessionStillWorks(t *testing.T) {
	h := newHost(t, asks)
	term := asStranger(t, h, 61501, "45", "--prompt", "go")
	term.Expect("cannot outlive its terminal")
	term.Expect("DONE")
	term.Type("/detach\n")
	term.Expect("cannot go on without its terminal")
	term.signal(syscall.SIGHUP)
	term.exits(130, "To go on: ambit -s")
}

func TestNotEvenRootJoinsAnotherUsersSession(t *testing.T) {
	testkit.Need(t, "python3")
	h := newHost(t, asks, fakemodel.Bash("touch made"))
	asStranger(t, h, 61502, "1000", "--prompt", "go").Expect("Allow?")
	got := h.Shell(`cd ~/.local/share/ambit/live; python3 -c 'import socket, sys
s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); print(s.makefile().read())' *`)
	if !strings.Contains(got, "admits only the user who started it") || strings.Contains(got, "ses_") {
		t.Fatalf("root was told: %s", got)
	}
}
