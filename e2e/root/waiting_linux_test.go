package root

import (
	"testing"

	"ambit/internal/testkit"
)

// twoSudos prints "same" if one supervisor serves both.
const twoSudos = `a=$(sudo sh -c 'echo $PPID'); test $a = $(sudo sh -c 'echo $PPID') && echo same; `

func TestAWaitingSupervisorRunsEachCommandAsItsOwnSudoWould(t *testing.T) {
	s := newSudoServer(t)
	s.Must(t, `install -o ops -m 700 /usr/local/bin/ambit ~ops/ambit; install -d -m 700 -o ops ~ops/work/closed
		echo 'echo bare in $PWD' >/srv/bare; chmod 755 /srv/bare`)
	const awaitNoSudo = `timeout 20 sh -c 'while pgrep -x sudo; do :; done' >/dev/null`
	for _, binary := range []string{"ambit", "/home/ops/ambit"} {
		for script, want := range map[string]string{
			`cd /srv; sudo ./bare; cd /usr; sudo pwd`:   "bare in /srv\n/usr\n",
			`sudo A=1 true; sudo printenv A || echo no`: "no\n",
			`sudo sh -c 'cat /srv/$0' vault | wc -c`:    "cat: /srv/vault: Permission denied",
			`sudo absent; sudo sh -c 'exit 7'; echo $?`: "sudo: absent: command not found\n7\n",
			`sudo -u pat id -un; id -un; sudo id -un`:   "pat\nops\nroot\n",
			awaitNoSudo + ` && echo reaped`:             "reaped\n",
		} {
			testkit.Contains(t, s.exec(binary, twoSudos+script), "same\n", want)
		}
		const inClosedFolder = `cd /; sudo -u pat true; cd ~/work/closed; sudo -u pat sh -c 'readlink /proc/$$/cwd'`
		testkit.Contains(t, s.exec(binary, inClosedFolder), "/work/closed\n")
	}
	s.Must(t, "! pgrep -f [a]mbit-supervisor")
}

func TestAWaitingSupervisorIsNotUsedOnceItsAccountHasChanged(t *testing.T) {
	s := newSudoServer(t)
	s.set(anyCommand, `{"permission": {"*": "allow", "bash": {"*": "allow", "sudo *": "allow"}}}`)
	s.Must(t, "groupadd shop; mkdir /etc/security/limits.d -p; echo 'pat soft nofile 700' >/srv/limit")
	const asPat = `cd /; sudo -u pat true; `
	s.expect("ambit", map[string]string{
		asPat + `sudo usermod -aG shop pat; sudo -u pat id -Gn`:                                   "pat shop\n",
		asPat + `sudo cp /srv/limit /etc/security/limits.d/a.conf; sudo -u pat sh -c 'ulimit -n'`: "700\n",
	})
}

func TestAWaitingSupervisorRunsNothingThatSudoRefuses(t *testing.T) {
	s := newSudoServer(t)
	// A locked account is refused, and sudoers stays as it was.
	s.set(anyCommand, `{"permission": {"*": "allow", "bash": {"*": "allow", "sudo *": "allow"}}}`)
	const script = `sudo usermod -e 1 ops; sudo -n touch /srv/made; echo $(pgrep -cu root -f [a]mbit-supervisor) waits`
	testkit.Contains(t, s.exec("ambit", twoSudos+script), "same\n", "account locked", "1 waits")
	s.Must(t, "test ! -e /srv/made")
}

func TestAProgramThatIsNamedThroughProcIsJudgedAsWhatRuns(t *testing.T) {
	s := newSudoServer(t)
	s.set(anyCommand, `{"permission": {"bash": {"*": "allow", "sudo *": "allow", "uname *": "deny"}}}`)
	s.Must(t, `cd ~ops/work; mkdir -p usr/bin; ln -s /usr/bin/uname usr/bin/true; ln -s /proc/self/cwd here
		printf '#!/bin/sh\necho "ran with $1"\n' >tool; chmod 755 tool`)
	s.expect("ambit", map[string]string{
		`sudo /proc/self/cwd/usr/bin/true`: `"uname *": deny`,
		`sudo here/usr/bin/true`:           `"uname *": deny`,
		`sudo /proc/self/cwd/tool 'a $b'`:  "ran with a $b\n",
		`sudo /dev/stdin c <tool`:          "ran with c\n",
	})
}
