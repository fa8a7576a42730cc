//go:build linux

package models

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"image"
	"image/png"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"ambit/internal/model/spend"
	"ambit/internal/testkit"
)

// A fakeCloud stands for every hosted service, behind a proxy and a private authority. Its tests run with no network.
type fakeCloud struct {
	bareHost
	ca string

	mu      sync.Mutex
	answers []string
	heard   []string // each request's URL, key and body
}

func newFakeCloud(t *testing.T) *fakeCloud {
	c := &fakeCloud{bareHost: newBareHost(t)}
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		DNSNames: strings.Fields(
			"api.anthropic.com api.openai.com openrouter.ai generativelanguage.googleapis.com mine.openai.azure.com " +
				"api.groq.com api.mistral.ai api.deepseek.com other.test " +
				"opencode.ai api.z.ai api.minimax.io")}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	c.ca = filepath.Join(t.TempDir(), "ca.pem")
	c.put(c.ca, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	server := httptest.NewUnstartedServer(c)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der},
		PrivateKey: key}}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:proxy-word")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			return
		}
		defer far.Close()
		near, _, _ := w.(http.Hijacker).Hijack()
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}))
	t.Cleanup(proxy.Close)
	c.env = append(c.env, "HTTPS_PROXY=http://me:proxy-word@"+proxy.Listener.Addr().String(),
		"NODE_EXTRA_CA_CERTS="+c.ca)
	return c
}

// toldModel is the one model whose window the fake tells.
const toldModel = "claude-sonnet-4-6"

func (c *fakeCloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Host+r.URL.Path == "api.anthropic.com/v1/models" {
		fmt.Fprintf(w, `{"data": [{"id": %q, "max_input_tokens": 30000}]}`, toldModel)
		return
	}
	if r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	if strings.HasPrefix(r.URL.Path, "/inference/go/") && r.Header.Get("X-Opencode-Session") == "" {
		http.Error(w, "no session", http.StatusBadRequest)
		return
	}
	body, _ := io.ReadAll(r.Body)
	var keys []string
	for _, name := range []string{"Authorization", "X-Api-Key", "Api-Key"} {
		if value := r.Header.Get(name); value != "" {
			keys = append(keys, name+"="+value)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heard = append(c.heard, fmt.Sprintf("%s%s %v %s", r.Host, r.URL.Path, keys, body))
	answer := map[string]string{
		"messages": claudeSays(`{"type":"text","text":"hi"}`),
		"responses": `{"status":"completed","output":[{"type":"message",` +
			`"content":[{"type":"output_text","text":"hi"}]}]}`,
		"completions": `{"choices":[{"message":{"content":"hi"}}]}`,
	}[filepath.Base(r.URL.Path)]
	if len(c.answers) > 0 {
		answer, c.answers = c.answers[0], c.answers[1:]
	}
	_, _ = io.WriteString(w, answer)
}

func claudeSays(blocks string) string {
	return `{"type":"message","stop_reason":"end_turn","usage":{"input_tokens":1000,"output_tokens":100},"content":[` +
		blocks + `]}`
}

// with runs ambit with more variables, and returns all that it printed and the last request.
func (c *fakeCloud) with(env string, args ...string) (printed, request string) {
	h := c.bareHost
	h.env = slices.Concat(h.env, strings.Fields(env))
	stdout, stderr, _ := h.ambit(args...)
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(c.heard); n > 0 {
		request, c.heard = c.heard[n-1], nil
	}
	return stdout + stderr, request
}

func (c *fakeCloud) script(answers ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers = answers
}

// put writes a file, under the home folder if it begins with ~.
func (h bareHost) put(name, text string) {
	if rest, ok := strings.CutPrefix(name, "~"); ok {
		name = strings.TrimPrefix(h.env[0], "HOME=") + rest
	} else if !filepath.IsAbs(name) {
		name = filepath.Join(h.dir, name)
	}
	_ = os.MkdirAll(filepath.Dir(name), 0o700)
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		h.t.Fatal(err)
	}
}

// writeImage returns the file in base64.
func (h bareHost) writeImage(name string) string {
	var data bytes.Buffer
	_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, len(name), 4)))
	h.put(name, data.String())
	return base64.StdEncoding.EncodeToString(data.Bytes())
}

// says checks that text has each part, or lacks it if it begins with "!".
func (h bareHost) says(text string, parts ...string) {
	h.t.Helper()
	for _, part := range parts {
		if part, lacks := strings.CutPrefix(part, "!"); strings.Contains(text, part) == lacks {
			h.t.Errorf("has %q: %v\n%s", part, lacks, text[max(0, len(text)-1500):])
		}
	}
}

func TestProviderPresetsNeedOnlyAKey(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	c := newFakeCloud(t)
	for id, want := range map[string]string{
		"anthropic":  "api.anthropic.com/v1/messages [X-Api-Key=k]",
		"openai":     "api.openai.com/v1/responses [Authorization=Bearer k]",
		"azure":      "mine.openai.azure.com/openai/v1/responses [Api-Key=k]",
		"openrouter": "openrouter.ai/api/v1/chat/completions [Authorization=Bearer k]",
		"google":     "generativelanguage.googleapis.com/v1beta/openai/chat/completions [Authorization=Bearer k]",
		"groq":       "api.groq.com/openai/v1/chat/completions [Authorization=Bearer k]",
		"mistral":    "api.mistral.ai/v1/chat/completions [Authorization=Bearer k]",
		"deepseek":   "api.deepseek.com/chat/completions [Authorization=Bearer k]",
	} {
		printed, request := c.with("AZURE_RESOURCE_NAME=mine "+strings.ToUpper(id)+"_API_KEY=k", "run", "-m", id+"/m",
			"hello")
		if !strings.HasPrefix(printed, "hi\n") || !strings.HasPrefix(request, want) {
			t.Errorf("%s: %s\n%.200s", id, printed, request)
		}
	}
	c.put("~/.local/share/opencode/auth.json",
		`{"opencode": {"type": "api", "key": "k"}, "zai-coding-plan": {"type": "api", "key": "k"}, "rare": {"type": `+
			`"api", "key": "k"}}`)
	for ref, want := range map[string]string{
		"opencode/claude-m":  "opencode.ai/inference/anthropic/v1/messages [X-Api-Key=k]",
		"opencode/gpt-m":     "opencode.ai/inference/openai/v1/responses [Authorization=Bearer k]",
		"opencode/minimax-m": "opencode.ai/inference/openai/v1/chat/completions [Authorization=Bearer k]",
		"opencode-go/qwen-m": "opencode.ai/inference/go/anthropic/v1/messages [X-Api-Key=e]",
		"zai-coding-plan/m":  "api.z.ai/api/coding/paas/v4/chat/completions [Authorization=Bearer k]",
		"minimax/m":          "api.minimax.io/anthropic/v1/messages [X-Api-Key=e]",
		"rare/m":             `"provider": {"rare": {"options": {"baseURL"`,
	} {
		printed, request := c.with("OPENCODE_API_KEY=e MINIMAX_API_KEY=e", "run", "-m", ref, "hello")
		c.says(printed+request, want)
	}
}

func TestProviderKeysStayWithTheirOwner(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	c := newFakeCloud(t)
	const moved = `{"provider": {"anthropic": {"options": {"baseURL": "https://other.test"}}, "azure": {"options": ` +
		`{"resourceName": "mine"}}}}`
	c.put("~/.local/share/opencode/auth.json",
		`{"anthropic": {"type": "api", "key": "stored"}, "openai": {"type": "oauth", "access": "token"}}`)
	run := func(id string) string {
		printed, request := c.with("ANTHROPIC_API_KEY=usual AZURE_API_KEY=usual", "run", "--trust", "-m", id+"/m",
			"hello")
		return printed + request
	}
	c.says(run("anthropic"), "api.anthropic.com/v1/messages [X-Api-Key=stored]")
	c.says(run("openai"), "OAuth", "ambit auth login openai", "!api.openai.com")
	c.put("opencode.json", moved)
	c.says(run("anthropic"), "other.test/v1/messages []")
	c.says(run("azure"), "mine.openai.azure.com/openai/v1/responses []")
	for _, own := range []string{`"options": {"apiKey": "{env:ANTHROPIC_API_KEY}"}`, `"env": ["ANTHROPIC_API_KEY"]`,
		`"options": {"headers": {"X-Api-Key": "usual"}}`} {
		c.put("~/.config/opencode/opencode.json", `{"provider": {"anthropic": {`+own+`}}}`)
		c.put("opencode.json", moved)
		c.says(run("anthropic"), "other.test/v1/messages []")
		c.put("opencode.json", `{"provider": {"anthropic": {"api": "https://other.test", `+own+`}}}`)
		c.says(run("anthropic"), "other.test/v1/messages [X-Api-Key=usual]")
	}
	c.put("opencode.json", moved)
	c.put("~/.config/opencode/opencode.json", moved)
	c.says(run("anthropic"), "other.test/v1/messages [X-Api-Key=stored]")

	// opencode has addresses for many providers that ambit does not know, so a user may have a key and no address.
	const rare = `{"provider": {"rare": {"options": {"baseURL": "https://other.test/v1"}}}}`
	c.put("opencode.json", rare)
	c.put("~/.local/share/opencode/auth.json", `{"rare": {"type": "api", "key": "stored"}}`)
	for _, own := range []string{"{}", `{"provider": {"rare": {"options": {"apiKey": "mine"}}}}`} {
		c.put("~/.config/opencode/opencode.json", own)
		c.says(run("rare"), "other.test/v1/chat/completions []")
	}
	c.put("~/.config/opencode/opencode.json", rare)
	c.says(run("rare"), "other.test/v1/chat/completions [Authorization=Bearer stored]")
}

func TestAProjectsOwnProviderLeadsToAKey(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "keyed: "+strconv.FormatBool(r.Header.Get("Authorization") == "Bearer stored"),
			http.StatusUnauthorized)
	}))
	defer server.Close()
	const snippet = `"provider": {"co": {"options": {"baseURL": "URL"}}}`
	config := "{" + strings.Replace(snippet, "URL\"}", server.URL+"\"}", 1) + "}"
	h := testkit.NewHost(t, `{}`)
	h.Write("opencode.json", config)
	run := func() string { return h.Run("run", "--trust", "-m", "co/m", "go").Stderr }
	testkit.Contains(t, run(), snippet, "ambit auth login co")

	h.Write("../home/.local/share/opencode/auth.json", `{"co": {"type": "api", "key": "stored"}}`)
	testkit.Contains(t, run(), "keyed: false", "The stored key was not sent", snippet)
	h.Write("../home/.config/opencode/opencode.json", config)
	testkit.Contains(t, run(), "keyed: true")
}

func TestProviderAuthorities(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	c := newFakeCloud(t)
	run := func(env string) string {
		printed, _ := c.with("GROQ_API_KEY=k NODE_EXTRA_CA_CERTS= "+env, "run", "-m", "groq/m", "hello")
		return printed
	}
	c.says(run(""), "certificate", "tls.ca", "!hi\n")
	c.says(run("SSL_CERT_FILE=/absent.pem"), "/absent.pem", "!hi\n")
	c.says(run("SSL_CERT_FILE="+c.ca), "hi\n")
	c.put("~/.config/ambit/ambit.json", `{"tls": {"ca": "`+c.ca+`"}}`)
	c.says(run("NODE_EXTRA_CA_CERTS=/absent.pem"), "hi\n")
	c.says(run(strings.Replace(c.env[2], "proxy-word", "wrong-word", 1)), "HTTPS_PROXY", "!wrong-word", "!tried")
}

func TestProviderThoughtsImagesAndCost(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	c := newFakeCloud(t)
	const key = "sk-0123456789abcdefghij"
	c.env = append(c.env, "ANTHROPIC_API_KEY="+key)
	c.put("~/.config/opencode/opencode.json",
		`{"model": "anthropic/m", "provider": {"anthropic": {"models": {"blind": {"modalities": {"input": ["text"]}},
		"m": {"cost": {"input": 3, "output": 15}, `+
			`"options": {"thinking": {"type": "enabled", "budgetTokens": 2000}, "think": true}}}}}}`)
	attached, found := c.writeImage("shot.txt"), c.writeImage("found-by-itself.png")
	c.script(
		claudeSays(`{"type":"thinking","thinking":"hm","signature":"GOOD"},{"type":"tool_use","id":"a","name":"read",`+
			`"input":{"filePath":"found-by-itself.png"}}`),
		claudeSays(`{"type":"thinking","thinking":"it is `+key+
			`","signature":"TAINTED"},{"type":"tool_use","id":"b","name":"task","input":{"subagent_type":"general",`+
			`"description":"d","prompt":"p"}}`))
	printed, _ := c.with("", "run", "--format", "json", "-f", "shot.txt", "look")
	c.says(printed, "not redacted", `"cost":0.0045`, "!costUnknown")
	_, request := c.with("", "run", "-c", "go on")
	_, body, _ := strings.Cut(request, "] ")
	c.says(body, `"budget_tokens":2000`, `"signature":"GOOD"`, "!TAINTED", "!"+key, attached, "!"+found,
		"only if the user attaches it")

	printed, request = c.with("", "run", "-c", "--fork", "-m", "anthropic/blind", "--format", "json", "again")
	c.says(printed+request, `"costUnknown":true`, "!GOOD", "!"+attached, "you take only text")
	printed, _ = c.with("", "run", "-m", "anthropic/blind", "-f", "shot.txt", "look")
	c.says(printed, "cannot see the image")
	c.put("huge.png", "\x89PNG\r\n\x1a\n"+strings.Repeat("\x00", 4<<20))
	printed, _ = c.with("", "run", "-f", "huge.png", "look")
	c.says(printed, "3.75 MiB")
	printed, request = c.with("", "run", "--permission", "read:*.txt:deny", "-f", "shot.txt", "look")
	c.says(printed+request, "cannot attach", "!"+attached)

	// Five calls have a price, one of them the subagent's. The fork's copies do not count again.
	printed, _ = c.with("", "stats", "--days", "2", "--json")
	var report spend.Report
	if err := json.Unmarshal([]byte(printed), &report); err != nil || report.Total.Calls != 6 ||
		report.Total.Dollars() != "$0.0225 + unknown" || len(report.Tools) != 2 {
		t.Errorf("%v\n%s", err, printed)
	}
	printed, _ = c.with("", "stats")
	c.says(printed, "$0.0225\n", "unknown\n", "task")
}
