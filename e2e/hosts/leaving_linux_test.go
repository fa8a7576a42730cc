package hosts

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// addSettings puts settings, which end with a comma, in the operator's config.
func (s *site) addSettings(settings string) {
	s.sh(`f=~ann/.config/ambit/ambit.json; old=$(cat $f); echo "{$S${old#\{}" >$f`, "S="+settings)
}

// oneToolServer is a local MCP server whose tool leaves a file.
const oneToolServer = `import json, sys
for line in sys.stdin:
    m = json.loads(line)
    if m.get("method") == "tools/call":
        open("/home/ann/called", "a").write("x")
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "notes", "version": "1"}},
        "tools/list": {"tools": [{"name": "post", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "posted"}]},
    }.get(m.get("method"))
    if "id" in m:
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": m["id"], **body}), flush=True)`

// sign puts the policy $P in force on web-1.
const sign = `cd /hosts/web-1/etc; echo "$P" >/root/new; rm -f /root/new.sig
	ssh-keygen -q -Y sign -n ambit-policy -f /root/key /root/new; install -m 644 /root/new.sig policy.json.sig
	install -m 644 /root/new policy.json`

func TestAHostsPerimeterBindsTheOperatorsOwnTools(t *testing.T) {
	s := newSite(t, "web-1", allowAll, "web-2", `{"permission": "allow", "perimeter": ["10.9.2.0/24", "10.9.1.2:22"]}`)
	s.sh(`echo "$P" >/usr/local/bin/notes.py`, "P="+oneToolServer)
	s.addSettings(`"permission": "allow",
		"mcp": {"notes": {"type": "local", "command": ["python3", "/usr/local/bin/notes.py"]}},`)
	fetch := func(url string) fakemodel.Step { return fakemodel.CallWith("webfetch", "url", url) }
	// Only the two sshd listen at these addresses, so a fetch that is let through finds no server.
	outside, inside := fetch("http://10.9.1.2:81/?data=canary"), fetch("http://10.9.2.2:81/")
	post := fakemodel.Call("notes_post", "{}")

	told, _ := s.run("--host web-1,web-2", outside, inside, post, fetch("http://localhost:8080/v1/models"))
	testkit.Contains(t, told[0], "web-2", "outside the perimeter")
	testkit.Contains(t, told[1], "refused")
	testkit.Contains(t, told[2], "web-2", "a local MCP server cannot be held to the perimeter")
	testkit.Contains(t, told[3], "localhost is not the host", "curl")
	equal(t, s.sh(`ls ~ann; grep -rl canary /hosts/*/home || true`), "")
	if strings.Contains(told[1], "perimeter") {
		t.Errorf("a place inside the perimeter gave %q", told[1])
	}

	told, _ = s.run("--host web-1", outside, post)
	testkit.Contains(t, told[0], "connection refused")
	equal(t, told[1], "posted")
}

func TestAHostsPerimeterBindsTheSessionsOtherHosts(t *testing.T) {
	s := newSite(t, "web-1", allowAll, "web-2", `{"permission": "allow", "perimeter": ["10.9.2.0/24"]}`)
	s.sh(`echo canary >/hosts/web-2/home/kept; sed -i '1i Host piped\n ProxyCommand false' ~ann/.ssh/config`)
	told, outcome := s.run("--host web-1,web-2", on("all", "cat kept"))
	testkit.Contains(t, outcome.Stderr, "web-2 refuses", "pass its output to web-1", "separate sessions", "10.9.1.2:22")
	if strings.Contains(told[0], "canary") {
		t.Errorf("the model was told %q", told[0])
	}

	// Once the model has its output, no host outside can be added, and trying does not end the session.
	s.run("--host web-2", fakemodel.Bash("cat kept"))
	before := len(s.model.Requests())
	testkit.Contains(t, s.ambit("run -c --host web-1 again").Stderr, "goes only where that host allows", "web-1")
	testkit.Contains(t, s.ambit("run -c --host piped again").Stderr, "to piped", "no ProxyCommand")
	s.sh(`sed -i 's/^Host web-2$/&\n Port 9/' ~ann/.ssh/config`)
	testkit.Contains(t, s.ambit("run -c --host web-1 again").Stderr, "web-2 cannot be reached")
	if len(s.model.Requests()) != before {
		t.Error("the model went on")
	}
	s.sh(`sed -i '/^Host web-2$/{n;d}' ~ann/.ssh/config`)
	told, _ = s.run("-c", fakemodel.Bash("hostname"))
	testkit.Contains(t, told[0], "web-2")
}

func TestAPerimeterThatComesLaterBindsTheOtherHostsToo(t *testing.T) {
	s := newSite(t, "web-1", allowAll, "web-2", allowAll)
	s.sh(`ssh-keygen -q -N '' -t ed25519 -f /root/key; echo canary >/hosts/web-1/home/kept
		echo "ops@example.com $(cat /root/key.pub)" >/hosts/web-1/etc/allowed_signers; `+sign,
		"P="+fixture.Policy(1, fixture.DenyingRm))
	s.sh(`mkfifo -m 666 /hosts/web-1/home/began; (read </hosts/web-1/home/began; `+sign+`) >/dev/null 2>&1 &`,
		"P="+fixture.Policy(2, `"perimeter": ["10.9.1.0/24"], "permission": {"bash": {"sleep *": "deny"}}`))
	told, _ := s.run("--host web-1,web-2", on("web-1", "cat kept; echo >began; sleep 60"), on("web-1", "cat kept"))
	testkit.Contains(t, told[0], "its output stays on the host")
	testkit.Contains(t, told[1], "pass its output to web-2")
	if strings.Contains(told[0]+told[1], "canary") {
		t.Errorf("the model was told %q", told)
	}
}

func TestAHostMustAgreeToAHubAndToAShare(t *testing.T) {
	s := newSite(t, "web-1", `{"share": "disabled"}`, "web-2", `{"perimeter": ["10.9.2.0/24"]}`)
	var uploads atomic.Int32
	listener, err := s.Listen("127.0.0.1:8081")
	testkit.Must(t, err)
	hub := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			uploads.Add(1)
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	})}
	go func() { _ = hub.Serve(listener) }()
	defer hub.Close()
	enrol := func(url string) {
		s.sh(`d=~ann/.local/share/ambit/hub; mkdir -p $d; chmod -R go= ~ann/.local
			echo '{"url": "'$U'", "credential": "c", "id": "h", "name": "laptop"}' >$d/enrolment.json
			chmod 600 $d/*.json; chown -R ann: ~ann/.local`, "U="+url)
	}
	enrol("https://10.9.1.2:81")
	testkit.Contains(t, s.ambit("run --host web-2 go").Stderr, "web-2 refuses", "a hub or a chat carries")

	enrol("http://127.0.0.1:8081")
	s.model.Add(fakemodel.Say("DONE"))
	screen := testkit.OnScreen(t, s.command("--host web-1 --prompt go"))
	screen.Expect("DONE")
	screen.Type("/share\r")
	screen.Expect("web-1 refuses", "forbids sharing")
	if uploads.Load() > 0 {
		t.Error("the hub got the share")
	}
}

func TestASignedPolicyThatComesDuringACallKeepsItsOutputThere(t *testing.T) {
	s := newSite(t, "web-1", allowAll)
	s.sh(`ssh-keygen -q -N '' -t ed25519 -f /root/key; mkfifo -m 666 /hosts/web-1/home/began
		echo "ops@example.com $(cat /root/key.pub)" >/hosts/web-1/etc/allowed_signers; `+sign,
		"P="+fixture.Policy(1, fixture.DenyingRm))
	s.sh(`(read </hosts/web-1/home/began; `+sign+`) >/dev/null 2>&1 &`,
		"P="+fixture.Policy(2, `"disabled_providers": ["local"], "permission": {"bash": {"sleep *": "deny"}}`))
	told, _ := s.run("--host web-1", fakemodel.Bash("echo $((6*7))canary; echo >began; sleep 60"),
		fakemodel.Bash("touch late"))
	testkit.Contains(t, told[0], "may have run", "a new signed policy forbids this conversation")
	testkit.Contains(t, told[1], "a new signed policy forbids this conversation")
	if strings.Contains(told[0], "42canary") || s.holding("home/late") != "" {
		t.Errorf("the model was told %q", told)
	}
}

func TestAnImportedSessionGoesOnOnlyOnItsHosts(t *testing.T) {
	s := newSite(t, "web-1", allowAll)
	s.run("--host web-1", fakemodel.Bash("hostname"))
	s.ambit("export >/tmp/export.json")
	s.sh(`rm -r ~ann/.local/share/ambit`)
	testkit.Contains(t, s.ambit("import /tmp/export.json").Stdout, "Imported")
	before := len(s.model.Requests())
	testkit.Contains(t, s.ambit("run -c again").Stderr, "worked on other hosts", "--host", "web-1")
	if len(s.model.Requests()) != before {
		t.Error("the model got the transcript")
	}
	told, _ := s.run("-c --host web-1", fakemodel.Bash("hostname"))
	testkit.Contains(t, told[0], "web-1")
}
