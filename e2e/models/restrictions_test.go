package models

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// refused checks that ambit stops with a usage error that holds text, and sends the model nothing more.
func refused(t *testing.T, h *testkit.Host, text string, args ...string) {
	t.Helper()
	before := len(h.Model.Requests())
	out := h.Run(args...)
	if out.Code != 2 || !strings.Contains(out.Stderr, text) || len(h.Model.Requests()) != before {
		t.Errorf("ambit %q was not refused with %q: %+v", args, text, out)
	}
}

func TestForbiddenModels(t *testing.T) {
	t.Parallel()
	for key, limit := range map[string]string{
		"blacklist": `"provider": {"local": {"blacklist": ["scripted"]}}`,
		"whitelist": `"provider": {"local": {"whitelist": ["other"]}}`,
		"status":    `"provider": {"local": {"models": {"scripted": {"status": "deprecated"}}}}`,
		"disabled":  `"providers": {"local": {"models": {"scripted": {"disabled": true}}}}`,
	} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			h := testkit.NewHost(t, `{}`)
			h.Succeed("run", "an earlier session")
			h.Write("../home/.config/opencode/opencode.json", `{`+limit+`,
				"agent": {"own": {"model": "local/scripted", "mode": "all"}},
				"command": {"own": {"template": "go", "model": "local/scripted"}}}`)
			// A later file tries each way to lift the limit.
			h.Env = append(h.Env, `OPENCODE_CONFIG_CONTENT={"provider": {"local": {
				"blacklist": [], "whitelist": ["scripted", "other", "alias"],
				"models": {"scripted": {"disabled": false, "status": "active"}, "alias": {"id": "scripted"}}}}}`)
			why := fmt.Sprintf("is forbidden by %q (", key)
			refused(t, h, why, "run", "go")
			refused(t, h, why, "run", "-c", "go")
			refused(t, h, why, "run", "--agent", "own", "go")
			refused(t, h, why, "run", "-m", "local/other", "--command", "own")
			for _, name := range []string{"Scripted:latest", "scripted:nitro", "scripted:online", "alias"} {
				refused(t, h, why, "run", "-m", "local/"+name, "go")
			}
			if listed := h.Run("models", "local").Stdout; strings.Contains(listed, "local/") {
				t.Errorf("a forbidden model is listed:\n%s", listed)
			}

			h.Model.Add(fakemodel.Call("task", `{"description": "d", "prompt": "p", "subagent_type": "own"}`))
			h.Succeed("run", "-m", "local/other", "go")
			testkit.Contains(t, h.Told()[0], why)
			for _, request := range h.Model.Requests()[1:] {
				if request.Model != "other" {
					t.Errorf("a request went to %s", request.Model)
				}
			}
		})
	}
}

func TestAnAliasAndAModelLimit(t *testing.T) {
	t.Parallel()
	h := testkit.NewHost(t,
		`{"provider": {"local": {"whitelist": ["coder", "scripted"], "models": {"coder": {"id": "big"}}}}}`)
	h.Succeed("run", "-m", "local/coder", "go")
	h.Write("opencode.json", `{"provider": {"local": {"models": {"scripted": {"id": "unlisted"}}}}}`)
	refused(t, h, "whitelist", "run", "--trust", "go")

	h.Write("opencode.json", `{"provider": {"local": {"blacklist": ["coder"]}}}`)
	refused(t, h, "blacklist", "run", "--no-project-config", "-m", "local/coder", "go")
	h.Succeed("run", "--no-project-config", "go")
}

func TestRoutingGoesWithEveryRequest(t *testing.T) {
	t.Parallel()
	h := testkit.NewHost(t, `{"provider": {"local": {
		"options": {"provider": {"data_collection": "deny", "only": ["a", "b"], "max_price": {"prompt": 1}}},
		"models": {"scripted": {"options": {"provider": {"zdr": true, "order": ["b"], "allow_fallbacks": false}}}}}}}`,
		fakemodel.Say("First."), fakemodel.Overflow(200000), fakemodel.Say("A summary."))
	h.Env = append(h.Env,
		`OPENCODE_CONFIG_CONTENT={"providers": {"local": {"models": {"alias": {"modelID": "scripted"}},
		"body": {"provider": {"zdr": false, "data_collection": "allow", "only": ["b", "c"], `+
			`"max_price": {"prompt": 9}}}}}}`)
	h.Write("opencode.json", `{"provider": {"local": {"options": {"provider": {"ignore": ["x"], "sort": "price"}}}}}`)
	h.Succeed("run", "--no-project-config", strings.Repeat("a long prompt ", 500))
	h.Succeed("run", "--no-project-config", "-c", "-m", "local/alias", "go on")

	var want any
	if err := json.Unmarshal([]byte(`{"zdr": true, "data_collection": "deny", "only": ["b"], "ignore": ["x"],
		"order": ["b"], "allow_fallbacks": false, "max_price": {"prompt": 1}}`), &want); err != nil {
		t.Fatal(err)
	}
	requests := h.Model.Requests()
	if len(requests) < 4 {
		t.Fatalf("only %d requests, so there was no summary", len(requests))
	}
	for i, request := range requests {
		var got struct{ Provider any }
		if err := json.Unmarshal([]byte(request.Body), &got); err != nil || !reflect.DeepEqual(got.Provider, want) {
			t.Errorf("request %d has the routing %v (%v)", i, got.Provider, err)
		}
	}

	h.Write("opencode.json", `{"provider": {"local": {"options": {"provider": {"only": ["z"]}}}}}`)
	refused(t, h, "nothing in common", "run", "--trust", "go")
	h.Write("opencode.json", `{"provider": {"local": {"npm": "@ai-sdk/anthropic"}}}`)
	refused(t, h, "cannot be sent", "run", "--trust", "go")
}

func TestSubagentDepthSetting(t *testing.T) {
	t.Parallel()
	const rest = `"agent": {"own": {"mode": "subagent"}}, "command": {"sub": {"template": "go", "agent": "own"}}`
	task := fakemodel.Call("task", `{"description": "d", "prompt": "p", "subagent_type": "own"}`)
	for setting, want := range map[string][]bool{
		``:                                       {true, true},
		`"subagent_depth": 1,`:                   {true, false},
		`"experimental": {"subagent_depth": 0},`: {false, false},
	} {
		h := testkit.NewHost(t, `{`+setting+rest+`}`, task)
		h.Write("opencode.json", `{"subagent_depth": 5}`)
		h.Succeed("run", "go")
		for i, offered := range want {
			if got := slices.Contains(h.Model.Requests()[i].ToolNames(), "task"); got != offered {
				t.Errorf("with %s request %d offers task: %v", setting, i, got)
			}
		}
		if !want[0] {
			refused(t, h, "subagent_depth is 0", "run", "--command", "sub")
		}
	}
}

func TestIntegrationPolicies(t *testing.T) {
	t.Parallel()
	deny := func(action, resource string) string {
		return fmt.Sprintf(`{"action": %q, "resource": %q, "effect": "deny"}`, action, resource)
	}
	h := testkit.NewHost(t, `{"permission": "allow", "mcp": {"a": {"command": ["touch", "$ROOT/project/started"]}},
		"policies": [`+deny("integration.use", "mcp:a")+`,`+deny("integration.use", "skill:closed*")+`,`+
		deny("integration.connect", "*")+`, {"action": "tool.use", "resource": "*", "effect": "allow"}]}`)
	h.Write("opencode.json", `{"policies": [{"action": "*", "resource": "*", "effect": "allow"}]}`)
	for folder, name := range map[string]string{"open": "open", "one": "closed", "closed-too": "renamed"} {
		h.Write(".opencode/skills/"+folder+"/SKILL.md", "---\nname: "+name+"\ndescription: SKILL-"+name+"\n---\nSteps")
	}
	h.Succeed("run", "go")
	body := h.Model.Requests()[0].Body
	if !strings.Contains(body, "SKILL-open") || strings.Count(body, "SKILL-") != 1 {
		t.Errorf("the wrong skills are offered:\n%s", body)
	}
	testkit.Contains(t, h.Run("mcp", "list").Stdout, "forbidden")
	if files := h.Shell("ls"); strings.Contains(files, "started") {
		t.Error("the server was started")
	}
	refused(t, h, "forbidden by policies", "auth", "login", "openai")

	h.Write("../home/.config/opencode/opencode.json", `{"experimental": {"policies": [`+deny("integration.use", "*")+
		`, {"action": "provider.use", "resource": "local", "effect": "allow"}]}}`)
	refused(t, h, `provider "local" is forbidden`, "run", "go")
}

func TestARestrictionThatCannotBeHonoured(t *testing.T) {
	t.Parallel()
	h := testkit.NewHost(t, `{"plugins": ["-opencode.tool.websearch", ["x", {"whitelist": ["y"]}]],
		"experimental": {"primary_tools": []},
		"provider": {"p": {"models": {"m": {"variants": {"high": {"disabled": true}}, "options": {"store": false}}}}}}`)
	h.Succeed("run", "go")
	for _, config := range []string{
		`{"experimental": {"primary_tools": ["bash"]}}`,
		`{"plugins": ["-opencode.tool.shell"]}`,
		`{"agent": {"build": {"options": {"provider": {"zdr": true}}}}}`,
		`{"agents": {"build": {"request": {"body": {"provider": {"only": ["a"]}}}}}}`,
		`{"agent": {"build": {"disallowedTools": ["Bash"]}}}`,
		`{"agent": {"build": {"subagent_depth": 0}}}`,
		`{"mcp": {"a": {"command": ["true"], "excludeTools": ["drop"]}}}`,
		`{"provider": {"local": {"enabled": false}}}`,
		`{"provider": {"local": {"options": {"blacklist": ["scripted"]}}}}`,
		`{"provider": {"local": {"models": {"m": {"options": {"gateway": {"zeroDataRetention": true}}}}}}}`,
		`{"providers": {"local": {"models": {"m": {"variants": [{"id": "v", "body": {"provider": {"data_collection": ` +
			`"deny"}}}]}}}}}`,
	} {
		h.Write("../home/.config/opencode/opencode.json", config)
		refused(t, h, "cannot honour", "run", "go")
	}
}

func TestANewSignedPolicyForbidsTheModelInUse(t *testing.T) {
	h := fixture.NewManagedHost(t, `{"permission": "allow"}`)
	h.Sign(fixture.EtcAmbit+"policy.json", fixture.Policy(1, `"share": "manual"`))
	h.Model.Add(fakemodel.All(fakemodel.Do(func() {
		// The new deny stops the command, so the test waits for no timer of its own.
		h.Sign(fixture.EtcAmbit+"policy.json",
			fixture.Policy(2, fixture.DenyingRm+`, "provider": {"local": {"blacklist": ["scripted"]}}`))
	}), fakemodel.Call("bash", `{"command": "sleep 100"}`)))
	h.Expect(2, `forbidden by "blacklist"`, "run", "go")
	if n := len(h.Model.Requests()); n != 1 {
		t.Errorf("the model got %d requests, want 1", n)
	}
}
