package session_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"ambit/internal/agent"
	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/sandbox"
	"ambit/internal/session"
	"ambit/internal/session/conversation"
	"ambit/internal/session/question"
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

// A desk is a scripted person at a real session.
type desk struct {
	*testkit.Host
	*session.Client
	local *session.Local
	t     *testing.T

	mu      sync.Mutex
	screen  strings.Builder
	replies []string // the start of a menu's label, or a field's text
	answer  question.Choice
	asked   int
	held    chan question.Question // if set, it gets the questions, which stay open
	events  []session.Event
}

func newDesk(t *testing.T, config string, steps ...fakemodel.Step) *desk {
	return &desk{Host: testkit.NewHost(t, config, steps...), t: t}
}

// lookup holds on to env as it is now, since a test may change the desk's while an earlier session still reads it.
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

func (d *desk) tryOpen(start session.Settings, replies ...string) error {
	if d.local != nil {
		if err := d.local.Close(); err != nil {
			d.t.Fatal(err)
		}
		d.Wait()
	}
	d.prepare(replies)
	local := session.Open(session.Options{
		Config: config.Options{Dir: d.Project, Getenv: lookup(d.Env)}, Session: start,
		App: conversation.Options{Options: host.Options{FrontEnd: "test", Getenv: lookup(d.Env), Environ: d.Env}},
	})
	d.local, d.Client = local, session.Follow(local, atTerminal, d.show, d.ask)
	d.t.Cleanup(func() { _ = local.Close() })
	opening := d.Ready(d.t.Context())
	if opening.Quit {
		return errQuit
	}
	return opening.Failure()
}

func (d *desk) open(start session.Settings, replies ...string) *desk {
	d.t.Helper()
	if err := d.tryOpen(start, replies...); err != nil {
		d.t.Fatalf("%v\n%s", err, d.shown())
	}
	return d
}

// do submits a line, and returns what was shown.
func (d *desk) do(line string, replies ...string) string {
	d.t.Helper()
	d.prepare(replies)
	if err := d.line(line).Err; err != nil {
		d.t.Fatalf("%s: %v\n%s", line, err, d.shown())
	}
	return d.shown()
}

// fail submits a line that must be refused, and returns the error with its hint.
func (d *desk) fail(line string, replies ...string) string {
	d.t.Helper()
	d.prepare(replies)
	err := d.line(line).Failure()
	if err == nil {
		d.t.Fatalf("%s was not refused:\n%s", line, d.shown())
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

var (
	atTerminal = session.Actor{Via: session.Terminal}
	errQuit    = errors.New("the person quit")
)

func (d *desk) line(text string) session.Ended { return d.Do(d.t.Context(), session.Input{Text: text}) }

func (d *desk) status() session.Status { return d.State().Status }

func (d *desk) prepare(replies []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.screen.Reset()
	d.replies = replies
}

func (d *desk) shown() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.screen.String()
}

// show gets each event as it would come over a socket, so every test also checks that events are plain data.
func (d *desk) show(sent session.Event) {
	e := roundTrip(d.t, sent)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.events = append(d.events, e)
	switch {
	case e.Note != nil:
		fmt.Fprintln(&d.screen, *e.Note)
	case e.Opened != nil && e.Opened.Recap != nil:
		fmt.Fprintln(&d.screen, *e.Opened.Recap)
	case e.Progress != nil:
		fmt.Fprintf(&d.screen, "%s %d/%d\n", e.Progress.Label, e.Progress.Done, e.Progress.Total)
	case e.Asked != nil && e.Asked.Kind == question.Menu:
		fmt.Fprintln(&d.screen, e.Asked.Title, e.Asked.Options)
	case e.Agent != nil:
		if notice, ok := e.Agent.What.(agent.Notice); ok {
			fmt.Fprintln(&d.screen, notice.Text)
		}
		done, _ := e.Agent.What.(agent.PartDone)
		fmt.Fprint(&d.screen, done.Part.Text)
		if done.Part.Call != nil {
			fmt.Fprintln(&d.screen, done.Part.Call.Output)
		}
	}
}

func roundTrip[T any](t *testing.T, sent T) (got T) {
	data, err := json.Marshal(sent)
	if err == nil {
		err = json.Unmarshal(data, &got)
	}
	if again, _ := json.Marshal(got); err != nil || string(again) != string(data) {
		t.Errorf("%s came back as %s: %v", data, again, err)
	}
	return got
}

func (d *desk) ask(ctx context.Context, q question.Question) (question.Answer, error) {
	if d.held != nil {
		d.held <- q
		<-ctx.Done()
		return question.Answer{}, ctx.Err()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if q.Kind == question.Approval {
		d.asked++
		return q.Choose(cmp.Or(d.answer, question.Deny)), nil
	}
	if len(d.replies) == 0 {
		return question.Answer{Declined: true}, nil
	}
	reply := d.replies[0]
	d.replies = d.replies[1:]
	if q.Kind == question.Field {
		return question.Answer{Text: reply}, nil
	}
	at := slices.IndexFunc(q.Options, func(o question.Option) bool { return strings.HasPrefix(o.Label, reply) })
	if at < 0 {
		d.t.Errorf("%q is not in %v", reply, q.Options)
	}
	return question.Answer{Picked: []int{at}}, nil
}
