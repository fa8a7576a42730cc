//go:build linux

package models

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ambit/internal/model"
	"ambit/internal/model/anthropic"
	"ambit/internal/model/openai"
	"ambit/internal/model/reliable"
	"ambit/internal/model/responses"
	"ambit/internal/model/wire"
	"ambit/internal/testkit"
	"ambit/internal/testkit/tinymodel"
)

const tinyCommand = "echo checked | tee -a proof.txt"

func TestRuntimeOllama(t *testing.T) {
	ollama := testkit.Need(t, "ollama")
	if !testkit.InNetns(t) {
		return
	}
	_, modelfile := tinymodel.Write(t, tinyCommand)
	env := []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}
	startRuntime(t, env, "http://127.0.0.1:11434/api/version", ollama, "serve")
	create := exec.Command(ollama, "create", "tiny", "-f", modelfile)
	create.Env = env
	if out, err := create.CombinedOutput(); err != nil {
		t.Fatalf("ollama create: %v\n%s", err, out)
	}
	checkRuntime(t, "ollama/tiny:latest", "32768")
	checkAdapters(t, "127.0.0.1:11434")
	checkBlind(t)

	// As opencode's manual has it: the /v1 URL, which would cut the prompt to 4,096 tokens.
	h := newBareHost(t)
	h.env = append(h.env,
		`OPENCODE_CONFIG_CONTENT={"model": "box/tiny", "provider": {"box": {"options": {"baseURL": `+
			`"http://localhost:11434/v1"}}}}`)
	h.checkOversized("32768")
}

func TestRuntimeLlamaServer(t *testing.T) {
	server := testkit.Need(t, "llama-server")
	if !testkit.InNetns(t) {
		return
	}
	gguf, _ := tinymodel.Write(t, tinyCommand)
	startRuntime(t, []string{"HOME=" + t.TempDir()}, "http://127.0.0.1:8080/health", server, "-m", gguf, "-c", "16384",
		"--jinja")
	checkRuntime(t, "llama.cpp/tiny.gguf", "16384")
	checkPrefixCache(t)
	checkAdapters(t, "127.0.0.1:8080")
	checkBlind(t)
	for _, pkg := range []string{"@ai-sdk/anthropic", "@ai-sdk/openai"} {
		config := `OPENCODE_CONFIG_CONTENT={"model": "box/tiny", "provider": {"box": {"npm": "` + pkg +
			`", "options": {"baseURL": "http://127.0.0.1:8080/v1"}}}}`
		h, other := newBareHost(t), newBareHost(t)
		h.env, other.env = append(h.env, config), append(other.env, config)
		h.checkRun()
		other.checkOversized("16384")
	}
}

func TestRuntimeWhoseTemplateDropsTools(t *testing.T) {
	server := testkit.Need(t, "llama-server")
	if !testkit.InNetns(t) {
		return
	}
	gguf, _ := tinymodel.Write(t, tinyCommand)
	startRuntime(t, []string{"HOME=" + t.TempDir()}, "http://127.0.0.1:8080/health",
		server, "-m", gguf, "-c", "16384", "--jinja", "--chat-template", tinymodel.ToollessTemplate)
	newBareHost(t).checkRun()
}

// checkPrefixCache has the runtime itself say that it did not read the first request again for the second.
func checkPrefixCache(t *testing.T) {
	stdout, _, _ := newBareHost(t).ambit("run", "--auto", "--format", "json", "check the repo")
	var prompts, cached []int
	for line := range strings.Lines(stdout) {
		var event struct {
			Type string
			Part struct {
				Tokens struct {
					Input int
					Cache struct{ Read int }
				}
			}
		}
		if json.Unmarshal([]byte(line), &event) == nil && event.Type == "step_finish" {
			tokens := event.Part.Tokens
			prompts, cached = append(prompts, tokens.Input+tokens.Cache.Read), append(cached, tokens.Cache.Read)
		}
	}
	if len(prompts) != 2 || cached[1] < prompts[0]*99/100 {
		t.Errorf("of prompts of %v tokens, %v came from the cache", prompts, cached)
	}
}

func TestRuntimeAbsent(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	h := newBareHost(t)
	for _, c := range []struct {
		args string
		code int
		says string
	}{
		{"run hello", 2, "ambit demo"},
		{"run -m ollama/qwen3 hello", 1, "ollama serve"},
		{"models", 0, "ollama pull"},
		{"models ollama", 1, "ollama serve"},
		{"models nonesuch", 2, "unknown provider"},
	} {
		if stdout, stderr, code := h.ambit(strings.Fields(c.args)...); code != c.code || stdout != "" ||
			!strings.Contains(stderr, c.says) {
			t.Errorf("ambit %s: exit %d\n%s%s", c.args, code, stdout, stderr)
		}
	}
}

// checkRuntime uses the one running server with no config at all.
func checkRuntime(t *testing.T, ref, window string) {
	h := newBareHost(t)
	if stdout, stderr, _ := h.ambit("models"); stdout != ref+"\n" {
		t.Errorf("ambit models:\n%s%s", stdout, stderr)
	}
	h.checkRun()
	newBareHost(t).checkOversized(window)
}

// checkAdapters has each adapter make a call and send its result. ambit itself would use Ollama's native API.
func checkAdapters(t *testing.T, address string) {
	// llama-server drops a kept connection after a stream, and a bare adapter does not retry.
	fresh := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	e := wire.Endpoint{HTTP: fresh, Base: &url.URL{Scheme: "http", Host: address, Path: "/v1"}}
	for name, client := range map[string]model.Client{
		"Chat Completions": openai.New(e, model.Options{Model: "tiny"}, ""),
		"Messages":         anthropic.New(e, model.Options{Model: "tiny"}),
		"Responses":        responses.New(e, model.Options{Model: "tiny"}),
	} {
		req := model.Request{
			System: "be brief", Messages: []model.Message{{Role: model.User, Text: "check the repo"}},
			Tools: []model.Tool{{
				Name: "bash",
				Schema: []byte(
					`{"type":"object","properties":{"command":{"type":"string"},"description":{"type":"string"}}}`),
			}},
		}
		first, err := client.Stream(t.Context(), req, func(model.Delta) {})
		if err != nil || len(first.Calls) != 1 || !strings.Contains(first.Calls[0].Arguments, "proof.txt") ||
			first.Usage.Output == 0 {
			t.Errorf("%s: %+v, %v", name, first, err)
			continue
		}
		req.Messages = append(req.Messages,
			model.Message{Role: model.Assistant, Text: first.Text, Thoughts: first.Thoughts, Calls: first.Calls},
			model.Message{Role: model.ToolResult, Answers: first.Calls[0], Text: "checked"})
		if second, err := client.Stream(t.Context(), req, func(model.Delta) {
		}); err != nil || strings.TrimSpace(second.Text) != tinymodel.Answer {
			t.Errorf("%s, after the call: %+v, %v", name, second, err)
		}
	}

	// Both runtimes refuse `true` as a schema, which MCP servers use for "any value".
	req := model.Request{
		Messages: []model.Message{{Role: model.User, Text: "check the repo"}},
		Tools: []model.Tool{{
			Name: "bash",
			Schema: []byte(`{"type":"object","properties":{"command":{"type":"string"},` +
				`"description":{"type":"string"},"extra":true}}`),
		}},
	}
	if reply, err := reliable.Wrap(openai.New(e, model.Options{Model: "tiny"}, "")).Stream(t.Context(), req,
		nil); err != nil || len(reply.Calls) != 1 {
		t.Errorf("with a schema that the runtime refuses: %+v, %v", reply, err)
	}
}

func checkBlind(t *testing.T) {
	h := newBareHost(t)
	h.writeImage("shot.png")
	if _, stderr, code := h.ambit("run", "-f", "shot.png", "look"); code == 0 ||
		!strings.Contains(stderr, "cannot see the image") {
		t.Errorf("an image for a model that takes none: exit %d\n%s", code, stderr)
	}
}

func (h bareHost) checkRun() {
	stdout, stderr, code := h.ambit("run", "--auto", "check the repo")
	proof, _ := os.ReadFile(filepath.Join(h.dir, "proof.txt"))
	if code != 0 || strings.TrimSpace(stdout) != tinymodel.Answer || string(proof) != "checked\n" {
		h.t.Errorf("ambit run: exit %d, the command wrote %q\n%s%s", code, proof, stdout, stderr)
	}
}

func startRuntime(t *testing.T, env []string, health, program string, args ...string) {
	var log bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, &log, &log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	running, stopped := context.WithTimeout(t.Context(), time.Minute)
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it is killed
		stopped()
		close(ended)
	}()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		if <-ended; t.Failed() {
			t.Logf("the end of the log of %s:\n%s", program, log.Bytes()[max(0, log.Len()-4000):])
		}
	})
	for poll := time.Tick(20 * time.Millisecond); ; {
		if response, err := http.Get(health); err == nil {
			if response.Body.Close(); response.StatusCode == http.StatusOK {
				return
			}
		}
		select {
		case <-poll:
		case <-running.Done():
			t.Fatalf("%s did not come up", program)
		}
	}
}

// A bareHost is an empty home and an empty start folder.
type bareHost struct {
	t   *testing.T
	dir string
	env []string
}

func newBareHost(t *testing.T) bareHost {
	return bareHost{t, t.TempDir(), []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}}
}

func (h bareHost) ambit(args ...string) (stdout, stderr string, code int) {
	var out, errOut strings.Builder
	cmd := exec.CommandContext(h.t.Context(), testkit.Binary(), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = h.dir, h.env, &out, &errOut
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal of whoever runs the tests
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		h.t.Fatal(err)
	}
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

// checkOversized sends more tokens than the window holds, in so few bytes that only the server can tell.
func (h bareHost) checkOversized(window string) {
	stdout, stderr, code := h.ambit("run", "--auto", strings.Repeat("x", 33000))
	_, err := os.Stat(filepath.Join(h.dir, "proof.txt"))
	if code != 1 || err == nil || !strings.Contains(stderr, "context window of "+window) {
		h.t.Errorf("an oversized prompt: exit %d, acted on: %v\n%s%s", code, err == nil, stdout, stderr)
	}
}
