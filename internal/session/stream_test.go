package session

import (
	"iter"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ambit/internal/agent"
	"ambit/internal/model"
)

func work(what agent.What) Event { return Event{Agent: &agent.Event{What: what}} }

func TestTheBacklogIsBounded(t *testing.T) {
	var s stream
	next, stop := iter.Pull(s.watch(t.Context(), Now))
	defer stop()
	next()
	megabyte := strings.Repeat("x", 1<<20)
	s.add(work(agent.Streamed{Delta: model.Delta{Text: "a"}}), nil)
	s.add(work(agent.Streamed{Delta: model.Delta{Text: "b"}}), nil)
	for range 100 {
		s.add(work(agent.ToolOutput{Text: megabyte}), nil)
	}
	if e, _ := next(); e.Agent == nil || e.Agent.What.(agent.Streamed).Text != "ab" {
		t.Fatalf("a command's live output has pushed the text out: %+v", e)
	}
	for range 100 {
		s.add(Event{Note: &Note{Text: megabyte}}, nil)
	}
	if e, _ := next(); s.size > maxBacklog || e.Snapshot == nil || e.Snapshot.Reply[0] != "ab" {
		t.Fatalf("%d bytes are kept, and the snapshot is %v", s.size, e.Snapshot)
	}
}

func TestAnUrgentNoticeIsShownBeforeWorkGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, wentOn := newLocal(Options{}), make(chan bool, 2)
		go func() {
			for range cap(wentOn) {
				s.relay(agent.Event{What: agent.Notice{Text: "off this host", Urgent: true}})
				wentOn <- true
			}
		}()
		next, stop := iter.Pull(s.Watch(t.Context(), Beginning))
		defer stop()
		next()
		if synctest.Wait(); len(wentOn) != 0 {
			t.Fatal("work went on while the notice was being shown")
		}
		next()
		if synctest.Wait(); len(wentOn) != 1 {
			t.Fatal("work did not go on once the notice had been shown")
		}
		<-wentOn
		<-wentOn // The watcher never finishes with the second notice, and the work still goes on.
	})
}

func TestASessionThatNobodyReadsPausesOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := newLocal(Options{}), time.Now() // The clock of this bubble is not the real one.
		for range 5 {
			s.relay(agent.Event{What: agent.Notice{Text: "off this host", Urgent: true}})
		}
		if paused := time.Since(began); paused != urgentTimeout {
			t.Errorf("the work paused for %s", paused)
		}
	})
}
