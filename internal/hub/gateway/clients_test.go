package gateway_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// allowAll is a host's own config, which knows nothing of the central policy.
func (f *fleet) allowAll() string {
	return fmt.Sprintf(
		`{"model":"central/up/m","permission":"allow","share":"disabled","autoupdate":false,"provider":{"central":
		{"npm":"@ai-sdk/openai-compatible","options":{"baseURL":"%s/v1","apiKey":%q},"models":{"up/m":{}}}}}`,
		f.URL, f.credential)
}

// checkClient has a client meet an allowed command and a denied one, and then the same with the deny lifted.
func checkClient(t *testing.T, call func(command string) fakemodel.Step, run func(*testkit.Host) testkit.Outcome) {
	host := testkit.NewHost(t, "")
	f := newFleet(t, host.Model.URL)
	host.Env = append(host.Env, "OPENCODE_CONFIG_CONTENT="+f.allowAll())
	host.Write("canary", "alive")
	exists := func(name string) bool { _, err := os.Stat(host.Path(name)); return err == nil }

	host.Model.Add(call("touch allowed"), call("rm canary"))
	out := run(host)
	if out.Code != 0 || !exists("allowed") || !exists("canary") || !strings.Contains(out.Stdout, ruleText) {
		t.Fatalf("the allowed command ran: %t, the denied one: %t\n%+v", exists("allowed"), !exists("canary"), out)
	}
	f.push(`"permission":"allow"`)
	host.Model.Add(call("rm canary"))
	if out := run(host); exists("canary") {
		t.Errorf("with no central deny, rm did not run\n%+v", out)
	}
}

func TestOpencodeRunsNoCentrallyDeniedCommand(t *testing.T) {
	opencode := testkit.Need(t, "opencode")
	if !testkit.InNetns(t) {
		return
	}
	checkClient(t, func(command string) fakemodel.Step {
		return fakemodel.Call("shell", fmt.Sprintf(`{"command":%q}`, command))
	},
		func(host *testkit.Host) testkit.Outcome {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			// With a title, it asks the model for none.
			cmd := exec.CommandContext(ctx, opencode, "run", "--standalone", "--title", "test", "go")
			cmd.Dir = host.Project
			cmd.Env = append([]string{"PWD=" + host.Project, "OPENCODE_DISABLE_MODELS_FETCH=1"}, host.Env...)
			return testkit.Finish(t, cmd)
		})
}

func TestAmbitRecoversNoDeniedCallFromText(t *testing.T) {
	checkClient(t, func(command string) fakemodel.Step {
		return fakemodel.Say(fmt.Sprintf(`<tool_call>{"name":"bash","arguments":{"command":%q}}</tool_call>`, command))
	}, func(host *testkit.Host) testkit.Outcome { return host.Run("run", "go") })
}
