//go:build linux

package fleet

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"ambit/internal/config"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/record/audit"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// A fleetHost reaches a real hub through a TLS proxy, which asks for frequent looks and can fail.
type fleetHost struct {
	fixture.ManagedHost
	hub *testkit.Hub
	url string

	down, hanging, losing atomic.Bool
	forged                atomic.Pointer[hubapi.Policy]
}

func newFleetHost(t *testing.T, config string) *fleetHost {
	return newFleetHostOn(t, config, func(testing.TB) string { return "" })
}

func newFleetHostOn(t *testing.T, config string, database func(testing.TB) string, flags ...string) *fleetHost {
	h := &fleetHost{ManagedHost: fixture.NewManagedHost(t, config)}
	h.hub = testkit.NewHubOn(t, database(t), nil,
		append(flags, "--providers", h.Home+"/.config/opencode/config.json")...)
	target, _ := url.Parse(h.hub.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(r *http.Response) error {
		if r.Header.Set("Ambit-Poll", "0.5"); r.Request.Method == http.MethodPost && h.losing.Load() {
			return errors.New("the reply is lost")
		}
		return nil
	}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch forged := h.forged.Load(); {
		case h.down.Load():
			w.WriteHeader(http.StatusBadGateway)
		case h.hanging.Load():
			<-r.Context().Done()
		case forged != nil && r.URL.Path == hubapi.PathPolicy:
			_ = json.NewEncoder(w).Encode(forged)
		default:
			proxy.ServeHTTP(w, r)
		}
	}))
	front.Config.ErrorLog = proxy.ErrorLog
	front.StartTLS()
	t.Cleanup(front.Close)
	h.url = front.URL
	h.Write("../ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})))
	return h
}

func (h *fleetHost) publish(serial int, settings string) {
	h.Sign("../p.json", fixture.Policy(serial, settings))
	h.hub.Admin("policy", "push", "web", h.Path("../p.json"))
}

func (h *fleetHost) tryEnrol(input string, flags ...string) testkit.Outcome {
	cmd := h.Command(append([]string{"hub", "enrol", h.url}, flags...)...)
	cmd.Stdin = strings.NewReader(input)
	return testkit.Finish(h.T, cmd)
}

func (h *fleetHost) enrol() {
	h.T.Helper()
	if o := h.tryEnrol(h.hub.Token("web"), "--ca", "../ca.pem"); o.Code != 0 {
		h.T.Fatalf("%+v", o)
	}
}

func (h *fleetHost) data() string { return h.Home + "/.local/share/ambit" }

// shippedOnce checks that the hub has each record of the log once.
func (h *fleetHost) shippedOnce() {
	h.T.Helper()
	copies, n := map[string]int{}, 0
	for _, rest := range strings.Split(h.hub.Admin("audit", "export"), `"hash":"`)[1:] {
		hash, _, _ := strings.Cut(rest, `"`)
		copies[hash]++
	}
	for r, err := range audit.Records(h.data(), nil) {
		if n++; err != nil || copies[r.Hash] != 1 {
			h.T.Fatalf("record %d is at the hub %d times (%v)", r.Seq, copies[r.Hash], err)
		}
	}
	h.Expect(0, fmt.Sprintf("Shipped 0 audit records. The hub has the log up to record %d.", n), "hub", "sync")
}

func TestEnrolment(t *testing.T) {
	h := newFleetHost(t, `{"permission": "allow"}`)
	h.publish(1, fixture.DenyingRm)
	token := h.hub.Token("web")
	h.Expect(2, "loopback only", "hub", "enrol", "http://hub.invalid")
	if said := h.Expect(2, "shell history", "hub", "enrol", h.url, token); strings.Contains(said, token) {
		t.Error("the token was repeated")
	}
	if o := h.tryEnrol(token); o.Code != 1 || !strings.Contains(o.Stderr, "--ca") {
		t.Errorf("with an unknown authority: %+v", o)
	}
	h.losing.Store(true)
	if o := h.tryEnrol(token, "--ca", "../ca.pem"); o.Code != 1 {
		t.Errorf("with the reply lost: %+v", o)
	}
	h.losing.Store(false)
	for _, says := range []string{"serial 1", "Already enrolled"} {
		if o := h.tryEnrol("\ufeff"+token+"\r\n", "--ca", "../ca.pem"); o.Code != 0 ||
			!strings.Contains(o.Stdout, says) {
			t.Fatalf("want %q: %+v", says, o)
		}
	}
	h.Expect(0, "in the group web", "hub", "status")
	h.Expect(0, "gets every audit record", "doctor")

	h.Env = append(h.Env, "AMBIT_HUB_TOKEN="+token)
	if said := h.Expect(1, "HOME=", "exec", "--", "sh", "-c",
		"env; cat "+h.data()+"/hub/enrolment.json"); strings.Contains(said, "ambit_") {
		t.Errorf("a command saw a secret: %s", said)
	}
	h.Write("../home/.config/ambit/ambit.json", `{"perimeter": ["192.0.2.1"]}`)
	h.Expect(1, "outside the perimeter", "hub", "sync")
	h.Write("../home/.config/ambit/ambit.json", `{}`)
	h.Expect(0, "Left the hub", "hub", "leave")
	h.Expect(0, "serial 1", "policy", "check")
	h.Expect(2, "not enrolled", "run", "-m", "hub/any", "go")
}

func TestHostTakesOnlyAValidPolicyFromTheHub(t *testing.T) {
	h := newFleetHost(t, "{}")
	h.enrol()
	h.Expect(2, "is missing", "policy", "check")
	h.publish(1, fixture.DenyingRm)
	old := hubapi.Policy{File: []byte(h.Read("../p.json")), Signature: []byte(h.Read("../p.json.sig"))}
	h.Expect(0, "serial 1", "policy", "check")
	h.publish(3, fixture.DenyingRm)
	h.Expect(0, "serial 3", "hub", "sync")

	h.Sign("../p.json", `{"serial": 9}`)
	for cause, p := range map[string]hubapi.Policy{
		"older than":     old,
		"altered":        {File: []byte(fixture.Policy(9, `"permission": "allow"`)), Signature: old.Signature},
		`needs "serial"`: {File: []byte(h.Read("../p.json")), Signature: []byte(h.Read("../p.json.sig"))},
	} {
		h.forged.Store(&p)
		h.Expect(1, cause, "hub", "sync")
		h.Expect(0, "serial 3", "policy", "check")
	}
	h.hanging.Store(true)
	h.Expect(0, "DONE", "run", "go")
	h.Sign(fixture.EtcAmbit+"policy.json", fixture.Policy(2, fixture.DenyingRm))
	h.Expect(0, "hub:policy.json, serial 3", "policy", "check")
	h.Sign(fixture.EtcAmbit+"policy.json", fixture.Policy(4, fixture.DenyingRm))
	h.Expect(0, "/etc/ambit/policy.json, serial 4", "policy", "check")
}

func TestRunningSessionFollowsTheHub(t *testing.T) {
	h := newFleetHost(t, `{"permission": "allow"}`)
	h.publish(1, `"permission": {"bash": {"touch *": "deny"}}`)
	h.enrol()
	change := func(serial int, settings string) fakemodel.Step {
		return fakemodel.Do(func() {
			h.publish(serial, settings)
			testkit.Eventually(t, func() bool {
				return strings.Contains(h.hub.Admin("audit", "export"),
					fmt.Sprintf("hub:policy.json, serial %d", serial))
			}, h.hub.Log)
		})
	}
	h.Model.Add(
		fakemodel.Call("bash", `{"command": "sleep 60", "background": true}`),
		fakemodel.All(change(2, `"permission": {}`), fakemodel.Bash("touch made")),
		fakemodel.Call("job", `{"id": 1}`),
		fakemodel.Call("task", `{"description": "tidy", "prompt": "tidy", "subagent_type": "general"}`),
		fakemodel.All(change(3, fixture.DenyingRm+`, "perimeter": ["local"]`), fakemodel.Bash("rm a.txt")),
		fakemodel.Say("could not"),
		fakemodel.Bash("rm made"),
		fakemodel.Call("webfetch", `{"url": "http://hub.invalid/"}`),
		fakemodel.Call("job", `{"id": 1}`),
	)
	h.Expect(0, "A new signed policy is in force", "run", "go")
	told := h.Told()
	if h.Shell("ls") != "a.txt\nmade\n" || len(told) != 7 {
		t.Fatalf("files: %q; the model was told %q", h.Shell("ls"), told)
	}
	if !strings.Contains(told[2], "running") || !strings.Contains(told[4], "hub:policy.json") ||
		!strings.Contains(told[5], "perimeter") || strings.Contains(told[6], "running") {
		t.Errorf("the model was told %q", told)
	}
	h.shippedOnce()
}

func TestShippingLosesAndRepeatsNothing(t *testing.T) {
	h := newFleetHost(t, `{"permission": "allow"}`)
	h.publish(1, fixture.DenyingRm)
	h.enrol()
	work := func() {
		var all sync.WaitGroup
		for range 4 {
			all.Go(func() { h.Expect(0, "", "exec", "--", "true") })
		}
		all.Wait()
	}
	work()
	h.down.Store(true)
	work()
	earlier, err := audit.Open(h.data(), audit.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 * hubapi.MaxBatchLines {
		err = errors.Join(err, earlier.Note(audit.Entry{Event: &audit.Event{What: "test"}}))
	}
	if err := errors.Join(err, earlier.Close()); err != nil {
		t.Fatal(err)
	}
	h.Expect(1, "502", "hub", "sync")
	h.Expect(0, "The hub has yet to get", "purge", "--older-than", "1ms", "--dry-run")
	h.down.Store(false)
	h.losing.Store(true)
	h.Expect(1, "502", "hub", "sync")
	h.losing.Store(false)
	h.Expect(0, "Shipped", "hub", "sync")
	h.shippedOnce()

	h.down.Store(true)
	work()
	h.Write("../home/.config/ambit/ambit.json", `{"storage": {"retention": "1ms"}}`)
	h.Expect(0, "had not reached the hub", "exec", "--", "true")
	h.down.Store(false)
	h.Shell("rm -r " + h.data() + "/audit*")
	h.Expect(0, "the hub flagged this log", "hub", "sync")
}

func TestEnrolledHostHasTheHubsModels(t *testing.T) {
	h := newFleetHost(t, "{}")
	h.publish(1, fixture.DenyingRm)
	h.enrol()
	h.Write("../home/.config/opencode/config.json", "{}")
	h.Model.Add(fakemodel.Say("by way of the hub"))
	if said := h.Expect(0, "by way of the hub", "run", "-m", "hub/scripted", "go"); !strings.Contains(said,
		"off this host") {
		t.Errorf("the gateway passed for a local model: %s", said)
	}
	// The credential is for the hub alone.
	h.Write("../home/.config/opencode/config.json",
		`{"provider": {"hub": {"options": {"baseURL": "`+h.Model.URL+`"}}}}`)
	h.Expect(0, "DONE", "run", "-m", "hub/scripted", "go")
	for _, r := range h.Model.Requests() {
		if key := r.Header.Get("Authorization"); key != "" {
			t.Errorf("the provider got %s", key)
		}
	}
	h.Write("../home/.config/opencode/config.json", "{}")
	enrolment, err := config.ReadEnrolment(h.data())
	if err != nil {
		t.Fatal(err)
	}
	h.hub.Admin("host", "revoke", enrolment.ID)
	h.Expect(1, "enrol again with a new token", "run", "-m", "hub/scripted", "go")
}

func TestIdleTerminalFollowsTheHub(t *testing.T) {
	h := newFleetHost(t, `{"permission": "allow"}`)
	h.publish(1, `"permission": {}`)
	h.enrol()
	h.Model.Add(fakemodel.Say("first-answer"), fakemodel.Call("bash", `{"command": "rm a.txt"}`),
		fakemodel.Say("second-answer"))
	h.Env = append(h.Env, "TERM=dumb")
	term := testkit.OnTerminal(t, h.Command())
	term.Type("one\n")
	term.Expect("first-answer")
	h.publish(2, fixture.DenyingRm)
	testkit.Eventually(t, func() bool { return strings.Contains(h.hub.Admin("audit", "export"), "serial 2") },
		term.Output)
	term.Type("two\n")
	term.Expect("second-answer")
	if h.Read("a.txt") == "" || !strings.Contains(term.Output(), "A new signed policy") {
		t.Error(term.Output())
	}
	term.Type("/exit\n")
	term.Wait()
}

func TestNoSecretReachesTheHub(t *testing.T) {
	const earlier, read, written = "Zq8vN2xLw9Rt", "Hs4kP7mYc3Vb", "Tn6wB9dKe2Xq"
	h := newFleetHost(t, `{"permission": "allow", "redact": {"patterns": ["CASE-[0-9]+"]}}`)
	h.Sign(fixture.EtcAmbit+"policy.json", "{}")
	h.Expect(0, "", "exec", "--", "true", "DB_PASSWORD="+earlier)
	h.Expect(0, "", "exec", "--", "true", "CASE-11")
	h.Expect(0, "", "exec", "--", "true", "harmless")
	h.enrol()
	if said := h.Expect(0, "as a header alone", "hub", "sync"); strings.Contains(said, "flagged") {
		t.Error(said)
	}

	h.Write("ambit.json", `{"redact": {"patterns": ["plain-sight"]}}`) // untrusted, so it hides nothing from the log
	h.Write("db.conf", "DB_PASSWORD="+read+"\n")
	h.Model.Add(
		fakemodel.Call("read", `{"filePath": "db.conf"}`),
		fakemodel.Call("bash", `{"command": "/bin/echo plain-sight CASE-22 `+read+`"}`),
		fakemodel.Call("write", `{"filePath": "new.conf", "content": "host=db\nAPI_SECRET=`+written+`\n"}`),
	)
	h.Expect(0, "", "run", "go")
	h.Expect(0, "", "hub", "sync")
	h.shippedOnce()
	export := h.hub.Admin("audit", "export")
	for text, want := range map[string]bool{
		earlier: false, read: false, written: false, "CASE-11": false, "CASE-22": false,
		"harmless": true, "echo plain-sight [REDACTED:": true, "+API_SECRET=[REDACTED:": true,
	} {
		if strings.Contains(export, text) != want {
			t.Errorf("that the hub has %q should be %t:\n%s", text, want, export)
		}
	}
	if !strings.Contains(h.Read("new.conf"), written) {
		t.Error("redacting the record changed the call")
	}
	h.Expect(0, "", "audit", "verify")
}

func TestHubCommandsTrustTheConfiguredAuthority(t *testing.T) {
	h := newFleetHost(t, "{}")
	h.Write("../home/.config/ambit/ambit.json", fmt.Sprintf(`{"tls": {"ca": %q}}`, h.Path("../ca.pem")))
	if o := h.tryEnrol(h.hub.Token("web")); o.Code != 0 {
		t.Errorf("%+v", o)
	}
}

func TestRunningSessionFollowsANewEnrolment(t *testing.T) {
	h := newFleetHost(t, `{"permission": "allow"}`)
	h.publish(1, `"permission": {}`)
	h.enrol()
	h.Model.Add(fakemodel.All(fakemodel.Do(func() {
		h.Expect(0, "Left the hub", "hub", "leave")
		h.enrol()
		h.publish(2, fixture.DenyingRm)
		testkit.Eventually(t,
			func() bool { return strings.Contains(h.hub.Admin("audit", "export"), "hub:policy.json, serial 2") },
			h.hub.Log)
	}), fakemodel.Bash("rm a.txt")))
	h.Expect(0, "A new signed policy is in force", "run", "go")
	h.Expect(0, "original", "exec", "--", "cat", "a.txt")
	h.Expect(0, "Shipped", "hub", "sync")
	if commands := h.hub.Admin("audit", "export", "--kind", "command"); !strings.Contains(commands, "cat a.txt") {
		t.Errorf("the hub's commands lack that of `ambit exec`:\n%s", commands)
	}
}
