package provider_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/model"
	"ambit/internal/model/provider"
	"ambit/internal/testkit"
	"ambit/internal/text/hint"
)

// routes maps a path, or "/api/show MODEL", to its answer.
type routes map[string]string

type runtime struct {
	*httptest.Server
	mu    sync.Mutex
	paths []string
	last  http.Header
	conns map[string]bool
}

func listen(t *testing.T, address string, answers routes) *runtime {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	r := &runtime{conns: map[string]bool{}}
	r.Server = &httptest.Server{Listener: listener,
		Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			var body struct{ Model string }
			_ = json.NewDecoder(req.Body).Decode(&body)
			r.mu.Lock()
			r.paths, r.last, r.conns[req.RemoteAddr] = append(r.paths, req.URL.Path), req.Header, true
			r.mu.Unlock()
			answer := answers[req.URL.Path] + answers[req.URL.Path+" "+body.Model]
			switch {
			case answer != "":
				_, _ = io.WriteString(w, answer)
			case answers["/api/ps"] != "":
				http.Error(w, `{"error":"model not found"}`, http.StatusNotFound)
			default:
				http.NotFound(w, req)
			}
		})}}
	r.Start()
	t.Cleanup(r.Close)
	return r
}

const anyPort = "127.0.0.1:0"

func ollama(loaded string, installed ...string) routes {
	const chat = `{"capabilities":["completion","tools"],"model_info":{"qwen3.context_length":40960}}`
	var tags []string
	for _, name := range installed {
		tags = append(tags, `{"name":"`+name+`"}`)
	}
	return routes{
		"/api/ps":           `{"models":[{"name":"` + loaded + `","context_length":20000}]}`,
		"/api/tags":         `{"models":[` + strings.Join(tags, ",") + `]}`,
		"/api/chat":         `{"message":{"content":"native"},"done":true}`,
		"/api/show qwen":    chat,
		"/api/show other":   chat,
		"/api/show x:cloud": chat,
		"/api/show talker":  `{"capabilities":["completion"]}`,
		"/api/show bge":     `{"capabilities":["embedding"]}`,
		"/api/show far":     `{"capabilities":["completion","tools"],"remote_host":"https://models.example.test"}`,
	}
}

func compatible(entries string) routes {
	return routes{
		"/v1/models":           `{"data":[` + entries + `]}`,
		"/v1/chat/completions": `{"choices":[{"message":{"content":"compatible"}}]}`,
	}
}

func load(t *testing.T, text string, env map[string]string) (*config.Config, func(string) string) {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]string{"HOME": home, "OPENCODE_CONFIG": filepath.Join(home, "test.json")}
	maps.Copy(all, env)
	if err := os.WriteFile(all["OPENCODE_CONFIG"], []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	getenv := func(name string) string { return all[name] }
	cfg, err := config.Load(config.Options{Dir: home, Getenv: getenv})
	if err != nil {
		t.Fatal(err)
	}
	return cfg, getenv
}

func catalog(t *testing.T, text string, env map[string]string) *provider.Catalog {
	t.Helper()
	cfg, getenv := load(t, text, env)
	return provider.New(cfg, map[string]string{"stored": "from-store"},
		egress.New(egress.Options{Getenv: getenv}), getenv)
}

func at(id, url, rest string) string {
	return `{"provider": {"` + id + `": {"options": {"baseURL": "` + url + `"}` + rest + `}}}`
}

func open(t *testing.T, c *provider.Catalog, ref string) *provider.Model {
	t.Helper()
	m, err := c.Open(t.Context(), ref)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func say(t *testing.T, m *provider.Model) string {
	reply, err := m.Client.Stream(t.Context(), model.Request{}, func(d model.Delta) {
		if d.Retry != nil {
			t.Errorf("retried after %v", d.Retry.Cause)
		}
	})
	if err != nil {
		return err.Error() + "\n" + hint.Of(err)
	}
	return reply.Text
}

func TestOllamaIsUsedNativelyUnderAnyNameAndPort(t *testing.T) {
	for _, suffix := range []string{"/v1", "/v1/", "", "/api", "/v1/chat/completions"} {
		server := listen(t, anyPort, ollama("qwen:latest"))
		m := open(t, catalog(t, at("gpu", server.URL+suffix, `, "models": {"alias": {"id": "qwen"}}`), nil),
			"gpu/alias")
		said := say(t, m)
		if said != "native" || m.Window != 20000 || m.OffHost || len(server.paths) != 3 || len(server.conns) != 1 {
			t.Errorf("%q: said %q after %q on %d connections, %+v", suffix, said, server.paths, len(server.conns), m)
		}
	}
}

func TestOpenLearnsTheWindowInFewRequests(t *testing.T) {
	older := compatible(`{"id":"x.gguf","owned_by":"llamacpp"}`)
	older["/props"] = `{"default_generation_settings":{"n_ctx":4096}}`
	for name, c := range map[string]struct {
		answers          routes
		models           string
		window, requests int
	}{
		"config": {compatible(""), `, "models": {"a/m": {"limit": {"context": 999}}}`, 999, 3},
		"vLLM": {
			compatible(`{"id":"z","max_model_len":1},{"id":"a/m","max_model_len":5000}`), "", 5000, 3,
		},
		"llama-server":       {compatible(`{"id":"x.gguf","owned_by":"llamacpp","meta":{"n_ctx":8192}}`), "", 8192, 3},
		"older llama-server": {older, "", 4096, 3},
		"unknown":            {compatible(`{"id":"a/m","meta":7}`), "", 0, 3},
	} {
		server := listen(t, anyPort, c.answers)
		m := open(t, catalog(t, at("local", server.URL+"/v1", c.models), nil), "local/a/m")
		said := say(t, m)
		if said != "compatible" || m.Window != c.window || len(server.paths) != c.requests+1 || len(server.conns) != 1 {
			t.Errorf("%s: said %q after %q, window %d", name, said, server.paths, m.Window)
		}
	}
}

func TestAServerThatStartsLate(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	c := catalog(t, "{}", nil)
	local, forwarded := open(t, c, "ollama/qwen"), open(t, c, "ollama/far")
	if said := say(t, local); !strings.Contains(said, "connection refused") || !strings.Contains(said, "ollama serve") {
		t.Errorf("while it is down: %s", said)
	}
	listen(t, "127.0.0.1:11434", ollama(""))
	if said := say(t, local); said != "native" {
		t.Errorf("once it is up: %s", said)
	}
	if said := say(t, forwarded); !strings.Contains(said, "Nothing was sent") {
		t.Errorf("a model that was opened as local but is not: %s", said)
	}
}

func TestOffHost(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	listen(t, "127.0.0.1:11434", ollama(""))
	for _, c := range []struct{ config, ref string }{
		{"{}", "ollama/far"}, {"{}", "ollama/x:cloud"}, {"{}", "openai/gpt"},
		{at("ollama", "https://198.51.100.7/v1", ""), "ollama/qwen"},
	} {
		if m := open(t, catalog(t, c.config, map[string]string{"OPENAI_API_KEY": "k"}), c.ref); !m.OffHost {
			t.Errorf("%s under %s counts as on this host", c.ref, c.config)
		}
	}
}

func TestAGatewaysHostedModelIsOffHostWhenItIsNamed(t *testing.T) {
	server := listen(t, anyPort, compatible(`{"id":"gpt","owned_by":"openai"},{"id":"own","owned_by":"vllm"}`))
	for _, models := range []string{"", `, "models": {"gpt": {"limit": {"context": 999}}}`} {
		c := catalog(t, at("proxy", server.URL+"/v1", models), nil)
		if hosted, own := open(t, c, "proxy/gpt"), open(t, c, "proxy/own"); !hosted.OffHost || own.OffHost {
			t.Errorf("with %q, off-host is %v for the hosted model and %v for the other",
				models, hosted.OffHost, own.OffHost)
		}
	}
}

func TestAModelThatLMStudioLoadsLateNeverGetsACutPrompt(t *testing.T) {
	var chats atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch {
		case req.URL.Path == "/v1/chat/completions":
			chats.Add(1)
			_, _ = io.WriteString(w, `{"choices":[{"message":{"content":"as if it had read it all"}}]}`)
		case req.URL.Path != "/api/v0/models":
			http.NotFound(w, req)
		case chats.Load() == 0:
			_, _ = io.WriteString(w, `{"data":[{"id":"m","state":"not-loaded","max_context_length":131072}]}`)
		default:
			_, _ = io.WriteString(w, `{"data":[{"id":"m","state":"loaded","loaded_context_length":4096}]}`)
		}
	}))
	defer server.Close()
	m := open(t, catalog(t, at("lmstudio", server.URL+"/v1", ""), nil), "lmstudio/m")
	long := model.Request{System: strings.Repeat("word ", 5000)}
	for _, when := range []string{"as it loads", "once it is loaded"} {
		_, err := m.Client.Stream(t.Context(), long, func(model.Delta) {})
		overflow, ok := errors.AsType[*model.OverflowError](err)
		if !ok || overflow.Window != 4096 || chats.Load() != 1 {
			t.Fatalf("%s: %v after %d requests", when, err, chats.Load())
		}
	}
	if said := say(t, m); said != "as if it had read it all" {
		t.Errorf("a prompt that fits: %s", said)
	}
}

func TestChoosingWithNoModelNamed(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	studio := routes{
		"/api/v0/models": `{"data":[{"id":"e","type":"embeddings","state":"loaded"},` +
			`{"id":"cold","state":"not-loaded"},{"id":"warm","state":"loaded"}]}`,
	}
	one := compatible(`{"id":"m"}`)
	for name, c := range map[string]struct {
		ports            map[string]routes
		config, ollamaAt string
		want             string // "" for none
	}{
		"nothing": {},
		"tools first": {
			ports: map[string]routes{"11434": ollama("talker", "bge", "far", "x:cloud", "talker", "qwen")},
			want:  "ollama/qwen",
		},
		"loaded first": {
			ports: map[string]routes{"11434": ollama("other", "qwen", "other")}, want: "ollama/other",
		},
		"loaded elsewhere": {
			ports: map[string]routes{"11434": ollama("", "qwen"), "8080": one}, want: "llama.cpp/m",
		},
		"only remote": {ports: map[string]routes{
			"11434": ollama("", "far", "x:cloud", "bge"), "8000": compatible(`{"id":"gpt","owned_by":"openai"}`),
		}},
		"LM Studio": {ports: map[string]routes{"1234": studio}, want: "lmstudio/warm"},
		"a web app on 8080": {
			ports: map[string]routes{"8080": {"/v1/models": "<html>", "/api/ps": "<html>"}, "8000": one},
			want:  "vllm/m",
		},
		"OLLAMA_HOST": {
			ports: map[string]routes{"9999": ollama("", "qwen")}, ollamaAt: "0.0.0.0:9999", want: "ollama/qwen",
		},
		"remote OLLAMA_HOST": {
			ports: map[string]routes{"11434": ollama("", "qwen")}, ollamaAt: "198.51.100.7", want: "ollama/qwen",
		},
		"disabled": {
			ports: map[string]routes{"11434": ollama("", "qwen")}, config: `{"disabled_providers": ["ollama"]}`,
		},
		"configured first": {
			ports:  map[string]routes{"8000": one, "9999": one},
			config: at("my", "http://localhost:9999/v1", `, "models": {"z": {}}`),
			want:   "my/z",
		},
		"configured but down": {
			ports:  map[string]routes{"8000": one},
			config: at("my", "http://localhost:9999/v1", `, "models": {"z": {}}`),
			want:   "vllm/m",
		},
		"configured remote": {config: at("my", "https://198.51.100.7/v1", `, "models": {"z": {}}`)},
	} {
		t.Run(name, func(t *testing.T) {
			for port, answers := range c.ports {
				listen(t, "127.0.0.1:"+port, answers)
			}
			env := map[string]string{"OLLAMA_HOST": c.ollamaAt, "OPENAI_API_KEY": "k"}
			m, err := catalog(t, cmp.Or(c.config, "{}"), env).Open(t.Context(), "")
			_, none := errors.AsType[*provider.NoModelError](err)
			if c.want == "" && (!none || !strings.Contains(hint.Of(err), "ambit demo")) ||
				c.want != "" && (err != nil || m.Ref != c.want || m.OffHost) {
				t.Errorf("got %+v, %v; want %q", m, err, c.want)
			}
		})
	}
}

func TestConfigErrors(t *testing.T) {
	server := listen(t, anyPort, ollama(""))
	for _, c := range []struct{ config, ref, want string }{
		{"{}", "qwen", "provider/model"},
		{"{}", "nope/m", "unknown provider"},
		{"{}", "openai/gpt", "ambit auth login openai"},
		{`{"enabled_providers": ["x"]}`, "ollama/m", "enabled_providers"},
		{`{"provider": {"p": {}}}`, "p/m", "no baseURL"},
		{at("p", "localhost:8080/v1", ""), "p/m", "http://"},
		{at("p", server.URL, `, "npm": "@ai-sdk/amazon-bedrock"`), "p/m", "does not speak"},
		{at("p", server.URL, ""), "p/absent", "ollama pull absent"},
		{at("p", server.URL, `, "headers": {"X-A": "hush\r\nX-B: 1"}`), "p/m", `header "X-A"`},
		{at("p", server.URL, `, "headers": {"X: A": "hush"}`), "p/m", `header "X: A"`},
		{at("p", server.URL+`", "apiKey": "hush\nX-B: 1`, ""), "p/m", "line break"},
	} {
		_, err := catalog(t, c.config, nil).Open(t.Context(), c.ref)
		_, ok := errors.AsType[*provider.ConfigError](err)
		if !ok || !strings.Contains(err.Error()+hint.Of(err), c.want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s under %s: %v", c.ref, c.config, err)
		}
	}
}

func TestThePackageChoosesTheAPI(t *testing.T) {
	all := compatible("")
	all["/v1/messages"] = `{"type":"message","content":[{"type":"text","text":"messages"}]}`
	all["/v1/responses"] = `{"status":"completed","output":[{"type":"message","content":[{"text":"responses"}]}]}`
	url := listen(t, anyPort, all).URL + "/v1"
	for pkg, want := range map[string]string{
		"@ai-sdk/anthropic": "messages", "@opencode/ai/providers/anthropic": "messages", "@ai-sdk/openai": "responses",
		"@ai-sdk/azure": "responses", "@ai-sdk/openai-compatible": "compatible", "@ai-sdk/mistral": "compatible",
	} {
		if said := say(t, open(t, catalog(t, at("p", url, `, "npm": "`+pkg+`"`), nil), "p/m")); said != want {
			t.Errorf("%s: %s", pkg, said)
		}
	}
}

func TestWhichKeyIsSent(t *testing.T) {
	server := listen(t, anyPort, compatible(""))
	url := server.URL + "/v1"
	env := map[string]string{"OPENAI_API_KEY": "not for this server", "MINE": "from-env\n"}
	for _, c := range []struct{ id, url, rest, want string }{
		{"openai", url, "", ""},
		{"stored", url, "", "Bearer from-store"},
		{"stored", url + `", "apiKey": "{env:MINE}`, "", "Bearer from-env"},
		{"p", url, `, "env": ["UNSET", "MINE"]`, "Bearer from-env"},
		{"p", url, `, "headers": {"X-Key": "{env:MINE}"}`, ""},
	} {
		said := say(t, open(t, catalog(t, at(c.id, c.url, c.rest), env), c.id+"/m"))
		if got := server.last.Get("Authorization"); said != "compatible" || got != c.want {
			t.Errorf("%+v: sent %q, said %q", c, got, said)
		}
	}
	cfg, _ := load(t, at("p", url, `, "env": ["MINE"]`), env)
	if names := provider.KeyVars(cfg); !slices.Contains(names, "MINE") || !slices.Contains(names, "ANTHROPIC_API_KEY") {
		t.Errorf("KeyVars = %q", names)
	}
}
