package config

import (
	"errors"
	"testing"

	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// fuzzFile checks that any content gives an error that names its place, or rules that decide.
func fuzzFile(f *testing.F, name string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	h := newHost(f, nil)
	f.Fuzz(func(t *testing.T, text string) {
		h.TB = t
		h.write(files{name: text})
		cfg, err := Load(h.Options)
		if err != nil {
			if _, placed := errors.AsType[*Error](err); !placed {
				t.Errorf("an error with no place: %v", err)
			}
			return
		}
		decides(t, cfg.Layers...)
	})
}

func decides(t *testing.T, layers ...policy.Layer) {
	site := policy.Site{Home: "/h", Root: "/h/p", Data: "/h/data"}
	p := policy.New(policy.Spec{
		Site: site, Layers: append([]policy.Layer{policy.Defaults(site, true)}, layers...),
	}, nil)
	for _, permission := range []effect.Permission{
		effect.Read, effect.Edit, effect.Network, effect.WebFetch, effect.External,
	} {
		if p.Decide(policy.Request{Permission: permission, Resource: "/h/p/a"}).Action() == 0 {
			t.Errorf("%s has no verdict", permission)
		}
	}
	if p.Decide(policy.Request{Permission: effect.Read, Resource: "/h/data/sessions.db"}).Action() != policy.Deny {
		t.Error("the data folder is open")
	}
}

func FuzzConfig(f *testing.F) {
	fuzzFile(f, userFile,
		"\ufeff// mine\r\n"+
			`{"permission": {"bash": {"*": "ask", "git *": "allow",}, "read": {"~/**/*.key": "deny"}, "network": `+
			`{"*.example.com:443": "allow"}}}`,
		`{"model": "l/m", "provider": {"l": {"options": {"baseURL": "http://localhost", "apiKey": `+
			`"{env:KEY}"}, "models": {"m": {"limit": {"context": 8192}}}}}}`,
		`{"agent": {"ops": {"mode": "subagent", "steps": 3, "tools": {"bash": false}, "permission": `+
			`"ask"}}, "default_agent": "build"}`,
		`{"permissions": [{"action": "shell", "resource": "*", "effect": "deny"}], "policies": [{"action": `+
			`"provider.use", "resource": "*", "effect": "deny"}]}`,
		`{"mcp": {"a": {"type": "local", "command": ["a"]}}, "storage": {"retention": "30d"}, "share": `+
			`"disabled", "perimeter": ["10.0.0.0/8"]}`)
}

func FuzzAgentFile(f *testing.F) {
	fuzzFile(f, agentFile,
		"---\ndescription: Use when: x\nmode: subagent\npermission:\n  edit: deny\n  bash:\n    \"git *\": "+
			"allow\n---\nReview.",
		"---\r\ntools: {bash: false}\r\ntemperature: 0.1\r\na: &x [1]\r\nb: *x\r\n<<: {steps: 2}\r\n---\r\n")
}

func FuzzRule(f *testing.F) {
	for _, seed := range []string{
		"bash:git *:allow", "*:allow", "read:~/**/../*.key:deny", "network:[::1]:80:ask",
		"webfetch:https://*.example.com/*:allow", "edit:$HOME/./a/:ask",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, flag string) {
		if rule, err := ParseRule(flag); err == nil {
			decides(t, policy.Layer{Rules: []policy.Rule{rule}})
		}
	})
}
