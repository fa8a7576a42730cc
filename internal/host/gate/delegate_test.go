package gate_test

import (
	"bytes"
	"encoding/gob"
	"testing"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/testkit"
)

func TestARememberedReadOpensNoOtherFileAndOutlivesNoChangeOfTerms(t *testing.T) {
	var d gate.Delegate
	deny := func(pattern string) {
		var rules bytes.Buffer
		s := newSession(t, gate.Options{}, rule(effect.External, "*", policy.Allow),
			rule(effect.Read, pattern, policy.Deny))
		testkit.Must(t, gob.NewEncoder(&rules).Encode(s.policy.Spec()))
		testkit.Must(t, d.SetRules(rules.Bytes()))
		testkit.Must(t, d.SetState([]byte("{}")))
	}
	expect := func(name string, want bool) {
		t.Helper()
		read := effect.Access{Permission: effect.Read, Path: fspath.Path{Typed: name, Real: name}, WorldReadable: true}
		for try := range 2 {
			if got := d.Allows(read); got != want {
				t.Errorf("try %d: a read of %s is allowed: %v, want %v", try, name, got, want)
			}
		}
	}
	deny("/etc/group")
	expect("/etc/passwd", true)
	expect("/etc/group", false)
	deny("/etc/passwd")
	expect("/etc/passwd", false)
	expect("/etc/group", true)
}
