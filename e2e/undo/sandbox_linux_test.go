package undo

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
	"ambit/internal/testkit/server"
)

// opsServer has the users ops, who may do anything through sudo and under the rules, and pat.
func opsServer(t *testing.T) (s *server.Server, asOps func(script string) string) {
	s = server.New(t, testkit.Binary())
	s.Must(t, `useradd -m ops; useradd -m pat; echo 'ops ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops
		for home in /root /home/ops; do mkdir -p $home/{work,.config/ambit}
			echo "$C" >$home/.config/ambit/ambit.json; done
		chown -R ops: /home/ops`, `C={"permission": {"*": "allow", "bash": {"*": "allow", "sudo *": "allow"}}}`)
	return s, func(script string) string {
		// The output tells of a failure.
		out, _ := s.Command(t.Context(), "ops", "bash", "-c", "cd work; exec 2>&1; "+script).Output()
		return string(out)
	}
}

func TestTheAgentCanNeitherReadNorAlterSavedState(t *testing.T) {
	t.Parallel()
	s, asOps := opsServer(t)
	s.Must(t, `mkdir /mnt/disk; mount -t tmpfs disk /mnt/disk; cd /mnt/disk; echo quince >b; head -c 17M /dev/zero >>b
		touch a
		echo quince | tee /srv/roots /var/tmp/pats >/home/ops/work/own
		chown pat /var/tmp/pats; chown ops ~ops/work/own`)
	asOps(`ambit exec sh -c 'rm own; sudo rm /srv/roots /mnt/disk/a /mnt/disk/b; sudo -u pat rm /var/tmp/pats'`)
	const stores = `/home/ops/.local/share/ambit/undo /var/lib/ambit-undo-* ` +
		`/var/tmp/ambit-undo-* /mnt/disk/.ambit-undo-0`
	const state = `find ` + stores + ` -type f ! -name .used -printf '%p %m %s\n' | sort`
	s.Must(t, `for store in `+stores+`; do grep -rq quince $store; done; find `+stores+` -type f >/srv/files`)
	before := s.Must(t, state)
	s.Must(t, `echo "$S" >/srv/try`, `S=for f in $(cat /srv/files); do
			cat $f; ln $f $TMPDIR/l && cat $TMPDIR/l; echo x >>$f; chmod 666 $f; mv $f $f.moved; rm -f $f
		done
		grep -r quin /mnt/disk; mv /var/lib /var/moved; mv /home/ops/.local /home/ops/moved
		for store in `+stores+`; do mv $store $store.moved; rm -rf $store; done`)
	for _, sudo := range []string{"", "sudo"} {
		out := asOps(`ambit exec -- ` + sudo + ` sh /srv/try`)
		if testkit.Contains(t, out, "never open to the agent"); strings.Contains(out, "quince") {
			t.Errorf("%s read the saved state:\n%s", sudo, out)
		}
	}
	if after := s.Must(t, state); after != before {
		t.Errorf("the saved state was\n%s\nand is\n%s", before, after)
	}
	const walk = `cd /mnt/disk; du -s && find -name x && { grep -r quince .; test $? = 1; } && rm -rf .a* && echo fine`
	testkit.Contains(t, asOps(`ambit exec -- sudo sh -c '`+walk+`'`), "fine")
	asOps(`ambit undo -y`)
	s.Must(t, `test "$(cat ~ops/work/own /srv/roots /var/tmp/pats /mnt/disk/b | grep -ac quince)" = 4`)
}

func TestADeletedFileCannotBeRewrittenThroughItsDescriptor(t *testing.T) {
	d := newDesk(t, openPolicy)
	d.Write("a", "old\n")
	d.says(0, execLine("exec 3<a; rm a; echo new >/proc/self/fd/3; true"), "kept for undo")
	d.says(0, words("undo -y"))
	d.holds("a", "old\n")
}

func TestAFloorOfTheProjectAloneStillLetsChangesBeSaved(t *testing.T) {
	d := newDesk(t, `{"permission": {"bash": "allow", "edit": {"*": "deny", "site/*": "allow"}}}`)
	d.Write("site/a", "old\n")
	d.says(0, execLine("echo new >site/a; mv site/a site/b"))
	d.says(0, words("undo -y"))
	d.holds("site/a", "old\n")
}

func TestAToolchainsCacheIsNoChange(t *testing.T) {
	d := newDesk(t, openPolicy)
	d.says(0, execLine("mkdir -p ~/.cache/go-build/00; echo x >~/.cache/go-build/00/x-a"))
	d.says(1, words("undo -y"), "nothing to undo")
}

func TestACacheHidesNoChangeToAFileFromElsewhere(t *testing.T) {
	d := newDesk(t, openPolicy)
	const entry = " ~/.cache/go-build/00/x-a"
	d.says(0, execLine("mkdir -p ~/.cache/go-build/00"))
	for _, way := range []string{"mv a" + entry, "ln a" + entry, "ln a" + entry + "; rm a"} {
		d.Write("a", "old\n")
		d.says(0, execLine(way+"; echo new >"+entry))
		d.says(0, words("undo -y"))
		d.holds("a", "old\n")
	}
}

func TestARemovedNameLeavesTheLinkCountAsItWouldBare(t *testing.T) {
	d := newDesk(t, openPolicy)
	d.Shell("mkdir d e; echo old >a; echo old >d/p; ln d/p e/q")
	d.says(0, execLine("ln a b && rm a d/p && gzip b e/q"))
	d.says(0, words("undo -y"))
	d.Shell("test d/p -ef e/q -a ! -e b -a $(stat -c %h e/q) = 2")
	d.holds("a", "old\n")
}

func TestOtherNamesThatAreOutOfReachAreNamed(t *testing.T) {
	d := newDesk(t, openPolicy)
	// The search for other names leaves out this folder, and an ephemeral or encrypted part holds no link.
	d.Shell("mkdir ambit-undo-1; echo old >a; ln a ambit-undo-1/b")
	d.says(1, []string{"exec", "--ephemeral", "--check", "false", "sh", "-c", "echo new >a; rm a"},
		"Cannot be undone: a, as it has another name", "the other names of", "a: were not found, and keep the change")
	d.holds("a", "old\n")

	d.Shell("ln a b")
	d.says(0, execLine("rm a"))
	d.Write("b", "later\n")
	d.says(1, words("undo --dry-run"), "the other names of a  were changed later")
	d.says(1, words("undo -y"), "the other names of a  were changed later")
	d.holds("a", "old\n")
	d.holds("b", "later\n")
}

// withBigFiles has files in the project and outside it that are more than the budget.
func withBigFiles(t *testing.T, config, command string) desk {
	d := newDesk(t, config, toolCall(t, "bash", map[string]string{"command": command}), fakemodel.Say("done"))
	d.Write("../home/.config/ambit/ambit.json", `{"storage": {"undo_budget": "1 MiB"}}`)
	d.Shell("mkdir ../out; head -c 2000000 /dev/urandom | tee big big2 >../out/big")
	return d
}

func TestAutoDestroysWhatCannotBeSavedOnlyInTheProject(t *testing.T) {
	d := withBigFiles(t, `{"permission": {"bash": "ask"}}`, "rm big; rm ../out/big")
	d.Run("run", "--auto", "go")
	d.Shell("test ! -e big -a -e ../out/big")
	testkit.Contains(t, d.Told()[0], "only a person can approve", "cannot be undone", "undo budget")
}

func TestARuleLetsWhatCannotBeSavedGoWithANotice(t *testing.T) {
	d := withBigFiles(t, `{"permission": "allow"}`, "rm ../out/big")
	d.Succeed("run", "--auto", "go")
	testkit.Contains(t, d.Told()[0], "Cannot be undone")
	d.says(0, words("exec rm big"), "a change to "+d.Path("big")+" cannot be undone")
	d.Shell("test ! -e big -a ! -e ../out/big")
}

func TestAYesThatDidNotKnowOfTheLossIsAskedOnceMore(t *testing.T) {
	d := withBigFiles(t, `{"permission": {"bash": "ask"}}`, "rm big big2")
	term, _ := fixture.OnDumbTerminal(t, d.Host)
	term.Type("go\n")
	term.Expect("Allow?")
	term.Type("y\n")
	term.Expect("this cannot be undone: it is more than the undo budget")
	d.Shell("test -e big")
	term.Type("yes\n")
	term.Expect("done")
	d.Shell("test ! -e big -a ! -e big2")
}

func TestUndoListsWhatItCannotTakeBack(t *testing.T) {
	t.Parallel()
	s, asOps := opsServer(t)
	s.Must(t, `printf '[Service]\nExecStart=/bin/sleep infinity\n' >/etc/systemd/system/shop.service`)
	out := asOps(`sleep 60 >/dev/null 2>&1 &
		ambit exec sh -c "touch a; sudo systemctl start shop; kill $!"; ambit undo -y`)
	testkit.Contains(t, out, "a request to a service: systemctl start shop", "a signal to")
}
