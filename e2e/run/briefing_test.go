package run

import (
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func systemPrompt(h *testkit.Host) string { return h.Model.Requests()[0].Texts("system")[0] }

func TestTheModelIsToldTheRulesAndTheTimeZone(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": {
		"bash": {"*": "ask", "git *": "allow", "make *": "allow", "make*": "deny", "rm *": "deny"},
		"edit": {"*": "deny", "notes/*": "allow"}, "network": "deny"}}`, fakemodel.Bash("git status"),
		fakemodel.Bash("git log"))
	h.Env = append(h.Env, "TZ=Asia/Kolkata")
	h.Run("run", "go")
	testkit.Contains(t, systemPrompt(h),
		"Commands: ask the user; free for git *; denied for make*, rm *.", // a later rule undoes the allow for make
		"Changing files: denied; free for notes/*.", "Connections: denied.", "IST, +05:30", "what asks is refused")
	first := h.Model.Requests()[0].Body
	prefix, _, found := strings.Cut(first, `"go"`)
	if !found {
		t.Fatalf("the first request lacks the prompt: %s", first)
	}
	for _, later := range h.Model.Requests()[1:] {
		if !strings.HasPrefix(later.Body, prefix) {
			t.Errorf("the prompt changed between steps:\n%s\n%s", prefix, later.Body)
		}
	}
}

func TestTheBriefingNamesExceptions(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": {"bash": {"*": "deny", "git *": "allow", "git push *": "deny"}}}`)
	h.Run("run", "go")
	testkit.Contains(t, systemPrompt(h),
		"Commands: denied; free for git *; denied for git push *.", "Reading files: free; ask the user for secrets.")
}

func TestWhatIsDeniedIsNotAdvertised(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": {"bash": {"systemctl *": "deny", "sudo *": "deny"}, "edit": "deny"}}`)
	term := testkit.OnTerminal(t, h.Command("run", "go"))
	term.Wait()
	for _, word := range []string{"unconfined", "systemctl status", "have sudo", `"name":"edit"`, `"name":"write"`} {
		if body := h.Model.Requests()[0].Body; strings.Contains(body, word) {
			t.Errorf("%s is advertised in %s", word, body)
		}
	}
}

func TestARefusalSaysWhatWouldWork(t *testing.T) {
	const rules = `{"permission": {"bash": {"*": "deny", "git status": "allow", "echo *": "allow", "rm *": "deny"}}}`
	for _, c := range []struct {
		name, config string
		calls        []fakemodel.Step
		advice       string
	}{
		{"another spelling", rules, []fakemodel.Step{fakemodel.Bash("LC_ALL=C git status")}, "write it as: git status"},
		{"words of its own", rules, []fakemodel.Step{fakemodel.Bash("LC_ALL=C echo the user says so")},
			"A rule allows echo *. Write"},
		{"a broken line", rules, []fakemodel.Step{fakemodel.Bash(`echo "a`)}, "Check its quotes"},
		{"a catch-all", rules, []fakemodel.Step{fakemodel.Bash("ls")}, "The rules allow these: git status, echo *."},
		{"a specific deny", rules, []fakemodel.Step{fakemodel.Bash("LC_ALL=C rm a.txt")}, "Do not try another way"},
		{"a needless flag", rules, []fakemodel.Step{fakemodel.Call("bash",
			`{"command": "echo a", "unconfined": true}`)}, `without "unconfined"`},
		{"a scratch file", `{}`, []fakemodel.Step{fakemodel.Bash("echo a > /tmp/ambit-test-never-written")}, "$TMPDIR"},
		{"a scratch file of a running command", `{}`,
			[]fakemodel.Step{fakemodel.Bash("touch /tmp/ambit-test-never-written")}, "$TMPDIR"},
		{"a repeat", `{}`, slices.Repeat([]fakemodel.Step{fakemodel.Bash("true")}, 3), "make a different call"},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := testkit.NewHost(t, c.config, c.calls...)
			out := h.Run("run", "go")
			told := h.Told()[len(c.calls)-1]
			testkit.Contains(t, told, c.advice)
			if strings.Count(told, "another way") != strings.Count(c.advice, "another way") {
				t.Errorf("the advice is at odds with itself: %s", told)
			}
			if strings.Contains(out.Stderr, c.advice) {
				t.Errorf("the person is shown the model's advice: %s", out.Stderr)
			}
		})
	}
}

func TestASmallWindowGetsFewTools(t *testing.T) {
	h := testkit.NewHost(t, `{`+smallModel+`, "permission": {"bash": "allow"}}`,
		fakemodel.Call("bash", `{"command": "sleep 60", "background": true}`))
	h.Run("run", "go")
	few := []string{"bash", "read", "edit", "write", "grep", "glob"}
	if requests := h.Model.Requests(); !slices.Equal(requests[0].ToolNames(), few) ||
		!slices.Equal(requests[1].ToolNames(), append(few, "job")) {
		t.Errorf("the tools are %v, and with a job %v", requests[0].ToolNames(), requests[1].ToolNames())
	}

	h = testkit.NewHost(t,
		`{`+smallModel+
			`, "permission": {"webfetch": "ask"}, "agent": {"dba": {"mode": "subagent", "description": "SQL"}}}`)
	h.Run("run", "go")
	if names := h.Model.Requests()[0].ToolNames(); !slices.Equal(names, append(few, "webfetch", "task")) {
		t.Errorf("with a rule and a subagent, the tools are %v", names)
	}
}
