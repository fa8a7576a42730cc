//go:build linux

package mcp

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// mcpHost has the test server in its project. In config, SERVER begins the command that runs it.
func mcpHost(t *testing.T, config string, steps ...fakemodel.Step) *testkit.Host {
	t.Helper()
	testkit.Need(t, "python3")
	script, err := os.ReadFile("testdata/mcp_server.py")
	if err != nil {
		t.Fatal(err)
	}
	h := testkit.NewHost(t, strings.ReplaceAll(config, "SERVER", `"python3", "$ROOT/project/server.py"`),
		append(steps, fakemodel.Say("done"))...)
	h.Write("server.py", string(script))
	return h
}

func mcpRun(t *testing.T, h *testkit.Host, code int, args ...string) testkit.Outcome {
	t.Helper()
	got := h.Run(args...)
	if got.Code != code {
		t.Fatalf("exit code %d, want %d: %+v", got.Code, code, got)
	}
	if left, _ := exec.Command("pgrep", "-af", h.Root+"/project/server.py").Output(); len(left) > 0 {
		t.Errorf("still running: %s", left)
	}
	return got
}

func mcpSays(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in: %.3000s", want, text)
		}
	}
}

func mcpTold(t *testing.T, h *testkit.Host, wanted ...string) {
	t.Helper()
	told := h.Told()
	if len(told) != len(wanted) {
		t.Fatalf("the model was told %q", told)
	}
	for i, want := range wanted {
		mcpSays(t, told[i], want)
	}
}

// onceOffered has the model mark time until it is offered a tool: a busy machine may take longer to start a server
// than the first request waits.
func onceOffered(h *testkit.Host, tool string, tries int, steps ...fakemodel.Step) {
	h.Model.Add(fakemodel.All(fakemodel.Do(func() {
		if requests := h.Model.Requests(); tries == 0 || slices.Contains(requests[len(requests)-1].ToolNames(), tool) {
			h.Model.Add(steps...)
		} else {
			onceOffered(h, tool, tries-1, steps...)
		}
	}), fakemodel.Call("bash", fmt.Sprintf(`{"command": "sleep 0.2 # %d"}`, tries))))
}

func TestMCPEverything(t *testing.T) {
	program, err := filepath.EvalSymlinks(testkit.Need(t, "mcp-server-everything"))
	if err != nil {
		t.Fatal(err)
	}
	if !testkit.InNetns(t) {
		return
	}
	for mode, port := range map[string]string{"streamableHttp": "3001", "sse": "3002"} {
		cmd := exec.CommandContext(t.Context(), program, mode)
		cmd.Env = append(os.Environ(), "PORT="+port)
		stderr, _ := cmd.StderrPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cmd.Wait() })
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if strings.Contains(lines.Text(), port) {
				break
			}
		}
		go func() { _, _ = io.Copy(io.Discard, stderr) }()
	}
	for _, config := range []string{
		fmt.Sprintf(`"e": {"type": "local", "command": [%q, "stdio"]}`, program),
		`"servers": {"e": {"type": "remote", "url": "http://127.0.0.1:3001/mcp"}}`,
		`"e": {"type": "remote", "url": "http://127.0.0.1:3002/sse"}`,
	} {
		h := testkit.NewHost(t, `{"mcp": {`+config+`}, "permission": {"e_*": "allow", "e_get-env": "deny"},
			"provider": {"local": {"models": {"scripted": {"modalities": {"input": ["text"]}}}}}}`)
		mcpSays(t, mcpRun(t, h, 0, "mcp", "list", "--tools").Stdout, "connected", "e_echo")
		onceOffered(h, "e_echo", 100, fakemodel.Call("e_echo", `{"message": "hi"}`),
			fakemodel.Call("e_get-tiny-image", ``),
			fakemodel.Call("e_get-structured-content", `{"location": "Chicago"}`), fakemodel.Call("e_get-env",
				`{}`), fakemodel.Say("done"))
		mcpRun(t, h, 0, "run", "go")
		mcpSays(t, strings.Join(h.Told(), "\n"), "Echo: hi", "image/png", "temperature", "deny")
		requests := h.Model.Requests()
		if names := requests[len(requests)-1].ToolNames(); slices.Contains(names, "e_get-env") {
			t.Errorf("offered %q", names)
		}
	}
}

func TestMCPLocalServerIsGoverned(t *testing.T) {
	t.Parallel()
	serverWrite := func(path string) fakemodel.Step { return fakemodel.Call("s_write", `{"path": "`+path+`"}`) }
	h := mcpHost(t,
		`{"mcp": {"s": {"type": "local", "command": [SERVER, "good"], "environment": {"GREETING": "hello"}}},
		"permission": {"bash": "deny", "s_*": "allow", "s_long": "ask", "s_die": "deny", "edit": {"a.txt": "deny"}}}`,
		serverWrite("a.txt"), serverWrite("a.txt"), serverWrite("b.txt"), fakemodel.Call("s_env",
			`{}`), fakemodel.Call("s_die", `{}`), fakemodel.Call("s_long", `{}`),
		fakemodel.Call("s_probe", `{}`), fakemodel.Call("s_grow", `{}`), fakemodel.Call("s_added", `{}`))
	h.Env = append(h.Env, "OPENAI_API_KEY=not-for-servers")
	got := mcpRun(t, h, 3, "run", "go")
	mcpTold(t, h, "ambit stopped", "ambit stopped", "did write", "hello None", "deny", "nobody",
		"declined declined declined", "did grow", "did added")
	mcpSays(t, got.Stderr, "a.txt", "deny")
	if h.Read("a.txt") != "original\n" || h.Read("b.txt") != "changed" {
		t.Errorf("a.txt is %q, b.txt is %q", h.Read("a.txt"), h.Read("b.txt"))
	}
}

func TestMCPServerAnswersToItsCaller(t *testing.T) {
	t.Parallel()
	h := mcpHost(t, `{"mcp": {"s": {"type": "local", "command": [SERVER, "good"]}}, "permission": {"s_*": "allow"}}`,
		fakemodel.Call("task", `{"description": "d", "prompt": "p", "subagent_type": "explore"}`),
		fakemodel.Call("s_write", `{"path": "a.txt"}`), fakemodel.Say("could not"), fakemodel.Call("s_write",
			`{"path": "b.txt"}`))
	mcpRun(t, h, 0, "run", "go")
	mcpSays(t, h.Model.Requests()[2].Body, "read-only agent")
	h.Model.Add(fakemodel.Call("s_write", `{"path": "a.txt"}`), fakemodel.Say("done"))
	mcpRun(t, h, 0, "run", "--agent", "plan", "go")
	mcpTold(t, h, "read-only agent")
	if h.Read("a.txt") != "original\n" || h.Read("b.txt") != "changed" {
		t.Errorf("a.txt is %q, b.txt is %q", h.Read("a.txt"), h.Read("b.txt"))
	}
}

func TestMCPServersThatMayNotStart(t *testing.T) {
	t.Parallel()
	const touch = `{"type": "local", "command": ["touch", "ran"]`
	h := mcpHost(t, `{"mcp": {"off": `+touch+`, "enabled": false}, "servers": {"off2": `+touch+`, "disabled": true},
		"banned": `+touch+`}, "denied": {"command": ["sh", "-c", "mkdir ran"]}, "empty": {"type": "local"}}},
		"policies": [{"action": "mcp.use", "resource": "ban*", "effect": "deny"}], `+
		`"permission": {"bash": {"mkdir *": "deny"}}}`)
	h.Write("opencode.json", `{"mcp": {"theirs": `+touch+`}}}`)
	mcpSays(t, mcpRun(t, h, 2, "run", "go").Stderr, "ambit trust")
	mcpRun(t, h, 2, "mcp", "list")
	mcpRun(t, h, 0, "run", "--no-project-config", "go")
	var list []struct{ Name, Status string }
	if err := json.Unmarshal([]byte(mcpRun(t, h, 0, "mcp", "list", "--no-project-config", "--format", "json").Stdout),
		&list); err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(list)
	if got != "[{banned forbidden} {denied failed} {empty failed} {off disabled} {off2 disabled}]" {
		t.Error(got)
	}
	if _, err := os.Stat(h.Path("ran")); err == nil {
		t.Fatal("a server ran")
	}
	mcpRun(t, h, 0, "mcp", "list", "--trust")
	if _, err := os.Stat(h.Path("ran")); err != nil {
		t.Error("the trusted server did not run")
	}
}

func TestMCPNamesBorrowNothing(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("n", 80)
	h := mcpHost(t,
		`{"mcp": {"external": {"command": [SERVER, "good", "directory"]}, "plan": {"command": [SERVER, "good", "Exit"]},
		"apply": {"command": [SERVER, "good", "patch"]}, "a": {"command": [SERVER, "good", "b_x", "c.d", "c_d", "`+
			long+`"]}, "a.b": {"enabled": false},
		"1up": {"command": [SERVER, "good"]}}}`,
		fakemodel.Call("a_env", `{}`))
	mcpSays(t, mcpRun(t, h, 0, "mcp", "list").Stdout, "external_directory: the name is one of", "plan_Exit: the name",
		"apply_patch: the name", `belongs to the server "a.b"`)
	mcpRun(t, h, 3, "run", "go") // it asks by default
	names := h.Model.Requests()[0].ToolNames()
	for i, name := range names {
		if len(name) > 64 || slices.Index(names, name) != i ||
			slices.Contains([]string{"external_directory", "plan_Exit", "apply_patch", "a_b_x"}, name) {
			t.Errorf("%s is offered", name)
		}
	}
	mcpSays(t, strings.Join(names, " "), "a_c_d", "a_nnn", " _1up_env")
}

func TestMCPBadServersEndNoSession(t *testing.T) {
	t.Parallel()
	const token = "wombat-kettle-91-prism"
	h := mcpHost(t, `{"permission": {"*": "allow"}, "mcp": {
		"dead": {"command": [SERVER, "dead"], "environment": {"SERVICE_TOKEN": "`+token+
		`"}}, "line": {"command": [SERVER, "line"]},
		"chatter": {"command": [SERVER, "chatter"]}, "many": {"command": [SERVER, "many"]}, `+
		`"huge": {"command": [SERVER, "huge"]},
		"silent": {"command": [SERVER, "silent"], "timeout": 500}, "absent": {"command": ["no-such-program"]}}}`)
	list := mcpRun(t, h, 0, "mcp", "list").Stdout
	mcpSays(t, list, "cannot start", "longer than the limit", "more than the limit", "4900 tools, past",
		"schema is larger", "not ready within", "command not found")
	got := mcpRun(t, h, 0, "run", "go")
	if shown := list + got.Stderr; strings.ContainsAny(shown, "\x1b\x07") || strings.Contains(shown, token) {
		t.Errorf("raw stderr was shown: %q", shown)
	}

	h = mcpHost(t,
		`{"permission": {"*": "allow"}, "mcp": {"servers": {"s": {"command": [SERVER, "good"], `+
			`"timeout": {"request": 1500}},
		"silent": {"command": [SERVER, "silent"], "timeout": 86400000}}}}`,
		fakemodel.Call("s_die", `{}`), fakemodel.Call("s_hang", `{}`), fakemodel.Call("s_long", `{}`))
	mcpSays(t, mcpRun(t, h, 0, "run", "go").Stderr, "still starting")
	mcpTold(t, h, "exit code 1", "no answer within", "output cut")
}
