package run

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
)

func TestWriteInTheToolsKeyAllowsEditsAsInOpencode(t *testing.T) {
	for config, want := range map[string]string{
		`{"tools": {"*": false, "write": true}}`:                                      "allow",
		`{"tools": {"write": false}, "agent": {"build": {"tools": {"write": true}}}}`: "allow",
		`{"tools": {"write": true, "edit": false}}`:                                   "deny",
		`{"tools": {"patch": false, "write": true}}`:                                  "deny",
		`{"tools": {"write": true}, "permission": {"edit": "deny"}}`:                  "deny",

		`{"permission": {"edit": {"a.txt": "deny"}}, "agent": {"build": {"tools": {"write": true}}}}`: "deny",
	} {
		out := testkit.NewHost(t, config).Run("policy", "explain", "edit", "a.txt")
		if !strings.HasPrefix(out.Stdout, want) {
			t.Errorf("%s: want %s, got %+v", config, want, out)
		}
	}
}
