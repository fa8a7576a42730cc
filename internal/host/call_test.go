package host_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/host/toolcall"
	"ambit/internal/host/undo"
	"ambit/internal/model"
	"ambit/internal/record/audit"
	"ambit/internal/testkit"
)

func TestMain(m *testing.M) {
	if sandbox.IsSupervisor(os.Args) {
		if err := host.Supervise(); err != nil {
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// A rig is one session on a real machine, in a scratch folder. It plays the person and the conversation.
type rig struct {
	*testkit.Host
	host.Person       // what a test does not expect to be asked panics
	host.Conversation // likewise
	t                 *testing.T
	machine           *host.Machine
	session           *host.Session

	answer    gate.Choice
	interrupt func() // if set, it is called in place of an answer
	asked     int
	delegated []string
	progress  []toolcall.Progress
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T, settings string) *rig {
	r := &rig{Host: testkit.NewHost(t, settings), t: t}
	getenv := func(name string) string { return map[string]string{"HOME": r.Home, "PATH": os.Getenv("PATH")}[name] }
	cfg, err := config.Load(config.Options{Dir: r.Project, Getenv: getenv})
	check(t, err)
	r.machine, err = host.Open(t.Context(), cfg, host.Options{FrontEnd: "test", Getenv: getenv, Environ: r.Env})
	check(t, err)
	r.session, err = r.machine.NewSession(host.SessionOptions{ID: "ses_1", Person: r, Notice: func(string) {}})
	check(t, err)
	t.Cleanup(func() {
		r.session.Close()
		check(t, r.machine.Close())
	})
	check(t, r.machine.Storage.Store.SaveSession(t.Context(), transcript.Session{ID: "ses_1"}))
	r.session.BeginTurn(undo.Turn{Message: "msg_1", Prompt: "a prompt"})
	return r
}

func (r *rig) Approve(ctx context.Context, _ gate.Question) (gate.Answer, error) {
	r.asked++
	if r.interrupt != nil {
		r.interrupt()
		return gate.Answer{}, ctx.Err()
	}
	return gate.Answer{Choice: r.answer, Person: "ana"}, nil
}

func (r *rig) Delegate(_ context.Context, agent, _, _ string) (answer, id string, err error) {
	r.delegated = append(r.delegated, agent)
	return "found it", "ses_2", nil
}

func (r *rig) agent(role host.Role) *host.Agent {
	role.Conversation = "ses_1"
	a, err := r.session.Agent(role)
	check(r.t, err)
	a.Equip(host.Offer{Subagents: []tool.Subagent{{Name: "general"}, {Name: "explore"}}}, r)
	return a
}

func (r *rig) call(a *host.Agent, toolName, input string) toolcall.Result {
	r.t.Helper()
	call := toolcall.Call{ID: transcript.NewID("call"), Tool: toolName, Input: input}
	result, err := a.Call(r.t.Context(), call, func(p toolcall.Progress) { r.progress = append(r.progress, p) })
	check(r.t, err)
	return result
}

// wantRecord compares the audit log's proposals, decisions and results.
func (r *rig) wantRecord(want ...string) {
	r.t.Helper()
	check(r.t, r.session.Note("test", "flush", ""))
	var got []string
	for record, err := range audit.Records(r.machine.Config().Places.Data, nil) {
		check(r.t, err)
		switch e := record.Entry; {
		case e.Proposal != nil:
			got = append(got, e.Proposal.Tool)
		case e.Decision != nil:
			got = append(got, fmt.Sprint(e.Decision.Allowed, " by ", e.Decision.By))
		case e.Result != nil:
			got = append(got, "result")
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("on record: %q, want %q", got, want)
	}
}

var build = host.Role{Agent: host.BuildAgent}

const editA = `{"filePath": "a.txt", "oldString": "original", "newString": "changed"}`

func TestAnApprovedEditIsOnRecordAndCanBeUndone(t *testing.T) {
	r := newRig(t, `{"permission": {"edit": "ask"}}`)
	r.answer = gate.Once
	a := r.agent(build)
	result := r.call(a, "edit", editA)
	if result.Failure != nil || r.Read("a.txt") != "changed\n" || r.asked != 1 {
		t.Fatalf("result %+v, file %q, %d questions", result.Failure, r.Read("a.txt"), r.asked)
	}
	if want := []toolcall.Progress{{Started: true, Title: "a.txt"}}; !slices.Equal(r.progress, want) {
		t.Errorf("progress %+v, want %+v", r.progress, want)
	}
	r.session.EndTurn()
	history := a.History("ana")
	plan, err := history.Look(t.Context(), false)
	check(t, err)
	_, err = history.Apply(t.Context(), plan, undo.AllOrNothing)
	check(t, err)
	if got := r.Read("a.txt"); got != "original\n" {
		t.Errorf("after undo the file holds %q", got)
	}
	r.wantRecord("edit", "true by person", "result", "undo", "true by person", "result")
}

func TestADeniedToolIsNotOfferedAndItsCallIsRefused(t *testing.T) {
	r := newRig(t, `{"permission": {"edit": "deny"}}`)
	a := r.agent(build)
	if slices.ContainsFunc(a.Tools(), func(t model.Tool) bool { return t.Name == "edit" }) {
		t.Error("edit is on offer")
	}
	result := r.call(a, "edit", editA)
	if result.Failure == nil || !result.Display.Refused || r.Read("a.txt") != "original\n" {
		t.Fatalf("result %+v, file %q", result, r.Read("a.txt"))
	}
	r.wantRecord("edit", "false by rule")

	// A refusal must survive the way to another process.
	data, err := json.Marshal(result)
	check(t, err)
	var back toolcall.Result
	check(t, json.Unmarshal(data, &back))
	if !reflect.DeepEqual(back, result) {
		t.Errorf("as JSON, %+v became %+v", result, back)
	}
}

func TestTheAgentsAboveBindARole(t *testing.T) {
	r := newRig(t, `{"permission": {"edit": "allow"}, "agent": {"careful": {"permission": {"read": "deny"}}}}`)
	if result := r.call(r.agent(host.Role{Agent: "general"}), "read", `{"filePath": "a.txt"}`); result.Failure != nil {
		t.Fatalf("by itself, the agent cannot read: %+v", result.Failure)
	}
	for name, role := range map[string]host.Role{
		"parent":      {Agent: "general", Parent: &host.Role{Agent: "careful"}},
		"grandparent": {Agent: "general", Parent: &host.Role{Agent: "general", Parent: &host.Role{Agent: "careful"}}},
		"plan mode":   {Agent: host.PlanAgent, ReturnTo: "careful"},
	} {
		if result := r.call(r.agent(role), "read", `{"filePath": "a.txt"}`); !result.Display.Refused {
			t.Errorf("%s: the read was not refused: %+v", name, result)
		}
	}
	if _, err := r.session.Agent(host.Role{Agent: "nobody"}); err == nil {
		t.Error("an agent that the config lacks got a policy")
	}
}

func TestTheConversationsOwnToolsPassTheGate(t *testing.T) {
	r := newRig(t, `{"permission": {"task": {"general": "deny"}}}`)
	a := r.agent(build)
	refused := r.call(a, "task", `{"prompt": "look", "subagent_type": "general"}`)
	done := r.call(a, "task", `{"prompt": "look", "subagent_type": "explore"}`)
	if !refused.Display.Refused || done.Output != "found it" || !slices.Equal(r.delegated, []string{"explore"}) {
		t.Errorf("results %+v and %+v, after starting %q", refused, done, r.delegated)
	}
	r.wantRecord("task", "false by rule", "task", "true by rule", "result")
}

func TestACallOfNoToolFailsOnRecord(t *testing.T) {
	r := newRig(t, `{}`)
	result := r.call(r.agent(build), "teleport", `{}`)
	if result.Failure == nil || !strings.Contains(result.Failure.Message, "the tools are bash, read") {
		t.Errorf("result %+v", result.Failure)
	}
	r.wantRecord("teleport", "false by error")
}

func TestAnInterruptedCallSaysThatItDidNotStart(t *testing.T) {
	r := newRig(t, `{"permission": {"edit": "allow"}}`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.interrupt = cancel
	call := toolcall.Call{ID: "call_1", Tool: "edit", Input: editA, Repeated: true} // so doom_loop asks
	result, err := r.agent(build).Call(ctx, call, func(toolcall.Progress) {})
	check(t, err)
	if r.asked != 1 || result.Failure == nil || !result.Failure.NotStarted || r.Read("a.txt") != "original\n" {
		t.Errorf("%d questions, result %+v, file %q", r.asked, result.Failure, r.Read("a.txt"))
	}
}
