//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

const (
	noPassword   = "Defaults !authenticate"
	mountAllowed = `{"permission": {"bash": {"*": "allow", "sudo mount *": "allow"}}}`
)

// eachSudo runs test for both users, with and without the second terminal that most distributions' sudo makes.
func eachSudo(t *testing.T, test func(t *testing.T, user, sudoers string)) {
	for _, user := range []string{"root", "oncall"} {
		for _, option := range []string{"use_pty", "!use_pty"} {
			t.Run(user+" "+option, func(t *testing.T) { test(t, user, noPassword+", "+option) })
		}
	}
}

func TestDoorCarriesPipesCodesAndSignals(t *testing.T) {
	eachSudo(t, func(t *testing.T, user, sudoers string) {
		const trapping = `mkfifo $TMPDIR/%[1]s; set -m; ` +
			`sudo sh -c 'trap "echo got %[1]s; exit 5" %[1]s; ` +
			`echo up | tee $0; while :; do sleep 0.05; done' $TMPDIR/%[1]s &
			read <$TMPDIR/%[1]s; set +m; kill -%[1]s $!; wait $!; echo code $?`
		h := fixture.NewSudoHost(t, user, sudoers, fixture.SudoAllowed,
			fakemodel.Bash(`seq 100000 | sudo sh -c 'wc -l; id -u; echo aside >&2' 2>err.txt | tr '\n' ,; cat err.txt`),
			fakemodel.Bash(`sudo sh -c 'exit 7'; echo $?; sudo sh -c 'kill -9 $$'; echo $?; sudo yes | head -1`),
			fakemodel.Bash(
				`mkdir sub; cd sub; SECRET=1 sudo -E sh -c 'echo "[$SECRET]" "${PWD##*/}" "$@"' sh '' $'a\nb'`),
			fakemodel.Bash(fmt.Sprintf(trapping, "TERM")), fakemodel.Bash(fmt.Sprintf(trapping, "INT")),
			fakemodel.Bash(`sudo rm a.txt`), fakemodel.Bash(`sh script.sh`),
			fakemodel.Bash(`f=locked; sudo id > $f.txt`), fakemodel.Bash(`echo /usr/bin/sudo id > path.sh; sh path.sh`),
			fakemodel.Bash(`door=/dev/ambit-door; printf 'nonsense' >$door; exec 5<>$door; printf x >&5; cat <&5`))
		h.Write("script.sh", "sudo id -un\nsudo rm a.txt\necho code $?\n")
		if out := h.Headless(); out.Code != 0 {
			t.Errorf("%+v", out)
		}
		h.WasTold("100000,0,aside", "7\n137\ny", "[] sub  a\nb", "got TERM\n", "up\ngot INT\ncode 5",
			"rm *", `sudo: not run: Denied by policy: bash "rm a.txt"`, "locked.txt", "call it by its bare name",
			"malformed")
		testkit.Contains(t, h.Told()[3], "code 5")
		testkit.Contains(t, h.Told()[6], "root\n", "code 1")
		if h.Read("a.txt") == "" || h.Read("locked.txt") != "" {
			t.Error("a deny did not hold")
		}
		testkit.Contains(t, h.Data(), `"permission":"elevated"`)
	})
}

func TestDoorAsksOnceForAWildcardAndRecordsSudoByName(t *testing.T) {
	h := fixture.NewSudoHost(t, "oncall", noPassword, `{"permission": {"bash": {"*": "allow", "sudo *": "ask"}}}`,
		fakemodel.Bash("touch made; sudo ls a.*"))
	h.Headless()
	// With nobody to answer, the first question is the one that is reported.
	h.WasTold(`elevated "sudo ls a.txt"`)
	testkit.Contains(t, h.Told()[0], `"sudo *": ask`)
	if _, err := os.Stat(h.Project + "/made"); err != nil {
		t.Error(err)
	}
	testkit.Contains(t, h.Data(), `touch made"]`, `"programs":["sudo ls a.txt"]`)
}

func TestDoorLeaksNoDescriptor(t *testing.T) {
	started := make(chan struct{})
	var cmd *exec.Cmd
	counts := make(chan int, 2)
	count := fakemodel.Do(func() {
		<-started
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", cmd.Process.Pid))
		counts <- len(open)
	})
	h := fixture.NewSudoHost(t, "oncall", noPassword, fixture.SudoAllowed, fakemodel.Bash("sudo true"),
		fakemodel.All(count, fakemodel.Bash("for i in $(seq 30); do sudo true; sh denied.sh; done")),
		fakemodel.All(count, fakemodel.Say("finished")))
	h.Write("denied.sh", "sudo rm a.txt\n")
	cmd = h.Ambit("", "run", "go")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	close(started)
	// A spare supervisor may hold a few more; a leak would hold at least thirty.
	if err := cmd.Wait(); err != nil || len(counts) != 2 {
		t.Fatalf("%d counts, %v", len(counts), err)
	}
	if before, after := <-counts, <-counts; before == 0 || after > before+10 {
		t.Errorf("%d descriptors were open before, and %d after", before, after)
	}
}

func TestDoorKeepsThePasswordFromModelAndLog(t *testing.T) {
	for _, option := range []string{"!use_pty", "use_pty", "use_pty, pwfeedback"} {
		t.Run(option, func(t *testing.T) {
			h := fixture.NewSudoHost(t, "oncall", "Defaults "+option, fixture.SudoAllowed,
				fakemodel.Bash("echo piped | sudo sh -c 'cat; id -un'"), fakemodel.Bash("sudo -k; sudo id"),
				fakemodel.Bash("sudo id -un"),
				fakemodel.Bash(`sudo bash -c 'read -rsp "Key passphrase: " key </dev/tty 2>/dev/tty; echo ${#key}'`),
				fakemodel.Bash("su -c 'id -un'"))
			term := h.Attended()
			answer := func(prompt, keys string) {
				term.Expect(prompt)
				term.Type(keys)
			}
			term.Expect("asks for a password")
			term.Expect("echo piped | sudo")
			answer(fixture.PasswordPrompt, "wr0ng guess\n")
			term.Expect("Sorry, try again")
			answer(fixture.PasswordPrompt, fixture.SudoPassword+"\r")
			for range 3 {
				answer(fixture.PasswordPrompt, "wr0ng guess\n")
			}
			answer(fixture.PasswordPrompt, "\x04")
			answer(fixture.PasswordPrompt, fixture.SudoPassword+"\n")
			term.Expect("asks for a password")
			term.Expect("${#key}")
			answer("Key passphrase:", fixture.SudoPassword+"\n")
			answer("Password:", fixture.SudoPassword+"\n")
			term.Wait()
			h.WasTold("piped\nroot", "3 incorrect password attempts", "needs a password", "13", "root\n")
			for where, text := range map[string]string{"screen": term.Output(), "data": h.Data(),
				"requests": fmt.Sprint(h.Model.Requests())} {
				if strings.Contains(text, "h0rse") || strings.Contains(text, "wr0ng") {
					t.Errorf("the password is in the %s", where)
				}
			}
		})
	}
}

func TestDoorRestoresTheTerminalOnAnInterrupt(t *testing.T) {
	h := fixture.NewSudoHost(t, "oncall", "", fixture.SudoAllowed, fakemodel.Bash("sudo id"))
	cmd := h.Ambit("", "run", "go")
	after := exec.Command("bash",
		append([]string{"-c", `trap : INT; "$@"; echo code $?; stty -a`, "bash"}, cmd.Args...)...)
	after.Dir, after.Env = cmd.Dir, cmd.Env
	term := testkit.OnTerminal(t, after)
	term.Expect(fixture.PasswordPrompt)
	term.Type("half\x03")
	term.Wait()
	testkit.Contains(t, term.Output(), "code 130", " echo ")
}

func TestDoorNeverHangsAtAPrompt(t *testing.T) {
	t.Run("password", func(t *testing.T) {
		h := fixture.NewSudoHost(t, "oncall", "Defaults pwfeedback",
			`{"permission": {"bash": "allow", "unconfined": {"sudo *": "allow", "su *": "allow"}}}`,
			fakemodel.Bash("sudo id"), fakemodel.UnconfinedBash("sudo id"), fakemodel.Bash("su -c id"),
			fakemodel.Bash("sudo id 2>&1 | true; echo went on"))
		h.Headless()
		h.WasTold("needs a password", "needs a password", "needs a password", "went on")
	})
	eachSudo(t, func(t *testing.T, user, sudoers string) {
		h := fixture.NewSudoHost(t, user, sudoers, fixture.SudoAllowed,
			fakemodel.Bash(`sudo sh -c 'printf "Go on? " >/dev/tty; read a </dev/tty'`),
			fakemodel.Bash(`sudo sh -c 'read a </dev/tty; echo code $?'`))
		h.Headless()
		h.WasTold("it asked: Go on?", "code 1")
	})
}

func TestDoorAsksOnce(t *testing.T) {
	const asking = `{"permission": {"bash": {"*": "allow", "sudo *": "ask"}}}`
	const askingAll = `{"permission": {"bash": "ask"}}`
	for _, c := range []struct{ config, command, shown string }{
		{`{}`, "sudo id", `sudo id`},
		{`{}`, "sudo ls x/*", `sudo ls x/one x/two`},
		{`{}`, "sh script.sh", `sudo id -un`},
		{asking, "sudo id", `sudo id`},
		{asking, "sh script.sh", `sudo id -un`},
		{`{}`, "/usr/bin/sudo id", `/usr/bin/sudo id`},
		{askingAll, "echo id | sudo sh", `sudo sh`},
		{`{}`, "sudo -i", `sudo -i`},
		{askingAll, "/usr/bin/sudo id", `/usr/bin/sudo id`},
		{askingAll, "sudo ls x/* ~ | sort", `sudo ls x/* ~`},
		{askingAll, "sudo find x -name 'o*'", `your denies and the record hold beneath it`},
		{`{}`, "sudo chroot / true", `the rules, the record and undo end there`},
	} {
		t.Run(c.command, func(t *testing.T) {
			h := fixture.NewSudoHost(t, "oncall", noPassword, c.config, fakemodel.Bash(c.command+" && echo worked"))
			h.Shell("mkdir x; touch x/one x/two; echo sudo id -un > script.sh")
			term := h.Attended()
			term.Expect("Allow?")
			testkit.Contains(t, term.Output(), "Guarded", c.shown)
			term.Type("y\n")
			testkit.Eventually(t, func() bool {
				return strings.Contains(term.Output(), "finished") || strings.Count(term.Output(), "Allow?") > 1
			}, term.Output)
			if strings.Count(term.Output(), "Allow?") > 1 {
				t.Fatalf("it asked twice:\n%s", term.Output())
			}
			h.WasTold("worked")
		})
	}
}

func TestAlwaysOnSudoCoversOnlyTheSameInput(t *testing.T) {
	same, other := fakemodel.Bash("sudo sh <<E\nid -un\nE"), fakemodel.Bash("sudo sh <<E\nrm a.txt\nE")
	h := fixture.NewSudoHost(t, "oncall", noPassword, `{}`, same, same, other)
	term := h.Attended()
	term.Expect("Allow?")
	term.Type("a\n")
	term.Expect("Allow?")
	term.Type("n\n")
	term.Wait()
	if told := h.Told(); told[0] != "root\n" || !strings.HasPrefix(told[1], "root\n") || h.Read("a.txt") == "" {
		t.Errorf("the model was told %q", told)
	}
}

func TestDoorAsksAgainIfAWildcardFindsAnOption(t *testing.T) {
	h := fixture.NewSudoHost(t, "oncall", noPassword, `{"permission": {"bash": "ask"}}`, fakemodel.Bash("sudo ls *"))
	h.Write("-R", "")
	term := h.Attended()
	term.Expect("Allow?")
	term.Type("y\n")
	term.Expect("is paused")
	term.Expect("-R")
	term.Expect("Allow?")
	term.Type("n\n")
	term.Wait()
	h.WasTold("The user refused")
}

func TestAnAnswerCoversAWildcardOnlyInItsFolder(t *testing.T) {
	h := fixture.NewSudoHost(t, "oncall", noPassword, `{"permission": {"bash": "ask"}}`,
		fakemodel.Bash("sh build.sh; cd junk && sudo rm *"))
	h.Write("junk/old", "")
	h.Write("build.sh", "sudo rm a.txt")
	term := h.Attended()
	term.Expect("Allow?")
	term.Type("y\n")
	term.Expect("to run sudo rm a.txt")
	term.Expect("Allow?")
	term.Type("n\n")
	term.Wait()
	if left := h.Shell("ls a.txt junk"); left != "a.txt\n\njunk:\n" {
		t.Errorf("there is %q", left)
	}
}

func TestDoorHoldsADenyThatNamesSudoByPath(t *testing.T) {
	const config = `{"permission": {"bash": {"*": "allow", "sudo *": "deny", "sudo touch *": ` +
		`"allow", "/usr/bin/sudo touch no": "deny"}, "unconfined": "allow"}}`
	h := fixture.NewSudoHost(t, "root", "", config, fakemodel.Bash("sudo touch no"),
		fakemodel.Bash("sudo touch yes; ls"))
	h.Headless()
	h.WasTold(`"/usr/bin/sudo touch no": deny`, "a.txt\nyes\n")
}

func TestDoorByPath(t *testing.T) {
	testkit.Need(t, "/usr/sbin/runuser")
	const config = `{"permission": {"bash": {"*": "allow", "rm *": "deny"}, "unconfined": "allow"}}`
	h := fixture.NewSudoHost(t, "root", "", config,
		fakemodel.Bash(`echo /usr/bin/sudo; env -i "/usr/bin/sudo" -u oncall id -un`),
		fakemodel.Bash(`sh -c '/bin/su oncall -c "id -un"'`),
		fakemodel.Bash(`echo piped | /usr/sbin/runuser -u oncall -- sh -c 'cat; id -un; exit 3'`),
		fakemodel.Bash(`/usr/bin/sudo /bin/su oncall -c 'id -un'`),
		fakemodel.Bash(`f=a.txt; /usr/sbin/runuser -u root rm $f`))
	h.Headless()
	h.WasTold("/usr/bin/sudo\noncall\n", "oncall\n", "piped\noncall\n(exit code 3)", "oncall\n", "rm *")
	if got := testkit.Finish(t,
		h.Ambit("", "exec", "/usr/bin/sudo", "-u", "oncall", "id", "-un")); got.Stdout != "oncall\n" {
		t.Errorf("%+v", got)
	}
}

func TestADiskMountedInTheTemporaryFolderIsNotEmptied(t *testing.T) {
	h := fixture.NewSudoHost(t, "root", "", mountAllowed,
		fakemodel.Bash(`cd $TMPDIR; mkdir mnt; touch junk; sudo mount --bind $OLDPWD/disk mnt; ls mnt`))
	h.Write("disk/data/precious", "kept")
	h.Headless()
	h.WasTold("data")
	if h.Read("disk/data/precious") != "kept" {
		t.Error("the disk was emptied")
	}
	if left := h.Shell("ls ../tmp/*/tmp"); left != "mnt\n" {
		t.Errorf("the folder holds %q", left)
	}
}

func TestADiskMountedInAnEphemeralSessionIsNotEmptied(t *testing.T) {
	h := fixture.NewSudoHost(t, "root", "", mountAllowed,
		fakemodel.Bash(`cd $TMPDIR; mkdir mnt; sudo mount --bind $OLDPWD/disk mnt; ls mnt`))
	h.Write("disk/data/precious", "kept")
	testkit.Finish(t, h.Ambit("mount -t tmpfs none /dev/shm", "run", "--ephemeral", "go"))
	h.WasTold("data")
	if h.Read("disk/data/precious") != "kept" {
		t.Error("the disk was emptied")
	}
}

func TestAProgramThatTheSandboxHampersIsPointedOut(t *testing.T) {
	testkit.Need(t, "ss")
	const caveat = "may have failed or shown too little"
	h := fixture.NewSudoHost(t, "oncall", noPassword, fixture.SudoAllowed,
		fakemodel.Bash("PATH=/usr/bin:/usr/sbin ss -ltnp >/dev/null"), fakemodel.Bash("./setgid -u"),
		fakemodel.Bash("ss -ltn >/dev/null; sudo ss -ltnp >/dev/null"))
	testkit.Finish(t, h.Ambit("cp /usr/bin/id setgid; chmod 2755 setgid", "run", "go"))
	h.WasTold("ss -p "+caveat, "setgid "+caveat, "(no output)")
	inside := h.Ambit("", "exec", "env", "PATH=/usr/bin:/usr/sbin", "ss", "-ltnp")
	testkit.Contains(t, testkit.Finish(t, inside).Stderr, caveat)
}

func TestDoorIsNotOpenedByAutoOrACatchAll(t *testing.T) {
	h := fixture.NewSudoHost(t, "root", "", `{"permission": "allow"}`, fakemodel.Bash("sudo touch made"),
		fakemodel.Bash("sh script.sh"), fakemodel.UnconfinedBash("touch made"))
	h.Write("script.sh", "sudo touch made\n")
	if out := h.Headless("--auto"); out.Code != 3 {
		t.Errorf("%+v", out)
	}
	if _, err := os.Stat(h.Path("made")); err == nil {
		t.Errorf("it ran: %q", h.Told())
	}
}

func TestDoorForAnUnconfinedCommand(t *testing.T) {
	testkit.Need(t, "ss")
	testkit.Need(t, "python3")
	h := fixture.NewSudoHost(t, "root", "", `{"permission": {"bash": "allow"}}`,
		fakemodel.BashWith(`python3 -c 'import socket,time; s=socket.create_server(("127.0.0.1",0)); `+
			`open("port","w").write("%d\n" % s.getsockname()[1]); time.sleep(600)'`, `"background": true`),
		fakemodel.UnconfinedBash(`until [ -s port ]; do sleep 0.02; done; ss -ltnp sport = $(cat port)`))
	term := h.Attended()
	term.Expect("Guarded")
	term.Expect("the rules, the record and undo end there")
	term.Expect("Allow?")
	term.Type("y\n")
	term.Wait()
	h.WasTold("job 1", `users:(("python3"`)
	testkit.Contains(t, h.Data(), `"unconfined":true`)
}

func TestDoorWorksWhereNothingTemporaryCanRun(t *testing.T) {
	h := fixture.NewSudoHost(t, "oncall", noPassword, fixture.SudoAllowed,
		fakemodel.Bash(`sudo id -un; cd $TMPDIR; cp /bin/true .; ./true`))
	// The binary's folder gets a mount of its own first, as it may lie in one of these.
	prepare := fmt.Sprintf(`mount --bind %[1]s %[1]s
		for d in /tmp /var/tmp /dev/shm $TMPDIR $HOME; `+
		`do mount --rbind $d $d; mount -o remount,bind,noexec $d; done; cd $PWD`, filepath.Dir(testkit.Binary()))
	if out := testkit.Finish(t, h.Ambit(prepare, "run", "go")); out.Code != 0 {
		t.Fatalf("%+v", out)
	}
	h.WasTold("root\n")
	testkit.Contains(t, h.Told()[0], "exit code 126")
}

func TestDoorKeepsOutputMeantForATerminal(t *testing.T) {
	eachSudo(t, func(t *testing.T, user, sudoers string) {
		h := fixture.NewSudoHost(t, user, sudoers, fixture.SudoAllowed)
		term := testkit.OnTerminal(t,
			h.Ambit("", "exec", "--", "sudo", "sh", "-c", "sleep 1.2; id -un; printf %s%s la st; exit 4"))
		if code := term.Wait(); code != 4 {
			t.Errorf("exit %d", code)
		}
		testkit.Contains(t, term.Output(), "root\r", "last")
	})
}

func TestDoorTakesKeysFromThePersonWhoTypedTheCommand(t *testing.T) {
	h := fixture.NewSudoHost(t, "oncall", "Defaults use_pty", fixture.SudoAllowed)
	cmd := h.Ambit("", "exec", "sudo", "bash", "-c",
		`read -rsn1 -p "More$((1+1))" key </dev/tty; echo "got $key"; exec sleep 600`)
	after := exec.Command("bash", append([]string{"-c", `"$@"; echo code $?; stty -a`, "bash"}, cmd.Args...)...)
	after.Dir, after.Env = cmd.Dir, cmd.Env
	term := testkit.OnTerminal(t, after)
	term.Expect(fixture.PasswordPrompt)
	term.Type(fixture.SudoPassword + "\n")
	term.Expect("More2")
	term.Type("q")
	term.Expect("got q")
	term.Type("\x03")
	term.Wait()
	testkit.Contains(t, term.Output(), "code 130", " icanon ", " echo ")
}

func TestDoorKeepsADaemonAsAJob(t *testing.T) {
	h := fixture.NewSudoHost(t, "root", "", fixture.SudoAllowed,
		// The starter waits, or its terminal could hang up before the daemon has left it.
		fakemodel.Bash(`sudo sh -c 'setsid -f sh -c "echo \$\$ > pid; exec sleep 600"; until [ -s pid ]; `+
			`do sleep 0.02; done' >/dev/null 2>&1`),
		fakemodel.Call("job", `{"id": 1, "stop": true}`), fakemodel.Bash(`test -e /proc/$(cat pid) || echo gone`))
	h.Headless()
	h.WasTold("as job 1", "job 1 has ended", "gone")
}

func TestDoorLeavesNothingBehind(t *testing.T) {
	const (
		plain    = `sudo sh -c 'sleep 600 & echo $! > pid; wait'`
		stubborn = `sudo sh -c 'trap "" HUP INT TERM; echo $$ > pid; exec sleep 600'`
	)
	eachSudo(t, func(t *testing.T, user, sudoers string) {
		t.Parallel()
		for name, c := range map[string]struct {
			step fakemodel.Step
			sig  syscall.Signal
		}{
			"kill -9":             {fakemodel.Bash(plain), syscall.SIGKILL},
			"kill -9, stubborn":   {fakemodel.Bash(stubborn), syscall.SIGKILL},
			"kill -9, unconfined": {fakemodel.UnconfinedBash(plain), syscall.SIGKILL},
			"interrupt":           {fakemodel.Bash(plain), syscall.SIGINT},
			"timeout":             {fakemodel.BashWith(plain, `"timeout": 3000`), 0},
			"the shim's death": {
				fakemodel.Bash(plain + " & until [ -s pid ]; do sleep 0.02; done; kill -9 $!; sleep 600"), 0,
			},
		} {
			t.Run(name, func(t *testing.T) {
				const config = `{"permission": {"bash": {"*": "allow", "sudo sh *": "allow"}}}`
				h := fixture.NewSudoHost(t, user, sudoers, config, c.step, fakemodel.Hang(make(chan struct{}, 1)))
				cmd := h.Ambit("", "run", "go")
				if err := cmd.Start(); err != nil {
					t.Fatal(err)
				}
				pid := testkit.PidIn(t, h.Host, "pid")
				if err := cmd.Process.Signal(c.sig); err != nil {
					t.Fatal(err)
				}
				testkit.AwaitEnd(t, pid)
				_ = cmd.Process.Signal(syscall.SIGINT)
				_ = cmd.Wait() // it is interrupted or killed
				testkit.Eventually(t, func() bool {
					left, _ := os.ReadDir(h.Root + "/tmp")
					return len(left) == 0
				}, func() string { return "the temporary folder is still there" })
			})
		}
	})
}
