package agent_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"ambit/internal/agent"
	"ambit/internal/host/toolcall"
	"ambit/internal/model"
	"ambit/internal/testkit"
)

func TestATurnRunsCallsInOrderAndReturnsTheAnswer(t *testing.T) {
	l := newLoop(t, call("a", "b"), say("done"))
	l.wantAnswer("go", "done")
	wantLines(t, outline(l.lastRequest()), "user: go", "assistant: calls a;calls b;", "tool: ran a", "tool: ran b")
	wantLines(t, l.stored(), "user: go", "call a: completed", "call b: completed", "assistant: done")

	var events []string
	for _, e := range l.events {
		events = append(events, strings.TrimPrefix(fmt.Sprintf("%T", e), "agent."))
	}
	wantLines(t, events, "Prompted", "StepStarted", "ToolStarted", "PartDone", "ToolStarted", "PartDone",
		"StepFinished",
		"StepStarted", "PartDone", "StepFinished")
}

func TestACallIsStoredBeforeItRuns(t *testing.T) {
	l := newLoop(t, call("a"), say("done"))
	var during []string
	l.onCall = func(toolcall.Call) (toolcall.Result, error) {
		during = l.stored()
		return toolcall.Result{}, nil
	}
	l.wantAnswer("go", "done")
	wantLines(t, during, "user: go", "call a: pending")
}

func TestSteeringJoinsBetweenSteps(t *testing.T) {
	l := newLoop(t, call("a", "b"), say("done"))
	l.onCall = func(c toolcall.Call) (toolcall.Result, error) {
		if c.Input == "a" {
			l.Steer(typed("mind the cache"))
			l.SteerIf(func() bool { return false }, typed("withdrawn"))
		}
		return toolcall.Result{Output: "ok"}, nil
	}
	l.wantAnswer("go", "done")
	wantLines(t, outline(l.lastRequest()),
		"user: go", "assistant: calls a;calls b;", "tool: ok", "tool: ok", "user: mind the cache")
}

func TestSteeringDuringTheAnswerKeepsTheTurnGoing(t *testing.T) {
	l := newLoop(t)
	l.script = []step{func() (model.Reply, error) {
		l.Steer(typed("and the logs"))
		return model.Reply{Text: "first"}, nil
	}, say("second")}
	l.wantAnswer("go", "second")
	wantLines(t, l.stored(), "user: go", "assistant: first", "user: and the logs", "assistant: second")
}

func TestAnInterruptedReplyIsStoredWithoutItsCalls(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	l := newLoop(t, func() (model.Reply, error) {
		cancel()
		return model.Reply{Text: "half", Calls: []model.Call{{ID: "1", Name: "bash"}}}, ctx.Err()
	})
	if _, err := l.turn(ctx, "go"); !errors.Is(err, context.Canceled) || len(l.calls) > 0 {
		t.Errorf("the turn ended with %v after %d calls", err, len(l.calls))
	}
	wantLines(t, l.stored(), "user: go", "assistant: half")
}

func TestAnInterruptedCallIsStoredAndTheRestNeverRun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	l := newLoop(t, call("a", "b"), say("done"))
	l.onCall = func(toolcall.Call) (toolcall.Result, error) {
		cancel()
		return toolcall.Result{Output: "so far", Failure: &toolcall.Failure{Message: "killed"}}, nil
	}
	if _, err := l.turn(ctx, "go"); !errors.Is(err, context.Canceled) {
		t.Errorf("the turn ended with %v", err)
	}
	wantLines(t, l.stored(), "user: go", "call a: error", "call b: pending")

	// Servers refuse a conversation in which a call has no result.
	l.wantAnswer("go on", "done")
	sent := outline(l.lastRequest())
	if len(sent) != 5 || len(l.calls) != 1 {
		t.Fatalf("after %d calls the model got %q", len(l.calls), sent)
	}
	testkit.Contains(t, sent[2], "tool: so far", "interrupted")
	testkit.Contains(t, sent[3], "tool: ", "interrupted")
}

func TestAnErrorOfTheHostEndsTheTurn(t *testing.T) {
	broken := errors.New("no audit log")
	l := newLoop(t, call("a", "b"))
	l.onCall = func(toolcall.Call) (toolcall.Result, error) {
		return toolcall.Result{Failure: &toolcall.Failure{Message: broken.Error()}}, broken
	}
	if _, err := l.turn(t.Context(), "go"); !errors.Is(err, broken) {
		t.Errorf("the turn ended with %v", err)
	}
	wantLines(t, l.stored(), "user: go", "call a: error", "call b: pending")
}

func TestPastTheStepLimitNoToolIsOfferedOrRun(t *testing.T) {
	l := newLoop(t, call("a"), call("b"), func() (model.Reply, error) {
		return model.Reply{Text: "so far", Calls: []model.Call{{ID: "1", Name: "bash", Arguments: "c"}}}, nil
	})
	l.profile.Steps = 2
	l.wantAnswer("go", "so far")
	if len(l.requests[1].Tools) != 1 || len(l.requests[2].Tools) != 0 {
		t.Errorf("on offer: %v, and then %v", l.requests[1].Tools, l.requests[2].Tools)
	}
	wantLines(t, l.stored(), "user: go", "call a: completed", "call b: completed", "assistant: so far")
}

func TestAnOverflowIsAnsweredWithASummary(t *testing.T) {
	l := newLoop(t, call("a"), overflow, say("the summary"), say("done"))
	l.wantAnswer("never restart nginx", "done")
	testkit.Contains(t, l.requests[2].Messages[0].Text, "never restart nginx", "ran a")

	sent := strings.Join(outline(l.lastRequest()), "\n")
	testkit.Contains(t, sent, "the summary", "never restart nginx")
	if strings.Contains(sent, "ran a") {
		t.Errorf("the old history was sent again:\n%s", sent)
	}
	wantLines(t, l.stored(), "user: never restart nginx", "call a: completed", "assistant: the summary",
		"assistant: done")
}

func TestAnOverflowThatCannotBeMendedEndsTheTurn(t *testing.T) {
	for name, c := range map[string]struct {
		compacts bool
		script   []step
	}{
		"compaction is off":      {false, []step{call("a"), overflow}},
		"only a prompt":          {true, []step{overflow}},
		"a summary is no better": {true, []step{call("a"), overflow, say("the summary"), overflow}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLoop(t, c.script...)
			l.profile.AutoCompact = c.compacts
			_, err := l.turn(t.Context(), "go")
			if _, ok := errors.AsType[*model.OverflowError](err); !ok || len(l.requests) != len(c.script) {
				t.Errorf("the turn ended with %v after %d requests", err, len(l.requests))
			}
		})
	}
}

// failUnlessGood is a host on which only the input "good" works.
func failUnlessGood(c toolcall.Call) (toolcall.Result, error) {
	if c.Input == "good" {
		return toolcall.Result{}, nil
	}
	return toolcall.Result{Failure: &toolcall.Failure{Message: "no such file"}}, nil
}

func TestTheSixthFailureOfACallEndsTheTurn(t *testing.T) {
	for name, c := range map[string]struct {
		round []step
		calls int
	}{
		"in a row":     {[]step{call("a")}, 6},
		"spelt anew":   {[]step{call(`{"a": 1, "b": 2}`), call(`{"b":2,"a":1}`)}, 6},
		"taking turns": {[]step{call("a"), call("b")}, 11},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLoop(t, slices.Repeat(c.round, 10)...)
			l.onCall = failUnlessGood
			if _, err := l.turn(t.Context(), "go"); err == nil || len(l.calls) != c.calls {
				t.Errorf("the turn ended with %v after %d calls, want %d", err, len(l.calls), c.calls)
			}
		})
	}
}

func TestFailuresBetweenCallsThatWorkAreNoLoop(t *testing.T) {
	l := newLoop(t, append(slices.Repeat([]step{call("a"), call("good")}, 8), say("done"))...)
	l.onCall = failUnlessGood
	l.wantAnswer("go", "done")
}

func TestTheHostIsToldOfTheThirdSameCall(t *testing.T) {
	l := newLoop(t, call("a"), call("a"), call("a"), call("b"), say("done"))
	l.wantAnswer("go", "done")
	for i, c := range l.calls {
		if c.Repeated != (i == 2) {
			t.Errorf("call %d has Repeated: %v", i+1, c.Repeated)
		}
	}
}

func TestAnEmptyReplyIsAskedForAgainOnce(t *testing.T) {
	for _, second := range []string{"done", ""} {
		l := newLoop(t, call("a"), say(" \n"), say(second))
		l.wantAnswer("go", second)
		sent := l.lastRequest().Messages
		if last := sent[len(sent)-1]; len(sent) != 4 || last.Role != model.User || last.Text == "" {
			t.Errorf("the model got %q", outline(l.lastRequest()))
		}
		prompts := slices.DeleteFunc(l.events, func(e agent.What) bool {
			_, prompted := e.(agent.Prompted)
			return !prompted
		})
		if len(prompts) != 1 {
			t.Errorf("ambit's own words are shown as a prompt: %v", prompts)
		}
	}
}
