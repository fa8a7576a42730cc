package sandbox

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestLookFirstLetsTriageRun(t *testing.T) {
	fixture.NeedSupervisor(t)
	for _, program := range []string{"ps", "ss", "dpkg"} {
		testkit.Need(t, program)
	}
	h := testkit.NewHost(t, `{}`,
		fakemodel.Bash(`df -h; du -sh /var/log/* | sort -h; ps aux; ss -ltn; dpkg -l; git status; `+
			`echo a > $TMPDIR/a; echo looked-$((6*7))`))
	if out := h.Run("run", "go"); out.Code != 0 || strings.Contains(h.Told()[0], "ambit stopped") {
		t.Errorf("it asked: %+v", out)
	}
	testkit.Contains(t, h.Told()[0], "looked-42")
}

func TestLookFirstWithNobodyToAsk(t *testing.T) {
	fixture.NeedSupervisor(t)
	h := testkit.NewHost(t, `{}`, fakemodel.Bash(`echo before; touch b c; rm a.txt`))
	if out := h.Run("run", "go"); out.Code != 3 || h.Read("a.txt") == "" {
		t.Errorf("%+v", out)
	}
	testkit.Contains(t, h.Told()[0], "before", `edit "`+h.Path("b"), "look first")
}

func TestLookFirstAsksOnceAndWaitingIsNotTimed(t *testing.T) {
	fixture.NeedSupervisor(t)
	h := testkit.NewHost(t, `{}`,
		fakemodel.Call("bash", `{"command": "touch b c; mkdir d; rm a.txt", "timeout": 1500}`),
		fakemodel.Bash(`touch e f g`))
	term := testkit.OnTerminal(t, h.Command("run", "go"))
	term.Expect("is paused")
	term.Expect("Allow?")
	time.Sleep(1600 * time.Millisecond) // a person who takes longer than the timeout
	term.Type("y\n")
	term.Expect("Allow?")
	term.Type("n\n")
	term.Wait()
	if n := strings.Count(term.Output(), "Allow?"); n != 2 {
		t.Errorf("%d questions:\n%s", n, term.Output())
	}
	if got := h.Shell("ls"); got != "b\nc\nd\n" {
		t.Errorf("the project holds %q", got)
	}
	testkit.Contains(t, h.Run("audit", "show", "--json").Stdout, `"changed":["`+h.Path("b"), `mkdir d"`)
}

func TestOtherAsksComeOnceForAFolder(t *testing.T) {
	fixture.NeedSupervisor(t)
	h := testkit.NewHost(t, `{"permission": {"bash": "allow", "external_directory": "ask"}}`,
		fakemodel.Bash(`touch ../out/a; touch ../out/b`))
	h.Write("../out/keep", "")
	term := testkit.OnTerminal(t, h.Command("run", "go"))
	term.Expect("Allow?")
	term.Type("y\n")
	if term.Wait(); strings.Count(term.Output(), "Allow?") != 1 || h.Shell("ls ../out") != "a\nb\nkeep\n" {
		t.Error(term.Output())
	}
}

func TestARefusalNamesItsRule(t *testing.T) {
	fixture.NeedSupervisor(t)
	h := testkit.NewHost(t, `{"permission": {"bash": "allow", "read": {"*.key": "deny"}}}`, fakemodel.Bash(`cat *.key`))
	h.Write("server.key", "canary")
	out := h.Run("run", "go")
	for _, text := range []string{h.Told()[0], out.Stderr} {
		testkit.Contains(t, text, `server.key" by rule read "*.key": deny`, "opencode.json:1")
	}
}

func TestJobs(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": "allow"}`,
		fakemodel.Call("bash", `{"command": "mkfifo go; read word < go; echo got-$word; exit 7", "background": true}`),
		fakemodel.Bash(`setsid sleep 600 & echo $! > pid; until [ -p go ]; do sleep 0.01; done; echo on > go`),
		fakemodel.Call("job", `{"id": 1, "wait": 60000}`),
		fakemodel.Call("job", `{}`),
		fakemodel.Call("job", `{"id": 2, "stop": true}`),
		fakemodel.Bash(`kill -0 $(cat pid)`),
		fakemodel.Call("bash", `{"command": "echo began; sleep 600", "timeout": 500}`))
	h.Run("run", "go")
	told := h.Told()
	for i, wanted := range [][]string{
		{"as job 1"}, {"as job 2"}, {"got-on", "exit code 7", "job 1 has ended"}, {"job 2 is running: setsid"},
		{"job 2 has ended"}, {"No such process"}, {"began", "stopped after 500ms"},
	} {
		testkit.Contains(t, told[i], wanted...)
	}
}

func TestNothingOutlivesAmbit(t *testing.T) {
	for _, config := range []string{`{"permission": "allow"}`, `{"permission": "allow", "sandbox": "off"}`} {
		h := testkit.NewHost(t, config,
			fakemodel.Bash(`(trap '' TERM HUP; setsid sleep 600 & echo $! > job)`),
			fakemodel.Bash(`echo $$ > shell; sleep 600`))
		temp := t.TempDir()
		h.Env = append(h.Env, "TMPDIR="+temp)
		cmd := h.Command("run", "go")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		job, shell := testkit.PidIn(t, h, "job"), testkit.PidIn(t, h, "shell")
		_, _ = cmd.Process.Signal(syscall.SIGKILL), cmd.Wait()
		testkit.AwaitEnd(t, job)
		testkit.AwaitEnd(t, shell)
		testkit.Eventually(t, func() bool {
			left, _ := os.ReadDir(temp)
			return len(left) == 0
		}, func() string { return "the temporary folder is still there" })
		if out := h.Run("audit", "verify"); out.Code != 0 {
			t.Errorf("%+v", out)
		}
	}
}

func TestOnlyTheUserTurnsTheSandboxOff(t *testing.T) {
	fixture.NeedSupervisor(t)
	const rules = `"permission": {"bash": "allow", "read": {"*.key": "deny"}}`
	h := testkit.NewHost(t, `{`+rules+`}`, fakemodel.Bash(`cat *.key`))
	h.Write("server.key", "canary")
	h.Write("opencode.json", `{"sandbox": "off"}`)
	if h.Run("run", "--trust", "go"); strings.Contains(h.Told()[0], "canary") {
		t.Error("a project turned the sandbox off")
	}

	h = testkit.NewHost(t, `{"sandbox": "off", `+rules+`}`, fakemodel.Bash(`cat *.key`),
		fakemodel.Bash(`cat server.key`))
	h.Write("server.key", "canary")
	testkit.Contains(t, h.Run("run", "go").Stderr, `Enforcement is "off"`)
	testkit.Contains(t, h.Told()[0], "canary")
	testkit.Contains(t, h.Told()[1], "Denied by policy")
	testkit.Contains(t, h.Run("audit", "show", "--json").Stdout, `"enforcement":"off"`)
}

func TestAKilledSessionsFolderIsSwept(t *testing.T) {
	const waiting = `touch $TMPDIR/file; echo $TMPDIR > $0.dir; echo $PPID > $0; exec sleep 600`
	h := testkit.NewHost(t, `{"permission": "allow"}`)
	fixture.NeedSupervisor(t)
	h.Shell("mkdir -p ../tmp/ambit-2024; chmod 700 ../tmp/ambit-2024; touch ../tmp/ambit-2024/notes")
	h.Env = append(h.Env, "TMPDIR="+h.Root+"/tmp")
	start := func(name string) (ambit *exec.Cmd, supervisor int) {
		ambit = h.Command("exec", "sh", "-c", waiting, name)
		if err := ambit.Start(); err != nil {
			t.Fatal(err)
		}
		return ambit, testkit.PidIn(t, h, name)
	}
	living, _ := start("living")
	defer func() { _, _ = living.Process.Signal(syscall.SIGTERM), living.Wait() }()
	killed, supervisor := start("killed")
	// A supervisor that is told to end leaves the folder to ambit, as one that has been idle does.
	_ = killed.Process.Signal(syscall.SIGSTOP)
	_ = syscall.Kill(supervisor, syscall.SIGTERM)
	testkit.AwaitEnd(t, supervisor)
	_, _ = killed.Process.Kill(), killed.Wait()
	h.Shell(`test -e $(cat killed.dir)/file; mkdir -p $(cat killed.dir)/a/b; chmod 0 $(cat killed.dir)/a; ` +
		`ln -s $PWD $(cat killed.dir)/link`)
	// One is a person's copy. The other is another host's on a shared disk, whose lock cannot be seen from here.
	h.Shell(`cp -a $(dirname $(cat living.dir)) ../tmp/ambit-7.saved; cp -a ../tmp/ambit-7.saved ../tmp/ambit-7; ` +
		`echo other > ../tmp/ambit-7/ambit-session`)

	h.Run("exec", "true")
	h.Shell(`test ! -e $(dirname $(cat killed.dir)); ` +
		`ls $(cat living.dir)/file ../tmp/ambit-2024/notes ../tmp/ambit-7.saved ../tmp/ambit-7 a.txt`)
}

func TestOnlyTheNameOfASessionsFolderIsReserved(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": "allow"}`)
	fixture.NeedSupervisor(t)
	out := h.Run("exec", "sh", "-c", `mkdir -p ambit-2/bin ambit-20260301 && echo made
		mkdir "$(basename "${TMPDIR%/tmp}")" || echo refused`)
	testkit.Contains(t, out.Stdout, "made\nrefused")
}
