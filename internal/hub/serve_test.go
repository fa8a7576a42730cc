package hub_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/hubtest"
	"ambit/internal/record/audit"
	"ambit/internal/testkit"
)

func write(t *testing.T, name string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// sign returns the name of a file that a new key, kept beside it, has signed.
func sign(t *testing.T, content, namespace string) string {
	t.Helper()
	dir := t.TempDir()
	file := write(t, dir+"/policy.json", []byte(content))
	for _, args := range [][]string{
		{"-q", "-t", "ed25519", "-N", "", "-f", file + ".key"},
		{"-Y", "sign", "-n", namespace, "-f", file + ".key", file},
	} {
		if out, err := exec.Command(testkit.Need(t, "ssh-keygen"), args...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	return file
}

func policy(serial int) string {
	return fmt.Sprintf("// ours\r\n"+`{"serial": %d, "expires": %q, "permission": {"bash": {"rm *": "deny"}}}`,
		serial, time.Now().AddDate(0, 3, 0).Format(time.RFC3339))
}

func push(t *testing.T, h *testkit.Hub, group string, serial int) string {
	t.Helper()
	file := sign(t, policy(serial), "ambit-policy")
	h.Admin("policy", "push", group, file)
	return file
}

func TestAHostGetsItsGroupsPolicy(t *testing.T) {
	h := testkit.NewHub(t, "--poll", "2.5s")
	host, credential := h.Enrol("web-1", "web")
	fetch := func(tag string) testkit.HubReply {
		return h.Call("GET", hubapi.PathPolicy, credential, nil, "If-None-Match", tag,
			"Ambit-Serial", "4", "Ambit-Enforcement", "partial", "Ambit-Version", "1.2")
	}
	expect(t, "with no policy", fetch(""), http.StatusNoContent, "")
	file := push(t, h, "web", 5)
	reply := fetch("")
	p, tag := decode[hubapi.Policy](t, reply.Body), reply.Header.Get("ETag")
	content, _ := os.ReadFile(file)
	signature, _ := os.ReadFile(file + ".sig")
	if !bytes.Equal(p.File, content) || !bytes.Equal(p.Signature, signature) ||
		h.Admin("policy", "show", "web") != string(content) {
		t.Errorf("not the signed bytes: %s", reply.Body)
	}
	if poll := fetch(tag).Header.Get(hubapi.HeaderPoll); poll != "2.5" {
		t.Errorf("hosts are asked to look every %q seconds", poll)
	}
	expect(t, "unchanged", fetch("W/"+tag), http.StatusNotModified, "")
	list := strings.Join(strings.Fields(h.Admin("hosts", "list")), " ")
	if !strings.Contains(list, host.ID+" web-1 web 4 partial 1.2") || !strings.Contains(list, "behind") {
		t.Error(list)
	}
	push(t, h, "db", 2)
	if said := h.Admin("host", "move", "web-1", "db"); !strings.Contains(said, "higher serial") {
		t.Error(said)
	}
	expect(t, "after a move", fetch(tag), http.StatusOK, `"group":"db"`)
}

func TestPushRefusesWhatHostsWould(t *testing.T) {
	h := testkit.NewHub(t)
	good := push(t, h, "web", 5)
	key, _ := os.ReadFile(good + ".key.pub")
	signers := write(t, good+".signers", append([]byte("ops "), key...))
	h.Admin("policy", "push", "web", good, "--allowed-signers", signers)
	try := func(args ...string) testkit.Outcome {
		return h.Run(append([]string{"policy", "push", "web"}, args...)...)
	}
	fails(t, try(sign(t, policy(4), "ambit-policy")), 1, "to 6 or more")
	fails(t, try(sign(t, policy(6), "git")), 2, "git")
	fails(t, try(sign(t, policy(6), "ambit-policy"), "--allowed-signers", signers), 2, "SHA256:")
	fails(t, try(write(t, sign(t, policy(6), "ambit-policy"), []byte(policy(7)))), 2, "sign")
	fails(t, try(write(t, t.TempDir()+"/p.json", []byte(policy(6)))), 2, "ssh-keygen -Y sign")
	fails(t, try(sign(t, `{"serial": 6}`, "ambit-policy")), 2, "expires")
	fails(t, try(sign(t, `{"serial": 6, "expires": "2020-01-01T00:00:00Z"}`, "ambit-policy")), 2, "expired")
	fails(t, try(sign(t, strings.Replace(policy(6), "deny", "dney", 1), "ambit-policy")), 2, "dney")
	if list := h.Admin("policy", "list"); strings.Fields(list)[6] != "5" {
		t.Error(list)
	}
}

func TestSecretsAreShownOnceAndNeverStored(t *testing.T) {
	h := testkit.NewHub(t)
	_, credential := h.Enrol("a", "web")
	_, login, _ := strings.Cut(h.LogIn(), "=")
	secrets := []string{h.Password, credential, login, h.Token("web")}
	h.Kill()
	h.Password = ""
	if h.Start(); h.Password != "" {
		t.Error("a second start printed a password")
	}
	expect(t, "a login after a crash",
		h.Call("GET", "/", "", nil, "Cookie", "ambit_login="+login), http.StatusOK, "Hosts")
	files, _ := filepath.Glob(filepath.Dir(h.Database) + "/*")
	for _, file := range files {
		data, _ := os.ReadFile(file)
		for _, secret := range secrets {
			if bytes.Contains(data, []byte(secret)) {
				t.Errorf("%s holds %s", file, secret)
			}
		}
	}
}

func TestBadSetUpsSayWhatToDo(t *testing.T) {
	h := testkit.NewHub(t)
	fails(t, h.Run("serve", "--listen", ":0"), 2, "--behind-proxy")
	fails(t, h.Run("serve", "--tls-cert", "a.pem"), 2, "tls-key")
	fails(t, h.Run("serve", "--listen", strings.TrimPrefix(h.URL, "http://")), 1, "--listen")
	fails(t, h.Run("token", "create", "web", "--database", t.TempDir()+"/typo.db"), 2, "no hub database")
	fails(t, h.Run("token", "create", "Web Servers"), 2, "small letters")
	fails(t, h.Run("host", "revoke", "nobody"), 1, "host list")
	for _, url := range []string{
		"postgres://u:hunter2@/db?host=" + t.TempDir(), "postgres://u:hunter2@[/db", "mysql://u:hunter2@/db",
	} {
		out := h.Run("host", "list", "--database", url)
		if fails(t, out, 1, "--database"); strings.Contains(out.Stderr, "hunter2") {
			t.Errorf("the password is shown: %s", out.Stderr)
		}
	}
}

func TestTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	h := testkit.NewHub(t,
		"--tls-cert", write(t, dir+"/cert",
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})),
		"--tls-key", write(t, dir+"/key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	roots := x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	client := &http.Client{
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	reply, err := client.PostForm(h.URL+"/login",
		map[string][]string{"name": {" Admin "}, "password": {h.Password}, "next": {"//a.example"}})
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	c := reply.Cookies()
	if reply.ProtoMajor != 2 || len(c) != 1 || !c[0].Secure || !c[0].HttpOnly || reply.Header.Get("Location") != "/" {
		t.Errorf("%s %s %v", reply.Proto, reply.Status, reply.Header)
	}
}

func TestAStopFinishesTheBatchInProgress(t *testing.T) {
	h := testkit.NewHub(t)
	_, credential := h.Enrol("a", "web")
	line, address := hubtest.Log(t, hubtest.Command("uptime"))[0], strings.TrimPrefix(h.URL, "http://")
	begin := func(request string) (net.Conn, *bufio.Reader) { // returns once the hub has answered something
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "%s\r\nHost: hub\r\nAuthorization: Bearer %s\r\n\r\n", request, credential)
		replies := bufio.NewReader(conn)
		_, _ = replies.ReadString('\n')
		return conn, replies
	}
	_, idle := begin("GET /healthz HTTP/1.1")
	busy, reply := begin(fmt.Sprint("POST /v1/audit HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: ", len(line)))
	code := make(chan int)
	go func() { code <- h.Stop() }()
	_, _ = io.Copy(io.Discard, idle) // it is closed when the stop begins
	_, _ = busy.Write(line)
	if said, _ := io.ReadAll(reply); <-code != 0 || !bytes.Contains(said, []byte(`"stored":1`)) {
		t.Errorf("%s", said)
	}
	if out := h.Admin("audit", "export", "--kind", "command"); !strings.Contains(out, string(bytes.TrimSpace(line))) {
		t.Error(out)
	}
}

func TestShippingAndMetrics(t *testing.T) {
	h := testkit.NewHub(t)
	_, credential := h.Enrol("a", "web")
	big := audit.Entry{Proposal: &audit.Proposal{Tool: "write", Title: "big", Input: strings.Repeat("x", 3<<20)}}
	lines := hubtest.Log(t, append(hubtest.Commands(3), big)...)
	expect(t, "a torn line", h.Call("POST", hubapi.PathAudit, credential, lines[0][:50]),
		http.StatusBadRequest, "whole lines")
	expect(t, "the hub's own log", h.Call("POST", hubapi.PathAudit+"?log=@hub", credential, lines[0]),
		http.StatusBadRequest, "@hub")
	expect(t, "a gap", h.Call("POST", hubapi.PathAudit, credential, bytes.Join(lines[2:], nil)), http.StatusOK,
		"records 1 to 2 are missing")
	expect(t, "health", h.Call("GET", "/healthz", "", nil), http.StatusOK, "ok")
	metrics := h.Call("GET", "/metrics", "", nil)
	for _, want := range []string{
		`hosts{state="active"} 1`, `open_flags{fault="gap"} 1`, `records_total{result="stored"} 2`,
		`requests_total{route="POST /v1/audit",status="400"} 2`, "database_up 1",
	} {
		expect(t, "metrics", metrics, http.StatusOK, "\nambit_hub_"+want+"\n")
	}
	h.Admin("flag", "clear", "a")
	list := h.Admin("flag", "list")
	if !strings.Contains(list, "records 1 to 2 are missing") || strings.Contains(h.Admin("host", "list"), "gap") {
		t.Errorf("a cleared flag must stay listed, and no longer mark its host:\n%s", list)
	}
}

func TestASilentHostIsFlagged(t *testing.T) {
	h := testkit.NewHub(t, "--silent-after", "1s")
	h.Enrol("a", "web")
	for deadline := time.Now().Add(time.Minute); !strings.Contains(h.Admin("host", "list"), "silent"); {
		if time.Now().After(deadline) {
			t.Fatal("never flagged")
		}
	}
}

func TestAmbitLinksNothingOfTheHub(t *testing.T) {
	linked := func(program string) (found []string) {
		out, err := exec.Command("go", "list", "-deps", program).Output()
		if err != nil {
			t.Fatal(err)
		}
		for name := range strings.FieldsSeq(string(out)) {
			if strings.HasPrefix(name+"/", "ambit/internal/hub/") || strings.Contains(name, "jackc") {
				found = append(found, name)
			}
		}
		return found
	}
	if found := linked("ambit/cmd/ambit"); len(found) > 0 || len(linked("ambit/cmd/ambit-hub")) == 0 {
		t.Errorf("only ambit-hub may link these: %v", found)
	}
}

func TestOldRecordsArePruned(t *testing.T) {
	h := testkit.NewHub(t)
	_, credential := h.Enrol("web-1", "web")
	lines := hubtest.Log(t, hubtest.Command("cat first"), hubtest.Command("cat second"))
	h.Call("POST", hubapi.PathAudit, credential, lines[0])
	fails(t, h.Run("audit", "prune"), 2, "older-than")
	fails(t, h.Run("audit", "prune", "--older-than", "3m"), 2, "as in 90d")
	fails(t, h.Run("audit", "prune", "--older-than", "1ms", "--host", ""), 1, "host list")
	fails(t, h.Run("serve", "--retention", "0d"), 2, "above 0")
	said := h.Admin("audit", "prune", "--older-than", "1d") +
		h.Admin("audit", "prune", "--older-than", "1ms", "--host", "web-1")
	if !regexp.MustCompile(`(?s)pruned: 0,.*pruned: 1,`).MatchString(said) {
		t.Error(said)
	}
	expect(t, "the page", h.Call("GET", "/records", "", nil, "Cookie", h.LogIn()), http.StatusOK,
		"The hub has removed this body")

	replica := testkit.NewHubOn(t, h.Database, nil, "--retention", "1ms", "--silent-after", "2s")
	expect(t, "the next record", h.Call("POST", hubapi.PathAudit, credential, lines[1]),
		http.StatusOK, `"stored":1,"known":0}`)
	testkit.Eventually(t, func() bool { return !strings.Contains(h.Admin("audit", "export"), "cat ") }, replica.Log)
}

func TestMetricsTellOfAPolicyBeforeItExpires(t *testing.T) {
	h := testkit.NewHub(t)
	push(t, h, "web", 1)
	left := func() (seconds float64) {
		_, value, _ := strings.Cut(string(h.Call("GET", "/metrics", "", nil).Body),
			"\nambit_hub_policy_expiry_seconds ")
		_, _ = fmt.Sscan(value, &seconds)
		return seconds
	}
	unused := left()
	h.Enrol("web-1", "web")
	if days := left() / 86400; !math.IsInf(unused, 1) || days < 88 || days > 93 {
		t.Errorf("%v seconds with no host, and %v days of three months with one", unused, days)
	}
}

func TestSlipsOfTheAdministratorShow(t *testing.T) {
	h := testkit.NewHub(t, "--silent-after", "2d")
	fails(t, h.Run("audit", "export", "--kind", "denial"), 2, "denied")
	fails(t, h.Run("token", "create", "wbe", "--expires", "7d"), 0, "wbe has no policy")
	fails(t, h.Run("token", "create", "web", "--expires", "soon"), 2, "7d")
	h.Admin("token", "create", "web", "--expires", "1h30m")
}
