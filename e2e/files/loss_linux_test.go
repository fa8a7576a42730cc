package files

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// contained runs setup in a mount namespace of its own, and returns the /proc folder of a process that stays there.
func contained(t *testing.T, h *testkit.Host, setup string) string {
	t.Helper()
	testkit.Need(t, "unshare")
	cmd := exec.Command("unshare", "-m", "sh", "-ec", setup+"; echo up; read x")
	cmd.Dir = h.Project
	in, err := cmd.StdinPipe()
	testkit.Must(t, err)
	out, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() { _ = in.Close(); _ = cmd.Wait() })
	_, err = bufio.NewReader(out).ReadString('\n')
	testkit.Must(t, err)
	return fmt.Sprint("/proc/", cmd.Process.Pid)
}

func TestAProcesssFileIsNotTakenForTheHosts(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	h := testkit.NewHost(t, `{"permission": {"*": "allow", "edit": {"etc/app.conf": "deny"}}}`)
	h.Write("etc/app.conf", "host\n")
	h.Write("etc/other", "host\n")
	process := contained(t, h,
		`mount -t tmpfs none etc; cd etc; echo guest > other; ln -s $PWD/other link; exec 7< other`)
	root := process + "/root" + h.Project
	h.Model.Add(fakemodel.Read("etc/other"))
	for _, name := range []string{root + "/etc/other", process + "/cwd/other", process + "/fd/7", root + "/etc/link"} {
		h.Model.Add(fakemodel.Read(name), fakemodel.Write(name))
	}
	h.Model.Add(fakemodel.Write(root+"/etc/new"), fakemodel.CallWith("grep", "pattern", "host", "path", root),
		fakemodel.Read(root+"/a.txt"))
	h.Run("run", "go")
	told := h.Told()
	for _, result := range told[1:11] {
		testkit.Contains(t, result, " process")
	}
	testkit.Contains(t, told[11], "original") // Both have this very file.
	if h.Read("etc/other") != "host\n" || h.Read("etc/new") != "" {
		t.Error("the host's folder was changed")
	}
	targets := map[string]bool{root + "/etc/app.conf": false, "/proc/self/root" + h.Path("etc/app.conf"): true}
	for target, denied := range targets {
		if out := h.Run("policy", "explain", "bash", "echo x > "+target); strings.HasPrefix(out.Stdout,
			"deny") != denied {
			t.Errorf("%s: %+v", target, out)
		}
	}
}

func TestAnEditAndItsUndoReachAContainerThatMountsTheFile(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	h := testkit.NewHost(t, `{}`, fakemodel.Edit("a.txt", "original", "edited"), fakemodel.Say("changed it"))
	process := contained(t, h, "touch inside; mount --bind a.txt inside")
	term, _ := fixture.OnDumbTerminal(t, h)
	for _, step := range [][3]string{{"go\n", "changed it", "edited\n"}, {"/undo\n", "restored", "original\n"}} {
		term.Expect("%> ")
		term.Type(step[0])
		term.Expect(step[1])
		if got, err := os.ReadFile(process + "/cwd/inside"); string(got) != step[2] {
			t.Errorf("after %q the container has %q (%v)", step[0], got, err)
		}
	}
}

// holding lists the files beneath dirs that hold text.
func holding(h *testkit.Host, text string, dirs ...string) []string {
	return strings.Fields(h.Shell("grep -rls " + text + " " + strings.Join(dirs, " ") + " || true"))
}

// scratchHost has its own /dev/shm, and a temporary folder that may be on a file system of its own.
func scratchHost(t *testing.T, config string, apart bool) (h *testkit.Host, places []string) {
	h = testkit.NewHost(t, config)
	places = []string{"/dev/shm", h.Root + "/tmp"}
	h.Env = append(h.Env, "TMPDIR="+places[1])
	testkit.Must(t, os.Mkdir(places[1], 0o700))
	for _, dir := range places {
		if apart || dir == "/dev/shm" {
			testkit.Must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
			t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
		}
	}
	h.Write("uploads/deep/a", "precious\n")
	return h, places
}

func TestWhatIsMovedToTheTemporaryFolderIsKept(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	const allowed = `{"permission": "allow"}`
	for name, c := range map[string]struct {
		config, command string
		apart           bool
	}{
		"renamed":             {allowed, `mv uploads $d`, false},
		"made and renamed":    {allowed, `cp -r uploads new; rm -r uploads; mv new $d/other`, false},
		"across file systems": {allowed, `mv uploads $d`, true},
		"copied and removed":  {allowed, `cp uploads/deep/a $d/backup; rm -r uploads`, false},
		"changed afterwards":  {allowed, `mv uploads/deep/a $d; echo more >> $d/a; mv $d/a $d/a.old`, true},
		"with no sandbox":     {`{"permission": "allow", "sandbox": "off"}`, `mv uploads $TMPDIR/ambit-*/tmp`, true},
		"ephemeral":           {`{"permission": "allow", "storage": {"ephemeral": true}}`, `mv uploads $d`, false},
	} {
		t.Run(name, func(t *testing.T) {
			h, places := scratchHost(t, c.config, c.apart)
			junk := `; sleep 0.1; echo junk > $TMPDIR/note; yes junk | head -n 9000`
			if name == "with no sandbox" {
				junk = ""
			}
			h.Model.Add(fakemodel.Bash(`d=$(mktemp -d); `+c.command+junk), fakemodel.Say("done"),
				fakemodel.Bash("true"))
			first, second := h.Run("run", "go"), h.Run("run", "again")
			kept := holding(h, "precious", places...)
			if len(kept) != 1 || len(holding(h, "junk", places...)) > 0 ||
				strings.Contains(second.Stderr, "were kept") {
				t.Fatalf("left: %s\n%+v\n%+v", h.Shell("find "+strings.Join(places, " ")), first, second)
			}
			testkit.Contains(t, first.Stderr, "were kept in "+kept[0][:strings.LastIndex(kept[0], "/tmp/")+4])
		})
	}
}

func TestAKilledSessionKeepsWhatWasMovedAndNothingElse(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	for _, flag := range []string{"--auto", "--ephemeral"} {
		t.Run(flag, func(t *testing.T) {
			h, places := scratchHost(t, `{"permission": "allow"}`, true)
			h.Model.Add(fakemodel.Bash(`yes junk | head -n 9000`),
				fakemodel.Bash(`mv uploads $TMPDIR; sleep 0.1; echo junk > $TMPDIR/note; touch moved; sleep 60`))
			cmd := h.Command("run", flag, "go")
			testkit.Must(t, cmd.Start())
			left := func() string { return h.Shell("find " + strings.Join(places, " ")) }
			testkit.Eventually(t, func() bool { found, _ := filepath.Glob(h.Path("moved")); return found != nil }, left)
			testkit.Must(t, cmd.Process.Kill())
			_ = cmd.Wait()
			testkit.Eventually(t, func() bool { return len(holding(h, "junk", places...)) == 0 }, left)
			h.Model.Add(fakemodel.Bash("true"))
			testkit.Contains(t, h.Run("run", flag, "again").Stderr, "were kept in")
			if len(holding(h, "precious", places...)) != 1 {
				t.Errorf("left: %s", left())
			}
		})
	}
}

func TestPurgeClearsTheTemporaryFolderOfAKilledSession(t *testing.T) {
	h := testkit.NewHost(t, `{}`)
	h.Env = append(h.Env, "TMPDIR="+h.Root+"/tmp")
	h.Write("../tmp/ambit-1/tmp/note", "junk")
	h.Shell("uname -n > ../tmp/ambit-1/ambit-session; chmod 700 ../tmp/ambit-1")
	h.Run("run", "go")
	if out := h.Run("purge", "--yes"); h.Shell("ls ../tmp") != "" {
		t.Errorf("the folder is still there: %+v", out)
	}
}

func TestARedirectionThroughTheCommandsOwnFolderIsNotTakenForAmbits(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": {"*": "allow", "edit": {"sub/a.txt": "deny"}}, "sandbox": "off"}`,
		fakemodel.Bash("cd sub; echo new > /proc/self/cwd/a.txt"))
	h.Write("sub/a.txt", "kept")
	if out := h.Run("run", "go"); h.Read("sub/a.txt") != "kept" {
		t.Errorf("the file was written: %+v", out)
	}
}
