package files

import (
	"fmt"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestWriteReplacesOnlyWhatTheModelHasSeen(t *testing.T) {
	page := func(offset int) fakemodel.Step {
		return fakemodel.Call("read", fmt.Sprintf(`{"filePath": "f", "offset": %d, "limit": 2}`, offset))
	}
	task := fakemodel.CallWith("task", "description", "d", "prompt", "p", "subagent_type", "general")
	type steps = []fakemodel.Step
	const lines = "1\n2\n3\n4\n"
	for name, c := range map[string]struct {
		content string
		steps   steps
		refusal string
	}{
		"never read": {lines, steps{fakemodel.Write("f")}, "Read it with the read tool first"},
		"only edited": {lines, steps{fakemodel.Edit("f", "1", "one"), fakemodel.Write("f")},
			"Read it with the read tool first"},
		"read in part":      {lines, steps{page(1), fakemodel.Write("f")}, "offset=3"},
		"only its end read": {lines, steps{page(3), fakemodel.Write("f")}, "offset=1"},
		"read in that step": {lines, steps{fakemodel.All(fakemodel.Read("f"), fakemodel.Write("f"))},
			"not yet seen"},
		"a line was cut": {strings.Repeat("word ", 900), steps{fakemodel.Read("f"), fakemodel.Write("f")},
			"too long to read"},
		"read by a subagent": {lines, steps{task, fakemodel.Read("f"), fakemodel.Say("seen"), fakemodel.Write("f")},
			"Read it"},
		"read by the parent": {lines, steps{fakemodel.Read("f"), task, fakemodel.Write("f")}, "Read it"},
		"read":               {lines, steps{fakemodel.Read("f"), fakemodel.Write("f")}, ""},
		"read in pages":      {lines, steps{page(3), page(1), fakemodel.Write("f")}, ""},
		"read and then edited": {lines,
			steps{fakemodel.Read("f"), fakemodel.Edit("f", "1", "one"), fakemodel.Write("f")}, ""},
		"empty": {"", steps{fakemodel.Write("f")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := testkit.NewHost(t, `{}`, c.steps...)
			h.Write("f", c.content)
			out := h.Run("run", "go")
			if replaced := h.Read("f") == "new\n"; replaced != (c.refusal == "") {
				t.Errorf("the file holds %.40q: %+v", h.Read("f"), out)
			}
			testkit.Contains(t, out.Stderr, c.refusal)
		})
	}
}

func TestAResumedSessionReadsAgainBeforeItReplaces(t *testing.T) {
	h := testkit.NewHost(t, `{}`, fakemodel.Read("a.txt"), fakemodel.Say("seen"), fakemodel.Write("a.txt"))
	h.Run("run", "look")
	h.Write("a.txt", "changed since\n")
	h.Run("run", "-c", "write")
	testkit.Contains(t, h.Read("a.txt"), "changed since")
	testkit.Contains(t, strings.Join(h.Told(), "\n"), "even if you saw it earlier")
}

func TestTheFileToolsShowNothingOfAFileThatMayNotBeRead(t *testing.T) {
	const canary = "plain words of the file"
	for _, name := range []string{"denied.txt", ".env", "../outside.txt"} {
		t.Run(name, func(t *testing.T) {
			h := testkit.NewHost(t, `{"permission": {"read": {"denied.txt": "deny"}}}`)
			h.Write(name, "first\n"+canary+"\n")
			calls := []fakemodel.Step{fakemodel.Write(name), fakemodel.Edit(name, "absent", "x")}
			if name != "../outside.txt" { // There, the person who is asked needs the diff.
				calls = append(calls, fakemodel.Edit(name, "first", "x"))
			}
			for _, call := range calls {
				h.Model.Add(call, fakemodel.Say("done"))
				out := h.Run("run", "go")
				all := out.Stderr + h.Run("audit", "show", "--json").Stdout + strings.Join(h.Told(), "\n")
				if strings.Contains(all, canary) || strings.Contains(all, "oldString was not") {
					t.Errorf("the content shows in:\n%s", all)
				}
			}
			testkit.Contains(t, h.Read(name), "first\n"+canary)
		})
	}
}

func TestAnAliasOnlyMakesAVerdictStricter(t *testing.T) {
	for _, c := range []struct{ config, permission, resource, want string }{
		{`{"permission": {"edit": {"*.lock": "deny"}, "write": "allow"}}`, "edit", "a.lock", "deny"},
		{`{"permission": {"edit": "deny", "patch": {"a.lock": "allow"}}}`, "edit", "a.lock", "deny"},
		{`{"permission": {"edit": "deny", "multiedit": "ask"}}`, "edit", "a.lock", "deny"},
		{`{"permission": {"edit": "ask", "apply_patch": "allow"}}`, "edit", "a.lock", "ask"},
		{`{"permission": {"write": "deny", "patch": "allow"}}`, "edit", "a.lock", "deny"},
		{`{"tools": {"edit": false, "write": true}}`, "edit", "a.lock", "deny"},
		{`{"permission": {"write": {".git/hooks/x": "allow"}}}`, "edit", ".git/hooks/x", "ask"},
		{`{"permission": {"edit": "allow", "write": "ask"}}`, "edit", "a.lock", "ask"},
		{`{"permission": {"write": {"*": "deny", "*.md": "allow"}}}`, "edit", "a.lock", "deny"},
		{`{"permission": {"write": {"*": "deny", "*.md": "allow"}}}`, "edit", "a.md", "allow"},
		{`{"permission": {"bash": "deny", "shell": {"make": "allow"}}}`, "bash", "make", "allow"},
		{`{"permission": {"task": "deny", "subagent": "allow"}}`, "task", "general", "allow"},
	} {
		out := testkit.NewHost(t, c.config).Run("policy", "explain", c.permission, c.resource)
		if !strings.HasPrefix(out.Stdout, c.want) {
			t.Errorf("%s, %s: want %s, got %+v", c.config, c.resource, c.want, out)
		}
	}
	out := testkit.NewHost(t, `{"permission": {"write": "allow"}}`).Run("policy", "check")
	testkit.Contains(t, out.Stdout+out.Stderr, "can only restrict")
}

func TestGrepSaysThatAPackedFileIsCutShort(t *testing.T) {
	h := testkit.NewHost(t, `{}`, fakemodel.CallWith("grep", "pattern", "^7$"),
		fakemodel.CallWith("grep", "pattern", "^7$", "path", "log.gz"))
	h.Shell("seq 9000 | gzip > whole; head -c 5000 whole > log.gz; rm whole")
	h.Run("run", "go")
	for i := range 2 {
		testkit.Contains(t, h.Told()[i], "log.gz:7: 7", "cut short or damaged, such as log.gz")
	}
}

func TestASummaryDoesNotStandInForReadingAFile(t *testing.T) {
	h := testkit.NewHost(t, `{}`, fakemodel.Read("a.txt"), fakemodel.Say("seen it"), fakemodel.Say("a summary"),
		fakemodel.Write("a.txt"), fakemodel.Say("tried it"))
	term, _ := fixture.OnDumbTerminal(t, h)
	for _, step := range [][2]string{{"look\n", "seen it"}, {"/compact\n", "Summarising"}, {"write\n", "tried it"}} {
		term.Expect("%> ")
		term.Type(step[0])
		term.Expect(step[1])
	}
	testkit.Contains(t, h.Read("a.txt"), "original")
	testkit.Contains(t, strings.Join(h.Told(), "\n"), "Read it with the read tool first")
}
