//go:build linux

package network

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// bounded is a lab's host whose rules allow all, under the user's perimeter ("null" for none).
func (l *lab) bounded(list string, steps ...fakemodel.Step) *testkit.Host {
	h := l.host(`"*": "allow"`, steps...)
	h.Write("../home/.config/ambit/ambit.json",
		`{"permission": {"bash": "allow"},`+"\n"+`"perimeter": `+list+`, "provider": {
		"good": {"options": {"baseURL": "http://good.test/v1"}}, `+
			`"bare": {"options": {"baseURL": "http://192.0.2.20/v1"}}}}`)
	return h
}

func (l *lab) serve(address string, handler http.HandlerFunc) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		l.t.Fatal(err)
	}
	l.t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = http.Serve(listener, handler) }()
}

// newRemoteLab makes 192.0.2.0/24 and 10.9.0.0/24 reachable but not this host's own, and redirects from port 81.
func newRemoteLab(t *testing.T) *lab {
	l := newLab(t)
	const script = `ip address del 192.0.2.10/32 dev lo; ip address del 192.0.2.20/32 dev lo
		for net in 192.0.2.0/24 10.9.0.0/24; do ip route add local $net dev lo; done`
	if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	l.serve(":81", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http:/"+r.URL.Path, http.StatusFound)
	})
	return l
}

type egressRow struct {
	Destination              string
	Purposes                 []string
	OffHost                  bool
	Requests, Refused, Bytes int
}

func egressOf(t *testing.T, h *testkit.Host, flags ...string) map[string]egressRow {
	t.Helper()
	got := h.Run(append([]string{"audit", "egress", "--json"}, flags...)...)
	var rows []egressRow
	if err := json.Unmarshal([]byte(got.Stdout), &rows); err != nil {
		t.Fatalf("%v: %+v", err, got)
	}
	sums := map[string]egressRow{}
	for _, row := range rows {
		sums[row.Destination] = row
	}
	return sums
}

func TestPerimeterStopsAModel(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	l := newRemoteLab(t)
	for _, c := range []struct{ user, project, proxy, model, seen string }{
		{`["local"]`, "", "", "good/m", ""},
		{`[]`, "", "", "bare/m", ""},
		{`["local", "*.example"]`, "", "", "good/m", ""},
		{`["private"]`, "", "", "good/m", "asked"},
		{`["192.0.2.0/28"]`, "", "", "bare/m", ""},
		{`["local"]`, `["*"]`, "", "bare/m", ""},
		{`["*"]`, `["local"]`, "", "bare/m", ""},
		{`["local"]`, "", "127.0.0.1:3128", "good/m", ""},
		{`["good.test"]`, "", "192.0.2.20:3128", "good/m", ""},
		{`["good.test", "local"]`, "", "127.0.0.1:3128", "good/m", "served"},
		{`["192.0.2.0/28"]`, "", "", "good/m", "served"},
		{`["*.TEST:80"]`, "", "", "good/m", "served"},
	} {
		h := l.bounded(c.user)
		if c.project != "" {
			h.Write("ambit.json", `{"perimeter": `+c.project+`}`)
		}
		h.Env = append(h.Env, "http_proxy="+c.proxy)
		got, seen := testkit.Finish(t, l.ambit(h, "run", "-m", c.model, "hello")), l.take()
		inside, refused := c.seen == "served", got.Code == 2 && strings.Contains(got.Stderr, "outside the perimeter")
		if refused == inside || strings.Contains(seen, "served") != inside || (seen == "") != (c.seen == "") {
			t.Errorf("%+v: %+v; the network saw %q", c, got, seen)
		}
	}
	got := l.bounded(`["local", "10.0.*"]`).Run("run", "hello")
	if testkit.Contains(t, got.Stderr, "ambit.json:2", "10.0.0.0/16"); got.Code != 2 {
		t.Errorf("a bad entry: exit %d", got.Code)
	}
}

func TestPerimeterBindsCommands(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	const out = "outside the perimeter"
	l := newRemoteLab(t)
	for _, c := range []struct{ list, line, want string }{
		{`["local"]`, "curl -s localhost", "welcome"},
		{`["local"]`, "curl -s good.test; curl -sp good.test; curl -s --noproxy '*' 192.0.2.10", out},
		{`["local"]`, "echo x >/dev/udp/192.0.2.10/9", out},
		{`["private"]`, "curl -s 10.9.0.1", "welcome"},
		{`["private"]`, "curl -s localhost", out},
		{`["good.test"]`, "curl -sp good.test", "welcome"},
		{`["good.test"]`, "curl -s --noproxy '*' 192.0.2.10", "welcome"},
		{`["192.0.2.0/28"]`, "curl -s good.test", "welcome"},
		{`["192.0.2.0/28"]`, "curl -s bad.test", out},
		{`["local"]`, "sudo umount /mnt", "the perimeter would not hold"},
	} {
		got, seen := l.run(l.bounded(c.list), "exec", "--auto", "bash", "-c", c.line), l.take()
		if !strings.Contains(got, c.want) || strings.Contains(seen, "served") != (c.want == "welcome") ||
			c.list == `["local"]` && strings.Contains(seen, "asked") {
			t.Errorf("%+v: the network saw %q, and ambit said:\n%s", c, seen, got)
		}
	}
	h := l.bounded(`["good.test"]`)
	h.Write("body", strings.Repeat("x", 5000))
	l.run(h, "exec", "sh", "-c", "curl -s -d @body good.test; curl -sp -d @body good.test; curl -s bad.test")
	if sums := egressOf(t, h); sums["good.test:80"].Requests != 2 || sums["good.test:80"].Bytes/1000 != 10 ||
		sums["bad.test:80"].Refused != 1 {
		t.Errorf("on record: %+v", sums)
	}
	testkit.Contains(t, h.Run("policy", "explain", "webfetch", "https://bad.test/").Stdout, "deny\n", out,
		"ambit.json:2")
	testkit.Contains(t, h.Run("policy", "show").Stdout, `["good.test"]`)
	testkit.Contains(t, h.Run("doctor").Stdout, "Where data can go", "off-host    http://good.test",
		"blocked     http://192.0.2.20")

	h.Write("../home/.config/ambit/ambit.json",
		`{"sandbox": "off", "perimeter": ["local"], "permission": {"bash": "allow"}}`)
	if testkit.Contains(t, l.run(h, "exec", "--auto", "touch", "ran"),
		"a person must approve each"); strings.Contains(h.Shell("ls"), "ran") {
		t.Error("a command ran unasked where the perimeter cannot hold")
	}
}

func TestWebFetchReach(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	const internal, out = "only when the URL itself names it", "outside the perimeter"
	l := newRemoteLab(t)
	for _, c := range []struct{ user, project, url, want string }{
		{"null", "null", "10.9.0.1", "welcome"},
		{"null", "null", "localhost:81/127.0.0.1", "welcome"},
		{"null", "null", "good.test:81/bad.test", "welcome"},
		{"null", "null", "home.test", internal},
		{"null", "null", "link.test", internal},
		{"null", "null", "good.test:81/127.0.0.1", internal},
		{"null", "null", "localhost:81/10.9.0.1", internal},
		{"null", "null", "localhost:81/good.test:81/localhost", internal},
		{"null", `["local", "*"]`, "home.test", internal},
		{`["local", "private", "good.test"]`, "null", "good.test:81/10.9.0.1", "welcome"},
		{`["local", "good.test"]`, "null", "good.test:81/bad.test", out},
		{`["local", "192.0.2.0/28"]`, "null", "bad.test", out},
	} {
		h := l.bounded(c.user, fetchStep(c.url), fakemodel.Say("done"))
		h.Write("ambit.json", `{"perimeter": `+c.project+`}`)
		l.run(h, "run", "fetch")
		if told, seen := fmt.Sprint(h.Told()), l.take(); !strings.Contains(told, c.want) ||
			strings.Contains(seen, "served") != (c.want == "welcome") {
			t.Errorf("%+v: the network saw %q, and the model was told %s", c, seen, told)
		}
	}
}

func TestOutboundRequestsAreOnRecord(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	l := newRemoteLab(t)
	h := l.bounded("null", fakemodel.Call("grep", `{"pattern": "needle"}`),
		fakemodel.Call("glob", `{"pattern": "*.txt"}`), fakemodel.Say("done"))
	h.Write("hay.txt", "needle\n")
	h.Env = append(h.Env, "http_proxy=127.0.0.1:3128",
		"https_proxy=127.0.0.1:3128") // would catch a request to any other host
	l.run(h, "run", "look")
	testkit.Contains(t, fmt.Sprint(h.Told()), "needle", "hay.txt")
	sent := 0
	for _, r := range h.Model.Requests() {
		sent += len(r.Body)
	}
	model, _, _ := strings.Cut(strings.TrimPrefix(h.Model.URL, "http://"), "/")
	if sums, seen := egressOf(t, h), l.take(); seen != "" || len(sums) != 1 || sums[model].OffHost ||
		sums[model].Bytes < sent || sums[model].Bytes > sent+200 {
		t.Errorf("the model got %d bytes and the network saw %q; on record: %+v", sent, seen, sums)
	}

	h.Model.Add(fetchStep("good.test/page?q=marker"), fakemodel.Say("done"))
	l.run(h, "run", "fetch")
	shown := h.Run("audit", "show").Stdout
	if testkit.Contains(t, shown, "webfetch to good.test:80 at 127.0.0.1:3128, 15 bytes"); strings.Contains(shown,
		"model to") {
		t.Errorf("local requests clutter the timeline:\n%s", shown)
	}
	session := strings.Fields(shown[strings.LastIndex(shown, "ses_"):])[0]
	if sums := egressOf(t, h, "-s", session, "--since", "1h"); sums[model].Requests != 2 ||
		!sums["good.test:80"].OffHost {
		t.Errorf("of the second session: %+v", sums)
	}
	if sums := egressOf(t, h, "--since", "2999-01-01"); len(sums) != 0 {
		t.Errorf("from the future: %+v", sums)
	}
}

func TestAnOllamaElsewhereIsOffHost(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	l := newRemoteLab(t)
	l.serve(":11434", func(w http.ResponseWriter, r *http.Request) {
		l.note(r.URL.Path)
		remote := `"remote_host": "https://bad.test"`
		if strings.HasPrefix(r.Host, "good.test") {
			remote = `"capabilities": ["completion", "tools"]`
		}
		fmt.Fprintln(w, map[string]string{
			"/api/ps":   `{"models": []}`,
			"/api/tags": `{"models": [{"name": "big:latest", ` + remote + `}]}`,
			"/api/show": `{` + remote + `}`,
			"/api/chat": `{"message": {"role": "assistant", "content": "hi"}, "done": true, "done_reason": "stop"}`,
		}[r.URL.Path])
	})
	for destination, project := range map[string]string{
		"bad.test:443":    `{}`,
		"good.test:11434": `{"provider": {"ollama": {"options": {"baseURL": "http://good.test:11434/v1"}}}}`,
	} {
		for list, code := range map[string]int{"null": 0, `["local", "*.test"]`: 0, `["local"]`: 2} {
			h := l.bounded(list)
			h.Write("ambit.json", project)
			got := testkit.Finish(t, l.ambit(h, "run", "--trust", "-m", "ollama/big", "hello"))
			row := egressOf(t, h)[destination]
			if got.Code != code || strings.Contains(l.take(), "/api/chat") != (code == 0) || !row.OffHost ||
				row.Refused != code/2 ||
				code == 0 && !strings.Contains(got.Stderr, "goes to") ||
				!strings.Contains(got.Stderr, destination) {
				t.Errorf("%s under %s: %+v; on record: %+v", destination, list, got, row)
			}
		}
	}
}
