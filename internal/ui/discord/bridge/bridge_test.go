package bridge

import (
	"testing"
	"time"

	"ambit/internal/ui/discord/state"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// newBridge makes one that is not connected, so that a test can play the clock.
func newBridge(t *testing.T) *Bridge {
	b := &Bridge{db: must(state.Open(t.TempDir()))(t), opts: Options{Say: func(string) {}}}
	t.Cleanup(func() { _ = b.db.Close() })
	b.intake = newIntake(b)
	return b
}

func TestRunsOfATaskDoNotOverlap(t *testing.T) {
	b, now := newBridge(t), time.Now()
	must(b.db.AddTask(state.Task{Channel: "1", Message: "2", Cron: "* * * * *", Due: now}, 0))(t)
	runsAfter := func(d time.Duration) []state.Job {
		if err := b.fireTasks(now.Add(d)); err != nil {
			t.Fatal(err)
		}
		return must(b.db.Jobs())(t)
	}
	first := runsAfter(time.Hour)
	if len(first) != 1 || len(runsAfter(2*time.Hour)) != 1 {
		t.Fatal("want one run for all the times that were missed, and no other while it lasts")
	}
	if err := b.db.RemoveJob(first[0].Seq); err != nil {
		t.Fatal(err)
	}
	if skipped, next := len(runsAfter(2*time.Hour)), len(runsAfter(3*time.Hour)); skipped != 0 || next != 1 {
		t.Errorf("%d runs for the time that was skipped and %d for the next, want 0 and 1", skipped, next)
	}
}

func TestUnusedThreadsLeaveMemory(t *testing.T) {
	b := newBridge(t)
	must(b.adopt(state.Thread{ID: "1", Session: "ses_1"}, "1"))(t)
	must(b.adopt(state.Thread{ID: "2"}, "2"))(t).busy = true
	if b.forgetThreads(time.Now().Add(-time.Hour)); b.threads.get("1") == nil {
		t.Error("a thread that was just used is forgotten")
	}
	if b.forgetThreads(time.Now().Add(time.Hour)); b.threads.get("1") != nil || b.threads.get("2") == nil {
		t.Error("want only the busy thread in memory")
	}
	if back := must(b.thread("1"))(t); back == nil || back.record().Session != "ses_1" {
		t.Error("the thread does not come back with its session")
	}
}
