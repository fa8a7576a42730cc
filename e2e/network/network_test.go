//go:build linux

package network

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// A lab is a name server and web servers inside a test's own network namespace.
type lab struct {
	t    *testing.T
	mu   sync.Mutex
	seen []string // each question and request
}

func newLab(t *testing.T) *lab {
	for _, program := range []string{"ip", "curl", "mount"} {
		testkit.Need(t, program)
	}
	for _, address := range []string{"192.0.2.10/32", "192.0.2.20/32", "169.254.7.7/32"} {
		if out, err := exec.Command("ip", "address", "add", address, "dev", "lo").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	l := &lab{t: t}
	names, err := net.ListenPacket("udp", "127.0.0.1:53")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = names.Close() })
	go l.serveNames(names)
	for _, port := range []string{":80", ":2375", ":3128"} {
		listener, err := net.Listen("tcp", port)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		go func() { _ = http.Serve(listener, l) }()
	}
	return l
}

func (l *lab) note(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen = append(l.seen, what)
}

func (l *lab) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := strings.Join(l.seen, "\n")
	l.seen = nil
	return seen
}

// ServeHTTP is an origin, and a proxy that answers for every origin.
func (l *lab) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.note("served " + r.Method + " " + r.RequestURI + " " + r.Header.Get("Proxy-Authorization"))
	if r.Method != http.MethodConnect {
		_, _ = io.Copy(io.Discard, r.Body) // an early answer could end the upload that a test counts
		fmt.Fprint(w, "welcome")
		return
	}
	conn, buffered, _ := http.NewResponseController(w).Hijack()
	defer conn.Close()
	fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
	if _, err := http.ReadRequest(buffered.Reader); err == nil {
		fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\nwelcome")
	}
}

func (l *lab) serveNames(conn net.PacketConn) {
	zone := map[string][4]byte{
		"good.test.": {192, 0, 2, 10}, "bad.test.": {192, 0, 2, 20}, "192.0.2.evil.test.": {192, 0, 2, 20},
		"home.test.": {127, 0, 0, 1}, "link.test.": {169, 254, 7, 7},
	}
	for buffer := make([]byte, 1500); ; {
		n, from, err := conn.ReadFrom(buffer)
		var m dnsmessage.Message
		if err != nil || m.Unpack(buffer[:n]) != nil {
			return
		}
		q := m.Questions[0]
		l.note("asked " + q.Name.String())
		m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
		if ip, known := zone[q.Name.String()]; !known {
			m.RCode = dnsmessage.RCodeNameError
		} else if q.Type == dnsmessage.TypeA {
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
				Body: &dnsmessage.AResource{A: ip}}}
		}
		answer, _ := m.Pack()
		_, _ = conn.WriteTo(answer, from)
	}
}

func (l *lab) host(network string, steps ...fakemodel.Step) *testkit.Host {
	h := testkit.NewHost(l.t, `{"permission": {"webfetch": "allow", "network": {`+network+`}}}`, steps...)
	h.Write("../etc/hosts", "127.0.0.1 localhost\n192.0.2.10 listed.test\n")
	h.Write("../etc/resolv.conf", "nameserver 127.0.0.1\n")
	h.Write("../etc/nsswitch.conf", "hosts: files dns\n")
	return h
}

// ambit runs in a mount namespace of its own, where the lab's names are the only ones.
func (l *lab) ambit(h *testkit.Host, args ...string) *exec.Cmd {
	const script = `for f in hosts resolv.conf nsswitch.conf; do mount --bind ../etc/$f /etc/$f; done; exec "$@"`
	cmd := exec.CommandContext(l.t.Context(), "sh", append([]string{"-ec", script, "sh", testkit.Binary()}, args...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = h.Project, h.Env, &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	return cmd
}

func (l *lab) run(h *testkit.Host, args ...string) string {
	got := testkit.Finish(l.t, l.ambit(h, args...))
	return got.Stdout + got.Stderr
}

func TestNetworkRulesByName(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	const only, direct = `"*": "deny", `, "--noproxy * "
	l := newLab(t)
	for _, c := range []struct{ rules, curl, want string }{
		{only + `"good.test:80": "allow"`, "good.test", "welcome"},
		{only + `"Good.Test:80": "allow"`, "-p GOOD.test.", "welcome"},
		{only + `"*.test:80": "allow"`, "-p good.test", "welcome"},
		{only + `"192.0.2.10:80": "allow"`, "listed.test", "welcome"},
		{`"*:80": "deny", "good.test:80": "allow"`, "good.test", "welcome"},
		{only + `"good.test:80": "allow"`, "-i bad.test", "403 Forbidden"},
		{only + `"good.test:80": "allow"`, "good.test:3128", `network "*": deny`},
		{only + `"192.0.2.*": "allow"`, "192.0.2.evil.test", `network "*": deny`},
		{`"bad.test:*": "deny"`, "-p BAD.test.", `"bad.test:*": deny`},
		{`"bad.test:*": "deny"`, "192.0.2.20", `"bad.test:*": deny`},
		{`"192.0.2.20:*": "deny", "*.test:80": "allow"`, "bad.test", `"192.0.2.20:*": deny`},
		{`"bad.test:*": "deny", "192.0.2.*": "allow"`, direct + "192.0.2.20", `"bad.test:*": deny`},
		{`"192.0.2.20:*": "deny"`, "--request-target http://0xc0.0.532/ good.test", `"192.0.2.20:*": deny`},
		{`"192.0.2.20:*": "deny"`, "[::ffff:192.0.2.20]", `"192.0.2.20:*": deny`},
		{only + `"*.test:*": "allow"`, "home.test", `127.0.0.1:80" by rule network "*": deny`},
		{only + `"*.test:*": "allow"`, "link.test", `169.254.7.7:80" by rule network "*": deny`},
		{only + `"home.test:80": "allow", "localhost:80": "allow"`, "home.test", "welcome"},
		{`"good.test:*": "allow"`, "good.test:2375", "leaves the sandbox"},
		{only + `"listed.test:80": "allow"`, direct + "listed.test", "welcome"},
		{only + `"good.test:80": "allow"`, direct + "good.test", "this is the DNS resolver"},
		{only + `"good.test:80": "allow", "127.0.0.1:53": "allow"`, direct + "good.test", "welcome"},
	} {
		got := l.run(l.host(c.rules), strings.Fields("exec curl -sS "+c.curl)...)
		if served := strings.Contains(l.take(), "served"); !strings.Contains(got, c.want) ||
			served != (c.want == "welcome") {
			t.Errorf("under {%s}, curl %s (served: %v) lacks %q:\n%s", c.rules, c.curl, served, c.want, got)
		}
	}

	h := l.host(only + `"good.test:80": "allow"`)
	l.run(h, "exec", "curl", "secret.bad.test", "good.test")
	if seen := l.take(); strings.Contains(seen, "secret") || strings.Contains(seen, "Basic") ||
		!strings.Contains(seen, "asked good.test") {
		t.Errorf("a refused name or the proxy's credentials got out:\n%s", seen)
	}
	testkit.Contains(t, h.Run("audit", "show").Stdout, "reached good.test:80 at 192.0.2.10:80",
		"network secret.bad.test:80 <-")

	h = l.host(`"192.0.2.20:*": "deny", "localhost:80": "deny"`, fetchStep("bad.test"), fetchStep("home.test"),
		fetchStep("good.test"), fakemodel.Say("done"))
	l.run(h, "run", "fetch")
	for i, want := range []string{`"192.0.2.20:*": deny`, `"localhost:80": deny`, "welcome"} {
		testkit.Contains(t, h.Told()[i], want)
	}
}

func TestOneQuestionCoversAHost(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	l := newLab(t)
	term := testkit.OnTerminal(t,
		l.ambit(l.host(`"*": "ask"`), "exec", "sh", "-c", "curl -s good.test; curl -sp good.test"))
	term.Expect("good.test:80")
	term.Expect("Allow?")
	if seen := l.take(); seen != "" {
		t.Errorf("before the answer: %s", seen)
	}
	term.Type("y\n")
	term.Expect("welcomewelcome")
}

func TestTheUsersOwnProxyIsChained(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	l := newLab(t)
	h := l.host(`"*": "deny", "192.0.2.20:*": "deny", "*.test:80": "allow"`)
	h.Env = append(h.Env, "http_proxy=http://me:pw@127.0.0.1:3128", "https_proxy=http://me:pw@127.0.0.1:3128")
	got := l.run(h, "exec", "sh", "-c",
		"curl -s far.test; curl -sp far.test; curl -s bad.test; curl -s far.test:81; env")
	testkit.Contains(t, got, "welcomewelcome", `"192.0.2.20:*": deny`, `"*": deny`)
	seen := l.take()
	testkit.Contains(t, seen, "served GET http://far.test/ Basic bWU6cHc=", "served CONNECT far.test:80 Basic bWU6cHc=")
	if strings.Count(seen, "served") != 2 || strings.Contains(got, "me:pw") {
		t.Errorf("the proxy saw:\n%s\nthe command said:\n%s", seen, got)
	}
}

func TestTheProxyServesACommandOnlyWhileItLives(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	l := newLab(t)
	h := l.host(`"good.test:80": "allow"`,
		fakemodel.Bash(`echo $http_proxy > first; until [ -e go ]; do sleep 0.01; done`), fakemodel.Bash(`sleep 600`))
	cmd := l.ambit(h, "run", "--auto", "go")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() }()
	testkit.Eventually(t, func() bool { return strings.HasSuffix(h.Read("first"), "\n") }, l.take)
	credentials, address, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(h.Read("first")), "http://"), "@")
	connect := func(credentials string, want int) net.Conn {
		t.Helper()
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		fmt.Fprintf(conn,
			"CONNECT good.test:80 HTTP/1.1\r\nHost: good.test:80\r\nProxy-Authorization: Basic %s\r\n\r\n",
			base64.StdEncoding.EncodeToString([]byte(credentials)))
		if status, _ := bufio.NewReader(conn).ReadString('\n'); !strings.HasPrefix(status,
			fmt.Sprint("HTTP/1.1 ", want)) {
			t.Fatalf("got %q, want %d", status, want)
		}
		return conn
	}
	connect("ambit:wrong", http.StatusProxyAuthRequired)
	connect(strings.Repeat("x", 54<<10), http.StatusRequestHeaderFieldsTooLarge)
	tunnel := connect(credentials, http.StatusOK)
	h.Write("go", "")
	_ = tunnel.SetDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(tunnel); err != nil {
		t.Fatalf("the tunnel outlived its command: %v", err)
	}
	connect(credentials, http.StatusProxyAuthRequired)
}

func TestASessionReachesItsOwnServers(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	testkit.Need(t, "/usr/bin/python3")
	l := newLab(t)
	stranger, err := net.ListenPacket("udp", "127.0.0.1:8002")
	if err != nil {
		t.Fatal(err)
	}
	defer stranger.Close()
	serve := func(port string) string {
		return "/usr/bin/python3 -m http.server -b 127.0.0.1 " + port +
			" >/dev/null 2>&1 & until ss -ltn | grep -q :" + port + "; do kill -0 $! || exit; sleep 0.02; done"
	}
	get := func(port string) fakemodel.Step { return fakemodel.Bash("curl -sS localhost:" + port + "/a.txt") }
	h := testkit.NewHost(t,
		`{"permission": {"bash": "allow", "unconfined": "allow", "network": {"*": "deny", "localhost:8001": `+
			`"deny", "app.localhost:8004": "deny"}}}`,
		fakemodel.Bash(serve("8000")), fakemodel.Bash(serve("8001")), fakemodel.Bash(serve("8002")),
		fakemodel.UnconfinedBash(serve("8003")), fakemodel.Bash(serve("8004")), fakemodel.Bash(serve("2376")),
		get("8000"), get("8001"), get("8002"), get("8003"), get("8004"), get("2376"), get("80"),
		fakemodel.Call("task", `{"subagent_type": "explore", "description": "look", "prompt": "look"}`), get("8000"),
		fakemodel.Say("looked"),
		get("8000"), fakemodel.Say("done"))
	h.Run("run", "go")
	const denied = `network "*": deny`
	for i, want := range []string{"original", `"localhost:8001": deny`, denied, denied, `"app.localhost:8004": deny`,
		"Denied", denied, "looked", "original"} {
		testkit.Contains(t, h.Told()[6+i], want)
	}
	requests := h.Model.Requests()
	testkit.Contains(t, requests[len(requests)-3].Texts("tool")[0],
		denied) // an agent that may not edit gets no help from one that may
	if seen := l.take(); seen != "" {
		t.Errorf("another's server was reached: %s", seen)
	}

	// A server that has been allowed to act could be a tunnel to a database, so look first pauses for it.
	h = testkit.NewHost(t, `{"permission": {"bash": {"/usr/bin/python3 -u *": "allow"}, "network": "deny"}}`,
		fakemodel.Bash(serve("8000")), get("8000"),
		fakemodel.BashWith("/usr/bin/python3 -u -m http.server -b 127.0.0.1 8001",
			`"background": true`), fakemodel.Bash("until ss -ltn | grep -q :8001; do sleep 0.02; done"), get("8001"),
		fakemodel.Say("done"))
	term := testkit.OnTerminal(t, h.Command("run", "go"))
	term.Expect("to listen on 127.0.0.1:8000") // any local user could fetch what it can read
	term.Expect("Allow?")
	term.Type("y\n")
	term.Expect("to connect to localhost:8001")
	term.Expect("Allow?")
	term.Type("n\n")
	term.Wait()
	testkit.Contains(t, h.Told()[1], "original")
	testkit.Contains(t, h.Told()[4], "The user refused")
}

func TestDirectConnectionsAreInTheSums(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	l := newLab(t)
	h := l.host(`"listed.test:80": "allow"`,
		fakemodel.Bash("curl -s --noproxy '*' listed.test 192.0.2.20"),
		fakemodel.Bash("curl -s listed.test; curl -s listed.test"), fakemodel.Say("done"))
	l.run(h, "run", "--auto", "go")
	sums := egressOf(t, h)
	if both, direct := sums["listed.test:80"], sums["192.0.2.20:80"]; both.Requests != 3 || both.Bytes == 0 ||
		direct.Requests != 1 || !direct.OffHost {
		t.Errorf("%+v", sums)
	}
	testkit.Contains(t, h.Run("audit", "egress").Stdout, " 0+? ")
}

func TestWhatARuleRefusesIsInTheSumsOnce(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	l := newLab(t)
	h := l.host(`"*": "deny"`, fetchStep("192.0.2.20:81"), fetchStep("listed.test:82"),
		fakemodel.Bash("curl -s --noproxy '*' 192.0.2.20:83 192.0.2.20:83"), fakemodel.Bash("curl -s listed.test:84"),
		fakemodel.Bash("curl -s 192.0.2.20:85"), fakemodel.Bash("/usr/bin/python3 -m http.server -b 192.0.2.20 86"),
		fakemodel.Say("done"))
	l.run(h, "run", "--auto", "--permission", "webfetch:*81/:deny", "go")
	sums := egressOf(t, h)
	for destination, purpose := range map[string]string{
		"192.0.2.20:81": "webfetch", "listed.test:82": "webfetch",
		"192.0.2.20:83": "command", "listed.test:84": "command", "192.0.2.20:85": "command",
	} {
		row := sums[destination]
		if row.Refused != 1 || row.Requests != 0 || strings.Join(row.Purposes, ",") != purpose {
			t.Errorf("%s: %+v", destination, row)
		}
	}
	if row, listed := sums["192.0.2.20:86"]; listed {
		t.Errorf("a refusal to listen is among the destinations: %+v", row)
	}
}

func fetchStep(host string) fakemodel.Step {
	return fakemodel.Call("webfetch", `{"url": "http://`+host+`/"}`)
}
