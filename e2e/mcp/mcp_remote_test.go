//go:build linux

package mcp

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// A mockMCP is a remote server with one tool, which repeats the request. With an issuer, it wants that one's token.
type mockMCP struct {
	mu                                   sync.Mutex
	issuer                               string
	challenge, redirect, access, refresh string
	seen, issuerSeen                     strings.Builder
}

func (m *mockMCP) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintln(&m.seen, r.Header, string(body))
	w.Header().Set("Content-Type", "application/json")
	var call struct {
		ID     json.RawMessage
		Method string
	}
	_ = json.Unmarshal(body, &call)
	result := map[string]string{
		"initialize": `{"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": ` +
			`"m", "version": "1"}}`,
		"tools/list": `{"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}`,
		"tools/call": fmt.Sprintf(`{"content": [{"type": "text", "text": %q}]}`, "echo "+r.Header.Get("Authorization")),
	}[call.Method]
	switch {
	case strings.HasPrefix(r.URL.Path, "/.well-known/oauth-protected-resource"):
		fmt.Fprintf(w, `{"resource": "http://%s/mcp", "authorization_servers": [%q]}`, r.Host, m.issuer)
	case m.issuer != "" && (m.access == "" || r.Header.Get("Authorization") != "Bearer "+m.access):
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/endless":
		for _, err := w.Write([]byte(`{"a": "`)); err == nil; {
			_, err = w.Write(make([]byte, 1<<16))
		}
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case result == "":
		w.WriteHeader(http.StatusAccepted)
	default:
		fmt.Fprintf(w, `{"jsonrpc": "2.0", "id": %s, "result": %s}`, call.ID, result)
	}
}

func (m *mockMCP) issue(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fmt.Fprintln(&m.issuerSeen, r.Header)
	w.Header().Set("Content-Type", "application/json")
	sum := sha256.Sum256([]byte(r.FormValue("code_verifier")))
	proven := r.FormValue("code") == "granted" && base64.RawURLEncoding.EncodeToString(sum[:]) == m.challenge
	renewed := r.FormValue("grant_type") == "refresh_token" && r.FormValue("refresh_token") == m.refresh
	switch {
	case r.URL.Path == "/.well-known/oauth-authorization-server":
		fmt.Fprintf(w,
			`{"issuer": "%[1]s", "authorization_endpoint": "%[1]s/a", "token_endpoint": "%[1]s/t", `+
				`"registration_endpoint": "%[1]s/r",
			"code_challenge_methods_supported": ["S256"], "response_types_supported": ["code"]}`, m.issuer)
	case r.URL.Path == "/r":
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, `{"client_id": "registered", "token_endpoint_auth_method": "none"}`)
	case r.URL.Path == "/t" && (proven || renewed) && r.FormValue("client_id") == "registered" &&
		r.FormValue("resource") != "":
		m.access, m.refresh = rand.Text(), rand.Text()
		fmt.Fprintf(w, `{"access_token": %q, "refresh_token": %q, "token_type": "Bearer", "expires_in": 3600}`,
			m.access, m.refresh)
	default:
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
	}
}

func (m *mockMCP) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// login plays the person, whose browser reaches the callback or does not.
func (m *mockMCP) login(t *testing.T, h *testkit.Host, paste bool) {
	t.Helper()
	cmd := h.Command("mcp", "auth", "r")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	page, err := url.Parse(strings.TrimSpace(line))
	if err != nil || line == "" {
		t.Fatal(err, cmd.Wait(), stderr.String())
	}
	m.locked(func() { m.challenge, m.redirect = page.Query().Get("code_challenge"), page.Query().Get("redirect_uri") })
	back := m.redirect + "?code=granted&state=" + page.Query().Get("state")
	if paste {
		fmt.Fprintf(stdin, "%s?code=other&state=wrong\n  %s \r\n", m.redirect, back)
	} else if resp, err := http.Get(back); err != nil || resp.Body.Close() != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Fatal(err, stderr.String())
	}
}

func TestMCPLogin(t *testing.T) {
	t.Parallel()
	m := &mockMCP{}
	server, issuer, other := httptest.NewServer(m), httptest.NewServer(http.HandlerFunc(m.issue)), &mockMCP{}
	elsewhere := httptest.NewServer(other)
	defer server.Close()
	defer issuer.Close()
	defer elsewhere.Close()
	m.issuer = issuer.URL
	config := `{"redact": {"local": true}, "permission": {"r_echo": "allow"}, "mcp": {"r": {"type": "remote", "url": ` +
		`"%s/mcp", "headers": {"X-Team": "blue-team"}}}}`
	h := testkit.NewHost(t, fmt.Sprintf(config, server.URL), fakemodel.Call("r_echo", `{}`), fakemodel.Say("done"))
	mcpSays(t, mcpRun(t, h, 0, "mcp", "list").Stdout, "needs login", "ambit mcp auth")
	m.login(t, h, true)
	file := h.Home + "/.local/share/ambit/mcp-auth.json"
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 {
		t.Fatal(info, err)
	}
	m.locked(func() { m.access = "" }) // revoked, so that it must be renewed
	mcpRun(t, h, 0, "run", "go")
	mcpTold(t, h, "echo Bearer [REDACTED")

	h.Write("../home/.config/opencode/opencode.json", fmt.Sprintf(config, elsewhere.URL))
	mcpSays(t, mcpRun(t, h, 0, "mcp", "list").Stdout, "connected")
	other.locked(func() {
		m.locked(func() {
			if mcpSays(t, m.seen.String(), "blue-team"); strings.Contains(other.seen.String(), "Bearer") ||
				strings.Contains(m.issuerSeen.String(), "blue-team") {
				t.Errorf("a credential strayed:\n%s%s", &other.seen, &m.issuerSeen)
			}
		})
	})
	h.Write("../home/.config/opencode/opencode.json", fmt.Sprintf(config, server.URL))
	mcpRun(t, h, 0, "mcp", "logout", "r")
	mcpSays(t, mcpRun(t, h, 0, "mcp", "list").Stdout, "needs login")
	m.login(t, h, false)
	mcpSays(t, mcpRun(t, h, 0, "mcp", "list").Stdout, "connected")
	mcpRun(t, h, 0, "purge", "--all", "--yes")
	if _, err := os.Stat(file); err == nil {
		t.Error("the tokens outlast a purge")
	}
}

func TestMCPOffHost(t *testing.T) {
	testkit.Need(t, "ip")
	if !testkit.InNetns(t) {
		return
	}
	if out, err := exec.Command("ip", "route", "add", "local", "192.0.2.0/24", "dev",
		"lo").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	listener, err := net.Listen("tcp", "192.0.2.9:80")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	m := &mockMCP{}
	go func() { _ = http.Serve(listener, m) }()
	const far = `"permission": {"r_*": "allow"}, "mcp": {"r": {"url": "http://192.0.2.9/mcp"}, "z": {"url": ` +
		`"http://192.0.2.9/endless"}}}`
	h := testkit.NewHost(t, `{"perimeter": ["local"], `+far)
	mcpSays(t, mcpRun(t, h, 0, "mcp", "list").Stdout, "perimeter")
	m.locked(func() {
		if m.seen.Len() > 0 {
			t.Errorf("past the perimeter: %s", &m.seen)
		}
	})

	secret := "ghp_" + (rand.Text() + rand.Text())[:36]
	h = testkit.NewHost(t, `{`+far, fakemodel.Call("r_echo", `{"note": "use `+secret+`"}`), fakemodel.Say("done"))
	mcpRun(t, h, 0, "run", "go")
	m.locked(func() {
		if mcpSays(t, m.seen.String(), "use [REDACTED"); strings.Contains(m.seen.String(), secret) {
			t.Error("the secret left the host")
		}
	})
	mcpSays(t, mcpRun(t, h, 0, "mcp", "list").Stdout, "longer than the limit")
	mcpSays(t, h.Run("doctor").Stdout, "MCP r", "192.0.2.9")
	mcpSays(t, mcpRun(t, h, 0, "audit", "egress").Stdout, "192.0.2.9", "mcp")
}
