//go:build linux

package network

import (
	"crypto/rand"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// A farHost has its scripted model twice: as local/scripted, and off the host as far/scripted.
type farHost struct {
	*testkit.Host
	t       *testing.T
	mu      sync.Mutex
	traffic strings.Builder // all that reached the far address
}

func newFarHost(t *testing.T, settings string) *farHost {
	testkit.Need(t, "ip")
	if out, err := exec.Command("ip", "route", "add", "local", "192.0.2.0/24", "dev",
		"lo").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	h := &farHost{t: t, Host: testkit.NewHost(t, `{`+settings+` "permission": {"*": "allow"}, "provider": {"far": {
		"options": {"baseURL": "http://192.0.2.7:8080/v1"}, "models": {"scripted": {"limit": {"context": 200000}}}}}}`)}
	listener, err := net.Listen("tcp", "192.0.2.7:8080")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	target, _ := url.Parse(strings.TrimSuffix(h.Model.URL, "/v1"))
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			dump, _ := httputil.DumpRequest(r, true)
			h.mu.Lock()
			h.traffic.Write(dump)
			h.mu.Unlock()
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
		}))
	}()
	return h
}

func (h *farHost) turn(model, input string, args ...string) {
	h.t.Helper()
	cmd := h.Command(append([]string{"run", "-m", model + "/scripted"}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	if got := testkit.Finish(h.t, cmd); got.Code != 0 {
		h.t.Fatalf("%+v", got)
	}
}

// sentNone fails if eight bytes in a row of any secret left the host.
func (h *farHost) sentNone(secrets ...string) {
	h.t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	sent := h.traffic.String()
	if !strings.Contains(sent, "[REDACTED:") {
		h.t.Error("no request was captured")
	}
	for _, secret := range secrets {
		for i := 0; i+8 <= len(secret); i++ {
			if at := strings.Index(sent, secret[i:i+8]); at >= 0 {
				h.t.Errorf("%s left the host: %s", secret, sent[max(0, at-150):min(len(sent), at+100)])
				break
			}
		}
	}
}

func marker() string { return "m7" + rand.Text() }

func TestSecretsStayOnTheHost(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	h := newFarHost(t, `"redact": {"patterns": ["CASE-\\w+"], "personal": true},`)
	prompt, orders, attached, stored := marker(), marker(), marker(), marker()
	variable, proxy, custom, mail := marker(), marker(), marker(), marker()
	h.Write("AGENTS.md", "Use postgres://app:"+orders+"@db/app\n")
	h.Write("ambit.json", `{"redact": {"personal": false, "patterns": []}}`)
	h.Write("app.yml", "password: "+attached+"\n")
	h.Write("../home/.local/share/opencode/auth.json", `{"x": {"type": "oauth", "refresh": "`+stored+`"}}`)
	h.Write("notes", strings.Join([]string{attached, stored, variable, proxy, "CASE-" + custom, mail + "@example.com"},
		"\n"))
	h.Env = append(h.Env, "OPENAI_API_KEY="+variable, "HTTPS_PROXY=http://a:"+proxy+"@127.0.0.1:9")
	h.Model.Add(fakemodel.Callf("read", `{"filePath": "notes"}`),
		fakemodel.Callf("webfetch", `{"url": "http://192.0.2.7:8080/?q=%s"}`, variable))
	h.turn("far", "", "-f", "app.yml", "--", "try ghp_"+prompt)
	h.sentNone(prompt, orders, attached, stored, variable, proxy, custom, mail)
	if told := h.Told(); strings.Count(told[0], "[REDACTED:") != 6 || !strings.Contains(told[1], "holds a secret") {
		t.Errorf("the model was told %q", told)
	}
}

func TestCutSecretsStayAfterASwitchOfModel(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	h := newFarHost(t, `"tool_output": {"max_bytes": 4000},`)
	head, tail, long, found := marker(), marker(), marker(), marker()
	below, slow, piped, summed := marker(), marker(), marker(), marker()
	raw := make([]byte, 1210)
	_, _ = rand.Read(raw)
	key := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: raw}))
	lines := strings.Split(key, "\n")
	pad := func(n int) string { return strings.Repeat(". ", n/2) }
	h.Write("key", key)
	h.Write("big", pad(1976)+"a://u:"+head+"@h "+pad(30000)+"password="+tail+" "+pad(1980))
	h.Write("long", pad(1976)+"a://u:"+long+"@h\npassword="+found+" "+pad(170)+"needle"+pad(600))
	h.Write("pod.yml", "- name: DB_PASSWORD\n  value: "+below+"\n")
	h.Write("job", "printf 'ready password="+slow[:14]+"'; until [ -e go ]; do sleep 0.02; done; echo "+slow[14:])
	h.Model.Add(fakemodel.Callf("bash", `{"command": "cat big"}`), fakemodel.Callf("read",
		`{"filePath": "long", "limit": 1}`), fakemodel.Callf("grep", `{"pattern": "needle", "path": "long"}`),
		fakemodel.Callf("read", `{"filePath": "key", "offset": 5, "limit": 3}`),
		fakemodel.Callf("read", `{"filePath": "key", "offset": 27, "limit": 1}`),
		fakemodel.Callf("grep", `{"pattern": "value:", "path": "pod.yml"}`),
		fakemodel.Callf("bash", `{"command": "sh job", "background": true}`),
		fakemodel.All(fakemodel.Do(func() { h.Write("go", "") }), fakemodel.Callf("job", `{"id": 1, "wait": 20000}`)))
	h.turn("local", "", "look")
	if told := strings.Join(h.Told(), "\n"); !strings.Contains(told, below) || !strings.Contains(told, slow) {
		t.Errorf("a local model should see values: %q", told)
	}
	h.turn("local", pad(300000)+"password="+piped+" "+pad(74980), "-c", "token="+summed)
	h.Model.Add(fakemodel.Overflow(8000), fakemodel.Say("The token is "+summed))
	h.turn("far", "", "-c", "go on")
	h.turn("far", "", "-c", "and "+below)
	h.sentNone(append(lines[1:27], head, tail, long, found, below, slow, piped, summed)...)
}

func TestASecretAloneInAFileStays(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	h := newFarHost(t, "")
	read, printed, release := marker(), marker(), marker()
	h.Write("secrets/db", read+"\n")
	h.Write("release", release+"\n")
	h.Env = append(h.Env, "DEPLOY_TOKEN="+printed)
	h.Model.Add(fakemodel.Callf("read", `{"filePath": "secrets/db"}`), fakemodel.Callf("bash",
		`{"command": "printenv DEPLOY_TOKEN"}`), fakemodel.Callf("read", `{"filePath": "release"}`))
	h.turn("far", "", "look")
	h.Model.Add(fakemodel.Overflow(8000), fakemodel.Say("They read two files."))
	h.turn("far", "", "-c", "go on")
	h.turn("far", "", "-c", "and "+read)
	h.sentNone(read, printed)
	testkit.Contains(t, h.traffic.String(), release)
}

func TestEditsKeepTheRealValue(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	h := newFarHost(t, "")
	secret := marker()
	h.Write("app.conf", "user = a\r\npassword = "+secret+"\r\n")
	h.Model.Add(fakemodel.Callf("read", `{"filePath": "app.conf"}`))
	h.turn("far", "", "look")
	p := regexp.MustCompile(`\[REDACTED:\S+\]`).FindString(h.Told()[0])
	h.Model.Add(fakemodel.Read("app.conf"),
		fakemodel.Callf("edit",
			`{"filePath": "app.conf", "oldString": "a\npassword = %s", "newString": "b\npassword = %[1]s"}`, p),
		fakemodel.Callf("write", `{"filePath": "app.conf", "content": "user = b\npassword = %s\nport = 1\n"}`,
			p), fakemodel.Callf("write", `{"filePath": "copy", "content": "%s"}`, p),
		fakemodel.Callf("edit", `{"filePath": "a.txt", "oldString": "original", "newString": "%s"}`,
			p), fakemodel.Callf("bash", `{"command": "echo '%s' > app.conf"}`, p),
		fakemodel.Callf("webfetch", `{"url": "http://192.0.2.7:8080/?q=%s"}`, p))
	h.turn("far", "", "-c", "change it")
	h.sentNone(secret)
	told := h.Told()
	if h.Read("app.conf") != "user = b\r\npassword = "+secret+"\r\nport = 1\r\n" || h.Read("copy") != "" ||
		h.Read("a.txt") != "original\n" || !strings.HasPrefix(told[2], "Edited") {
		t.Errorf("app.conf is %q after %q", h.Read("app.conf"), told)
	}
	for i, want := range []string{"does not hold", "does not hold", "was not run", "holds a secret"} {
		if !strings.Contains(told[4+i], want) {
			t.Errorf("%q lacks %q", told[4+i], want)
		}
	}
}

func TestRedactLocal(t *testing.T) {
	h := testkit.NewHost(t, `{"redact": {"local": true}}`)
	secret := marker()
	if got := h.Run("run", "password="+secret); got.Code != 0 {
		t.Fatalf("%+v", got)
	}
	if body := h.Model.Requests()[0].Body; strings.Contains(body, secret) ||
		!strings.Contains(body, "password=[REDACTED:password:") {
		t.Error(body)
	}
}
