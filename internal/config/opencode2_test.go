package config

import (
	"encoding/json"
	"strings"
	"testing"

	"ambit/internal/model"
)

// everySetting has each key of opencode 2.2.5's schema.
const everySetting = `{
	"$schema": "s", "shell": "/bin/bash", "default_agent": "build", "update": "notify", "share": "manual",
	"model": {"providerID": "p", "model": "m", "variant": "deep"},
	"enterprise": {"url": "https://e.test"}, "username": "op", "timezone": "Europe/Oslo", "snapshots": false,
	"permissions": [{"action": "shell", "resource": "*", "effect": "ask"}],
	"policies": [{"action": "plugin.use", "resource": "*", "effect": "deny"},
		{"action": "integration.use", "resource": "plugin:x", "effect": "deny"}],
	"agents": {"a": {"model": "p/m#high", "request": {"headers": {"A": "b"}, "body": {"seed": 1}}, "system": "s",
		"description": "d", "mode": "all", "hidden": false, "color": "#112233", "steps": 3, "disabled": false,
		"permissions": []}},
	"watcher": {"ignore": ["x"]},
	"formatter": {"f": {"disabled": true, "command": ["f"], "environment": {}, "extensions": [".f"]}},
	"lsp": {"l": {"command": ["l"], "extensions": [".l"], "disabled": false, "env": {}, "initialization": {}}},
	"media": {"image": {"auto_resize": true, "max_width": 1, "max_height": 1, "max_base64_bytes": 1}},
	"tool_output": {"max_lines": 1, "max_bytes": 1},
	"mcp": {"timeout": {"startup": 1, "catalog": 1, "execution": 1}, "servers": {
		"l": {"type": "local", "command": ["x"], "cwd": ".", "environment": {}, "disabled": false, "codemode": false,
			"timeout": {"startup": 1}, "protocol": "auto"},
		"r": {"type": "remote", "url": "https://r.test", "headers": {}, "oauth": {"client_id": "i",
			"client_secret": "s", "scope": "s", "callback_port": 1, "redirect_uri": "http://127.0.0.1:1/",
			"auth_server_metadata_url": "https://r.test/m"}}}},
	"compaction": {"auto": true, "keep": {"tokens": 1}, "buffer": "12.5%"},
	"skills": ["~/more", "https://s.test/"], "instructions": [],
	"commands": {"c": {"template": "t", "description": "d", "agent": "a", "model": "p/m", "subagent": true,
		"subtask": true}},
	"references": {"a": "x/y", "b": {"repository": "r", "branch": "b"}, "c": {"path": "p", "hidden": true}},
	"websearch": false, "plugins": ["p", {"package": "q", "options": {}}], "worktree": {"directory": "w"},
	"warming": {"prompt": "p", "interval": "4 minutes", "duration": "30 minutes"},
	"providers": {"p": {"canonical": "anthropic", "name": "P", "env": ["K"], "package": "k", "headers": {},
		"compatibility": {"streamUsage": false}, "body": {"seed": 1},
		"settings": {"timeout": false, "headerTimeout": 1, "chunkTimeout": 1, "compaction": {"type": "native"},
			"cache": {"ttl": "1h"}, "transport": "http", "encoding": "gzip", "provider": "opencode"},
		"models": {"m": {"modelID": "i", "type": "chat", "family": "f", "name": "M", "releaseDate": "2026-01",
			"compatibility": {"reasoningField": "reasoning"}, "package": "k", "headers": {}, "body": {"seed": 1},
			"settings": {"thinking": {"type": "between_tools"}, "compaction": {"type": "native"}, "provider": "p"},
			"capabilities": {"tools": true, "input": ["text"], "output": ["text"], "temperature": false,
				"reasoning": {"supported": true, "toggle": true, "effort": ["low"], "budget": {"min": 1}}},
			"variants": [{"id": "deep", "settings": {"effort": "max"}, "headers": {}, "body": {"seed": 1}}],
			"cost": [{"input": 1, "output": 1, "cache": {"read": 1, "write": 1}},
				{"tier": {"type": "context", "size": 1}, "input": 2, "output": 2}],
			"disabled": false, "limit": {"context": 9, "input": 8, "output": 1}}}}},
	"experimental": {"portable_shell_scanner": true, "todo": false, "background_compaction": true, "media_blob": true,
		"image_generate": {"model": "p/m"}, "schedules": false, "artifacts": false, "subagent_depth": 3,
		"location_idle_timeout": false, "policies": []}
}`

func TestEverySettingOfOpencode2Loads(t *testing.T) {
	cfg := newHost(t, files{userFile: everySetting}).load()
	m := cfg.Providers["p"].Models["m"]
	same(t, cfg.Model, "p/m#deep")
	same(t, cfg.Compaction.Reserved, Reserve{Percent: 12.5})
	same(t, m.Tuning, model.Tuning{Thinking: "between_tools"})
	same(t, m.Variants, map[string]Variant{"deep": {Tuning: model.Tuning{Effort: "max"}}})
	same(t, m.Blind, true)
	if err := validator(t)(json.RawMessage(everySetting)); err != nil {
		t.Errorf("ambit's schema refuses it: %v", err)
	}
}

func TestABufferIsTokensOrAShare(t *testing.T) {
	for _, value := range []string{`"0%"`, `"100%"`, `"NaN%"`, `"%"`, `[1]`} {
		newHost(t, files{userFile: `{"compaction": {"buffer": ` + value + `}}`}).refuses(`from "1%" to "99%"`)
	}
}

func TestSkillPathsAccumulate(t *testing.T) {
	h := newHost(t, files{
		userFile:    `{"skills": {"paths": ["~/more", "near"], "urls": ["https://s.test/"]}}`,
		projectFile: `{"skills": ["~/other"]}`,

		"home/more/a/SKILL.md": "a", "repo/near/b/SKILL.md": "b", "home/other/c/SKILL.md": "c",
	})
	cfg := h.load()
	found, problems := cfg.SkillFiles()
	same(t, len(problems), 0)
	same(t, found, []Instruction{
		{h.root + "/home/other/c/SKILL.md", true}, {h.root + "/repo/near/b/SKILL.md", true},
		{h.root + "/home/more/a/SKILL.md", false},
	})
	if len(cfg.Notices) != 1 || !strings.Contains(cfg.Notices[0].Message, "does not fetch") {
		t.Errorf("notices: %v", cfg.Notices)
	}
}

func TestAVariantIsRestrictedAsItsModelIs(t *testing.T) {
	cfg := newHost(t, files{
		machineFile: `{"provider": {"p": {"blacklist": ["banned"],
			"models": {"m": {"options": {"provider": {"zdr": true}}}}}}}`,
		userFile: `{"provider": {"p": {"models": {"alias": {"id": "banned"}, "other": {"id": "m"}}}}}`,
	}).load()
	if cfg.ModelAllowed("p", "alias#high") == nil {
		t.Error("a variant of an alias got round the blacklist")
	}
	if routing, err := cfg.Routing("p", "other#high"); routing == nil || err != nil {
		t.Errorf("a variant lost its routing: %v", err)
	}
}
