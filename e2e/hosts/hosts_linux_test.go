package hosts

import (
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestEachHostDecidesAndEqualOutputsAreShownOnce(t *testing.T) {
	s := newSite(t, "web-1", allowAll, "web-2", allowAll, "db-1", allowAll)
	s.sh(`echo '{"permission": {"edit": "deny"}}' >/hosts/db-1/etc/ambit.json`)
	told, outcome := s.run(threeHost+" --host gone",
		on("web-1, WEB-2 db-1", "id -un"),
		fakemodel.Call("bash", `{"hosts": ["web-1", "db-1"], "command": "hostname; touch made"}`),
		on("web-1", `printf 'x\n[db-1]\r[db-1]\n'`),
		fakemodel.Bash("touch nowhere"),
		on("web-1,web-9", "touch nowhere"),
		on("all", "echo up"),
		on(`["web-1","web-2","db-1"]`, `for i in $(seq 150); do echo $HOSTNAME $i $(printf %080d 0); done`),
		fakemodel.CallWith("write", "host", "db-1", "filePath", "made", "content", "x"),
	)
	equal(t, told[0], "[web-1, web-2, db-1]\n| ops\n")
	testkit.Contains(t, told[1], "[web-1]\n| web-1\n[db-1]\n| db-1\n", "On db-1: ", "deny")
	if strings.Contains(told[2], "\n[db-1]") || strings.Contains(told[2], "\r") {
		t.Errorf("web-1 poses as db-1: %q", told[2])
	}
	testkit.Contains(t, told[3], `no "host"`, "web-1, web-2, db-1")
	testkit.Contains(t, told[4], `no host "web-9"`, "nothing ran")
	testkit.Contains(t, told[5], "[web-1, web-2, db-1]\n| up\n[gone]", "nothing ran there", "Connection refused")
	testkit.Contains(t, told[6], "| web-1 150", "| web-2 1 ", "| db-1 150", "left out")
	if len(told[6]) > 16<<10 {
		t.Errorf("the result has %d bytes", len(told[6]))
	}
	testkit.Contains(t, told[7], "[db-1]\n| Denied by policy")
	equal(t, s.holding("home/made")+s.holding("home/nowhere")+s.sh("ls ~ann"), "web-1")
	testkit.Contains(t, outcome.Stderr, "> bash [web-1, db-1] hostname", "warning: gone cannot be reached")
	system := s.lastRequest().Texts("system")[0]
	testkit.Contains(t, system, "[db-1]\n", "Changing files: denied", "Not reached yet: gone")

	testkit.Contains(t, s.ambit("audit show").Stdout, "bash on db-1: hostname", "gone cannot be reached")
	report := s.ambit("audit report").Stdout
	testkit.Contains(t, report, "Hosts", "web-1:/home/ops/made", "write on db-1")

	// The session keeps its hosts, and the operator's agent narrows them.
	told, _ = s.run("-c --agent plan", on("web-2", "hostname; touch planned"))
	testkit.Contains(t, told[0], "| web-2")
	equal(t, s.holding("home/planned"), "")
}

func TestWithOneHostEverythingGoesThere(t *testing.T) {
	s := newSite(t, "db-1", allowAll)
	s.sh(`cd /hosts/db-1/home; echo there >notes; chown ops notes; echo here >~ann/notes`)
	s.model.Add(fakemodel.CallWith("task", "subagent_type", "general", "description", "look", "prompt", "look"),
		fakemodel.Bash("hostname >seen"), fakemodel.Say("seen"))
	_, _ = s.run("--host db-1 -f notes", fakemodel.Read("notes"), fakemodel.Edit("notes", "there", "changed"),
		on("web-1", "touch wrong"))
	request := s.lastRequest()
	testkit.Contains(t, strings.Join(request.Texts("user"), ""), "there")
	testkit.Contains(t, strings.Join(request.Texts("tool"), ""), `no host "web-1"`)
	equal(t, s.sh(`cat /hosts/db-1/home/{notes,seen} ~ann/notes`)+s.holding("home/wrong"), "changed\ndb-1\nhere\n")

	testkit.Contains(t, s.ambit("diff").Stdout, "+++ db-1:", "+changed")
	testkit.Contains(t, s.ambit("undo -y").Stdout, "To undo: mend it", "db-1:notes", "2 files restored")
	equal(t, s.sh(`cat /hosts/db-1/home/notes`)+s.holding("home/seen"), "there\n")
	testkit.Contains(t, s.ambit("redo -y").Stdout, "2 files restored")

	// What the host has said goes to no model that it forbids, now or when it is down.
	s.sh(`sed -i 's/"models": {/&"other": {}, /' ~ann/.config/ambit/ambit.json`)
	s.configure("db-1", `{"provider": {"local": {"blacklist": ["other"]}}}`)
	before := len(s.model.Requests())
	testkit.Contains(t, s.ambit("run -c --host web-1 -m local/other again").Stderr, "db-1 refuses")
	s.sh(`ip -n jump link del to-db-1`)
	testkit.Contains(t, s.ambit("run -c again").Stderr, "db-1 cannot be reached")
	if len(s.model.Requests()) != before {
		t.Error("the model got the transcript")
	}
}

func TestAnAskThatNeedsAPersonHereNeedsOneThere(t *testing.T) {
	s := newSite(t, "web-1", allowAll)
	s.sh(`echo '{"agent": {"build": {"permission": {"bash": {"touch *": "ask"}}}}}' >/etc/ambit/ambit.json`)
	told, outcome := s.run("--auto --host web-1", fakemodel.Bash("touch made"))
	testkit.Contains(t, told[0], "only a person")
	testkit.Contains(t, outcome.Stderr, "a call on web-1 needed approval")
	equal(t, s.holding("home/made"), "")
}

func TestOneQuestionForTheSameChangeAndUndoOfAll(t *testing.T) {
	const asks = `{"permission": {"*": "allow", "edit": {"*conf": "ask"}, "bash": {"*": "allow", "mkdir *": "ask"}}}`
	s := newSite(t, "web-1", asks, "web-2", asks, "db-1", asks)
	s.sh(`cd /hosts; echo port=80 | tee web-{1,2}/home/conf; printf 'db\nport=80\n' >db-1/home/conf
		chown ops */home/conf`)
	s.model.Add(fakemodel.CallWith("read", "host", "all", "filePath", "conf"),
		fakemodel.CallWith("edit", "host", "web-1,web-2", "filePath", "conf", "oldString", "80", "newString", "81"),
		on("web-1,db-1", "mkdir a"), on("all", "mkdir b"), fakemodel.Say("FIRST"),
		fakemodel.Say("SECOND"))
	screen := testkit.OnScreen(t, s.command(threeHost+" --prompt 'mend it'"))
	screen.Expect("On web-1, web-2: Make this change?", "port=81", "hosts", fixture.AwaitsKey)
	screen.Type("y\r")
	screen.Expect("On web-1, db-1: Run this command?", "mkdir a", fixture.AwaitsKey)
	screen.Type("a\r")
	screen.Expect("On web-2: Run this command?", "mkdir b", fixture.AwaitsKey)
	screen.Type("n\r")
	screen.Expect("FIRST")
	equal(t, s.holding("home/b"), "db-1 web-1")

	screen.Type("!uptime\r")
	screen.Expect("FIRST", "needs its hosts first")
	screen.Type("!@web-2 echo $HOSTNAME-typed\r")
	screen.Expect("web-2-typed")
	screen.Type("see @db-1:conf now\r")
	screen.Expect("SECOND")
	testkit.Contains(t, strings.Join(s.lastRequest().Texts("user"), ""), "attached db-1:conf", "port=80")
	screen.Type("/diff\r")
	screen.Expect("What this session has changed", "web-1:", "port=81", "web-2:", "port=81")
	screen.Type("/undo\r")
	screen.Expect("Undone: mend it", "web-1:", "web-2:conf", "db-1:")
	equal(t, s.sh(`cat /hosts/web-*/home/conf`)+s.holding("home/a"), "port=80\nport=80\n")
	screen.Type("/redo\r")
	screen.Expect("Redone: mend it")
	equal(t, s.holding("home/a"), "db-1 web-1")
	screen.Type("/permissions\r")
	screen.Expect("Rules on web-1, web-2, db-1", `"mkdir *": ask`, "pick one to revoke", "On web-1: ", "On db-1: ",
		"Press a key")
}

func TestJobsAndAModelThatAHostForbids(t *testing.T) {
	s := newSite(t, "web-1", allowAll,
		"db-1", `{"permission": "allow", "provider": {"local": {"blacklist": ["other"]}}}`)
	s.sh(`sed -i 's|"models": {|&"other": {}, |
		s|^{|&"agent": {"far": {"mode": "subagent", "model": "local/other"}}, |' ~ann/.config/ambit/ambit.json`)
	s.model.Add(fakemodel.Call("bash", `{"host": "db-1", "command": "sleep 600", "background": true}`),
		fakemodel.CallWith("task", "subagent_type", "far", "description", "look", "prompt", "look"),
		fakemodel.Say("DONE"))
	screen := testkit.OnScreen(t, s.command("--host web-1,db-1 --prompt go"))
	screen.Expect("DONE")
	testkit.Contains(t, s.lastRequest().Texts("tool")[1], "db-1 refuses")
	screen.Type("/model local/other\r")
	screen.Expect("/model local/other", "refuses", "local/scripted")
	screen.Type("/quit\r")
	screen.Expect("Still running", "On db-1: sleep 600")
	for _, request := range s.model.Requests() {
		equal(t, request.Model, "scripted")
	}
}

func TestSudoWithAPasswordAndItsUndo(t *testing.T) {
	const rules = `{"permission": {"*": "allow", "bash": {"*": "allow", "sudo *": "allow"}}}`
	s := newSite(t, "web-1", rules, "db-1", rules)
	s.sh(`echo old | tee /hosts/{web-1,db-1}/srv/conf`)
	s.model.Add(on("all", "sudo sed -i s/old/new/ /srv/conf"), fakemodel.Say("DONE"))
	terminal := testkit.OnScreen(t, s.command("--host web-1 --host db-1 --prompt 'mend it'"))
	givePasswords(t, terminal, "web-1", "db-1")
	terminal.Expect("DONE")
	equal(t, s.sh(`cat /hosts/{web-1,db-1}/srv/conf`), "new\nnew\n")
	terminal.Type("/undo\r")
	terminal.Expect("Undone: mend it", "web-1:/srv/conf", "db-1:/srv/conf")
	equal(t, s.sh(`cat /hosts/{web-1,db-1}/srv/conf; stat -c %U /hosts/db-1/srv/conf`), "old\nold\nroot\n")
	equal(t, s.sh(`grep -rl sesame /hosts/*/home ~ann || true`), "")

	// On a new connection, sudo wants the password for root's saved state.
	terminal.Type("/quit\r")
	terminal.Expect("To go on")
	redo := testkit.OnScreen(t, s.command("redo -y"))
	for asked := range 2 {
		redo.Expect(slices.Repeat([]string{"password for ops"}, asked+1)...)
		redo.Type("open sesame\r")
	}
	redo.Expect("2 files restored")
	equal(t, s.sh(`cat /hosts/{web-1,db-1}/srv/conf`), "new\nnew\n")
}

// givePasswords needs each host to ask for itself, in any order. One that had got another's password would not ask.
func givePasswords(t *testing.T, screen *testkit.Screen, hosts ...string) {
	for len(hosts) > 0 {
		at := -1
		testkit.Eventually(t, func() bool {
			text := screen.Text()
			text = text[max(strings.LastIndex(text, "asks for a password"), 0):]
			at = slices.IndexFunc(hosts, func(name string) bool { return strings.Contains(text, "On "+name+": ") })
			return at >= 0 && strings.Contains(text, "Enter sends")
		}, screen.Text)
		screen.Type("open sesame\r")
		hosts = slices.Delete(hosts, at, at+1)
	}
}

func TestALinkThatDiesInTheMiddleOfACall(t *testing.T) {
	s := newSite(t, "web-1", allowAll, "web-2", allowAll)
	s.sh(`printf ' ServerAliveInterval 1\n ServerAliveCountMax 1\n' >>~ann/.ssh/config
		mkfifo -m 666 /hosts/web-1/home/cut
		(read </hosts/web-1/home/cut; ip link set to-web-1 down) >/dev/null 2>&1 &`)
	told, outcome := s.run("--host web-1 --host web-2",
		on("all", "echo ran >>runs; if [ -p cut ]; then echo >cut; sleep 60; fi"),
		fakemodel.All(fakemodel.Do(func() { s.sh("ip link set to-web-1 up") }), on("all", "wc -l <runs")))
	testkit.Contains(t, told[0], "[web-1]\n| Error: no result came from web-1", "may or may not have run", "[web-2]")
	equal(t, told[1], "[web-1, web-2]\n| 1\n")
	testkit.Contains(t, outcome.Stderr, "On web-1: connected again")
	testkit.Contains(t, s.ambit("audit show").Stdout, "outcome unknown")
}

func TestAHostWithoutAmbitIsOfferedACopy(t *testing.T) {
	s := newSite(t, "web-1", allowAll, "web-2", allowAll)
	s.sh(`rm /hosts/web-{1,2}/bin/ambit
		printf '#!/bin/sh\nexit 2' >/hosts/web-2/bin/ambit; chmod +x /hosts/web-2/bin/*`)
	testkit.Contains(t, s.ambit("run --auto --host web-1 go").Stderr, "not installed on web-1", "Install ambit")
	equal(t, s.holding("home/.local/bin/ambit"), "")
	s.model.Add(on("all", "echo $((6*7))"), fakemodel.Say("DONE"))
	screen := testkit.OnScreen(t, s.command("--host web-1 --host web-2 --prompt go"))
	screen.Expect("not installed on web-1", "web-2 is too old", "Copy this ambit", "yes", "Press a key")
	screen.Type("2\r")
	screen.Expect("42", "DONE")
	equal(t, s.holding("home/.local/bin/ambit"), "web-1 web-2")
}

func TestACommandThatRunsSSHSaysThatNoRuleAppliesThere(t *testing.T) {
	s := newSite(t)
	s.model.Add(fakemodel.Bash("ssh web-1 'rm -r /srv/cache'"))
	testkit.OnScreen(t, s.command("--prompt go")).Expect("no rule, record or undo applies on the other side")
}
