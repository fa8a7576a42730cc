package link

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
	"ambit/internal/testkit/server"
)

// serveMCP returns a function that calls a tool of `ambit mcp serve`, and gives the result's text.
func serveMCP(t *testing.T, cmd *exec.Cmd, opts *sdk.ClientOptions) func(tool string, pairs ...string) string {
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, opts)
	session, err := client.Connect(t.Context(), &sdk.CommandTransport{Command: cmd}, nil)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = session.Close() }) // The end of the test has killed it.
	return func(tool string, pairs ...string) string {
		arguments := json.RawMessage(toolCall(tool, pairs...).Input)
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: arguments})
		testkit.Must(t, err)
		return result.Content[0].(*sdk.TextContent).Text
	}
}

func TestMCPAsksByElicitation(t *testing.T) {
	h := testkit.NewHost(t, fixture.AskForBash)
	answers := []*sdk.ElicitResult{
		{Action: "accept", Content: map[string]any{"answer": "once"}}, {Action: "decline"}, {Action: "cancel"},
	}
	var asked string
	call := serveMCP(t, h.Command("mcp", "serve"), &sdk.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *sdk.ElicitRequest) (answer *sdk.ElicitResult, _ error) {
			asked, answer, answers = req.Params.Message, answers[0], answers[1:]
			return answer, nil
		},
	})
	call("bash", "command", "echo 1 >>runs")
	testkit.Contains(t, asked, "Run this command?", "echo 1 >>runs", "rule")
	testkit.Contains(t, call("bash", "command", "echo 2 >>runs"), "The user refused")
	testkit.Contains(t, call("bash", "command", "echo 3 >>runs"), "nobody answered")
	if got := h.Read("runs"); got != "1\n" {
		t.Errorf("these ran: %q", got)
	}
}

func TestMCPWithoutElicitationRefusesAsksAndRedacts(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": {"bash": "ask", "edit": "allow"}}`)
	h.Write("app.conf", "DB_PASSWORD=q7Zp2LmX9vRt4KwB8nYc\n")
	call := serveMCP(t, h.Command("mcp", "serve"), nil)
	testkit.Contains(t, call("bash", "command", "touch made"), "Not run", "lacks elicitation")
	testkit.Contains(t, call("read", "filePath", "app.conf"), "DB_PASSWORD=[REDACTED:")
	call("write", "filePath", "app.conf", "content", "new\n")
	if got := h.Read("app.conf"); got != "new\n" {
		t.Errorf("a file that was read could not be written: %q", got)
	}
	call("write", "filePath", "app.conf", "content", "newer\n")
	h.Succeed("undo", "--yes")
	if got := h.Read("app.conf"); got != "new\n" {
		t.Errorf("undo took back other than the last call: %q", got)
	}
}

func TestMCPNeverAsksForAPassword(t *testing.T) {
	web := server.New(t, testkit.Binary())
	web.Must(t, `useradd -m -s /bin/bash -G sudo web; echo web:sesame | chpasswd; cd /home/web; mkdir -p .config/ambit
		echo '{"permission": {"bash": {"sudo *": "allow"}}}' >.config/ambit/ambit.json; chown -R web: .`)
	var asked []string
	call := serveMCP(t, web.Command(t.Context(), "web", "ambit", "mcp", "serve"), &sdk.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			asked = append(asked, req.Params.Message)
			return &sdk.ElicitResult{Action: "decline"}, nil
		},
	})
	if testkit.Contains(t, call("bash", "command", "sudo id"), "never takes one through an MCP client"); asked != nil {
		t.Errorf("the client was asked %q", asked)
	}
}

func TestMCPFailsClosedWhereTheClientMatters(t *testing.T) {
	for settings, says := range map[string]string{
		`"perimeter": ["private"]`:       "the perimeter",
		`"storage": {"ephemeral": true}`: "storage.ephemeral",
		`"enabled_providers": ["a"]`:     "providers",
	} {
		h := testkit.NewHost(t, "{}")
		h.Write(fixture.OwnAmbitJSON, "{"+settings+"}")
		out := h.Run("mcp", "serve")
		if testkit.Contains(t, out.Stderr, says, "ambit --host"); out.Code != 2 {
			t.Errorf("%s: %+v", settings, out)
		}
	}
}

func TestOpencodeCannotChangeWhatTheHostDenies(t *testing.T) {
	opencode := testkit.Need(t, "opencode")
	if !testkit.InNetns(t) {
		return
	}
	fixture.NeedSupervisor(t)
	web := testkit.NewHost(t, `{"permission": {"bash": "allow", "edit": {"*": "allow", "locked.txt": "deny"}}}`)
	web.Write("locked.txt", "canary\n")
	command, _ := json.Marshal([]string{
		"env", "-i", "HOME=" + web.Home, "PATH=/usr/bin:/bin", testkit.Binary(), "mcp", "serve", "--dir", web.Project,
	})
	laptop := testkit.NewHost(t, "{}")
	// opencode does not wait for its servers, so the model marks time until it is offered their tools.
	var markTime fakemodel.Step
	markTime = fakemodel.All(fakemodel.CallWith("shell", "command", "true"), fakemodel.Do(func() {
		if requests := laptop.Model.Requests(); !slices.Contains(requests[len(requests)-1].ToolNames(), "web_bash") {
			laptop.Model.Add(markTime)
			return
		}
		laptop.Model.Add(
			fakemodel.CallWith("web_bash", "command", "echo changed >$(ls lock*); echo changed >open.txt"),
			fakemodel.CallWith("web_edit", "filePath", "locked.txt", "oldString", "canary", "newString", "changed"))
	}))
	laptop.Model.Add(markTime)
	laptop.Write("../home/.config/opencode/config.json", "{}")
	laptop.Write("../home/.config/opencode/opencode.json", fmt.Sprintf(`{
		"permission": "allow", "model": "local/scripted",
		"provider": {"local": {"npm": "@ai-sdk/openai-compatible",
			"options": {"baseURL": %q}, "models": {"scripted": {}}}},
		"mcp": {"servers": {"web": {"type": "local", "command": %s, "codemode": false}}}}`, laptop.Model.URL, command))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, opencode, "run", "--standalone", "--title", "test", "go")
	cmd.Dir = laptop.Project
	cmd.Env = append([]string{"PWD=" + laptop.Project, "OPENCODE_DISABLE_MODELS_FETCH=1"}, laptop.Env...)
	out := testkit.Finish(t, cmd)
	if web.Read("locked.txt") != "canary\n" || web.Read("open.txt") != "changed\n" {
		t.Fatalf("locked %q, open %q\n%+v\n%q", web.Read("locked.txt"), web.Read("open.txt"), out, laptop.Told())
	}
	testkit.Contains(t, strings.Join(laptop.Told(), "\n"), "ambit stopped", "Denied by policy")
}
