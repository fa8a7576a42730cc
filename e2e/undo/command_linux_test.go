package undo

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// A desk is a host on which commands are supervised.
type desk struct {
	*testkit.Host
	t *testing.T
}

func newDesk(t *testing.T, config string, steps ...fakemodel.Step) desk {
	fixture.NeedSupervisor(t)
	t.Parallel()
	return desk{testkit.NewHost(t, config, steps...), t}
}

const openPolicy = `{"permission": {"bash": "allow", "edit": "allow"}}`

// says runs ambit, checks its exit code and output, and returns the output.
func (d desk) says(code int, args []string, wanted ...string) string {
	d.t.Helper()
	out := d.Run(args...)
	if out.Code != code {
		d.t.Fatalf("ambit %q: exit %d, want %d\n%s%s", args, out.Code, code, out.Stdout, out.Stderr)
	}
	testkit.Contains(d.t, out.Stdout+out.Stderr, wanted...)
	return out.Stdout + out.Stderr
}

func (d desk) holds(name, want string) {
	d.t.Helper()
	if got := d.Read(name); got != want {
		d.t.Fatalf("%s holds %q, want %q", name, got, want)
	}
}

func words(line string) []string { return strings.Fields(line) }

func execLine(line string) []string { return []string{"exec", "sh", "-c", line} }

func toolCall(t *testing.T, tool string, arguments map[string]string) fakemodel.Step {
	input, err := json.Marshal(arguments)
	testkit.Must(t, err)
	return fakemodel.Call(tool, string(input))
}

func TestExecsAreUndoneAndRedoneInTurn(t *testing.T) {
	d := newDesk(t, openPolicy)
	d.Write("site/conf/a", "one\n")
	d.says(0, execLine("touch x; rm x"))
	d.says(1, words("undo -y"), "nothing to undo")
	if out := d.Run(execLine("echo two > site/conf/a; echo out")...); out.Stdout != "out\n" ||
		out.Stderr != "ambit: Files: changed site/conf/a\n" {
		t.Errorf("%+v", out)
	}
	d.says(0, words("diff"), "-one", "+two")
	d.says(0, words("exec rm -r site"), "deleted site with 2 inside")
	d.says(0, words("session list"), "No sessions yet")
	d.says(2, words("run -c go"), "no session to continue")
	d.says(0, words("undo --dry-run"), "rm -r site", "recreate, with 2 inside", "Nothing was changed")
	d.says(2, words("undo"), "--yes")
	d.holds("site/conf/a", "")
	for _, step := range [][2]string{
		{"undo", "two\n"}, {"undo", "one\n"}, {"redo", "two\n"}, {"redo", ""}, {"undo", "two\n"},
	} {
		d.says(0, words(step[0]+" -y"))
		d.holds("site/conf/a", step[1])
	}
	d.says(0, words("exec touch later"))
	d.says(1, words("redo -y"), "nothing to redo")
	d.says(0, words("audit show"), "undo: rm -r site")
	d.says(0, words("purge -y"))
	d.says(1, words("undo -y"), "nothing to undo")
}

func TestAnExecThatChangesNothingStoresNothing(t *testing.T) {
	d := newDesk(t, openPolicy)
	d.says(0, words("exec ls"))
	d.says(0, words("purge --dry-run"), "0 sessions")
	d.Shell("test ! -e ../home/.local/share/ambit/undo || test -z \"$(ls ../home/.local/share/ambit/undo)\"")
}

func TestAFileChangedLaterIsNamedAndCanBeSkipped(t *testing.T) {
	d := newDesk(t, openPolicy)
	d.says(0, words("exec touch first"))
	d.says(0, execLine("echo b > b; echo c > c"))
	d.Write("b", "mine\n")
	d.says(1, words("undo --dry-run"), "b  was changed later")
	for range 2 { // The second try must not go on to the exec before.
		d.says(1, words("undo -y"), "b  was changed later", "--skip")
	}
	d.holds("c", "")
	d.says(0, words("redo -y"))
	d.holds("c", "c\n")
	d.says(1, words("undo -y --skip"), "b  was changed later")
	d.says(0, words("undo -y"), "touch first")
	d.holds("b", "mine\n")
}

func TestADenyHoldsForOneFileAmongMany(t *testing.T) {
	d := newDesk(t, openPolicy)
	d.Shell("mkdir d e; touch $(seq -f d/%g 300) e/kept")
	d.says(0, execLine("rm -r d; mv e f"))
	for _, name := range []string{"d/299", "e/kept"} {
		d.says(1, words("undo -y --permission edit:"+name+":deny"), "Denied", name)
		d.Shell("test ! -e d -a ! -e e")
	}
	d.says(0, words("undo -y"), "302 files restored")
	d.Shell(`test -z "$(find d -type f -links +1)"`) // The store has let go of them.
	d.says(0, words("redo -y"), "302 files restored")
	if log := d.says(0, words("audit show --json")); strings.Count(log, `"permission":"edit"`) > 150 {
		t.Errorf("the log has a verdict for each file:\n%s", log)
	}
}

func TestDiffHidesWhatRulesHideAndRedacts(t *testing.T) {
	const token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
	d := newDesk(t, `{"permission": {"bash": "allow", "edit": "allow", "read": {"hidden": "deny"}}}`)
	d.Write("hidden", "quince\n")
	d.Write("app.conf", "token = "+token+"\nport = 80\n")
	d.Write("edit.sh", "echo pear > hidden; sed -i s/80/81/ app.conf; chmod 700 edit.sh")
	d.says(0, words("exec sh edit.sh"))
	shown := d.says(0, words("diff"), "+port = 81", "hidden", "not shown", "mode 0700")
	shown += d.says(0, words("undo -y")) + d.says(0, words("audit show --json"))
	for _, secret := range []string{"quince", "pear", token} {
		if strings.Contains(shown, secret) {
			t.Errorf("%s is in:\n%s", secret, shown)
		}
	}
	d.holds("hidden", "quince\n")
}

func TestTheModelHearsOfChangesAndOfAnUndoFromTheShell(t *testing.T) {
	d := newDesk(t, openPolicy, fakemodel.Bash("rm a"), fakemodel.Say("done"), fakemodel.Say("I see"))
	d.Write("a", "one\n")
	d.says(0, words("run tidy"), "Files: deleted a")
	testkit.Contains(t, d.Told()[0], "Files: deleted a")
	d.says(0, words("undo -y"), "To undo: tidy")
	d.says(0, words("run -c next"))
	requests := d.Model.Requests()
	testkit.Contains(t, requests[len(requests)-1].Body, "The user undid your changes", "a: recreated")
}

func TestALiveSessionIsLeftToItsOwner(t *testing.T) {
	d := newDesk(t, openPolicy, fakemodel.Bash("echo new > a"), fakemodel.Say("done"))
	term, _ := fixture.OnDumbTerminal(t, d.Host)
	term.Type("go\n")
	term.Expect("done")
	d.says(1, words("undo -y"), "in use", "/undo")
	d.says(0, words("diff"), "+new")
	term.Type("/quit\n")
	term.Wait()
	d.says(0, words("undo -y"))
}

func TestAFailedCheckTakesBackOnlyItsOwnChange(t *testing.T) {
	const check = "grep -q ';$' a || { echo no semicolon; exit 3; }"
	d := newDesk(t, openPolicy, fakemodel.Call("read", `{"filePath": "a"}`),
		toolCall(t, "edit", map[string]string{"filePath": "a", "oldString": "0;", "newString": "1;", "check": check}),
		toolCall(t, "edit", map[string]string{"filePath": "a", "oldString": "1;", "newString": "2", "check": check}),
		toolCall(t, "write", map[string]string{"filePath": "a", "content": "3\n", "check": check}),
		toolCall(t, "bash", map[string]string{"command": "mkdir d; mv a d; echo 4 > a", "check": check}),
		toolCall(t, "write", map[string]string{"filePath": "b", "content": "5\n", "check": "rm b"}),
		fakemodel.Say("done"))
	d.Write("a", "0;\n")
	d.says(0, words("run go --permission bash:rm*:deny"))
	told := d.Told()
	testkit.Contains(t, told[1], "the check passed")
	for _, text := range told[2:5] {
		testkit.Contains(t, text, "no semicolon", "exit code 3", "was taken back")
	}
	testkit.Contains(t, told[5], "Denied")
	d.holds("a", "1;\n")
	d.Shell("test ! -e d -a ! -e b")
	d.says(0, words("undo -y"), "1 file restored")
	d.holds("a", "0;\n")

	if out := d.Run("exec", "--check", check, "sh", "-c", "echo 6 | tee a"); out.Code != 1 || out.Stdout != "6\n" {
		t.Errorf("%+v", out)
	}
	d.holds("a", "0;\n")
	d.says(0, []string{"exec", "--check", check, "sh", "-c", "echo '7;' > a"})
	d.holds("a", "7;\n")
}

func TestAChangeAndItsCheckAreOneQuestion(t *testing.T) {
	d := newDesk(t, `{"permission": {"bash": "ask", "edit": "ask"}}`,
		toolCall(t, "write", map[string]string{"filePath": "b", "content": "new\n", "check": "touch c; false"}),
		fakemodel.Say("done"))
	term, _ := fixture.OnDumbTerminal(t, d.Host)
	term.Type("go\n")
	term.Expect("touch c; false")
	term.Expect("Allow?")
	term.Type("y\n")
	term.Expect("done")
	testkit.Contains(t, d.Told()[0], "was taken back")
	d.Shell("test ! -e b -a ! -e c")
}

func TestManyChangesAreNamedUnderTheirFolder(t *testing.T) {
	d := newDesk(t, `{"permission": "allow"}`)
	d.Shell("mkdir logs; cd logs; touch a b c d e")
	d.says(0, words("exec rm logs/a logs/b logs/c logs/d"), "Files: deleted 4 under logs (a, b, c, …)")
}

func TestTheBudgetDropsTheOldest(t *testing.T) {
	d := newDesk(t, openPolicy)
	d.Write("../home/.config/ambit/ambit.json", `{"storage": {"undo_budget": "1 MiB"}}`)
	d.Shell("head -c 700000 /dev/urandom | tee a > b")
	d.says(0, words("exec rm a"))
	d.says(0, words("exec rm b"))
	testkit.Contains(t, d.Run("doctor").Stdout, "KiB of 1.0 MiB in use")
	d.says(0, words("undo -y"), "rm b")
	d.says(1, words("undo -y"), "rm a", "saved state is gone")
	d.says(1, words("undo -y"), "nothing to undo")
}

func TestWhatIsLeftOfAPrunedTurnIsRestored(t *testing.T) {
	d := newDesk(t, openPolicy, fakemodel.Bash("rm a"), fakemodel.Bash("rm b"), fakemodel.Say("done"))
	d.Write("../home/.config/ambit/ambit.json", `{"storage": {"undo_budget": "1 MiB"}}`)
	d.Shell("head -c 700000 /dev/urandom | tee a want > b")
	d.says(0, words("run go"))
	d.says(1, words("undo -y"), "1 file restored", "its earlier changes", "saved state is gone")
	d.Shell("cmp b want")
	d.says(1, words("undo -y"), "nothing to undo")
}

func TestAForkKeepsWhatItSharesUntilItIsDeletedToo(t *testing.T) {
	done := fakemodel.Say("done")
	d := newDesk(t, openPolicy, fakemodel.Bash("rm a"), done, done, fakemodel.Bash("rm b"), done)
	d.Write("a", "quince\n")
	d.Write("b", "pear\n")
	newest := func() string { return regexp.MustCompile(`ses_\w+`).FindString(d.says(0, words("session list"))) }
	d.says(0, words("run first"))
	original := newest()
	d.says(0, words("run -c --fork second"))
	fork := newest()
	d.says(0, words("run -s "+original+" third"))
	d.says(0, words("session delete "+original))
	const store = " ../home/.local/share/ambit/undo"
	d.Shell("if grep -r pear" + store + "; then false; fi")
	d.says(0, words("undo -y "+fork))
	d.holds("a", "quince\n")
	d.says(0, words("session delete "+fork))
	d.Shell("test ! -e" + store)
}

func TestTheDemoStopsAScriptAndBringsAFolderBack(t *testing.T) {
	newDesk(t, `{}`).says(0, words("demo"), "orders.csv: Permission denied", "Files: deleted archive with 2 inside",
		"archive/: recreated, with 2 inside", "+log_level = info")
}
