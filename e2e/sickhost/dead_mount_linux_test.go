package sickhost

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
	"ambit/internal/testkit/flakymount"
)

const allowsAll = `{"permission": "allow"}`

func readOf(name string) fakemodel.Step { return fakemodel.Call("read", `{"filePath": "`+name+`"}`) }

func editOnMount() fakemodel.Step {
	return fakemodel.Call("edit", `{"filePath": "nfs/x", "oldString": "old", "newString": "new"}`)
}

// flakyHost has a mount at nfs, whose files are in ../served.
func flakyHost(t *testing.T, config string) (*testkit.Host, *flakymount.Mount) {
	h := testkit.NewHost(t, config)
	h.Write("../served/x", "old\n")
	return h, flakymount.New(t, h.Path("../served"), h.Path("nfs"))
}

// begin starts cmd, and returns a function that waits a while for its exit code.
func begin(t *testing.T, cmd *exec.Cmd) (wait func() int) {
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	testkit.Must(t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	return func() int {
		t.Helper()
		testkit.Eventually(t, func() bool { return len(ended) > 0 }, func() string { return "ambit has not ended" })
		return cmd.ProcessState.ExitCode()
	}
}

func awaitHang(t *testing.T, mount *flakymount.Mount) {
	t.Helper()
	testkit.Eventually(t, func() bool { return mount.Waiting() > 0 }, func() string { return "nothing waits" })
}

func TestDeadMountIsNamedByEveryTool(t *testing.T) {
	t.Parallel()
	if !testkit.InMountns(t) {
		return
	}
	refused := []fakemodel.Step{
		readOf("nfs/x"), readOf("nfs"), readOf("link"), fakemodel.Write("nfs/new"), editOnMount(),
		fakemodel.Call("grep", `{"pattern": "x", "path": "nfs"}`), fakemodel.Call("glob", `{"pattern": "nfs/*"}`),
		fakemodel.Bash("wc -l < nfs/x"), fakemodel.Bash("cd nfs && echo > f"), fakemodel.Call("bash",
			`{"command": "ls", "workdir": "nfs"}`),
	}
	h := testkit.NewHost(t, allowsAll, refused...)
	h.Model.Add(fakemodel.Call("grep", `{"pattern": "original"}`), fakemodel.Call("glob", `{"pattern": "*"}`))
	h.Write("z.txt", "original\n")
	h.Shell("ln -s nfs/x link")
	testkit.DeadMount(t, h.Path("nfs"))
	testkit.DeadMount(t, h.Path("other"))
	if code := begin(t, h.Command("run", "go"))(); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	told := h.Told()
	for _, text := range told[:len(refused)] {
		testkit.Contains(t, text, "the fuse mount at "+h.Path("nfs")+" does not answer", "Its server may be down")
	}
	for _, text := range told[len(refused):] {
		testkit.Contains(t, text, "a.txt", "z.txt", h.Path("nfs")+", which does not answer",
			h.Path("other")+", which does not")
	}
}

func TestDeadMountInRulesAndPathStopsNothingElse(t *testing.T) {
	t.Parallel()
	if !testkit.InMountns(t) {
		return
	}
	const config = `{"instructions": ["$ROOT/nfs/notes.md"], "permission": {"bash": "ask",
		"read": {"$ROOT/nfs/keys/*": "deny"}, "edit": {"$ROOT/nfs/work/out/*": "allow"}}}`
	h := testkit.NewHost(t, config, fakemodel.Bash("cat a.txt; echo ../nfs/x; false && cp a.txt ../nfs/y"))
	h.Shell("git config --global core.hooksPath " + h.Root + "/nfs/hooks")
	h.Env = append(h.Env, "PATH="+os.Getenv("PATH")+":"+h.Root+"/nfs/bin", "TMPDIR="+h.Root+"/nfs/tmp")
	testkit.DeadMount(t, h.Root+"/nfs")
	if code := begin(t, h.Command("run", "--auto", "go"))(); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	testkit.Contains(t, h.Told()[0], "original")
	testkit.Contains(t, h.Run("run", "--dir", "../nfs", "go").Stderr, h.Root+"/nfs does not answer")
	h.Env = append(h.Env, "AMBIT_DATA_DIR="+h.Root+"/nfs/data")
	testkit.Contains(t, h.Run("run", "go").Stderr, h.Root+"/nfs does not answer", "Set AMBIT_DATA_DIR")
	h.Env = append(h.Env, "HOME="+h.Root+"/nfs/home")
	testkit.Contains(t, h.Run("run", "go").Stderr, h.Root+"/nfs does not answer", "Set HOME")
}

func TestDeadMountThatComesBackOpensNothingDenied(t *testing.T) {
	t.Parallel()
	if !testkit.InMountns(t) {
		return
	}
	h, mount := flakyHost(t, `{"permission": {"*": "allow", "read": {"nfs/current/*": "deny"}}}`)
	h.Write("../served/v2/key", "canary\n")
	h.Shell("ln -s v2 ../served/current")
	mount.HangAt(flakymount.Any)
	h.Model.Add(fakemodel.All(fakemodel.Do(mount.Revive), fakemodel.Bash("ls nfs/../a.txt")), readOf("nfs/v2/key"),
		readOf("a.txt"))
	begin(t, h.Command("run", "go"))()
	testkit.Contains(t, h.Told()[1], "did not answer at start")
	testkit.Contains(t, h.Told()[2], "original")
}

func TestDeadMountDoesNotLiftADenyOnArguments(t *testing.T) {
	t.Parallel()
	if !testkit.InMountns(t) {
		return
	}
	h := testkit.NewHost(t, `{"sandbox": "off", "permission": {"*": "allow", "read": {"*.pem": "deny"}}}`,
		fakemodel.Bash("false && cat nfs/key.pem"), fakemodel.Bash("true nfs && echo ran"))
	testkit.DeadMount(t, h.Path("nfs"))
	begin(t, h.Command("run", "go"))()
	testkit.Contains(t, h.Told()[0], `"*.pem": deny`)
	testkit.Contains(t, h.Told()[1], "ran")
}

func TestDeadMountLetsASignalEndTheRun(t *testing.T) {
	t.Parallel()
	steps := map[string]fakemodel.Step{"read": readOf("nfs/x"), "redirection": fakemodel.Bash("cat < nfs/x"),
		"grep": fakemodel.Call("grep", `{"pattern": "old"}`)}
	for name, step := range steps {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
			t.Run(fmt.Sprint(name, "-", int(signal)), func(t *testing.T) {
				t.Parallel()
				if !testkit.InMountns(t) {
					return
				}
				h, mount := flakyHost(t, allowsAll)
				mount.HangAt(flakymount.Any)
				h.Model.Add(step)
				cmd := h.Command("run", "go")
				wait := begin(t, cmd)
				awaitHang(t, mount)
				testkit.Must(t, cmd.Process.Signal(signal))
				if code := wait(); code < 128 || len(h.Model.Requests()) != 1 {
					t.Errorf("exit code %d after %d requests", code, len(h.Model.Requests()))
				}
			})
		}
	}
}

func TestDeadMountUnderACommandDoesNotHoldTheRun(t *testing.T) {
	t.Parallel()
	if !testkit.InMountns(t) {
		return
	}
	h, mount := flakyHost(t, allowsAll)
	mount.HangAt(flakymount.Any)
	h.Model.Add(fakemodel.Call("bash", `{"command": "cat nfs/x", "timeout": 500}`), fakemodel.Bash("cat a.txt"))
	if code := begin(t, h.Command("run", "go"))(); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	testkit.Contains(t, h.Told()[0], "stopped after")
	testkit.Contains(t, h.Told()[1], "original")
}

// The mount hangs in the middle of a call, and comes back after ambit has given that up.
func TestDeadMountGetsNoChangeThatWasGivenUp(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step fakemodel.Step
		at   flakymount.Operation
		told string
	}{
		"read":      {readOf("nfs/x"), flakymount.Read, "does not answer"},
		"open":      {editOnMount(), flakymount.Open, "Nothing was changed"},
		"edit":      {editOnMount(), flakymount.Write, "Nothing was changed"},
		"create":    {fakemodel.Write("nfs/y"), flakymount.Write, "Nothing was changed"},
		"last-step": {editOnMount(), flakymount.Rename, "may be finished"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if !testkit.InMountns(t) {
				return
			}
			h, mount := flakyHost(t, allowsAll)
			mount.HangAt(c.at)
			revive := fakemodel.Do(func() {
				mount.Revive()
				left := func() string { return h.Shell("ls -A ../served") }
				testkit.Eventually(t, func() bool { return mount.Waiting() == 0 && !strings.Contains(left(), ".tmp") },
					left)
			})
			h.Model.Add(c.step, fakemodel.Write("local"), fakemodel.All(revive, fakemodel.Bash("ls nfs")),
				readOf("nfs/x"))
			begin(t, h.Command("run", "go"))()
			want := "old"
			if c.at == flakymount.Rename {
				want = "new"
			}
			testkit.Contains(t, h.Told()[0], c.told, h.Path("nfs"))
			testkit.Contains(t, h.Told()[1], "Wrote")
			testkit.Contains(t, h.Told()[3], want)
			if got := h.Shell("cd ../served; ls -A; cat x"); got != "x\n"+want+"\n" {
				t.Errorf("the mount holds %q", got)
			}
		})
	}
}

func TestDeadMountYieldsToEsc(t *testing.T) {
	t.Parallel()
	if !testkit.InMountns(t) {
		return
	}
	h, mount := flakyHost(t, allowsAll)
	mount.HangAt(flakymount.Write)
	h.Model.Add(editOnMount(), fakemodel.Say("still here"))
	h.Env = append(h.Env, "TERM=xterm-256color")
	s := fixture.OpenScreen(t, h)
	s.Type("go\r")
	awaitHang(t, mount)
	s.Type("\x1b")
	s.Expect("Interrupted.", fixture.AtRest)
	mount.Revive()
	s.Type("again\r")
	s.Expect("still here")
	left := func() string { return h.Shell("cd ../served; ls -A; cat x") }
	testkit.Eventually(t, func() bool { return left() == "x\nold\n" }, left)
}
