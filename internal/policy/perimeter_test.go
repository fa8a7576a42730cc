package policy_test

import (
	"testing"

	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/perimeter"
)

func TestOnlyTheMachineOpensADoorInItsPerimeter(t *testing.T) {
	door := []policy.Rule{{Permission: "unconfined", Pattern: "*", Action: policy.Allow}}
	user, machine := []policy.Layer{{Rules: door}}, policy.SeparateCeilings(policy.Layer{Rules: door, Managed: true})
	for i, c := range []struct {
		spec policy.Spec
		want policy.Action
	}{
		{policy.Spec{Perimeter: perimeter.Perimeter{{}}}, policy.Deny},
		{policy.Spec{Perimeter: perimeter.Perimeter{{}}, Layers: user}, policy.Allow},
		{policy.Spec{Perimeter: perimeter.Perimeter{{Managed: true}}, Layers: user}, policy.Deny},
		{policy.Spec{Perimeter: perimeter.Perimeter{{Managed: true}}, Layers: user, Ceilings: machine}, policy.Allow},
	} {
		got := policy.New(c.spec, nil).Decide(policy.Request{Permission: effect.Unconfined, Resource: "id"})
		if got.Action() != c.want {
			t.Errorf("case %d: %s, by %s", i, got.Action(), got[0].Because())
		}
	}
}
