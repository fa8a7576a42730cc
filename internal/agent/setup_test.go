package agent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/host/toolcall"
	"ambit/internal/model"
	"ambit/internal/record/store"
	"ambit/internal/redact"
	"ambit/internal/testkit"
)

// A loop is an agent with a real store. It is also that agent's scripted model, and its host.
type loop struct {
	*agent.Agent
	t       *testing.T
	profile agent.Profile
	store   *store.Store

	script   []step
	requests []model.Request
	// onCall answers a tool call. By default each one works, and returns "ran" and its input.
	onCall func(toolcall.Call) (toolcall.Result, error)
	calls  []toolcall.Call
	events []agent.What
}

// A step is the model's answer to one request.
type step func() (model.Reply, error)

func say(text string) step {
	return func() (model.Reply, error) { return model.Reply{Text: text}, nil }
}

// call is a reply with one bash call for each input.
func call(inputs ...string) step {
	return func() (reply model.Reply, _ error) {
		for _, input := range inputs {
			reply.Calls = append(reply.Calls, model.Call{ID: transcript.NewID("call"), Name: "bash", Arguments: input})
		}
		return reply, nil
	}
}

func overflow() (model.Reply, error) { return model.Reply{}, &model.OverflowError{Window: 8000} }

func newLoop(t *testing.T, script ...step) *loop {
	t.Helper()
	sessions, err := store.OpenInMemory(t.Context())
	testkit.Must(t, err)
	t.Cleanup(func() { _ = sessions.Close() })
	testkit.Must(t, sessions.SaveSession(t.Context(), transcript.Session{ID: "ses_1"}))
	secrets, err := redact.New(redact.Options{})
	testkit.Must(t, err)

	l := &loop{t: t, store: sessions, script: script}
	l.onCall = func(c toolcall.Call) (toolcall.Result, error) { return toolcall.Result{Output: "ran " + c.Input}, nil }
	l.profile = agent.Profile{Name: "build", Host: l, Client: l, Secrets: secrets, Model: "local/m", AutoCompact: true}
	l.Agent = &agent.Agent{
		Session: "ses_1", Store: sessions,
		Profile: func() *agent.Profile { return &l.profile },
		Emit:    func(e agent.Event) { l.events = append(l.events, e.What) },
	}
	return l
}

func (l *loop) Stream(_ context.Context, req model.Request, _ func(model.Delta)) (model.Reply, error) {
	n := len(l.requests)
	if n == len(l.script) {
		l.t.Fatalf("request %d is one too many: %q", n+1, outline(req))
	}
	req.Messages = slices.Clone(req.Messages)
	l.requests = append(l.requests, req)
	return l.script[n]()
}

func (l *loop) Refresh(context.Context) {}

func (l *loop) Tools() []model.Tool { return []model.Tool{{Name: "bash"}} }

func (l *loop) Call(_ context.Context, c toolcall.Call, progress func(toolcall.Progress)) (toolcall.Result, error) {
	l.calls = append(l.calls, c)
	progress(toolcall.Progress{Started: true, Title: c.Input})
	return l.onCall(c)
}

func typed(text string) transcript.Part {
	return transcript.Part{ID: transcript.NewID("prt"), Kind: transcript.Text, Text: text}
}

func (l *loop) turn(ctx context.Context, prompt string) (string, error) {
	l.Steer(typed(prompt))
	return l.Run(ctx)
}

// wantAnswer runs a turn, which must use up the script.
func (l *loop) wantAnswer(prompt, want string) {
	l.t.Helper()
	got, err := l.turn(l.t.Context(), prompt)
	if err != nil || got != want || len(l.requests) != len(l.script) {
		l.t.Fatalf("got %q and %v after %d requests, want %q after %d", got, err, len(l.requests), want, len(l.script))
	}
}

func (l *loop) lastRequest() model.Request { return l.requests[len(l.requests)-1] }

// outline is a line for each message of a request.
func outline(req model.Request) (lines []string) {
	for _, m := range req.Messages {
		var line strings.Builder
		fmt.Fprintf(&line, "%s: %s", m.Role, m.Text)
		for _, c := range m.Calls {
			fmt.Fprintf(&line, "calls %s;", c.Arguments)
		}
		lines = append(lines, line.String())
	}
	return lines
}

func (l *loop) messages() []transcript.Message {
	l.t.Helper()
	messages, err := l.store.Messages(l.t.Context(), l.Session)
	testkit.Must(l.t, err)
	return messages
}

// stored is a line for each part in the store. It leaves out ambit's own words.
func (l *loop) stored() (lines []string) {
	l.t.Helper()
	for _, m := range l.messages() {
		for _, part := range m.Parts {
			if part.Call != nil {
				lines = append(lines, fmt.Sprintf("call %s: %s", part.Call.Input, part.Call.Status))
			} else if !part.Synthetic {
				lines = append(lines, fmt.Sprintf("%s: %s", m.Role, part.Text))
			}
		}
	}
	return lines
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
