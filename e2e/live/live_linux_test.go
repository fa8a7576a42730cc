package live

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestAllThatWasMissedIsShown(t *testing.T) {
	h := newHost(t, allows, fakemodel.Bash("echo $$ > pid; until [ -e go ]; do sleep 0.02; done"))
	for i := range 12 {
		h.Model.Add(fakemodel.Bash(fmt.Sprintf("echo step-$((100+%d))", i)))
	}
	h.Model.Add(fakemodel.Fail(400, "the model broke"))
	first := open(t, h, "--prompt", "go")
	testkit.PidIn(t, h, "pid")
	first.Type("/detach\n")
	first.exits(0, "The session goes on", "ambit -s ses_")
	id := awaitState(t, h, "running")
	h.Write("go", "")
	awaitState(t, h, "idle")
	for _, args := range [][]string{{"run", "-c", "more"}, {"session", "delete", id}} {
		if out := h.Run(args...); out.Code == 0 || !strings.Contains(out.Stderr, "ambit session stop "+id) {
			t.Errorf("%v: %+v", args, out)
		}
	}
	again := open(t, h, "-c")
	again.Expect(prompt)
	again.Type("/quit\n")
	again.exits(0, "step-100", "step-111", "the model broke")
	awaitState(t, h, "")
}

func TestTheFirstAnswerCountsAndIsOnRecord(t *testing.T) {
	h := newHost(t, asks, fakemodel.Bash("echo once >> runs"))
	first := open(t, h, "--prompt", "go")
	first.Expect("Allow?")
	leaver := open(t, h, "-c")
	leaver.Expect("Allow?")
	leaver.Type("/detach\n")
	leaver.exits(0)
	h.Env = append(h.Env, "SSH_CONNECTION=192.0.2.7 5000 192.0.2.1 22", "SUDO_USER=pat")
	second := open(t, h, "-s", awaitState(t, h, "waiting"))
	second.Expect("Allow?")
	second.Type("y\n")
	first.Expect("Answered by pat as ")
	first.Expect("DONE")
	second.Expect(prompt)
	second.Type("/quit\n")
	second.exits(0)
	first.exits(0, " from 192.0.2.7", "ended from elsewhere")
	testkit.Contains(t, h.Succeed("audit", "show", "--json").Stdout, `"person":"pat as `, ` from 192.0.2.7"`)
	if got := h.Read("runs"); got != "once\n" {
		t.Fatalf("runs holds %q", got)
	}
}

func TestJoiningChangesNoSetting(t *testing.T) {
	h := newHost(t, asks, fakemodel.Bash("touch made"))
	first := open(t, h, "--prompt", "go", "--permission", "edit:ask")
	first.Expect("Allow?")
	first.hangUp()
	for _, flags := range [][]string{
		{"--auto"}, {"--permission", "bash:allow"}, {"--trust"}, {"--no-project-config"},
		{"--model", "local/other"}, {"--agent", "plan"},
	} {
		open(t, h, append(flags, "-c")...).exits(2, "cannot apply "+flags[0], "ambit session stop")
	}
	id := awaitState(t, h, "waiting")
	fork := open(t, h, "-c", "--fork", "--auto")
	fork.Expect("(fork)")
	same := open(t, h, "-s", id, "--permission", "edit:ask")
	same.Expect("Allow?")
	h.Succeed("session", "stop", id)
	same.exits(0, "ended from elsewhere")
	h.Shell("test ! -e made")
}

func TestNewAndSessionsChangeWhatIsPublished(t *testing.T) {
	h := newHost(t, asks)
	term := open(t, h, "--prompt", "one")
	term.Expect(prompt)
	old := awaitState(t, h, "idle")
	term.Type("/new\ntwo\n")
	term.Expect("DONE")
	if id := awaitState(t, h, "idle"); id == old {
		t.Fatal("the old session is still published")
	}
	other := open(t, h, "-s", old)
	other.Expect("Resumed")
	term.Expect(prompt)
	term.Type("/sessions " + old + "\n")
	term.Expect("`ambit -s " + old + "` joins it")
}

func TestAStoppedWatcherHoldsUpNothing(t *testing.T) {
	h := newHost(t, allows, fakemodel.Bash("echo $$ > pid; until [ -e go ]; do sleep 0.02; done"),
		fakemodel.Bash("seq 500000"), fakemodel.Say(strings.Repeat("many words\n", 50000)+"all over"))
	stuck := open(t, h, "--prompt", "go")
	testkit.PidIn(t, h, "pid")
	stuck.signal(syscall.SIGSTOP)
	second := open(t, h, "-c")
	second.Expect("still at work")
	h.Write("go", "")
	second.Expect("all over")
	stuck.signal(syscall.SIGCONT)
	stuck.Expect("all over")
}

func TestKillingADetachedSessionLeavesNothing(t *testing.T) {
	h := newHost(t, allows, fakemodel.Bash("echo $PPID > supervisor; setsid sleep 600 & echo $! > pid; wait"))
	term := open(t, h, "--prompt", "go")
	command := testkit.PidIn(t, h, "pid")
	term.hangUp()
	session := h.LiveSessions()[0]
	testkit.Must(t, syscall.Kill(session, syscall.SIGKILL))
	for _, pid := range []int{session, command, testkit.PidIn(t, h, "supervisor")} {
		testkit.AwaitEnd(t, pid)
	}
	again := open(t, h, "-c")
	again.Expect("Resumed")
	again.Expect(prompt)
	testkit.Must(t, syscall.Kill(h.LiveSessions()[0], syscall.SIGKILL))
	again.exits(1, "ended unexpectedly", "ambit -c")
	testkit.Eventually(t, func() bool {
		h.Succeed("session", "list")
		return h.Shell("ls ~/.local/share/ambit/live") == ""
	}, func() string { return "for the stale sockets to go" })
}

func TestAnUnusedSessionEndsWithItsTerminal(t *testing.T) {
	h := newHost(t, asks)
	term := open(t, h)
	term.Expect(prompt)
	session := h.LiveSessions()[0]
	term.signal(syscall.SIGKILL)
	testkit.AwaitEnd(t, session)
}

func TestUnsavedSessionsKeepTheirPromises(t *testing.T) {
	for _, mode := range []string{"ephemeral", "encrypted"} {
		t.Run(mode, func(t *testing.T) {
			key, err := age.GenerateX25519Identity()
			testkit.Must(t, err)
			storage, join := `{"ephemeral": true}`, []string{"-c"}
			if mode == "encrypted" {
				storage = `{"recipients": ["` + key.Recipient().String() + `"]}`
				join = append(join, "--identity", "../key")
			}
			h := newHost(t, `{"permission": {"bash": "ask"}, "storage": `+storage+`}`, fakemodel.Bash("touch canary"))
			h.Write("../key", key.String())
			term := open(t, h, "--prompt", "canary")
			term.Expect("Allow?")
			term.hangUp()
			id := awaitState(t, h, "waiting")
			if got := h.Shell("grep -rl -e canary -e $PWD ~/.local || find ~/.local -name '*canary*'"); got != "" {
				t.Errorf("on disk: %s", got)
			}
			if mode == "encrypted" {
				open(t, h, "-c").exits(2, "encrypted", "--identity")
				open(t, h, "-s", id).exits(2, "encrypted", "--identity")
				if out := h.Succeed("session", "list").Stdout; strings.Contains(out, "canary") {
					t.Errorf("listed with no key:\n%s", out)
				}
			}
			again := open(t, h, join...)
			again.Expect("touch canary")
			again.Expect("Allow?")
			h.Succeed("session", "stop", id)
			again.exits(0)
		})
	}
}

func TestADataFolderWithALongName(t *testing.T) {
	h := newHost(t, asks, fakemodel.Bash("touch made"))
	data := h.Root + strings.Repeat("/a-long-name", 12)
	h.Env = append(h.Env, "AMBIT_DATA_DIR="+data)
	term := open(t, h, "--prompt", "go")
	term.Expect("Allow?")
	term.hangUp()
	if sockets, _ := filepath.Glob(data + "/live/*"); len(sockets) != 1 {
		t.Errorf("the sockets are %q", sockets)
	}
	open(t, h, "-c").Expect("Allow?")
}

func TestAnAgentCannotJoinItsOwnSession(t *testing.T) {
	fixture.NeedSupervisor(t)
	testkit.Need(t, "python3")
	join := `TERM=dumb python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' ` + testkit.Binary() + " -c"
	h := newHost(t, allows, fakemodel.Bash(join), fakemodel.UnconfinedBash(join))
	term := open(t, h, "--prompt", "go")
	term.Expect("Allow?")
	term.Type("y\n")
	term.Expect("DONE")
	testkit.Contains(t, h.Told()[0], "ambit stopped some of what the command tried")
	testkit.Contains(t, h.Told()[1], "refuses this process")
}

func TestNoCommandReachesASessionOrATerminal(t *testing.T) {
	fixture.NeedSupervisor(t)
	testkit.Need(t, "python3")
	victim := newHost(t, asks, fakemodel.Bash("touch made"))
	term := open(t, victim, "--prompt", "go")
	term.Expect("Allow?")
	sockets, _ := filepath.Glob(victim.Home + "/.local/share/ambit/live/*")
	id, pid := awaitState(t, victim, "waiting"), term.cmd.Process.Pid

	h := testkit.NewHost(t, `{"permission": {"*": "allow", "network": {"*": "allow", "unix:*": "allow"}}}`)
	testkit.Must(t, os.Link(sockets[0], h.Path("alias")))
	h.Write("reach.py", `import os, socket, sys
os.chdir(os.path.dirname(sys.argv[1]))
name = os.path.basename(sys.argv[1])
os.symlink(sys.argv[1], "$ROOT/project/link")
for way in [name, "/proc/self/fd/%d" % os.open(name, os.O_PATH), "$ROOT/project/link", "$ROOT/project/alias"]:
    try:
        s = socket.socket(socket.AF_UNIX)
        s.connect(way)
        print("connected:", s.recv(4096))
    except PermissionError:
        print("barred")
`)
	h.Model.Add(fakemodel.Bash("python3 reach.py "+sockets[0]),
		fakemodel.Bash(fmt.Sprintf("HOME=%s %s session stop %s", victim.Home, testkit.Binary(), id)),
		fakemodel.Bash(fmt.Sprintf("kill %[1]d; kill -- -%[1]d; cat /proc/%[1]d/maps; echo tried", pid)))
	h.Succeed("run", "go")
	told := h.Told()
	testkit.Contains(t, told[0], "barred\nbarred\nbarred\nbarred\n", "cannot reach a live session")
	testkit.Contains(t, told[1], "cannot reach a live session")
	testkit.Contains(t, told[2], "cannot signal or adjust ambit", "maps: Permission denied", "tried")

	// With no broker, the session itself refuses, also a process that has left its parent.
	h.Write("../home/.config/opencode/opencode.json", `{"permission": "allow", "sandbox": "off"}`)
	h.Model.Add(fakemodel.Bash(fmt.Sprintf("(HOME=%s setsid %s session stop %s &) 2>&1 | cat",
		victim.Home, testkit.Binary(), id)))
	h.Succeed("run", "go")
	testkit.Contains(t, h.Told()[0], "refuses this process")
	term.Type("n\n")
	term.Expect("DONE")
}
