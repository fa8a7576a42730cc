package run

import (
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func TestALoopIsSeenHoweverItIsSpelt(t *testing.T) {
	h := testkit.NewHost(t, `{}`, fakemodel.Call("glob", `{"pattern":"*","path":"."}`),
		fakemodel.Call("glob", `{"path": ".", "pattern": "*"}`), fakemodel.Call("Glob",
			`{ "pattern": "*", "path": "." }`))
	testkit.Contains(t, h.Run("run", "go").Stderr, "doom_loop")
}

func TestFailingCallsThatTakeTurnsEndTheTurn(t *testing.T) {
	refused := slices.Repeat([]fakemodel.Step{fakemodel.Bash("rm a"), fakemodel.Bash("rm b")}, 5)
	h := testkit.NewHost(t, `{"permission": {"bash": {"*": "allow", "rm *": "deny"}}}`,
		slices.Concat(refused, []fakemodel.Step{fakemodel.Bash("true")}, refused,
			[]fakemodel.Step{fakemodel.Bash("rm a")})...)
	if out := h.Run("run", "go"); out.Code != 1 || len(h.Model.Requests()) != 22 {
		t.Errorf("after %d requests: %+v", len(h.Model.Requests()), out)
	}
}

func TestTheRequestOutlivesEverySummary(t *testing.T) {
	const request = "free some space, but leave nginx alone"
	h := testkit.NewHost(t, `{"permission": "allow"}`,
		fakemodel.All(fakemodel.Tokens(190000), fakemodel.Bash("true")), fakemodel.Say("first summary"),
		fakemodel.All(fakemodel.Tokens(190000),
			fakemodel.Bash("date")), fakemodel.Say("second summary"), fakemodel.Say("done"))
	h.Run("run", request)
	requests := h.Model.Requests()
	last := requests[len(requests)-1].Body
	testkit.Contains(t, last, "second summary")
	if strings.Count(last, request) != 1 {
		t.Errorf("the request is not there exactly once: %s", last)
	}
}

func TestAnInterruptAtAQuestionSaysThatNothingRan(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": {"bash": "ask"}}`, fakemodel.Bash("touch a"))
	term := testkit.OnTerminal(t, h.Command("run", "go"))
	term.Expect("Allow?")
	term.Type("\x03")
	term.Expect("interrupted before it ran")
	if code := term.Wait(); code != 130 {
		t.Errorf("exit code %d", code)
	}
}

func TestYesApprovesAPlan(t *testing.T) {
	h := testkit.NewHost(t, `{}`, fakemodel.Call("plan_exit", `{"plan": "write b.txt"}`), fakemodel.Write("b.txt"))
	term := testkit.OnTerminal(t, h.Command("run", "--agent", "plan", "go"))
	term.Expect("own words")
	term.Type("Y\n")
	term.Wait()
	if h.Read("b.txt") == "" {
		t.Errorf("the plan was not carried out:\n%s", term.Output())
	}
}

func TestRetriesAreToldBesideJSONEvents(t *testing.T) {
	h := testkit.NewHost(t, `{}`, fakemodel.Fail(503, "busy"), fakemodel.Say("done"))
	testkit.Contains(t, h.Run("run", "--format", "json", "go").Stderr, "trying again")
}

func TestAutoIsNotSuggestedToThoseWhoPassedIt(t *testing.T) {
	h := testkit.NewHost(t, `{}`, fakemodel.Write("opencode.json"))
	testkit.Contains(t, h.Run("run", "--auto", "go").Stderr, "--auto does not answer")
}

func TestAnEmptyReplyIsAskedAboutOnce(t *testing.T) {
	silent := fakemodel.Think("hm")
	h := testkit.NewHost(t, `{}`, silent, fakemodel.Say("it is the logs"), silent, silent)
	testkit.Contains(t, h.Run("run", "why?").Stdout, "it is the logs")
	testkit.Contains(t, h.Model.Requests()[1].Body, "reply was empty")

	testkit.Contains(t, h.Run("run", "why?").Stderr, "without an answer")
	if n := len(h.Model.Requests()); n != 4 {
		t.Errorf("%d requests, want 4", n)
	}
}

func TestAnUnansweredRunNamesARuleThatWorks(t *testing.T) {
	const rule = "bash:touch a:allow"
	h := testkit.NewHost(t, `{}`, fakemodel.Bash("touch a"), fakemodel.Say("refused"), fakemodel.Bash("touch a"),
		fakemodel.Say("done"), fakemodel.Bash("touch '*'"))
	testkit.Contains(t, h.Run("run", "go").Stderr, "--permission '"+rule+"'")
	if out := h.Run("run", "--permission", rule, "go"); out.Code != 0 {
		t.Errorf("with that rule: %+v", out)
	}
	if out := h.Run("run", "go"); out.Code != 3 || strings.Contains(out.Stderr, "bash:touch") {
		t.Errorf("the model's wildcard is offered as a rule: %+v", out)
	}
}

func TestTheRuleForAnUnansweredRunLiftsNoDeny(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": {"edit": {"*": "ask", "*.pem": "deny"}}}`,
		fakemodel.Write("b.txt"), fakemodel.Say("refused"), fakemodel.Write("b.txt"), fakemodel.Write("key.pem"),
		fakemodel.Say("done"))
	_, rule, _ := strings.Cut(h.Run("run", "go").Stderr, "--permission ")
	h.Run("run", "--permission", strings.Trim(rule, "'\n"), "go")
	if files := h.Shell("ls"); files != "a.txt\nb.txt\n" {
		t.Errorf("with %s there are %q", rule, files)
	}
}
