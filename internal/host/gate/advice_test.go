package gate

import (
	"strings"
	"testing"

	"ambit/internal/policy"
	"ambit/internal/policy/shell"
	"ambit/internal/record/audit"
)

func TestACeilingsDenyOfSomethingElseIsNoReasonToGiveUp(t *testing.T) {
	site := policy.Site{Home: "/h", Root: "/h/p", Data: "/h/d"}
	limit := policy.Layer{
		Name: "limits", Rules: []policy.Rule{{Permission: "bash", Pattern: "rm *", Action: policy.Deny}},
	}
	layers := []policy.Layer{policy.Defaults(site, true)}
	p := policy.New(policy.Spec{Site: site, Layers: layers, Ceilings: []policy.Ceiling{{limit}}}, nil)
	for line, want := range map[string]string{"ls /": `without "unconfined"`, "rm a": NoWorkaroundAdvice} {
		denies := p.DecideCommand(shell.Command{Words: strings.Fields(line)}, true).With(policy.Deny)
		if got := advise(p, &Refusal{By: audit.ByRule, Verdicts: denies}); !strings.Contains(got, want) {
			t.Errorf("%s: %s", line, got)
		}
	}
}
