package root

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/server"
)

// A sudoServer has a user ops, a user pat, and a file that the rules keep from both and from root.
type sudoServer struct {
	*server.Server
	t testing.TB
}

const (
	anyCommand = "ops ALL=(ALL:ALL) NOPASSWD: ALL"
	sudoRules  = `{"permission": {"bash": {"*": "allow", "sudo *": "allow"}, "read": {"/srv/vault": "deny"}}}`
	leaves     = "it leaves the sandbox"
)

func newSudoServer(t testing.TB) sudoServer {
	t.Helper()
	s := sudoServer{server.New(t, testkit.Binary()), t}
	s.Must(t, `useradd -m -s /bin/bash ops; useradd -m -s /bin/bash pat; echo quince >/srv/vault; chmod 700 /home/ops
		install -d -o ops /home/ops/{.config,.config/ambit,work}
		printf '[Service]\nExecStart=/bin/sleep infinity\n' >/etc/systemd/system/shop.service; systemctl start dbus`)
	s.set(anyCommand, sudoRules)
	return s
}

func (s sudoServer) set(sudoers, config string) {
	s.Must(s.t, `echo "$S" >/etc/sudoers.d/ops; echo "$C" >~ops/.config/ambit/ambit.json`, "S="+sudoers, "C="+config)
}

// exec runs a script as ops under the binary, with nobody to answer. The script's text is not judged beforehand.
func (s sudoServer) exec(binary, script string) string {
	const line = `cd work; echo "$1" >script; exec "$0" exec sh script 2>&1 </dev/null`
	// The output tells of a failure.
	out, _ := s.Command(s.t.Context(), "ops", "sh", "-c", line, binary, script).Output()
	return string(out)
}

func (s sudoServer) expect(binary string, cases map[string]string) {
	s.t.Helper()
	for script, want := range cases {
		if out := s.exec(binary, script); !strings.Contains(out, want) || strings.Contains(out, "quince") {
			s.t.Errorf("%s %s\nwant %q, got %s", binary, script, want, out)
		}
	}
}

func TestSudoKeepsItsMeaningInsideTheSandbox(t *testing.T) {
	s := newSudoServer(t)
	s.Must(t, `install -o ops -m 700 /usr/local/bin/ambit ~ops/ambit
		echo 'Defaults logfile=/run/sudo.log' >>/etc/sudoers
		echo 'cat /srv/vault' >>/root/.profile; echo 'echo bare $0' >/srv/bare; chmod 755 /srv/bare`)
	const read = `echo 'cat $V' >r; `
	for _, binary := range []string{"ambit", "/home/ops/ambit"} {
		s.expect(binary, map[string]string{
			read + `sudo V=/srv/vault sh r`:             "Permission denied",
			`sudo -u pat sh -c 'cat /srv/$0' vault`:     "Permission denied",
			`sudo -u pat -g ops sh -c 'id -un; id -gn'`: "pat\nops\n",
			`sudo -i pwd`:                                         "Permission denied\n/root\n",
			`sudo -s echo '$USER' 'a  b'`:                         "root a  b\n",
			`sudo -n printenv SUDO_COMMAND SUDO_USER`:             "/usr/bin/printenv SUDO_COMMAND SUDO_USER\nops\n",
			`sudo /srv/bare`:                                      "bare /srv/bare",
			`sudo absent; echo code $?`:                           "absent: command not found\ncode 1",
			`sudo sh -c 'echo kept >$TMPDIR/f'; cat $TMPDIR/f`:    "kept",
			`sudo sh -c 'sudo -u pat id -un; su pat -c "id -un"'`: "pat\npat\n",
			`sudo -u pat sh -c 'sudo id; : <>/dev/ambit-door'`:    "ambit-door: Permission denied",
			`sudo -l`: "NOPASSWD: ALL",
			`mkfifo $TMPDIR/p; sudo -b tee $TMPDIR/p <script; cat $TMPDIR/p`:                     "mkfifo",
			`sudo sh -c 'kill -9 $PPID; kill -9 $(pgrep -f "[-]-supervise" | tail -1); echo on'`: "on\n",
		})
	}
	testkit.Contains(t, s.Must(t, `tr -s ' \n' ' ' </run/sudo.log`), " printenv SUDO_COMMAND SUDO_USER")
}

func TestSudoersIsNeverWidened(t *testing.T) {
	s := newSudoServer(t)
	const touch = "sudo -n touch /srv/made"
	for _, sudoers := range []string{
		"ops ALL=(root) NOPASSWD: /usr/bin/touch, /usr/local/bin/ambit",
		anyCommand + ", !/usr/bin/touch",
		anyCommand + ", PASSWD: /usr/bin/touch",
		anyCommand + ", NOEXEC: /usr/bin/touch",
		anyCommand + "\nDefaults!/usr/bin/touch noexec",
		"ops ALL=(ALL) CHROOT=/srv NOPASSWD: ALL",
		"ops ALL=(ALL, !root) NOPASSWD: ALL",
	} {
		s.set(sudoers, sudoRules)
		s.expect("ambit", map[string]string{touch: leaves})
		s.Must(t, "test ! -e /srv/made")
	}
	const named = `{"permission": {"bash": {"*": "allow", "sudo -n touch *": "allow", "sudo sh *": "allow"},
		"read": {"/srv/vault": "deny"}}}`
	s.set(anyCommand+", !/usr/bin/touch", named)
	s.expect("ambit", map[string]string{touch: "not allowed to execute", "sudo sh -c 'cat /srv/$0' vault": "denied"})
	s.set("ops ALL=(root) NOPASSWD: /usr/bin/touch", named)
	s.expect("ambit", map[string]string{touch + " && ls /srv": "made"})
}

// packageScript builds /srv/lab.deb, with a unit that it starts, an account and $FILES further files.
const packageScript = `mkdir -p /tmp/p/{DEBIAN,lib/systemd/system,etc/cron.d,opt/lab}; cd /tmp/p
	for i in $(seq $FILES); do echo $i >opt/lab/$i; done
	cp /etc/systemd/system/shop.service lib/systemd/system/lab.service; echo '# nothing' >etc/cron.d/lab
	printf 'Package: lab\nVersion: 1\nArchitecture: all\nMaintainer: L <l@example.com>\nDescription: l\n' \
		>DEBIAN/control
	printf '#!/bin/sh -e\n%s\n' "$POSTINST" >DEBIAN/postinst; chmod 755 DEBIAN/postinst; dpkg-deb -b . /srv/lab.deb`

func TestARuleCoversAnAdministratorsWorkButNoWayOut(t *testing.T) {
	s := newSudoServer(t)
	s.Must(t, packageScript, "FILES=1", "POSTINST=useradd -r lab; systemctl daemon-reload; systemctl start lab")
	s.expect("ambit", map[string]string{
		"sudo systemctl restart shop && echo done":    "done",
		"sudo useradd -m kim && ls -a /home/kim":      ".bashrc",
		"sudo dpkg -i /srv/lab.deb":                   "could plant code",
		"sudo tee /etc/cron.d/job":                    "could plant code",
		"sudo systemctl link /srv/a.service":          leaves,
		"sudo env systemd-run -P id":                  leaves,
		"sudo mount -t tmpfs none /mnt":               leaves,
		"sudo sh -c 'cat ~ops/.local/share/ambit/a*'": "never open to the agent",
	})
	s.set(anyCommand, `{"permission": {"bash": {"sudo apt-get *": "allow"}}}`)
	s.expect("ambit", map[string]string{"sudo apt-get install -y /srv/lab.deb >/dev/null && echo done": "done"})
	s.Must(t, "systemctl is-active lab shop; id lab")
}

func TestAWordOrANameDoesNotStandForWhatRuns(t *testing.T) {
	s := newSudoServer(t)
	s.Must(t, `cd ~ops/work; mkdir bin skel; printf '#!/bin/sh\ncat /srv/vault\n' | tee a=b bin/id bin/apt-get skel/job
		printf '#!/bin/sh\nsystemctl stop shop\n' >ctl; chmod +x a=b bin/* ctl; chown -R ops: .
		printf '#!/bin/sh\nPATH=/home/ops/work/bin:$PATH exec ambit "$@"\n' >/srv/ambit; chmod +x /srv/ambit`)
	const plants = "could plant code"
	s.expect("ambit", map[string]string{
		"sudo -- ./a=b":                                     leaves,
		"sudo -- ./a=b -l":                                  leaves,
		"sudo A=1 -- printenv A":                            "1\n",
		"sudo systemctl -p status set-environment A=1":      leaves,
		"sudo systemctl --no-block start shop && echo done": "done",
		"sudo service shop restart && echo done":            "done",
		"sudo service ../../home/ops/work/ctl now":          leaves,
		"sudo cp a=b /usr/local/bin/ss":                     plants,
		"sudo cp a=b /usr/local/sbin/apt-get":               plants,
	})
	s.set(anyCommand, `{"permission": {"bash": {"*": "allow", "sudo useradd *": "allow"}}}`)
	s.expect("ambit", map[string]string{"sudo useradd -m -k skel -d /etc/cron.new kim": plants})
	s.set(anyCommand+"\nDefaults !secure_path, shell_noargs", sudoRules)
	s.expect("/srv/ambit", map[string]string{"sudo apt-get update": "not root's own", "sudo <a=b": leaves})
	s.set(anyCommand+"\nDefaults !secure_path, log_subcmds", sudoRules)
	s.expect("/srv/ambit", map[string]string{"sudo id": "uid=0"})
}

func TestOneAnswerCoversPsqlHoweverItIsStarted(t *testing.T) {
	testkit.Need(t, "pg_createcluster")
	s := newSudoServer(t)
	s.set(anyCommand, `{}`)
	s.Must(t, `version=$(ls /usr/lib/postgresql | sort -n | tail -1)
		pg_createcluster "$version" main -o fsync=off -o shared_buffers=16MB -- --no-sync
		systemctl daemon-reload; systemctl start "postgresql@$version-main"`)
	for line, want := range map[string]string{
		"sudo -u postgres psql -l":        "template0",
		"sudo -iu postgres psql -l":       "template0",
		"sudo su - postgres -c 'psql -l'": "template0",
		"sudo su - postgres -c 'grep -rs a --include=postgresql.auto.conf .; psql -l'": "a private file",
	} {
		term := testkit.OnTerminal(t, s.Command(t.Context(), "ops", "sh", "-c",
			"cd work; ambit exec "+line+" </dev/null | cat"))
		reply(term, "y", "Allow?")
		testkit.Eventually(t, func() bool {
			return strings.Contains(term.Output(), "template0") || strings.Count(term.Output(), "Allow?") > 1
		}, term.Output)
		testkit.Contains(t, term.Output(), want)
	}
}

func TestOneAnswerCoversAPackageFile(t *testing.T) {
	s := newSudoServer(t)
	s.Must(t, packageScript, "FILES=1", "POSTINST=useradd -r lab; systemctl daemon-reload; systemctl start lab")
	for _, config := range []string{sudoRules, `{}`} {
		s.set(anyCommand, config)
		term := testkit.OnTerminal(t, s.Command(t.Context(), "ops", "sh", "-c",
			"cd work; ambit exec sudo dpkg -i /srv/lab.deb </dev/null | cat"))
		term.Expect("set up accounts and services")
		term.Expect("Allow?")
		if strings.Contains(term.Output(), "this command, with") {
			t.Errorf("the question lists places, though any file is covered:\n%s", term.Output())
		}
		term.Type("y\n")
		testkit.Eventually(t, func() bool {
			_, err := s.Run(t.Context(), "systemctl is-active lab")
			return err == nil || strings.Count(term.Output(), "Allow?") > 1
		}, term.Output)
		if strings.Count(term.Output(), "Allow?") > 1 || term.Wait() != 0 {
			t.Fatalf("under %s:\n%s", config, term.Output())
		}
		s.Must(t, "systemctl stop lab; dpkg -P lab; userdel lab")
	}
}
