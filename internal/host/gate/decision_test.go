package gate_test

import (
	"context"
	"errors"
	"testing"

	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
	"ambit/internal/testkit"
)

func TestADenyNeverRunsThePlan(t *testing.T) {
	for name, c := range map[string]struct {
		auto         bool
		author, line string
	}{
		"plain":             {line: "rm a"},
		"beside an ask":     {line: "touch b && rm a"},
		"under --auto":      {line: "rm a", auto: true},
		"typed by a person": {line: "rm a", author: "ann"},
	} {
		t.Run(name, func(t *testing.T) {
			opts := gate.Options{Asker: answering(t), Auto: c.auto}
			s := newSession(t, opts, askForBash(), rule(effect.Bash, "rm *", policy.Deny))
			wantRefusal(t, s.bashBy(t.Context(), c.author, c.line, nil), audit.ByRule)
			s.wantRuns(0)
			s.wantRecords("proposed "+c.line, "refused by rule")
		})
	}
}

func TestADeniedEditIsNotEvenPreviewed(t *testing.T) {
	s := newSession(t, gate.Options{}, rule(effect.Edit, "locked", policy.Deny))
	_, err := s.Run(t.Context(), gate.Call{Tool: "edit", Policy: s.policy}, &tool.Plan{
		Title:   "locked",
		Effects: []effect.Effect{{Permission: effect.Edit, Path: s.path("locked")}},
		Preview: func() (string, error) { return "", errors.New("the file was read") },
	})
	wantRefusal(t, err, audit.ByRule)
	s.wantRecords("proposed locked", "refused by rule")
}

func TestTheDecisionIsDurableBeforeTheEffect(t *testing.T) {
	for by, action := range map[string]policy.Action{"rule": policy.Allow, "auto": policy.Ask, "person": policy.Ask} {
		t.Run(by, func(t *testing.T) {
			opts := gate.Options{Auto: by == "auto"}
			if by == "person" {
				opts.Asker = answering(t, gate.Once)
			}
			s := newSession(t, opts, rule(effect.Bash, "*", action))
			testkit.Must(t, s.bash(t.Context(), "touch a", func(tool.Pass) {
				s.wantRecords("proposed touch a", "allowed by "+by)
				if !s.log.durable.Load() {
					t.Error("the plan runs before its decision has reached the disk")
				}
			}))
			s.wantRuns(1)
			s.wantRecords("proposed touch a", "allowed by "+by, "result")
		})
	}
}

func TestALogThatCannotBeWrittenStopsTheCall(t *testing.T) {
	for name, action := range map[string]policy.Action{"allow": policy.Allow, "ask": policy.Ask, "deny": policy.Deny} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t, gate.Options{Asker: answering(t)}, rule(effect.Bash, "*", action))
			testkit.Must(t, s.log.Close())
			wantAuditError(t, s.bash(t.Context(), "touch a", nil))
			s.wantRuns(0)
		})
	}
	t.Run("after a yes", func(t *testing.T) {
		var s *session
		s = newSession(t, gate.Options{Asker: askerFunc(func(context.Context, gate.Question) (gate.Answer, error) {
			return gate.Answer{Choice: gate.Once}, s.log.Close()
		})}, askForBash())
		wantAuditError(t, s.bash(t.Context(), "touch a", nil))
		s.wantRuns(0)
		s.wantRecords("proposed touch a")
	})
}

func wantAuditError(t *testing.T, err error) {
	t.Helper()
	if _, ok := errors.AsType[*gate.AuditError](err); !ok {
		t.Errorf("got %v, want an AuditError", err)
	}
}

func TestAnAskThatNobodyAnswersIsRefused(t *testing.T) {
	leaves := func(context.Context, gate.Question) (gate.Answer, error) {
		return gate.Answer{Choice: gate.Once}, gate.ErrNoAnswer
	}
	for name, asker := range map[string]gate.Asker{"nobody is there": nil, "the person leaves": askerFunc(leaves)} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t, gate.Options{Asker: asker}, askForBash())
			wantRefusal(t, s.bash(t.Context(), "touch a", nil), audit.ByNobody)
			s.wantRuns(0)
			s.wantRecords("proposed touch a", "refused by nobody")
			if s.Unanswered() == nil {
				t.Error("the question is not reported as unanswered")
			}
		})
	}
}

func TestAutoLeavesSomeAsksToAPerson(t *testing.T) {
	managed := rule(effect.Bash, "reboot *", policy.Ask)
	managed.Managed = true
	for _, line := range []string{"reboot now", "sudo id", "touch a; reboot now"} {
		t.Run(line, func(t *testing.T) {
			alone := newSession(t, gate.Options{Auto: true}, askForBash(), managed)
			wantRefusal(t, alone.bash(t.Context(), line, nil), audit.ByNobody)
			alone.wantRuns(0)

			attended := newSession(t, gate.Options{Auto: true, Asker: answering(t, gate.Once)}, askForBash(), managed)
			testkit.Must(t, attended.bash(t.Context(), "touch b", nil))
			testkit.Must(t, attended.bash(t.Context(), line, nil))
			attended.wantRecords("proposed touch b", "allowed by auto", "result",
				"proposed "+line, "allowed by person", "result")
		})
	}
}
