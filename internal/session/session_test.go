package session_test

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"ambit/internal/agent"
	"ambit/internal/model"
	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/text/hint"
)

// atQuestion returns a desk whose turn waits at an approval.
func atQuestion(t *testing.T) (*desk, *session.Pending, question.Question) {
	d := newDesk(t, `{"permission": {"edit": "ask"}}`, write("b.txt", "new\n"))
	d.held = make(chan question.Question, 1)
	turn := d.open(fresh).Begin(atTerminal, session.Input{Text: "write it"})
	return d, turn, <-d.held
}

func TestTheFirstAnswerCounts(t *testing.T) {
	d, turn, q := atQuestion(t)
	ann, bob := session.Actor{Name: "ann"}, session.Actor{Name: "bob"}
	if err := d.Answer(bob, q.ID, q.Choose(question.Everything)); session.KindOf(err) != session.Usage {
		t.Fatalf("an answer that is not on offer got %v", err)
	}
	if err := d.Answer(ann, q.ID, q.Choose(question.Once)); err != nil {
		t.Fatal(err)
	}
	if err := d.Answer(bob, q.ID, q.Choose(question.Deny)); session.KindOf(err) != session.Late {
		t.Fatalf("the second answer got %v", err)
	}
	turn.Wait(t.Context())
	d.holds("b.txt", "new\n")
	has(t, d.Shell("cat ../home/.local/share/ambit/audit/* ../home/.local/share/ambit/audit*.* 2>/dev/null || true"),
		`"person":"ann"`)
	closed := d.events[slices.IndexFunc(d.events, func(e session.Event) bool { return e.Closed != nil })].Closed
	if closed.Answer.By != "ann" || q.Chosen(*closed.Answer) != question.Once {
		t.Errorf("the question closed with %+v", closed.Answer)
	}
}

func TestALateWatcherSeesTheOpenQuestion(t *testing.T) {
	d, turn, q := atQuestion(t)
	now := roundTrip(t, session.Current(t.Context(), d.local))
	if !reflect.DeepEqual(now.Questions, []question.Question{q}) || now.Running() != turn.ID ||
		now.Messages[0].Parts[0].Text != "write it" || now.Calls[0].Tool != "write" {
		t.Fatalf("the state is %+v", now)
	}
	if err := d.Cancel(atTerminal, turn.ID); err != nil {
		t.Fatal(err)
	}
	if err := d.Answer(atTerminal, q.ID, q.Choose(question.Once)); session.KindOf(err) != session.Late {
		t.Errorf("an answer after the interrupt got %v", err)
	}
	if code := session.ExitCode(turn.Wait(t.Context()).Failure()); code != 130 || len(d.State().Questions) > 0 {
		t.Errorf("exit code %d, with %v open", code, d.State().Questions)
	}
	d.holds("b.txt", "")
}

func TestSteersJoinTheTurnAndCommandsWait(t *testing.T) {
	d, turn, q := atQuestion(t)
	var all []*session.Pending
	for _, line := range []string{"/cost", "one", "!echo queued", "taken back", "two"} {
		all = append(all, d.Begin(atTerminal, session.Input{Text: line}))
	}
	all[4].Taken()
	err := errors.Join(d.Cancel(atTerminal, all[3].ID), d.Answer(atTerminal, q.ID, q.Choose(question.Once)))
	if err != nil {
		t.Fatal(err)
	}
	all[2].Wait(t.Context())
	var order []session.TurnID
	for _, ended := range d.State().Ended {
		order = append(order, ended.ID)
	}
	want := []session.TurnID{session.Opening, all[3].ID, all[1].ID, all[4].ID, turn.ID, all[0].ID, all[2].ID}
	if requests := d.Model.Requests(); !slices.Equal(order, want) || len(requests) != 2 {
		t.Errorf("the turns ended as %v, want %v, after %d requests", order, want, len(requests))
	}
	has(t, d.sent(), "one", "two")
	lacks(t, d.sent(), "taken back")
	missed := d.Do(t.Context(), session.Input{Kind: session.Prompt, Text: "late", Steers: turn.ID})
	if session.KindOf(missed.Failure()) != session.Late {
		t.Errorf("a steer for a turn that is over ended with %v", missed.Err)
	}
}

func TestAnInterruptAtATerminalGoesOnWithTheSteer(t *testing.T) {
	d, turn, _ := atQuestion(t)
	steer := d.Begin(atTerminal, session.Input{Text: "not that"})
	steer.Taken()
	if err := d.Cancel(atTerminal, turn.ID); err != nil {
		t.Fatal(err)
	}
	steer.Wait(t.Context())
	d.do("/cost") // It waits for the turn that the steer has started.
	has(t, d.sent(), "not that")
}

func TestAWatcherThatStopsReadingHoldsNothingUpAndLosesNothing(t *testing.T) {
	pieces := make(chan string, 500)
	for range cap(pieces) {
		pieces <- "word "
	}
	close(pieces)
	d := newDesk(t, `{}`, fakemodel.Stream(pieces)).open(fresh)
	next, stop := iter.Pull(d.Watch(t.Context(), session.Now))
	defer stop()
	next()
	answer := d.line("talk").Answer
	var streamed strings.Builder
	for e, _ := next(); e.Ended == nil; e, _ = next() {
		if e.Agent != nil {
			piece, _ := e.Agent.What.(agent.Streamed)
			streamed.WriteString(piece.Text)
		}
	}
	got := streamed.String()
	if strings.Count(got, "word") != 500 || strings.TrimSpace(got) != strings.TrimSpace(answer) {
		t.Errorf("the watcher got %q of %q", got, answer)
	}
}

func TestArgumentsAndErrorsArePlainData(t *testing.T) {
	retry := model.Delta{Retry: &model.Retry{Attempt: 2, Wait: time.Second, Cause: "busy"}}
	sent := struct {
		session.Actor
		Input  session.Input
		Answer question.Answer
		Event  session.Event
		Err    *session.Error
	}{
		session.Actor{Name: "ann", Via: session.Chat, Guest: true},
		session.Input{Kind: session.Prompt, Steers: 3, Uploads: []session.Upload{{Name: "a", Data: []byte{0xff}}}},
		question.Failed(question.ErrNoAnswer),
		session.Event{Seq: 7, Agent: &agent.Event{Depth: 1, What: agent.Streamed{Delta: retry}}},
		&session.Error{Kind: session.Interrupted, Text: "stopped", Hint: "Go on."},
	}
	got := roundTrip(t, sent)
	if !reflect.DeepEqual(got, sent) || !errors.Is(got.Answer.Err(), question.ErrNoAnswer) ||
		!errors.Is(got.Err, context.Canceled) || hint.Of(got.Err) != "Go on." {
		t.Errorf("sent %+v, got %+v", sent, got)
	}
}
