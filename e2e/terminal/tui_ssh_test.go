package terminal

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fixture"
)

// The server has a network, an /etc, a /run and a /var/log of its own.
func TestTUIIncidentOverSSH(t *testing.T) {
	t.Parallel()
	sshd := testkit.Need(t, "/usr/sbin/sshd")
	for _, program := range []string{"ssh", "ssh-keygen", "unshare", "mount", "tmux"} {
		testkit.Need(t, program)
	}
	if os.Geteuid() != 0 {
		testkit.Lacks(t, "a private sshd needs root")
	}
	if !testkit.InNetns(t) {
		return
	}
	h := testkit.NewHost(t, asksForAll)
	h.Env = append(h.Env, "TERM=xterm-256color")
	for name, content := range map[string]string{
		"passwd":        "root:*:0:0::$ROOT/home:/bin/sh\nsshd:*:999:999::/run/sshd:/bin/false\n",
		"group":         "root:x:0:\nsshd:x:999:\n",
		"nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
		"sshd_config": "ListenAddress 127.0.0.1:2222\nHostKey $ROOT/host\nAuthorizedKeysFile $ROOT/key.pub\n" +
			"StrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nPidFile none\n",
	} {
		h.Write("../etc/"+name, content)
	}
	h.Shell(`cd ..; ssh-keygen -qt ed25519 -N '' -f host; ssh-keygen -qt ed25519 -N '' -f key
		echo "[127.0.0.1]:2222 $(cat host.pub)" > known; cp -a /etc/ld.so.cache etc`)
	server := exec.Command("unshare", "--mount", "--propagation", "private", "sh", "-ec",
		`mount --bind etc /etc; mount -t tmpfs none /var/log; mount -t tmpfs none /run; mkdir -m 755 /run/sshd; `+
			`exec "$0" -De -f /etc/sshd_config`, sshd)
	server.Dir, server.Env = h.Root, h.Env
	testkit.OnTerminal(t, server).Expect("Server listening")

	connect := func(args ...string) *testkit.Screen {
		client := exec.Command("ssh", "-tt", "-F", "/dev/null", "-p", "2222", "-i", "key", "-o", "IdentitiesOnly=yes",
			"-o", "UserKnownHostsFile=known",
			"root@127.0.0.1", "cd "+h.Project+" && "+testkit.Binary()+" "+strings.Join(args, " "))
		client.Dir, client.Env = h.Root, h.Env
		s := testkit.OnScreen(t, client)
		s.Expect(fixture.StatusShown)
		return s
	}
	anIncident(t, h, connect, func(s *testkit.Screen) {
		if err := syscall.Kill(panePid(t, s), syscall.SIGKILL); err != nil { // it gets to say no goodbye
			t.Fatal(err)
		}
	})
}
