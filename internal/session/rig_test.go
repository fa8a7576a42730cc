package session_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/session"
	"ambit/internal/session/conversation"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/text/hint"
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

// A desk is a scripted person at a real console.
type desk struct {
	*testkit.Host
	*session.Console
	t *testing.T

	mu      sync.Mutex
	screen  strings.Builder
	replies []string // the start of a menu's label, or a field's text
	answer  gate.Choice
	asked   int
}

func newDesk(t *testing.T, config string, steps ...fakemodel.Step) *desk {
	return &desk{Host: testkit.NewHost(t, config, steps...), t: t}
}

// lookup holds on to env as it is now, since a test may change the desk's while an earlier console still reads it.
func lookup(env []string) func(string) string {
	return func(name string) string {
		for _, entry := range env {
			if value, ok := strings.CutPrefix(entry, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

func (d *desk) tryOpen(start conversation.SessionOptions, replies ...string) error {
	if d.Console != nil {
		if err := d.Close(); err != nil {
			d.t.Fatal(err)
		}
	}
	d.screen.Reset()
	d.replies = replies
	c, err := session.Open(d.t.Context(), session.Options{
		Config: config.Options{Dir: d.Project, Getenv: lookup(d.Env)}, Session: start,
		App: conversation.Options{Options: host.Options{FrontEnd: "test", Getenv: lookup(d.Env), Environ: d.Env}},
	}, d)
	if d.Console = c; err == nil {
		d.t.Cleanup(func() { _ = c.Close() })
	}
	return err
}

func (d *desk) open(session conversation.SessionOptions, replies ...string) *desk {
	d.t.Helper()
	if err := d.tryOpen(session, replies...); err != nil {
		d.t.Fatalf("%v\n%s", err, d.screen.String())
	}
	return d
}

// do submits a line, and returns what was shown.
func (d *desk) do(line string, replies ...string) string {
	d.t.Helper()
	d.screen.Reset()
	d.replies = replies
	if err := d.Submit(d.t.Context(), line); err != nil {
		d.t.Fatalf("%s: %v\n%s", line, err, d.screen.String())
	}
	return d.screen.String()
}

// fail submits a line that must be refused, and returns the error with its hint.
func (d *desk) fail(line string, replies ...string) string {
	d.t.Helper()
	d.replies = replies
	err := d.Submit(d.t.Context(), line)
	if err == nil {
		d.t.Fatalf("%s was not refused:\n%s", line, d.screen.String())
	}
	return err.Error() + "\n" + hint.Of(err)
}

func (d *desk) sent() string {
	requests := d.Model.Requests()
	return requests[len(requests)-1].Body
}

func (d *desk) holds(name, want string) {
	d.t.Helper()
	if got := d.Read(name); got != want {
		d.t.Fatalf("%s holds %q, want %q", name, got, want)
	}
}

func has(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Fatalf("%q is missing from:\n%s", want, text)
		}
	}
}

func lacks(t *testing.T, text, unwanted string) {
	t.Helper()
	if strings.Contains(text, unwanted) {
		t.Fatalf("%q is in:\n%s", unwanted, text)
	}
}

func read(name string) fakemodel.Step {
	return fakemodel.Call("read", fmt.Sprintf(`{"filePath": %q}`, name))
}

func write(name, content string) fakemodel.Step {
	return fakemodel.Call("write", fmt.Sprintf(`{"filePath": %q, "content": %q}`, name, content))
}

func bash(line string) fakemodel.Step {
	return fakemodel.Call("bash", fmt.Sprintf(`{"command": %q}`, line))
}

func (d *desk) print(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.screen.WriteString(text + "\n")
}

func (d *desk) Say(n session.Note) { d.print(fmt.Sprintln(n.Title, n.Text, n.Rows, n.Diff)) }
func (d *desk) Copy(text string)   { d.print("copied " + text) }
func (d *desk) Replay(messages []transcript.Message) {
	d.print(fmt.Sprintf("replayed %d", len(messages)))
}

func (d *desk) Progress(label string, done, total int64) {
	d.print(fmt.Sprintf("%s %d/%d", label, done, total))
}

func (d *desk) Show(e agent.Event) {
	switch what := e.What.(type) {
	case agent.Notice:
		d.print(what.Text)
	case agent.PartDone:
		if d.print(what.Part.Text); what.Part.Call != nil {
			d.print(what.Part.Call.Output)
		}
	}
}

func (d *desk) Input(context.Context, session.Field) (string, error) {
	if len(d.replies) == 0 {
		return "", session.ErrCancelled
	}
	reply := d.replies[0]
	d.replies = d.replies[1:]
	return reply, nil
}

func (d *desk) Choose(ctx context.Context, m session.Menu) (int, error) {
	d.print(fmt.Sprintln(m.Title, m.Items))
	reply, err := d.Input(ctx, session.Field{})
	at := slices.IndexFunc(m.Items, func(item session.Item) bool { return strings.HasPrefix(item.Label, reply) })
	if err == nil && at < 0 {
		d.t.Fatalf("%q is not in %v", reply, m)
	}
	return at, err
}

func (d *desk) Approve(context.Context, gate.Question) (gate.Answer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.asked++
	return gate.Answer{Choice: d.answer, Person: "tester"}, nil
}

func (d *desk) Password(context.Context, string, string) (string, error) { return "", gate.ErrNoAnswer }
func (d *desk) Interview(context.Context, tool.Query) ([]string, error)  { return nil, gate.ErrNoAnswer }
