package gate_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
	"ambit/internal/testkit"
)

func TestOnceHoldsForOneCall(t *testing.T) {
	s := newSession(t, gate.Options{Asker: answering(t, gate.Once, gate.Deny)}, askForBash())
	testkit.Must(t, s.bash(t.Context(), "touch a", nil))
	wantRefusal(t, s.bash(t.Context(), "touch a", nil), audit.ByPerson)
	s.wantRuns(1)
	s.wantRecords("proposed touch a", "allowed by person", "result", "proposed touch a", "refused by person")
	for _, d := range s.decisions() {
		if d.Person != "ann" {
			t.Errorf("the answer is on record as %q's", d.Person)
		}
	}
}

func TestAnAnswerThatIsNotOnOfferIsRefused(t *testing.T) {
	for name, choice := range map[string]gate.Choice{"everything at first": gate.Everything, "unknown": 99} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t, gate.Options{Asker: answering(t, choice)}, askForBash())
			if s.bash(t.Context(), "touch a", nil) == nil {
				t.Error("the call has no error")
			}
			s.wantRuns(0)
			s.wantRecords("proposed touch a", "refused by error")
		})
	}
}

func TestAlwaysHoldsForSimilarCallsUntilItIsRevoked(t *testing.T) {
	var stored []policy.Grant
	s := newSession(t, gate.Options{
		Asker:    answering(t, gate.Always, gate.Deny, gate.Deny, gate.Deny),
		OnGrants: func(grants []policy.Grant) error { stored = grants; return nil },
	}, askForBash())
	testkit.Must(t, s.bash(t.Context(), "git status", nil))
	if len(stored) != 1 || len(s.decisions()[0].Always) != 1 {
		t.Fatalf("stored: %v; on record: %v", stored, s.decisions()[0].Always)
	}
	testkit.Must(t, s.bash(t.Context(), "git status --short", nil))
	wantRefusal(t, s.bash(t.Context(), "git push", nil), audit.ByPerson)
	wantRefusal(t, s.bash(t.Context(), "git status; touch a", nil), audit.ByPerson)

	testkit.Must(t, s.Revoke(stored[0]))
	if len(stored) != 0 || len(s.Grants()) != 0 {
		t.Errorf("stored: %v; in force: %v", stored, s.Grants())
	}
	wantRefusal(t, s.bash(t.Context(), "git status", nil), audit.ByPerson)
	s.wantRuns(2)
}

func TestAlwaysLiftsNoDeny(t *testing.T) {
	opts := gate.Options{Asker: answering(t, gate.Always)}
	s := newSession(t, opts, askForBash(), rule(effect.Bash, "git push --force*", policy.Deny))
	testkit.Must(t, s.bash(t.Context(), "git push", nil))
	testkit.Must(t, s.bash(t.Context(), "git push origin", nil))
	wantRefusal(t, s.bash(t.Context(), "git push --force", nil), audit.ByRule)
	s.wantRuns(2)
}

func TestRevokingReachesARunningCommand(t *testing.T) {
	s := newSession(t, gate.Options{Asker: answering(t, gate.Always, gate.Deny)}, askForBash())
	testkit.Must(t, s.bash(t.Context(), "make clean", nil))
	testkit.Must(t, s.bash(t.Context(), "make clean", func(pass tool.Pass) {
		testkit.Must(t, s.remove(pass, "a"))
		testkit.Must(t, s.Revoke(s.Grants()[0]))
		wantRefusal(t, s.remove(pass, "b"), audit.ByPerson)
	}))
	s.wantRuns(2)
}

func TestEverythingCoversOneCommandButNoDenyOrGuard(t *testing.T) {
	asker := answering(t, gate.Once, gate.Everything, gate.Deny, gate.Once, gate.Deny)
	s := newSession(t, gate.Options{Asker: asker}, askForBash(), rule(effect.Edit, "*.pem", policy.Deny))
	testkit.Must(t, s.bash(t.Context(), "sh tidy.sh", func(pass tool.Pass) {
		testkit.Must(t, s.remove(pass, "../one/f"))
		testkit.Must(t, s.remove(pass, "../two/f"))
		wantRefusal(t, s.remove(pass, "../two/key.pem"), audit.ByRule)
		wantRefusal(t, s.remove(pass, "../home/.bashrc"), audit.ByPerson)
	}))
	if d := s.decisions(); d[0].Everything || !d[1].Everything || len(s.Grants()) > 0 {
		t.Errorf("decisions: %+v; grants: %v", d, s.Grants())
	}
	testkit.Must(t, s.bash(t.Context(), "sh tidy.sh", func(pass tool.Pass) {
		wantRefusal(t, s.remove(pass, "../two/f"), audit.ByPerson)
	}))
	s.wantRuns(2)
}

func TestOneQuestionIsOpenAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int32
		answers := make(chan gate.Choice)
		s := newSession(t, gate.Options{Asker: askerFunc(func(context.Context, gate.Question) (gate.Answer, error) {
			asked.Add(1)
			return gate.Answer{Choice: <-answers}, nil
		})}, askForBash())
		var calls sync.WaitGroup
		for _, line := range []string{"touch a", "touch b", "touch c"} {
			calls.Go(func() { _ = s.bash(t.Context(), line, nil) })
		}
		for i, choice := range []gate.Choice{gate.Once, gate.Deny, gate.Once} {
			synctest.Wait()
			if got := int(asked.Load()); got != i+1 {
				t.Errorf("%d questions came before answer %d", got, i+1)
			}
			answers <- choice
		}
		calls.Wait()
		s.wantRuns(2)
	})
}

func TestCancellingEndsAQuestionAndTheWaitForOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked []string
		s := newSession(t,
			gate.Options{Asker: askerFunc(func(ctx context.Context, q gate.Question) (gate.Answer, error) {
				asked = append(asked, q.Call)
				if q.Call == "touch next" {
					return gate.Answer{Choice: gate.Once}, nil
				}
				<-ctx.Done()
				return gate.Answer{Choice: gate.Once}, ctx.Err()
			})}, askForBash())
		start := func(line string) (cancelAndWait func()) {
			ctx, cancel := context.WithCancel(t.Context())
			done := make(chan error)
			go func() { done <- s.bash(ctx, line, nil) }()
			synctest.Wait()
			return func() {
				cancel()
				if err := <-done; !errors.Is(err, context.Canceled) {
					t.Errorf("%s ended with %v", line, err)
				}
			}
		}
		cancelOpen := start("touch open")
		cancelWaiting := start("touch waiting")
		cancelWaiting()
		cancelOpen()
		s.wantRuns(0)
		s.wantRecords("proposed touch open", "proposed touch waiting", "refused by error", "refused by error")

		testkit.Must(t, s.bash(t.Context(), "touch next", nil))
		if !slices.Equal(asked, []string{"touch open", "touch next"}) {
			t.Errorf("the questions were about %q", asked)
		}
	})
}
