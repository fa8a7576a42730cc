package run

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func TestQuestionsOnTheTerminal(t *testing.T) {
	typed := make(chan struct{})
	h := testkit.NewHost(t, `{"permission": {"edit": {"*": "ask", "locked.txt": "deny"}, "bash": "ask"}}`,
		fakemodel.All(fakemodel.Do(func() { <-typed }), fakemodel.Bash("echo \u202e > b.txt")),
		fakemodel.Write("c.txt"), fakemodel.Write("d.txt"), fakemodel.Write("locked.txt"),
		fakemodel.Write("opencode.json"))
	term := testkit.OnTerminal(t, h.Command("run", "go"))
	term.Type("y\n")
	term.Expect("y\r\n")
	close(typed)

	term.Expect(`echo \u202e > b.txt`)
	term.Expect("opencode.json:1")
	term.Expect("Allow?")
	term.Type("n use the other disk\n")

	term.Expect("+new")
	term.Expect("edit " + h.Project + "/*, for this session")
	term.Expect("Allow?")
	term.Type("a\n")

	term.Expect("Denied by policy")
	term.Expect("Guarded")
	term.Expect("Allow?")
	term.Type("n\n")
	if code := term.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	for name, want := range map[string]string{"b.txt": "", "c.txt": "new\n", "d.txt": "new\n", "locked.txt": "",
		"opencode.json": ""} {
		if got := h.Read(name); got != want {
			t.Errorf("%s holds %q", name, got)
		}
	}
	testkit.Contains(t, h.Told()[0], "use the other disk")
	testkit.Contains(t, h.Run("audit", "show", "--json").Stdout, `"by":"person"`, `"reason":"use the other disk"`,
		`"always":[`)
}

func TestPlanModeReturnsToTheAgentThatEntered(t *testing.T) {
	h := testkit.NewHost(t,
		`{"agent": {"ops": {"prompt": "You are ops.", "permission": {"plan_enter": "allow", "question": `+
			`"allow", "read": {"a.txt": "deny"}}}}}`,
		fakemodel.Call("plan_enter", "{}"), fakemodel.All(fakemodel.Write("early.txt"),
			fakemodel.Call("read", `{"filePath": "a.txt"}`)),
		fakemodel.Call("plan_exit", `{"plan": "1. Write late.txt"}`),
		fakemodel.Call("question",
			`{"questions": [{"question": "Which disk?", "options": [{"label": "sda"}, "sdb"]}]}`),
		fakemodel.Write("late.txt"))
	term := testkit.OnTerminal(t, h.Command("run", "--agent", "ops", "go"))
	term.Expect("1. Write late.txt")
	term.Expect("own words")
	term.Type("1\n")
	term.Expect("own words")
	term.Type("2\n")
	term.Wait()
	if h.Read("early.txt") != "" || h.Read("late.txt") == "" {
		t.Errorf("plan mode did not hold, or did not end:\n%s", term.Output())
	}
	testkit.Contains(t, h.Told()[2], "Denied")
	testkit.Contains(t, h.Told()[4], "sdb")
	testkit.Contains(t, h.Model.Requests()[5].Texts("system")[0], "You are ops.")
}

func TestInterruptEndsTheTreeAndTheSessionGoesOn(t *testing.T) {
	for signal, want := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGHUP: 130} {
		h := testkit.NewHost(t, `{"permission": "allow"}`,
			fakemodel.Bash(`sh -c 'echo $$ > pid; exec sleep 600' & wait`))
		cmd := h.Command("run", "go")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		pid := testkit.PidIn(t, h, "pid")
		if busy := h.Run("run", "-c", "too"); busy.Code == 0 {
			t.Errorf("a live session got a second owner")
		}
		_, _ = cmd.Process.Signal(signal), cmd.Wait()
		if code := cmd.ProcessState.ExitCode(); code != want {
			t.Errorf("%v: exit code %d", signal, code)
		}
		testkit.AwaitEnd(t, pid)
		if out := h.Run("run", "-c", "go on"); out.Code != 0 {
			t.Fatalf("%+v", out)
		}
		testkit.Contains(t, h.Told()[0], "interrupted")
	}
}

func TestNothingRunsWithoutItsRecord(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": "allow"}`)
	h.Model.Add(fakemodel.All(fakemodel.Do(func() {
		h.Shell("cd ~/.local/share/ambit && rm -r audit && touch audit")
	}), fakemodel.Bash("touch ran")))
	out := h.Run("run", "go")
	if _, err := os.Stat(h.Path("ran")); err == nil || out.Code != 1 {
		t.Errorf("the command ran, or the run did not fail: %+v", out)
	}
	testkit.Contains(t, out.Stderr, "audit log cannot be written")
}

func TestCompaction(t *testing.T) {
	for name, crowded := range map[string][]fakemodel.Step{
		"before the window fills":    {fakemodel.All(fakemodel.Tokens(190000), fakemodel.Bash("echo early-$((6*7))"))},
		"after the server's refusal": {fakemodel.Bash("echo early-$((6*7))"), fakemodel.Overflow(8192)},
	} {
		t.Run(name, func(t *testing.T) {
			h := testkit.NewHost(t, `{"permission": "allow"}`,
				append(crowded, fakemodel.Say("THE SUMMARY"), fakemodel.Say("the answer"))...)
			out := h.Run("run", "find the leak")
			if out.Code != 0 || out.Stdout != "the answer\n" {
				t.Fatalf("%+v", out)
			}
			testkit.Contains(t, out.Stderr, "Summarising")
			requests := h.Model.Requests()
			testkit.Contains(t, requests[len(requests)-2].Body, "find the leak", "early-42")
			if last := requests[len(requests)-1].Body; !strings.Contains(last, "THE SUMMARY") ||
				strings.Contains(last, "early-42") {
				t.Errorf("the summary did not take the conversation's place: %s", last)
			}
			testkit.Contains(t, h.Run("export").Stdout, "early-42")
		})
	}
}

func TestAPromptThatCannotFitIsAnError(t *testing.T) {
	h := testkit.NewHost(t, `{}`, fakemodel.Overflow(4096))
	out := h.Run("run", "go")
	if out.Code != 1 {
		t.Errorf("exit code %d", out.Code)
	}
	testkit.Contains(t, out.Stderr, "4096", "Nothing was cut")
}

func TestLongPipedInputIsSavedNotCutInSilence(t *testing.T) {
	h := testkit.NewHost(t, `{}`)
	cmd := h.Command("run", "summarise")
	cmd.Stdin = strings.NewReader("first\n" + strings.Repeat("a line of a log\n", 100000) + "last\n")
	testkit.Contains(t, testkit.Finish(t, cmd).Stderr, "too long for the model's window")
	testkit.Contains(t, h.Model.Requests()[0].Body, "first", "last", "/output/ses_")

	cmd = h.Command("run", "summarise")
	cmd.Stdin = strings.NewReader(strings.Repeat("a line of a log\n", 1100000))
	if out := testkit.Finish(t, cmd); out.Code != 2 || !strings.Contains(out.Stderr, "16 MB") {
		t.Errorf("%+v", out)
	}
}

func TestLongPipedInputGetsUpToHalfTheWindow(t *testing.T) {
	const window = 32000
	h := testkit.NewHost(t, `{"provider": {"local": {"models": {"scripted": {"limit": {"context": 32000}}}}}}`)
	cmd := h.Command("run", "summarise")
	cmd.Stdin = strings.NewReader(strings.Repeat("a line of a log that is about as long as most lines are\n", 10000))
	testkit.Finish(t, cmd)
	if size := len(h.Model.Requests()[0].Texts("user")[0]); size < window/2 || size > 3*window/2 {
		t.Errorf("the model got %d bytes", size)
	}
}

func TestRequestsAreSmallAndShareTheirPrefix(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": "allow"}`, fakemodel.Bash("true"), fakemodel.Bash("date"))
	h.Run("run", "go")
	requests := h.Model.Requests()
	if size := len(requests[0].Body); size > 7000 {
		t.Errorf("the first request is %d bytes", size)
	}
	for i, r := range requests[1:] {
		before, _ := json.Marshal(requests[i].Messages)
		after, _ := json.Marshal(r.Messages)
		if !strings.HasPrefix(string(after), strings.TrimSuffix(string(before), "]")) ||
			!slices.Equal(r.ToolNames(), requests[0].ToolNames()) {
			t.Errorf("request %d does not extend the one before it", i+2)
		}
	}
}
