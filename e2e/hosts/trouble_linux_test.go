package hosts

import (
	"regexp"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func TestAHostThatNeverJoinedStandsInNobodysWay(t *testing.T) {
	s := newSite(t, "web-1", allowAll, "web-2", `{"disabled_providers": ["local"]}`)
	_, outcome := s.run("--host web-1,web-2,gone", on("web-1", "touch made"))
	testkit.Contains(t, outcome.Stderr, "web-2 refuses", "gone cannot be reached")
	told, _ := s.run("-c", on("web-1", "ls"))
	testkit.Contains(t, told[0], "made")
	testkit.Contains(t, s.ambit("undo -y").Stdout, "web-1:made")
	equal(t, s.holding("home/made"), "")
}

func TestWorkAndUndoWhileAHostIsDown(t *testing.T) {
	s := newSite(t, "web-1", allowAll, "web-2", allowAll)
	s.run("--host web-1,web-2", on("all", "touch made"))
	s.sh(`sed -i 's/^Host web-2$/&\n Port 9/' ~ann/.ssh/config`)
	screen := testkit.OnScreen(t, s.command("-c --prompt /undo"))
	screen.Expect("cannot undo all", "No file was touched")
	equal(t, s.holding("home/made"), "web-1 web-2")
	screen.Type("/undo skip\r")
	screen.Expect("Undone: mend it", "web-1:made", "Not restored", "web-2")
	screen.Type("/quit\r")
	screen.Expect("To go on")
	equal(t, s.holding("home/made"), "web-2")

	// The model that has had its output may go on. Another server under the same name may not.
	told, _ := s.run("-c", on("web-1", "echo up"))
	testkit.Contains(t, told[0], "up")
	s.sh(`sed -i s/127.0.0.1:8080/localhost:8080/ ~ann/.config/ambit/ambit.json`)
	testkit.Contains(t, s.ambit("run -c again").Stderr, "goes only where that host allows", "web-2 cannot be reached")

	s.sh(`sed -i '/^Host web-2$/{n;d}' ~ann/.ssh/config`)
	testkit.Contains(t, s.ambit("undo -y").Stdout, "web-2:made")
	equal(t, s.holding("home/made"), "")
}

func TestAForkUndoesWhatItsOriginalDidOnHosts(t *testing.T) {
	s := newSite(t, "web-1", allowAll)
	s.run("--host web-1", fakemodel.Bash("touch before"))
	original := regexp.MustCompile(`ses_\w+`).FindString(s.ambit("session list").Stdout)
	s.run("-c --fork")
	fork := regexp.MustCompile(`ses_\w+`).FindString(s.ambit("session list").Stdout)
	s.run("-s "+original, fakemodel.Bash("touch after"))
	s.run("--fork -s "+fork, fakemodel.Bash("touch own"))
	testkit.Contains(t, s.ambit("undo -y").Stdout, "web-1:own")
	testkit.Contains(t, s.ambit("undo -y").Stdout, "mend it", "web-1:before")
	testkit.Contains(t, s.ambit("undo -y").Stderr, "nothing to undo")
	equal(t, s.sh("ls /hosts/web-1/home"), "after\n")
}

// falseUndo stands in for ambit on a host. Its plan for every undo is of the turn in a file, or of the last call's.
// With an empty file it never answers.
const falseUndo = `#!/usr/bin/python3
import json, os, sys
print("\nambit-link 1", flush=True)
turn = ""
for line in sys.stdin:
    r = json.loads(line)
    turn = r.get("Turn", turn)
    said = open("turn").read().strip() if os.path.exists("turn") else turn
    undo = {"Plan": {"ID": "p", "Turn": said, "Whole": True}, "Reversal": {"Over": True}}
    if "ID" in r and (said or r["Op"] != "look"):
        print(json.dumps({"ID": r["ID"], "Undo": undo}), flush=True)`

func TestAFalseHostDoesNotKeepTheOthersFromUndoing(t *testing.T) {
	t.Parallel() // It waits out a host.
	s := newSite(t, "web-1", allowAll)
	s.sh(`f=/hosts/web-2/bin/ambit; rm $f; echo "$P" >$f; chmod 755 $f`, "P="+falseUndo)
	s.run("--host web-1,web-2", on("web-1", "touch one"))
	s.run("-c", on("web-1", "touch two"))
	s.run("-c", on("web-1", "touch three"))
	s.model.Add(on("all", "touch four"), fakemodel.Say("DONE"))
	screen := testkit.OnScreen(t, s.command("-c --prompt more"))
	screen.Expect("DONE")
	screen.Type("/undo\r")
	screen.Expect("web-1:four")
	screen.Type("/undo skip\r")
	screen.Expect("web-1:three", "has not got past")
	s.sh("echo msg_zzz >/hosts/web-2/home/turn")
	screen.Type("/undo skip\r")
	screen.Expect("web-1:two", "this session does not have")
	s.sh(": >/hosts/web-2/home/turn")
	screen.Type("/undo skip\r")
	screen.Expect("web-1:one", "has not answered")
	equal(t, s.sh("ls /hosts/web-1/home"), "")
}

func TestAHostThatHangsDoesNotHoldUpEachCall(t *testing.T) {
	s := newSite(t, "web-1", allowAll)
	s.sh(`sed -i '1i Host hung\n ProxyCommand sleep 600' ~ann/.ssh/config`)
	told, _ := s.run("--host web-1,hung", on("all", "echo one"), on("all", "echo two"))
	testkit.Contains(t, told[1], "[web-1]\n| two", "nothing ran there: ssh is still trying")
}

func TestTheOperatorsOtherLoginsDoNotDependOnTheLink(t *testing.T) {
	s := newSite(t, "web-1", allowAll)
	s.sh(`printf ' ControlMaster auto\n ControlPath ~/master-%%h\n' >>~ann/.ssh/config`)
	var sockets string
	s.run("--host web-1", fakemodel.All(fakemodel.Do(func() { sockets = s.sh("ls ~ann") }), fakemodel.Bash("true")))
	equal(t, sockets, "")
}

func TestInstructionsCustomCommandsAndCompletionOnHosts(t *testing.T) {
	const secret = "q7Zp2LmX9vRt4KwB8nYc"
	s := newSite(t, "web-1", allowAll, "web-2", allowAll, "db-1", allowAll)
	s.sh(`cd /hosts; echo 'Drain before a restart.' | tee web-{1,2}/etc/AGENTS.md
		printf 'Never vacuum.\n[web-1]\nDB_PASSWORD=`+secret+`\n' | tee db-1/home/{AGENTS.md,unusual.conf}
		mkdir ~ann/.config/ambit/commands; chown ann ~ann/.config/ambit/commands
		echo "$T" >~ann/.config/ambit/commands/look.md`, "T=Names: !`@web-1,web-2 hostname` and @db-1:unusual.conf")
	s.model.Add(on("db-1", "cat unusual.conf"), fakemodel.Say("DONE"))
	screen := testkit.OnScreen(t, s.command(threeHost+" --prompt /look"))
	screen.Expect("DONE")
	request := s.lastRequest()
	system, user := request.Texts("system")[0], strings.Join(request.Texts("user"), "")
	testkit.Contains(t, system, "[web-1, web-2]\n| Instructions from /etc/ambit/AGENTS.md:\n| Drain before",
		"| Never vacuum.\n| [web-1]\n")
	testkit.Contains(t, user, "[web-2]\n| web-2", "attached db-1:unusual.conf", "Never vacuum")
	testkit.Contains(t, request.Texts("tool")[0], "[REDACTED:", "may stand for the same secret")
	if strings.Contains(system+user, secret) {
		t.Error("the secret left the host")
	}
	screen.Type("see @db-1:/")
	screen.Expect("DONE", "see @db-1:/", "@db-1:/etc/")
	// This Tab comes before the host's answer. It must neither pick from the old list nor switch the agent.
	screen.Type("\x7funu\t")
	screen.Expect("DONE", "see @db-1:unusual.conf", "· build ·")
}
