package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
)

const (
	userFile    = "home/.config/opencode/opencode.json"
	agentFile   = "home/.config/opencode/agents/a.md"
	machineFile = "etc/opencode/opencode.json"
	projectFile = "repo/opencode.json"
)

type files map[string]string

// A host is a machine in a folder, with a home and a repository.
type host struct {
	testing.TB
	Options
	env map[string]string
}

func newHost(t testing.TB, content files) *host {
	root := fspath.Real(t.TempDir())
	h := &host{TB: t, env: map[string]string{"HOME": root + "/home"}}
	h.Options = Options{Dir: root + "/repo", root: root, Getenv: func(name string) string { return h.env[name] }}
	h.write(files{"repo/.git/HEAD": ""})
	h.write(content)
	return h
}

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) write(content files) {
	for name, text := range content {
		path := filepath.Join(h.root, name)
		h.must(os.MkdirAll(filepath.Dir(path), 0o755))
		h.must(os.WriteFile(path, []byte(text), 0o644))
	}
}

func (h *host) load() *Config {
	h.Helper()
	cfg, err := Load(h.Options)
	h.must(err)
	return cfg
}

func (h *host) refuses(want ...string) {
	h.Helper()
	_, err := Load(h.Options)
	if _, ok := errors.AsType[*Error](err); !ok {
		h.Fatalf("got %v, want an *Error with %q", err, want)
	}
	for _, part := range want {
		if !strings.Contains(err.Error(), part) {
			h.Errorf("got %q, want %q in it", err, part)
		}
	}
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Model{})); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

// brief gives each layer as "permission pattern action, ...".
func brief(layers []policy.Layer) []string {
	var lines []string
	for _, layer := range layers {
		var rules []string
		for _, r := range layer.Rules {
			rules = append(rules, fmt.Sprint(r.Permission, " ", r.Pattern, " ", r.Action))
		}
		lines = append(lines, strings.Join(rules, ", "))
	}
	return lines
}

func TestEveryLocationIsALayerInOrder(t *testing.T) {
	order := []string{
		machineFile, "etc/ambit/ambit.jsonc", "home/.config/opencode/config.json", userFile, userFile + "c",
		"home/.config/ambit/ambit.json", "named.json", projectFile,
		"repo/sub/opencode.jsonc", "repo/.opencode/opencode.json",
		"repo/ambit.json", "home/.opencode/opencode.json", "extra/opencode.json",
	}
	h := newHost(t, nil)
	var want []string
	for _, name := range order {
		h.write(files{name: `{"permission": {"read": {"` + name + `": "deny"}}}`})
		want = append(want, "read "+name+" deny")
	}
	h.Dir += "/sub"
	h.env["OPENCODE_CONFIG"], h.env["OPENCODE_CONFIG_DIR"] = h.root+"/named.json", h.root+"/extra"
	h.env["OPENCODE_CONFIG_CONTENT"], h.env["OPENCODE_PERMISSION"] = `{"permission": "ask"}`, `{"edit": "deny"}`
	cfg := h.load()
	same(t, brief(cfg.Layers), append(want, "* * ask", "edit * deny"))
	same(t, brief(cfg.Ceilings), want[:2])

	h.env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
	same(t, len(h.load().Layers), len(cfg.Layers)-4)
}

func TestDialectsAndDuplicateKeysLoseNoRule(t *testing.T) {
	cfg := newHost(t, files{userFile: `{
		"permission": {"bash": {"rm *": "deny"}, "bash": "ask", "websearch": "deny"},
		"permissions": [{"action": "shell", "resource": "a", "effect": "allow"}],
		"permissions": [{"action": "edit", "resource": "b", "effect": "deny"}],
		"tools": {"write": false}}`}).load()
	same(t, brief(cfg.Layers), []string{
		"write * deny, bash rm * deny, bash * ask, websearch * deny, shell a allow, edit b deny",
	})
	same(t, cfg.Layers[0].Rules[5].Source.Line, 4)
	same(t, len(cfg.Notices), 1)
}

func TestFilesAsSavedMeanTheSame(t *testing.T) {
	utf16 := func(s string) string {
		s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
		return s
	}
	for name, save := range map[string]func(string) string{
		"plain":  func(s string) string { return s },
		"bom":    func(s string) string { return "\ufeff" + s },
		"crlf":   strings.NewReplacer("\n", "\r\n").Replace,
		"cr":     strings.NewReplacer("\n", "\r").Replace,
		"utf-16": utf16,
	} {
		t.Run(name, func(t *testing.T) {
			cfg := newHost(t, files{
				userFile:       save("// {\n{\"permission\": /* \" */ {\n\"read\": {\"é//*\": \"deny\",},},} // end"),
				userFile + "c": save(" // nothing\n"),
				agentFile: save("\n--- \ndescription: it's for: x\npermission:\n  edit: " +
					"deny # no\n---\nOne\n---\nTwo {env:HOME}\n"),
			}).load()
			a := cfg.Agents["a"]
			same(t, brief(slices.Concat(cfg.Layers, a.Layers)), []string{"read é//* deny", "edit * deny"})
			same(t, []int{cfg.Layers[0].Rules[0].Source.Line, a.Layers[0].Rules[0].Source.Line}, []int{3, 5})
			same(t, []string{a.Description, a.Prompt}, []string{"it's for: x", "One\n---\nTwo {env:HOME}"})
		})
	}
}

func TestWhatCannotBeReadIsRefused(t *testing.T) {
	bomb := []byte("---\na0: &a0 [x]\n")
	for i := range 30 {
		bomb = fmt.Appendf(bomb, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range []struct{ file, text, want string }{
		{userFile, "{\n\"permision\": {}}", `:2: unknown key "permision"; did you mean "permission"?`},
		{userFile, `{"mdoel": "a/b"}`, `did you mean "model"?`},
		{userFile, `{"permission": {"bash": "dney"}}`, `did you mean "deny"?`},
		{userFile, `{"permission": {"Bash": "deny"}}`, `did you mean "bash"?`},
		{userFile, `{"tools": {"eidt": false}}`, `did you mean "edit"?`},
		{userFile, `{"permission": {"rm *": "deny"}}`, `a pattern goes beneath one`},
		{userFile, `{"permission": {"deny": ["Bash(rm:*)"]}}`, `is an action`},
		{userFile, `{"permission": {"bash": null}}`, `needs allow, ask or deny`},
		{userFile, `{"permission": {"bash": ["rm"]}}`, `not a list`},
		{userFile, `{"bash": {"rm *": "ask"}}`, `holds a rule`},
		{userFile, `{"permissions": [{"action": "edit", "effect": "deny"}]}`, `no "resource"`},
		{
			userFile, `{"permissions": [{"action": "edit", "resource": "a", "resource": "b", "effect": "deny"}]}`,
			`twice`,
		},
		{
			userFile, `{"policies": [{"action": "tool.ues", "resource": "*", "effect": "deny"}]}`,
			`did you mean "tool.use"?`,
		},
		{userFile, `{"agent": {"a": {"permisssions": []}}}`, `did you mean "permissions"?`},
		{userFile, `{"agent": {"biuld": {"permission": "deny"}}}`, `did you mean "build"?`},
		{userFile, `{"permission": {"bash": {"rm\u00a0*": "deny"}}}`, `no-break space`},
		{agentFile, "---\npermission:\n  bash:\n    “rm *”: deny\n---\n", `curly quotes`},
		{userFile, `{"share": "disable"}`, `did you mean "disabled"?`},
		{userFile, `{"default_agent": "plna"}`, `did you mean "plan"?`},
		{userFile, `{"shell": "{file:gone}"}`, `no such file`},
		{userFile, "{\"permission\": {\"read\": {\"caf\xe9\": \"deny\"}}}", `not UTF-8`},
		{userFile, "{\n\"a\": 1\n\"b\": 2}", `:3: not valid JSON`},
		{userFile, `[]`, `must be an object`},
		{userFile, strings.Repeat("[", 1<<20), `limit of 64 levels`},
		{userFile, strings.Repeat(" ", MaxFileBytes+1), `limit of 4 MiB`},
		{
			agentFile, "---\npermission:\n  bash:\n    *: deny\n---\n",
			`:4: the front matter is not valid YAML: a pattern that starts with *`,
		},
		{agentFile, "---\npermission:\n\tedit: deny\n---\n", `not tabs`},
		{
			agentFile, "---\ntools:\n\u00a0 bash: false\n---\n",
			`:3: this line is laid out with a no-break space (U+00A0)`,
		},
		{
			agentFile, "---\ntools:\n  read: true\n  \u3000bash: false\n---\n",
			`:4: this line is laid out with a special space (U+3000)`,
		},
		{
			agentFile, "---\ndescription: a\u00a0b\npermission:\u00a0deny\n---\u00a0\n",
			`:3: this line is laid out with a no-break`,
		},
		{agentFile, "---\nmode:\u00a0all\n---\n", `:2: this line is laid out with a no-break`},
		{agentFile, "---\npermission:\nedit: deny\n---\n", `:3: agent.a.edit holds a rule`},
		{agentFile, "---\npermission:\n  edit:deny\n---\n", `is not allow, ask or deny`},
		{agentFile, "---\npermission:\n  edit: deny\n", `no closing ---`},
		{agentFile, "# Title\n---\npermission:\n  edit: deny\n---\n", `:3: these rules are outside`},
		{agentFile, "---\nmode: all\n...\npermission: deny\n---\n", `not valid YAML`},
		{agentFile, string(bomb) + "---\n", `limit of`},
	} {
		t.Run(c.want, func(t *testing.T) { newHost(t, files{c.file: c.text}).refuses(c.file, c.want) })
	}
}

func TestOddFilesAreRefusedWithoutWaiting(t *testing.T) {
	h := newHost(t, files{"repo/.opencode/agents/x.txt": ""})
	h.must(syscall.Mkfifo(h.Dir+"/opencode.json", 0o600))
	h.must(os.Symlink("/dev/zero", h.Dir+"/ambit.json"))
	h.must(os.Symlink("gone", h.Dir+"/ambit.jsonc"))
	h.must(os.Symlink(".", h.Dir+"/.opencode/agents/loop"))
	h.env["OPENCODE_CONFIG"] = "missing.json"
	h.refuses("opencode.json: cannot be read", "ambit.json: cannot be read",
		"ambit.jsonc: is a link", "missing.json does not exist")
}

func TestPlaceholdersAreOnlyEverText(t *testing.T) {
	h := newHost(t, files{"home/key": " k\n", userFile: `{"provider": {"p": {
		"options": {"apiKey": "{file:{env:HOME}/key}", "headers": {"A": "x {env:EVIL}"}},
		"models": {"m": {"limit": {"context": {env:N}}}}}}}`})
	h.env["EVIL"], h.env["N"] = `"}}}, "permission": "allow", "x": "{file:~/key}`, "4096"
	cfg := h.load()
	same(t, cfg.Providers["p"], Provider{
		APIKey: "k", KeyVars: []string{"EVIL"}, Headers: map[string]string{"A": "x " + h.env["EVIL"]},
		Models: map[string]Model{"m": {Context: 4096}},
	})
	same(t, len(cfg.Layers), 0)
}

func TestSettingsMergeAndTheMachineWins(t *testing.T) {
	h := newHost(t, files{
		machineFile: `{"model": "m/m#high", "share": "auto", "agent": {"build": {"permission": {"bash": "deny"}}}}`,
		userFile: `{"share": "disabled", "sandbox": "off", "compaction": {"reserved": 9},
			"provider": {"p": {"options": {"baseURL": "u", "timeout": 1000}, "models": {"m": {"limit": {"output": ` +
			`1}}}}}}`,
	})
	h.env["OPENCODE_CONFIG_CONTENT"] = `{"model": "x/x", "agents": {"build": {"steps": 3, "permission": "allow"}},
		"providers": {"p": {"package": "k", "models": {"m": {"modelID": "i", "limit": {"context": 2}}}}}}`
	cfg := h.load()
	same(t, []string{cfg.Model, cfg.Share, string(cfg.Sandbox)}, []string{"m/m#high", "disabled", "off"})
	same(t, cfg.Compaction, Compaction{Auto: true, Reserved: Reserve{Tokens: 9}})
	same(t, cfg.Providers["p"], Provider{
		Package: "k", BaseURL: "u", IdleTimeout: time.Second, Headers: map[string]string{},
		Models: map[string]Model{"m": {ID: "i", Context: 2, Output: 1}},
	})
	same(t, brief(cfg.Agents["build"].Layers), []string{"bash * deny", "* * allow"})
	same(t, brief(cfg.Agents["build"].Ceilings), []string{"bash * deny"})
}

func TestSandboxOnlyTightensFromAProject(t *testing.T) {
	h := newHost(t, files{projectFile: `{"sandbox": "off"}`})
	same(t, h.load().Sandbox, SandboxAuto)
	h.write(files{projectFile: `{"sandbox": "required"}`, machineFile: `{"sandbox": "off"}`})
	same(t, h.load().Sandbox, SandboxRequired)
}

func TestBroaderPoliciesOutrankNarrower(t *testing.T) {
	h := newHost(t, files{
		machineFile: `{"disabled_providers": ["m"]}`,
		userFile: `{"enabled_providers": ["a", "b", "m"], "experimental": {"policies": [
			{"action": "provider.use", "resource": "b", "effect": "deny"},
			{"action": "tool.use", "resource": "shell:scp a:b", "effect": "deny"}]}}`,
		projectFile: `{"policies": [{"action": "provider.use", "resource": "*", "effect": "allow"},
			{"action": "permission", "resource": "*", "effect": "allow"}]}`,
	})
	h.env["OPENCODE_CONFIG_CONTENT"] = `{"disabled_providers": []}`
	cfg := h.load()
	same(t, brief(cfg.Ceilings), []string{"* * allow, shell scp a:b deny"})
	for id, want := range map[string]bool{"a": true, "b": false, "c": false, "m": false} {
		if err := cfg.ProviderAllowed(id); (err == nil) != want {
			t.Errorf("provider %s: %v", id, err)
		}
	}
}

func TestDefaultAgentIsNeverSwapped(t *testing.T) {
	for text, want := range map[string]string{
		`{}`: "build",
		`{"agent": {"build": {"disable": true}}}`: "plan",
		`{"default_agent": "auditor"}`:            "",
		`{"default_agent": "explore"}`:            "",
	} {
		same(t, newHost(t, files{userFile: text}).load().DefaultAgent, want)
	}
}

func TestInstructions(t *testing.T) {
	h := newHost(t, files{
		userFile: `{"instructions": ` +
			`["docs/**/*.md", "~/own.md", "AGENTS.md", "https://example.com/a"]}`,
		"home/.config/opencode/AGENTS.md": "", "home/own.md": "",
		"repo/AGENTS.md": "", "repo/CLAUDE.md": "", "repo/sub/CLAUDE.md": "", "repo/docs/a/b.md": "",
	})
	h.Dir += "/sub"
	same(t, h.load().Instructions, []Instruction{
		{h.root + "/home/.config/opencode/AGENTS.md", false}, {h.root + "/repo/AGENTS.md", true},
		{h.root + "/repo/sub/CLAUDE.md", true}, {h.root + "/repo/docs/a/b.md", true}, {h.root + "/home/own.md", false},
	})
}

func TestLocateFollowsALinkedWorktree(t *testing.T) {
	h := newHost(t, files{
		"tree/.git": "gitdir: ../repo/.git/worktrees/t\n", "tree/sub/f": "",
		"repo/.git/worktrees/t/commondir": "../..\n",
	})
	h.Dir = h.root + "/tree/sub"
	p, err := Locate(h.Options)
	h.must(err)
	same(t, append(p.GitDirs, p.Root), []string{
		h.root + "/repo/.git/worktrees/t", h.root + "/repo/.git", h.root + "/tree",
	})
}

func TestParseRule(t *testing.T) {
	for flag, want := range map[string]string{
		"edit:deny":              `edit "*": deny`,
		"network:db:5432:allow":  `network "db:5432": allow`,
		"git_*:ask":              `git_* "*": ask`,
		"bash":                   "no action",
		"bash::allow":            "pattern is empty",
		"bahs:deny":              `did you mean "bash"?`,
		"bash:git *:alow":        `did you mean "allow"?`,
		"external-directory:ask": `did you mean "external_directory"?`,
	} {
		rule, err := ParseRule(flag)
		got := rule.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %s, want %s", flag, got, want)
		}
	}
}

func TestReadJSONCKeepsOffsets(t *testing.T) {
	h := newHost(t, files{"t.jsonc": "// a\n[1, /*b*/ 2,]"})
	got, err := ReadJSONC(h.root + "/t.jsonc")
	h.must(err)
	same(t, string(got), "    \n[1,       2 ]\n")
}

func BenchmarkLoad(b *testing.B) {
	h := newHost(b, files{
		userFile: `{"model": "l/m", "provider": {"l": {"options": {"baseURL": "http://localhost"}, "models": ` +
			`{"m": {}}}},
			"permission": {"bash": {` + strings.Repeat(`"git log *": "allow",`, 40) + `}}}`,
		agentFile:   "---\nmode: subagent\npermission:\n  edit: deny\n---\nReview.",
		projectFile: `{"permission": {"edit": "ask"}}`,
	})
	for b.Loop() {
		h.load()
	}
}
