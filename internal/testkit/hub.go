package testkit

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"ambit/internal/fleet/hubapi"
)

// A Hub is the real ambit-hub on loopback. The package's TestMain must call Main.
type Hub struct {
	URL      string
	Database string
	Password string   // of the user admin, if this hub was the first on its database
	Env      []string // of serve and of each command

	t     testing.TB
	flags []string
	log   string
	serve *exec.Cmd
}

// NewHub starts a hub on a new SQLite database. flags are for serve.
func NewHub(t testing.TB, flags ...string) *Hub {
	t.Helper()
	return NewHubOn(t, "", nil, flags...)
}

// NewHubOn is NewHub with a database that other hubs may share ("" for a new one), and more environment.
func NewHubOn(t testing.TB, database string, env []string, flags ...string) *Hub {
	t.Helper()
	dir := t.TempDir()
	h := &Hub{Database: cmp.Or(database, dir+"/hub.db"), t: t, flags: flags, log: dir + "/log"}
	h.Env = append([]string{"HOME=" + dir, "AMBIT_HUB_DATABASE=" + h.Database, "GORACE=atexit_sleep_ms=0"}, env...)
	t.Cleanup(func() {
		h.Kill()
		if log := h.Log(); t.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Errorf("the hub's log ends:\n%s", log[max(0, len(log)-4000):])
		}
	})
	h.Start()
	return h
}

// Start starts the hub again after Stop or Kill, at the same address.
func (h *Hub) Start() {
	h.t.Helper()
	_, address, _ := strings.Cut(h.URL, "://")
	cmd := h.Command(append([]string{"serve", "--listen", cmp.Or(address, "127.0.0.1:0")}, h.flags...)...)
	log, err := os.OpenFile(h.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		h.t.Fatal(err)
	}
	defer log.Close()
	cmd.Stderr = log
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		h.t.Fatal(err)
	}
	h.serve = cmd
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if _, password, ok := strings.Cut(lines.Text(), "with the password "); ok {
			h.Password = password
		}
		if _, rest, ok := strings.Cut(lines.Text(), "listening on "); ok {
			h.URL, _, _ = strings.Cut(rest, " ")
			return
		}
	}
	h.t.Fatal("the hub did not start")
}

// Stop asks the hub to end, and returns its exit code.
func (h *Hub) Stop() int { return h.end(syscall.SIGTERM) }

// Kill ends the hub as a crash would.
func (h *Hub) Kill() { h.end(syscall.SIGKILL) }

func (h *Hub) end(signal syscall.Signal) int {
	if h.serve == nil {
		return -1
	}
	if h.serve.ProcessState == nil {
		_ = h.serve.Process.Signal(signal)
		_ = h.serve.Wait()
	}
	return h.serve.ProcessState.ExitCode()
}

// Log is what serve has written to standard error.
func (h *Hub) Log() string {
	log, _ := os.ReadFile(h.log)
	return string(log)
}

// Command is ambit-hub on this hub's database, not yet started.
func (h *Hub) Command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.t.Context(), builtProgram("ambit-hub"), args...)
	cmd.Env = h.Env
	return cmd
}

// Run runs an admin command to its end.
func (h *Hub) Run(args ...string) Outcome {
	h.t.Helper()
	return Finish(h.t, h.Command(args...))
}

// Admin runs an admin command that must succeed, and returns its output.
func (h *Hub) Admin(args ...string) string {
	h.t.Helper()
	out := h.Run(args...)
	if out.Code != 0 {
		h.t.Fatalf("ambit-hub %s: exit %d\n%s", strings.Join(args, " "), out.Code, out.Stderr)
	}
	return out.Stdout
}

// Token makes an enrolment token.
func (h *Hub) Token(group string) string {
	h.t.Helper()
	return strings.TrimSpace(h.Admin("token", "create", group))
}

// Enrol enrols a host that exists only in the test.
func (h *Hub) Enrol(name, group string) (host hubapi.Host, credential string) {
	h.t.Helper()
	credential = hubapi.NewCredential()
	body, _ := json.Marshal(hubapi.Enrolment{Token: h.Token(group), Credential: credential, Name: name})
	reply := h.Call(http.MethodPost, hubapi.PathEnrol, "", body)
	if reply.Status != http.StatusOK || json.Unmarshal(reply.Body, &host) != nil {
		h.t.Fatalf("enrolling: %d %s", reply.Status, reply.Body)
	}
	return host, credential
}

// LogIn logs in as admin, and returns the value of a Cookie header.
func (h *Hub) LogIn() string {
	h.t.Helper()
	form := url.Values{"name": {"admin"}, "password": {h.Password}}
	reply := h.Call(http.MethodPost, "/login", "", []byte(form.Encode()), "Content-Type",
		"application/x-www-form-urlencoded")
	cookie, _, _ := strings.Cut(reply.Header.Get("Set-Cookie"), ";")
	if cookie == "" {
		h.t.Fatalf("logging in: %d %s", reply.Status, reply.Body)
	}
	return cookie
}

// LogIn sends the hub's login form, which the tab must be showing, and waits for the next page.
func (t *Tab) LogIn(name, password string) {
	t.t.Helper()
	typed, _ := json.Marshal([]string{name, password})
	loads := t.loads
	t.Eval(`(f => { [f.elements.name.value, f.elements.password.value] = ` + string(typed) +
		`; setTimeout(() => f.requestSubmit()) })(document.forms[0])`)
	for t.loads == loads {
		t.next()
	}
}

// A HubReply is a whole reply.
type HubReply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Call makes a request, and follows no redirect. credential may be "". headers are names and values in turn.
func (h *Hub) Call(method, path, credential string, body []byte, headers ...string) HubReply {
	h.t.Helper()
	request, err := http.NewRequestWithContext(h.t.Context(), method, h.URL+path, bytes.NewReader(body))
	if err != nil {
		h.t.Fatal(err)
	}
	if credential != "" {
		request.Header.Set("Authorization", "Bearer "+credential)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		h.t.Fatal(err)
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		h.t.Fatal(err)
	}
	return HubReply{response.StatusCode, response.Header, body}
}
