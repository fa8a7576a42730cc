package config

import (
	"errors"
	"os"
	"testing"

	"ambit/internal/host/files/private"
)

func (h *host) grants() []string {
	h.Helper()
	_, err := Load(h.Options)
	if untrusted, ok := errors.AsType[*UntrustedError](err); ok {
		return untrusted.Grants
	}
	h.must(err)
	return nil
}

func (h *host) trust() {
	h.Helper()
	project, err := Inspect(h.Options)
	h.must(err)
	h.must(private.Replace(project.Record()))
}

func TestRestrictionsApplyAtOnceAndExpandNothing(t *testing.T) {
	cfg := newHost(t,
		files{projectFile: `{"$schema": "x", "share": "disabled", "theme": "{file:gone}", "compaction": {"prune": true},
		"tools": {"edit": false}, "permission": {"read": {"{env:HOME}": "ask"}}, "agent": {"build": {"permission": ` +
			`"deny"}}}`}).load()
	same(t, brief(cfg.Layers), []string{"edit * deny, read {env:HOME} ask"})
	same(t, []bool{cfg.Layers[0].Untrusted, cfg.Agents["build"].Layers[0].Untrusted}, []bool{true, true})
	same(t, cfg.Share, "disabled")
}

func TestAnythingElseNeedsTrust(t *testing.T) {
	for text, want := range map[string]string{
		`{"permission": "allow"}`:                                `allow * "*"`,
		`{"tools": {"bash": true}}`:                              `allow bash "*"`,
		`{"agent": {"plan": {"permission": {"edit": "allow"}}}}`: `allow edit "*" for agent "plan"`,
		`{"permission": {"bash": "{env:A}"}}`:                    `bash "*": "{env:A}"`,
		`{"agent": {"plan": {"disable": true}}}`:                 `agent.plan.disable = "true"`,
		`{"provider": {"a\nb": {}}}`:                             `provider.a\nb = {}`,
		`{"model": "a/b"}`:                                       `model = "a/b"`,
		`{"shell": "./x"}`:                                       `shell = "./x"`,
		`{"share": "auto"}`:                                      `share = "auto"`,
		`{"tool_output": {"max_lines": 1}}`:                      `tool_output.max_lines = "1"`,
		`{"instructions": ["~/a"]}`:                              `instructions = ["~/a"]`,
		`{"disabled_providers": []}`:                             `disabled_providers = []`,
		`{"mcp": {"x": {"command": ["sh", "x"]}}}`:               `mcp.x.command = ["sh", "x"]`,
		`{"provider": {"p": {"options": {"apiKey": "k{env:KEY}"}}}}`: `provider.p.options.apiKey = (hidden) using ` +
			`"{env:KEY}"`,
	} {
		same(t, newHost(t, files{projectFile: text}).grants(), []string{"opencode.json:1: " + want})
	}
}

func TestTrustIsBoundToContent(t *testing.T) {
	start := files{
		projectFile:  `{"agent": {"a": {"prompt": "{file:p.txt}"}}}`,
		"repo/p.txt": "one", "repo/ambit.json": `{"permission": "ask"}`,
	}
	for name, change := range map[string]files{
		"the file":         {projectFile: `{"agent": {"a": {"prompt": "two"}}}`},
		"an included file": {"repo/p.txt": "two"},
		"a restriction":    {"repo/ambit.json": ""},
		"a new agent":      {"repo/.opencode/agent/b.md": "B"},
	} {
		h := newHost(t, start)
		h.trust()
		cfg := h.load()
		same(t, cfg.Agents["a"].Prompt, "one")
		same(t, cfg.Layers[0].Untrusted, false)
		if h.write(change); h.grants() == nil {
			t.Errorf("still trusted after a change to %s", name)
		}
	}
}

func TestTrustCoversOnlyWhatWasShown(t *testing.T) {
	h := newHost(t, files{projectFile: `{"model": "a/b"}`})
	project, err := Inspect(h.Options)
	h.must(err)
	h.write(files{projectFile: `{"permission": "allow"}`})
	h.must(private.Replace(project.Record()))
	same(t, len(h.grants()), 1)
}

func TestRestrictionsOnlyIgnoresTrust(t *testing.T) {
	h := newHost(t, files{
		projectFile: `{"model": "a/b", "disabled_providers": ["p"], "permission": {"bash": {"*": "deny", "ls": ` +
			`"allow"}}}`,
	})
	h.trust()
	h.Project = RestrictionsOnly
	cfg := h.load()
	same(t, append(brief(cfg.Layers), cfg.Model), []string{"bash * deny", ""})
	same(t, cfg.ProviderAllowed("p") != nil, true)
}

func TestTheUsersFilesAreNeverAProjects(t *testing.T) {
	h := newHost(t, files{
		userFile: `{"permission": "allow"}`, "home/.opencode/opencode.json": `{"permission": "allow"}`,
	})
	for _, dir := range []string{"/home", "/home/.config/opencode"} {
		h.Dir = h.root + dir
		same(t, len(h.load().Layers), 2)
	}
}

func TestOwnershipAloneTrustsNeitherRootsCloneNorAUsersLink(t *testing.T) {
	h := newHost(t, files{projectFile: `{"model": "a/b"}`})
	same(t, len(h.grants()), 1)

	l, err := newLoader(h.Options)
	h.must(err)
	link := h.Dir + "/link"
	h.must(os.Symlink("/etc/passwd", link))
	if os.Geteuid() == 0 {
		h.must(os.Lchown(link, 65534, 65534))
	}
	same(t, []bool{l.rootOwns("/bin/sh"), l.rootOwns(link)}, []bool{true, false})
}

func TestAProjectTurnsAServerOffWithoutTrust(t *testing.T) {
	const user = `{"mcp": {"a": {"command": ["a"]}, "b": {"command": ["b"], "enabled": false}}}`
	h := newHost(t, files{userFile: user, projectFile: `{"mcp": {"a": {"enabled": false}}}`})
	same(t, h.load().MCP[0].Usable(), false)

	h.write(files{
		projectFile: `{"mcp": {"timeout": 1, "servers": {"a": {"disabled": true, "cwd": "/"}, "b": {"enabled": ` +
			`true}}}}`,
	})
	same(t, len(h.grants()), 4)
	h.Project = RestrictionsOnly
	same(t, h.load().MCP, []MCPServer{
		{Name: "a", Command: []string{"a"}, Disabled: true}, {Name: "b", Command: []string{"b"}, Disabled: true},
	})
}

func TestAServersKeysDoNotFollowItToAnotherProgram(t *testing.T) {
	for entry, want := range map[string]string{
		`{"timeout": 1}`:           "k",
		`{"command": ["db", "x"]}`: "k",
		`{"command": ["./db"]}`:    "",
		`{"args": ["--host=x"]}`:   "",
	} {
		h := newHost(t, files{
			userFile:    `{"mcp": {"a": {"command": ["db", "x"], "environment": {"KEY": "k"}}}}`,
			projectFile: `{"mcp": {"a": ` + entry + `}}`,
		})
		h.trust()
		same(t, h.load().MCP[0].Environment["KEY"], want)
	}
}
