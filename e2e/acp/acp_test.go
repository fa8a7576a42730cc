package acp

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func TestACPWithTheOfficialClient(t *testing.T) {
	t.Parallel()
	node, installed := testkit.Need(t, "node"), os.Getenv("AMBIT_ACP_CLIENT")
	if installed == "" {
		testkit.Lacks(t, "AMBIT_ACP_CLIENT does not name a folder with the packages of testdata/acp-client")
	}
	h := testkit.NewHost(t,
		`{"permission": {"edit": "ask", "bash": {"*": "ask", "rm *": "deny", "echo *": "allow", "sleep *": "allow"}}}`,
		fakemodel.Call("edit", `{"filePath": "a.txt", "oldString": "original", "newString": "mended"}`),
		fakemodel.Write("b.txt"), fakemodel.Bash("touch refused"), fakemodel.Bash("touch unanswered"),
		fakemodel.Bash("rm a.txt"),
		fakemodel.Call("todowrite", `{"todos": [{"content": "check it", "status": "pending"}]}`),
		fakemodel.All(fakemodel.Think("hmm"), fakemodel.Say("Mended.")),
		fakemodel.Write("planned.txt"), fakemodel.Call("plan_exit", `{"plan": "1. Wait"}`), fakemodel.Say("Ready."),
		fakemodel.Bash("echo started; sleep 600"), fakemodel.Say("It is down."), fakemodel.Say("A graph."))
	h.Write("../home/.config/opencode/commands/unit.md",
		"---\nagent: plan\n---\nWhy does !`echo unit $ARGUMENTS` fail?")
	h.Write("notes.txt", "the linked notes")
	script, err := os.ReadFile("testdata/acp-client/editor.mjs")
	if err != nil {
		t.Fatal(err)
	}
	h.Write("../editor.mjs", string(script))
	if err := os.Symlink(filepath.Join(installed, "node_modules"), h.Path("../node_modules")); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), node, h.Path("../editor.mjs"), testkit.Binary(), h.Project)
	cmd.Dir, cmd.Env = h.Home, h.Env
	out := testkit.Finish(t, cmd)
	if out.Code != 0 || out.Stderr != "" { // the SDK reports a message that breaks the schema there
		t.Fatalf("%+v", out)
	}

	rest := out.Stdout
	for _, want := range []string{
		`"loadSession":true`, `"image":true`, `"currentModeId":"build"`,
		`"permission"`, `"oldText":"original\n"`, `opencode.json:1`, `"allow_always"`,
		`"permission"`, `touch refused`, `"status":"failed"`, `"permission"`, `touch unanswered`, `"status":"failed"`,
		`Denied by policy`, `"check it"`, `agent_thought_chunk`, `Mended.`, `{"stop":"end_turn"}`,
		`read-only agent`, `1. Wait`, `"currentModeId":"build"`, `{"stop":"end_turn"}`,
		`started`, `{"stop":"cancelled"}`, `{"exit":0}`,
		`{"listed":["fix it`, `user_message_chunk`, `Mended.`, `Restored`,
		`"currentModeId":"plan"`, `"currentModeId":"build"`, `{"stop":"end_turn"}`,
		`A graph.`, `not in base64`, `a.pdf: it is not a PNG`, `"refused":"there is no session ses_none`, `{"exit":0}`,
	} {
		_, after, found := strings.Cut(rest, want)
		if !found {
			t.Fatalf("the editor did not next see %s in:\n%s", want, rest)
		}
		rest = after
	}
	if n := strings.Count(out.Stdout, `{"permission"`); n != 4 {
		t.Errorf("%d permission requests", n)
	}
	testkit.Contains(t, out.Stdout, `"name":"undo"`)
	testkit.Contains(t, out.Stdout, `"name":"unit"`)
	requests := h.Model.Requests()
	testkit.Contains(t, requests[0].Body, "the linked notes")
	testkit.Contains(t, requests[0].Body, "fix it "+h.Project+"/notes.txt like /a b.conf#L3:9")
	testkit.Contains(t, requests[0].Body, "a selection")
	testkit.Contains(t, requests[len(requests)-1].Body, "Why does unit web; echo $(id) fail?")
	testkit.Contains(t, requests[len(requests)-1].Body, "data:image/png;base64,iVBORw0KGgpwaXhlbHM=")
	if files := h.Shell("ls; cat a.txt"); files != "a.txt\nnotes.txt\noriginal\n" {
		t.Errorf("after the undo the project holds %q", files)
	}
}
