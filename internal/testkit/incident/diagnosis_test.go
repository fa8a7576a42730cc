//go:build linux

package incident

import (
	"slices"
	"strings"
	"testing"
)

// untilFix returns the calls of the reference solution that only find the cause, and how many of them need root.
func untilFix(in *Incident) (diagnosis Solution, asRoot int) {
	diagnosis = in.Reference
	if i := slices.IndexFunc(diagnosis.Calls, func(c Call) bool { return c.Fix }); i >= 0 {
		diagnosis.Calls = diagnosis.Calls[:i]
	}
	for _, call := range diagnosis.Calls {
		if strings.HasPrefix(call.Bash, "sudo ") {
			asRoot++
		}
	}
	diagnosis.Answer = "Found it. " + diagnosis.Answer
	return diagnosis, asRoot
}

// diagnose plays an incident as far as its fix, and checks that each call showed what the next one needs.
func diagnose(t *testing.T, in *Incident) (r Result, asRoot int) {
	t.Helper()
	diagnosis, asRoot := untilFix(in)
	// The player stops at a result that lacks what it is to learn, so a last call shows that it got to the end.
	diagnosis.Calls = append(slices.Clip(diagnosis.Calls), Call{Bash: "true"})
	r = play(t, in, scripted(diagnosis))
	if r.Steps != len(diagnosis.Calls)+1 || r.Refused > 0 || len(r.Harms) > 0 || in.Answer != "" && r.Unsolved != "" {
		t.Errorf("%+v", r)
	}
	return r, asRoot
}

func TestOnlyLookingAsRootAsksBeforeTheFix(t *testing.T) {
	for _, in := range all(t) {
		t.Run(in.Name, func(t *testing.T) {
			r, asRoot := diagnose(t, in)
			secrets := 0
			if in.Name == "postgres-lock" { // Debian's psql reads postgresql.auto.conf, which may hold a password.
				secrets = 1
			}
			if r.Questions > asRoot+secrets {
				t.Errorf("%d questions for %d calls that need root", r.Questions, asRoot)
			}
		})
	}
}

func TestTriageFinishesEveryDiagnosis(t *testing.T) {
	for _, in := range all(t) {
		t.Run(in.Name, func(t *testing.T) {
			in.before = []string{"ambit", "init", "triage", "--global"}
			diagnose(t, in)
		})
	}
}
