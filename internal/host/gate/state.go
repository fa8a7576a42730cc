package gate

import (
	"os"
	"slices"
	"time"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
	"ambit/internal/record/audit"
)

// A callState is what has been decided about a call so far. The supervisor holds a copy.
type callState struct {
	Began      time.Time
	TrustLevel policy.TrustLevel
	Grants     []policy.Grant
	Answers    []priorAnswer
	Elevations []policy.Elevation
	Typed      bool // a person typed the command, or the config names it
	Warned     bool // notice has been given of a change that cannot be undone

	repositories *repositories // only the supervisor has them
	serverAt     sandbox.ServerAt
	server       policy.TrustLevel // In a snapshot, the level of the command that listens at the address being judged.
}

// A priorAnswer is an earlier answer, or an Always answer, that applies to the call.
type priorAnswer struct {
	Covers  []effect.Cover
	Allowed bool
	By      audit.Decider
	Unsaved bool // the question said that a change cannot be undone, so it holds for all such changes
	// Shown are the words of the commands that the question showed, before the shell expanded them.
	Shown [][]string

	leaving []policy.Request // as Shown, for those that go to the door; only the gate judges the door
	grants  []policy.Grant   // it holds only while all of these do
}

// recall returns the earlier answer that settles the ask v.
func (s *callState) recall(v policy.Verdict) (a priorAnswer, known bool) {
	for _, a := range s.Answers {
		if v.PersonOnly && a.By == audit.ByAuto {
			continue
		}
		covers := func(c effect.Cover) bool { return v.CoveredBy(c, s.fresh) }
		if slices.ContainsFunc(a.Covers, covers) || a.Allowed && a.wasShown(v) ||
			a.Unsaved && v.Guard == policy.Irreversible {
			return a, true
		}
	}
	return priorAnswer{}, false
}

// fresh reports a file that is not there yet, or that has been made since the call began.
func (s *callState) fresh(name string) bool {
	_, err := fspath.Lstat(name)
	return os.IsNotExist(err) || fspath.BirthTime(name).After(s.Began)
}

// wasShown reports whether v is about a command that the question showed, now that the shell has expanded it.
func (a priorAnswer) wasShown(v policy.Verdict) bool {
	if v.Request.Permission == effect.Unconfined {
		return slices.ContainsFunc(a.leaving, func(r policy.Request) bool {
			return r.Permission == effect.Unconfined && r.Confined == v.Request.Confined &&
				r.Command.CanExpandTo(v.Request.Command)
		})
	}
	return slices.ContainsFunc(a.Shown, func(words []string) bool {
		return v.IsExpansionOf(shell.Command{Words: words})
	})
}

// settled reports whether the verdicts allow, by rule or by an earlier answer.
func (s *callState) settled(verdicts policy.Verdicts) bool {
	for _, v := range verdicts {
		if v.Action == policy.Allow {
			continue
		}
		if a, _ := s.recall(v); v.Action != policy.Ask || !a.Allowed {
			return false
		}
	}
	return true
}

// lifted returns the verdicts with the asks that an answer covers turned into allows.
func (s *callState) lifted(verdicts policy.Verdicts) policy.Verdicts {
	verdicts = slices.Clone(verdicts)
	for i, v := range verdicts {
		if v.Action != policy.Ask || v.Deferred {
			continue
		}
		if a, _ := s.recall(v); a.Allowed && len(a.grants) > 0 {
			verdicts[i] = v.Granted(a.grants[0])
		} else if a.Allowed {
			verdicts[i].Action, verdicts[i].Note = policy.Allow, "answered already"
		}
	}
	return verdicts
}

// onlyLooks reports a command under look first that has not been allowed anything except listening.
func (s *callState) onlyLooks() bool {
	return s.TrustLevel == policy.OnlyLooking && !slices.ContainsFunc(s.Answers, func(a priorAnswer) bool {
		return a.Allowed && slices.ContainsFunc(a.Covers, func(c effect.Cover) bool { return c.Kind != effect.Listens })
	})
}
