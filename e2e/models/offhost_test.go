package models

import (
	"fmt"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// A model whose name ends in :cloud counts as off-host, as Ollama forwards such a one.
const (
	offHostAgents = `{"permission": "allow",
		"agent": {"plan": {"model": "local/big:cloud"}, "far": {"model": "local/big:cloud", "mode": "all"}},
		"command": {"lent": {"template": "go", "model": "local/big:cloud"},
			"sub": {"template": "go", "agent": "far", "subtask": true}}}`
	offHostNotice = "is off this host"
)

func TestOffHostNoticeInARun(t *testing.T) {
	t.Parallel()
	h := testkit.NewHost(t, offHostAgents,
		fakemodel.Call("task", `{"description": "d", "prompt": "p", "subagent_type": "far"}`))
	for _, args := range [][]string{{"go"}, {"--command", "lent"}, {"--command", "sub"}, {"--agent", "far", "go"}} {
		out := h.Succeed(append([]string{"run"}, args...)...)
		if n := strings.Count(out.Stderr, offHostNotice); n != 1 {
			t.Errorf("run %q gives %d notices:\n%s", args, n, out.Stderr)
		}
	}
	if out := h.Succeed("run", "go"); strings.Contains(out.Stderr, offHostNotice) {
		t.Errorf("a notice for a model on this host:\n%s", out.Stderr)
	}
}

func TestOffHostNoticeInAnEditor(t *testing.T) {
	t.Parallel()
	h := testkit.NewHost(t, offHostAgents, fakemodel.Say("Near."), fakemodel.Say("FAR-ANSWER"))
	editor := fixture.NewEditor(t, h)
	editor.Prompt("go")
	editor.Call("session/set_mode", fmt.Sprintf(`{"sessionId": %q, "modeId": "far"}`, editor.Session))
	testkit.Contains(t, editor.Received, offHostNotice)
	editor.Prompt("go")
	testkit.Contains(t, editor.Received, "FAR-ANSWER")
}

func TestOffHostNoticeInDiscord(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, offHostAgents, fakemodel.Say("Near.")).Start()
	thread := g.Open("hello")
	g.WaitTurns(thread, 1)
	told := func(want int) fakemodel.Step {
		return fakemodel.All(fakemodel.Do(func() {
			if n := strings.Count(g.Said(thread), offHostNotice); n != want {
				t.Errorf("the model was asked after %d notices, want %d", n, want)
			}
		}), fakemodel.Say("Far."))
	}
	g.Model.Add(told(1))
	g.Succeed("send", "--thread", string(thread), "--agent", "far", "-p", "go", "--wait")

	g.Model.Add(fakemodel.Say("Near."))
	thread = g.Open("hello")
	g.WaitTurns(thread, 1)
	g.Model.Add(fakemodel.Call("plan_enter", `{}`), told(1))
	g.Ann.Send(thread, "make a plan")
	g.Await("the plan", func() bool { return strings.Contains(g.Said(thread), "· plan ·") })
	if requests := g.Model.Requests(); requests[len(requests)-1].Model != "big:cloud" {
		t.Error("plan mode did not bring its own model")
	}
}
