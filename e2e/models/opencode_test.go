//go:build linux

package models

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"ambit/internal/model/catalogue"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func TestAKeyThatOpencode2StoredIsUsed(t *testing.T) {
	opencode := testkit.Need(t, "opencode")
	if !testkit.InNetns(t) {
		return
	}
	c := newFakeCloud(t)
	cmd := exec.CommandContext(t.Context(), opencode, "auth", "import", "--standalone")
	cmd.Stdin = strings.NewReader(`[{"id": "cred_1", "integrationID": "deepseek", "label": "mine", "active": true,
		"value": {"type": "key", "key": "moved"}}]`)
	cmd.Dir, cmd.Env = c.dir, c.env[:1]
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	printed, request := c.with("", "run", "-m", "deepseek/m", "hello")
	c.says(printed+request, "[Authorization=Bearer moved]")
	printed, _ = c.with("", "auth", "list")
	c.says(printed, "opencode.db")
}

func TestHostedModelsGetTheirWindowAndTheirAPI(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	c := newFakeCloud(t)
	const env = "OPENCODE_API_KEY=k ANTHROPIC_API_KEY=k DEEPSEEK_API_KEY=k"
	// The fake keeps no list of these, so the table answers.
	large := catalogue.Models("deepseek")[0]
	printed, _ := c.with(env, "models", "--verbose", "deepseek")
	c.says(printed, "deepseek/"+large.Name, fmt.Sprint(large.Window, " tokens"))
	// A prompt that is past 128,000 tokens is no reason for a summary there.
	const full = `{"choices":[{"message":{"content":"hi"}}],"usage":{"prompt_tokens":300000,"completion_tokens":1}}`
	c.script(full, full)
	c.with(env, "run", "-m", "deepseek/"+large.Name, "first words")
	_, request := c.with(env, "run", "-c", "go on")
	c.says(request, "first words", "go on")

	// The service's own word comes first. A reply is asked to fit what it leaves.
	_, request = c.with(env, "run", "-m", "anthropic/"+toldModel+"#high", "hello")
	c.says(request, `"model":"`+toldModel+`"`, `"effort":"high"`, `"type":"adaptive"`, `!"max_tokens":32000`)
	c.put("~/.config/opencode/opencode.json",
		`{"providers": {"anthropic": {"models": {"m": {"settings": {"thinking": {"type": "between_tools"}}}}}}}`)
	_, request = c.with(env, "run", "-m", "anthropic/m", "hello")
	c.says(request, `"thinking":{"type":"between_tools"}`, `"max_tokens":32000`)

	// One model for each API of Zen's, by the table and not by its name.
	paths := map[catalogue.API]string{
		catalogue.Chat: "/inference/openai/v1/chat/completions", catalogue.Responses: "/inference/openai/v1/responses",
		catalogue.Messages: "/inference/anthropic/v1/messages", "generate-content": "does not speak",
	}
	for _, m := range catalogue.Models("opencode") {
		if want, ok := paths[m.APIs[0]]; ok && !strings.HasPrefix(m.Name, "claude-") &&
			!strings.HasPrefix(m.Name, "gpt-") {
			delete(paths, m.APIs[0])
			printed, request := c.with(env, "run", "-m", "opencode/"+m.Name, "hello")
			c.says(printed+request, want)
		}
	}
	if len(paths) > 0 {
		t.Errorf("no model was tried for %v", paths)
	}
}

func TestABufferInPerCentDecidesWhenToSummarise(t *testing.T) {
	t.Parallel()
	for buffer, requests := range map[string]int{"10%": 2, "40%": 3} {
		h := testkit.NewHost(t, `{"compaction": {"buffer": "`+buffer+`"},
			"provider": {"local": {"models": {"scripted": {"limit": {"context": 100000}}}}}}`,
			fakemodel.All(fakemodel.Tokens(70000), fakemodel.Say("One.")))
		for range requests - 1 {
			h.Model.Add(fakemodel.Say("More."))
		}
		h.Succeed("run", "go")
		h.Succeed("run", "-c", "go on")
		if got := len(h.Model.Requests()); got != requests {
			t.Errorf("with %s free: %d requests", buffer, got)
		}
	}
}
